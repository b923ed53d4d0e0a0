"""The header and the rows of a CSV or TSV file."""

import importlib.util
import io
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, pairwise, takewhile
from types import ModuleType

import numpy as np

from jcrf._errors import InputError, suggestion
from jcrf.data._corpus import Corpus
from jcrf.data._layout import CLASSES, TAGS, TEXTS, WORDS, Layout, excerpt, input_names, key, to_float
from jcrf.data._text import MAX_LINE, Block

MAX_TITLE = 20
"""The header is among this many first lines."""

SEQUENCE_NAME = re.compile(
    r"(?:(?P<sure>sent(?:ence)?|seq(?:uence)?)|(?P<likely>series|trial|recording|episode|trajectory|utterance)"
    r"|session|run|track|doc(?:ument)?|subject|participant|patient|user|file(?:name)?)"
    r"[ _.-]?(?:id|idx|index|no\.?|nr|num|number|#)?|id"
)
"""The usual names of a column that says which sequence a row belongs to."""

ANSWER = re.compile(
    r"(?:prediction_)?(?:second_)?(?:probability|rank\d+|prediction)"
    r"|prediction_(?:tokens|entities|marginals|top_k|explanations|second_label)"
)
"""The names under which `jcrf tag` adds its answers."""

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"\s*[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?\s*")
_QUOTED_CELL = re.compile(r'"(?:[^"]++|"")*+"')


def _own_csv() -> ModuleType:
    """A private instance of the module behind `csv`, with settings of its own.

    The default limit on a cell is shorter than many documents. It is a module's setting and not a reader's, so raising
    that of `csv` itself would change it for the whole process.
    """
    spec = importlib.util.find_spec("_csv")
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


csv = _own_csv()


@dataclass(frozen=True)
class Table(Block):
    """A block whose text has been cut into cells."""

    delimiter: str = ","
    names: list[str] = field(default_factory=list)
    """Empty where the file has no header, and the layout names its columns by position."""
    rows: dict[int, list[str]] = field(default_factory=dict)
    """The rows that are not empty, by their lines. All are of one width."""
    opens_file: bool = True
    bare: bool = False
    """Whether each line is a row, whose cells are kept with their quotation marks, as most TSV files have them bare."""

    @cached_property
    def keys(self) -> list[str]:
        return [key(name) for name in self.names]

    def corpus(self) -> Corpus:
        """Each row as a sequence of one token, with no inputs yet."""
        return Corpus(np.ones(len(self.rows), int), source=self.source, lines=np.array(list(self.rows), int))

    def unquoted(self, cells: list[str]) -> list[str]:
        if not self.bare or '"' not in "".join(cells):
            return cells
        return [cell[1:-1].replace('""', '"') if _QUOTED_CELL.fullmatch(cell) else cell for cell in cells]

    def cells(self, name: str) -> list[str]:
        """A column's cells, as they are."""
        if self.keys.count(key(name)) > 1:
            raise InputError(f"{self.source}: has two columns named {name!r}")
        if key(name) not in self.keys:
            raise InputError(f"{self.source}: has no column {name!r}; {suggestion(name, self.names)}")
        place = self.keys.index(key(name))
        return self.unquoted([cells[place] for cells in self.rows.values()])

    def column(self, name: str) -> list[str]:
        return [cell.strip() for cell in self.cells(name)]


