"""One sequence in the form that the recursions read, and the map from a batched `Chain` onto it, and a path's score."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array, Bool, Float, Int

from jcrf._arrays import anywhere, take
from jcrf._log_space import peak
from jcrf.chain._chain import Argument, Chain, arguments, batch_shape
from jcrf.chain._steps import AllSteps, ListedSteps, ListSide, Steps

Result = TypeVar("Result")

STRUCTURE = ("mask", "sequence_ids", "previous", "next")
"""The `arguments` of a `Chain` that are not scores."""


class Position(NamedTuple):
    """What a recursion reads at one position, or, with a leading axis, at all of them."""

    emissions: Float[Array, "*time label"]
    step: Float[Array, "*time label label"] | None
    kept: Bool[Array, " *time"]
    linked: Bool[Array, " *time"]
    restarts: Bool[Array, " *time"] | None

    @property
    def follows(self) -> Bool[Array, " *time"]:
        """Whether it is kept, and so is some earlier position of the row."""
        return self.linked if self.restarts is None else self.linked | self.restarts

    def select(self, *, linked: Array, restart: Callable[[], Array], first: Array, deleted: Array) -> Array:
        """The value for this kind of position. Only a packed row computes that for a restart."""
        if self.restarts is not None:
            first = jnp.where(self.restarts, restart(), first)
        return jnp.where(self.linked, linked, jnp.where(self.kept, first, deleted))


class Lattice(NamedTuple):
    """One row, in one precision. A position is `linked` if it is kept and follows a kept one of its own sequence.

    In a packed row, a kept position `restarts` if it follows one of another sequence. The step into it scores
    `end[previous] + start[next]`, which makes the row one chain whose sequences are independent.

    `step_transitions[t]` leads into position t, and is 0 unless that is linked. `start` and `end` are 0 if nothing is
    kept. `emissions` may hold anything at a deleted position, to spare a copy; those of `positions` are 0 there.
    """

    emissions: Float[Array, "time label"]
    transitions: Float[Array, " *steps"]
    steps: Steps
    start: Float[Array, " label"]
    end: Float[Array, " label"]
    step_transitions: Float[Array, "time label label"] | None
    kept: Bool[Array, " time"]
    linked: Bool[Array, " time"]
    restarts: Bool[Array, " time"] | None

    @property
    def length(self) -> int:
        """It is symbolic in an export for any length, where `len` fails."""
        return self.kept.shape[0]

    @property
    def num_labels(self) -> int:
        return self.start.shape[0]

    @property
    def positions(self) -> Position:
        emissions = jnp.where(self.kept[:, None], self.emissions, 0)
        return Position(emissions, self.step_transitions, self.kept, self.linked, self.restarts)

    @property
    def origin(self) -> Float[Array, " label"]:
        """The scores before the first position. An empty sequence keeps them, and so has one path, with score 0."""
        return jnp.full_like(self.start, -jnp.inf).at[0].set(0)

    def transitions_at(self, at: Position) -> Float[Array, " *steps"]:
        """The scores of the steps into a position; 0 unless it is linked, so that nothing unused can be NaN."""
        return jnp.where(at.linked, self.transitions if at.step is None else self.transitions + at.step, 0)

    def scores_into(self, label: Array, at: Position) -> Float[Array, " label"]:
        """What each previous label scores on the way into this one, up to a constant."""
        transitions = self.steps.into(self.transitions, label)
        if at.step is not None:
            transitions += at.step[:, label]
        return transitions if at.restarts is None else jnp.where(at.restarts, self.end, transitions)

    def agreeing(self, labels: Int[Array, " time"]) -> Bool[Array, "time label"]:
        """Each position's given label; or all labels, where it is unknown or the position is deleted."""
        is_free = (labels < 0) | ~self.kept
        return is_free[:, None] | (labels[:, None] == jnp.arange(self.num_labels))

    def sum_over_firsts(self, values: Float[Array, "time label"]) -> Float[Array, " label"]:
        """The sum over each sequence's first position."""
        return jnp.where((self.kept & ~self.linked)[:, None], values, 0).sum(0)

    def sum_before_restarts(self, values: Float[Array, "time label"]) -> Float[Array, " label"] | float:
        """The sum over the positions just before a restart, kept or not."""
        if self.restarts is None:
            return 0.0
        return jnp.where(jnp.roll(self.restarts, -1)[:, None], values, 0).sum(0)


