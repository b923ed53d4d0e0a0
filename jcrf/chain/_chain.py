"""The `Chain` of log-potentials, the checks on its shapes, and the two ways to forbid labels."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Shaped

from jcrf._arrays import AnyArray, is_concrete
from jcrf._errors import InputError
from jcrf.chain._sparse import SparseTransitions


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Chain:
    """Log-potentials of a distribution over label sequences, p(y) = exp(score(y)) / Z, where

        score(y) = start[y_0] + sum_t emissions[t, y_t] + end[y_last]
                   + sum_t (transitions + step_transitions[t])[y_t, y_t+1].

    Attributes:
        emissions: `[..., T, K]`.
        transitions: `[..., K, K]`, as `[previous, next]`; or `SparseTransitions`.
        start, end: `[..., K]`, for the first and the last kept position.
        mask: `[..., T]`, boolean or 0/1. A position where it is false is deleted, and its neighbours become adjacent.
        step_transitions: `[..., T-1, K, K]`; entry t is the step into position t+1.
        sequence_ids: `[..., T]`, integers, for rows that hold several sequences end to end. A new sequence begins where
            the id differs from that of the previous kept position. No transition crosses there, and `start` and `end`
            apply to each sequence. So a row's score, log Z and log-probability are the sums of its sequences'.

    Batch axes broadcast, and `-inf` forbids. A `Chain` is a pytree whose constructor checks no shape, so it can hold
    `vmap`'s axes or gradients too; `dataclasses.replace` gives a changed copy.
    """

    emissions: Float[AnyArray, "*batch time label"]
    transitions: Float[AnyArray, "*batch label label"] | SparseTransitions
    _: KW_ONLY
    start: Float[AnyArray, "*batch label"] | None = None
    end: Float[AnyArray, "*batch label"] | None = None
    mask: Shaped[ArrayLike, "*batch time"] | None = None
    step_transitions: Float[AnyArray, "*batch time-1 label label"] | None = None
    sequence_ids: Int[ArrayLike, "*batch time"] | None = None

    def __post_init__(self) -> None:
        if hasattr(self.transitions, "tocoo"):  # here, because `jit` would refuse it before any function could say why
            raise InputError(
                "transitions is a SciPy sparse matrix; with m = matrix.tocoo(), "
                "give SparseTransitions(m.row, m.col, m.data, m.shape[0]), whose scores are logarithms"
            )


Argument = tuple[Array, tuple[int, ...]]
"""An array, and the axes that it must end in. The axes before those are its batch axes."""

Method = Literal["sequential", "native"]
"""`sequential` is a scan in pure JAX. `native` is the compiled kernel, for a CPU."""


def check_method(method: str) -> None:
    if method not in get_args(Method):
        raise InputError(f"method is {method!r}, but must be 'sequential' or 'native'")


def sizes(chain: Chain) -> tuple[int, int]:
    """The number of positions and of labels."""
    if not isinstance(chain, Chain):
        given = "an array" if isinstance(chain, jax.Array) else type(chain).__name__
        raise TypeError(f"expected a jcrf.chain.Chain, not {given}")
    shape = jnp.asarray(chain.emissions).shape
    if len(shape) < 2 or shape[-1] == 0:
        raise InputError(f"emissions has shape {shape}, but needs (..., positions, labels), with at least one label")
    return shape[-2], shape[-1]


def arguments(chain: Chain) -> dict[str, Argument]:
    """The fields that the chain has, by name. Sparse transitions give their scores, and `previous` and `next`."""
    length, k = sizes(chain)
    named: dict[str, Argument] = {"emissions": (jnp.asarray(chain.emissions), (length, k))}
    named |= _transition_arguments(chain, k)
    if chain.sequence_ids is not None:
        ids = jnp.asarray(chain.sequence_ids)
        if ids.size and not jnp.issubdtype(ids.dtype, jnp.integer):
            raise InputError(f"sequence_ids has type {ids.dtype}, but must hold integers")
    optional = {
        "start": (chain.start, (k,)),
        "end": (chain.end, (k,)),
        "mask": (chain.mask, (length,)),
        "step_transitions": (chain.step_transitions, (0 if length == 0 else length - 1, k, k)),
        "sequence_ids": (chain.sequence_ids, (length,)),
    }
    return named | {name: (jnp.asarray(array), core) for name, (array, core) in optional.items() if array is not None}


def _transition_arguments(chain: Chain, k: int) -> dict[str, Argument]:
    transitions = chain.transitions
    if transitions is None:
        raise InputError(f"transitions is None, but needs shape (..., {k}, {k}); zeros make the labels independent")
    if not isinstance(transitions, SparseTransitions):
        return {"transitions": (jnp.asarray(transitions), (k, k))}
    if transitions.num_labels != k:
        raise InputError(f"transitions.num_labels is {transitions.num_labels}, but the emissions have {k} labels")
    if chain.step_transitions is not None:  # which hold a table for each position already
        return {"transitions": (transitions.to_dense(), (k, k))}
    previous, next, scores = transitions.arrays()
    core = scores.shape[-1:]
    return {"transitions": (scores, core), "previous": (previous, core), "next": (next, core)}


def with_dense_transitions(chain: Chain) -> Chain:
    """The equal chain with a table of transitions, for a function whose other arrays are `[K, K]` in any case."""
    if not isinstance(chain.transitions, SparseTransitions):
        return chain
    batch_shape(arguments(chain))
    return replace(chain, transitions=chain.transitions.to_dense())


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
            aligned = zip(reversed(batch), reversed(theirs), strict=False)
            if any(m != n and 1 not in (m, n) for m, n in aligned):
                raise InputError(
                    f"{name} has shape {array.shape} and {other} has shape {named[other][0].shape}: "
                    f"their batch axes, {batch} and {theirs}, do not broadcast"
                )
        batches[name] = batch
    return jnp.broadcast_shapes(*batches.values())


def _flags(name: str, flags: ArrayLike) -> Array:
    if hasattr(flags, "_fields"):
        raise InputError(
            f"{name} must be one array; unpack a scheme's three, as in constrain(c, *schemes.allowed(...))"
        )
    if (
        isinstance(flags, np.ndarray | jax.Array)
        and is_concrete(flags)
        and flags.dtype != bool
        and not np.isin(flags, (0, 1)).all()
    ):
        raise InputError(f"{name} must be booleans or 0/1; add scores such as -inf to the chain's own")
    return jnp.asarray(flags)


def restrict(chain: Chain, allowed: Bool[ArrayLike, "*batch time label"]) -> Chain:
    """The chain conditioned on each label being in its position's allowed set.

    The log-likelihood of a set of labels at each position is `log_partition(restrict(c, allowed)) - log_partition(c)`.

    Args:
        chain: The log-potentials.
        allowed: True for the labels that each position may have.

    Returns:
        The chain with `-inf` as the emission of each other label.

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

    Args:
        chain: The log-potentials.
        transitions: True for the allowed steps, as `[previous, next]`.
        start: True for the allowed first labels.
        end: True for the allowed last labels.

    Returns:
        The chain with `-inf` in their place.

    >>> constrain(Chain(jnp.zeros((3, 2)), jnp.zeros((2, 2))), start=jnp.array([True, False])).start.tolist()
    [0.0, -inf]
    """
    fields = arguments(chain)
    _, k = sizes(chain)

    def allowed(name: str, flags: ArrayLike, core: tuple[int, ...]) -> Array:
        checked = _flags(f"the allowed {name}", flags)
        batch_shape(fields | {f"the allowed {name}": (checked, core)})
        return checked > 0

    def constrained(name: str, flags: ArrayLike, core: tuple[int, ...]) -> Array:
        scores = fields[name][0] if name in fields else jnp.zeros(k, fields["emissions"][0].dtype)
        return jnp.where(allowed(name, flags, core), scores, -jnp.inf)

    if transitions is not None and isinstance(chain.transitions, SparseTransitions):
        previous, next, scores = chain.transitions.arrays()
        look_up = jnp.vectorize(lambda table, rows, columns: table[rows, columns], signature="(k,k),(e),(e)->(e)")
        kept = look_up(allowed("transitions", transitions, (k, k)), previous, next)
        chain = replace(chain, transitions=chain.transitions.with_scores(jnp.where(kept, scores, -jnp.inf)))
    elif transitions is not None:
        chain = replace(chain, transitions=constrained("transitions", transitions, (k, k)))
    if start is not None:
        chain = replace(chain, start=constrained("start", start, (k,)))
    if end is not None:
        chain = replace(chain, end=constrained("end", end, (k,)))
    return chain
