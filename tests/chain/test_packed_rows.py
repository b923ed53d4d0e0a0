"""A row of several sequences, against those sequences each on its own."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jcrf import InputError, chain
from jcrf.models import chain_crf
from tests.chain.random_chains import random_chain
from tests.chain.test_scale import both_paths

LENGTH = 7
LABELS = 3
ROWS = 4


def draw(seed, steps):
    rng = np.random.default_rng(seed)
    forbidden = (0, 0.05, 0.2)[seed % 3]
    scale = (1, 1, 3, 400)[seed % 4]
    c = random_chain(rng, LENGTH, LABELS, (ROWS,), steps=(ROWS,) if steps else None, forbidden=forbidden, scale=scale)
    ids = rng.integers(-1, 2, size=(ROWS, LENGTH))  # an id may come back, and a deleted position's means nothing
    labels = rng.integers(LABELS, size=ids.shape)
    some_labels = np.where(rng.random(ids.shape) < seed % 5 / 5, -1, labels)
    return replace(c, sequence_ids=ids), labels, some_labels


def masks_of_sequences(c):
    """`[sequence, row, time]`: one mask for each sequence of a row, and then empty ones."""
    masks = np.zeros((LENGTH, ROWS, LENGTH), bool)
    for row, (ids, kept) in enumerate(zip(c.sequence_ids, c.mask, strict=True)):
        numbers = np.cumsum(np.diff(ids[kept], prepend=ids[kept][:1]) != 0)
        masks[numbers, row, np.flatnonzero(kept)] = True
    return masks


@jax.jit
def answers(c, labels, some_labels):
    """Those that add up over sequences, the labels that are decoded, and derivatives in the scores."""

    def likelihood(scores):
        return chain.log_prob(replace(scores, mask=c.mask, sequence_ids=c.sequence_ids), some_labels)

    log_prob, backward = jax.vjp(likelihood, replace(c, mask=None, sequence_ids=None))
    possible = (log_prob > -jnp.inf).reshape(-1, ROWS).all(0)
    [gradient] = backward(jnp.broadcast_to(possible, log_prob.shape).astype(float))
    best, best_score = chain.viterbi(c)
    sums = {
        "log_partition": chain.log_partition(c),
        "score": chain.score(c, labels),
        "log_prob": log_prob,
        "viterbi": best_score,
        "hinge_loss": chain.hinge_loss(c, labels),
        "marginals": chain.marginals(c),
        "pair_marginals": chain.pair_marginals(c),
        "entropy": chain.entropy(c),
        "kl": chain.kl(c, chain.Chain(jnp.zeros((LENGTH, LABELS)), jnp.eye(LABELS), end=jnp.arange(3.0))),
    }
    return sums, best, gradient


@pytest.mark.parametrize("steps", [False, True])
def test_a_row_equals_its_sequences_on_their_own(steps, x64):
    impossible = 0
    for seed in range(60):
        c, labels, some_labels = draw(seed, steps)
        apart = replace(c, mask=masks_of_sequences(c), sequence_ids=None)
        found, found_best, found_gradient = jax.device_get(answers(c, labels, some_labels))
        expected, best, gradient = jax.device_get(answers(apart, labels, some_labels))
        valid = expected["log_partition"].sum(0) > -np.inf
        for name, each in expected.items():
            assert_allclose(found[name][valid], each.sum(0)[valid], atol=1e-8, equal_nan=False, err_msg=name)
        assert_array_equal(found_best, np.where(valid[:, None], best.max(0), -1))
        assert_array_equal(found["log_partition"][~valid], -np.inf)
        assert_array_equal(found["marginals"][~valid], 0)
        jax.tree.map(lambda x, y: assert_allclose(x, y, atol=1e-8, equal_nan=False), found_gradient, gradient)
        impossible += (~valid).sum()
    assert 0 < impossible < 100


def test_the_best_paths_and_the_samples_are_those_of_independent_sequences():
    rng = np.random.default_rng(0)
    emissions, start, end = rng.normal(size=(3, 2)), rng.normal(size=2), rng.normal(size=2)
    c = chain.Chain(emissions, rng.normal(size=(2, 2)), start=start, end=end, sequence_ids=[4, 4, 9])
    pair = emissions[0, :, None] + start[:, None] + c.transitions + emissions[1] + end
    scores = (pair[..., None] + start + emissions[2] + end).ravel()

    paths, best = chain.top_k(c, 8)
    assert_array_equal(paths @ np.array([4, 2, 1]), np.argsort(-scores))
    assert_allclose(best, np.sort(scores)[::-1], atol=1e-5)
    drawn = chain.sample(jax.random.key(0), c, 4000) @ np.array([4, 2, 1])
    assert_allclose(np.bincount(drawn, minlength=8) / 4000, jax.nn.softmax(scores), atol=0.025)


def test_the_fast_path_is_right_on_packed_rows_whenever_it_says_so():
    rng = np.random.default_rng(0)
    verdicts = {}
    for scale in (1, 10, 40, 80, 1000) * 10:
        c = random_chain(rng, 6, 3, (64,), scale=scale, forbidden=0.1 * (scale > 1), dtype=np.float32)
        c = replace(c, transitions=c.transitions / np.float32(scale), sequence_ids=rng.integers(2, size=(64, 6)))
        exact, (fast_z, fast), (log_z, counts) = jax.device_get(both_paths(c))
        verdicts[scale] = exact.mean()
        exact = exact & c.mask.any(1)
        totals = [(z.shifts.sum(1, dtype=float) + z.rest)[exact] for z in (fast_z, log_z)]
        assert_allclose(*totals, atol=1e-5 * scale, equal_nan=False)
        for found, expected in zip(fast[:4], counts[:4], strict=True):
            assert_allclose(found[exact], expected[exact], atol=1e-4, equal_nan=False)
    assert verdicts[1] == 1 and verdicts[1000] < 0.5


def test_packed_rows_need_at_most_twice_the_memory_of_plain_ones():
    def memory(ids):
        def loss(emissions, transitions, labels, ids):
            return -chain.log_prob(chain.Chain(emissions, transitions, sequence_ids=ids), labels).sum()

        shapes = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in [(8, 512, 100), (100, 100)]]
        lowered = jax.jit(jax.value_and_grad(loss, (0, 1))).lower(*shapes, np.zeros((8, 512), int), ids)
        return lowered.compile().memory_analysis().temp_size_in_bytes

    assert memory(np.zeros((8, 512), int)) <= 2 * memory(None)


def test_the_chain_crf_takes_packed_rows():
    rng = np.random.default_rng(0)
    params = jax.tree.map(lambda x: rng.normal(size=x.shape), chain_crf.init(4, 3))
    inputs = rng.normal(size=(2, 3, 4))
    labels = rng.integers(3, size=(2, 3))
    packed = chain_crf.loss(params, inputs.reshape(6, 4), labels.ravel(), sequence_ids=np.repeat([0, 1], 3))
    assert_allclose(packed, chain_crf.loss(params, inputs, labels), rtol=1e-5)


def test_kl_of_rows_that_are_cut_differently_is_nan():
    c = chain.Chain(np.zeros((3, 2)), np.zeros((2, 2)), sequence_ids=np.array([0, 0, 1]))
    found = chain.kl(c, replace(c, sequence_ids=np.array([[5, 5, 2], [0, 1, 1]])))
    assert_array_equal(found, [0, np.nan])


@pytest.mark.parametrize(("ids", "message"), [([0, 1], r"has shape \(2,\)"), ([0.0, 0.5, 1.0], "has type float")])
def test_wrong_ids_are_refused(ids, message):
    with pytest.raises(InputError, match=f"sequence_ids {message}"):
        chain.log_partition(chain.Chain(np.zeros((3, 2)), np.zeros((2, 2)), sequence_ids=np.array(ids)))
