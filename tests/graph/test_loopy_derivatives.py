import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jcrf import graph

EMISSIONS = 0.5 * np.random.default_rng(0).normal(size=(4, 4, 3))


def potts(emissions):
    return graph.from_grid(emissions, 0.5 * jnp.eye(3, dtype=emissions.dtype))


def slope(function, point, direction, step=1e-5):
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)


@pytest.mark.parametrize(("iterations", "unroll"), [(50, True), (200, True), (200, False)])
def test_the_gradient_of_a_belief_on_a_grid_holds_over_many_iterations(iterations, unroll):
    def belief(emissions, unroll=unroll):
        return graph.belief_propagation(potts(emissions), max_iterations=iterations, unroll=unroll).marginals[5, 0]

    direction = np.random.default_rng(1).normal(size=EMISSIONS.shape)
    with jax.enable_x64():
        expected = slope(lambda emissions: belief(emissions, unroll=True), EMISSIONS, direction)
    gradient = jax.grad(belief)(EMISSIONS.astype(np.float32))
    assert_allclose(np.vdot(gradient, direction), expected, rtol=1e-4)


@pytest.mark.parametrize("method", [graph.belief_propagation, graph.mean_field])
def test_the_hessian_of_log_z_is_right_where_the_first_iteration_converges(method, x64):
    uniform = np.zeros_like(EMISSIONS)
    assert method(potts(uniform)).iterations == 1

    _, found = jax.jvp(jax.grad(lambda emissions: method(potts(emissions)).log_partition), [uniform], [EMISSIONS])
    expected = slope(lambda emissions: method(potts(emissions), tolerance=1e-14).marginals, uniform, EMISSIONS)
    assert_allclose(found.reshape(expected.shape), expected, atol=1e-7)


def test_the_gradient_of_log_z_keeps_no_messages():
    def saved(iterations):
        def log_z(emissions):
            return graph.belief_propagation(potts(emissions), max_iterations=iterations).log_partition

        _, backward = jax.vjp(log_z, EMISSIONS.astype(np.float32))
        return sum(np.size(leaf) for leaf in jax.tree.leaves(backward))

    assert saved(10) == saved(1000)
