"""The model file, which is the same for every kind."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np

from jcrf import _files, _migrations, schemes
from jcrf._errors import InputError
from jcrf._migrations import Arrays, under_prefix, with_prefix
from jcrf.data._internal import Layout, Tokenizer
from jcrf.features._internal import describe_vocabulary, restore_vocabulary
from jcrf.fitted._featurisers import BY_NAME
from jcrf.fitted._model import Model
from jcrf.fitted._second_order import PairStates, with_pairs
from jcrf.fitted._sketch import Sketch
from jcrf.fitted._states import States

FORMAT_VERSION = 3


def to_pieces(model: Model) -> list[bytes | memoryview]:
    return _files.to_pieces("model", FORMAT_VERSION, *_describe(model))


def to_bytes(model: Model) -> bytes:
    return b"".join(to_pieces(model))


def from_file(source: Path | bytes) -> Model:
    description, arrays = _files.read(source, "model", FORMAT_VERSION, _migrations.MODEL)
    try:
        return _restore(description, arrays)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{_files.name_of(source)}: is not a model that this jcrf can tag with ({error!r})") from None


def model_from_parts(version: int, description: dict[str, Any], arrays: Arrays) -> Model:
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
    featurisers, of_featurisers = describe_params({each.name: _fields(each) for each in model.vocabulary.featurisers})
    arrays |= with_prefix("featurisers.", of_featurisers)
    arrays |= {f"trained_on.{i}": sketch.bits for i, sketch in enumerate(model.trained_on)}
    second, of_second = (None, {}) if model.second is None else _describe(model.second)
    states = model.states._origin[0]
    allowed = {} if states.allowed is None else states.allowed._asdict()
    description = {
        "kind": model.kind,
        "structure": model.structure,
        "keys": model.keys,
        "labels": states.names,
        "pairs": model.states.pairs.tolist() if isinstance(model.states, PairStates) else None,
        "scheme": model.states.scheme,
        "layout": model.layout._asdict(),
        "characters": model.by_characters,
        "tokenizer": asdict(model.tokenizer),
        "read_as": model.read_as,
        "min_probability": model.min_probability,
        "leaves_gaps": model.leaves_gaps,
        "vocabulary": vocabulary,
        "featurisers": featurisers,
        "params": params,
        "second": second,
    }
    return description, arrays | with_prefix("params.", of_params) | with_prefix("allowed.", allowed) | with_prefix(
        "second.", of_second
    )


def _restore(description: dict[str, Any], arrays: Arrays) -> Model:
    allowed = under_prefix("allowed.", arrays)
    states = States(
        tuple(description["labels"]), description["scheme"], schemes.Allowed(**allowed) if allowed else None
    )
    stored = _restore_params(description.get("featurisers", {}), under_prefix("featurisers.", arrays))
    featurisers = tuple(BY_NAME[name](**values) for name, values in stored.items())
    sketches = under_prefix("trained_on.", arrays)
    return Model(
        description["kind"],
        _restore_params(description["params"], under_prefix("params.", arrays)),
        states if description.get("pairs") is None else with_pairs(states, description["pairs"]),
        replace(restore_vocabulary(description["vocabulary"], arrays), featurisers=featurisers),
        keys=description["keys"],
        structure=description["structure"],
        layout=Layout.restore(description["layout"]),
        by_characters=description["characters"],
        tokenizer=Tokenizer.restore(description.get("tokenizer", {})),
        read_as=description.get("read_as"),
        min_probability=description.get("min_probability"),
        leaves_gaps=description.get("leaves_gaps", False),
        second=description["second"] and _restore(description["second"], under_prefix("second.", arrays)),
        trained_on=tuple(Sketch(sketches[str(i)]) for i in range(len(sketches))),
    )


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}
