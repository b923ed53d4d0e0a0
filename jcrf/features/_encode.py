"""From tokens to attribute ids: flat and sparse for whole data sets, or padded for the pure functions.

SciPy is imported only where a matrix is made, as it would be a third of a tagger's start-up.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jcrf import _scratch
from jcrf._errors import InputError
from jcrf.data import Corpus
from jcrf.data._internal import Sentences, as_lists, from_sentences, tokens_of
from jcrf.features._gazetteer import Gazetteer
from jcrf.features._presets import main_column, preset
from jcrf.features._symbols import GIVEN, Values, bags
from jcrf.features._templates import parse
from jcrf.features._vocabulary import Vocabulary, build
from jcrf.schemes._internal import in_order

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_TOKENS_AT_ONCE = 1 << 14
"""Few enough that their ids stay in the cache until they are stored."""


class Attributes(NamedTuple):
    """Sparse inputs, padded. A slot with no attribute has the value 0."""

    ids: Any
    """[..., time, slots], integers."""
    values: Any
    """[..., time, slots]."""
    mask: Any = None
    """[..., time], true at real tokens. None keeps them all."""


class Encoded(NamedTuple):
    """A data set's inputs with no padding: the sequences lie end to end."""

    lengths: np.ndarray
    matrix: csr_array
    """[tokens, attributes]. An entry may be repeated, and then counts twice."""
    vectors: np.ndarray | None = None
    """[tokens, dimensions]: the values of the first attributes, which have no entries in the matrix."""
    steps: csr_array | None = None
    """[tokens, transition attributes], for the step into each token. A sequence's first row is not read."""
    gaps: np.ndarray | None = None
    """[tokens, dimensions]: where a Gaussian's number is missing. It and its square are 0 in the vectors."""

    def take(self, sequences: np.ndarray) -> Encoded:
        lengths = self.lengths[sequences]
        tokens = self.tokens_of(sequences)
        return Encoded(lengths, *(None if part is None else part[tokens] for part in self[1:]))

    def tokens_of(self, sequences: np.ndarray) -> np.ndarray:
        return tokens_of(self.lengths.cumsum() - self.lengths, self.lengths, sequences)

    @np.errstate(over="ignore", invalid="ignore")
    def times(self, weights: np.ndarray) -> np.ndarray:
        """[tokens, attributes] @ [attributes, labels], on the host. The caller checks for overflow."""
        scores = self.matrix @ weights
        if self.gaps is not None:
            scores = scores + self.gaps @ self.gap_weights(weights)
        return scores if self.vectors is None else scores + self.vectors @ weights[: self.vectors.shape[1]]

    def gap_weights(self, weights: np.ndarray) -> np.ndarray:
        """[dimensions, labels]: -log N(0; mean, variance), which cancels a dimension's part of the bias.

        The weight of x is mean / variance, and that of its square is -1 / (2 variance), or 0 for a constant.
        """
        assert self.gaps is not None
        linear, quadratic = np.split(weights[: 2 * self.gaps.shape[1]], 2)
        is_read = quadratic < 0
        variances = -0.5 / np.where(is_read, quadratic, -1)
        return np.where(is_read, (linear**2 * variances + np.log(2 * np.pi * variances)) / 2, 0)


def fit(
    sentences: Sentences,
    templates: Sequence[str] | None = None,
    *,
    columns: Sequence[str] | None = None,
    min_count: int = 1,
    gazetteers: Mapping[str, Iterable[str]] | None = None,
) -> Vocabulary:
    """Collect the attributes that the templates (default: the `words` preset) give `min_count` times or more.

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
    """The sentences' attributes, padded to the longest. Those that the vocabulary lacks are left out.

    Those of `transition:` templates come from `encode(vocabulary.transitions, sentences)`, as `step_inputs`.
    """
    if not isinstance(vocabulary, Vocabulary):
        raise InputError(f"the first argument must be a Vocabulary from features.fit, not {type(vocabulary).__name__}")
    encoded = encode_flat(vocabulary, from_sentences(sentences, columns=vocabulary.columns))
    return pad(encoded.matrix, encoded.lengths, encoded.vectors)


def encode_labels(label_names: Sequence[str], labels: Iterable[Sequence[str]]) -> np.ndarray:
    """Each label's index in `label_names`, padded with -1 to [sequences, time].

    >>> encode_labels(["O", "B"], [["B", "O"], ["O"]]).tolist()
    [[1, 0], [0, -1]]
    """
    index, rows = {name: i for i, name in enumerate(in_order(label_names))}, as_lists(labels, "labels")
    ids = np.full((len(rows), max(map(len, rows), default=0)), -1, np.int32)
    for i, row in enumerate(rows):
        if unknown := [label for label in row if label not in index]:
            raise InputError(f"labels[{i}]: {unknown[0]!r} is not among the label names")
        ids[i, : len(row)] = [index[label] for label in row]
    return ids


def from_sparse(matrix: Any) -> Attributes:
    """A SciPy sparse matrix [examples, attributes], such as scikit-learn's vectorisers give, as the models take it.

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
    dense, counts = 0 if vectors is None else vectors.shape[1], np.diff(matrix.indptr)
    mask = np.arange(lengths.max(initial=0)) < lengths[:, None]
    ids = np.zeros((*mask.shape, dense + counts.max(initial=0)), np.int32)
    values = np.zeros(ids.shape, matrix.dtype)
    filled = np.zeros(ids[..., dense:].shape, bool)
    filled[mask] = np.arange(counts.max(initial=0)) < counts[:, None]
    ids[..., dense:][filled], values[..., dense:][filled] = matrix.indices, matrix.data
    if vectors is not None:
        ids[..., :dense], values[mask, :dense] = np.arange(dense), vectors
    return Attributes(ids, values, mask)