def tables(pieces: Iterable[Block], layout: Layout) -> Iterator[Table]:
    """The rows, as they arrive. Even a file with none gives one table."""
    csv.field_size_limit(MAX_LINE)
    pieces = iter(pieces)
    table, body = _opening(pieces, layout)
    ends: list[int] = []  # the last line of each piece that the reader has begun

    def lines() -> Iterator[str]:
        for piece in chain([body], pieces):
            if piece.text:
                ends.append(piece.first_line + piece.text.count("\n", 0, -1))
                yield from io.StringIO(piece.text.replace("\r", " "))

    table = replace(table, bare=layout.format == "tsv" and table.delimiter == "\t")
    if table.bare:
        reader = csv.reader(lines(), delimiter="\t", quoting=csv.QUOTE_NONE)
    else:
        blanks = " \t\n".replace(table.delimiter, "")  # the strict reader refuses these after a closing quotation mark
        trimmed = (line.rstrip(blanks) + "\n" if line.rstrip().endswith('"') else line for line in lines())
        reader = csv.reader(trimmed, delimiter=table.delimiter, skipinitialspace=True, strict=True)
    line, width = body.first_line, len(table.names)
    try:
        for cells in reader:
            if "".join(table.unquoted(cells)).strip() and (layout.literal or not _repeats_header(cells, table)):
                width = width or len(cells)
                table.rows[line] = _fitted(cells, width, table, line)
            line = body.first_line + reader.line_num
            if line > ends[0]:
                yield table
                table, ends[:] = replace(table, rows={}, opens_file=False), [end for end in ends if end >= line]
    except csv.Error as error:
        cause = f"is past the limit of {MAX_LINE:,} characters" if "limit" in str(error) else "is not closed properly"
        raise InputError(f'{table.source}:{line}: a quoted cell {cause} ({error}); inside one, write " as ""') from None
    if table.opens_file:
        yield table


def _repeats_header(cells: list[str], table: Table) -> bool:
    """As it does where files were joined end to end. The first cell may then begin with a byte order mark."""
    names = table.names
    return (
        len(names) > 1
        and cells[1 : len(names)] == names[1:]
        and key(cells[0].strip('\ufeff"')) == key(names[0].strip('"'))
    )


def _fitted(cells: list[str], width: int, table: Table, line: int) -> list[str]:
    if len(cells) < width or "".join(table.unquoted(cells[width:])).strip():
        cause = f"is a quotation mark or a {table.delimiter!r} missing or astray?"
        if table.bare and any(cell.startswith('"') for cell in cells):
            cause = "if quoted cells hold tabs or line breaks, set data.format=csv; the cells are"
        raise InputError(
            f"{table.source}:{line}: has {len(cells)} cells, but the {'header' if table.names else 'first row'} "
            f"has {width}; {cause} {excerpt(cells)}"
        )
    return cells[:width]


def _opening(pieces: Iterator[Block], layout: Layout) -> tuple[Table, Block]:
    """Take pieces until the header is among them. Returns a table with no rows yet, and the text under the header."""
    text, source, at = "", "", None
    for piece in pieces:
        text, source = text + piece.text, piece.source
        at = header_line(text, layout)
        if at is not None or text.count("\n") >= MAX_TITLE or (_by_position(layout) and text.strip()):
            break
    if at is not None:
        lines = text.split("\n", at + 1)
        delimiter, names = _header(lines[at], layout)
        while not names[-1].strip():
            names.pop()
        return Table("", source, delimiter=delimiter, names=names), Block("".join(lines[at + 1 :]), source, at + 2)
    if text.strip() and not _by_position(layout):
        names = [layout.text] if layout.text else input_names(layout.columns or ()) or [layout.label or "label"]
        first = next(line for line in text.split("\n") if line.strip())
        raise InputError(
            f"{source}:1: found no header with {excerpt(', '.join(names))}; the file begins {excerpt(first)}. "
            "Name the columns in data.label and data.text, or, with no header, in order in data.columns"
        )
    return Table("", source, delimiter=_delimiter_without_header(text, layout)), Block(text, source)


def _by_position(layout: Layout) -> bool:
    return layout.columns is not None and layout.label is None and layout.text is None


