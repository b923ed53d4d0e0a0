"""First and second derivatives of every public function of inference and of the models, against finite differences.

A family is some functions of one pytree of float64 arrays, in which about a tenth of the scores are `-inf`. It compiles
once, for all its functions and seeds.
"""

import importlib
import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jcrf import chain, graph, models, semi_markov
from jcrf.chain import textbook
from jcrf.models import chain_crf, feature_crf, graph_crf, hmm, maxent, naive_bayes
from jcrf.models.graph_crf import Cliques, Inputs, Linear
from tests.oracles import inner, random_like

SEEDS = range(6)
STEP = 1e-5

NOT_DIFFERENTIABLE = {
    "gives only labels": [chain.posterior_decode],
    "draws at random": [chain.sample, semi_markov.sample, graph.sample, graph.gibbs, graph.gibbs_sample, hmm.sample],
    "reads only the structure": [graph.chain_edges, graph.grid_edges, graph.coloring, graph.plan, graph_crf.planned],
    "runs on the host": [graph.draw, graph.integer_program, graph_crf.concatenate, graph_crf.pack, hmm.init_gaussian],
    "takes only sizes": [each.init for each in (chain_crf, feature_crf, graph_crf, hmm, maxent, naive_bayes)],
}


class Family(NamedTuple):
    draw: Callable
    """From a random generator to the point at which to differentiate."""
    calls: list[tuple[Callable, Callable]]
    """A public function, and how to call it at the point: `call(function, point)`."""


def scores(rng, *shape, scale=1.0):
    """Entries that involve only label 0 are never forbidden, so something is always allowed."""
    forbidden = rng.random(shape) < 0.12
    forbidden[..., 0] = False
    return np.where(forbidden, -np.inf, scale * rng.normal(size=shape))


def each_of(functions, call):
    return [(function, call) for function in functions]


# Chains: a packed row with a deleted position.

MASK = np.array([True, True, False, True, True])
LABELS = np.array([0, 1, -100, 0, 2])
SOME_LABELS = np.array([-1, 1, -100, -1, 0])
FIRST = np.array([1, 1, 0, 1, 1])
COST = np.arange(9.0).reshape(3, 3) / 4


def draw_chain(rng):
    return chain.Chain(scores(rng, 5, 3), scores(rng, 3, 3), start=scores(rng, 3), end=scores(rng, 3))


def row(c):
    return replace(c, mask=MASK, sequence_ids=np.array([0, 0, 0, 1, 1]))


def softened(c):
    return jax.tree.map(lambda x: jnp.where(x == -jnp.inf, 0, x / 2), c)


CHAINS = Family(
    draw_chain,
    [
        *each_of([chain.log_partition, chain.marginals, chain.pair_marginals], lambda f, c: f(row(c))),
        *each_of([chain.entropy, chain.viterbi], lambda f, c: f(row(c))),
        *each_of([chain.score, chain.perceptron_loss], lambda f, c: f(row(c), LABELS)),
        *each_of([chain.add_cost, chain.hinge_loss, chain.softmax_margin_loss], lambda f, c: f(row(c), LABELS, COST)),
        (chain.log_prob, lambda f, c: f(row(c), SOME_LABELS)),
        (chain.span_log_prob, lambda f, c: f(row(c), 3, np.array([0, 1]))),
        (chain.top_k, lambda f, c: f(row(c), 3)),
        (chain.kl, lambda f, c: f(row(c), softened(c))),
        (chain.restrict, lambda f, c: f(c, np.tri(5, 3, dtype=bool))),
        (chain.constrain, lambda f, c: f(c, np.tri(3, dtype=bool), start=np.arange(3) < 2)),
    ],
)

TEXTBOOK = Family(
    lambda rng: (scores(rng, 4, 3), rng.normal(size=(3, 3))),
    each_of([textbook.forward, textbook.backward, textbook.marginals, textbook.viterbi], lambda f, point: f(*point)),
)


def draw_semi_chain(rng):
    c = draw_chain(rng)
    segments = scores(rng, 5, 2, 3)
    return semi_markov.SemiChain(
        c.emissions, c.transitions, scores(rng, 2, 3), segments=segments, start=c.start, end=c.end
    )


