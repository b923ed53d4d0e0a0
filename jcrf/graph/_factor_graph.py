"""Factor graphs, their checks, and evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float, Int, Shaped

from jcrf._arrays import AnyArray, as_array, describe, is_concrete
from jcrf._errors import InputError


class Factors(NamedTuple):
    """A group of factors with tables of one shape, which inference updates in one vectorised step.

    Attributes:
        variables: `[F, arity]`, the distinct variables of each factor.
        log_potentials: `[F, K1, ..., Kn]`, or `[1, K1, ..., Kn]` where all F share a table. `-inf` forbids an entry.
            An axis may be longer than its variable has states; further entries, if finite or `-inf`, have no effect.
        mask: `[F]`. A factor with a false mask is deleted, whatever its variables and its table hold.
    """

    variables: Int[AnyArray, "factors arity"]
    log_potentials: Float[AnyArray, "factors_or_1 *states"]
    mask: Shaped[AnyArray, " factors"] | None = None


class Potts(NamedTuple):
    """A group of factors on pairs, each of which scores its weight where the two labels are equal, and otherwise 0.

    That is the table `weight * eye(K)`, but a factor costs K and not K x K, except in exact inference and
    `integer_program`. In a `Result`, its marginal is one number: the probability that the two labels are equal.

    Attributes:
        variables: `[F, 2]`, the two distinct variables of each factor.
        weights: `[F]`, or `[1]` where all F share a weight. One below 0 repels, and `-inf` forbids equal labels.
        mask: `[F]`, as in `Factors`.
    """

    variables: Int[AnyArray, "factors 2"]
    weights: Float[AnyArray, " factors_or_1"]
    mask: Shaped[AnyArray, " factors"] | None = None


Group = Factors | Potts


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FactorGraph:
    """The distribution p(y) = exp(sum_f log_potentials_f[y_f]) / Z, as a pytree in which only shapes are static.

    Attributes:
        num_states: `[V]`, how many states each variable has. A variable with one state and no factor is padding.
        factors: the groups of factors, each a `Factors` or a `Potts`.
        max_states: K, the length of the last axis of the marginals. Leave it out: it follows from the other two.
    """

    num_states: Int[AnyArray, " variables"]
    factors: Sequence[Group]
    max_states: int = field(default=0, metadata={"static": True})

    def __post_init__(self) -> None:
        # JAX rebuilds pytrees around leaves that are not arrays; it then passes max_states.
        if self.max_states:
            return
        if isinstance(self.factors, Group):
            raise InputError("factors must be a list of Factors, even for one group")
        num_states = as_array(self.num_states)
        factors = tuple(map(_with_arrays, self.factors))
        sizes = [size for group in factors if isinstance(group, Factors) for size in group.log_potentials.shape[1:]]
        most = int(np.asarray(num_states).max(initial=1)) if is_concrete(num_states) else 1
        object.__setattr__(self, "num_states", num_states)
        object.__setattr__(self, "factors", factors)
        object.__setattr__(self, "max_states", max([most, *sizes]))


def _with_arrays(group: Group) -> Group:
    kind = Potts if isinstance(group, Potts) else Factors
    variables, scores, mask = kind(*group)
    return kind(as_array(variables), as_array(scores), None if mask is None else as_array(mask))


def table_shape(group: Group, max_states: int) -> tuple[int, ...]:
    """The shape of one factor's full table."""
    return (max_states, max_states) if isinstance(group, Potts) else group.log_potentials.shape[1:]


def with_full_tables(graph: FactorGraph) -> FactorGraph:
    """The equal graph with no `Potts` group."""

    def expanded(group: Group) -> Factors:
        if isinstance(group, Factors):
            return group
        tables = jnp.where(jnp.eye(graph.max_states, dtype=bool), group.weights[:, None, None], 0)
        return Factors(group.variables, tables, group.mask)

    return replace(graph, factors=tuple(map(expanded, graph.factors)))


