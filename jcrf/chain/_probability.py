"""log Z, and the probabilities of paths, of spans and of single labels."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from jcrf._arrays import anywhere, integers, nan_where
from jcrf._errors import InputError
from jcrf._log_space import finite
from jcrf.chain import _log_domain, _native, _sum_product
from jcrf.chain._chain import Chain, Method, check_method, sizes, with_dense_transitions
from jcrf.chain._lattice import Lattice, each_sequence, fill, has_invalid_label, path_score
from jcrf.chain._sparse import SparseTransitions

_SHORT = 512
"""Up to this many positions, the rounding of log Z is too small to matter, and nothing is compiled to avoid it."""
_RELATIVE_ERROR = 3e-4
"""The most, of a log-probability, that a bound on that rounding may be."""
_MAX_SPARSE_PAIRS = 2**28
"""The most entries, for one sequence, that `pair_marginals` expands sparse transitions into: 1 GB in float32."""


@partial(jax.jit, static_argnames="method")
def log_partition(chain: Chain, *, method: Method = "sequential") -> Float[Array, " *batch"]:
    """log Z = log sum_y exp(score(y)), by the forward algorithm.

    Args:
        chain: The log-potentials.
        method: `native` runs the compiled kernel, which needs a CPU and a table of transitions, and has first
            derivatives only.

    Returns:
        One value for each sequence: 0 for an empty one, and `-inf` where no path is valid.

    >>> round(float(jnp.exp(log_partition(Chain(jnp.zeros((3, 2)), jnp.zeros((2, 2)))))), 3)
    8.0
    """
    check_method(method)
    if method == "native":
        return _native.evaluate(_native.Task.LOG_PARTITION, chain)[0]
    log_z = each_sequence(_sum_product.log_partition, chain)
    return log_z.shifts.sum(-1) + log_z.rest


@jax.jit
def score(chain: Chain, labels: Int[ArrayLike, "*batch time"]) -> Float[Array, " *batch"]:
    """The sum of the log-potentials along a path.

    Args:
        chain: The log-potentials.
        labels: One label for each position.

    Returns:
        One score for each sequence; NaN if a kept position's label is outside 0..K-1.

    >>> float(score(Chain(jnp.array([[1.0, 0.0], [0.0, 2.0]]), jnp.full((2, 2), 0.5)), jnp.array([0, 1])))
    3.5
    """

    def one(lattice: Lattice, labels: Array) -> Array:
        return nan_where(path_score(lattice, fill(lattice, labels)), has_invalid_label(lattice, labels))

    return each_sequence(one, chain, labels=(integers("labels", labels), sizes(chain)[:1]))


@partial(jax.jit, static_argnames="method")
def log_prob(
    chain: Chain, labels: Int[ArrayLike, "*batch time"], *, method: Method = "sequential"
) -> Float[Array, " *batch"]:
    """Log-probability of the labels: log p(y | x) = score(y) - log Z.

    Args:
        chain: The log-potentials.
        labels: One label for each position. A negative label is unknown, and is summed out.
        method: As in `log_partition`.

    Returns:
        One log-probability for each sequence; NaN if a kept position's label is K or more.

    >>> uniform = Chain(jnp.zeros((3, 2)), jnp.zeros((2, 2)))
    >>> [round(float(p), 3) for p in jnp.exp(log_prob(uniform, jnp.array([[0, 1, 0], [0, -1, -1]])))]
    [0.125, 0.5]
    """
    check_method(method)
    if method == "native":
        return _native.evaluate(_native.Task.LOG_PROB, chain, integers("labels", labels))[0]
    return each_sequence(_log_prob, chain, labels=(integers("labels", labels), sizes(chain)[:1]))


def _log_prob(lattice: Lattice, labels: Array) -> Array:
    too_large = lattice.kept & (labels >= lattice.num_labels)
    labels = jnp.where(too_large, -1, labels)  # or no path would agree, and the gradient would be 0 in place of NaN
    shifts, rest = _sum_product.log_partition(lattice, labels)
    incomplete = _sum_product.is_incomplete(lattice, labels)
    gold = jnp.where(incomplete, -shifts.sum(), path_score(lattice, fill(lattice, labels), shifts))
    value = jnp.where((gold == -jnp.inf) | (rest == jnp.inf), -jnp.inf, gold - rest)
    value = unless_cancelled(value, lambda: _log_domain.log_prob(lattice, labels), lattice.kept, lattice.transitions)
    value -= lax.stop_gradient(jnp.maximum(value, 0))  # rounding must not give a probability above 1
    return nan_where(value, too_large.any())


def unless_cancelled(difference: Array, recompute: Callable[[], Array], kept: Array, transitions: Array) -> Array:
    """A log-probability found as the difference of two sums over positions; or, where they cancel, `recompute()`."""
    if not jax.export.is_symbolic_dim(kept.shape[0]) and len(kept) <= _SHORT:
        return difference
    each_step = 1 + jnp.abs(finite(transitions.max()))
    length = kept.sum()
    rounding = jnp.finfo(difference.dtype).eps * length * each_step
    cancelled = (length > _SHORT) & (rounding > _RELATIVE_ERROR * jnp.abs(difference))
    precise = jax.checkpoint(recompute)  # so that a gradient reserves no memory for it
    return lax.cond(anywhere(cancelled), lambda: jnp.where(cancelled, precise(), difference), lambda: difference)


@jax.jit
def span_log_prob(
    chain: Chain, begin: Int[ArrayLike, " *batch"], labels: Int[ArrayLike, "*batch span"]
) -> Float[Array, " *batch"]:
    """log p(y_begin = labels[0], y_begin+1 = labels[1], ...), with all other positions summed out.

    Args:
        chain: The log-potentials.
        begin: The span's first position. Deleted positions count too, and a label there has no effect.
        labels: The span's labels. A negative one is unknown, so -1 pads spans of different lengths.

    Returns:
        One log-probability for each sequence; NaN if a label falls outside the time axis.

    >>> round(float(jnp.exp(span_log_prob(Chain(jnp.zeros((5, 2)), jnp.zeros((2, 2))), 3, jnp.array([1, 0])))), 3)
    0.25
    """
    labels = integers("labels", labels)
    length, _ = sizes(chain)
    if labels.ndim == 0:
        raise InputError("labels has shape (), but needs (..., the length of the span)")

    def one(lattice: Lattice, begin: Array, labels: Array) -> Array:
        positions = begin + jnp.arange(len(labels))
        spread = jnp.full(length, -1).at[positions].set(labels, mode="drop", wrap_negative_indices=False)
        outside = (positions < 0) | (positions >= length)
        return nan_where(_log_prob(lattice, spread), (outside & (labels >= 0)).any())

    return each_sequence(one, chain, begin=(integers("begin", begin), ()), labels=(labels, labels.shape[-1:]))


@partial(jax.jit, static_argnames="method")
def marginals(chain: Chain, *, method: Method = "sequential") -> Float[Array, "*batch time label"]:
    """p(y_t = j), by the forward-backward algorithm. It is the gradient of log Z in the emissions.

    Args:
        chain: The log-potentials.
        method: Only `sequential`.

    Returns:
        The probability of each label at each position; 0 at a deleted one.

    References:
        Rabiner, 1989. A tutorial on hidden Markov models and selected applications in speech recognition.

    >>> marginals(Chain(jnp.zeros((2, 2)), jnp.zeros((2, 2)), mask=jnp.array([1, 0]))).tolist()
    [[0.5, 0.5], [0.0, 0.0]]
    """
    check_method(method)
    if method == "native":
        raise InputError("marginals has no method 'native'; take the gradient of log_partition(c, method='native')")
    return each_sequence(lambda lattice: _sum_product.expectations(lattice)[1].emissions, chain)


@jax.jit
def pair_marginals(chain: Chain) -> Float[Array, "*batch time-1 label label"]:
    """The probabilities of neighbouring labels.

    Args:
        chain: The log-potentials.

    Returns:
        Entry `[t, i, j]` is p(the previous kept label is i, y_t+1 = j), and 0 where there is no such pair. It is a full
        table for sparse transitions too.

    >>> pair_marginals(Chain(jnp.zeros((2, 2)), jnp.zeros((2, 2)))).tolist()
    [[[0.25, 0.25], [0.25, 0.25]]]
    """
    length, k = sizes(chain)
    if isinstance(chain.transitions, SparseTransitions) and length * k * k > _MAX_SPARSE_PAIRS:
        raise InputError(
            f"pair_marginals gives {k} x {k} numbers for each of {length} positions, even for sparse transitions; "
            "the gradient of log_partition in transitions.scores is each step's expected count"
        )

    def one(lattice: Lattice) -> Array:
        pairs = _log_domain.backward(lattice, _log_domain.forward(lattice), keep_pairs=True).step_transitions
        assert pairs is not None
        return pairs[1:]

    return each_sequence(one, with_dense_transitions(chain))
