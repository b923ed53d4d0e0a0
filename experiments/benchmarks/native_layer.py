"""The layer's loss and gradient with `method="native"`, beside the default method and dynamax.

python -m experiments.benchmarks.native_layer [BATCHxLENGTHxLABELS ...]
"""

import sys

import jax
import numpy as np

from experiments.benchmarks.chains import SHAPES, dynamax_tasks, example, jcrf_tasks
from experiments.benchmarks.timing import race, ratio, span
from experiments.tables import print_table


def row(shape):
    arrays = jax.device_put(example(shape))
    ours = jcrf_tasks(*arrays)
    native, default, dynamax = race(ours["native"][0], ours["jcrf"][0], dynamax_tasks(*arrays[:2])[0], turn=0.2)
    for other in (default, dynamax):
        for found, expected in zip(jax.tree.leaves(native.answer), jax.tree.leaves(other.answer), strict=True):
            assert np.abs(found - expected).max() < 2e-2 * np.abs(expected).max()  # dynamax drifts over 10,000 steps
    others = ratio(dynamax.rounds, native.rounds), ratio(default.rounds, native.rounds)
    return shape.replace("x", ", "), span(native.rounds, 2, 1000), *others, f"{native.first:.2f} / {default.first:.2f}"


if __name__ == "__main__":
    header = ["Loss and gradient", "native, ms", "dynamax", "the default method", "First call, s: native / default"]
    print_table(header, map(row, sys.argv[1:] or SHAPES))
