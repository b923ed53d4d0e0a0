"""Groups of factors on two or more variables, as the methods read them: with full tables, or as Potts factors.

Both have a table for each factor, and say which entry a labelling selects. A Potts factor's has two entries, for labels
that differ and for labels that agree, so nothing of size K x K exists.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


class TableCliques(NamedTuple):
    """The mask is boolean, and nothing under it is NaN or out of range."""

    variables: Int[Array, "factors arity"]
    log_potentials: Float[Array, "factors_or_1 *states"]
    mask: Bool[Array, " factors"] | None

    def selected(self, labels: Int[Array, " variables"]) -> list[Array]:
        """The entry that these labels select in each factor's table."""
        return list(labels[self.variables].T)

    def given_others(self, labels: Int[Array, " variables"], slot: int, max_states: int) -> Array:
        """`[F, K]`: the log-potential of each state of this slot's variable, with the others at their labels."""
        others = self.selected(labels)
        del others[slot]
        return jnp.moveaxis(self.log_potentials, 1 + slot, -1)[_rows(self), *others]

    def product(self, rows: list[Float[Array, "factors states"]]) -> Array:
        """The probability of each entry, if the slots are independent and have these distributions."""
        return functools.reduce(jnp.multiply, self._spread(rows))

    def expectation(self, tables: Array, rows: list[Float[Array, "factors states"]], slot: int) -> Array:
        """`[F, K]`: the expected entry of these tables given each state of one slot, if the others are independent."""
        others = self._spread(rows)
        del others[slot]
        axes = tuple(1 + other for other in range(len(rows)) if other != slot)
        return (functools.reduce(jnp.multiply, others) * tables).sum(axes)

    def _spread(self, rows: list[Array]) -> list[Array]:
        """Each slot's rows, shaped to broadcast along its axis of the tables."""
        spread = []
        for slot, states in enumerate(self.log_potentials.shape[1:]):
            other_axes = [1 + other for other in range(len(rows)) if other != slot]
            spread.append(jnp.expand_dims(rows[slot][:, :states], other_axes))
        return spread


class PottsCliques(NamedTuple):
    """Each table is (0, weight). The methods are those of `TableCliques`."""

    variables: Int[Array, "factors 2"]
    log_potentials: Float[Array, "factors_or_1 2"]
    mask: Bool[Array, " factors"] | None

    def selected(self, labels: Int[Array, " variables"]) -> list[Array]:
        first, second = labels[self.variables].T
        return [(first == second).astype(jnp.int32)]

    def given_others(self, labels: Int[Array, " variables"], slot: int, max_states: int) -> Array:
        other = labels[self.variables[:, 1 - slot]]
        return jnp.where(other[:, None] == jnp.arange(max_states), self.log_potentials[:, 1:], 0)

    def product(self, rows: list[Float[Array, "factors states"]]) -> Array:
        first, second = rows
        agree = (first * second).sum(1)
        return jnp.stack([first.sum(1) * second.sum(1) - agree, agree], axis=1)

    def expectation(self, tables: Array, rows: list[Float[Array, "factors states"]], slot: int) -> Array:
        return tables[:, 1:] * rows[1 - slot]


Cliques = TableCliques | PottsCliques


def entries(group: Cliques, labels: Int[Array, " variables"]) -> Float[Array, " factors"]:
    """Each factor's log-potential at these labels, or 0 if it is masked."""
    values = group.log_potentials[_rows(group), *group.selected(labels)]
    return values if group.mask is None else jnp.where(group.mask, values, 0)


def _rows(group: Cliques) -> Int[Array, " factors"]:
    """Which table each factor has: its own, or the one that all share."""
    return jnp.arange(len(group.variables)) % len(group.log_potentials)
