"""How much a score owes to the choice of test data: draw the test set again from itself, a unit at a time.

This is the percentile bootstrap (Efron and Tibshirani, 1993), paired where two systems are compared.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from jcrf import schemes

DRAWS = 2000
ENOUGH_UNITS = 20
_WEIGHTS_AT_ONCE = 1 << 20

Labels = Sequence[Sequence[str]]
Item = tuple[int, schemes.Span]
"""The number of a sequence, and an entity or a token in it that is scored."""


class Estimate(NamedTuple):
    """Of one score, or of the difference between two."""

    value: float
    draws: np.ndarray

    @property
    def interval(self) -> list[float]:
        """It holds the middle 95% of the draws."""
        return [float(end) for end in np.quantile(self.draws, [0.025, 0.975])]

    @property
    def p_value(self) -> float:
        """Twice the share of the draws on the rarer side of 0, so it is below 0.05 about where the interval lacks 0."""
        rarer = min(np.sum(self.draws <= 0), np.sum(self.draws >= 0))
        return min(2 * float(rarer + 1) / (len(self.draws) + 1), 1.0)

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.draws - other.draws)


def units_of(documents: np.ndarray | None, count: int, fewest: int = ENOUGH_UNITS) -> tuple[str, np.ndarray]:
    """What is resampled, `documents` or `sequences`, and the number of the unit that each sequence is in.

    Mistakes come together in a document, so documents stay whole where there are enough of them.
    """
    if documents is not None and len(np.unique(documents)) >= fewest:
        return "documents", np.unique(documents, return_inverse=True)[1]
    return "sequences", np.arange(count)


def items_of(labels: Labels, scheme: str | None, inner: Sequence[Sequence[schemes.Span]] | None = None) -> set[Item]:
    """The entities, with each sequence's `inner` ones; or with the scheme `none` the tokens, whose F1 is accuracy."""
    if scheme == "none":
        return {(i, schemes.Span(t, t + 1, label)) for i, row in enumerate(labels) for t, label in enumerate(row)}
    outer = {(i, span) for i, row in enumerate(labels) for span in schemes.spans(row, scheme)}
    return outer | {(i, span) for i, spans in enumerate(inner or ()) for span in spans}


def estimates(gold: set[Item], systems: Sequence[set[Item]], units: np.ndarray) -> list[dict[str | None, Estimate]]:
    """Each system's F1 by type, and overall under None. All get the same draws, so their differences are paired."""
    names = [None, *sorted({span.type for items in (gold, *systems) for _, span in items})]
    column = {name: i for i, name in enumerate(names)}
    count = int(units.max()) + 1

    def tally(items: set[Item]) -> csr_array:
        """[names, units]."""
        sequences, types = np.array([(i, column[span.type]) for i, span in items], int).reshape(-1, 2).T
        places = np.r_[np.zeros_like(types), types], np.tile(units[sequences], 2)
        return csr_array((np.ones(2 * len(items)), places), (len(names), count))

    def f1(found: set[Item]) -> np.ndarray:
        right = tally(gold & found)
        both = tally(gold) + tally(found)
        return np.hstack([2 * (right @ weights) / np.maximum(both @ weights, 1) for weights in _weights(count)])

    return [
        {name: Estimate(float(row[0]), row[1:]) for name, row in zip(names, f1(each), strict=True)} for each in systems
    ]


def _weights(count: int) -> Iterator[np.ndarray]:
    """[units, draws]: how often each is drawn. The first draw is the test set itself."""
    yield np.ones((count, 1))
    rng = np.random.default_rng(0)
    for part in np.array_split(np.arange(DRAWS), min(DRAWS * count // _WEIGHTS_AT_ONCE + 1, DRAWS)):
        drawn = rng.integers(count, size=(count, len(part))) * len(part) + np.arange(len(part))
        yield np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