def latest_kept(values: Int[Array, " time"], kept: Bool[Array, " time"]) -> Int[Array, " time"]:
    """The values, with each deleted position repeating the kept one before it."""
    length = values.shape[0]
    if length == 0:
        return values
    return take(values, lax.cummax(jnp.where(kept, jnp.arange(length), 0)))


def to_lattice(fields: dict[str, Array]) -> Lattice:
    """The lattice of one row, from the `arguments` of its `Chain`."""
    length, num_labels = fields["emissions"].shape
    scores = {name: array for name, array in fields.items() if name not in STRUCTURE}
    dtype = jnp.result_type(jnp.float32, *scores.values())
    scores = {name: array.astype(dtype) for name, array in scores.items()}

    # Here and in the recursions, `*_like` gives a constant the type that a loop needs under `shard_map`.
    kept = jnp.ones_like(fields["emissions"], bool, (length,)) & (fields.get("mask", 1) != 0)
    time = jnp.arange(length)
    linked = kept & (time > jnp.min(time, where=kept, initial=np.iinfo(np.int32).max))
    restarts = None
    if "sequence_ids" in fields:
        ids = fields["sequence_ids"]
        restarts = linked & (ids != jnp.roll(latest_kept(ids, kept), 1))
        linked &= ~restarts

    zeros = jnp.zeros(num_labels, dtype)
    start = jnp.where(kept.any(), scores.get("start", zeros), 0)
    end = jnp.where(kept.any(), scores.get("end", zeros), 0)
    if "mask" in fields and fields["mask"].dtype != bool:  # an additive mask, say, would be read inside out
        start = jnp.where((kept & (fields["mask"] != 1)).any(), jnp.nan, start)

    step_transitions = scores.get("step_transitions")
    if step_transitions is not None:
        padded = jnp.pad(step_transitions, ((int(length != 0), 0), (0, 0), (0, 0)))
        step_transitions = jnp.where(linked[:, None, None], padded, 0)
    transitions, steps = _to_steps(scores["transitions"], fields, num_labels)
    return Lattice(scores["emissions"], transitions, steps, start, end, step_transitions, kept, linked, restarts)


def _to_steps(transitions: Array, fields: dict[str, Array], num_labels: int) -> tuple[Array, Steps]:
    if "previous" not in fields:
        return transitions, AllSteps()
    if transitions.size == 0:  # nothing can index an empty list, so it gets one forbidden step
        side = ListSide(jnp.zeros(1, jnp.int32), num_labels)
        return jnp.full(1, -jnp.inf, transitions.dtype), ListedSteps(side, side)
    return transitions, ListedSteps(ListSide(fields["previous"], num_labels), ListSide(fields["next"], num_labels))


def broadcast_map(function: Callable[[dict[str, Array]], Result], named: dict[str, Argument]) -> Result:
    """Apply a function of one sequence over all batch axes. What the batch shares is not copied."""
    batch = batch_shape(named)

    def over(axis: int, arrays: dict[str, Array]) -> Result:
        if axis == len(batch):
            return function(arrays)
        has_axis = {name for name, x in arrays.items() if x.ndim - len(named[name][1]) == len(batch) - axis}
        mapped = {name: x for name, x in arrays.items() if name in has_axis and x.shape[0] != 1}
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

    def one(arrays: dict[str, Array]) -> Result:
        lattice = to_lattice({name: arrays[name] for name in fields})
        return function(lattice, *(arrays[name] for name in others))

    return broadcast_map(one, fields | others)


def prune(lattice: Lattice) -> Lattice:
    """Forbid every label that lies on no valid path, which leaves the distribution as it is."""
    emissions = lattice.positions.emissions
    constant = lax.stop_gradient(lattice)
    if isinstance(lattice.steps, ListedSteps):  # these are pruned in every call, and a table only on its slow path
        needed = anywhere(_may_forbid_a_label(constant))
        usable = lax.cond(needed, lambda: _usable(constant), lambda: jnp.ones_like(emissions, bool))
    else:
        usable = _usable(constant)
    return lattice._replace(emissions=jnp.where(usable, emissions, -jnp.inf))


