"""Factor graphs, their checks, and evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jcrf._errors import InputError


class Factors(NamedTuple):
    """A group of factors with tables of one shape, which inference updates in one vectorised step.

    Attributes:
        variables: `[F, arity]`, the distinct variables of each factor.
        log_potentials: `[F, K1, ..., Kn]`, or `[1, K1, ..., Kn]` where all F share a table. `-inf` forbids an entry.
            An axis may be longer than its variable has states; further entries, if finite or `-inf`, have no effect.
        mask: `[F]`. A factor with a false mask is deleted, whatever its variables and its table hold.
    """

    variables: Any
    log_potentials: Any
    mask: Any = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FactorGraph:
    """The distribution p(y) = exp(sum_f log_potentials_f[y_f]) / Z, as a pytree in which only shapes are static.

    Attributes:
        num_states: `[V]`, how many states each variable has. A variable with one state and no factor is padding.
        factors: the groups of factors.
        max_states: K, the length of the last axis of the marginals. Leave it out: it follows from the other two.
    """

    num_states: Any
    factors: Sequence[Factors]
    max_states: int = field(default=0, metadata={"static": True})

    def __post_init__(self) -> None:
        # JAX rebuilds pytrees around leaves that are not arrays; it then passes max_states.
        if self.max_states:
            return
        if isinstance(self.factors, Factors):
            raise InputError("factors must be a list of Factors, even for one group")
        num_states = as_array(self.num_states)
        factors = tuple(
            Factors(*(part if part is None else as_array(part) for part in group)) for group in self.factors
        )
        sizes = [size for group in factors for size in group.log_potentials.shape[1:]]
        most = int(np.asarray(num_states).max(initial=1)) if is_concrete(num_states) else 1
        object.__setattr__(self, "num_states", num_states)
        object.__setattr__(self, "factors", factors)
        object.__setattr__(self, "max_states", max([most, *sizes]))


def is_concrete(*trees: Any) -> bool:
    """Whether the values can be read now, which under a JAX transformation they may not."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def as_array(values: Any) -> Any:
    """An array that stays on the host if it is there: under `jit`, a plan can still be made from it."""
    if isinstance(values, jax.Array | np.ndarray):
        return values
    return np.asarray(values) if is_concrete(values) else jnp.asarray(values)


def check(graph: FactorGraph) -> FactorGraph:
    """Refuse wrong shapes, and wrong indices unless they are traced. Traced ones make the results NaN."""
    if not isinstance(graph, FactorGraph):
        raise TypeError(f"expected a jcrf.graph.FactorGraph, not {type(graph).__name__}")
    num_states = graph.num_states
    if num_states.ndim != 1 or not num_states.size or not jnp.issubdtype(num_states.dtype, jnp.integer):
        raise InputError(
            f"num_states must hold one integer for each of one or more variables, not {_describe(num_states)}; "
            "for a batch of graphs use jax.vmap"
        )
    if is_concrete(num_states) and (sizes := np.asarray(num_states)).min() < 1:
        raise InputError(f"num_states: variable {sizes.argmin()} has {sizes.min()} states; the least is 1")
    for number, group in enumerate(graph.factors):
        check_group(group, num_states, f"factors[{number}]")
    return graph


def check_group(group: Factors, num_states: Any, name: str) -> None:
    """The part of `check` for one group, which messages call by this name."""
    variables, tables, mask = group
    if variables.ndim != 2 or not variables.shape[1] or not jnp.issubdtype(variables.dtype, jnp.integer):
        raise InputError(f"{name}: variables must be integers of shape [factors, arity], not {_describe(variables)}")
    count, arity = variables.shape
    if tables.ndim != arity + 1 or tables.shape[0] not in (1, count) or 0 in tables.shape[1:]:
        raise InputError(
            f"{name}: {count} factors of arity {arity} need log_potentials of shape "
            f"[{count} or 1{', states' * arity}], not {list(tables.shape)}"
        )
    if mask is not None and mask.shape != (count,):
        raise InputError(f"{name}: mask must have shape [{count}], not {list(mask.shape)}")
    if not is_concrete(variables, mask, num_states):
        return
    if mask is not None and mask.dtype != bool and not np.isin(mask, (0, 1)).all():
        raise InputError(f"{name}: mask must be booleans or 0/1")
    variables = np.asarray(variables)
    for fault, where in faults(variables, tables.shape[1:], np.asarray(num_states)).items():
        if (rows := np.flatnonzero(where if mask is None else where & (np.asarray(mask) != 0))).size:
            raise InputError(f"{name}: factor {rows[0]}, on the variables {variables[rows[0]].tolist()}, {fault}")