def header_line(text: str, layout: Layout) -> int | None:
    """The first line with the names that we look for. A title may be one such name alone, so a wider line wins."""
    named = {key(name) for name in input_names(layout.columns or ())}
    wanted = {key(layout.text)} if layout.text else named or ({key(layout.label)} if layout.label else set())
    rows = [list(map(key, _header(line, layout)[1])) for line in text.split("\n", MAX_TITLE)[:MAX_TITLE]]
    lines = [set(row) - {""} for row in rows]
    alone = None
    for i, names in enumerate(lines):
        if i and _by_position(layout) and not names & {*CLASSES, *TAGS}:
            continue  # in a file with no header, a row may hold the word "text"
        if _is_title(rows[i], rows[i + 1 :]):
            continue
        found = {*names, *map(identifier, names), *(["word"] if names & {*WORDS, *TEXTS} else [])}
        if wanted <= found if wanted else names & {*CLASSES, *TEXTS} or sum(map(_is_usual, names)) > 1:
            if len(names) > 1:
                return i if alone is None or names & {*CLASSES, *TAGS, key(layout.label or "")} else alone
            alone = i if alone is None else alone
    if alone is not None or wanted:
        return alone
    filled = [(i, names) for i, names in enumerate(lines) if names]
    return next((i for (i, names), (_, row) in pairwise(filled) if _heads_numbers(names, row, layout)), None)


def _is_title(row: list[str], below: list[list[str]]) -> bool:
    """A line such as `Tags,Words` is no header where the next that is as wide names more columns, or two parts."""
    width = max((i for i, name in enumerate(row, 1) if name), default=0)
    names = next((each for each in below if any(each[width - 1 :])), [])
    if width < 2 or {*row} & {*CLASSES, *TEXTS}:
        return False
    parts = {*names} & {*CLASSES, *TAGS}, {*names} & {*TEXTS, *WORDS}, any(map(SEQUENCE_NAME.fullmatch, names))
    return sum(map(bool, parts)) + any(names[width:]) > 1


def identifier(name: str) -> str:
    """A text column's name, as templates can spell it."""
    return re.sub(r"^(?=\d)|\W+", "_", name)


def answer_columns(keys: list[str]) -> list[str]:
    """The columns that an earlier tagging added."""
    if "prediction" not in keys:
        return []
    before = takewhile(ANSWER.fullmatch, reversed(keys[: keys.index("prediction")]))
    return [*before, "prediction"]


def as_text(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    cell = cell.replace("\r", " ")
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def as_written(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell


def _is_usual(name: str) -> bool:
    return name in (*TAGS, *WORDS) or bool(SEQUENCE_NAME.fullmatch(name))


def _heads_numbers(names: set[str], row: set[str], layout: Layout) -> bool:
    """For a table with no labels: whether a line of names has a sequence's among them, or only numbers under it."""
    grouped = names & {*map(key, layout.sequence or ())} or any(map(SEQUENCE_NAME.fullmatch, names))
    return not any(map(is_number, names)) and (any if grouped and len(names) > 1 else all)(map(is_number, row))


def is_number(cell: str) -> bool:
    return not math.isnan(to_float(cell.replace(",", ".")))


def _header(line: str, layout: Layout) -> tuple[str, list[str]]:
    """The delimiter that cuts the line into the most names, and those names."""
    usual = "\t" if layout.format == "tsv" else ","
    choices: dict[str, list[str]] = {
        delimiter: next(csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True), [])
        for delimiter in (usual if usual == "\t" and usual in line else f"{usual};\t,")
    }
    # Spreadsheets leave commas unquoted in a file of semicolons, so a name that we know counts before the number.
    known = {*CLASSES, *TEXTS, key(layout.label or "label"), key(layout.text or "text")}
    return max(choices.items(), key=lambda choice: (len(known & set(map(key, choice[1]))), len(choice[1])))


def _delimiter_without_header(text: str, layout: Layout) -> str:
    """The usual one, unless only semicolons cut the first rows evenly."""
    if layout.format == "tsv":
        return "\t"

    def fits(delimiter: str) -> bool:
        rows = islice(csv.reader(io.StringIO(text.replace("\r", " ")), delimiter=delimiter), MAX_TITLE)
        return {len(row) for row in rows if row} == {len(layout.columns or ())}

    return ";" if fits(";") and not fits(",") else ","
