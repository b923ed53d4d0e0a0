"""log Z and its derivatives, by the fastest path that is accurate for the scores at hand.

The gradient of log Z is the expected counts, so a first derivative is one forward-backward pass, and autodiff never
sees the choice of path: it would reserve memory for the branch not taken. Higher ones differentiate the log domain.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from jcrf._arrays import anywhere
from jcrf.chain import _log_domain, _scaled
from jcrf.chain._lattice import Lattice, Result
from jcrf.chain._log_domain import ExpectedCounts, LogZ
from jcrf.chain._steps import AllSteps

_Operands = tuple[Lattice, Array | None]
_Expectations = tuple[LogZ, ExpectedCounts]


def is_incomplete(lattice: Lattice, labels: Array) -> Array:
    return (lattice.kept & (labels < 0)).any()


def _relative(function: Callable[[Lattice], Result], lattice: Lattice, labels: Array, passes: Array | int) -> Result:
    """function(all paths), less function(the paths that agree with the labels) if those are incomplete.

    The two are the passes of a loop, so that the function is compiled once. Complete labels need only the first.
    """
    incomplete = is_incomplete(lattice, labels)

    def subtract(whole: Array, part: Array) -> Array:
        return jnp.where(incomplete, jnp.where(part == -jnp.inf, jnp.inf, whole - part), whole)

    def one_pass(number: Array, earlier: Result) -> Result:
        is_first = number == 0
        emissions = jnp.where(is_first | lattice.agreeing(labels), lattice.emissions, -jnp.inf)
        found = function(lattice._replace(emissions=emissions))
        return jax.tree.map(lambda whole, new: jnp.where(is_first, new, subtract(whole, new)), earlier, found)

    shapes = jax.eval_shape(function, lattice)
    zeros = jax.tree.map(lambda each: jnp.zeros_like(lattice.emissions, shape=each.shape), shapes)
    return lax.fori_loop(0, passes, one_pass, zeros)


def _given(function: Callable[[Lattice], Result], lattice: Lattice, labels: Array | None) -> Result:
    if labels is None:
        return function(lattice)
    return _relative(function, lattice, labels, passes=1 + anywhere(is_incomplete(lattice, labels)))


def _can_scale(lattice: Lattice) -> bool:
    """Sparse transitions stay in the log domain: with few ways into a label, its weight soon underflows."""
    return isinstance(lattice.steps, AllSteps) and lattice.step_transitions is None and lattice.length != 0


@jax.jit  # here and below, so that both terms of a log-probability share one trace
def _log_partition(lattice: Lattice) -> LogZ:
    if not _can_scale(lattice):
        return _log_domain.forward(lattice).log_z
    passed = _scaled.forward(lattice)
    underflowed = anywhere(~_scaled.is_accurate(lattice, passed))
    return lax.cond(underflowed, lambda: _log_domain.forward(lattice).log_z, lambda: passed.log_z)


@jax.jit
def _expectations(lattice: Lattice) -> _Expectations:
    if not _can_scale(lattice):
        return _log_domain.expectations(lattice)
    passed = _scaled.forward(lattice)
    return lax.cond(
        anywhere(~_scaled.is_accurate(lattice, passed)),
        lambda: _log_domain.expectations(lattice),
        lambda: (passed.log_z, _scaled.backward(lattice, passed)),
    )


@jax.custom_jvp
def log_partition(lattice: Lattice, labels: Int[Array, " time"] | None = None) -> LogZ:
    """log Z; but for incomplete labels, log Z less that of the paths which agree with them, or +inf if none does."""
    return _given(_log_partition, lattice, labels)


@jax.custom_jvp
def expectations(lattice: Lattice, labels: Int[Array, " time"] | None = None) -> _Expectations:
    """`log_partition` and its gradient, which for all paths is the expected counts."""
    return _given(_expectations, lattice, labels)


@log_partition.defjvp
def _log_partition_jvp(primals: _Operands, tangents: _Operands) -> tuple[LogZ, LogZ]:
    log_z, counts = expectations(*primals)
    lattice, _ = primals
    tangent, _ = tangents
    change = (counts.emissions * jnp.where(lattice.kept[:, None], tangent.emissions, 0)).sum()
    change += jnp.vdot(counts.transitions, tangent.transitions, precision="highest")
    change += (counts.start * tangent.start + counts.end * tangent.end).sum()
    if counts.step_transitions is not None:
        assert tangent.step_transitions is not None
        change += (counts.step_transitions * tangent.step_transitions).sum()
    return log_z, LogZ(jnp.zeros_like(log_z.shifts), change)


@expectations.defjvp
def _expectations_jvp(primals: _Operands, tangents: _Operands) -> tuple[_Expectations, _Expectations]:
    lattice, labels = primals

    def in_log_domain(lattice: Lattice) -> _Expectations:
        if labels is None:
            return _log_domain.expectations(lattice)
        return _relative(_log_domain.expectations, lattice, labels, passes=2)  # a fixed count has derivatives

    return jax.jvp(in_log_domain, (lattice,), tangents[:1])
