"""What is particular to sparse transitions. `test_properties` and `test_cases` run on them too."""

import re
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import eye_array

from jcrf import InputError, chain, semi_markov

K = 6
EMISSIONS = np.random.default_rng(0).normal(size=(2, 9, K)).astype(np.float32)


def band(num_labels, width=3):
    """Each label leads to itself and to the next few, round a circle."""
    previous = np.repeat(np.arange(num_labels), width)
    next = (previous + np.tile(np.arange(width), num_labels)) % num_labels
    scores = np.random.default_rng(1).normal(size=len(previous)).astype(np.float32)
    return chain.SparseTransitions(previous, next, scores, num_labels)


def test_packed_rows_losses_and_constraints_equal_the_dense_form():
    labels = np.array([[0, 1, 3, 3, 0, 2, 2, 4, 5], [5, 0, 2, 4, 1, 1, 2, 3, 3]])
    some_labels = np.where(np.arange(9) % 2, -1, labels)

    def answers(transitions):
        c = chain.Chain(EMISSIONS, transitions, end=np.arange(K) / 3, sequence_ids=np.arange(9) // 4)
        c = chain.constrain(c, np.arange(K * K).reshape(K, K) != 0)  # no step from 0 to 0
        losses = chain.hinge_loss(c, labels), chain.log_prob(c, some_labels)
        return losses, chain.marginals(c), chain.viterbi(c), chain.top_k(c, 4), chain.entropy(c)

    found, expected = jax.jit(lambda sparse: (answers(sparse), answers(sparse.to_dense())))(band(K))
    assert np.isfinite(expected[0]).all()
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=2e-5), found, expected)


def test_no_array_has_the_square_of_the_labels():
    k = 1009
    c = chain.Chain(jax.ShapeDtypeStruct((2, 600, k), jnp.float32), band(k))

    def program(c, labels):
        gradient = jax.grad(lambda c: (chain.log_prob(c, labels) + chain.hinge_loss(c, labels)).sum())(c)
        decoded = chain.viterbi(c), chain.top_k(c, 2), chain.sample(jax.random.key(0), c), chain.posterior_decode(c)
        return gradient, decoded, chain.log_partition(c), chain.marginals(c), chain.entropy(c), chain.kl(c, c)

    text = str(jax.make_jaxpr(program)(c, np.zeros((2, 600), int)))
    shapes = [list(map(int, shape.split(","))) for shape in set(re.findall(r"(?:[fiu]\d+|bool)\[([\d,]+)\]", text))]
    assert [2, 600, k] in shapes
    assert [shape for shape in shapes if sum(size >= k for size in shape) > 1 or max(shape) >= k * k] == []


def test_an_optimiser_steps_the_scores_and_keeps_the_steps():
    transitions = band(K)
    gradient = jax.grad(lambda t: chain.log_partition(chain.Chain(EMISSIONS, t)).sum())(transitions)
    assert gradient.scores.sum() == pytest.approx(2 * 8)  # the expected counts of the steps
    moved = optax.apply_updates(transitions, gradient)
    assert_allclose(moved.scores, transitions.scores + gradient.scores)
    assert_array_equal([moved.previous, moved.next], [transitions.previous, transitions.next])


@jax.jit
def traced_log_z(previous, next):
    return chain.log_partition(chain.Chain(np.zeros((2, 3)), chain.SparseTransitions(previous, next, np.zeros(2), 3)))


def test_each_sequence_may_have_its_own_steps_and_wrong_traced_ones_give_nan():
    previous = np.array([[0, 1], [0, 3], [-1, 0], [1, 1]])
    next = np.array([[1, 2], [0, 0], [0, 0], [2, 2]])
    assert_allclose(traced_log_z(previous, next), [np.log(2), np.nan, np.nan, np.nan], rtol=1e-6)


def test_vmap_and_slicing_give_each_sequence_its_own_steps():
    steps = chain.SparseTransitions(np.array([[0, 0], [1, 1]]), np.array([[0, 1], [0, 1]]), np.zeros((2, 2)), 2)
    c = chain.Chain(np.log([[[2.0, 3.0], [1.0, 1.0]]] * 2), steps)
    assert_allclose(jax.vmap(chain.log_partition)(c), np.log([4, 6]), rtol=1e-6)
    assert jax.tree.map(lambda x: x[1], steps).previous.tolist() == [1, 1]


def test_with_no_steps_only_one_position_is_possible():
    c = chain.Chain(np.zeros((2, 3)), chain.SparseTransitions([], [], [], 3), mask=np.array([[1, 0], [1, 1]]))
    assert_allclose(chain.log_partition(c), [np.log(3), -np.inf], rtol=1e-6)
    assert chain.viterbi(c)[0].tolist() == [[0, -1], [-1, -1]]


C = chain.Chain(EMISSIONS, band(K))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: chain.SparseTransitions([0, 3], [0, 1], [0, 0], 3), "previous[1] is 3, but the labels are 0 to 2"),
        (lambda: chain.SparseTransitions([0, 1], [-1, 1], [0, 0], 3), "next[0] is -1"),
        (lambda: chain.SparseTransitions([1, 1], [2, 2], [0, 0], 3), "from label 1 to label 2 is listed more than"),
        (lambda: chain.SparseTransitions([0.0], [0], [0], 3), "previous must be integers"),
        (lambda: chain.SparseTransitions([0, 1], [0], [0], 3), "previous has shape (2,) and next has shape (1,)"),
        (lambda: chain.SparseTransitions([0], [0], [0], 0), "num_labels is 0"),
        (lambda: chain.SparseTransitions([0], [0], [0, 0], 3).to_dense(), "scores has shape (2,), but needs (..., 1)"),
        (lambda: chain.viterbi(replace(C, transitions=band(5))), "num_labels is 5, but the emissions have 6"),
        (lambda: chain.Chain(EMISSIONS, eye_array(K)), "give SparseTransitions(m.row, m.col, m.data"),
        (lambda: chain.viterbi(C, method="native"), "needs a table of transitions"),
        (lambda: chain.kl(C, replace(C, transitions=band(K, 2))), "list the same steps"),
        (lambda: chain.pair_marginals(chain.Chain(np.zeros((3, 10**4)), band(10**4))), "each step's expected count"),
        (lambda: semi_markov.viterbi(semi_markov.SemiChain(EMISSIONS, band(K), np.zeros((2, K)))), "to_dense()"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(InputError, match=re.escape(message)):
        call()
