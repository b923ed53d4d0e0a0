"""The bootstrap's intervals mean what they say."""

import numpy as np

from jcrf import _bootstrap
from jcrf.schemes import Span


def test_the_interval_of_two_equal_taggers_covers_0_as_often_as_it_says():
    """Documents differ in how hard they are, for each tagger."""

    def covers(rng):
        units = np.repeat(np.arange(50), 4)
        gold = {(i, Span(0, 1, "X")) for i in range(len(units))}
        outcomes = rng.random((2, len(units))) / rng.beta(4, 2, (2, 50))[:, units]
        systems = [{(i, Span(0, 1 + (x > 1), "X")) for i, x in enumerate(row.tolist()) if x < 1.3} for row in outcomes]
        a, b = _bootstrap.estimates(gold, systems, units)
        low, high = b[None].minus(a[None]).interval
        return low <= 0 <= high

    assert 0.92 <= np.mean([covers(np.random.default_rng(seed)) for seed in range(300)]) <= 0.98
