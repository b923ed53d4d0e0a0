import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jcrf import InputError, chain, graph
from jcrf.models import hmm, naive_bayes
from tests.graph.enumeration import (
    SIZE,
    assert_matches,
    enumerate_graph,
    expected_counts,
    random_graph,
    tables_of,
    with_tables,
)


def side_by_side(graphs):
    """The graphs as the parts of one, which needs one compilation."""
    groups = []
    for parts in zip(*(g.factors for g in graphs), strict=True):
        variables = [part.variables + SIZE * number for number, part in enumerate(parts)]
        tables = [np.broadcast_to(t, (len(v), *t.shape[1:])) for v, t, _ in parts]
        groups.append(graph.Factors(*map(np.concatenate, (variables, tables, [part.mask for part in parts]))))
    return graph.FactorGraph(np.concatenate([g.num_states for g in graphs]), groups)


def test_marginals_log_z_and_map_equal_enumeration_on_random_graphs(x64):
    graphs = [random_graph(seed, forbidden=0.1 * (seed % 2), scale=10 ** (seed % 3)) for seed in range(60)]
    graphs, truths = zip(*[(g, t) for g in graphs if (t := enumerate_graph(g)).log_partition > -np.inf], strict=True)
    whole = side_by_side(graphs)
    result, (labels, score) = graph.exact(whole), graph.decode(whole)
    assert len(graphs) > 40
    assert_allclose(result.log_partition, sum(t.log_partition for t in truths), rtol=1e-12)
    assert_allclose(result.marginals, np.concatenate([t.marginals for t in truths]), atol=1e-10)
    for number, found in enumerate(result.factor_marginals):
        assert_allclose(found, np.concatenate([t.factor_marginals[number] for t in truths]), atol=1e-10)
    assert_allclose(score, sum(t.scores.max() for t in truths), rtol=1e-12)
    for part, truth in zip(np.reshape(labels, (-1, SIZE)), truths, strict=True):
        assert truth.scores[(truth.labellings == part).all(1)] == truth.scores.max()


def test_a_hub_and_messages_of_many_chunks_equal_enumeration(x64):
    rng = np.random.default_rng(0)
    edges = [*itertools.combinations(range(8), 2), (0, 8), (0, 9)]
    g = graph.from_edges(rng.normal(size=(10, 3)), edges, rng.normal(size=(len(edges), 3, 3)))
    plan = graph.plan(g)
    assert plan.width == 7 and plan.chunk_size < 3**7
    assert_matches(graph.exact(g, plan), enumerate_graph(g))


def test_evidence_in_the_graph_or_in_the_plan_gives_the_conditional(x64):
    g, evidence = random_graph(3), np.array([-1, 0, -1, -1, 1, -1, -1])
    truth = enumerate_graph(graph.condition(g, evidence))
    assert set(truth.labellings[truth.probabilities > 0, 4]) == {1}
    assert_matches(graph.exact(graph.condition(g, evidence), graph.plan(g)), truth)
    assert_matches(
        graph.exact(g, graph.plan(g, evidence)), truth._replace(factor_marginals=truth.factor_marginals[:-1])
    )


def test_the_gradient_of_log_z_is_the_marginals_and_is_zero_with_nothing_allowed(x64):
    g = random_graph(1, forbidden=0.1)
    truth = enumerate_graph(g)
    gradient = jax.jit(jax.value_and_grad(lambda tables: graph.exact(with_tables(g, tables)).log_partition))
    assert truth.log_partition > -np.inf
    for found, expected in zip(gradient(tables_of(g))[1], expected_counts(g, truth.factor_marginals), strict=True):
        assert_allclose(found, expected, atol=1e-10)
    value, slopes = gradient([np.full_like(table, -np.inf) for table in tables_of(g)])
    assert value == -np.inf and not any(np.any(slope) for slope in slopes)


def test_a_chain_gives_the_values_gradients_and_second_derivatives_of_jcrf_chain(x64):
    rng = np.random.default_rng(0)
    point, direction = [(rng.normal(size=(6, 3)), rng.normal(size=(3, 3))) for _ in range(2)]
    point[1][0, 1] = -np.inf

    def derivatives(log_partition):
        return jax.tree.leaves(
            jax.jit(lambda *x: jax.jvp(jax.value_and_grad(log_partition, (0, 1)), x, direction))(*point)
        )

    found = derivatives(lambda *x: graph.exact(graph.from_chain(*x)).log_partition)
    for ours, theirs in zip(found, derivatives(lambda *x: chain.log_partition(chain.Chain(*x))), strict=True):
        assert_allclose(ours, theirs, atol=1e-10)