SEGMENTS = Family(
    draw_semi_chain,
    [
        *each_of(
            [
                getattr(semi_markov, name)
                for name in ("log_partition", "marginals", "segment_marginals", "entropy", "viterbi")
            ],
            lambda f, s: f(replace(s, mask=MASK)),
        ),
        (semi_markov.score, lambda f, s: f(replace(s, mask=MASK), LABELS, FIRST)),
        (semi_markov.log_prob, lambda f, s: f(replace(s, mask=MASK), SOME_LABELS, np.minimum(SOME_LABELS, 1))),
    ],
)

# Graphs: a grid of 3 x 3 cells, which has four loops.

EDGES = np.concatenate(graph.grid_edges(3, 3))
CELLS = np.array([0, 0, 1, 0, 0, 0, 2, 0, 0])
SOME_CELLS = np.array([-1, 0, 1, -1, -1, 0, -1, -1, 0])
CONVERGE = {"max_iterations": 200, "tolerance": 1e-14}


def draw_grid(rng):
    return scores(rng, 9, 3), scores(rng, len(EDGES), 3, 3, scale=0.4)


def grid(point):
    return graph.from_edges(point[0], EDGES, point[1])


def answers(result):
    return result.log_partition, result.log_marginals, result.factor_marginals


GRAPHS = Family(
    draw_grid,
    [
        (graph.exact, lambda f, point: answers(f(grid(point)))),
        (graph.belief_propagation, lambda f, point: answers(f(grid(point), **CONVERGE))),
        (graph.tree_reweighted, lambda f, point: answers(f(grid(point), damping=0.2, **CONVERGE))),
        (graph.mean_field, lambda f, point: answers(f(grid(point), **CONVERGE))),
        (graph.decode, lambda f, point: f(grid(point))),
        *each_of([graph.score, graph.log_conditionals, graph.local_search], lambda f, point: f(grid(point), CELLS)),
        (graph.condition, lambda f, point: f(grid(point), SOME_CELLS)),
        (graph.from_edges, lambda f, point: f(point[0], EDGES, point[1])),
        (graph.from_chain, lambda f, point: f(point[0], point[1][:8])),
        (graph.from_grid, lambda f, point: f(point[0].reshape(3, 3, 3), point[1][0])),
        (graph.from_tables, lambda f, point: f([3, 3], [[0], [0, 1]], [point[0][0], point[1][0]])),
    ],
)

POTTS = Family(
    lambda rng: (scores(rng, 3, 3, 3), 0.4 * rng.normal(size=(3, 2)), 0.4 * rng.normal()),
    [(graph.potts_grid, lambda f, point: answers(graph.belief_propagation(f(*point), **CONVERGE)))],
)


def draw_graph_crf(rng):
    weights = {"cell": rng.normal(size=(2, 3)), "edge": scores(rng, 3, 3, scale=0.4)}
    return graph_crf.Params(weights), rng.normal(size=(9, 2))


def on_grid(function, point, *labels, **settings):
    params, features = point
    cliques = {
        "cell": Cliques(Linear((3,), 2), np.arange(9)[:, None], features),
        "edge": Cliques(Linear((3, 3)), EDGES),
    }
    return function(params, Inputs(np.full(9, 3), cliques), *labels, **settings)


GRAPH_CRF = Family(
    draw_graph_crf,
    [
        (graph_crf.potentials, on_grid),
        (graph_crf.log_prob, lambda f, point: on_grid(f, point, SOME_CELLS)),
        *each_of(
            [graph_crf.loss, graph_crf.hinge_loss, graph_crf.pseudolikelihood_loss],
            lambda f, point: on_grid(f, point, CELLS),
        ),
        (graph_crf.bethe_loss, lambda f, point: on_grid(f, point, CELLS, **CONVERGE)),
        (graph_crf.marginal_loss, lambda f, point: on_grid(f, point, SOME_CELLS, max_iterations=200)),
    ],
)

# The other models: in their parameters, and in real-valued inputs.


