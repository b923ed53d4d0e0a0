"""Raw documents to cut into sentences: a whole file, or each text of a collection."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jcrf._errors import InputError
from jcrf.data import formats
from jcrf.data._layout import Layout
from jcrf.data._lines import File
from jcrf.data._names import DOCUMENT, TEXTS, first_of, key
from jcrf.data._sheet import Sheet, check_text

_COLLECTIONS = ("jsonl", *formats.TABLES)
_IDS = ("id", "_id", "uid", "uuid", "guid")


class Documents(NamedTuple):
    source: str
    texts: Sequence[str]
    ids: Sequence[object]


def read_documents(path: Path | None, layout: Layout, file_id: str | None) -> Iterator[Documents]:
    """A collection comes a block at a time. A document with no id of its own has its number in the file, from 1.

    Args:
        layout: Has the format if the user named one, and may have the name of the texts' column.
        file_id: That of the document, if the file is one.
    """
    from jcrf.data.formats._looks import is_json

    name = layout.format or formats.by_name(path)
    is_collection = name in _COLLECTIONS
    file = File(path, layout.encoding, is_streamed=True, as_written=not is_collection)
    if not is_collection and not (layout.format is None and is_json(file.opening)):
        yield Documents(file.name, [file.whole().text], [file_id])
        return
    count = 0
    for sheet in formats.read(file, str(name) if is_collection else "jsonl", Layout(text=layout.text)):
        if len(sheet):
            yield Documents(file.name, _texts(sheet, layout), _ids(sheet, count))
        count += len(sheet)


def _texts(sheet: Sheet, layout: Layout) -> Sequence[str]:
    """In the column of the training data's name, or a usual one, or else the only one that is no id."""
    others = [name for name in sheet.columns if name not in _IDS and not DOCUMENT.fullmatch(name)]
    usual = [key(layout.text or "text"), *TEXTS, "body", "abstract", "document", "note", "report"]
    name = first_of(usual, sheet.columns) or (others[0] if len(others) == 1 else sheet.require("text"))
    texts = sheet.columns[name]
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"{sheet.where(row)}: has no text under {name!r}")
        check_text([text], "text", sheet.where(row))
    return texts


def _ids(sheet: Sheet, before: int) -> Sequence[object]:
    numbered = [name for name in sheet.columns if DOCUMENT.fullmatch(name) and name.endswith(("id", "name"))]
    name = first_of([*_IDS, *numbered], sheet.columns)
    ids = sheet.columns[name] if name else [None] * len(sheet)
    return [before + row if own in (None, "") else own for row, own in enumerate(ids, 1)]
