"""A whole data set's attributes, as a sparse matrix with no padding.

SciPy is imported only where a matrix is made, as it would be a third of a tagger's start-up.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jcrf import _scratch
from jcrf._errors import InputError
from jcrf.data import Corpus
from jcrf.data._internal import starts_of, tokens_of
from jcrf.features._presets import main_column
from jcrf.features._symbols import GIVEN, Values, bags
from jcrf.features._vocabulary import Vocabulary

if TYPE_CHECKING:
    from scipy.sparse import csr_array

FloatType = type[float] | type[np.floating[Any]] | np.dtype[Any] | str

_TOKENS_AT_ONCE = 1 << 14
"""Few enough that their ids stay in the cache until they are stored."""


class Encoded(NamedTuple):
    """A data set's inputs with no padding: the sequences lie end to end."""

    lengths: np.ndarray
    """[sequences]."""
    matrix: csr_array
    """[tokens, attributes]. An entry may be repeated, and then counts twice."""
    vectors: np.ndarray | None = None
    """[tokens, dimensions]: the values of the first attributes, which have no entries in the matrix."""
    steps: csr_array | None = None
    """[tokens, transition attributes], for the step into each token. A sequence's first row is not read."""
    gaps: np.ndarray | None = None
    """[tokens, dimensions]: where a Gaussian's number is missing. It and its square are 0 in the vectors."""

    def take(self, sequences: np.ndarray) -> Encoded:
        """Pick sequences.

        Args:
            sequences: Their indices, in the order wanted.

        Returns:
            The inputs of those.
        """
        lengths = self.lengths[sequences]
        tokens = self.tokens_of(sequences)
        return Encoded(lengths, *(None if part is None else part[tokens] for part in self[1:]))

    def tokens_of(self, sequences: np.ndarray) -> np.ndarray:
        """Find the rows of some sequences.

        Args:
            sequences: Their indices.

        Returns:
            The indices of their tokens, end to end.
        """
        return tokens_of(starts_of(self.lengths), self.lengths, sequences)

    @np.errstate(over="ignore", invalid="ignore")
    def times(self, weights: np.ndarray) -> np.ndarray:
        """Multiply the inputs by weights, on the host. The caller checks for overflow.

        Args:
            weights: [attributes, labels].

        Returns:
            [tokens, labels]: the emission scores.
        """
        scores: np.ndarray = self.matrix @ weights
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


def encode_flat(
    vocabulary: Vocabulary, corpus: Corpus, dtype: FloatType = np.float32, values: Values | None = None
) -> Encoded:
    """Look up a corpus's attributes, and read its numbers as the vocabulary does.

    Args:
        vocabulary: The attributes to look for.
        corpus: The tokens.
        dtype: That of the values.
        values: Leave it out. Training passes the templates' values, which it has found already.

    Returns:
        The inputs of all the tokens, end to end and with no padding.
    """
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
        matrix.data = (matrix.data > 0).astype(dtype)
        vectors = None if vectors is None else (vectors > 0).astype(dtype)
    return Encoded(corpus.lengths, matrix, vectors, steps, gaps)


def all_vectors(vocabulary: Vocabulary, corpus: Corpus) -> np.ndarray:
    """The dense inputs of each token.

    Args:
        vocabulary: One that reads vectors.
        corpus: The tokens.

    Returns:
        [tokens, dimensions]: the corpus's own numbers, rescaled and in their window, and then those of any encoder
        or word vectors.
    """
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


def _within_range(numbers: np.ndarray, dtype: FloatType, corpus: Corpus) -> np.ndarray:
    largest = np.abs(numbers).max(initial=0)
    if np.isnan(largest):
        where = corpus.where(int(np.argwhere(np.isnan(numbers))[0, 0]))
        raise InputError(f"{where}: a number is missing, and this model has no mean to read in its place")
    if largest > np.finfo(dtype).max:
        raise InputError(f"{corpus.source}: holds a value too large for {np.dtype(dtype)}; scale the values down")
    return numbers.astype(dtype, copy=False)


def _matrix(vocabulary: Vocabulary, values: Values, dtype: FloatType) -> csr_array:
    from scipy.sparse import csr_array

    shape = values.corpus.num_tokens, len(vocabulary)
    rows = _single_rows(vocabulary, values)
    matrix = _scratch.stacked(rows, shape, shape[0] * len(vocabulary.single), dtype)
    for template, tokens, symbols, amounts in bags(values, vocabulary.bags, vocabulary.numbering):
        keys = symbols.astype(np.uint64) * vocabulary.place_values[1] + np.uint64(vocabulary.groups[template.pieces])
        ids = vocabulary.table.find(keys)
        known = ids >= 0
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