def encode_flat(
    vocabulary: Vocabulary, corpus: Corpus, dtype: Any = np.float32, values: Values | None = None
) -> Encoded:
    """Where `build` has read the corpus, its `values` save evaluating the templates again."""
    if not corpus.num_tokens:  # it may have no columns either
        corpus = replace(corpus, columns=dict.fromkeys(vocabulary.columns, ()))
    corpus = vocabulary.dense.gather(corpus)
    _check_inputs(vocabulary, corpus)
    if values is None:
        values = Values(corpus, vocabulary.gazetteers)
    vectors = None
    gaps = None
    if vocabulary.dimensions:
        vectors = all_vectors(vocabulary, corpus) if corpus.num_tokens else np.zeros((0, vocabulary.dimensions))
        if vocabulary.squares:
            vectors = np.subtract(vectors, vocabulary.origin or 0, dtype=float)
            gaps = np.isnan(vectors) if np.isnan(vectors).any() else None
            vectors = vectors if gaps is None else np.where(gaps, 0, vectors)
            vectors = np.hstack([vectors, vectors**2])
        vectors = _within_range(vectors, dtype, corpus)
    steps = None if vocabulary.transitions is None else _matrix(vocabulary.transitions, values, dtype)
    matrix = _matrix(vocabulary, values, dtype)
    if vocabulary.binary:
        matrix.sum_duplicates()
        matrix.data, vectors = (matrix.data > 0).astype(dtype), None if vectors is None else (vectors > 0).astype(dtype)
    return Encoded(corpus.lengths, matrix, vectors, steps, gaps)


def all_vectors(vocabulary: Vocabulary, corpus: Corpus) -> Any:
    """The corpus's own as the vocabulary reads them, and then its featurisers'."""
    parts = [each(corpus, main_column(vocabulary.columns)) for each in vocabulary.featurisers]
    if vocabulary.width and corpus.vectors is not None:
        parts.insert(0, vocabulary.dense.read(corpus.vectors, corpus.lengths))
    return np.hstack(parts) if parts[1:] else parts[0]


def _check_columns(vocabulary: Vocabulary, corpus: Corpus) -> None:
    for name in vocabulary.columns:
        if name not in corpus.columns:
            raise InputError(f"{corpus.source}: lacks the column {name!r}, which the model reads")


def _check_inputs(vocabulary: Vocabulary, corpus: Corpus) -> None:
    _check_columns(vocabulary, corpus)
    dimensions = 0 if corpus.vectors is None else corpus.vectors.shape[1]
    if corpus.num_tokens and vocabulary.width not in (0, dimensions):
        raise InputError(f"{corpus.source}: has {dimensions} numbers a token; the model reads {vocabulary.width}")
    if corpus.num_tokens and corpus.attributes is None and GIVEN in vocabulary.bags:
        raise InputError(f"{corpus.source}: lacks the ready-made attributes that the model reads")


def _within_range(numbers: np.ndarray, dtype: Any, corpus: Corpus) -> np.ndarray:
    largest = np.abs(numbers).max(initial=0)
    if np.isnan(largest):
        where = corpus.where(int(np.argwhere(np.isnan(numbers))[0, 0]))
        raise InputError(f"{where}: a number is missing, and this model has no mean to read in its place")
    if largest > np.finfo(dtype).max:
        raise InputError(f"{corpus.source}: holds a value too large for {np.dtype(dtype)}; scale the values down")
    return numbers.astype(dtype, copy=False)


def _matrix(vocabulary: Vocabulary, values: Values, dtype: Any) -> csr_array:
    from scipy.sparse import csr_array

    shape = values.corpus.num_tokens, len(vocabulary)
    rows = _single_rows(vocabulary, values)
    matrix = _scratch.stacked(rows, shape, shape[0] * len(vocabulary.single), dtype)
    for template, tokens, symbols, amounts in bags(values, vocabulary.bags, vocabulary.numbering):
        keys = symbols.astype(np.uint64) * vocabulary.place_values[1] + np.uint64(vocabulary.groups[template.pieces])
        known = (ids := vocabulary.table.find(keys)) >= 0
        entries = _within_range(amounts[known], dtype, values.corpus)
        matrix = matrix + csr_array((entries, (tokens[known], ids[known] + vocabulary.num_dense)), shape)
    return matrix


def _single_rows(vocabulary: Vocabulary, values: Values) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Some tokens at a time: the values and ids that the single templates give, and how many each token has."""
    text = vocabulary.reader.read(values)
    num_tokens = values.corpus.num_tokens
    for begin in range(0, num_tokens, _TOKENS_AT_ONCE):
        ids, sizes = text.ids(vocabulary.table, begin, min(begin + _TOKENS_AT_ONCE, num_tokens))
        ids += vocabulary.num_dense
        yield 1, ids, sizes


def scores_of(vocabulary: Vocabulary, corpus: Corpus, weights: np.ndarray) -> np.ndarray:
    """`encode_flat(...).times(weights)`. Plain templates, which are the usual case, need no sparse matrix."""
    others = vocabulary.bags or vocabulary.dimensions or vocabulary.binary or vocabulary.transitions is not None
    if others or not len(weights) or not corpus.num_tokens:
        return encode_flat(vocabulary, corpus, weights.dtype).times(weights)
    _check_columns(vocabulary, corpus)
    return vocabulary.reader.read(Values(corpus, vocabulary.gazetteers)).scores(vocabulary.table, weights)
