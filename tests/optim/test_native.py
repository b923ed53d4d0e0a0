"""The compiled two-loop recursion equals the plain one."""

import jax
import numpy as np
import pytest

from jcrf import _native
from jcrf.optim import _curvature
from jcrf.optim._internal import NATIVE, PLAIN

pytestmark = pytest.mark.usefixtures("on_cpu")


def pairs_of_every_sort(size, dtype):
    """Some fit one quadratic and some do not; one has negative curvature, and one is the 0 of a failed step."""
    rng = np.random.default_rng(0)
    hessian = rng.uniform(1, 3, size)
    steps = rng.normal(size=(9, size)) + rng.normal(size=size)
    changes = steps * hessian
    changes[3] *= 2
    changes[5] *= -1
    steps[7] = changes[7] = 0
    return steps.astype(dtype), changes.astype(dtype), rng.normal(size=steps.shape).astype(dtype)


def history(recursion, memory, size, dtype):
    def step(known, inputs):
        s, y, gradient = inputs
        direction = recursion.precondition(known, gradient)
        known = recursion.remember(known, s, y)
        return known, (direction, known)

    pairs = pairs_of_every_sort(size, dtype)
    return jax.jit(lambda pairs: jax.lax.scan(step, _curvature.empty(memory, pairs[0][0]), pairs)[1])(pairs)


@pytest.mark.parametrize(("memory", "size", "dtype"), [(1, 5, "float64"), (4, 37, "float64"), (3, 70_001, "float32")])
def test_every_state_and_direction_equals_the_plain_ones(x64, monkeypatch, memory, size, dtype):
    expected = jax.tree.leaves(history(PLAIN, memory, size, dtype))
    tolerance = 1e-4 if dtype == "float32" else 1e-11
    for instructions in _native.INSTRUCTION_SETS:
        monkeypatch.setattr("jcrf.optim._native.extension", _native.built_for(instructions))
        for found, wanted in zip(jax.tree.leaves(history(NATIVE, memory, size, dtype)), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


def test_the_order_in_which_threads_finish_changes_no_bit():
    directions = {history(NATIVE, 2, 170_000, "float32")[0].tobytes() for _ in range(3)}
    assert len(directions) == 1


def test_the_history_is_changed_in_place():
    s = np.ones(10_000, np.float32)
    compiled = jax.jit(NATIVE.remember, donate_argnums=0).lower(_curvature.empty(10, s), s, s).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < s.nbytes
