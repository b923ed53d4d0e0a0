"""Potts factors, against the full tables that they stand for."""

import re
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jcrf import InputError, graph
from tests.graph.enumeration import SIZE, enumerate_graph, random_graph

pytestmark = pytest.mark.usefixtures("x64")


def both_forms(seed, scale=1.0, forbidden=0.0, **kind):
    """A random graph with Potts factors on its pairs, and the same with tables. Variables have 1 to 3 states."""
    g = random_graph(seed, pairwise=True, scale=scale, forbidden=forbidden, **kind)
    unary, *pairs = g.factors
    potts = [graph.Potts(variables, tables[:, 0, 0], mask) for variables, tables, mask in pairs]
    tables = [graph.Factors(v, np.where(np.eye(3), weights[:, None, None], 0), mask) for v, weights, mask in potts]
    return graph.FactorGraph(g.num_states, [unary, *potts]), graph.FactorGraph(g.num_states, [unary, *tables])


def assert_same(found, log_partition, marginals, factor_marginals, tolerance=1e-8):
    assert_allclose(found.log_partition, log_partition, atol=tolerance, equal_nan=False)
    assert_allclose(found.marginals, marginals, atol=tolerance, equal_nan=False)
    for agree, tables in zip(found.factor_marginals[1:], factor_marginals[1:], strict=True):
        assert_allclose(agree, np.trace(tables, axis1=1, axis2=2), atol=tolerance, equal_nan=False)


@pytest.mark.parametrize(
    "method",
    [
        partial(graph.belief_propagation, tolerance=1e-12),
        partial(graph.belief_propagation, tolerance=1e-12, max_product=True),
        partial(graph.tree_reweighted, tolerance=1e-12),
        graph.mean_field,
    ],
    ids=["sum-product", "max-product", "tree-reweighted", "mean field"],
)
def test_an_approximate_method_equals_itself_on_the_tables(method):
    for seed in range(30):
        potts, tables = both_forms(seed, scale=[1, 3, 300][seed % 3], forbidden=0.1 * (seed % 2))
        found = method(potts)
        expected = method(tables)
        if getattr(method, "keywords", {}).get("max_product"):  # the factors' max-marginals do not add up
            found = found._replace(factor_marginals=())
            expected = expected._replace(factor_marginals=())
        assert_same(found, expected.log_partition, expected.marginals, expected.factor_marginals, 1e-6)


def test_exact_inference_and_gibbs_sampling_equal_enumeration():
    potts, tables = both_forms(1, scale=0.7)
    truth = enumerate_graph(tables)
    answers = truth.log_partition, truth.marginals, truth.factor_marginals
    assert_same(graph.exact(potts), *answers)
    sampled = graph.gibbs(jax.random.key(0), potts, num_samples=2000)
    assert_same(sampled._replace(log_partition=truth.log_partition), *answers, 0.03)

    best = truth.labellings[truth.scores.argmax()]
    assert_allclose(graph.score(potts, best), truth.scores.max())
    assert_allclose([graph.decode(potts)[1], graph.integer_program(potts).score], truth.scores.max())
    assert_allclose(graph.log_conditionals(potts, best), graph.log_conditionals(tables, best))
    assert_array_equal(
        graph.local_search(potts, np.full(SIZE, -1))[0], graph.local_search(tables, np.full(SIZE, -1))[0]
    )


def test_the_gradient_of_log_z_in_a_weight_is_the_probability_that_the_labels_agree():
    emissions = np.random.default_rng(0).normal(size=(1, 4, 3))

    def result(weights):
        return graph.belief_propagation(graph.potts_grid(emissions, weights, 0.0), tolerance=1e-12)

    weights = np.array([[2.0, -np.inf, -1.0]])
    truth = enumerate_graph(graph.from_chain(emissions[0], np.where(np.eye(3), weights[0, :, None, None], 0)))
    gradient = jax.grad(lambda weights: result(weights).log_partition)(weights)
    assert_allclose(gradient[0], np.trace(truth.factor_marginals[1], axis1=1, axis2=2), atol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: graph.potts_grid(np.zeros((2, 3, 4)), np.ones((2, 3))), "one number or have shape [2, 2], not [2, 3]"),
        (lambda: graph.potts_grid(np.zeros((2, 3, 4)), np.inf), "factors[1]: a Potts weight is +inf"),
        (lambda: graph.exact(graph.FactorGraph([2, 2], [graph.Potts([[0, 2]], [1.0])])), "a variable outside 0 to 1"),
        (lambda: graph.exact(graph.FactorGraph([2, 2], [graph.Potts([[0, 1]], [1.0, 2.0])])), "not [1, 2] and [2]"),
        (lambda: graph.exact(graph.FactorGraph([2] * 3, [graph.Potts([[0, 1, 2]], [1.0])])), "shape [factors, 2]"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(InputError, match=re.escape(message)):
        call()