def test_naive_bayes_and_the_hmm_give_their_own_posteriors():
    rng = np.random.default_rng(0)
    prior, moves, emits = (np.log(rng.dirichlet(np.ones(k), size)) for k, size in [(3, None), (3, 3), (4, 3)])
    symbols, hidden = np.array([2, 0, 3, 3, 1]), np.arange(5)

    def posterior(num_states, *groups):
        g = graph.FactorGraph(num_states, [graph.Factors([[0]], prior[None]), *groups])
        return graph.exact(graph.condition(g, [*[-1] * (len(num_states) - 5), *symbols]))

    star = posterior([3] + [4] * 5, graph.Factors(np.stack([0 * hidden, 1 + hidden], 1), emits[None]))
    params = naive_bayes.init(4, 3)
    params = naive_bayes.Params(jnp.asarray(prior), params.emissions._replace(logits=jnp.asarray(emits.T)))
    expected = jax.jit(naive_bayes.potentials)(params, np.bincount(symbols).astype(np.float32))
    assert_allclose(star.marginals[0, :3], jax.nn.softmax(expected), atol=1e-5)

    comb = posterior(
        [3] * 5 + [4] * 5,
        graph.Factors(graph.chain_edges(5), moves[None]),
        graph.Factors(np.stack([hidden, 5 + hidden], 1), emits[None]),
    )
    params = hmm.init(4, 3)
    params = hmm.Params(prior, moves, jax.tree.map(lambda x: emits.T.reshape(x.shape), params.emissions))
    paths = jax.jit(hmm.potentials)(params, symbols)
    assert_allclose(comb.marginals[:5, :3], chain.marginals(paths), atol=1e-5)
    assert_allclose(comb.log_partition, chain.log_partition(paths), atol=1e-5)


def test_samples_follow_the_joint_distribution():
    g = random_graph(1, forbidden=0.1)
    truth = enumerate_graph(g)
    samples = np.asarray(graph.sample(jax.random.key(0), g, num_samples=40_000))
    frequencies = np.bincount(np.ravel_multi_index(samples.T, g.num_states), minlength=len(truth.scores)) / len(samples)
    assert not frequencies[truth.probabilities == 0].any()
    assert np.all(abs(frequencies - truth.probabilities) <= 5 * np.sqrt(truth.probabilities / len(samples)) + 1e-4)


def test_ties_give_one_best_labelling_and_an_impossible_graph_gives_none():
    def triangle(table):
        return graph.from_edges(np.zeros((3, 2)), [[0, 1], [1, 2], [2, 0]], np.array(table))

    labels, score = graph.decode(triangle([[0.0, 1.0], [1.0, 0.0]]))
    assert score == 2 and set(labels.tolist()) == {0, 1}
    odd = triangle([[-np.inf, 0.0], [0.0, -np.inf]])
    result, (labels, score) = graph.exact(odd), graph.decode(odd)
    assert result.log_partition == score == -np.inf and not result.marginals.any()
    assert_array_equal([labels, result.labels, graph.sample(jax.random.key(0), odd)], -1)


def test_a_long_chain_with_large_scores_stays_accurate_in_float32():
    emissions = np.random.default_rng(0).integers(-16, 16, (5000, 3)).astype(np.float32) / 8
    result = graph.exact(graph.from_chain(emissions + 1e6, np.eye(3, dtype=np.float32)))
    assert_allclose(result.marginals, chain.marginals(chain.Chain(emissions, np.eye(3, dtype=np.float32))), atol=1e-5)


def test_a_variable_with_no_factor_counts_its_states():
    result = graph.exact(graph.FactorGraph([2, 5], [graph.Factors([[0]], np.zeros((1, 2), np.float16))]))
    assert result.log_partition.dtype == np.float32
    assert_allclose(result.log_partition, np.log(10), rtol=1e-6)
    assert_allclose(result.marginals[1], 0.2, rtol=1e-6)


def test_a_plan_for_another_graph_is_refused_or_under_jit_gives_nan():
    g, other = (graph.from_edges(np.zeros((3, 2)), edges, np.eye(2)) for edges in ([[0, 1]], [[1, 2]]))
    with pytest.raises(InputError, match="other variables or factors"):
        graph.exact(g, graph.plan(other))
    with pytest.raises(InputError, match="tables of shapes"):
        graph.exact(g, graph.plan(random_graph(0)))
    with pytest.raises(InputError, match="needs a plan"):
        jax.jit(graph.exact)(g)
    run = jax.jit(graph.exact)
    assert np.isnan(run(g, graph.plan(other)).log_partition)
    assert_allclose(run(g, graph.plan(g)).log_partition, np.log(4 * (1 + np.e)), rtol=1e-6)


def test_orderings_reach_the_known_widths():
    assert graph.plan(graph.from_grid(np.zeros((14, 14, 2)), np.eye(2))).width == 14
    assert graph.plan(graph.from_edges(np.zeros((3000, 2)), [[0, v] for v in range(1, 3000)], np.eye(2))).width == 1


@pytest.mark.parametrize(
    ("side", "message"), [(30, "it has width 30 "), (300, "of its 90,000 variables alone have width")]
)
def test_a_wide_graph_is_refused_with_its_width_and_the_alternatives(side, message):
    with pytest.raises(InputError, match=f"{message}.*belief propagation.*Gibbs"):
        graph.exact(graph.from_grid(np.zeros((side, side, 2)), np.eye(2)))


def test_evidence_in_the_plan_narrows_a_wide_graph():
    evidence = np.full((30, 30), -1)
    evidence[::4] = 0
    assert graph.plan(graph.from_grid(np.zeros((30, 30, 2)), np.eye(2)), evidence.ravel()).width == 3
