import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jcrf import InputError, graph
from tests.graph.enumeration import enumerate_graph, random_graph

PAIR = np.zeros((1, 2, 2))


def test_score_is_the_sum_of_the_entries():
    g = random_graph(1, forbidden=0.1)
    truth = enumerate_graph(g)
    assert_allclose(jax.vmap(graph.score, (None, 0))(g, truth.labellings), truth.scores, atol=1e-5)


def test_a_grid_is_numbered_by_rows_with_tables_as_left_right_and_upper_lower():
    rng = np.random.default_rng(0)
    emissions, across, down = rng.normal(size=(2, 3, 4)), rng.normal(size=(2, 2, 4, 4)), rng.normal(size=(4, 4))
    y = rng.integers(4, size=(2, 3))
    expected = sum(emissions[i, j, y[i, j]] for i in range(2) for j in range(3)) + down[y[0], y[1]].sum()
    expected += sum(across[i, j, y[i, j], y[i, j + 1]] for i in range(2) for j in range(2))
    assert_allclose(graph.score(graph.from_grid(emissions, across, down), y.ravel()), expected, atol=1e-5)


def test_graphs_with_no_edges_and_constant_factors():
    assert graph.score(graph.from_chain([[1.0, 2.0]], np.eye(2)), [1]) == 2
    assert graph.score(graph.from_edges([[1.0, 2.0]], [], np.zeros((0, 2, 2))), [0]) == 1
    assert graph.score(graph.from_tables([2], [[], [0]], [3.0, [1.0, 2.0]]), [1]) == 5


@pytest.mark.parametrize(
    ("num_states", "group", "message"),
    [
        (
            [2, 2],
            ([[0, 2]], PAIR),
            r"factors\[0\]: factor 0, on the variables \[0, 2\], names a variable outside 0 to 1",
        ),
        ([2, 2], ([[0, 1], [-1, 0]], PAIR), "factor 1, .* outside"),
        ([2, 2], ([[1, 1]], PAIR), "names a variable twice"),
        ([2, 3], ([[0, 1]], PAIR), "more states than its table"),
        ([2, 2], ([[0, 1]], np.eye(2)), r"shape \[1 or 1, states, states\], not \[2, 2\]"),
        ([2, 2], ([[0.0, 1.0]], PAIR), "variables must be integers"),
        ([2, 2], ([[0, 1]], PAIR, [1, 1]), r"mask must have shape \[1\]"),
        ([2, 0], ([[0, 1]], PAIR), "variable 1 has 0 states"),
        (2, ([[0, 1]], PAIR), "one integer for each"),
    ],
)
def test_a_wrong_graph_is_refused(num_states, group, message):
    with pytest.raises(InputError, match=message):
        graph.belief_propagation(graph.FactorGraph(num_states, [graph.Factors(*group)]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: graph.condition(g, [0, 2]), "evidence: variable 1 has the states 0 to 1, so it cannot be 2"),
        (lambda g: graph.plan(g, [0, 2]), "evidence: variable 1"),
        (lambda g: graph.condition(g, [0]), r"evidence must be integers of shape \[2\]"),
        (lambda g: graph.score(g, [0.0, 1.0]), "labels must be integers"),
        (
            lambda g: graph.from_chain(np.zeros((3, 2)), np.eye(3)),
            r"transitions must have shape \[2, 2\] or \[2, 2, 2\]",
        ),
        (lambda g: graph.from_grid(np.zeros((3, 2)), np.eye(2)), r"emissions must be \[height, width, states\]"),
        (lambda g: graph.from_tables([2], [[0]], [np.eye(2)]), "factor 0 has 1 variables"),
    ],
)
def test_wrong_arguments_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(graph.FactorGraph([2, 2], [graph.Factors([[0, 1]], PAIR)]))


def test_traced_mistakes_give_nan():
    @jax.jit
    def log_partition(edge, entry, evidence):
        g = graph.FactorGraph([2, 2], [graph.Factors(edge[None], PAIR + entry)])
        return graph.belief_propagation(graph.condition(g, evidence)).log_partition

    right = {"edge": np.array([0, 1]), "entry": 0.0, "evidence": np.array([-1, 1])}
    assert_allclose(log_partition(**right), np.log(2), rtol=1e-6)
    wrong = [("edge", np.array(edge)) for edge in ([0, 2], [-1, 0], [1, 1])]
    for name, value in [*wrong, ("entry", np.nan), ("entry", np.inf), ("evidence", np.array([2, 0]))]:
        assert np.isnan(log_partition(**{**right, name: value}))


def all_methods(key, g, plan):
    results = [graph.exact(g, plan), graph.decode(g, plan), graph.sample(key, g, plan=plan), graph.gibbs(key, g)]
    return jax.tree.leaves([*results, graph.belief_propagation(g), graph.tree_reweighted(g), graph.mean_field(g)])


def test_every_method_exports_for_gpu_and_tpu_as_a_program_that_does_not_grow_with_the_graph():
    lengths = []
    for length in (5, 200):
        g = graph.from_grid(np.zeros((3, length, 2), np.float32), np.eye(2, dtype=np.float32))
        leaves, tree = jax.tree.flatten((jax.random.key(0), g, graph.plan(g)))
        run = jax.jit(lambda leaves, tree=tree: all_methods(*tree.unflatten(leaves)))
        exported = jax.export.export(run, platforms=["cuda", "tpu"])(leaves)
        assert exported.platforms == ("cuda", "tpu")
        lengths.append(exported.mlir_module().count("stablehlo."))
    assert lengths[1] < 1.05 * lengths[0]


def test_the_picture_has_a_square_for_each_factor_in_its_group_s_colour(tmp_path):
    g = graph.from_grid(np.zeros((2, 3, 2)), np.eye(2))
    figure = graph.draw(g, ["cell", "$x^$", "down"])
    figure.savefig(tmp_path / "graph.svg")
    *squares, circles = figure.axes[0].collections
    assert [len(part.get_offsets()) for part in (*squares, circles)] == [6, 4, 3, 6]
    assert len({tuple(part.get_facecolor()[0]) for part in squares}) == 3
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["cell", "$x^$", "down"]
    with pytest.raises(InputError, match="at most 1,000"):
        graph.draw(graph.from_grid(np.zeros((30, 30, 2)), np.eye(2)))


def test_drawing_without_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(InputError, match=r"needs matplotlib; install the extra jcrf\[plots\]"):
        graph.draw(graph.from_grid(np.zeros((2, 2, 2)), np.eye(2)))
