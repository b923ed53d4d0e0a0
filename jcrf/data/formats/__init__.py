"""A module for each format, which knows its syntax and nothing of roles. It is imported when it is first used.

`_exports` and `_standoff` hold what several formats share, `_looks` tells a file that is in another format than it
claims, and `_output` picks the writer.
"""

import os
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from jcrf._errors import InputError, suggestion
from jcrf.data._layout import Layout
from jcrf.data._lines import File, extension
from jcrf.data._parts import Tagged
from jcrf.data._sheet import Sheet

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
"""Those whose sheets are flat, so that their columns can be matched by name."""

_SIGNATURES = {"webanno": re.compile(r"\s*#FORMAT=WebAnno", re.IGNORECASE), "pubtator": re.compile(r"\s*[^\s|]+\|t\|")}


class Format(Protocol):
    """The functions of a format's module. One that we do not write has only `read`."""

    def read(self, file: File, layout: Layout) -> Iterator[Sheet]:
        """The file's sheets: one, or where it is streamed, one for each block."""

    def write(self, tagged: Tagged) -> str:
        """Any corpus, with the answers."""

    def rewrite(self, tagged: Tagged) -> str:
        """Input that was in this format, with the answers."""


def module(name: str) -> Format:
    stem = "table" if name in ("csv", "tsv") else name
    return cast(Format, import_module(f"{__name__}._{stem}"))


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
    if layout.format is None and name == "tsv":
        from jcrf.data.formats._table import is_column_file

        return "conll" if is_column_file(file.opening, layout) else name
    return name


def read(file: File, name: str, layout: Layout) -> Iterator[Sheet]:
    return module(name).read(file, layout._replace(format=name))