def check(graph: FactorGraph) -> FactorGraph:
    """Refuse wrong shapes, and wrong indices unless they are traced. Traced ones make the results NaN."""
    if not isinstance(graph, FactorGraph):
        raise TypeError(f"expected a jcrf.graph.FactorGraph, not {type(graph).__name__}")
    num_states = graph.num_states
    if num_states.ndim != 1 or not num_states.size or not jnp.issubdtype(num_states.dtype, jnp.integer):
        raise InputError(
            f"num_states must hold one integer for each of one or more variables, not {describe(num_states)}; "
            "for a batch of graphs use jax.vmap"
        )
    if is_concrete(num_states) and np.asarray(num_states).min() < 1:
        sizes = np.asarray(num_states)
        raise InputError(f"num_states: variable {sizes.argmin()} has {sizes.min()} states; the least is 1")
    for number, group in enumerate(graph.factors):
        check_group(group, num_states, f"factors[{number}]")
    return graph


def check_group(group: Group, num_states: AnyArray, name: str) -> None:
    """The part of `check` for one group, which messages call by this name."""
    variables, tables, mask = group
    if variables.ndim != 2 or not variables.shape[1] or not jnp.issubdtype(variables.dtype, jnp.integer):
        raise InputError(f"{name}: variables must be integers of shape [factors, arity], not {describe(variables)}")
    count, arity = variables.shape
    if isinstance(group, Potts):
        if arity != 2 or tables.shape not in ((1,), (count,)):
            raise InputError(
                f"{name}: Potts factors need variables of shape [factors, 2] and weights of shape [factors] or [1], "
                f"not {list(variables.shape)} and {list(tables.shape)}"
            )
    elif tables.ndim != arity + 1 or tables.shape[0] not in (1, count) or 0 in tables.shape[1:]:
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
    if isinstance(group, Potts) and is_concrete(tables):
        is_kept = True if mask is None else np.asarray(mask) != 0
        if ((np.asarray(tables) == np.inf) & is_kept).any():
            raise InputError(f"{name}: a Potts weight is +inf; to force equal labels, use Factors with log(eye(K))")
    variables = np.asarray(variables)
    num_states = np.asarray(num_states)
    for fault, where in faults(variables, table_shape(group, num_states.max(initial=1)), num_states).items():
        rows = np.flatnonzero(where if mask is None else where & (np.asarray(mask) != 0))
        if rows.size:
            raise InputError(f"{name}: factor {rows[0]}, on the variables {variables[rows[0]].tolist()}, {fault}")


def faults(variables: AnyArray, shape: tuple[int, ...], num_states: AnyArray) -> dict[str, AnyArray]:
    """Each way for a factor to be wrong, and which factors are. The arrays are both NumPy's or both JAX's."""
    columns = list(variables.T)
    size = len(num_states)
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


def check_labels(graph: FactorGraph, labels: ArrayLike, name: str) -> AnyArray:
    """The labels as an array with one integer for each variable, none of them past its variable's last state."""
    labels = as_array(labels)
    if labels.shape != graph.num_states.shape or not jnp.issubdtype(labels.dtype, jnp.integer):
        raise InputError(f"{name} must be integers of shape {list(graph.num_states.shape)}, not {describe(labels)}")
    if is_concrete(labels, graph.num_states):
        states = np.asarray(labels)
        sizes = np.asarray(graph.num_states)
        wrong = np.flatnonzero(states >= sizes)
        if wrong.size:
            v = wrong[0]
            raise InputError(f"{name}: variable {v} has the states 0 to {sizes[v] - 1}, so it cannot be {states[v]}")
    return labels


def float_type(graph: FactorGraph) -> np.dtype:
    """The precision of the results: that of the tables, and at least float32."""
    tables = [tables for _, tables, _ in graph.factors]
    return jnp.promote_types(jnp.result_type(float, *tables), jnp.float32)


def condition(graph: FactorGraph, evidence: Int[ArrayLike, " variables"]) -> FactorGraph:
    """The graph with only those labellings that agree with the evidence.

    Args:
        graph: Any factor graph.
        evidence: One state for each variable; negative where it is unobserved.

    Returns:
        A graph whose log Z is the first graph's plus log p(evidence), and so `-inf` if the evidence is impossible. It
        has one more group of factors, the last, and the same plans fit it.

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
