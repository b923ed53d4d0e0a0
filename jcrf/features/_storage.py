"""A vocabulary as JSON values and arrays, for a model file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jcrf.features._dimensions import Dimensions
from jcrf.features._gazetteer import Gazetteer
from jcrf.features._lexicon import Lexicon
from jcrf.features._templates import Template, Term, checked
from jcrf.features._vocabulary import Vocabulary


def describe_vocabulary(
    vocabulary: Vocabulary, name: str = "attributes"
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    arrays, steps, lists = {name: vocabulary._rows}, None, vocabulary._gazetteers.items()
    if vocabulary.transitions is not None:
        steps, more = describe_vocabulary(vocabulary.transitions, f"{name}.transitions")
        arrays |= more
    description = {
        "columns": vocabulary.columns,
        "templates": vocabulary._templates,
        "gazetteers": {key: sorted(each.entries) for key, each in lists if isinstance(each, Gazetteer)},
        "lexicons": {key: dict(sorted(each.entries.items())) for key, each in lists if isinstance(each, Lexicon)},
        "symbols": vocabulary._symbols,
        "dimensions": vocabulary._dimensions,
        "squares": vocabulary._squares,
        "origin": vocabulary._origin,
        "binary": vocabulary._binary,
        "transitions": steps,
        "dense": vocabulary._dense._asdict(),
    }
    return description, arrays


def restore_vocabulary(
    description: Mapping[str, Any], arrays: Mapping[str, np.ndarray], name: str = "attributes"
) -> Vocabulary:
    columns, steps = tuple(description["columns"]), description["transitions"]
    gazetteers: Any = {key: Gazetteer(entries) for key, entries in description["gazetteers"].items()}
    gazetteers |= {key: Lexicon(dict(entries)) for key, entries in description.get("lexicons", {}).items()}
    templates = [
        Template(tuple(pieces), tuple(Term(column, offset, tuple(names)) for column, offset, names in terms), *others)
        for pieces, terms, *others in description["templates"]
    ]
    return Vocabulary(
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
