"""One group's messages from factors to variables.

Here the factors lie along the last axis, which is the one that XLA vectorises: a message is `[K, F]` and the tables are
`[K1, ..., Kn, F or 1]`, or for Potts factors `[2, F or 1]`.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jcrf._log_space import finite, log, logaddexp, logsumexp
from jcrf.graph._cliques import Cliques, PottsCliques

Messages = list[Array]  # one for each slot of the group

_SAFE_RANGE = 40.0  # exp(-40) and its square, which second derivatives need, are normal numbers in float32
_FEW_STATES = 4


class TableSender:
    """The messages of factors with full tables."""

    def __init__(self, tables: Array, max_product: bool) -> None:
        self.tables = tables
        self.max_product = max_product
        self.sizes = tables.shape[:-1]
        constant = jax.lax.stop_gradient(tables)
        highest = finite(constant.max(tuple(range(tables.ndim - 1))))
        self._is_moderate = jnp.all(constant - highest > -_SAFE_RANGE)
        self._potentials = jnp.exp(tables - highest)

    def joint(self, incoming: Messages, without: int | None = None) -> Array:
        """The tables plus the messages from all slots, or from all but one."""
        total = self.tables
        for slot, message in enumerate(incoming):
            if slot != without:
                total += jnp.expand_dims(message, _other_slots(slot, incoming))
        return total

    def messages(self, incoming: Messages) -> Messages:
        """m_i(y_i) = log sum over the other variables of exp(table + their messages); or the same with max."""
        reduce = reduction(self.max_product)
        return [reduce(self.joint(incoming, slot), _other_slots(slot, incoming)) for slot in range(len(incoming))]

    def messages_up_to_constants(self, incoming: Messages) -> Messages:
        """Sums of products, which need no exponential for each entry.

        Each sum holds a term in which all the incoming messages are at their peak. So if no table spans more than the
        safe range, no sum underflows, whatever the messages are. Otherwise, `-inf` included, it falls back.
        """
        if self.max_product:
            return self.messages(incoming)
        return jax.lax.cond(
            self._is_moderate, functools.partial(_by_products, self._potentials), self.messages, incoming
        )


class PottsSender:
    """The messages of Potts factors, in K operations each. The methods are those of `TableSender`."""

    def __init__(self, tables: Array, max_product: bool, max_states: int) -> None:
        self.weights = tables[1]
        self.max_product = max_product
        self.sizes = max_states, max_states

    def joint(self, incoming: Messages) -> Float[Array, "2 factors"]:
        first, second = incoming
        reduce = reduction(self.max_product)
        differ = reduce(first + self._over_other_states(second), 0)
        agree = reduce(first + second, 0) + self.weights
        return jnp.stack([differ, agree])

    def messages(self, incoming: Messages) -> Messages:
        combine = jnp.maximum if self.max_product else logaddexp
        return [combine(self._over_other_states(other), other + self.weights) for other in reversed(incoming)]

    def messages_up_to_constants(self, incoming: Messages) -> Messages:
        return self.messages([without_peak(message) for message in incoming])

    def _over_other_states(self, message: Array) -> Array:
        """Entry k is the log-sum-exp, or the maximum, of all the entries but k.

        That is the total less entry k. For the largest entry the difference would cancel, so it is summed afresh.
        """
        top = message.max(0)
        is_top = jnp.arange(len(message))[:, None] == message.argmax(0)
        rest = reduction(self.max_product)(jnp.where(is_top, -jnp.inf, message), 0)
        if self.max_product:
            return jnp.where(is_top, rest, top)
        shift = finite(jax.lax.stop_gradient(top))
        weights = jnp.exp(message - shift)
        return jnp.where(is_top, rest, log(jnp.where(is_top, 1, weights.sum(0) - weights)) + shift)


def sender(group: Cliques, weights: Array, max_product: bool, max_states: int) -> TableSender | PottsSender:
    """The sender for a group, with each factor's table divided by its weight."""
    tables = jnp.moveaxis(group.log_potentials, 0, -1) / weights
    if isinstance(group, PottsCliques):
        return PottsSender(tables, max_product, max_states)
    return TableSender(tables, max_product)


def reduction(max_product: bool) -> Callable[[Array, int | tuple[int, ...]], Array]:
    """What combines alternatives along some axes."""
    return jnp.max if max_product else logsumexp


def _other_slots(slot: int, incoming: Messages) -> tuple[int, ...]:
    return tuple(other for other in range(len(incoming)) if other != slot)


def _by_products(potentials: Array, incoming: Messages) -> Messages:
    factor = len(incoming)
    weights = [jnp.exp(without_peak(message)) for message in incoming]
    outgoing = []
    for slot in range(factor):
        others = _other_slots(slot, incoming)
        if potentials.shape[-1] == 1:  # one matrix product serves all the factors
            operands = [part for other in others for part in (weights[other], [other, factor])]
            total = jnp.einsum(potentials[..., 0], list(range(factor)), *operands, [slot, factor], precision="highest")
        else:
            total = potentials
            for other in reversed(others):
                spread = jnp.expand_dims(weights[other], [axis for axis in range(total.ndim - 1) if axis != other])
                total = _fold(jnp.add, jnp.sum, total * spread, other)
        outgoing.append(log(total))
    return outgoing


def without_peak(message: Array) -> Array:
    """The message, with 0 as each factor's largest entry.

    The peak is differentiated too. Otherwise a constant stays in the tangent, and each loop of the graph multiplies it
    until it rounds the rest away.
    """
    return message - finite(_fold(jnp.maximum, jnp.max, message, 0))


def _fold(
    pairwise: Callable[[Array, Array], Array], reduce: Callable[[Array, int], Array], x: Array, axis: int
) -> Array:
    # XLA fuses a few elementwise operations with their neighbours, which on the CPU it does not do for a reduction.
    if x.shape[axis] <= _FEW_STATES:
        return functools.reduce(pairwise, jnp.unstack(x, axis=axis))
    return reduce(x, axis)
