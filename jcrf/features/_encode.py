"""From tokens to padded attribute ids, as the pure functions take them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jcrf._errors import InputError
from jcrf.data._internal import Sentences, as_lists, from_sentences
from jcrf.features._counting import build
from jcrf.features._flat import encode_flat
from jcrf.features._gazetteer import Gazetteer
from jcrf.features._presets import preset
from jcrf.features._symbols import Values
from jcrf.features._templates import parse
from jcrf.features._vocabulary import Vocabulary
from jcrf.schemes._internal import in_order

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray, spmatrix


class Attributes(NamedTuple):
    """Sparse inputs, padded. A slot with no attribute has the value 0. The arrays are NumPy's or JAX's."""

    # This package may not import JAX, even for its types.
    ids: Any
    """[..., time, slots], integers."""
    values: Any
    """[..., time, slots]."""
    mask: Any = None
    """[..., time], true at real tokens. None keeps them all."""


def fit(
    sentences: Sentences,
    templates: Sequence[str] | None = None,
    *,
    columns: Sequence[str] | None = None,
    min_count: int = 1,
    gazetteers: Mapping[str, Iterable[str]] | None = None,
) -> Vocabulary:
    """Collect the attributes that templates give.

    Args:
        sentences: A `Corpus`, or a list of tokens for each sequence.
        templates: By default, the preset `words`.
        columns: The names of a token's columns. By default `word`, `col1`, ...
        min_count: An attribute that occurs less often is left out.
        gazetteers: Lists of names, each under the name of the function by which templates read it.

    Returns:
        The vocabulary, for `encode`.

    >>> fit([["New", "York"]], ["lower(word[0])", "word[-1] word[0]"]).names()
    ['lower(word[0])=new', 'lower(word[0])=york', 'word[-1] word[0]=_B-1|New', 'word[-1] word[0]=New|York']
    """
    if isinstance(templates, str):
        raise InputError(f"templates must be a list of strings, such as [{templates!r}]")
    corpus = from_sentences(sentences, columns=columns)
    lists = {name: Gazetteer(entries) for name, entries in (gazetteers or {}).items()}
    templates = preset("words", list(corpus.columns), lists) if templates is None else templates
    return build(Values(corpus, lists), [parse(text, corpus.columns, lists) for text in templates], min_count)


def encode(vocabulary: Vocabulary, sentences: Sentences) -> Attributes:
    """Look up the sentences' attributes. Any that the vocabulary lacks is left out.

    For the `step_inputs` of `transition:` templates, call `encode(vocabulary.transitions, sentences)`.

    Args:
        vocabulary: From `fit`.
        sentences: A `Corpus`, or a list of tokens for each sequence.

    Returns:
        [sequences, time, slots], padded to the longest sequence.
    """
    if not isinstance(vocabulary, Vocabulary):
        raise InputError(f"the first argument must be a Vocabulary from features.fit, not {type(vocabulary).__name__}")
    encoded = encode_flat(vocabulary, from_sentences(sentences, columns=vocabulary.columns))
    return pad(encoded.matrix, encoded.lengths, encoded.vectors)


def encode_labels(label_names: Sequence[str], labels: Iterable[Sequence[str]]) -> np.ndarray:
    """Number the labels.

    Args:
        label_names: All the labels, in the order of their ids.
        labels: Those of each sequence.

    Returns:
        [sequences, time]: each label's id, padded with -1.

    >>> encode_labels(["O", "B"], [["B", "O"], ["O"]]).tolist()
    [[1, 0], [0, -1]]
    """
    index = {name: i for i, name in enumerate(in_order(label_names))}
    rows = as_lists(labels, "labels")
    ids = np.full((len(rows), max(map(len, rows), default=0)), -1, np.int32)
    for i, row in enumerate(rows):
        unknown = [label for label in row if label not in index]
        if unknown:
            raise InputError(f"labels[{i}]: {unknown[0]!r} is not among the label names")
        ids[i, : len(row)] = [index[label] for label in row]
    return ids


def from_sparse(matrix: sparray | spmatrix) -> Attributes:
    """Take the output of scikit-learn's vectorisers, or any other SciPy sparse matrix.

    Args:
        matrix: [examples, attributes].

    Returns:
        [examples, slots], as the models take them.

    >>> from scipy.sparse import csr_array
    >>> from_sparse(csr_array([[0, 2, 0], [1, 0, 1]])).ids.tolist()
    [[1, 0], [0, 2]]
    """
    from scipy.sparse import csr_array, issparse

    if not issparse(matrix) or matrix.ndim != 2:
        raise InputError(f"matrix must be a SciPy sparse matrix with two axes, not {type(matrix).__name__}")
    ids, values, _ = pad(csr_array(matrix), np.array(matrix.shape[:1]))
    return Attributes(ids[0], values[0])


def pad(matrix: csr_array, lengths: np.ndarray, vectors: np.ndarray | None = None) -> Attributes:
    """A slot for each dimension of the vectors, and then for each entry in a token's row of the matrix."""
    dense = 0 if vectors is None else vectors.shape[1]
    counts = np.diff(matrix.indptr)
    mask = np.arange(lengths.max(initial=0)) < lengths[:, None]
    ids = np.zeros((*mask.shape, dense + counts.max(initial=0)), np.int32)
    values = np.zeros(ids.shape, matrix.dtype)
    filled = np.zeros(ids[..., dense:].shape, bool)
    filled[mask] = np.arange(counts.max(initial=0)) < counts[:, None]
    ids[..., dense:][filled] = matrix.indices
    values[..., dense:][filled] = matrix.data
    if vectors is not None:
        ids[..., :dense] = np.arange(dense)
        values[mask, :dense] = vectors
    return Attributes(ids, values, mask)
