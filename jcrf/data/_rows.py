"""The rows and the header of a CSV or TSV file."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from jcrf._errors import InputError
from jcrf.data import _blocks
from jcrf.data._layout import Layout, excerpt, input_names
from jcrf.data._text import MAX_LINE, Block

LABELS = ("label", "class", "category", "target")
TEXTS = ("text", "sentence", "content")
FOR_TOKENS = (
    "A table holds one example a row. For a token a line, set data.format to conll, and save the file with tabs, "
    "no header, and a blank line between sentences"
)
MAX_TITLE = 20
"""The header is among this many first lines."""

_QUOTED = r'"(?:[^"]++|"")*+'
_CELL = re.compile(rf'(?<![^,;\t\n]) *+{_QUOTED}(?:"|\Z)|\n')
_QUOTED_CELL = re.compile(rf'{_QUOTED}"')


class Header(NamedTuple):
    delimiter: str
    names: list[str] | None
    """None where the file has no header, and the layout names its columns by position."""


class Row(NamedTuple):
    line: int
    cells: list[str]


def key(name: str) -> str:
    return name.strip().casefold()


def blocks(pieces: Iterable[Block], layout: Layout) -> Iterator[Block]:
    """Whole rows. Each block knows the header."""
    pieces = iter(pieces)
    first = body(pieces, layout)
    cut = _blocks.at_any_line if _line_a_row(read_header(first.header, layout), layout) else _at_row_end
    for block in _blocks.regroup(chain([first], pieces), cut):
        yield block._replace(header=first.header)


def body(pieces: Iterator[Block], layout: Layout) -> Block:
    """Take pieces until the header is among them, and return what follows it."""
    opening, at = Block("", ""), None
    for piece in pieces:
        opening = Block(opening.text + piece.text, piece.source)
        at = header_line(opening.text, layout)
        if at is not None or opening.text.count("\n") >= MAX_TITLE or (_by_position(layout) and opening.text.strip()):
            break
    if at is not None:
        lines = opening.text.split("\n", at + 1)
        return Block("".join(lines[at + 1 :]), opening.source, at + 2, header=lines[at])
    if opening.text.strip() and not _by_position(layout):
        raise InputError(_no_header(opening, layout))
    return opening


def _line_a_row(header: Header, layout: Layout) -> bool:
    return layout.format == "tsv" and header.delimiter == "\t"


def _by_position(layout: Layout) -> bool:
    return layout.columns is not None and layout.label is None and layout.text is None


def header_line(text: str, layout: Layout) -> int | None:
    """The first line with the names that we look for. A title may be one such name alone, so a wider line wins."""
    named = {key(name) for name in input_names(layout.columns or ())}
    wanted = {key(layout.text)} if layout.text else named or ({key(layout.label)} if layout.label else set())
    alone = None
    for i, line in enumerate(text.split("\n", MAX_TITLE)[:MAX_TITLE]):
        names = set(map(key, read_header(line, layout).names or ())) - {""}
        if i and _by_position(layout) and not names & set(LABELS):
            continue  # in a file with no header, a row may hold the word "text"
        if wanted <= names if wanted else names & {*LABELS, *TEXTS}:
            if len(names) > 1:
                return i if alone is None or names & {*LABELS, key(layout.label or "")} else alone
            alone = i if alone is None else alone
    return alone


def _no_header(opening: Block, layout: Layout) -> str:
    names = [layout.text] if layout.text else input_names(layout.columns or ()) or [layout.label or "label"]
    first = next(line for line in opening.text.split("\n") if line.strip())
    return (
        f"{opening.source}:1: found no header with {excerpt(', '.join(names))}; the file begins {excerpt(first)}. "
        f"Name the columns in data.label and data.text, or, with no header, in order in data.columns. {FOR_TOKENS}"
    )


def read_header(line: str, layout: Layout) -> Header:
    """The delimiter is the one that cuts the header into the most names."""
    usual = "\t" if layout.format == "tsv" else ","
    if not line:
        return Header(usual, None)
    csv.field_size_limit(MAX_LINE)  # the default is shorter than many documents, and is not a reader's option
    choices = [
        Header(delimiter, next(csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True), []))
        for delimiter in (usual, ";", "\t", ",")
    ]
    if usual == "\t" and usual in line:
        return choices[0]
    # Spreadsheets leave commas unquoted in a file of semicolons, so a name that we know counts before the number.
    known = {*LABELS, *TEXTS, key(layout.label or "label"), key(layout.text or "text")}
    return max(choices, key=lambda header: (len(known & set(map(key, header.names or ()))), len(header.names or ())))


def _at_row_end(text: str, continued: bool) -> int:
    """A row continues only inside a quoted cell."""
    if '"' not in text:
        return 0 if continued else len(text)
    end = 0
    for match in _CELL.finditer('"' * continued + text):
        if match[0] == "\n":
            end = match.end() - continued
    return end


def read_rows(block: Block, layout: Layout) -> tuple[Header, list[Row]]:
    """The rows that are not empty, each as wide as the header."""
    header = read_header(block.header, layout)
    if header.names is None and layout.format == "csv":
        header = header._replace(delimiter=_delimiter_without_header(block, layout))
    numbered = _tab_rows(block) if _line_a_row(header, layout) else _quoted_rows(block, header.delimiter)
    rows = [row for row in numbered if "".join(row.cells).strip()]
    if header.names is not None:
        while header.names and not header.names[-1].strip():
            header.names.pop()
    width = len(header.names) if header.names else len(rows[0].cells) if rows else 0
    for line, cells in rows:
        if len(cells) < width or "".join(cells[width:]).strip():
            cause = f"is a quotation mark or a {header.delimiter!r} missing or astray?"
            if _line_a_row(header, layout) and any(cell.startswith('"') for cell in cells):
                cause = "if quoted cells hold tabs or line breaks, set data.format to csv:"
            raise InputError(
                f"{block.source}:{line}: has {len(cells)} cells, but the {'header' if header.names else 'first row'} "
                f"has {width}; {cause} {excerpt(cells)}"
            )
        del cells[width:]
    return header, rows


def _delimiter_without_header(block: Block, layout: Layout) -> str:
    """The comma, unless only semicolons cut the first rows evenly."""
    widths = {
        delimiter: {len(row) for row in islice(csv.reader(_lines(block), delimiter=delimiter), MAX_TITLE) if row}
        for delimiter in ",;"
    }
    expected = {len(layout.columns or ())}
    return ";" if widths[";"] == expected and widths[","] != expected else ","


def _lines(block: Block) -> io.StringIO:
    csv.field_size_limit(MAX_LINE)
    return io.StringIO(block.text.replace("\r", " "))


def _tab_rows(block: Block) -> Iterator[Row]:
    """Most TSV files leave quotation marks bare, so only a cell that is quoted whole loses them."""
    for line, text in enumerate(block.text.split("\n"), block.first_line):
        cells = text.split("\t")
        if '"' in text:
            cells = [cell[1:-1].replace('""', '"') if _QUOTED_CELL.fullmatch(cell) else cell for cell in cells]
        yield Row(line, cells)


def _quoted_rows(block: Block, delimiter: str) -> Iterator[Row]:
    blanks = " \t\n".replace(delimiter, "")  # the strict reader refuses these after a closing quotation mark
    lines = (line.rstrip(blanks) + "\n" if line.rstrip().endswith('"') else line for line in _lines(block))
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), block.first_line
    try:
        for cells in reader:
            yield Row(line, cells)
            line = block.first_line + reader.line_num
    except csv.Error as error:
        raise InputError(
            f'{block.source}:{line}: a quoted cell is not closed properly ({error}); inside one, write " as ""'
        ) from None
