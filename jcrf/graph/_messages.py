"""One group's messages from factors to variables.

Here the factors lie along the last axis, which is the one that XLA vectorises: a message is `[K, F]` and the tables are
`[K1, ..., Kn, F or 1]`.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jcrf._log_space import finite, log, logsumexp

Messages = list[Array]  # one for each slot of the group

_SAFE_RANGE = 40.0  # exp(-40) and its square, which second derivatives need, are normal numbers in float32
_FEW_STATES = 4


def add_up(tables: Array, incoming: Messages, without: int | None = None) -> Array:
    """The tables plus the messages from all slots but one."""
    slots = range(len(incoming))
    spread = [jnp.expand_dims(incoming[slot], [axis for axis in slots if axis != slot]) for slot in slots]
    return sum((message for slot, message in enumerate(spread) if slot != without), tables)


def in_log_space(tables: Array, incoming: Messages, reduce: Callable = logsumexp) -> Messages:
    """m_i(y_i) = log sum over the other variables of exp(table + their messages); or the same with max."""
    slots = range(len(incoming))
    return [reduce(add_up(tables, incoming, slot), tuple(axis for axis in slots if axis != slot)) for slot in slots]


def sum_product(tables: Array) -> Callable[[Messages], Messages]:
    """`in_log_space` for these tables, up to a constant in each message, but without a logarithm for each entry.

    Each sum holds a term in which all the incoming messages are at their peak. So if no table spans more than the safe
    range, no sum underflows, whatever the messages are. Otherwise, `-inf` included, it falls back.
    """
    constant = jax.lax.stop_gradient(tables)
    highest = finite(constant.max(tuple(range(tables.ndim - 1))))
    safe = jnp.all(constant - highest > -_SAFE_RANGE)
    potentials = jnp.exp(tables - highest)
    return lambda incoming: jax.lax.cond(
        safe, lambda: _by_products(potentials, incoming), lambda: in_log_space(tables, incoming)
    )


def _by_products(potentials: Array, incoming: Messages) -> Messages:
    factor = len(incoming)
    weights = [jnp.exp(without_peak(message)) for message in incoming]
    outgoing = []
    for slot in range(factor):
        others = [other for other in range(factor) if other != slot]
        if potentials.shape[-1] == 1:  # one matrix product serves all the factors
            operands = [part for other in others for part in (weights[other], [other, factor])]
            total = jnp.einsum(potentials[..., 0], list(range(factor)), *operands, [slot, factor], precision="highest")
        else:
            total = potentials
            for other in reversed(others):
                spread = jnp.expand_dims(weights[other], [axis for axis in range(total.ndim - 1) if axis != other])
                total = _fold(jnp.add, total * spread, other)
        outgoing.append(log(total))
    return outgoing


def without_peak(message: Array) -> Array:
    """The message, with 0 as each factor's largest entry.

    The peak is differentiated too. Otherwise a constant stays in the tangent, and each loop of the graph multiplies it
    until it rounds the rest away.
    """
    return message - finite(_fold(jnp.maximum, message, 0))


def _fold(operation: Any, x: Array, axis: int) -> Array:
    # XLA fuses a few elementwise operations with their neighbours, which on the CPU it does not do for a reduction.
    if x.shape[axis] <= _FEW_STATES:
        return functools.reduce(operation, jnp.unstack(x, axis=axis))
    return operation.reduce(x, axis)
