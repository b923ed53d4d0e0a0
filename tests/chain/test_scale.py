"""Long chains, many labels, the choice between the fast and the exact path, and other platforms."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jcrf import chain, schemes
from jcrf.chain import _log_domain, _scaled
from jcrf.chain._lattice import each_sequence
from tests.chain.random_chains import random_chain
from tests.chain.test_properties import draw, everything

BIO = ["O", *(f"{prefix}-{kind}" for kind in "ABCDEFGHI" for prefix in "BI")]


def loss(scores, mask, labels):
    return -chain.log_prob(replace(scores, mask=mask), labels).sum()


@jax.jit
def both_paths(c):
    def one(lattice):
        passed = _scaled.forward(lattice)
        fast = passed.log_z, _scaled.backward(lattice, passed)
        return _scaled.is_accurate(lattice, passed), fast, _log_domain.expectations(lattice)

    return each_sequence(one, c)


def test_the_fast_path_is_right_whenever_it_says_so():
    rng, verdicts = np.random.default_rng(0), []
    for scale in (1, 5, 10, 20, 40, 80, 1000) * 20:
        c = random_chain(rng, 6, 3, (64,), scale=scale, forbidden=rng.choice([0, 0.05, 0.3]), dtype=np.float32)
        c = replace(c, transitions=c.transitions / rng.choice([1, scale]).astype(np.float32), start=c.start / scale)
        exact, (fast_z, fast), (log_z, counts) = jax.device_get(both_paths(c))
        exact = exact & c.mask.any(1)
        totals = [(z.shifts.sum(1, dtype=float) + z.rest)[exact] for z in (fast_z, log_z)]
        assert_allclose(*totals, atol=1e-5 * scale, equal_nan=False)
        for found, expected in zip(fast[:4], counts[:4], strict=True):
            assert_allclose(found[exact], expected[exact], atol=1e-4, equal_nan=False)
        verdicts.append(exact.mean())
    assert 0.2 < np.mean(verdicts) < 0.8


@pytest.mark.parametrize(
    ("scale", "constrained", "restricted"), [(1e4, False, False), (6, True, False), (2, True, True), (1, False, True)]
)
def test_ordinary_chains_stay_on_the_fast_path(scale, constrained, restricted):
    rng = np.random.default_rng(0)
    c = random_chain(rng, 50, len(BIO), (4,), dtype=np.float32)
    c = replace(c, emissions=np.float32(scale) * c.emissions, mask=c.mask | np.isfinite(c.emissions).all(-1))
    if constrained:
        c = chain.constrain(c, *schemes.allowed(BIO, "bio"))
    if restricted:
        c = chain.restrict(c, (rng.random(c.emissions.shape) < 0.3) | (np.arange(len(BIO)) == 0))
    exact, (_, fast), (_, counts) = both_paths(c)
    assert np.all(exact)
    assert_allclose(fast.emissions, counts.emissions, atol=1e-5)
    assert_allclose(fast.transitions, counts.transitions, atol=1e-4)


def test_a_good_label_that_nothing_reaches_does_not_overflow_the_fast_path():
    emissions = np.tile(np.float32([0, 20]), (200, 1))
    c = chain.Chain(emissions, np.float32([[0, -np.inf], [0, 0]]), start=np.float32([0, -np.inf]))
    exact, (_, fast), _ = both_paths(c)
    assert exact
    assert_allclose(fast.emissions, np.tile([1, 0], (200, 1)), atol=1e-6)
    assert_allclose(fast.transitions, [[199, 0], [0, 0]], rtol=1e-6)


def test_partial_labels_may_underflow_where_all_paths_do_not():
    transitions = np.float32([[0, 0, 0], [0, 0, -300], [0, 0, 0]])
    c, labels = chain.Chain(np.zeros((2, 3, 3), np.float32), transitions), np.array([[1, 2, -1], [0, 0, 0]])
    allowed = (labels[..., None] < 0) | (labels[..., None] == np.arange(3))
    assert np.all(both_paths(c)[0])
    assert not both_paths(chain.restrict(c, allowed))[0][0]

    def ratio(c):
        return (chain.log_partition(c) - chain.log_partition(chain.restrict(c, allowed))).sum()

    found, expected = jax.value_and_grad(loss)(c, None, labels), jax.value_and_grad(ratio)(c)
    jax.tree.map(lambda x, y: assert_allclose(x, y, rtol=1e-6, atol=1e-5), found, expected)


def test_viterbi_with_many_labels_finds_the_path_that_top_k_does():
    c = chain.constrain(random_chain(np.random.default_rng(0), 30, len(BIO), (4,)), *schemes.allowed(BIO, "bio"))
    (labels, best), (ranked, scores) = jax.jit(lambda c: (chain.viterbi(c), chain.top_k(c, 1)))(c)
    assert_array_equal(labels, ranked[0])
    assert_allclose(best, scores[0])
    assert schemes.detect([[BIO[y] for y in row if y >= 0] for row in labels.tolist()]) == "bio"


def test_float32_holds_up_over_100_000_steps():
    rng = np.random.default_rng(0)
    emissions, transitions = (3 * rng.normal(size=shape).astype(np.float32) for shape in [(100_000, 4), (4, 4)])
    extreme = np.where(np.eye(4, k=1, dtype=bool), np.float32(-500), transitions), np.float32(30) * emissions
    run = jax.jit(lambda c: (chain.marginals(c), chain.viterbi(c)[0]))
    for moves, scores in (transitions, emissions), extreme:
        marginals, labels = run(chain.Chain(scores, moves))
        with jax.enable_x64():
            precise, best = run(chain.Chain(scores.astype(float), moves.astype(float)))
        assert (marginals.dtype, precise.dtype) == (np.float32, np.float64)
        assert_allclose(marginals, precise, atol=1e-4)
        assert_array_equal(labels, best)


def test_512_labels_need_under_a_gigabyte():
    def array(*shape, dtype=jnp.float32):
        return jax.ShapeDtypeStruct(shape, dtype)

    given = chain.Chain(array(32, 512, 512), array(512, 512)), array(32, 512, dtype=bool), array(32, 512, dtype=int)
    memory = jax.jit(jax.value_and_grad(loss)).lower(*given).compile().memory_analysis()
    assert memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes < 0.8e9


def test_vmap_leaves_a_real_branch_between_the_paths():
    """A `cond` on a batched flag would become a `select`, and run the slow path too."""
    c = chain.Chain(np.zeros((2, 3, 5, 4)), np.zeros((4, 4)))
    mapped = jax.vmap(chain.marginals, (chain.Chain(0, None),))
    batched, vmapped = (jax.jit(f).lower(c).as_text().count("stablehlo.case") for f in (chain.marginals, mapped))
    assert vmapped == batched > 0


def test_a_batch_can_be_split_with_shard_map():
    def program(c, labels):
        gradient = jax.grad(loss)(c, None, labels).emissions
        return gradient, chain.viterbi(c), chain.entropy(c), chain.pair_marginals(c)

    mesh, split = jax.make_mesh((1,), ("batch",), (jax.sharding.AxisType.Auto,)), jax.P("batch")
    sharded = jax.shard_map(program, mesh=mesh, in_specs=(chain.Chain(split, jax.P()), split), out_specs=split)
    given = chain.Chain(np.zeros((2, 5, 3)), np.zeros((3, 3))), np.zeros((2, 5), int)
    assert [x.shape[0] for x in jax.tree.leaves(jax.eval_shape(sharded, *given))] == [2] * 5
    assert_allclose(jax.jit(sharded)(*given)[0], np.broadcast_to(1 / 3 - np.eye(3)[0], (2, 5, 3)), atol=1e-6)


@pytest.mark.parametrize("ids", [None, np.array([0, 0, 1])], ids=["plain", "packed"])
def test_the_hessian_is_right_through_a_scan_over_sequences(ids):
    """There JAX can drop a custom derivative, and differentiate the fast path itself."""
    emissions = np.random.default_rng(0).normal(size=(2, 3, 2))

    def log_z(emissions, transitions):
        return chain.log_partition(chain.Chain(emissions, transitions, sequence_ids=ids))

    def hessians(transitions):
        scanned = jax.hessian(lambda x: jax.lax.map(lambda e: log_z(e, x), emissions).sum())
        return scanned(transitions), jax.hessian(lambda x: log_z(emissions, x).sum())(transitions)

    assert_allclose(*jax.jit(hessians)(np.eye(2)), atol=1e-5)


def test_everything_lowers_for_gpu_and_tpu_with_precise_products():
    def program(inputs):
        p = inputs["p"]
        gradient = jax.grad(loss)(replace(p, mask=None), p.mask, inputs["labels"])
        return jax.tree.leaves([everything(inputs), gradient])

    inputs = draw(0, {"length": 4, "k": 20, "batch": (2,)})
    exported = jax.export.export(jax.jit(program), platforms=["cuda", "tpu"])(inputs)
    products = [line for line in exported.mlir_module().splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert all("precision = [HIGHEST, HIGHEST]" in line for line in products)
