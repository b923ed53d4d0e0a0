"""The table of config keys, from the schema and the keys of each kind. `python -m docs._tools.keys` writes it."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from jcrf._config._validation import model_section
from jcrf._schema import Config, ModelSection
from jcrf.kinds._internal import BUILT_IN, find

PAGE = Path(__file__).parent.parent / "keys.md"
INTRODUCTION = """\
<!-- Made from the schema by `python -m docs._tools.keys`. -->
# Config keys

A key goes in a [YAML file](configs.md), or after a command:

```sh
jcrf train train.txt data.split.dev=0.2 train.l2=0.5 --out runs/keys
```

An unknown key is refused, with the nearest known one. So is a key that has no effect on the kind or its optimiser,
unless it has its default value. There is one exception, so that a sweep can compare them: `naive_bayes`, `hmm`,
`maxent` and `chain_crf` accept the keys that all four list below, and the first two ignore `features.pairs` and the
penalties.
"""
TYPE_NAMES = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "text",
    tuple: "a list",
    dict: "a table",
}


def docstrings(owner: type) -> dict[str, str]:
    """The docstring of each field of a class, inherited ones too."""
    found = {}
    for each in reversed(owner.__mro__):
        if each.__module__.startswith("jcrf"):
            [definition] = ast.parse(inspect.getsource(each)).body
            for field, following in pairwise(definition.body):
                if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
                    found[field.target.id] = " ".join(following.value.value.split())
    return found


def values_of(annotation: object) -> list[str]:
    """What a key of this type takes, in words."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return values_of(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return [name for each in get_args(annotation) if each is not NoneType for name in values_of(each)]
    if origin is Literal:
        return [f"`{value}`" for value in get_args(annotation)]
    return [TYPE_NAMES[origin or annotation]]


def cells(key: str, field: FieldInfo, docstring: str) -> list[str]:
    """A docstring may end in `Default: ...`, where the field's own default does not tell."""
    meaning, _, default = docstring.partition(" Default: ")
    if not default and field.default is not None and field.default_factory is None:
        default = f"`{str(field.default).lower()}`"
    *values, last = values_of(field.annotation)
    return [f"`{key}`", " or ".join(filter(None, [", ".join(values), last])), default.removesuffix("."), meaning]


def section_rows(section: type[BaseModel], prefix: str) -> Iterator[list[str]]:
    described = docstrings(section)
    for name, field in section.model_fields.items():
        is_section = isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)
        if not is_section:
            yield cells(prefix + name, field, described[name])
        elif prefix:
            yield from section_rows(field.annotation, f"{prefix}{name}.")


def kind_rows() -> Iterator[list[str]]:
    owners: dict[tuple[str, ...], list[str]] = {}
    for choice in BUILT_IN:
        keys = find(choice).keys
        for name, field in model_section(keys).model_fields.items():
            if name not in ModelSection.model_fields:
                row = tuple(cells(f"model.{name}", field, docstrings(keys)[name]))
                owners.setdefault(row, []).append(f"`{choice.structure or choice.kind}`")
    for (key, values, default, meaning), kinds in owners.items():
        yield [key, values, default, f"{meaning} For {', '.join(kinds)}."]


def table(title: str, rows: Iterator[list[str]]) -> str:
    lines = [f"## {title}", "", "| Key | Meaning |", "|---|---|"]
    for key, values, default, meaning in rows:
        text = f"{meaning}<br>Takes {values}." + (f" Default: {default}." if default else "")
        escaped = text.replace("|", "\\|")
        lines.append(f"| {key} | {escaped} |")
    return "\n".join([*lines, ""])


def page() -> str:
    sections = [table("General", section_rows(Config, ""))]
    for name in ("data", "features", "model", "train"):
        sections.append(table(name, section_rows(Config.model_fields[name].annotation, f"{name}.")))
    return "\n".join([INTRODUCTION, *sections, table("The keys of each kind", kind_rows())])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
