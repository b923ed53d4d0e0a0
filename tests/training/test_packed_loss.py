"""The packed loss equals the plain one, `chain_crf.loss`."""

import jax
import numpy as np
import pytest

from jcrf import InputError, chain, schemes, training
from jcrf._chain_loss import Trained, find_support
from jcrf.features import Attributes
from jcrf.models import chain_crf
from jcrf.training._arrays import _examples

NAMES = ["O", "B-X", "I-X"]
BIO = schemes.allowed(NAMES, "bio")


def sparse_inputs(rng, shape, num_attributes, mask):
    """Skewed ids, real values, and now and then a token with many more attributes than the rest."""
    ids = np.minimum(rng.zipf(1.3, (*shape, 9)) - 1, num_attributes - 1)
    used = np.arange(9) < rng.choice([0, 2, 3, 9], (*shape, 1), p=[0.1, 0.4, 0.4, 0.1])
    return Attributes(ids, rng.normal(size=ids.shape) * used, mask)


def case(seed, *, steps=0, scale=1.0, shape=(24, 9), num_attributes=60):
    rng = np.random.default_rng(seed)
    mask = rng.random(shape) < rng.random((shape[0], 1)) * 1.5
    mask[0] = False
    labels = np.zeros(shape, int)
    for row, kept in zip(labels, mask, strict=True):
        row[kept] = [NAMES.index(name) for name in schemes.convert(rng.choice(NAMES, kept.sum()).tolist(), "bio")]
    params = chain_crf.init(num_attributes, 3, num_step_attributes=steps)
    params = jax.tree.map(lambda leaf: scale * rng.normal(size=leaf.shape), params)
    options = {"step_inputs": sparse_inputs(rng, shape, steps, mask)} if steps else {}
    return params, sparse_inputs(rng, shape, num_attributes, mask), labels, options


def plain(params, inputs, labels, weights=1.0, constraints=(), **options):
    potentials = chain.constrain(chain_crf.potentials(params, inputs, **options), *constraints)
    return -(weights * chain.log_prob(potentials, labels)).sum()


def assert_same(found, expected, tolerance=1e-9):
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("variant", ["sparse", "dense", "weighted and constrained", "partial", "steps"])
def test_packed_loss_equals_plain_at_ordinary_and_extreme_scores(x64, variant):
    params, inputs, labels, options = case(0, steps=7 * (variant == "steps"))
    rng = np.random.default_rng(1)
    if variant == "dense":
        inputs, options = np.where(inputs.mask[..., None], rng.normal(size=(24, 9, 60)), np.nan), {"mask": inputs.mask}
    if variant in ("weighted and constrained", "partial"):
        options |= {"weights": rng.random(24) * (np.arange(24) != 3), "constraints": BIO}
    if variant == "partial":
        labels = np.where(rng.random(labels.shape) < 0.4, -1, labels)
    loss = training.packed_loss(params, inputs, labels, **options)
    fast = jax.jit(lambda loss, params: jax.value_and_grad(loss)(params))
    slow = jax.jit(jax.value_and_grad(lambda params: plain(params, inputs, labels, **options)))
    for scale in (1, 30, 1e4):
        scaled = jax.tree.map(lambda leaf, scale=scale: leaf * scale, params)
        assert_same(fast(loss, scaled), slow(scaled), 1e-9 * scale)


def test_seen_pairs_are_those_that_occur():
    params, inputs, labels, _ = case(3)
    examples = _examples(params, inputs, labels, None, None, None, None)
    support = find_support(examples, Trained("seen", "seen", boundaries=False))
    free, used = support.unflatten(np.ones(len(support))), (inputs.values != 0) & inputs.mask[..., None]
    expected = np.zeros((60, 3))
    expected[inputs.ids[used], np.broadcast_to(labels[..., None], used.shape)[used]] = 1
    np.testing.assert_array_equal(free.weights, expected)
    np.testing.assert_array_equal(free.transitions, BIO.transitions)
    assert not free.start.any() and not free.bias.any()


def test_gradient_of_the_plain_loss_equals_finite_differences(x64):
    params, inputs, labels, options = case(4, steps=3, shape=(4, 5), num_attributes=6)
    loss = jax.jit(lambda params: chain_crf.loss(params, inputs, labels, **options))
    direction = case(5, steps=3, num_attributes=6)[0]
    slope = sum((a * b).sum() for a, b in zip(jax.grad(loss)(params), direction, strict=True))
    ahead, behind = (loss(jax.tree.map(lambda x, d, h=h: x + h * d, params, direction)) for h in (1e-6, -1e-6))
    assert slope == pytest.approx(float(ahead - behind) / 2e-6, rel=1e-6)


def test_an_id_out_of_range_gives_nan_not_a_clamped_answer():
    inputs = Attributes(np.array([[5], [-1], [9]]), np.array([[1.0], [1.0], [0.0]]), None)
    emissions = chain_crf.potentials(chain_crf.init(5, 2), inputs).emissions
    assert np.isnan(emissions).all(1).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": np.array([0, 3])}, "labels holds 3, but params has 3 labels"),
        ({"labels": np.array([0, 2]), "constraints": BIO}, r"labels\[1\] is forbidden"),
        ({"inputs": np.ones((2, 5))}, r"inputs has shape \(2, 5\), but .* \(2, 4\)"),
        ({"inputs": np.full((2, 4), np.nan)}, "NaN"),
        ({"inputs": Attributes(np.full((2, 1), 4), np.ones((2, 1)), None)}, "ids from 4 to 4"),
        ({"mask": np.zeros(2)}, "nothing to train on"),
        ({"weights": -1}, "none negative"),
    ],
)
def test_bad_arrays_are_refused_by_name(change, message):
    with pytest.raises(InputError, match=message):
        training.packed_loss(chain_crf.init(4, 3), **({"inputs": np.ones((2, 4)), "labels": np.array([0, 1])} | change))


@pytest.mark.parametrize("variant", ["whole", "partial and constrained"])
def test_long_sequences_equal_plain_however_slowly_the_chain_forgets(x64, variant):
    rng = np.random.default_rng(0)
    mask = np.arange(1400) < np.array([1400, 700, 650, 1111])[:, None]
    inputs = Attributes(rng.integers(5, size=(4, 1400, 1)), np.ones((4, 1400, 1)), mask)
    labels, options = rng.integers(2, size=mask.shape), {"weights": rng.random(4)}
    if variant != "whole":
        labels, options["constraints"] = np.where(np.arange(1400) % 300, -1, labels), BIO
    params = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape), chain_crf.init(5, 3))
    loss = training.packed_loss(params, inputs, labels, **options)
    fast = jax.jit(lambda loss, params: jax.value_and_grad(loss)(params))
    slow = jax.jit(jax.value_and_grad(lambda params: plain(params, inputs, labels, **options)))
    sticky = params._replace(weights=params.weights / 100, transitions=30 * np.eye(3))
    for each in (params, sticky):
        assert_same(fast(loss, each), slow(each), 1e-8)
