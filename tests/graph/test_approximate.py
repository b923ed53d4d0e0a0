import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jcrf import InputError, graph
from tests.graph.enumeration import (
    SIZE,
    assert_matches,
    enumerate_graph,
    expected_counts,
    random_graph,
    tables_of,
    with_tables,
)

pytestmark = pytest.mark.usefixtures("x64")


def graphs(count=40, **kind):
    """Weak and strong potentials, the strongest past the range of the fast path, with and without forbidden entries."""
    for seed in range(count):
        g = random_graph(seed, forbidden=0.15 * (seed % 2), scale=[1, 3, 300][seed % 3], **kind)
        yield g, enumerate_graph(g)


@pytest.mark.parametrize("damping", [0.0, 0.5])
def test_belief_propagation_equals_enumeration_on_trees(damping):
    for g, truth in graphs(tree=True):
        result = graph.belief_propagation(g, tolerance=1e-12, damping=damping)
        assert result.converged and result.iterations < (200 if damping else SIZE + 1)
        assert_matches(result, truth, 1e-7)


def test_one_table_for_many_states_or_three_variables_equals_enumeration():
    rng = np.random.default_rng(0)
    groups = [([[0, 1, 2], [3, 4, 2]], (1, 2, 3, 6)), ([[2, 5]], (1, 6, 5)), ([[6, 5], [7, 5]], (2, 2, 5))]
    g = graph.FactorGraph([2, 3, 6, 2, 3, 5, 2, 2], [graph.Factors(v, rng.normal(size=shape)) for v, shape in groups])
    assert_matches(graph.belief_propagation(g, damping=0.0), enumerate_graph(g))


def test_max_product_finds_the_best_labelling_on_trees():
    for g, truth in graphs(tree=True):
        result = graph.belief_propagation(g, tolerance=1e-12, damping=0.0, max_product=True)
        assert_allclose([result.log_partition, graph.local_search(g, result.labels)[1]], truth.scores.max())


def test_it_reports_that_it_has_not_converged():
    result = graph.belief_propagation(random_graph(0), tolerance=0.0, damping=0.99)
    assert not result.converged and result.iterations == 200 and result.residual > 1e-3


def test_the_gradient_of_the_bethe_log_z_is_the_beliefs_and_matches_finite_differences():
    g = random_graph(1, forbidden=0.1)

    def bethe(tables):
        return graph.belief_propagation(with_tables(g, tables), tolerance=1e-12, damping=0.5)

    rng = np.random.default_rng(0)
    steps = [1e-5 * rng.normal(size=table.shape) for table in tables_of(g)]
    up, down = (bethe([t + sign * s for t, s in zip(tables_of(g), steps, strict=True)]) for sign in (1, -1))
    slopes = jax.grad(lambda tables: bethe(tables).log_partition)(tables_of(g))
    assert_allclose(sum(map(np.vdot, slopes, steps)), (up.log_partition - down.log_partition) / 2, rtol=1e-5)
    for found, expected in zip(slopes, expected_counts(g, bethe(tables_of(g)).factor_marginals), strict=True):
        assert_allclose(found, expected, atol=1e-10)


def test_the_bounds_hold_on_random_loopy_graphs():
    gaps = []
    for g, truth in graphs(pairwise=True):
        lower, upper = graph.mean_field(g), graph.tree_reweighted(g, tolerance=1e-10, damping=0.5)
        unconverged = graph.tree_reweighted(g, tolerance=10.0, damping=0.5)
        assert lower.log_partition <= truth.log_partition + 1e-9
        assert truth.log_partition <= min(upper.log_partition, unconverged.log_partition) + 1e-9
        if abs(truth.log_partition) < 15 and lower.converged:
            gaps.append([truth.log_partition - lower.log_partition, upper.log_partition - truth.log_partition])
    assert len(gaps) > 10 and np.all(np.median(gaps, axis=0) < 1)


def test_tree_reweighted_is_exact_on_trees_and_its_bound_has_its_marginals_as_gradient():
    for g, truth in graphs(12, tree=True, pairwise=True):
        assert_matches(graph.tree_reweighted(g, tolerance=1e-12, damping=0.5), truth, 1e-7)
    g = random_graph(0, pairwise=True)
    step = 1e-5 * np.random.default_rng(0).normal(size=(6, 3, 3))
    unary, pairs, shared = tables_of(g)
    up, middle, down = (
        graph.tree_reweighted(with_tables(g, [unary, pairs + sign * step, shared]), tolerance=1e-12, damping=0.5)
        for sign in (1, 0, -1)
    )
    assert_allclose(np.vdot(middle.factor_marginals[1], step), (up.log_partition - down.log_partition) / 2, rtol=1e-4)


