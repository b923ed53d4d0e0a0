"""The form in which every method reads a graph, and the result that every method returns."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jcrf._arrays import AnyArray
from jcrf.graph._cliques import Cliques, PottsCliques, TableCliques, entries
from jcrf.graph._factor_graph import FactorGraph, Group, Potts, check, check_labels, faults, float_type, table_shape

_Operands = tuple[Array, list[Array], list[Array]]


class Result(NamedTuple):
    """What inference found. If it found that no labelling is allowed, log Z is `-inf` and the marginals are 0.

    Attributes:
        log_partition: log Z or the method's estimate, whose gradient is the marginals. `None` from Gibbs sampling.
        log_marginals: `[V, K]`, `-inf` past a variable's last state. See also `marginals` and `labels`.
        factor_marginals: `[F, K1, ..., Kn]` for each group of factors; 0 for a masked factor. For a `Potts` group it
            is `[F]`, the probability that the two labels are equal.
        converged: whether the residual is within the tolerance.
        iterations: how many were run.
        residual: how far the method is from converging, by its own measure.
    """

    log_partition: Float[Array, ""]
    log_marginals: Float[Array, "variables states"]
    factor_marginals: tuple[Float[Array, "factors *states"], ...]
    converged: Bool[Array, ""]
    iterations: Int[Array, ""]
    residual: Float[Array, ""]

    @property
    def marginals(self) -> Float[Array, "variables states"]:
        """p(y_v = k)."""
        return jnp.exp(self.log_marginals)

    @property
    def labels(self) -> Int[Array, " variables"]:
        """Each variable's likeliest state, or -1 if it has none. Together they may be a forbidden labelling."""
        return jnp.where(self.log_marginals.max(-1) > -jnp.inf, self.log_marginals.argmax(-1), -1)


class Terms(NamedTuple):
    """A graph's score as one table for each variable, plus the factors on two or more variables."""

    unary: Float[Array, "variables states"]  # -inf past a variable's last state
    cliques: tuple[Cliques, ...]
    valid: Bool[Array, ""]  # false if a traced index is wrong, or a log-potential is NaN or +inf


def is_clique(group: Group) -> bool:
    """Whether this group is one of `Terms.cliques`."""
    return group.variables.shape[0] > 0 and group.variables.shape[1] > 1


def to_terms(graph: FactorGraph) -> Terms:
    """Add up the factors on single variables, and clear what lies under the masks."""
    num_states = jnp.asarray(graph.num_states)
    dtype = float_type(graph)
    unary = jnp.zeros((len(num_states), graph.max_states), dtype)
    valid = jnp.all((num_states >= 1) & (num_states <= graph.max_states))
    cliques: list[Cliques] = []
    for group in graph.factors:
        if not len(group.variables):
            continue
        variables = jnp.asarray(group.variables, jnp.int32)
        tables = jnp.asarray(group.weights if isinstance(group, Potts) else group.log_potentials, dtype)
        mask = None
        if group.mask is not None:
            mask = jnp.asarray(group.mask, bool)
            valid &= jnp.all(mask == group.mask)
            variables = jnp.where(mask[:, None], variables, 0)
            tables = masked(tables, mask if len(tables) > 1 else mask.any(keepdims=True))
        for fault in faults(variables, table_shape(group, graph.max_states), num_states).values():
            valid &= ~jnp.any(masked(fault, mask))
        valid &= jnp.all(tables < jnp.inf)
        if isinstance(group, Potts):
            cliques.append(PottsCliques(variables, jnp.stack([jnp.zeros_like(tables), tables], axis=1), mask))
        elif is_clique(group):
            cliques.append(TableCliques(variables, tables, mask))
        else:
            unary = add_rows(unary, variables[:, 0], masked(tables, mask))
    unary = jnp.where(jnp.arange(graph.max_states) < num_states[:, None], unary, -jnp.inf)
    return Terms(unary, tuple(cliques), valid)


