"""A vocabulary as JSON values and arrays, for a model file."""

from collections.abc import Mapping

import numpy as np

from jcrf.data._internal import JsonObject
from jcrf.features._dimensions import Dimensions
from jcrf.features._gazetteer import Gazetteer
from jcrf.features._lexicon import Lexicon
from jcrf.features._symbols import GIVEN
from jcrf.features._templates import Template, Term, checked
from jcrf.features._vocabulary import Vocabulary


def describe_vocabulary(vocabulary: Vocabulary, name: str = "attributes") -> tuple[JsonObject, dict[str, np.ndarray]]:
    """Its JSON values, and its arrays under this name."""
    arrays = {name: vocabulary.rows}
    steps = None
    lists = vocabulary.gazetteers.items()
    if vocabulary.transitions is not None:
        steps, more = describe_vocabulary(vocabulary.transitions, f"{name}.transitions")
        arrays |= more
    description = {
        "columns": vocabulary.columns,
        "templates": vocabulary.templates,
        "gazetteers": {key: sorted(each.entries) for key, each in lists if isinstance(each, Gazetteer)},
        "lexicons": {key: dict(sorted(each.entries.items())) for key, each in lists if isinstance(each, Lexicon)},
        "symbols": vocabulary.symbols,
        "dimensions": vocabulary.dimensions,
        "squares": vocabulary.squares,
        "origin": vocabulary.origin,
        "binary": vocabulary.binary,
        "transitions": steps,
        "dense": vocabulary.dense._asdict(),
    }
    return description, arrays


def restore_vocabulary(
    description: JsonObject, arrays: Mapping[str, np.ndarray], name: str = "attributes"
) -> Vocabulary:
    """Undo `describe_vocabulary`. Raises `ValueError` where the parts do not fit each other."""
    columns = tuple(description["columns"])
    steps = description["transitions"]
    gazetteers: dict[str, Gazetteer | Lexicon] = {
        key: Gazetteer(entries) for key, entries in description["gazetteers"].items()
    }
    gazetteers |= {key: Lexicon(dict(entries)) for key, entries in description.get("lexicons", {}).items()}
    templates = [
        Template(tuple(pieces), tuple(Term(column, offset, tuple(names)) for column, offset, names in terms), *others)
        for pieces, terms, *others in description["templates"]
    ]
    vocabulary = Vocabulary(
        columns,
        tuple(checked(template, columns, gazetteers, "a stored template") for template in templates),
        gazetteers,
        description["symbols"],
        arrays[name],
        description["dimensions"],
        description["squares"],
        description["binary"],
        None if steps is None else restore_vocabulary(steps, arrays, f"{name}.transitions"),
        tuple(map(float, description.get("origin", ()))),
        Dimensions(**description.get("dense", {})),
    )
    _check_rows(vocabulary)
    return vocabulary


def _check_rows(vocabulary: Vocabulary) -> None:
    """Each number in a row is an index, of a group or of a symbol."""
    rows = vocabulary.rows
    if any(len(each.terms) != len(each.pieces) - 1 for each in vocabulary.templates if each != GIVEN):
        raise ValueError("a template's name does not fit its terms")
    if rows.dtype.kind != "i" or rows.shape[1:] != vocabulary.place_values.shape:
        raise ValueError("the attributes do not fit the templates")
    if len(rows) and (
        rows.min() < 0
        or rows[:, 0].max() >= len(vocabulary.groups)
        or rows[:, 1:].max(initial=0) > len(vocabulary.symbols)
    ):
        raise ValueError("an attribute names a template or a string that the model lacks")
    _ = vocabulary.table  # making it refuses an attribute that occurs twice
