"""The best path, the k best paths, and the best label at each position. Ties go to the lowest label."""

from functools import partial, reduce

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jcrf._errors import check_count
from jcrf._log_space import finite, peak
from jcrf.chain import _native
from jcrf.chain._chain import Chain, Method, check_method
from jcrf.chain._lattice import Lattice, Position, anywhere, center, each_sequence
from jcrf.chain._paths import path_score
from jcrf.chain._probability import marginals

_HUGE = 256.0
"""Subtracting a larger emission rounds its neighbours too much, unless a valid path can use it: `center` checks."""
_MOST_WRITTEN_OUT = 128
"""Up to this many labels, a maximum is faster term by term, which XLA vectorises, than as a reduction."""


@partial(jax.jit, static_argnames="method")
def viterbi(
    chain: Chain, *, method: Method = "sequential"
) -> tuple[Int[Array, "*batch time"], Float[Array, " *batch"]]:
    """The path argmax_y score(y), and its score.

    Labels are -1 at a deleted position. Where no path is valid they are all -1, and the score is `-inf`. `method` is
    that of `log_partition`.

    >>> labels, best = viterbi(Chain(jnp.array([[1.0, 0.0], [0.0, 0.5]]), 2 * jnp.eye(2)))
    >>> labels.tolist(), float(best)
    ([0, 0], 3.0)
    """
    check_method(method)
    if method == "native":
        best, labels = _native.evaluate(_native.Task.VITERBI, chain)
        return labels, best
    return each_sequence(_viterbi, chain)


def _viterbi(given: Lattice) -> tuple[Array, Array]:
    lattice = lax.stop_gradient(given)
    shifts = jnp.where(lattice.kept[:, None], peak(lattice.emissions), 0)
    huge = anywhere(jnp.abs(shifts).max(initial=0) > _HUGE)
    emissions = lax.cond(
        huge, lambda: center(lattice)[0].positions.emissions, lambda: lattice.positions.emissions - shifts
    )
    positions = lattice.positions._replace(emissions=emissions)

    # Only maxima go forward. Finding each argmax again on the way back costs K a step, not K * K.
    def forward(best: Array, at: Position) -> tuple[Array, Array]:
        entering = best
        if at.restarts is not None:
            ended = (best + lattice.end).max()
            entering = jnp.where(at.restarts, lattice.start + (ended - finite(ended)), best)  # -inf and NaN carry on
        return jnp.where(at.linked, _extend(best, lattice.transitions, at.step), entering) + at.emissions, best

    def back(label: Array, inputs: tuple[Array, Position]) -> tuple[Array, Array]:
        best, at = inputs
        transitions = lattice.transitions.T[label] + (0 if at.step is None else at.step[:, label])
        follows = at.linked
        if at.restarts is not None:
            transitions = jnp.where(at.restarts, lattice.end, transitions)
            follows |= at.restarts
        return jnp.where(follows, lax.argmax(best + transitions, 0, jnp.int32), label), label

    best, bests = lax.scan(forward, lattice.start, positions)
    last = best + lattice.end
    _, labels = lax.scan(back, lax.argmax(last, 0, jnp.int32), (bests, positions), reverse=True)
    return _scored(given, labels, jnp.where(jnp.isnan(lattice.transitions).any(), jnp.nan, last.max()))


def _extend(best: Array, transitions: Array, step: Array | None) -> Array:
    """max_i(best[i] + transitions[i, j]), less max(best), which keeps a long chain's scores small and so precise."""
    if step is not None or len(best) > _MOST_WRITTEN_OUT:
        return (best[:, None] + (transitions if step is None else transitions + step)).max(0) - peak(best)

    def larger(a: Array, b: Array) -> Array:
        return lax.select(a > b, a, b)  # one instruction, unlike `maximum`, which has to pass NaN on

    each = jnp.unstack(best)
    top = reduce(larger, each, jnp.array(jnp.finfo(best.dtype).min))
    return reduce(larger, map(jnp.add, each, jnp.unstack(transitions))) - top


def _scored(lattice: Lattice, labels: Array, relative_score: Array) -> tuple[Array, Array]:
    """A path as the user gets it. Its score is added up afresh, so that its gradient is that of this one path."""
    found = relative_score > -jnp.inf
    return jnp.where(found & lattice.kept, labels, -1), jnp.where(found, path_score(lattice, labels), relative_score)


@partial(jax.jit, static_argnames="k")
def top_k(chain: Chain, k: int) -> tuple[Int[Array, "k *batch time"], Float[Array, "k *batch"]]:
    """The k best distinct paths and their scores, best first. Past the last valid path they are -1 and `-inf`.

    >>> labels, scores = top_k(Chain(jnp.array([[1.0, 2.0]]), jnp.zeros((2, 2))), 3)
    >>> labels.tolist(), scores.tolist()
    ([[1], [0], [-1]], [2.0, 1.0, -inf])
    """
    labels, scores = each_sequence(partial(_top_k, check_count("k", k, least=1)), chain)
    return jnp.moveaxis(labels, -2, 0), jnp.moveaxis(scores, -1, 0)


def _top_k(k: int, given: Lattice) -> tuple[Array, Array]:
    """Viterbi on states that are a label and a rank among the prefixes that end in it: state = label * k + rank."""
    lattice, _ = center(lax.stop_gradient(given))

    def forward(best: Array, at: Position) -> tuple[Array, Array]:
        extended = best + lattice.moves(at).T[:, :, None]
        best, pointers = lax.top_k(extended.reshape(len(best), -1), k)
        best += at.emissions[:, None]
        return best - peak(best, None), pointers.ravel()

    origin = jnp.where(jnp.arange(k) == 0, lattice.origin[:, None], -jnp.inf)
    best, pointers = lax.scan(forward, origin, lattice.positions)
    scores, last = lax.top_k((best + lattice.end[:, None]).ravel(), k)
    _, states = lax.scan(lambda states, row: (row[states], states), last, pointers, reverse=True)
    labels, scores = jax.vmap(partial(_scored, given))(states.T // k, scores)
    return labels, scores + lax.stop_gradient(jnp.where(jnp.isfinite(scores), lax.cummin(scores) - scores, 0))


@jax.jit
def posterior_decode(chain: Chain) -> Int[Array, "*batch time"]:
    """argmax_j p(y_t = j) at each position: the fewest expected errors, though the path may be a forbidden one.

    >>> posterior_decode(Chain(jnp.array([[0.0, 1.0], [0.0, 0.0]]), jnp.zeros((2, 2)), mask=jnp.array([1, 0]))).tolist()
    [1, -1]
    """
    probabilities = marginals(lax.stop_gradient(chain))
    return jnp.where(probabilities.max(-1) > 0, lax.argmax(probabilities, probabilities.ndim - 1, jnp.int32), -1)
