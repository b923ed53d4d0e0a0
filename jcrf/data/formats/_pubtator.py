"""PubTator: for each document `ID|t|title`, `ID|a|abstract`, and then a line for each entity."""

import re
from collections.abc import Iterator

from jcrf._errors import InputError
from jcrf.data._advice import Remarks, excerpt
from jcrf.data._layout import Layout
from jcrf.data._lines import Block, File
from jcrf.data._sheet import Sheet
from jcrf.data.formats._standoff import Document, sheet_of
from jcrf.data.spans._mentions import Mention, is_quoted

_PASSAGE = re.compile(r"\s*(?P<id>[^\s|]+)\|(?P<part>[ta])\|(?P<text>.*)")
_OFFSET = re.compile(r"[0-9]{1,15}")


def read(file: File, layout: Layout) -> Iterator[Sheet]:
    remarks = Remarks()
    yield sheet_of("pubtator", file.name, map(_without_added_blanks, _documents(file.whole(), remarks)), remarks)


def _documents(block: Block, remarks: Remarks) -> list[Document]:
    """Offsets count the title, one character, and then the abstract."""
    documents: list[Document] = []
    mentions: list[tuple[str, Mention]] = []
    for number, line in block.lines().items():
        where = f"{block.source}:{number}"
        passage = _PASSAGE.match(line)
        cells = [cell.strip() for cell in line.split("\t")]
        if passage and passage["part"] == "t":
            mentions = []
            documents.append(Document(passage["id"], passage["text"], number, mentions))
        elif not documents or documents[-1].id != (passage["id"] if passage else cells[0]):
            raise InputError(f"{where}: does not follow a title, ID|t|..., with the same id: {excerpt(line)}")
        elif passage:
            if "\n" in documents[-1].text:
                raise InputError(f"{where}: is the document's second abstract")
            documents[-1] = documents[-1]._replace(text=f"{documents[-1].text}\n{passage['text']}")
        elif len(cells) >= 5 and all(map(_OFFSET.fullmatch, cells[1:3])) and cells[4]:
            mentions.append((where, Mention(int(cells[1]), int(cells[2]), cells[4], cells[3])))
        elif len(cells) >= 4 and not _OFFSET.fullmatch(cells[1]):
            remarks.add(where, "a relation is passed over")
        else:
            raise InputError(f"{where}: needs an id, a start, an end, a text and a type, with tabs: {excerpt(line)}")
    return documents


def _without_added_blanks(document: Document) -> Document:
    """Blanks at the end of the title count, unless the quotations show that they came later."""
    if all(is_quoted(mention, document.text) for _, mention in document.mentions):
        return document
    title, newline, abstract = document.text.partition("\n")
    return document._replace(text=title.rstrip() + newline + abstract)