def _may_forbid_a_label(lattice: Lattice) -> Bool[Array, ""]:
    """False if every label has a step in and a step out, and nothing but steps is forbidden."""
    allowed = lattice.transitions != -jnp.inf
    is_open = lattice.steps.next.max(allowed) & lattice.steps.previous.max(allowed)
    is_open &= (lattice.start != -jnp.inf) & (lattice.end != -jnp.inf)
    return ~(is_open & (lattice.positions.emissions != -jnp.inf)).all()


def _usable(lattice: Lattice) -> Bool[Array, "time label"]:
    """The labels that lie on some valid path."""
    steps = lattice.steps
    can_start = lattice.start != -jnp.inf
    can_end = lattice.end != -jnp.inf

    def arrive(reached: Array, at: Position) -> tuple[Array, Array]:
        allowed = lattice.transitions_at(at) != -jnp.inf
        entered = at.select(
            linked=steps.next.max(steps.previous.spread(reached) & allowed),
            restart=lambda: can_start & (reached & can_end).any(),
            first=can_start,
            deleted=reached,
        )
        entered &= at.emissions != -jnp.inf
        return entered, entered

    def leave(continued: Array, at: Position) -> tuple[Array, Array]:
        allowed = lattice.transitions_at(at) != -jnp.inf
        usable = continued & (at.emissions != -jnp.inf)
        before = at.select(
            linked=steps.previous.max(steps.next.spread(usable) & allowed),
            restart=lambda: can_end & (usable & can_start).any(),
            first=jnp.ones_like(usable),
            deleted=usable,
        )
        return before, continued

    _, reached = lax.scan(arrive, lattice.origin == 0, lattice.positions)
    _, continued = lax.scan(leave, can_end, lattice.positions, reverse=True)
    return reached & continued


def center(lattice: Lattice) -> tuple[Lattice, Float[Array, " time"]]:
    """Subtract each position's best emission, so that large scores do not cancel; return those shifts too.

    Pruning comes first: a huge emission on a label that no path can use would round the usable ones away.
    """
    lattice = prune(lattice)
    shifts = peak(lattice.emissions)
    return lattice._replace(emissions=lattice.emissions - shifts), shifts[:, 0]


def fill(lattice: Lattice, labels: Int[Array, " time"]) -> Int[Array, " time"]:
    """The labels, clipped into range, with each deleted position repeating the kept label before it."""
    return jnp.clip(latest_kept(labels, lattice.kept), 0, lattice.num_labels - 1)


def has_invalid_label(lattice: Lattice, labels: Int[Array, " time"]) -> Bool[Array, ""]:
    """Whether a kept position's label is outside 0..K-1."""
    return (lattice.kept & ((labels < 0) | (labels >= lattice.num_labels))).any()


def path_terms(lattice: Lattice, path: Int[Array, " time"], shifts: Array | float = 0.0) -> Float[Array, " time"]:
    """What each position adds to score(path), less its shift, for a path as `fill` or a backward trace gives it."""
    if lattice.length == 0:
        return lattice.emissions.sum(1)
    time = jnp.arange(lattice.length)
    previous = jnp.roll(path, 1)
    moves = lattice.steps.along(lattice.transitions, previous, path)
    if lattice.step_transitions is not None:
        moves += take(lattice.step_transitions, time, previous, path)
    moves = jnp.where(lattice.linked, moves, take(lattice.start, path))
    if lattice.restarts is not None:
        moves += jnp.where(lattice.restarts, take(lattice.end, previous), 0)
    terms = jnp.where(lattice.kept, take(lattice.emissions, time, path) - shifts + moves, 0)
    return terms + jnp.where(time == lattice.length - 1, take(lattice.end, path[-1]), 0)


def path_score(lattice: Lattice, path: Int[Array, " time"], shifts: Array | float = 0.0) -> Float[Array, ""]:
    """score(path) - sum(shifts)."""
    total = path_terms(lattice, path, shifts).sum()
    return jnp.where(total == -jnp.inf, -jnp.inf, total)  # a forbidden path has gradient 0
