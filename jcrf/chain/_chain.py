"""The `Chain` of log-potentials, the checks on its shapes, and the two ways to forbid labels."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool

from jcrf._errors import InputError


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Chain:
    """Log-potentials of a distribution over label sequences, p(y) = exp(score(y)) / Z, where

        score(y) = start[y_0] + sum_t emissions[t, y_t] + end[y_last]
                   + sum_t (transitions + step_transitions[t])[y_t, y_t+1].

    Attributes:
        emissions: `[..., T, K]`.
        transitions: `[..., K, K]`, as `[previous, next]`.
        start, end: `[..., K]`, for the first and the last kept position.
        mask: `[..., T]`, boolean or 0/1. A position where it is false is deleted, and its neighbours become adjacent.
        step_transitions: `[..., T-1, K, K]`; entry t is the step into position t+1.
        sequence_ids: `[..., T]`, integers, for rows that hold several sequences end to end. A new sequence begins where
            the id differs from that of the previous kept position. No transition crosses there, and `start` and `end`
            apply to each sequence. So a row's score, log Z and log-probability are the sums of its sequences'.

    Batch axes broadcast, and `-inf` forbids. A `Chain` is a pytree whose constructor checks nothing, so it can hold
    `vmap`'s axes or gradients too; `dataclasses.replace` gives a changed copy.
    """

    emissions: Any
    transitions: Any
    _: KW_ONLY
    start: Any = None
    end: Any = None
    mask: Any = None
    step_transitions: Any = None
    sequence_ids: Any = None


Argument = tuple[Array, tuple[int, ...]]
"""An array, and the axes that it must end in. The axes before those are its batch axes."""

Method = Literal["sequential", "parallel", "native"]
"""The first two run the same sequential scan, in pure JAX. `native` is the compiled kernel, for a CPU."""


def check_method(method: str) -> None:
    if method not in get_args(Method):
        raise InputError(f"method is {method!r}, but must be 'sequential', 'parallel' or 'native'")


def sizes(chain: Chain) -> tuple[int, int]:
    """The number of positions and of labels."""
    if not isinstance(chain, Chain):
        raise TypeError(f"expected a jcrf.chain.Chain, not {type(chain).__name__}")
    shape = jnp.asarray(chain.emissions).shape
    if len(shape) < 2 or shape[-1] == 0:
        raise InputError(f"emissions has shape {shape}, but needs (..., positions, labels), with at least one label")
    return shape[-2], shape[-1]


def arguments(chain: Chain) -> dict[str, Argument]:
    """The fields that the chain has, by name."""
    t, k = sizes(chain)
    if chain.transitions is None:
        raise InputError(f"transitions is None, but needs shape (..., {k}, {k}); zeros make the labels independent")
    if chain.sequence_ids is not None:
        ids = jnp.asarray(chain.sequence_ids)
        if ids.size and not jnp.issubdtype(ids.dtype, jnp.integer):
            raise InputError(f"sequence_ids has type {ids.dtype}, but must hold integers")
    cores = {
        "emissions": (t, k),
        "transitions": (k, k),
        "start": (k,),
        "end": (k,),
        "mask": (t,),
        "step_transitions": (max(t - 1, 0), k, k),
        "sequence_ids": (t,),
    }
    return {name: (jnp.asarray(x), core) for name, core in cores.items() if (x := getattr(chain, name)) is not None}


def batch_shape(named: dict[str, Argument]) -> tuple[int, ...]:
    """The shape that all the batch axes broadcast to. The first argument is the one that set the sizes."""
    first, (reference, _) = next(iter(named.items()))
    batches: dict[str, tuple[int, ...]] = {}
    for name, (array, core) in named.items():
        rank = array.ndim - len(core)
        if rank < 0 or array.shape[rank:] != core:
            needed = ", ".join(["...", *map(str, core)])
            raise InputError(f"{name} has shape {array.shape}, but {first} of shape {reference.shape} needs ({needed})")
        batch = array.shape[:rank]
        for other, theirs in batches.items():
            if any(m != n and 1 not in (m, n) for m, n in zip(batch[::-1], theirs[::-1], strict=False)):
                raise InputError(
                    f"{name} has shape {array.shape} and {other} has shape {named[other][0].shape}: "
                    f"their batch axes, {batch} and {theirs}, do not broadcast"
                )
        batches[name] = batch
    return np.broadcast_shapes(*batches.values())


def _flags(name: str, flags: Any) -> Array:
    if hasattr(flags, "_fields"):
        raise InputError(
            f"{name} must be one array; unpack a scheme's three, as in constrain(c, *schemes.allowed(...))"
        )
    is_concrete = isinstance(flags, np.ndarray | jax.Array) and not isinstance(flags, jax.core.Tracer)
    if is_concrete and flags.dtype != bool and not np.isin(flags, (0, 1)).all():
        raise InputError(f"{name} must be booleans or 0/1; add scores such as -inf to the chain's own")
    return jnp.asarray(flags)


def restrict(chain: Chain, allowed: Bool[ArrayLike, "*batch time label"]) -> Chain:
    """The chain conditioned on each label being in its position's allowed set.

    The log-likelihood of a set of labels at each position is `log_partition(restrict(c, allowed)) - log_partition(c)`.

    >>> restrict(Chain(jnp.zeros((1, 2)), jnp.zeros((2, 2))), jnp.array([[True, False]])).emissions.tolist()
    [[0.0, -inf]]
    """
    allowed = _flags("allowed", allowed)
    batch_shape(arguments(chain) | {"allowed": (allowed, sizes(chain))})
    return replace(chain, emissions=jnp.where(allowed > 0, jnp.asarray(chain.emissions), -jnp.inf))


def constrain(
    chain: Chain,
    transitions: Bool[ArrayLike, "*batch label label"] | None = None,
    start: Bool[ArrayLike, "*batch label"] | None = None,
    end: Bool[ArrayLike, "*batch label"] | None = None,
) -> Chain:
    """The chain without the transitions, first labels and last labels that are false here.

    For a tag scheme, call `constrain(c, *schemes.allowed(label_names, scheme))`, before a loss or before decoding.

    >>> constrain(Chain(jnp.zeros((3, 2)), jnp.zeros((2, 2))), start=jnp.array([True, False])).start.tolist()
    [0.0, -inf]
    """
    fields, (_, k) = arguments(chain), sizes(chain)
    changes: dict[str, Any] = {}
    for name, flags, core in (("transitions", transitions, (k, k)), ("start", start, (k,)), ("end", end, (k,))):
        if flags is not None:
            allowed = _flags(f"the allowed {name}", flags)
            batch_shape(fields | {f"the allowed {name}": (allowed, core)})
            scores = fields[name][0] if name in fields else jnp.zeros(k, fields["emissions"][0].dtype)
            changes[name] = jnp.where(allowed > 0, scores, -jnp.inf)
    return replace(chain, **changes)
