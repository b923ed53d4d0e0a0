"""Every function against enumeration and `jcrf.chain`, and the cases that `jcrf.chain` is held to."""

import re
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import chisquare

from jcrf import InputError, semi_markov
from jcrf.semi_markov import SemiChain
from tests.chain import test_cases as cases
from tests.oracles import directional_derivative, inner, random_like
from tests.semi_markov.enumeration import enumerate_segments, random_semi_chain, with_durations

INF = np.inf
SIZES = {"length": cases.LENGTH, "k": 2, "longest": 3}
"""Nearly all the tests use these, in float32 and in a batch of two, to compile once."""


def draw(seed, batch=()):
    """Scores that are moderate or extreme, with nothing, little or much forbidden; and labels, valid or not."""
    rng = np.random.default_rng(seed)
    s = random_semi_chain(rng, **SIZES, batch=batch, forbidden=(0, 0.1, 0.3)[seed % 3], scale=(1, 1, 3, 400)[seed % 4])
    labels = np.where(s.mask, rng.random(s.mask.shape) < seed % 7 / 6, -100)
    first = (rng.random(s.mask.shape) < 0.6) | (s.mask.cumsum(-1) == 1) & (seed % 10 > 0)
    return s, labels, first, *(np.where(rng.random(x.shape) < seed % 5 / 5, -1, x) for x in (labels, first))


def real_valued(s, labels, first, some_labels, some_first):
    return {
        "log_partition": semi_markov.log_partition(s),
        "score": semi_markov.score(s, labels, first),
        "log_prob": semi_markov.log_prob(s, some_labels, some_first),
        "marginals": semi_markov.marginals(s),
        "segment_marginals": semi_markov.segment_marginals(s),
        "entropy": semi_markov.entropy(s),
        "viterbi": semi_markov.viterbi(s)[2],
    }


def everything(s, *given):
    """The scores become multiples of 1/64, whose sums float32 holds exactly. Gives `check`'s first arguments."""
    s = replace(jax.tree.map(lambda x: np.float32(np.round(64 * x) / 64), replace(s, mask=None)), mask=s.mask)
    given = [np.int32(x) for x in given]
    answers = real_valued(s, *given), semi_markov.viterbi(s)[:2], semi_markov.sample(jax.random.key(0), s)
    return jax.device_get(answers), s, given


def check(answers, s, given, index, batch=(2,), tolerance=1e-5):
    (values, best, drawn), (paths, firsts, used) = answers, enumerate_segments(s, index, batch)
    labels, first, some_labels, some_first = (x[index] for x in given)
    valid, deleted = paths.scores > -INF, paths.labels[0] < 0

    def matching(labels, first):
        return paths.matching(labels) & ((firsts == first) | (first < 0) | deleted).all(1)

    expected = {
        "log_partition": paths.log_z,
        "score": paths.scores[matching(labels, first)].max(initial=-INF),
        "log_prob": logsumexp([-INF, *paths.log_probs[matching(some_labels, some_first)]]),
        "marginals": paths.expect(paths.one_hot),
        "segment_marginals": paths.expect(used),
        "entropy": -paths.probs[valid] @ paths.log_probs[valid],
        "viterbi": paths.scores.max(),
    }
    for name, value in values.items():
        assert value.shape == batch + np.shape(expected[name]), name
        assert_allclose(value[index], expected[name], rtol=tolerance, atol=tolerance, equal_nan=False, err_msg=name)
    assert not values["segment_marginals"][index][~used[valid].any(0)].any()
    for (labels, first), among in (best, paths.scores >= paths.scores.max() - tolerance), (drawn, valid):
        found = (paths.labels == labels[index]).all(1) & (firsts == first[index]).all(1)
        assert (found & among).any() if valid.any() else (labels[index] == -1).all() and not first[index].any()


def test_every_function_equals_enumeration():
    for seed in range(90):
        found = everything(*draw(seed, (2,)))
        for index in np.ndindex(2):
            check(*found, index)


def test_length_zero_has_one_empty_segmentation():
    s, none = SemiChain(np.zeros((0, 2)), np.zeros((2, 2)), np.zeros((1, 2)), end=np.ones(2)), np.zeros(0, int)
    assert semi_markov.log_prob(s, none, none) == semi_markov.viterbi(s)[2] == 0


def test_gradients_are_finite_and_equal_finite_differences(x64):
    @jax.jit
    def total(scores, mask, labels, first):
        def values(scores):
            s = replace(scores, mask=mask)
            each = semi_markov.log_prob(s, labels, first), semi_markov.entropy(s)
            return sum(jnp.where(x == -INF, 0, x) for x in each)

        return jax.value_and_grad(values)(scores)

    for seed in range(36):
        s, _, _, *given = draw(seed)
        scores, rest = replace(s, mask=None), (s.mask, *given)
        direction, gradient = random_like(scores, seed), jax.device_get(total(scores, *rest)[1])
        slope = directional_derivative(lambda x, rest=rest: total(x, *rest)[0], scores, direction)
        assert_allclose(inner(gradient, direction), slope, atol=1e-5, equal_nan=False)
        for part, score in zip(jax.tree.leaves(gradient), jax.tree.leaves(scores), strict=True):
            assert not part[~np.isfinite(score)].any()


def beside_another(case, durations):
    """`everything` for one of `jcrf.chain`'s cases, with a random batch-mate."""
    (c, labels), (mate, *others) = case, draw(0)
    own = (c.emissions, np.zeros_like(mate.segments), c.mask, *[labels, np.ones_like(labels)] * 2)
    emissions, segments, mask, *given = map(
        np.stack, zip(own, (mate.emissions, mate.segments, mate.mask, *others), strict=True)
    )
    return everything(with_durations(replace(c, emissions=emissions, mask=mask), np.array(durations), segments), *given)


