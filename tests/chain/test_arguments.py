"""What the functions take, and what they refuse at trace time."""

import re
from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jcrf import InputError, chain

C = chain.Chain(np.zeros((2, 5, 3)), np.zeros((3, 3)))
LABELS = np.zeros((2, 5), int)


@pytest.mark.parametrize(
    ("name", "shape", "needed"),
    [
        ("transitions", (4, 4), "(..., 3, 3)"),
        ("transitions", (3,), "(..., 3, 3)"),
        ("start", (1,), "(..., 3)"),
        ("end", (), "(..., 3)"),
        ("mask", (5, 2), "(..., 5)"),
        ("step_transitions", (2, 5, 3, 3), "(..., 4, 3, 3)"),
    ],
)
def test_a_wrong_shape_is_named_beside_the_emissions(name, shape, needed):
    message = f"{name} has shape {shape}, but emissions of shape (2, 5, 3) needs {needed}"
    for function in chain.log_partition, chain.viterbi, chain.entropy, lambda c: chain.constrain(c, end=np.ones(3)):
        with pytest.raises(InputError, match=re.escape(message)):
            function(replace(C, **{name: np.zeros(shape)}))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: chain.marginals(replace(C, emissions=np.zeros(3))), "emissions has shape (3,)"),
        (lambda: chain.marginals(replace(C, emissions=np.zeros((5, 0)))), "at least one label"),
        (lambda: chain.marginals(replace(C, transitions=None)), "transitions is None"),
        (lambda: chain.marginals(replace(C, mask=np.ones((4, 5)))), "mask has shape (4, 5) and emissions has shape"),
        (lambda: chain.marginals(C, method="parallel"), "method is 'parallel'"),
        (lambda: chain.log_prob(C, LABELS[:, 1:]), "labels has shape (2, 4), but emissions of shape (2, 5, 3)"),
        (lambda: chain.log_prob(C, np.zeros((3, 5), int)), "batch axes, (3,) and (2,), do not broadcast"),
        (lambda: chain.score(C, LABELS + 0.5), "labels has type float32, but must hold integers"),
        (lambda: chain.span_log_prob(C, 1.5, LABELS), "begin has type float32"),
        (lambda: chain.span_log_prob(C, 1, 0), "labels has shape ()"),
        (lambda: chain.top_k(C, 0), "k is 0"),
        (lambda: chain.sample(jax.random.key(0), C, -1), "num_samples is -1"),
        (lambda: chain.restrict(C, np.ones((5, 2), bool)), "allowed has shape (5, 2), but emissions of shape"),
        (lambda: chain.constrain(C, start=np.ones(2, bool)), "the allowed start has shape (2,), but emissions"),
        (lambda: chain.kl(C, replace(C, emissions=np.zeros((4, 3)))), "q.emissions has shape (4, 3), but p.emissions"),
    ],
)
def test_a_bad_argument_is_named(call, message):
    with pytest.raises(InputError, match=re.escape(message)):
        call()


def test_an_array_in_place_of_a_chain_is_refused():
    with pytest.raises(TypeError, match=r"expected a jcrf\.chain\.Chain"):
        chain.log_partition(np.zeros((5, 3)))


def test_results_have_the_precision_of_the_scores(x64):
    def results(c):
        gradient = jax.grad(lambda c: chain.log_prob(c, LABELS).sum())(c)
        others = chain.span_log_prob(c, 0, LABELS), chain.score(c, LABELS), chain.viterbi(c)[1], chain.top_k(c, 2)[1]
        forbidding = chain.constrain(chain.restrict(c, np.ones((5, 3))), np.ones((3, 3)), np.ones(3))
        return gradient, others, chain.marginals(c), chain.pair_marginals(c), chain.kl(c, forbidding)

    narrow = jax.tree.map(np.float32, C)
    assert {x.dtype for x in jax.tree.leaves(jax.eval_shape(results, narrow))} == {np.dtype(np.float32)}


def test_constrain_keeps_the_scores_that_it_allows():
    c = chain.Chain(np.zeros((3, 2)), np.array([[1.0, 2], [3, 4]]), end=np.array([5.0, 6]))
    constrained = chain.constrain(c, [[True, False], [True, True]], [False, True], [True, False])
    assert_array_equal(constrained.transitions, [[1, -np.inf], [3, 4]])
    assert_array_equal([constrained.start, constrained.end], [[-np.inf, 0], [5, -np.inf]])


def test_labels_broadcast_and_spans_stay_on_the_time_axis():
    spans = np.array([[0, 1], [0, -1], [0, 1], [0, 1]])
    found = jax.jit(chain.span_log_prob)(replace(C, emissions=np.zeros((5, 3))), np.array([3, 4, 4, -1]), spans)
    assert np.exp(found) == pytest.approx([1 / 9, 1 / 3, np.nan, np.nan], nan_ok=True)


def test_kl_takes_one_mask_from_either_chain():
    mask, skewed = np.array([1, 0, 1, 0, 0]), replace(C, emissions=np.log(np.full((5, 3), [0.5, 0.25, 0.25])))
    p, q = replace(skewed, mask=mask), replace(C, mask=np.stack([mask, 1 - mask]))
    of_p, of_q, of_both = jax.jit(lambda: [chain.kl(p, C), chain.kl(skewed, q), chain.kl(p, q)])()
    each = np.log(3) - 1.5 * np.log(2)
    assert np.array([of_p, of_q, of_both]) / each == pytest.approx(
        np.array([[2, 2], [2, 3], [2, np.nan]]), 1e-4, nan_ok=True
    )


def test_scores_in_place_of_flags_are_not_read_as_flags():
    c = chain.Chain(np.zeros((3, 2)), np.zeros((2, 2)), mask=np.array([0, 0, -1e9]))
    assert np.isnan(chain.log_partition(c)) and chain.viterbi(c)[0].tolist() == [-1] * 3
    with pytest.raises(ValueError, match="must be booleans"):
        chain.constrain(c, np.array([[0, -np.inf], [0, 0]]))
