"""The whole state of a run, on disk."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jcrf import _files, _migrations, _scratch
from jcrf._errors import InputError

FORMAT_VERSION = 2


@dataclass
class Checkpoints:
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
    _loaded: tuple[Any, dict[str, np.ndarray]] | None = None

    def is_due(self, steps: int) -> bool:
        return (
            steps % self.every_steps == 0 if self.every_steps else time.monotonic() - self._last >= self.every_seconds
        )

    def save(self, state: Any, history: list[dict[str, Any]]) -> None:
        began = time.monotonic()
        _scratch.release()  # room for the copy
        arrays = {str(i): _on_the_host(leaf) for i, leaf in enumerate(jax.tree.leaves(state))}
        description = {"identity": self.identity, "history": history, "is_conditioned": self.is_conditioned}
        description["inputs"] = self.inputs
        description["has_sorted_attributes"] = self.has_sorted_attributes
        _files.write_whole(self.path, *_files.to_pieces("checkpoint", FORMAT_VERSION, description, arrays))
        self._last = time.monotonic()
        self.every_seconds = max(self.every_seconds, 20 * (self._last - began))  # an encoder's can be gigabytes

    def load(self) -> list[dict[str, Any]]:
        """Make training go on from the file, if there is one. Gives its history."""
        if not self.path.exists():
            return []
        description, _ = self._loaded = _files.read(self.path, "checkpoint", FORMAT_VERSION, _migrations.CHECKPOINT)
        for key in description["identity"] | self.identity:
            if (ours := self.identity.get(key)) != (theirs := description["identity"].get(key)):
                difference = "differs" if key.startswith("the ") else f"was {theirs!r}, and is now {ours!r}"
                raise InputError(
                    f"{self.path}: was made by another run: {key} {difference}; use --force to start again"
                )
        if name := changed_input(description.get("inputs", {}), self.inputs):
            raise InputError(f"{self.path}: was made by another run: {name} differs; use --force to start again")
        self.is_conditioned = description["is_conditioned"]
        self.has_sorted_attributes = description.get("has_sorted_attributes", False)
        return list(description["history"])

    def restore(self, like: Any) -> tuple[Any, list[dict[str, Any]]] | None:
        """The loaded state, as NumPy arrays in the tree of `like`, and its history."""
        if self._loaded is None:
            return None
        (description, arrays), self._loaded = self._loaded, None
        leaves = [arrays[str(i)] for i in range(len(arrays))]
        return jax.tree.unflatten(jax.tree.structure(like), leaves), description["history"]


def changed_input(stored: dict[str, str], ours: dict[str, str]) -> str | None:
    """The name of the first of a stored run's `inputs` that is not as it was."""
    if not stored:
        return None
    return next((name for name in stored | ours if stored.get(name) != ours.get(name)), None)


def stored_identity(path: Path) -> dict[str, object]:
    """The `identity` of the run that made this checkpoint."""
    description, _ = _files.read(path, "checkpoint", FORMAT_VERSION, _migrations.CHECKPOINT)
    return dict(description["identity"])


def _on_the_host(leaf: Any) -> np.ndarray:
    """Of an array in slices, `np.asarray` would leave a second copy with the array, all through the next step."""
    if not isinstance(leaf, jax.Array) or leaf.is_fully_replicated:
        return np.asarray(leaf)
    whole = np.empty(leaf.shape, leaf.dtype)
    for shard in leaf.addressable_shards:
        whole[shard.index] = shard.data
    return whole