def test_tree_reweighted_max_product_bounds_the_best_score():
    for g, truth in graphs(20, pairwise=True):
        assert graph.tree_reweighted(g, max_product=True).log_partition >= truth.scores.max() - 1e-9


def test_mean_field_reports_the_bound_of_its_own_marginals_and_from_an_allowed_labelling_improves_on_it():
    for g, truth in graphs(20):
        if truth.log_partition > -np.inf:
            result = graph.mean_field(g, start=np.eye(3)[truth.labellings[truth.scores.argmax()]])
            q = np.asarray(result.marginals)[np.arange(SIZE), truth.labellings].prod(1)
            assert_allclose(result.log_partition, q[q > 0] @ (truth.scores[q > 0] - np.log(q[q > 0])))
            assert truth.scores.max() - 1e-9 <= result.log_partition <= truth.log_partition + 1e-9


def test_colors_differ_within_every_factor_and_wrong_ones_give_nan():
    for seed in range(20):
        g = random_graph(seed)
        colors = np.asarray(graph.coloring(g))
        assert colors.min() == 0
        assert all(len(set(colors[scope])) == len(scope) for v, _, mask in g.factors for scope in v[mask])
    labels = np.zeros(SIZE, int)
    assert np.isnan(graph.local_search(g, labels, colors=0 * colors)[1])
    assert graph.local_search(g, labels, colors=colors)[1] >= graph.score(g, labels)


def test_gibbs_marginals_approach_the_exact_ones():
    for seed in (0, 1, 5):
        g = random_graph(seed, forbidden=0.05, scale=0.7)
        truth, result = enumerate_graph(g), graph.gibbs(jax.random.key(seed), g, num_samples=2000)
        assert result.converged and result.log_partition is None
        assert_matches(result._replace(log_partition=truth.log_partition), truth, 0.03)
        assert not np.asarray(result.marginals)[truth.marginals == 0].any()
    samples = np.asarray(graph.gibbs_sample(jax.random.key(0), g, num_samples=8000))
    assert_allclose(np.eye(3)[samples].mean(0), truth.marginals, atol=0.04)


def test_gibbs_reports_chains_that_are_stuck_or_never_allowed():
    def run(table):
        triangle = graph.from_edges(np.zeros((3, 2)), [[0, 1], [1, 2], [2, 0]], np.array(table))
        return graph.gibbs(jax.random.key(0), triangle, num_samples=50, num_chains=16)

    assert not run([[50.0, 0.0], [0.0, 50.0]]).converged
    impossible = run([[-np.inf, 0.0], [0.0, -np.inf]])
    assert not impossible.converged
    assert_array_equal(impossible.labels, -1)


def test_conditionals_equal_enumeration():
    for g, truth in graphs(10):
        if truth.log_partition > -np.inf:
            labels = truth.labellings[truth.scores.argmax()]
            found = np.asarray(graph.log_conditionals(g, labels))
            for variable, size in enumerate(g.num_states):
                scores = truth.scores[np.delete(truth.labellings == labels, variable, axis=1).all(1)]
                assert_allclose(found[variable, :size], scores - np.logaddexp.reduce(scores), atol=1e-9)


def test_vmap_over_padded_graphs_equals_one_at_a_time():
    graphs = [random_graph(seed, forbidden=0.1 * seed) for seed in range(2)]
    together = jax.vmap(graph.belief_propagation)(jax.tree.map(lambda *leaves: np.stack(leaves), *graphs))
    alone = [graph.belief_propagation(g, tolerance=1e-5, damping=0.5) for g in graphs]
    assert_allclose(together.marginals, [result.marginals for result in alone], atol=1e-10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (graph.tree_reweighted, r"pairwise graph, and factors\[3\] has arity 3"),
        (lambda g: graph.belief_propagation(g, damping=1.0), "damping must be"),
        (lambda g: graph.belief_propagation(g, max_iterations=0), "max_iterations is 0"),
        (lambda g: graph.mean_field(g, tolerance=float("nan")), "tolerance must be"),
        (lambda g: graph.mean_field(g, start=np.ones(3)), "start must have the shape"),
        (lambda g: graph.mean_field(g, colors=[0, 1]), "colors must be 7 integers"),
        (lambda g: graph.gibbs(jax.random.key(0), g, num_chains=1), "num_chains is 1"),
    ],
)
def test_wrong_settings_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(random_graph(0))