def draw_chain_crf(rng):
    c = draw_chain(rng)
    weights = rng.normal(size=(2, 3))
    return chain_crf.Params(
        weights, scores(rng, 3), c.transitions, c.start, c.end, rng.normal(size=(2, 3, 3))
    ), rng.normal(size=(5, 2))


CHAIN_CRF = Family(
    draw_chain_crf,
    [
        (chain_crf.potentials, lambda f, point: f(*point, mask=MASK, step_inputs=point[1])),
        *each_of(
            [chain_crf.log_prob, chain_crf.loss],
            lambda f, point: f(*point, SOME_LABELS, mask=MASK, step_inputs=point[1]),
        ),
    ],
)


def of_steps(y, y_prev, x, t):
    return jnp.array([jnp.sin(x[t] * y), x[t] * (y == y_prev)])


def tabulated(function, point, *labels):
    return function(point[0], feature_crf.tabulate(of_steps, point[1], 3), *labels, mask=MASK)


FEATURE_CRF = Family(
    lambda rng: (feature_crf.Params(rng.normal(size=2)), rng.normal(size=5)),
    [
        (feature_crf.tabulate, lambda f, point: f(of_steps, point[1], 3)),
        (feature_crf.potentials, tabulated),
        *each_of(
            [feature_crf.log_prob, feature_crf.loss, feature_crf.expectations],
            lambda f, point: tabulated(f, point, SOME_LABELS),
        ),
    ],
)

MAXENT = Family(
    lambda rng: (maxent.Params(rng.normal(size=(2, 3)), scores(rng, 3)), rng.normal(size=(5, 2))),
    [
        (maxent.tabulate, lambda f, point: f(lambda x, y: jnp.sin(x * y), point[1][0], 3)),
        *each_of([maxent.potentials, maxent.entropy], lambda f, point: f(*point, mask=MASK)),
        *each_of([maxent.log_prob, maxent.loss, maxent.expectations], lambda f, point: f(*point, LABELS, mask=MASK)),
    ],
)

SYMBOLS = np.array([0, 1, 2, 2, 0])


def draw_emissions(rng, distribution):
    """The distribution, and its inputs where those are real."""
    table = scores(rng, 3, 3).T
    if distribution == "gaussian":
        return hmm.Gaussian(rng.normal(size=(3, 3)), rng.normal(size=(3, 3)) / 2), rng.normal(size=(5, 3))
    if distribution == "multinomial":
        return hmm.Multinomial(table), 0.5 + rng.random((5, 3))
    return {"bernoulli": hmm.Bernoulli, "categorical": hmm.Categorical}[distribution](table), None


class Generative(NamedTuple):
    params: hmm.Params | naive_bayes.Params
    real_inputs: np.ndarray | None
    smoothing: float

    def apply(self, function, *labels, **settings):
        discrete = SYMBOLS if isinstance(self.params.emissions, hmm.Categorical) else np.eye(3)[SYMBOLS]
        inputs = discrete if self.real_inputs is None else self.real_inputs
        return function(self.params, inputs, *labels, mask=MASK, **settings)


def draw_naive_bayes(distribution, rng):
    emissions, inputs = draw_emissions(rng, distribution)
    return Generative(naive_bayes.Params(scores(rng, 3), emissions), inputs, 0.5)


def draw_hmm(distribution, rng):
    emissions, inputs = draw_emissions(rng, distribution)
    return Generative(hmm.Params(scores(rng, 3), scores(rng, 3, 3), emissions), inputs, 0.5)


OF_DISTRIBUTIONS = [
    (naive_bayes.potentials, lambda f, point: point.apply(f)),
    (naive_bayes.fit, lambda f, point: point.apply(f, LABELS, smoothing=point.smoothing)),
    (naive_bayes.to_maxent, lambda f, point: f(point.params)),
]
OF_NAIVE_BAYES = each_of(
    [naive_bayes.log_joint, naive_bayes.log_prob, naive_bayes.loss], lambda f, point: point.apply(f, SOME_LABELS)
)
BAUM_WELCH = (hmm.baum_welch, lambda f, point: point.apply(f, num_steps=2))
OF_HMM = [
    *each_of([hmm.potentials, hmm.log_likelihood, hmm.filtered], lambda f, point: point.apply(f)),
    *each_of([hmm.log_joint, hmm.log_prob, hmm.loss], lambda f, point: point.apply(f, SOME_LABELS)),
    (hmm.fit, lambda f, point: point.apply(f, LABELS, smoothing=point.smoothing)),
    (hmm.to_chain_crf, lambda f, point: f(point.params)),
]

