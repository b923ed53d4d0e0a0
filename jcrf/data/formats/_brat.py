"""brat's standoff format: a text in `NAME.txt`, and its annotations in `NAME.ann`."""

import re
from collections.abc import Iterator
from functools import partial

from jcrf._errors import InputError
from jcrf.data import _mentions
from jcrf.data._layout import Layout, excerpt
from jcrf.data._mentions import Mention
from jcrf.data._sheet import Sheet
from jcrf.data._standoff import Document, sheet_of
from jcrf.data._text import File, read_text

_ENTITY = re.compile(
    r"\s*T\S*\s+(?P<type>\S[^\t]{0,200}?)\s"
    r"(?P<pieces>\d{1,15}\s+\d{1,15}(?:; ?\d{1,15} \d{1,15})*+)(?:\s(?P<quoted>.*))?"
)
_OTHER = re.compile(r"\s*(?:[REAMN#]\S*|\*)\s")


def read(file: File, layout: Layout) -> Iterator[Sheet]:
    if file.path is None:
        raise InputError("brat has two files for a document, so it cannot come from standard input")
    text_path = file.path.with_suffix(".txt")
    annotations = File(file.path.with_suffix(".ann"), layout.encoding).whole()
    as_written = read_text(text_path, layout.encoding, as_written=True)
    # brat counts the characters of the file. Other tools count a line end as one, or count UTF-16 units.
    readings = []
    for text in dict.fromkeys([as_written, re.sub(r"\r\n?", "\n", as_written), f"\ufeff{as_written}"]):
        remarks: list[tuple[str, str]] = []
        places, mentions = _entities(annotations.source, annotations.lines(), text, remarks)
        for way in (mentions, _mentions.from_utf16(mentions, text)):
            num_quoted = sum(_mentions.is_quoted(mention, text) for mention in way)
            readings.append(
                (num_quoted, Document(text_path.stem, text, 1, list(zip(places, way, strict=True))), remarks)
            )
        if readings[-2][0] == len(mentions):
            break
    _, document, remarks = max(readings, key=lambda reading: reading[0])
    yield sheet_of("brat", str(text_path), [document], remarks)


def _entities(
    source: str, lines: dict[int, str], text: str, remarks: list[tuple[str, str]]
) -> tuple[list[str], list[Mention]]:
    """The entities, and the place of each."""

    def remark_at(where: str, what: str) -> None:
        remarks.append((where, what))

    places = []
    mentions = []
    for number, line in lines.items():
        where = f"{source}:{number}"
        match = _ENTITY.fullmatch(line)
        if match:
            pieces = [(int(begin), int(end)) for begin, end in map(str.split, match["pieces"].split(";"))]
            quoted = (match["quoted"] or "").strip() or None
            found = _mentions.from_pieces(pieces, match["type"], quoted, text, partial(remark_at, where))
            mentions += found
            places += [where] * len(found)
        elif _OTHER.match(line):
            remark_at(where, "a relation, event, attribute or note is passed over")
        else:
            raise InputError(f"{where}: is not an annotation such as 'T1<tab>PER 0 4<tab>Mira': {excerpt(line)}")
    return places, mentions
