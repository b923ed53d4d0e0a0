"""How the files and pickles of earlier releases are brought up to date.

A migration turns one stored format into the next, and uses none of today's classes, so it never needs to change.
`jcrf` imports this module, which therefore imports NumPy only when a file needs it.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

Description = dict[str, Any]
"""The JSON part of a file."""
Arrays = dict[str, "NDArray[Any]"]
Migration = Callable[[Description, Arrays], tuple[Description, Arrays]]
"""From the description and arrays of one format version to those of the next."""


def with_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays, with the prefix before each name."""
    return {prefix + name: array for name, array in arrays.items()}


def under_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays whose names have the prefix, without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


# Model files


def _model_from_version_1(old: Description, arrays: Arrays) -> tuple[Description, Arrays]:
    """In version 1, chains, pairs of chains, and grids and networks each had a form of their own."""
    new: Description = {"structure": None, "keys": {}, "scheme": None, "characters": False, "second": None} | old
    if "shapes" in old:
        for name in old["shapes"]:
            for suffix in ("", ".nonzero"):
                arrays = arrays | {f'params.["{name}"]{suffix}': arrays[name + suffix]}
        return new | {"params": old["shapes"]}, arrays
    if "chains" in old:
        return _chains_from_version_1(old, arrays)
    return _graph_from_version_1(new, arrays)


def _chains_from_version_1(old: Description, arrays: Arrays) -> tuple[Description, Arrays]:
    """A skip-chain or factorial CRF."""
    first, new_arrays = _model_from_version_1(old["chains"][0], under_prefix("chain0.", arrays))
    new = first | {"kind": old["kind"], "structure": old["structure"]}
    new["params"] = first["params"] | {"pair": arrays["pair"].shape}
    new_arrays |= _as_parameter(["pair"], arrays["pair"])
    if len(old["chains"]) > 1:
        new["second"], of_second = _model_from_version_1(old["chains"][1], under_prefix("chain1.", arrays))
        new_arrays |= with_prefix("second.", of_second)
    return new, new_arrays


def _graph_from_version_1(old: Description, arrays: Arrays) -> tuple[Description, Arrays]:
    """A grid or relational CRF."""
    import numpy as np

    new = dict(old)
    new_arrays = dict(arrays)
    if "vocabulary" not in old:
        new["layout"] = {"format": "npz"}
        new["vocabulary"] = {"columns": [], "templates": [], "gazetteers": {}, "symbols": [], "transitions": None}
        new["vocabulary"] |= {"dimensions": 0, "squares": False, "binary": False}
        new_arrays["attributes"] = np.zeros((0, 1), np.int32)

    params: Description = {"weights": {}}
    for name, array in under_prefix("weights.", arrays).items():
        params["weights"][name] = array.shape
        new_arrays |= _as_parameter(["weights", name], array)
    for name in ("preset", "loss", "colours", "network", "scores"):
        if name in arrays:
            params[name] = arrays[name].shape
            new_arrays |= _as_parameter([name], arrays[name])
        elif name in old:
            params[name] = old[name]
    return new | {"params": params}, new_arrays


def _as_parameter(path: list[str], array: NDArray[Any]) -> Arrays:
    """As version 2 stores a parameter: its entries that are not 0, and which those are."""
    import numpy as np

    name = f"params.{json.dumps(path)}"
    return {name: array[array != 0], f"{name}.nonzero": np.packbits(array != 0)}


def _model_from_version_2(old: Description, arrays: Arrays) -> tuple[Description, Arrays]:
    """In version 2, a segmenter with a threshold wrote O between its likely words."""
    return old | {"leaves_gaps": old.get("min_probability") is not None}, arrays


MODEL: dict[int, Migration] = {1: _model_from_version_1, 2: _model_from_version_2}
"""By the version from which each starts."""


def encoder_fields(stored: Description) -> Description:
    """Those of an `Encoder`, in a fine-tuned model's file or a pickle. Most used to begin with an underscore."""
    return {name.removeprefix("_"): value for name, value in stored.items()}


# Checkpoints


def _checkpoint_from_version_1(old: Description, arrays: Arrays) -> tuple[Description, Arrays]:
    """Version 1 did not precondition the features."""
    return old | {"is_conditioned": False}, arrays


CHECKPOINT: dict[int, Migration] = {1: _checkpoint_from_version_1}


def cut_to_shapes(stored: list[NDArray[Any]], like: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """A checkpoint's arrays in the shapes of today's. Earlier releases stored the weights of a pytree as one vector."""
    import numpy as np

    pending = [array.ravel() for array in stored if array.size]
    arrays = []
    for wanted in like:
        if not wanted.size:
            arrays.append(np.zeros(wanted.shape, wanted.dtype))
            continue
        arrays.append(pending[0][: wanted.size].reshape(wanted.shape))
        pending[0] = pending[0][wanted.size :]
        if not pending[0].size:
            del pending[0]
    if pending:
        raise ValueError("it has more numbers")
    return arrays


# Configs, in the folders and checkpoints of runs

FORMER_DEFAULTS: dict[str, object] = {
    "data.split.shuffle": True,
    "data.checks": False,
    "data.disjoint": False,
    "data.repair_labels": False,
    "features.encoder_context": 0,
    "features.encoder_reading": 1,
    "features.standardize": False,
    "model.loss": None,
    "model.min_probability": None,
    "train.toward_init": False,
}
"""By dotted key, the value that gives the first release's behaviour. To change a default, add its key here."""

STORED_MODEL_KEYS: dict[str, object] = {
    "kind": "chain_crf",
    "transitions": None,
    "boundaries": True,
    "bias": None,
    "constraints": "auto",
    "constrain_training": False,
    "smoothing": 1.0,
    "distribution": "auto",
    "states": None,
    "structure": None,
    "second_label": None,
    "loss": None,
    "cost": None,
    "order": 1,
    "min_probability": "if_better",
}
"""Earlier releases stored all these keys under `model`, in this order, whatever the kind. Where a kind lacks one of
them, it is dropped if it has this value."""


# Pickles

_RESULTS = {name: f"jcrf.fitted:{name}" for name in ("Candidate", "Contribution", "Entity", "Explanation")}
_MOVED = {
    "jcrf.tagger._results": _RESULTS,
    "jcrf.tagger._model": {"_unpickle": "jcrf.fitted._internal:model_from_parts"},
    "jcrf.kinds._results": _RESULTS,
    "jcrf.kinds._featurisers": {
        name: f"jcrf.fitted._featurisers:{name}" for name in ("WordVectors", "Frozen", "FineTuned")
    },
    "jcrf.features._table": {"Table": "jcrf._migrations:Discarded"},
    "jcrf.structures": {"GraphTagger": "jcrf.tagger:Tagger"},
    "jcrf.structures._tagger": {"_unpickle": "jcrf.tagger._internal:tagger_from_parts"},
}
"""For each module that stored pickles name and that is gone, where its names are now."""


class Discarded:
    """Stands for a cache that an earlier release pickled. It takes any contents, and its owner then drops it."""

    def __new__(cls, *_: object) -> "Discarded":
        return super().__new__(cls)


class _MovedModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name not in _MOVED[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        module, _, new_name = _MOVED[self.__name__][name].partition(":")
        return getattr(import_module(module), new_name)


def redirect_moved_modules() -> None:
    """Let `pickle` find the names that have moved. It imports `jcrf` before it looks for any of its modules."""
    for name in _MOVED:
        sys.modules[name] = _MovedModule(name)
