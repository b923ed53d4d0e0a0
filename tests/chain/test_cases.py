"""The inputs on which CRF libraries have gone wrong, in float32. All are padded to one shape, to compile once."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jcrf import chain
from tests.chain.random_chains import as_sparse
from tests.oracles import enumerate_paths

LENGTH, INF = 4, np.inf
EIGHTHS = np.array([[0.125, 1.5], [-0.75, 0.25], [2.0, 1.875]])
MOVES = np.array([[0.3, -0.2], [-1.1, 0.6]])


def sequence(emissions, transitions=((0, 0), (0, 0)), labels=0, *, start=(0, 0), end=(0, 0), at=None, padding=0.0):
    """A chain and labels whose positions lie at `at`; by default, on the left."""
    at = list(range(len(emissions)) if at is None else at)
    padded, gold = np.full((LENGTH, 2), padding, np.float32), np.full(LENGTH, 0 if padding == 0 else -100)
    padded[at], gold[at] = np.reshape(emissions, (-1, 2)), labels
    moves, start, end = map(np.float32, (transitions, start, end))
    return chain.Chain(padded, moves, start=start, end=end, mask=np.isin(range(LENGTH), at)), gold


@pytest.fixture(params=["sequential", "native", "sparse"])
def answers(request):
    if request.param == "native":
        request.getfixturevalue("on_cpu")
    return partial(answers_by, request.param)


def answers_by(method, case, beside=None):
    """All the answers for a case, which is the first of a batch of two."""
    c, labels = jax.tree.map(lambda *x: np.stack(x), case, beside or case)
    if method == "sparse":
        c = as_sparse(c, np.indices((2, 2)).reshape(2, 4))
        method = "sequential"
    return jax.tree.map(lambda x: np.asarray(x)[0], others(c, labels) | by_method(c, labels, method))


@partial(jax.jit, static_argnames="method")
def by_method(c, labels, method):
    def log_prob(scores):
        values = chain.log_prob(replace(scores, mask=c.mask), labels, method=method)
        return values.sum(), values

    gradient, values = jax.grad(log_prob, has_aux=True)(replace(c, mask=None))
    return {
        "log_prob": values,
        "gradient": gradient,
        "log_z": chain.log_partition(c, method=method),
        "viterbi": chain.viterbi(c, method=method),
    }


@jax.jit
def others(c, labels):
    return {
        "score": chain.score(c, labels),
        "marginals": chain.marginals(c),
        "entropy": chain.entropy(c),
        "top_k": jax.tree.map(lambda x: x.swapaxes(0, 1), chain.top_k(c, 3)),
        "sample": chain.sample(jax.random.key(0), c),
        "posterior": chain.posterior_decode(c),
    }


def assert_same(found, expected, atol=0.0):
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=0, atol=atol, equal_nan=False), found, expected)


def has_nan(tree):
    return any(np.isnan(leaf).any() for leaf in jax.tree.leaves(tree))


def assert_equals_enumeration(answers, case):
    found, paths = answers(case), enumerate_paths(case[0])
    assert_allclose(found["log_z"], paths.log_z, rtol=1e-6)
    assert_allclose(found["log_prob"], paths.log_prob(case[1]), rtol=1e-6, atol=1e-6)
    assert_allclose(found["marginals"], paths.expect(paths.one_hot), atol=1e-6)
    assert_array_equal(found["viterbi"][0], paths.labels[paths.scores.argmax()])
    assert_array_equal(found["top_k"][0][0], found["viterbi"][0])
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(found["gradient"]))
    return found


def test_a_hole_in_the_mask_joins_its_neighbours(answers):
    case = sequence([[10, 0], [0, 0]], [[0, 0], [10, 0]], at=[0, 2])
    assert -answers(case)["log_prob"] == pytest.approx(1.09863, abs=1e-5)


def test_padding_on_the_left_is_as_on_the_right(answers):
    left, right = (
        answers(sequence(EIGHTHS, MOVES, [0, 1, 1], start=(1, 0), end=(0, 2), at=at)) for at in ([1, 2, 3], [0, 1, 2])
    )
    assert_same(*([x["log_prob"], x["entropy"], x["gradient"].start] for x in (left, right)), atol=1e-6)
    assert_same(left["marginals"][1:], right["marginals"][:3], atol=1e-6)
    assert_array_equal(left["viterbi"][0], np.roll(right["viterbi"][0], 1))


@pytest.mark.parametrize("padding", [np.nan, INF, -INF, 1e30])
def test_what_lies_under_the_mask_has_no_effect(padding, answers):
    clean, dirty = (answers(sequence(EIGHTHS[:2], MOVES, [1, 0], at=[1, 3], padding=x)) for x in (0.0, padding))
    assert_same(dirty, clean)
    assert not dirty["gradient"].emissions[::2].any()


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_a_mask_of_numbers_is_as_one_of_booleans(dtype, answers):
    c, labels = sequence(EIGHTHS, MOVES, at=[0, 2, 3])
    found = jax.jit(chain.score)(replace(c, mask=c.mask.astype(dtype)), labels)
    assert found == answers((c, labels))["score"]
    assert found.dtype == np.float32


@pytest.mark.parametrize("transition", [0, -INF])
def test_length_one_uses_no_transition(transition, answers):
    found = assert_equals_enumeration(answers, sequence([[1, 0]], np.full((2, 2), transition)))
    assert found["log_prob"] == pytest.approx(-0.313262, abs=1e-6)


def test_length_zero_in_a_batch_has_one_empty_path(answers):
    found = answers(sequence([], MOVES, start=(-INF, -INF), end=(1, 2)), beside=sequence(EIGHTHS))
    assert found["log_z"] == found["log_prob"] == found["entropy"] == found["viterbi"][1] == 0
    assert (found["viterbi"][0] == -1).all()
    assert found["top_k"][1].tolist() == [0, -INF, -INF]
    assert not any(x.any() for x in jax.tree.leaves(found["gradient"]))


@pytest.mark.parametrize(
    "mate",
    [
        sequence([]),
        sequence(1e4 * EIGHTHS, 300 * MOVES),
        sequence(EIGHTHS, labels=[-1, 0, -1]),
        sequence(np.nan * EIGHTHS),
        sequence(EIGHTHS, labels=7),
        sequence(EIGHTHS, np.full((2, 2), -INF)),
    ],
    ids=["empty", "extreme", "partly labelled", "NaN", "badly labelled", "impossible"],
)
def test_batch_mates_have_no_effect(mate, answers):
    case = sequence(EIGHTHS, MOVES, [1, 0, 1])
    assert_same(answers(case, beside=mate), answers(case), atol=1e-6)


@pytest.mark.parametrize("transitions", [MOVES, [[0.3, -200], [-1.1, 0.6]]])
@pytest.mark.parametrize("labels", [[1, 0, 0], [1, -1, 0]])
def test_a_huge_offset_changes_no_probability(transitions, labels, answers):
    plain, offset = (answers(sequence(EIGHTHS + x, transitions, labels, start=(0.1, 0))) for x in (0, 1e6))
    for name in "log_prob", "marginals", "entropy", "gradient", "sample":
        assert_same(offset[name], plain[name], atol=1e-5)
    assert_array_equal(offset["top_k"][0], plain["top_k"][0])
    assert_array_equal(offset["viterbi"][0], plain["viterbi"][0])


@pytest.mark.parametrize("transitions", [MOVES, [[0.25, -INF], [-1.25, 0.5]], [[0, -2e4], [-2e4, 0.5]]])
def test_emissions_far_apart_give_exact_results(transitions, answers):
    found = assert_equals_enumeration(answers, sequence([[1e4, 0], [0, 1e4], [0.5, 0]], transitions, [1, 0, 0]))
    assert np.isfinite(found["log_prob"])


def test_forbidden_labels_have_exact_zeros_and_finite_gradients(answers):
    found = assert_equals_enumeration(answers, sequence([[0, -INF], [1, 2], [0.5, 0]], [[0, -INF], [0, 0]]))
    assert not found["marginals"][:, 1].any()


@pytest.mark.parametrize("labels", [[0, 1, 1], [0, -1, 1]])
def test_a_forbidden_path_has_log_prob_minus_infinity_and_gradient_zero(labels, answers):
    found = answers(sequence(EIGHTHS, [[0, -INF], [0, 0]], labels))
    assert found["log_prob"] == -INF
    assert not any(x.any() for x in jax.tree.leaves(found["gradient"]))


@pytest.mark.parametrize(
    "transitions", [[[0, -INF], [0.5, -INF]], [[0, 0.5], [-INF, -INF]]], ids=["unreachable", "dead end"]
)
def test_a_forbidden_transition_beats_a_huge_emission_and_costs_no_precision(transitions, answers):
    found = assert_equals_enumeration(answers, sequence([[0.25, 0], [0.3, 1e9], [0.1, 0]], transitions))
    assert found["marginals"][1, 1] == 0
    assert found["sample"][1] == 0


@pytest.mark.parametrize(
    "case",
    [
        sequence(EIGHTHS, np.full((2, 2), -INF)),
        sequence([[0, 0], [-INF, -INF], [0, 0]]),
        sequence(EIGHTHS, [[0, -INF], [-INF, 0]], start=(0, -INF), end=(-INF, 0), labels=-1),
    ],
)
def test_no_valid_path_is_said_so(case, answers):
    found = answers(case)
    assert found["log_z"] == found["log_prob"] == found["viterbi"][1] == found["top_k"][1].max() == -INF
    assert all((x == -1).all() for x in (found["viterbi"][0], found["top_k"][0], found["sample"], found["posterior"]))
    assert not any(x.any() for x in jax.tree.leaves([found["gradient"], found["marginals"], found["entropy"]]))


def test_a_label_out_of_range_gives_nan(answers):
    beyond, negative = (answers(sequence(EIGHTHS, MOVES, [0, label, 0])) for label in (2, -1))
    assert np.isnan([beyond["log_prob"], beyond["score"], negative["score"]]).all()
    assert has_nan(beyond["gradient"].transitions)
    beside_unknown = answers(sequence(EIGHTHS, MOVES, [-1, 2, 0]))
    assert np.isnan(beside_unknown["log_prob"]) and has_nan(beside_unknown["gradient"].transitions)


@pytest.mark.parametrize("case", [sequence([[0, 1], [np.nan, 0], [0, 1]]), sequence(EIGHTHS, [[np.nan, 0], [0, 0]])])
def test_nan_at_a_kept_position_is_passed_on(case, answers):
    found = answers(case)
    assert np.isnan([found["log_z"], found["log_prob"], found["entropy"], found["viterbi"][1]]).all()
    assert all((x == -1).all() for x in (found["viterbi"][0], found["top_k"][0], found["sample"], found["posterior"]))


def test_ties_go_to_the_lowest_label(answers):
    found = answers(sequence(np.zeros((LENGTH, 2))))
    assert not found["viterbi"][0].any()
    assert not found["posterior"].any()
    assert not found["top_k"][0][0].any()
    assert len(np.unique(found["top_k"][0], axis=0)) == 3


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_sixteen_bit_scores_are_accumulated_in_float32(dtype):
    emissions = np.random.default_rng(0).normal(200, size=(1000, 2)).astype(dtype)  # their sum overflows float16
    narrow, wide = jax.jit(
        lambda c: [chain.log_partition(x) for x in (c, jax.tree.map(lambda x: x.astype(jnp.float32), c))]
    )(chain.Chain(emissions, MOVES.astype(dtype)))
    assert narrow.dtype == np.float32
    assert_allclose(narrow, wide, rtol=1e-6)
    assert 2e5 < narrow < 2.1e5
