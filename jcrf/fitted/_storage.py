"""The model file, which is the same for every kind."""

import json
from dataclasses import asdict, fields, replace
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np

from jcrf import _files, _migrations, schemes
from jcrf._errors import InputError
from jcrf._migrations import Arrays, Description, under_prefix, with_prefix
from jcrf.data._internal import Layout, Tokenizer
from jcrf.features._internal import describe_vocabulary, restore_vocabulary
from jcrf.fitted._featurisers import BY_NAME
from jcrf.fitted._model import Model
from jcrf.fitted._params import Params, plain
from jcrf.fitted._sketch import Sketch
from jcrf.fitted._states import PairStates, States

FORMAT_VERSION = 3


def to_pieces(model: Model) -> list[bytes | memoryview]:
    """The model's file, in pieces that need not be joined to be written."""
    return _files.to_pieces("model", FORMAT_VERSION, *_describe(model))


def to_bytes(model: Model) -> bytes:
    return b"".join(to_pieces(model))


def from_file(source: Path | bytes) -> Model:
    """The model in a file of any format version."""
    description, arrays = _files.read(source, "model", FORMAT_VERSION, _migrations.MODEL)
    try:
        return _restore(description, arrays)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{_files.name_of(source)}: is not a model that this jcrf can tag with ({error!r})") from None


def model_from_parts(version: int, description: Description, arrays: Arrays) -> Model:
    """The model in the parts of a file, which is what a pickle of format version 1 holds."""
    return from_file(_files.to_bytes("model", version, description, arrays))


def _describe_params(params: Params) -> tuple[Params, Arrays]:
    """The tree with each array's shape in its place; and by path, the entries that are not 0, and which they are."""
    arrays = {}

    def described(value: Params, *path: str | int) -> Params:
        if isinstance(value, dict):
            return {key: described(each, *path, key) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [described(each, *path, i) for i, each in enumerate(value)]
        if not isinstance(value, np.ndarray):
            return value
        arrays[json.dumps(path)] = value[value != 0]
        arrays[f"{json.dumps(path)}.nonzero"] = np.packbits(value != 0)
        return value.shape

    return described(plain(params)), arrays


def _restore_params(tree: Params, arrays: Arrays) -> Params:
    root = [tree]
    for name, values in arrays.items():
        if not name.endswith("]"):
            continue
        path: list[Any] = [0, *json.loads(name)]
        key = path.pop()
        parent: Params = reduce(getitem, path, root)
        array = np.zeros(parent[key], values.dtype)
        is_nonzero = np.unpackbits(arrays[f"{name}.nonzero"], count=array.size).view(bool)
        array[is_nonzero.reshape(array.shape)] = values
        parent[key] = array
    return root[0]


def _fields_of(featuriser: Any) -> dict[str, Params]:
    """Unlike `asdict`, this does not copy an encoder's weights."""
    return {field.name: getattr(featuriser, field.name) for field in fields(featuriser)}


def _describe(model: Model) -> tuple[Description, Arrays]:
    vocabulary, arrays = describe_vocabulary(model.vocabulary)
    params, of_params = _describe_params(model.params)
    arrays |= with_prefix("params.", of_params)
    featurisers, of_featurisers = _describe_params(
        {each.name: _fields_of(each) for each in model.vocabulary.featurisers}
    )
    arrays |= with_prefix("featurisers.", of_featurisers)
    arrays |= {f"trained_on.{i}": sketch.bits for i, sketch in enumerate(model.trained_on)}
    second, of_second = (None, {}) if model.second is None else _describe(model.second)
    arrays |= with_prefix("second.", of_second)
    states = model.states.first_order
    if states.allowed is not None:
        arrays |= with_prefix("allowed.", states.allowed._asdict())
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
    return description, arrays


def _restore(description: Description, arrays: Arrays) -> Model:
    """A key that an earlier format version lacked is read with a default."""
    allowed = under_prefix("allowed.", arrays)
    states = States(
        tuple(description["labels"]), description["scheme"], schemes.Allowed(**allowed) if allowed else None
    )
    if description.get("pairs") is not None:
        states = PairStates.of(states, description["pairs"])
    stored = _restore_params(description.get("featurisers", {}), under_prefix("featurisers.", arrays))
    featurisers = tuple(BY_NAME[name](**values) for name, values in stored.items())
    sketches = under_prefix("trained_on.", arrays)
    return Model(
        description["kind"],
        _restore_params(description["params"], under_prefix("params.", arrays)),
        states,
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
