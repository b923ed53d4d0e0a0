"""From the numbers that a token has to those that a model reads."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jcrf._errors import InputError
from jcrf.data import Corpus
from jcrf.data._internal import flatten, positions

_MAX_MEDIAN_DEVIATIONS = 2
"""A scale is at most this many median absolute deviations. A Gaussian's standard deviation is 1.5 of them."""
_MIN_STANDARD_DEVIATIONS = 0.01
"""And at least this share of the standard deviation, which bounds the values that a model reads."""
_ROUNDING = 4 * np.finfo(float).eps
"""A column whose values differ by no more than this share of their size is constant."""


class Dimensions(NamedTuple):
    """A token reads the vectors at each offset of the window, end to end, each less the means and over the scales."""

    names: Sequence[str] = ()
    means: Sequence[float] = ()
    scales: Sequence[float] = ()
    window: Sequence[int] = (0,)
    attributes: Sequence[str] = ()
    """The ready-made attributes that are read as the last dimensions of the vector."""
    fills: Sequence[float] = ()
    """For each numeric column, what a missing number is read as."""
    flagged: Sequence[int] = ()
    """The columns that each have a further dimension, which is 1 where their number is missing."""

    @staticmethod
    def of(
        corpus: Corpus, names: Sequence[str], standardize: bool | None, window: Sequence[int], flags: bool = True
    ) -> "Dimensions":
        """How a model that trains on this corpus reads numbers.

        Args:
            corpus: The training set.
            names: Those of the dimensions of its vectors, if they have any.
            standardize: True for each dimension's mean and standard deviation, False for the numbers as they are,
                and None for `origin_and_scale`, which also takes in the ready-made attributes that are measurements.
            window: The offsets of the tokens whose vectors a token reads.
            flags: Whether a column in which numbers are missing gets a flag for that.
        """
        attributes = measurements(corpus.attributes or ()) if standardize is None else ()
        dimensions = Dimensions(names, window=window, attributes=attributes)
        if corpus.vectors is not None and (names or np.isnan(corpus.vectors).any()):
            gaps = np.isnan(corpus.vectors)
            if gaps.all(0).any():
                name = dimensions.name(int(gaps.all(0).argmax()), gaps.shape[1] * len(window))
                raise InputError(f"{corpus.source}: {name} has no number in the training set")
            flagged = np.flatnonzero(gaps.any(0)).tolist() if flags else []
            dimensions = dimensions._replace(fills=np.nanmean(corpus.vectors, 0, float).tolist(), flagged=flagged)
        vectors = dimensions.gather(corpus).vectors
        if vectors is None:
            return AS_THEY_ARE
        if standardize is None:
            means, scales = np.transpose([origin_and_scale(column) for column in _observed(vectors, corpus)])
            if not means.any() and (scales == 1).all():
                return dimensions
        elif standardize:
            means = vectors.mean(0, float)
            scales = np.where(np.ptp(vectors, axis=0) > 0, vectors.std(0, float), 1)
        else:
            return dimensions
        return dimensions._replace(means=means.tolist(), scales=scales.tolist())

    def gather(self, corpus: Corpus) -> Corpus:
        """The corpus, with its missing numbers filled in and flagged, and `attributes` at the end of its vectors.

        An absent attribute is 0.
        """
        if self.fills and corpus.vectors is not None and corpus.vectors.shape[1] == len(self.fills):
            gaps = np.isnan(corpus.vectors)
            if self.flagged or gaps.any():
                filled = np.where(gaps, self.fills, corpus.vectors)
                corpus = replace(corpus, vectors=np.hstack([filled, gaps[:, list(self.flagged)]]))
        if not self.attributes or not corpus.attributes:
            return corpus
        moved = set(self.attributes)
        vectors = np.array([[token.get(name, 0) for name in self.attributes] for token in corpus.attributes], float)
        others = [{name: value for name, value in token.items() if name not in moved} for token in corpus.attributes]
        if corpus.vectors is not None:
            vectors = np.hstack([corpus.vectors, vectors])
        return replace(corpus, vectors=vectors, attributes=others)

    def unscaled(self) -> "Dimensions":
        """The same dimensions, in the data's own units."""
        return self._replace(means=(), scales=())

    def read(self, vectors: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Past an end of its sequence, a token reads the vector at that end."""
        if self.means:
            vectors = vectors - np.array(self.means)
            vectors /= self.scales
        if list(self.window) == [0]:
            return vectors
        tokens = np.arange(len(vectors))
        first = tokens - positions(lengths)
        last = first + np.repeat(lengths, lengths) - 1
        return np.hstack([vectors[np.clip(tokens + offset, first, last)] for offset in self.window])

    def name(self, index: int, count: int) -> str:
        """Of one of the `count` numbers that are read.

        >>> Dimensions(["x", "y"], window=[-1, 0]).name(1, 4), Dimensions().name(1, 4)
        ('y[-1]', 'vector[1]')
        """
        width = count // len(self.window)
        step, dimension = divmod(index, width)
        num_own = width - len(self.attributes)
        if dimension >= num_own:
            name = self.attributes[dimension - num_own]
        elif dimension >= num_own - len(self.flagged):
            name = f"missing({self._column_name(self.flagged[dimension - num_own])})"
        else:
            name = self._column_name(dimension)
        return name if list(self.window) == [0] else f"{name}[{self.window[step]}]"

    def _column_name(self, column: int) -> str:
        return self.names[column] if self.names else f"vector[{column}]"


AS_THEY_ARE = Dimensions()


def _observed(vectors: np.ndarray, corpus: Corpus) -> Iterator[np.ndarray]:
    """Each column of the gathered vectors, without the numbers that were filled in."""
    given = np.zeros((len(vectors), 0)) if corpus.vectors is None else corpus.vectors
    for index, column in enumerate(vectors.T):
        yield (column[~np.isnan(given[:, index])] if index < given.shape[1] else column).astype(float)


def origin_and_scale(column: np.ndarray) -> tuple[float, float]:
    """Numbers such that (column - origin) / scale is the same in any unit, and suits the default penalties.

    As a rule they are the mean and the standard deviation. But those would blow up a rare indicator or count, so
    a column with two values is read as 0 and 1, and one that is mostly one value is measured from it in typical steps.

    >>> origin_and_scale(np.array([0.0, 5, 5])), origin_and_scale(np.array([0.0, 0, 0, 0, 1, 1, 7]))
    ((0.0, 5.0), (0.0, 1.0))

    Nor may a few far values squash the differences among the rest, so there the median takes over.

    >>> origin_and_scale(np.array([1.0, 2, 3, 4, 500]))
    (3.0, 2.0)
    """
    low = float(column.min())
    high = float(column.max())
    if high - low <= _ROUNDING * abs(high):
        return low, 1.0
    if ((column == low) | (column == high)).all():
        return low, high - low

    median = float(np.median(column))
    distances = np.abs(column - median)
    deviation = float(((column - median) / (high - low)).std()) * (high - low)  # so that no square overflows
    least_scale = _MIN_STANDARD_DEVIATIONS * deviation
    if 2 * np.count_nonzero(distances) < len(column):
        return median, max(float(np.median(distances[distances > 0])), least_scale)
    robust_scale = _MAX_MEDIAN_DEVIATIONS * float(np.median(distances))
    if robust_scale < deviation:
        return median, max(robust_scale, least_scale)
    return float(column.mean()), deviation


def measurements(tokens: Sequence[Mapping[str, float]]) -> list[str]:
    """The ready-made attributes that are numeric columns: most tokens have them, and they vary, but not as counts do.

    >>> measurements([{"volts": 0.2, "the": 2, "bias": 1}, {"volts": 0.1, "the": 1, "bias": 1, "rare": 0.5}])
    ['volts']
    """
    frequent = [name for name, count in Counter(flatten(tokens)).items() if 2 * count > len(tokens)]
    columns = ((name, np.array([token.get(name, 0) for token in tokens], float)) for name in frequent)
    return sorted(name for name, column in columns if np.ptp(column) > 0 and not _are_counts(column))


def _are_counts(column: np.ndarray) -> bool:
    """Whole numbers from 0 up, with a 1 among them."""
    return bool(column.min() >= 0 and (column == 1).any() and (column == column.round()).all())