def faults(variables: Any, shape: tuple[int, ...], num_states: Any) -> dict[str, Any]:
    """Each way for a factor to be wrong, and which factors are. The arrays are both NumPy's or both JAX's."""
    columns, size = list(variables.T), len(num_states)
    outside = repeated = short = np.zeros(len(variables), bool)
    for slot, column in enumerate(columns):
        outside = outside | (column < 0) | (column >= size)
        short = short | (num_states.take(column, mode="clip") > shape[slot])
        for other in columns[:slot]:
            repeated = repeated | (column == other)
    return {
        f"names a variable outside 0 to {size - 1}": outside,
        "names a variable twice": repeated,
        f"has a variable with more states than its table of shape {list(shape)} has entries for": short,
    }


def check_labels(graph: FactorGraph, labels: Any, name: str) -> Any:
    """The labels as an array with one integer for each variable, none of them past its variable's last state."""
    labels = as_array(labels)
    if labels.shape != graph.num_states.shape or not jnp.issubdtype(labels.dtype, jnp.integer):
        raise InputError(f"{name} must be integers of shape {list(graph.num_states.shape)}, not {_describe(labels)}")
    if is_concrete(labels, graph.num_states):
        states, sizes = np.asarray(labels), np.asarray(graph.num_states)
        if (wrong := np.flatnonzero(states >= sizes)).size:
            v = wrong[0]
            raise InputError(f"{name}: variable {v} has the states 0 to {sizes[v] - 1}, so it cannot be {states[v]}")
    return labels


def _describe(array: Any) -> str:
    return f"{array.dtype} of shape {list(array.shape)}"


def float_type(graph: FactorGraph) -> np.dtype:
    """The precision of the results: that of the tables, and at least float32."""
    tables = [group.log_potentials for group in graph.factors]
    return jnp.promote_types(jnp.result_type(float, *tables), jnp.float32)


def condition(graph: FactorGraph, evidence: Int[ArrayLike, " variables"]) -> FactorGraph:
    """The graph with only those labellings that agree with the evidence, in which a negative entry is unobserved.

    Its log Z is the first graph's plus log p(evidence), and so `-inf` if the evidence is impossible. It has one more
    group of factors, the last, and the same plans fit it.

    >>> from jcrf import graph
    >>> g = graph.from_chain(jnp.zeros((2, 2)), jnp.log(jnp.array([[3.0, 1.0], [1.0, 3.0]])))
    >>> print(graph.exact(graph.condition(g, [0, -1])).marginals[1].round(2))
    [0.75 0.25]
    """
    evidence = jnp.asarray(check_labels(check(graph), evidence, "evidence"))[:, None]
    agrees = (evidence < 0) | (evidence == jnp.arange(graph.max_states))
    tables = jnp.where(evidence >= graph.num_states[:, None], jnp.nan, jnp.where(agrees, 0.0, -jnp.inf))
    observed = Factors(np.arange(len(evidence))[:, None], tables.astype(float_type(graph)))
    return replace(graph, factors=(*graph.factors, observed))


def entries(group: Factors, labels: Int[Array, " variables"]) -> Float[Array, " factors"]:
    """Each factor's log-potential at these labels, or 0 if it is masked."""
    variables, tables, mask = group
    values = tables[jnp.arange(len(variables)) % max(len(tables), 1), *labels[variables].T]
    return values if mask is None else jnp.where(mask, values, 0)