def first_of(found):
    return jax.tree.map(lambda x: x[0], found[0])


UNEVEN, SINGLES = [[0.25, -0.5], [0.5, 0.125], [-1, 0]], [[0, 0], [-INF, -INF], [-INF, -INF]]
CASES = {
    "a hole": cases.sequence([[10, 0], [0, 0]], [[0, 0], [10, 0]], at=[0, 2], padding=np.nan),
    "one token": cases.sequence([[1, 0]], np.full((2, 2), -INF)),
    "none": cases.sequence([], cases.MOVES, start=(-INF, -INF), end=(1, 2)),
    "far apart": cases.sequence([[1e4, 0], [0, 1e4], [0.5, 0]], [[0.25, -INF], [-1.25, 0.5]], [1, 0, 0]),
    "unreachable": cases.sequence([[0.25, -INF], [0.3, 1e9], [0.1, 0]], [[0, -INF], [0.5, -INF]]),
    "a dead end": cases.sequence([[0.25, 0], [0.3, 1e9], [0.1, -INF]], [[0, 0.5], [-INF, -INF]]),
    "no valid path": cases.sequence([[0, 0], [-INF, -INF], [0, 0]]),
    "ties": cases.sequence(np.zeros((cases.LENGTH, 2)), [[0, 1], [1, 0]]),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_hard_cases_are_exact_in_float32(case):
    check(*beside_another(case, UNEVEN), (0,), tolerance=2e-6)


def test_with_segments_of_one_token_it_is_a_chain():
    odd = [cases.sequence(cases.EIGHTHS, cases.MOVES, [0, label, 1]) for label in (-1, 2)]
    for case in [*CASES.values(), *odd, cases.sequence([[0, 1], [np.nan, 0], [0, 1]])]:
        found = beside_another(case, SINGLES)
        rounded = replace(case[0], emissions=found[1].emissions[0], transitions=found[1].transitions)
        (ours, (labels, _), _), theirs = first_of(found), cases.answers_by("sequential", (rounded, case[1]))
        theirs |= {"log_partition": theirs["log_z"], "viterbi": theirs["viterbi"][1], "labels": theirs["viterbi"][0]}
        for name in ours.keys() - {"segment_marginals"}:
            assert_allclose(ours[name], theirs[name], rtol=1e-6, atol=1e-6, err_msg=name)
        assert_array_equal(labels, theirs["labels"])


def test_a_huge_offset_changes_no_probability():
    plain, offset = (first_of(beside_another(cases.sequence(cases.EIGHTHS + x, cases.MOVES), UNEVEN)) for x in (0, 1e6))
    for name in "log_prob", "marginals", "segment_marginals", "entropy":
        assert_allclose(offset[0][name], plain[0][name], atol=1e-5, equal_nan=False)
    assert_array_equal(offset[1:], plain[1:])


def test_samples_pass_a_chi_squared_test_and_are_independent_across_a_batch():
    s = random_semi_chain(np.random.default_rng(0), 4, 2, 2, segments=False, scale=0.4)
    s = replace(s, emissions=np.zeros((2, 4, 2)), mask=np.array([1, 0, 1, 1]))
    paths, firsts, _ = enumerate_segments(s, (0,), (2,))
    labels, first = jax.device_get(semi_markov.sample(jax.random.key(0), s, 5000))
    which = ((labels[..., None, :] == paths.labels) & (first[..., None, :] == firsts)).all(-1)
    assert which.sum() == 10_000
    assert chisquare(which.sum((0, 1)), 10_000 * paths.probs).pvalue > 0.01
    assert which.all(1).sum() / 5000 == pytest.approx(paths.probs @ paths.probs, abs=0.015)


def test_the_gradient_of_100_000_steps_needs_less_than_a_byte_a_segment():
    s = SemiChain(*(jax.ShapeDtypeStruct(shape, np.float32) for shape in [(100_000, 10), (10, 10), (50, 10)]))
    memory = jax.jit(jax.grad(semi_markov.log_partition)).lower(s).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 100_000 * 50 * 10


def test_sixteen_bit_scores_give_float32_and_a_batch_can_be_split_with_shard_map():
    mesh, split = jax.make_mesh((1,), ("batch",), (jax.sharding.AxisType.Auto,)), jax.P("batch")
    program = jax.shard_map(
        semi_markov.marginals,
        mesh=mesh,
        in_specs=(SemiChain(split, jax.P(), jax.P()),),
        out_specs=split,
    )
    result = jax.eval_shape(program, SemiChain(*(np.zeros(shape, np.float16) for shape in [(2, 5, 3), (3, 3), (2, 3)])))
    assert (result.shape, result.dtype) == ((2, 5, 3), np.float32)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"durations": None}, "durations has shape (), but needs (..., the longest segment's length, 3)"),
        ({"durations": np.zeros((0, 3))}, "durations has shape (0, 3)"),
        (
            {"durations": np.zeros((3, 2))},
            "durations has shape (3, 2), but emissions of shape (5, 3) needs (..., 3, 3)",
        ),
        (
            {"segments": np.zeros((5, 4, 3))},
            "segments has shape (5, 4, 3), but emissions of shape (5, 3) needs (..., 5, 2",
        ),
        ({"emissions": np.zeros((4, 3))}, "labels has shape (5,), but emissions of shape (4, 3) needs (..., 4)"),
    ],
)
def test_a_wrong_shape_is_named(changes, message):
    s = replace(SemiChain(np.zeros((5, 3)), np.zeros((3, 3)), np.zeros((2, 3))), **changes)
    with pytest.raises(InputError, match=re.escape(message)):
        semi_markov.log_prob(s, np.zeros(5, int), np.ones(5, bool))
