"""The geometry of the report's charts and heat maps. The template draws them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

WIDTH = 420
HEIGHT = 200
"""Of the area inside a chart's axes."""
_MOST_POINTS = 400
_NUM_BINS = 10


class Axis(NamedTuple):
    name: str
    ticks: list[tuple[float, str]]
    """Each tick's share of the axis, and its text."""
    share: Callable[[np.ndarray], np.ndarray]


class Chart(NamedTuple):
    x: Axis
    y: Axis
    points: list[tuple[float, float]]


class Cell(NamedTuple):
    text: str
    hint: str
    tone: str
    """`for`, `against` or `forbidden`."""
    strength: float


class HeatMap(NamedTuple):
    labels: list[str]
    rows: list[list[Cell]]
    total: int
    """How many labels there are, shown or not."""


class Calibration(NamedTuple):
    """A reliability diagram (Guo et al. 2017)."""

    chart: Chart
    bins: list[tuple[int, float, float]]
    """Each one's number of predictions, their mean probability, and the share of them that is right."""
    error: float
    """The expected calibration error: the mean gap between those two."""
    size: int
    """The number of predictions."""


def linear(name: str, low: float, high: float, least_step: float = 0) -> Axis:
    """From a round number to a round number.

    >>> [text for _, text in linear("step", 0, 87).ticks]
    ['0', '20', '40', '60', '80', '100']
    """
    rough = max((high - low) / 5, least_step, abs(high) / 1000) or 1
    step = next(step for step in 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10, 20]) if step >= rough * 0.999)
    first = np.floor(low / step)
    values = np.arange(first, max(np.ceil(high / step), first + 1) + 1) * step
    ticks = [(i / (len(values) - 1), _short(value)) for i, value in enumerate(values)]
    return Axis(name, ticks, lambda x: (x - values[0]) / (values[-1] - values[0]))


def logarithmic(name: str, low: float, high: float) -> Axis:
    """From a power of 10 to a power of 10."""
    first = int(np.floor(np.log10(low)))
    last = int(np.ceil(np.log10(high)))
    powers = range(first, last + 1, (last - first) // 7 + 1)
    ticks = [((power - first) / (last - first), _short(10.0**power)) for power in powers]
    return Axis(f"{name} (log scale)", ticks, lambda x: (np.log10(x) - first) / (last - first))


def _short(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e9:
            return f"{value / size:.4g}{suffix}"
    return f"{value + 0:.4g}"  # adding 0 turns -0 into 0


def chart(x: Axis, y: Axis, xs: np.ndarray, ys: np.ndarray) -> Chart:
    """The points, in pixels from the top left."""
    across = (WIDTH * x.share(xs)).round(1)
    down = (HEIGHT * (1 - y.share(ys))).round(1)
    return Chart(x, y, list(zip(across.tolist(), down.tolist(), strict=True)))


def curve(name: str, points: Sequence[tuple[float, float]]) -> Chart | None:
    """A value against the step, if two or more are finite."""
    table = np.array(points, float).reshape(-1, 2)
    table = table[np.isfinite(table).all(1)]
    if len(table) < 2:
        return None
    steps, values = table[np.linspace(0, len(table) - 1, min(len(table), _MOST_POINTS)).round().astype(int)].T
    low = values.min()
    high = values.max()
    y = (logarithmic if low > 0 and high > 10 * low else linear)(name, low, high)
    return chart(linear("step", 0, steps.max(), 1), y, steps, values)


def calibration(name: str, probabilities: np.ndarray, is_right: np.ndarray) -> Calibration:
    """How often predictions are right, in bins of their probability, whose axis has this name."""
    bins = np.minimum((probabilities * _NUM_BINS).astype(int), _NUM_BINS - 1)
    _, bins, counts = np.unique(bins, return_inverse=True, return_counts=True)
    stated = np.bincount(bins, probabilities) / counts
    observed = np.bincount(bins, is_right) / counts
    return Calibration(
        chart(linear(f"{name}, %", 0, 100), linear("right, %", 0, 100), 100 * stated, 100 * observed),
        list(zip(counts.tolist(), stated.tolist(), observed.tolist(), strict=True)),
        float(np.average(np.abs(stated - observed), weights=counts)),
        len(is_right),
    )
