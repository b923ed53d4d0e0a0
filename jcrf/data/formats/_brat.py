"""brat's standoff format: a text in `NAME.txt`, and its annotations in `NAME.ann`."""

import re
from collections.abc import Iterator

from jcrf._errors import InputError
from jcrf.data._advice import Remarks, excerpt
from jcrf.data._layout import Layout
from jcrf.data._lines import Block, File, read_text
from jcrf.data._sheet import Sheet
from jcrf.data.formats._standoff import Document, sheet_of
from jcrf.data.spans._mentions import Mention, from_pieces, is_quoted
from jcrf.data.spans._offsets import from_utf16

_ENTITY = re.compile(
    r"\s*T\S*\s+(?P<type>\S[^\t]{0,200}?)\s"
    r"(?P<pieces>\d{1,15}\s+\d{1,15}(?:; ?\d{1,15} \d{1,15})*+)(?:\s(?P<quoted>.*))?"
)
_OTHER = re.compile(r"\s*(?:[REAMN#]\S*|\*)\s")


def read(file: File, layout: Layout) -> Iterator[Sheet]:
    if file.path is None:
        raise InputError("brat has two files for a document, so it cannot come from standard input")
    text_path = file.path.with_suffix(".txt")
    annotations_path = file.path if file.path.suffix.lower() == ".ann" else file.path.with_suffix(".ann")
    annotations = File(annotations_path, layout.encoding).whole()
    as_written = read_text(text_path, layout.encoding, as_written=True)
    text, mentions, remarks = _best_reading(annotations, as_written)
    yield sheet_of("brat", str(text_path), [Document(text_path.stem, text, 1, mentions)], remarks)


def _best_reading(annotations: Block, as_written: str) -> tuple[str, list[tuple[str, Mention]], Remarks]:
    """The text and the entities, counted so that the most cover what they quote.

    brat counts the characters of the file. Other tools count a line end as one, or count UTF-16 units.
    """
    readings = []
    for text in dict.fromkeys([as_written, re.sub(r"\r\n?", "\n", as_written), f"\ufeff{as_written}"]):
        remarks = Remarks()
        places, by_characters = _entities(annotations, text, remarks)
        for mentions in (by_characters, from_utf16(by_characters, text)):
            reading = text, list(zip(places, mentions, strict=True)), remarks
            num_quoted = sum(is_quoted(mention, text) for mention in mentions)
            if num_quoted == len(mentions):
                return reading
            readings.append((num_quoted, reading))
    _, best = max(readings, key=lambda scored: scored[0])
    return best


def _entities(annotations: Block, text: str, remarks: Remarks) -> tuple[list[str], list[Mention]]:
    """The place of each entity, and the entities."""
    places = []
    mentions = []
    for number, line in annotations.lines().items():
        where = f"{annotations.source}:{number}"
        match = _ENTITY.fullmatch(line)
        if match:
            pieces = [(int(begin), int(end)) for begin, end in map(str.split, match["pieces"].split(";"))]
            quoted = (match["quoted"] or "").strip() or None
            found = from_pieces(pieces, match["type"], quoted, text, remarks.at(where))
            mentions += found
            places += [where] * len(found)
        elif _OTHER.match(line):
            remarks.add(where, "a relation, event, attribute or note is passed over")
        else:
            raise InputError(f"{where}: is not an annotation such as 'T1<tab>PER 0 4<tab>Mira': {excerpt(line)}")
    return places, mentions
