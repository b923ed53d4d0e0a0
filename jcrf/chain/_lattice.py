"""One sequence in the form that the recursions read, and the map from a batched `Chain` onto it."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array, Bool, Float, Int

from jcrf._log_space import peak
from jcrf.chain._chain import Argument, Chain, arguments, batch_shape

Result = TypeVar("Result")

STRUCTURE = ("mask", "sequence_ids")
"""The fields of a `Chain` that are not scores."""


class Position(NamedTuple):
    """What a recursion reads at one position, or, with a leading axis, at all of them."""

    emissions: Float[Array, "*time label"]
    step: Float[Array, "*time label label"] | None
    kept: Bool[Array, " *time"]
    linked: Bool[Array, " *time"]
    restarts: Bool[Array, " *time"] | None


class Lattice(NamedTuple):
    """One row, in one precision. A position is `linked` if it is kept and follows a kept one of its own sequence.

    In a packed row, a kept position `restarts` if it follows one of another sequence. The step into it scores
    `end[previous] + start[next]`, which makes the row one chain whose sequences are independent.

    `step_transitions[t]` leads into position t, and is 0 unless that is linked. `start` and `end` are 0 if nothing is
    kept. `emissions` may hold anything at a deleted position, to spare a copy; those of `positions` are 0 there.
    """

    emissions: Float[Array, "time label"]
    transitions: Float[Array, "label label"]
    start: Float[Array, " label"]
    end: Float[Array, " label"]
    step_transitions: Float[Array, "time label label"] | None
    kept: Bool[Array, " time"]
    linked: Bool[Array, " time"]
    restarts: Bool[Array, " time"] | None

    @property
    def positions(self) -> Position:
        emissions = jnp.where(self.kept[:, None], self.emissions, 0)
        return Position(emissions, self.step_transitions, self.kept, self.linked, self.restarts)

    @property
    def origin(self) -> Float[Array, " label"]:
        """The scores before the first position: every path sets out from label 0, with score 0."""
        return jnp.full_like(self.start, -jnp.inf).at[0].set(0)

    def moves(self, at: Position) -> Float[Array, "label label"]:
        """Scores `[previous, next]` of the step into a position.

        They are `start` into the first, and the identity into a deleted one, so a recursion needs no special cases.
        """
        transitions = self.transitions if at.step is None else self.transitions + at.step
        identity = jnp.where(jnp.eye(len(self.start), dtype=bool), 0, -jnp.inf)
        entering = self.start + self.ending_before(at)[:, None]
        return jnp.where(at.linked, transitions, jnp.where(at.kept, entering, identity))

    def moves_into(self, label: Array, at: Position) -> Float[Array, " label"]:
        """One column of `moves`, without the cost of the others."""
        transitions = self.transitions.T[label] if at.step is None else self.transitions.T[label] + at.step[:, label]
        identity = jnp.where(jnp.arange(len(self.start)) == label, 0, -jnp.inf)
        entering = self.start[label] + self.ending_before(at)
        return jnp.where(at.linked, transitions, jnp.where(at.kept, entering, identity))

    def ending_before(self, at: Position) -> Float[Array, " label"]:
        """`end` if another sequence of the row ends before this position, and otherwise 0."""
        return jnp.zeros(1, self.end.dtype) if at.restarts is None else jnp.where(at.restarts, self.end, 0)

    def sum_over_firsts(self, values: Float[Array, "time label"]) -> Float[Array, " label"]:
        """The sum over each sequence's first position."""
        return jnp.where((self.kept & ~self.linked)[:, None], values, 0).sum(0)

    def sum_before_restarts(self, values: Float[Array, "time label"]) -> Float[Array, " label"] | float:
        """The sum over the positions just before a restart, kept or not."""
        return 0.0 if self.restarts is None else jnp.where(jnp.roll(self.restarts, -1)[:, None], values, 0).sum(0)


def latest_kept(values: Int[Array, " time"], kept: Bool[Array, " time"]) -> Int[Array, " time"]:
    """The values, with each deleted position repeating the kept one before it."""
    if len(values) == 0:
        return values
    latest = lax.cummax(jnp.where(kept, jnp.arange(len(kept)), 0))
    return values.at[latest].get(mode="promise_in_bounds", wrap_negative_indices=False)