FAMILIES = {
    "chain": CHAINS,
    "textbook": TEXTBOOK,
    "semi_markov": SEGMENTS,
    "graph": GRAPHS,
    "potts": POTTS,
    "graph_crf": GRAPH_CRF,
    "chain_crf": CHAIN_CRF,
    "feature_crf": FEATURE_CRF,
    "maxent": MAXENT,
    **{
        f"naive_bayes, {name}": Family(partial(draw_naive_bayes, name), OF_DISTRIBUTIONS)
        for name in ("bernoulli", "categorical", "gaussian")
    },
    "naive_bayes": Family(partial(draw_naive_bayes, "multinomial"), OF_DISTRIBUTIONS + OF_NAIVE_BAYES),
    "hmm": Family(partial(draw_hmm, "categorical"), OF_HMM),
    "baum_welch, categorical": Family(partial(draw_hmm, "categorical"), [BAUM_WELCH]),
    "baum_welch, gaussian": Family(partial(draw_hmm, "gaussian"), [BAUM_WELCH]),
}


def summary(outputs):
    """One number that depends on each finite, real output. NaN stays NaN."""
    reals = [jnp.ravel(x) for x in jax.tree.leaves(outputs) if jnp.issubdtype(jnp.result_type(x), jnp.floating)]
    flat = jnp.concatenate(reals)
    return jnp.where(jnp.isinf(flat), 0, flat) @ np.cos(np.arange(len(flat)))


def derivatives(family):
    """A compiled function that gives each call's value and derivative, and the derivatives of both along a line."""

    def of_call(function, call, direction, point):
        return jax.jvp(jax.value_and_grad(lambda x: summary(call(function, x))), [point], [direction])

    return jax.jit(lambda direction, point: [of_call(*each, direction, point) for each in family.calls])


@pytest.mark.parametrize("name", FAMILIES)
def test_first_and_second_derivatives_equal_finite_differences(name, x64):
    family = FAMILIES[name]
    compiled = derivatives(family)
    constant = {function for function, _ in family.calls}
    for seed in SEEDS:
        point = family.draw(np.random.default_rng(seed))
        direction = random_like(point, seed + 100)
        line = [jax.tree.map(lambda x, d, h=h: x + h * d, point, direction) for h in (0, STEP, -STEP)]
        results = jax.device_get([compiled(direction, x) for x in line])
        for (function, _), at, (above, _), (below, _) in zip(family.calls, *results, strict=True):
            (_, gradient), (slope, curvature) = at
            expected_slope, expected_curvature = jax.tree.map(lambda a, b: (a - b) / (2 * STEP), above, below)

            check = partial(assert_allclose, rtol=1e-5, atol=1e-6, equal_nan=False, err_msg=f"{function}, seed {seed}")
            check(slope, expected_slope)
            check(inner(gradient, direction), expected_slope)
            jax.tree.map(check, curvature, expected_curvature)
            if slope != 0:
                constant.discard(function)
    assert not constant, "these points check nothing of them"


def test_every_public_function_is_checked_or_has_a_reason_not_to_be():
    modules = [chain, textbook, semi_markov, graph]
    modules += [importlib.import_module(f"jcrf.models.{name}") for name in models.__all__]
    accounted_for = [function for family in FAMILIES.values() for function, _ in family.calls]
    accounted_for += [function for functions in NOT_DIFFERENTIABLE.values() for function in functions]
    missing = [
        f"{module.__name__}.{name}"
        for module in modules
        for name in module.__all__
        if callable(member := getattr(module, name)) and not inspect.isclass(member) and member not in accounted_for
    ]
    assert not missing
