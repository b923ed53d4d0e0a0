"""The whole state of a run, on disk."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, PyTree
from numpy.typing import NDArray

from jcrf import _files, _migrations, _scratch
from jcrf._errors import InputError
from jcrf._migrations import Arrays, Description
from jcrf.training._problem import Record, Vector

FORMAT_VERSION = 2


@dataclass
class Checkpoints:
    """Where and when a run saves its state, and what a saved state must match to be resumed."""

    path: Path
    identity: dict[str, Any]
    """What a run must share with the checkpoint to go on from it: settings, and digests of the data."""
    every_steps: int | None = None
    every_seconds: float = 30.0
    """Applies where no number of steps is given."""
    is_conditioned: bool = True
    """Whether the weights are in the coordinates of `_conditioning`. A run keeps those in which it began."""
    has_sorted_attributes: bool = True
    """Whether a user's kind got its attributes sorted. A run keeps the order in which it began."""
    inputs: dict[str, str] = field(default_factory=dict)
    """Further digests of what the run reads, which a checkpoint of the first release lacks."""
    _last: float = field(default_factory=time.monotonic)
    _loaded: tuple[Description, Arrays] | None = None

    def is_due(self, steps: int) -> bool:
        return (
            steps % self.every_steps == 0 if self.every_steps else time.monotonic() - self._last >= self.every_seconds
        )

    def save(self, state: PyTree, best: Vector, history: list[Record]) -> None:
        began = time.monotonic()
        _scratch.release()  # room for the copy
        leaves = [*map(_without_key_type, jax.tree.leaves(state)), best]
        arrays = {str(i): _on_the_host(leaf) for i, leaf in enumerate(leaves)}
        description = {
            "identity": self.identity,
            "history": history,
            "is_conditioned": self.is_conditioned,
            "inputs": self.inputs,
            "has_sorted_attributes": self.has_sorted_attributes,
        }
        _files.write_whole(self.path, *_files.to_pieces("checkpoint", FORMAT_VERSION, description, arrays))
        self._last = time.monotonic()
        self.every_seconds = max(self.every_seconds, 20 * (self._last - began))  # an encoder's can be gigabytes

    def load(self) -> list[Record]:
        """Make training go on from the file, if there is one. Gives its history."""
        if not self.path.exists():
            return []
        description, _ = self._loaded = _files.read(self.path, "checkpoint", FORMAT_VERSION, _migrations.CHECKPOINT)
        for key in description["identity"] | self.identity:
            ours = self.identity.get(key)
            theirs = description["identity"].get(key)
            if ours != theirs:
                difference = "differs" if key.startswith("the ") else f"was {theirs!r}, and is now {ours!r}"
                raise InputError(
                    f"{self.path}: was made by another run: {key} {difference}; use --force to start again"
                )
        name = changed_input(description.get("inputs", {}), self.inputs)
        if name:
            raise InputError(f"{self.path}: was made by another run: {name} differs; use --force to start again")
        self.is_conditioned = description["is_conditioned"]
        self.has_sorted_attributes = description.get("has_sorted_attributes", False)
        return list(description["history"])

    def restore(self, like: PyTree) -> tuple[PyTree, Vector, list[Record]] | None:
        """What `load` found: the optimiser's state, in the tree of `like`; the best weights; and the history."""
        if self._loaded is None:
            return None
        description, arrays = self._loaded
        self._loaded = None
        *stored, best = (arrays[str(i)] for i in range(len(arrays)))
        leaves, structure = jax.tree.flatten(like)
        try:
            found = _migrations.cut_to_shapes(stored, [_without_key_type(leaf) for leaf in leaves])
        except (ValueError, IndexError):
            raise InputError(
                f"{self.path}: holds the state of another model or optimizer; use --force to start again"
            ) from None
        typed = [_with_key_type(new) if _is_key(old) else new for old, new in zip(leaves, found, strict=True)]
        return jax.tree.unflatten(structure, typed), best, description["history"]


def changed_input(stored: dict[str, str], ours: dict[str, str]) -> str | None:
    """The name of the first of a stored run's `inputs` that is not as it was."""
    if not stored:
        return None
    return next((name for name in stored | ours if stored.get(name) != ours.get(name)), None)


def stored_identity(path: Path) -> dict[str, object]:
    """The `identity` of the run that made this checkpoint."""
    description, _ = _files.read(path, "checkpoint", FORMAT_VERSION, _migrations.CHECKPOINT)
    return dict(description["identity"])


def _is_key(leaf: Array) -> bool:
    return bool(jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key))


def _without_key_type(leaf: Array) -> Any:
    """An optimiser that adds noise has a random key in its state."""
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf


def _with_key_type(data: NDArray[np.uint32]) -> Array:
    return jax.random.wrap_key_data(jax.numpy.asarray(data))


def _on_the_host(leaf: Any) -> NDArray[Any]:
    """Of an array in slices, `np.asarray` would leave a second copy with the array, all through the next step."""
    if not isinstance(leaf, jax.Array) or leaf.is_fully_replicated:
        return np.asarray(leaf)
    whole = np.empty(leaf.shape, leaf.dtype)
    for shard in leaf.addressable_shards:
        whole[shard.index] = shard.data
    return whole
