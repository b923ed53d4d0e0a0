"""The model file, which is the same for every kind."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np

from jcrf import _files, schemes
from jcrf._errors import InputError
from jcrf._files import Arrays
from jcrf.data._internal import Layout, Tokenizer
from jcrf.features import Vocabulary
from jcrf.features._internal import describe_vocabulary, restore_vocabulary
from jcrf.kinds._featurisers import BY_NAME
from jcrf.kinds._model import Model
from jcrf.kinds._second_order import PairStates, with_pairs
from jcrf.kinds._sketch import Sketch
from jcrf.kinds._states import States

FORMAT_VERSION = 3


def to_pieces(model: Model) -> list[bytes | memoryview]:
    return _files.to_pieces("model", FORMAT_VERSION, *_describe(model))


def to_bytes(model: Model) -> bytes:
    return b"".join(to_pieces(model))


def from_file(source: Path | bytes) -> Model:
    description, arrays = _files.read(source, "model", FORMAT_VERSION, {1: _from_version_1, 2: _from_version_2})
    try:
        return _restore(description, arrays)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{_files.name_of(source)}: is not a model that this jcrf can tag with ({error!r})") from None


def unpickle(version: int, description: dict[str, Any], arrays: Arrays) -> Model:
    """Pickles of version 1 hold a file's parts."""
    return from_file(_files.to_bytes("model", version, description, arrays))


def describe_params(params: Any) -> tuple[Any, Arrays]:
    """The tree with each array's shape in its place; and by path, the entries that are not 0, and which they are."""
    arrays = {}

    def described(value: Any, *path: str | int) -> Any:
        if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
            return {key: described(each, *path, key) for key, each in value.items()}
        if type(value) in (list, tuple):
            return [described(each, *path, i) for i, each in enumerate(value)]
        if value is None or type(value) in (str, int, float, bool):
            return value
        if not path or not hasattr(value, "dtype") or (array := np.asarray(value)).dtype.kind not in "biuf":
            what = (
                "has keys that are not strings"
                if isinstance(value, Mapping)
                else f"is of the type {type(value).__name__}"
            )
            raise InputError(
                f"params{''.join(f'[{key!r}]' for key in path)} {what}, but a model "
                "file holds only dicts with string keys and lists, of arrays of numbers, strings and numbers"
            )
        arrays.update({json.dumps(path): array[array != 0], f"{json.dumps(path)}.nonzero": np.packbits(array != 0)})
        return array.shape

    return described(params), arrays


def _restore_params(tree: Any, arrays: Arrays) -> Any:
    for name in (name for name in arrays if name.endswith("]")):
        *path, key = json.loads(name)
        parent, values = reduce(getitem, path, tree), arrays[name]
        parent[key] = array = np.zeros(parent[key], values.dtype)
        array[np.unpackbits(arrays[f"{name}.nonzero"], count=array.size).view(bool).reshape(array.shape)] = values
    return tree


def _describe(model: Model) -> tuple[dict[str, Any], Arrays]:
    vocabulary, arrays = describe_vocabulary(model.vocabulary)
    params, of_params = describe_params(model.params)
    featurisers, of_featurisers = describe_params({each.name: _fields(each) for each in model.vocabulary._featurisers})
    arrays |= _as("featurisers.", of_featurisers)
    arrays |= {f"trained_on.{i}": sketch.bits for i, sketch in enumerate(model._trained_on)}
    second, of_second = (None, {}) if model._second is None else _describe(model._second)
    states = model.states._origin[0]
    allowed = {} if states.allowed is None else states.allowed._asdict()
    description = {
        "kind": model.kind,
        "structure": model._structure,
        "keys": model.keys,
        "labels": states.names,
        "pairs": model.states.pairs.tolist() if isinstance(model.states, PairStates) else None,
        "scheme": model.states.scheme,
        "layout": model._layout._asdict(),
        "characters": model._characters,
        "tokenizer": asdict(model._tokenizer),
        "read_as": model._scheme,
        "min_probability": model._min_probability,
        "leaves_gaps": model._leaves_gaps,
        "vocabulary": vocabulary,
        "featurisers": featurisers,
        "params": params,
        "second": second,
    }
    return description, arrays | _as("params.", of_params) | _as("allowed.", allowed) | _as("second.", of_second)


def _restore(description: dict[str, Any], arrays: Arrays) -> Model:
    allowed = _under("allowed.", arrays)
    states = States(
        tuple(description["labels"]), description["scheme"], schemes.Allowed(**allowed) if allowed else None
    )
    stored = _restore_params(description.get("featurisers", {}), _under("featurisers.", arrays))
    featurisers = tuple(BY_NAME[name](**values) for name, values in stored.items())
    sketches = _under("trained_on.", arrays)
    return Model(
        description["kind"],
        _restore_params(description["params"], _under("params.", arrays)),
        states if description.get("pairs") is None else with_pairs(states, description["pairs"]),
        replace(restore_vocabulary(description["vocabulary"], arrays), _featurisers=featurisers),
        keys=description["keys"],
        _structure=description["structure"],
        _layout=Layout.restore(description["layout"]),
        _characters=description["characters"],
        _tokenizer=Tokenizer.restore(description.get("tokenizer", {})),
        _scheme=description.get("read_as"),
        _min_probability=description.get("min_probability"),
        _leaves_gaps=description.get("leaves_gaps", False),
        _second=description["second"] and _restore(description["second"], _under("second.", arrays)),
        _trained_on=tuple(Sketch(sketches[str(i)]) for i in range(len(sketches))),
    )


def _from_version_1(old: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """There, chains, pairs of chains, grids and networks each had a form of their own."""
    new: Any = {"structure": None, "keys": {}, "scheme": None, "characters": False, "second": None} | old
    if "shapes" in old:
        ends = [(name, end) for name in old["shapes"] for end in ("", ".nonzero")]
        return new | {"params": old["shapes"]}, arrays | {f'params.["{a}"]{b}': arrays[a + b] for a, b in ends}
    if "chains" in old:
        chains: Any = [_from_version_1(each, _under(f"chain{i}.", arrays)) for i, each in enumerate(old["chains"])]
        (first, of_first), (second, of_second) = chains[0], chains[1] if chains[1:] else (None, {})
        tree, of_tree = describe_params({"pair": arrays["pair"]})
        changes = {"kind": old["kind"], "structure": old["structure"], "params": first["params"] | tree}
        return first | changes | {"second": second}, of_first | _as("params.", of_tree) | _as("second.", of_second)
    if "vocabulary" not in old:
        vocabulary, of_vocabulary = describe_vocabulary(Vocabulary((), ()))
        new, arrays = new | {"vocabulary": vocabulary, "layout": {"format": "npz"}}, arrays | of_vocabulary
    own = {
        key: (old | arrays)[key] for key in ("preset", "loss", "colours", "network", "scores") if key in old | arrays
    }
    tree, of_tree = describe_params({"weights": _under("weights.", arrays), **own})
    return new | {"params": tree}, arrays | _as("params.", of_tree)


def _from_version_2(old: dict[str, object], arrays: Arrays) -> tuple[dict[str, object], Arrays]:
    """Whatever else version 3 added is read with a default."""
    return old | {"leaves_gaps": old.get("min_probability") is not None}, arrays


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _as(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