def to_result(
    graph: FactorGraph,
    terms: Terms,
    log_partition: Float[Array, ""],
    log_marginals: Float[Array, "variables states"],
    clique_marginals: Sequence[Array],
    report: tuple[ArrayLike, ArrayLike, ArrayLike],
) -> Result:
    """Give each of the graph's own groups its marginals. The report is (converged, iterations, residual)."""
    log_marginals = jnp.where(terms.valid, log_marginals, jnp.nan)
    remaining = iter(clique_marginals)
    factor_marginals = []
    for group in graph.factors:
        variables, tables, mask = group
        if is_clique(group):
            marginals = next(remaining)[:, 1] if isinstance(group, Potts) else next(remaining)
        elif len(variables):
            marginals = jnp.exp(log_marginals[variables[:, 0], : tables.shape[1]])
        else:
            marginals = jnp.zeros((0, *tables.shape[1:]), log_marginals.dtype)
        factor_marginals.append(jnp.where(terms.valid, masked(marginals, mask), jnp.nan))
    converged, iterations, residual = report
    return Result(
        jnp.where(terms.valid, log_partition, jnp.nan),
        log_marginals,
        tuple(factor_marginals),
        terms.valid & converged,
        jnp.asarray(iterations, jnp.int32),
        jnp.asarray(residual, log_marginals.dtype),
    )


def with_gradient(value: Array, terms: Terms, marginals: Array, clique_marginals: Sequence[Array]) -> Array:
    """The value, with these marginals as its gradient in the log-potentials, so that autodiff enters no loop."""
    tables = [terms.unary, *(group.log_potentials for group in terms.cliques)]
    kept = [masked(part, group.mask) for part, group in zip(clique_marginals, terms.cliques, strict=True)]
    return _with_gradient(jax.lax.stop_gradient(value), tables, [marginals, *kept])


@jax.custom_jvp
def _with_gradient(value: Array, tables: list[Array], marginals: list[Array]) -> Array:
    return value


@_with_gradient.defjvp
def _with_gradient_jvp(primals: _Operands, tangents: _Operands) -> tuple[Array, Array]:
    changes = [jnp.sum(marginal * change) for marginal, change in zip(primals[2], tangents[1], strict=True)]
    return _with_gradient(*primals), sum(changes[1:], changes[0])


def score(graph: FactorGraph, labels: Int[ArrayLike, " variables"]) -> Float[Array, ""]:
    """The unnormalised log-probability of one labelling.

    Args:
        graph: Any factor graph.
        labels: One state for each variable.

    Returns:
        The sum of its log-potentials; NaN if a label is negative.

    >>> from jcrf import graph
    >>> g = graph.FactorGraph([2, 2], [graph.Factors([[0, 1]], [[[0.0, 1.0], [2.0, 3.0]]])])
    >>> float(score(g, [1, 0]))
    2.0
    """
    return _score(graph, check_labels(check(graph), labels, "labels"))


@jax.jit
def _score(graph: FactorGraph, labels: Array) -> Array:
    terms = to_terms(graph)
    in_range = jnp.all((labels >= 0) & (labels < graph.num_states))
    return jnp.where(terms.valid & in_range, total_score(terms, labels), jnp.nan)


@jax.jit
def score_difference(graph: FactorGraph, labels: Array, others: Array) -> Float[Array, ""]:
    """score(labels) - score(others), factor by factor, as on a large graph the two sums cancel."""
    terms = to_terms(graph)
    variables = jnp.arange(len(labels))
    unary = terms.unary[variables, labels] - terms.unary[variables, others]
    cliques = [(entries(group, labels) - entries(group, others)).sum() for group in terms.cliques]
    return sum(cliques, unary.sum())


def total_score(terms: Terms, labels: Int[Array, " variables"]) -> Float[Array, ""]:
    """The score of labels that are in range."""
    unary = jnp.take_along_axis(terms.unary, labels[:, None], axis=1)
    return sum((entries(group, labels).sum() for group in terms.cliques), unary.sum())


def to_decoded(terms: Terms, labels: Int[Array, " variables"]) -> tuple[Array, Array]:
    """The labels and their score; -1 in place of labels that are forbidden."""
    total = jnp.where(terms.valid, total_score(terms, labels), jnp.nan)
    return jnp.where(total > -jnp.inf, labels, -1), jnp.where(total == -jnp.inf, -jnp.inf, total)


def masked(values: AnyArray, mask: AnyArray | None) -> Array:
    """The values, with zeros in the rows that the mask deletes."""
    if mask is None:
        return jnp.asarray(values)
    return jnp.where(mask.reshape(-1, *[1] * (values.ndim - 1)), values, jnp.zeros((), values.dtype))


def add_rows(totals: Float[Array, "variables states"], variables: Int[Array, " factors"], rows: Array) -> Array:
    """Add each factor's row to its variable's."""
    return totals.at[variables, : rows.shape[1]].add(rows, wrap_negative_indices=False)


def table_axes(tables: AnyArray) -> tuple[int, ...]:
    """All axes but that of the factors."""
    return tuple(range(1, tables.ndim))
