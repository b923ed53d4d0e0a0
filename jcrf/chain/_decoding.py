"""The best path, the k best paths, the best label at each position, and samples. Ties go to the lowest label."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jcrf._arrays import anywhere
from jcrf._errors import check_count
from jcrf._log_space import finite, peak
from jcrf.chain import _log_domain, _native
from jcrf.chain._chain import Chain, Method, arguments, batch_shape, check_method
from jcrf.chain._lattice import Lattice, Position, center, each_sequence, path_score
from jcrf.chain._probability import marginals

_HUGE = 256.0
"""Subtracting a larger emission rounds its neighbours too much, unless a valid path can use it: `center` checks."""


@partial(jax.jit, static_argnames="method")
def viterbi(
    chain: Chain, *, method: Method = "sequential"
) -> tuple[Int[Array, "*batch time"], Float[Array, " *batch"]]:
    """The best path, argmax_y score(y), by the Viterbi algorithm.

    Args:
        chain: The log-potentials.
        method: As in `log_partition`.

    Returns:
        The labels and their score. Labels are -1 at a deleted position. Where no path is valid they are all -1, and the
        score is `-inf`.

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
        transitions = lattice.transitions if at.step is None else lattice.transitions + at.step
        extended = lattice.steps.extend_best(best, transitions, can_unroll=at.step is None)
        return jnp.where(at.linked, extended, entering) + at.emissions, best

    def back(label: Array, inputs: tuple[Array, Position]) -> tuple[Array, Array]:
        best, at = inputs
        previous = lax.argmax(best + lattice.scores_into(label, at), 0, jnp.int32)
        return jnp.where(at.follows, previous, label), label

    best, bests = lax.scan(forward, lattice.start, positions)
    last = best + lattice.end
    _, labels = lax.scan(back, lax.argmax(last, 0, jnp.int32), (bests, positions), reverse=True)
    relative_score = jnp.where(jnp.isnan(lattice.transitions).any(), jnp.nan, last.max())
    return _scored(given, labels, relative_score)


def _scored(lattice: Lattice, labels: Array, relative_score: Array) -> tuple[Array, Array]:
    """A path as the user gets it. Its score is added up afresh, so that its gradient is that of this one path."""
    found = relative_score > -jnp.inf
    return jnp.where(found & lattice.kept, labels, -1), jnp.where(found, path_score(lattice, labels), relative_score)


@partial(jax.jit, static_argnames="k")
def top_k(chain: Chain, k: int) -> tuple[Int[Array, "k *batch time"], Float[Array, "k *batch"]]:
    """The k best distinct paths.

    Args:
        chain: The log-potentials.
        k: How many paths. It is static under `jit`.

    Returns:
        The paths and their scores, best first along a new first axis. Past the last valid path they are -1 and `-inf`.

    >>> labels, scores = top_k(Chain(jnp.array([[1.0, 2.0]]), jnp.zeros((2, 2))), 3)
    >>> labels.tolist(), scores.tolist()
    ([[1], [0], [-1]], [2.0, 1.0, -inf])
    """
    labels, scores = each_sequence(partial(_top_k, check_count("k", k, least=1)), chain)
    return jnp.moveaxis(labels, -2, 0), jnp.moveaxis(scores, -1, 0)


def _top_k(k: int, given: Lattice) -> tuple[Array, Array]:
    """Viterbi on states that are a label and a rank among the prefixes that end in it: state = label * k + rank."""
    lattice, _ = center(lax.stop_gradient(given))
    states = jnp.arange(lattice.num_labels * k, dtype=jnp.int32).reshape(-1, k)
    is_best = jnp.arange(k) == 0

    def endings(best: Array) -> tuple[Array, Array]:
        scores, states = lax.top_k((best + lattice.end[:, None]).ravel(), k)
        return scores, states

    def forward(best: Array, at: Position) -> tuple[Array, Array]:
        extended, sources = lattice.steps.extend_top_k(best, lattice.transitions_at(at))
        scores = at.emissions[:, None] + at.select(
            linked=extended,
            restart=lambda: lattice.start[:, None] + endings(best)[0],
            first=jnp.where(is_best, lattice.start[:, None], -jnp.inf),
            deleted=best,
        )
        pointers = at.select(linked=sources, restart=lambda: endings(best)[1], first=states, deleted=states)
        return scores - peak(scores, None), pointers.ravel()

    def back(states: Array, pointers: Array) -> tuple[Array, Array]:
        return pointers[states], states

    best, pointers = lax.scan(forward, jnp.where(is_best, lattice.origin[:, None], -jnp.inf), lattice.positions)
    scores, last = endings(best)
    _, paths = lax.scan(back, last, pointers, reverse=True)
    labels, scores = jax.vmap(partial(_scored, given))(paths.T // k, scores)
    rounding = jnp.where(jnp.isfinite(scores), lax.cummin(scores) - scores, 0)  # adding up afresh may upset the order
    return labels, scores + lax.stop_gradient(rounding)


@jax.jit
def posterior_decode(chain: Chain) -> Int[Array, "*batch time"]:
    """argmax_j p(y_t = j) at each position: the fewest expected errors, though the path may be a forbidden one.

    Args:
        chain: The log-potentials.

    Returns:
        The labels; -1 at a deleted position, and throughout where no path is valid.

    >>> posterior_decode(Chain(jnp.array([[0.0, 1.0], [0.0, 0.0]]), jnp.zeros((2, 2)), mask=jnp.array([1, 0]))).tolist()
    [1, -1]
    """
    probabilities = marginals(lax.stop_gradient(chain))
    likeliest = lax.argmax(probabilities, probabilities.ndim - 1, jnp.int32)
    return jnp.where(probabilities.max(-1) > 0, likeliest, -1)


@partial(jax.jit, static_argnames="num_samples")
def sample(key: PRNGKeyArray, chain: Chain, num_samples: int | None = None) -> Int[Array, "*batch time"]:
    """Exact samples from p(y), by forward filtering and backward sampling. Each sequence is drawn independently.

    Args:
        key: A random key.
        chain: The log-potentials.
        num_samples: How many for each sequence. It is static under `jit`.

    Returns:
        Labels `[..., T]`, or `[num_samples, ..., T]`; -1 at a deleted position, and throughout where no path is valid.

    >>> alternating = Chain(jnp.zeros((3, 2)), jnp.log(1 - jnp.eye(2)), start=jnp.array([0.0, -jnp.inf]))
    >>> sample(jax.random.key(0), alternating, 2).tolist()
    [[0, 1, 0], [0, 1, 0]]
    """
    draws = () if num_samples is None else (check_count("num_samples", num_samples, least=0),)
    keys = jax.random.split(key, (*draws, *batch_shape(arguments(chain))))
    return each_sequence(_sample, chain, key=(keys, key.shape))


def _sample(lattice: Lattice, key: PRNGKeyArray) -> Array:
    passed = _log_domain.forward(lax.stop_gradient(lattice))
    keys = jax.random.split(key, lattice.length + 1)

    def draw(key: PRNGKeyArray, scores: Array) -> Array:
        return jax.random.categorical(key, scores - peak(scores)).astype(jnp.int32)

    def back(label: Array, inputs: tuple[PRNGKeyArray, Array, Position]) -> tuple[Array, Array]:
        key, alpha, at = inputs
        previous = draw(key, alpha + lattice.scores_into(label, at))
        return jnp.where(at.follows, previous, label), label

    _, labels = lax.scan(back, draw(keys[0], passed.last), (keys[1:], passed.alphas, lattice.positions), reverse=True)
    return jnp.where(lattice.kept & (passed.log_z.rest > -jnp.inf), labels, -1)
