"""Every function against enumeration, and every gradient against finite differences."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

from jcrf import chain
from tests.chain.random_chains import as_sparse, random_chain
from tests.oracles import directional_derivative, enumerate_paths, inner, random_like

pytestmark = pytest.mark.usefixtures("x64")

TOP = 5
LAYOUTS = {
    "batch size, T-1 and K equal": {"length": 4, "k": 3, "batch": (3,)},
    "step transitions, all sizes equal": {"length": 4, "k": 3, "batch": (3,), "steps": ()},
    "batch axes that broadcast": {"length": 3, "k": 2, "batch": (3,), "shared": (2, 1)},
    "length 1": {"length": 1, "k": 2, "steps": ()},
    "length 0": {"length": 0, "k": 2, "batch": (2,)},
    "sparse, with batch axes that broadcast": {"length": 4, "k": 3, "batch": (3,), "shared": (2, 1), "listed": True},
    "sparse, length 0": {"length": 0, "k": 2, "listed": True},
}


def batch_of(layout):
    return np.broadcast_shapes(layout.get("batch", ()), layout.get("shared", ()))


def draw(seed, layout):
    """Inputs whose scores are moderate or extreme, with nothing, little or much forbidden."""
    rng = np.random.default_rng(seed)
    p, q = (
        random_chain(rng, **layout, forbidden=(0, 0.1, 0.3)[seed % 3], scale=(1, 1, 3, 400)[seed % 4]) for _ in "pq"
    )
    q = replace(q, emissions=np.nan_to_num(q.emissions, neginf=-np.inf), mask=p.mask, step_transitions=None)
    length, k = layout["length"], layout["k"]
    labels = np.where(p.mask, rng.integers(k, size=p.mask.shape), -100)
    return {
        "p": p,
        "q": q,
        "labels": labels,
        "some_labels": np.where(rng.random(labels.shape) < seed % 5 / 5, -1, labels),
        "begin": rng.integers(length // 2 + 1, size=layout.get("batch", ())),
        "span": rng.integers(k, size=length - length // 2),
        "allowed": rng.random((*labels.shape, k)) < 0.7,
    }


def in_form(layout, inputs):
    """The inputs, with sparse transitions if the layout lists its steps."""
    return inputs | {name: as_sparse(inputs[name]) for name in "pq"} if layout.get("listed") else inputs


def real_valued(p, q, labels, some_labels, begin, span, allowed):
    return {
        "log_partition": chain.log_partition(p),
        "score": chain.score(p, labels),
        "log_prob": chain.log_prob(p, some_labels),
        "span_log_prob": chain.span_log_prob(p, begin, span),
        "marginals": chain.marginals(p),
        "pair_marginals": chain.pair_marginals(p),
        "entropy": chain.entropy(p),
        "kl": chain.kl(p, q),
        "restricted": chain.log_partition(chain.restrict(p, allowed)),
        "viterbi": chain.viterbi(p)[1],
        "top_k": jnp.moveaxis(chain.top_k(p, TOP)[1], 0, -1),
    }


def everything(inputs):
    p = inputs["p"]
    return real_valued(**inputs), {
        "viterbi": chain.viterbi(p)[0],
        "top_k": jnp.moveaxis(chain.top_k(p, TOP)[0], 0, -2),
        "posterior_decode": chain.posterior_decode(p),
        "sample": chain.sample(jax.random.key(0), p),
    }


def check(inputs, values, paths, index, batch):
    """Compare the answers for the sequence at `index` with those of enumeration."""
    p, q = (enumerate_paths(inputs[name], index, batch) for name in "pq")
    own = index[len(batch) - inputs["begin"].ndim :]
    labels, some_labels, begin, allowed = (inputs[x][own] for x in ("labels", "some_labels", "begin", "allowed"))
    spread = np.full(len(labels), -1)
    spread[begin : begin + len(inputs["span"])] = inputs["span"]
    valid, marginals = p.scores > -np.inf, p.expect(p.one_hot)
    log_p, log_q = p.log_probs[valid], q.log_probs[valid]
    order = np.argsort(-p.scores)[: min(TOP, valid.sum())]
    expected = {
        "log_partition": p.log_z,
        "score": p.scores[p.matching(labels)].item(),
        "log_prob": p.log_prob(some_labels),
        "span_log_prob": p.log_prob(spread),
        "marginals": marginals,
        "pair_marginals": p.expect(p.pairs),
        "entropy": -np.exp(log_p) @ log_p,
        "kl": np.inf if (log_q == -np.inf).any() else np.exp(log_p) @ (log_p - log_q),
        "restricted": p._replace(scores=np.where((p.one_hot * ~allowed).any((1, 2)), -np.inf, p.scores)).log_z,
        "viterbi": p.scores.max(),
        "top_k": np.pad(p.scores[order], (0, TOP - len(order)), constant_values=-np.inf),
    }
    for name, value in values.items():
        assert value.shape == batch + np.shape(expected[name]), name
        assert_allclose(value[index], expected[name], rtol=1e-9, atol=1e-9, equal_nan=False, err_msg=name)
    if paths:
        best = np.concatenate([p.labels[order], np.full((TOP - len(order), len(labels)), -1)])
        assert_array_equal(paths["viterbi"][index], best[0])
        assert_array_equal(paths["top_k"][index], best)
        assert_array_equal(paths["posterior_decode"][index], np.where(marginals.any(1), marginals.argmax(1), -1))
        assert (paths["sample"][index] == (p.labels[valid] if valid.any() else best)).all(1).any()
        assert not values["marginals"][index][~p.one_hot[valid].any(0)].any()


def check_draws(function, layout, count):
    batch = batch_of(layout)
    for seed in range(count):
        inputs = draw(seed, layout)
        answers = jax.device_get(function(inputs))
        for index in np.ndindex(batch):
            check(inputs, *answers, index, batch)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_every_function_equals_enumeration(layout):
    check_draws(jax.jit(lambda inputs: everything(in_form(layout, inputs))), layout, 60)


def test_every_function_works_under_vmap_and_on_a_chain_that_vmap_returned():
    axes = chain.Chain(0, None, mask=0)
    in_axes = dict.fromkeys(["labels", "some_labels", "begin", "allowed"], 0) | {"span": None, "p": 0, "q": axes}

    def mapped(inputs):
        returned = jax.vmap(lambda c: c, (axes,))(inputs["p"])
        assert returned.transitions.shape == (3, 3, 3)
        return jax.vmap(everything, (in_axes,))(inputs | {"p": returned})

    check_draws(jax.jit(mapped), LAYOUTS["batch size, T-1 and K equal"], 60)


def without_masks(inputs):
    return {name: replace(inputs[name], mask=None) for name in "pq"}


def with_scores(inputs, scores):
    return inputs | {name: replace(scores[name], mask=inputs[name].mask) for name in "pq"}


@pytest.mark.parametrize("form", [{}, {"steps": (3,)}, {"listed": True}], ids=["shared", "step transitions", "sparse"])
def test_every_gradient_is_finite_and_equals_finite_differences(form):
    @jax.jit
    def pull_back(scores, inputs, cotangents):
        values, vjp = jax.vjp(lambda x: real_valued(**in_form(layout, with_scores(inputs, x))), scores)
        return values, vjp(cotangents)[0]

    layout = {"length": 4, "k": 3, "batch": (3,), **form}
    zeros = jax.tree.map(lambda x: np.zeros(x.shape), jax.eval_shape(lambda x: real_valued(**x), draw(0, layout)))
    for seed in range(24):
        inputs = draw(seed, layout)
        scores = without_masks(inputs)
        direction, cotangents = random_like(scores, seed), random_like(zeros, seed)
        slopes = directional_derivative(lambda x, given=inputs: pull_back(x, given, zeros)[0], scores, direction)
        for name, slope in slopes.items():
            gradient = jax.device_get(pull_back(scores, inputs, zeros | {name: cotangents[name]})[1])
            expected = np.vdot(np.nan_to_num(slope), cotangents[name])  # an infinite value has gradient 0
            assert_allclose(inner(gradient, direction), expected, atol=1e-5, equal_nan=False, err_msg=name)
            for part, score in zip(jax.tree.leaves(gradient), jax.tree.leaves(scores), strict=True):
                assert not part[~np.isfinite(score)].any(), name


@pytest.mark.parametrize("listed", [False, True], ids=["table", "sparse"])
def test_the_hessian_is_the_covariance_of_the_counts(listed):
    def log_prob(scores, c, labels):
        given = replace(c, emissions=scores[:12].reshape(4, 3), transitions=scores[12:].reshape(3, 3))
        given = as_sparse(given) if listed else given
        return jnp.stack([chain.log_partition(given), chain.log_prob(given, labels)])

    def covariance(paths):
        counts = np.hstack([paths.one_hot.reshape(-1, 12), paths.pairs.sum(1).reshape(-1, 9)])
        centered = counts - paths.expect(counts)
        return paths.expect(counts), paths.expect(centered[:, :, None] * centered[:, None, :])

    derivatives = jax.jit(lambda *given: (jax.jacfwd(log_prob)(*given), jax.hessian(log_prob)(*given)))
    for seed in range(12):
        inputs = draw(seed, {"length": 4, "k": 3, "listed": listed})
        c, labels = inputs["p"], inputs["some_labels"]
        paths = enumerate_paths(c)
        agreeing = paths._replace(scores=np.where(paths.matching(labels), paths.scores, -np.inf))
        found = derivatives(np.append(c.emissions, c.transitions), c, labels)
        for derivative, whole, part in zip(found, covariance(paths), covariance(agreeing), strict=True):
            expected = [whole, (part - whole) * (agreeing.log_z > -np.inf)]
            assert_allclose(derivative, expected, atol=1e-9, equal_nan=False)


@pytest.mark.parametrize("listed", [False, True], ids=["step transitions", "sparse"])
def test_samples_pass_a_chi_squared_test_and_are_independent_across_a_batch(listed):
    c = random_chain(np.random.default_rng(5), 4, 3, steps=(), listed=listed, forbidden=0.05, scale=0.4)
    c = replace(
        c,
        emissions=np.zeros((4, 3)),
        mask=np.array([1, 0, 1, 1]),
        step_transitions=None if listed else np.nan_to_num(c.step_transitions, neginf=-np.inf),
    )
    paths = enumerate_paths(c)
    twice = replace(as_sparse(c) if listed else c, emissions=np.zeros((2, 4, 3)))
    samples = np.asarray(jax.jit(partial(chain.sample, num_samples=10_000))(jax.random.PRNGKey(0), twice))
    counts = (samples.reshape(-1, 1, 4) == paths.labels).all(-1).sum(0)
    valid = paths.probs > 0
    assert 10 < valid.sum() < 27
    assert counts[valid].sum() == 20_000
    assert chisquare(counts[valid], 20_000 * paths.probs[valid]).pvalue > 0.01
    assert (samples[:, 0] == samples[:, 1]).all(-1).mean() == pytest.approx(paths.probs @ paths.probs, abs=0.015)
