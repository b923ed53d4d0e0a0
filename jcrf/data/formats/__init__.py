"""A module for each format, which knows its syntax and nothing of roles. It is imported when it is first used.

| Function | Does |
|---|---|
| `read(file, layout)` | yields the file's sheets: one, or where it is streamed, one for each block |
| `write(tagged)` | if we write the format: gives any corpus in it, with the answers |
| `rewrite(tagged)` | if we write the format: gives its own input back, with the answers |
"""

import os
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType

from jcrf._errors import InputError, suggestion
from jcrf.data._layout import Layout
from jcrf.data._sheet import Sheet
from jcrf.data._text import File, extension

EXTENSIONS = {
    "conll": (),
    "conllu": (".conllu", ".conllup", ".cupt", ".iob2"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "crfsuite": (".crfsuite",),
    "segmented": (".seg", ".segmented"),
    "word_tag": (),
    "csv": (".csv",),
    "tsv": (".tsv",),
    "parquet": (".parquet",),
    "npz": (".npz",),
    "brat": (".ann",),
    "pubtator": (".pubtator",),
    "webanno": (),
}
TABLES = ("csv", "tsv", "parquet")
ANNOTATED = ("brat", "pubtator", "webanno")
"""The formats of annotation tools. Text that is yet to be tagged does not come in them."""
FLAT = (*TABLES, "jsonl", *ANNOTATED)

_SIGNATURES = {"webanno": re.compile(r"\s*#FORMAT=WebAnno", re.IGNORECASE), "pubtator": re.compile(r"\s*[^\s|]+\|t\|")}


def module(name: str) -> ModuleType:
    return import_module(f"{__name__}._{'table' if name in ('csv', 'tsv') else name}")


def by_name(path: Path | None) -> str | None:
    """The format that the extension implies. A text with a `.ann` file beside it is brat's."""
    if path is None:
        return None
    if path.suffix == ".txt" and os.path.isfile(path.with_suffix(".ann")):  # noqa: PTH113 - this never raises
        return "brat"
    return next((name for name, endings in EXTENSIONS.items() if extension(str(path)) in endings), None)


def of(file: File, layout: Layout) -> str | None:
    """The format that the settings, the file's name or its first line say. None where nothing does."""
    name = layout.format or by_name(file.path)
    if name not in (None, *EXTENSIONS):
        raise InputError(f"{file.name}: unknown format {name!r}; {suggestion(str(name), EXTENSIONS)}")
    if name not in (None, "conll", "tsv"):
        return name
    for signed, signature in _SIGNATURES.items():
        if signature.match(file.opening.text):
            return signed
    if layout.format is None and name == "tsv" and module("tsv").is_column_file(file.opening, layout):
        return "conll"
    return name


def read(file: File, name: str, layout: Layout) -> Iterator[Sheet]:
    return module(name).read(file, layout._replace(format=name))