def to_lattice(fields: dict[str, Array]) -> Lattice:
    """The lattice of one row, from the fields of its `Chain`."""
    length, num_labels = fields["emissions"].shape
    dtype = jnp.result_type(jnp.float32, *(x for name, x in fields.items() if name not in STRUCTURE))
    scores = {name: x.astype(dtype) for name, x in fields.items() if name not in STRUCTURE}
    # Here and in the recursions, `*_like` gives a constant the type that a loop needs under `shard_map`.
    kept = jnp.ones_like(fields["emissions"], bool, length) & (fields.get("mask", 1) != 0)
    time = jnp.arange(length)
    first = jnp.min(time, where=kept, initial=length)
    linked = kept & (time > first)
    restarts = None
    if "sequence_ids" in fields:
        ids = fields["sequence_ids"]
        restarts = linked & (ids != jnp.roll(latest_kept(ids, kept), 1))
        linked &= ~restarts
    start, end = (jnp.where(first < length, scores.get(x, jnp.zeros(num_labels, dtype)), 0) for x in ("start", "end"))
    if "mask" in fields and fields["mask"].dtype != bool:  # an additive mask, say, would be read inside out
        start = jnp.where((kept & (fields["mask"] != 1)).any(), jnp.nan, start)
    into = scores.get("step_transitions")
    if into is not None:
        into = jnp.where(linked[:, None, None], jnp.pad(into, ((min(length, 1), 0), (0, 0), (0, 0))), 0)
    return Lattice(scores["emissions"], scores["transitions"], start, end, into, kept, linked, restarts)


def broadcast_map(function: Callable[[dict[str, Array]], Result], named: dict[str, Argument]) -> Result:
    """Apply a function of one sequence over all batch axes. What the batch shares is not copied."""
    batch = batch_shape(named)

    def over(axis: int, arrays: dict[str, Array]) -> Any:
        if axis == len(batch):
            return function(arrays)
        has_axis = {name for name, x in arrays.items() if x.ndim - len(named[name][1]) == len(batch) - axis}
        mapped = {name: x for name, x in arrays.items() if name in has_axis and len(x) != 1}
        shared = {name: x[0] if name in has_axis else x for name, x in arrays.items() if name not in mapped}
        if not mapped:
            return jax.tree.map(lambda x: x[None], over(axis + 1, shared))
        return jax.vmap(lambda each: over(axis + 1, shared | each))(mapped)

    arrays = {name: array for name, (array, _) in named.items()}
    shardings = [jax.typeof(array).sharding for array in arrays.values()]
    if not any(sharding.mesh.explicit_axes for sharding in shardings):
        return over(0, arrays)
    # Under explicit sharding each gather inside would need an annotation. Leave those to XLA, and state the result's.
    specs = [
        sharding.update(spec=PartitionSpec(*sharding.spec[: len(batch)]))
        for sharding, (array, core) in zip(shardings, named.values(), strict=True)
        if sharding.mesh.explicit_axes and array.shape == batch + core
    ]
    mesh = next(sharding.mesh for sharding in shardings if sharding.mesh.explicit_axes)
    result = next((each for each in specs if any(each.spec)), NamedSharding(mesh, PartitionSpec()))
    return jax.sharding.auto_axes(lambda arrays: over(0, arrays), axes=mesh.explicit_axes, out_sharding=result)(arrays)


def each_sequence(function: Callable[..., Result], chain: Chain, **others: Argument) -> Result:
    """Check the shapes, and call `function(lattice, *others)` for each sequence of the batch."""
    fields = arguments(chain)
    return broadcast_map(
        lambda one: function(to_lattice({name: one[name] for name in fields}), *(one[name] for name in others)),
        fields | others,
    )


@jax.custom_batching.custom_vmap
def anywhere(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """Whether the flag is set for any sequence of the batch.

    Under `vmap`, a `cond` on a batched flag runs both of its branches. On this one it runs only one.
    """
    return flag


@anywhere.def_vmap
def _anywhere_in_batch(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return anywhere(flags.any()), False


def prune(lattice: Lattice) -> Lattice:
    """Forbid every label that lies on no valid path, which leaves the distribution as it is."""

    def arrive(reached: Array, at: Position) -> tuple[Array, Array]:
        reached = (reached[:, None] & (lattice.moves(at) != -jnp.inf)).any(0) & (at.emissions != -jnp.inf)
        return reached, reached

    def leave(continued: Array, at: Position) -> tuple[Array, Array]:
        return ((lattice.moves(at) != -jnp.inf) & continued & (at.emissions != -jnp.inf)).any(1), continued

    _, reached = lax.scan(arrive, lattice.origin == 0, lattice.positions)
    _, continued = lax.scan(leave, lattice.end != -jnp.inf, lattice.positions, reverse=True)
    return lattice._replace(emissions=jnp.where(reached & continued, lattice.positions.emissions, -jnp.inf))


def center(lattice: Lattice) -> tuple[Lattice, Float[Array, " time"]]:
    """Subtract each position's best emission, so that large scores do not cancel; return those shifts too.

    Pruning comes first: a huge emission on a label that no path can use would round the usable ones away.
    """
    lattice = prune(lattice)
    shifts = peak(lattice.emissions)
    return lattice._replace(emissions=lattice.emissions - shifts), shifts[:, 0]
