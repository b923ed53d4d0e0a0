"""What every format reads a file into: named columns of cells, which have no roles yet."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, islice

import numpy as np
from numpy.typing import ArrayLike

from jcrf._errors import InputError, suggestion
from jcrf.data._advice import excerpt
from jcrf.data._cells import parse_list
from jcrf.data._corpus import Corpus, Json, flatten
from jcrf.data._lines import Block
from jcrf.data._names import key

MAX_TITLE = 20
"""A header is among this many first lines."""
SAMPLE = 50
"""So many cells show what a column holds."""

_SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True, eq=False)
class Sheet:
    """A row is a token, an example to classify, or a whole sequence whose cells hold lists or a text."""

    format: str
    rows: Corpus
    """A token for each row, with what the syntax says of it: its line, its sentence, its attributes or its vector."""
    columns: Mapping[str, Sequence[Json]]
    """By their names in lower case; or where the file names none, by their numbers from 1."""
    has_header: bool = True
    """Whether the columns have names."""
    is_flat: bool = False
    """Whether the syntax leaves it open which rows form a sequence, as in a table."""
    is_typed: bool = False
    """Whether cells are JSON's values, with None where there is none, and not strings."""
    label_choices: tuple[str, ...] = ()
    """The columns that the format offers as the label."""
    has_fixed_fields: bool = False
    """Whether the columns beside the words are the format's own fields, which are inputs only on request."""
    parts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a column that packs several, those."""
    offsets: str | None = None
    """What its spans count, if the format says."""
    has_decimal_commas: bool = False
    breaks: Sequence[int] = ()
    """The rows that follow an empty one."""
    doubts: Sequence[str] = ()
    """For each row, why a labelling tool does not vouch for it, or else nothing."""
    remarks: Sequence[tuple[str, str]] = ()
    """What the format passed over: a place and a description for each."""
    label_names: tuple[str, ...] | None = None
    """The names of the labels 0, 1, ..., if the file stores them."""
    original: object = None
    """What the format needs, to write the file back."""
    original_rows: Sequence[Json] = ()
    """Each row as the file had it: its cells, or its object."""
    _strings: dict[str, Sequence[str]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return self.rows.num_tokens

    @property
    def source(self) -> str:
        return self.rows.source

    def where(self, row: int) -> str:
        """The place of a row, for a message. A JSON array may be all on one line."""
        lines = self.rows.lines
        is_json = self.is_typed and not self.offsets
        if is_json and lines is not None and len(lines) > 1 and lines[0] == lines[1]:
            return f"{self.rows.where(row)}, object {row + 1}"
        return self.rows.where(row)

    def require(self, name: str) -> str:
        """The key of a column that must be there."""
        if key(name) not in self.columns:
            hint = suggestion(name, self.columns) if self.has_header else "its columns have no names"
            raise InputError(f"{self.source}: has no column {name!r}; {hint}")
        return key(name)

    def strings(self, name: str) -> Sequence[str]:
        """A column's cells as text, with no spaces around them."""
        if not self.is_flat:
            return self.columns[name]
        if name not in self._strings:
            cells = [(cell if type(cell) is str else _as_string(cell)).strip() for cell in self.columns[name]]
            self._strings[name] = cells
        return self._strings[name]

    def holds_lists(self, name: str) -> bool:
        """Whether most of a column's first cells are lists."""
        sample = [cell for _, cell in self.filled(name)]
        lists = sample if self.is_typed else map(parse_list, sample)
        return self.is_flat and 2 * sum(isinstance(cell, list) for cell in lists) >= len(sample) > 0

    def filled(self, name: str) -> list[tuple[int, Json]]:
        """A column's first cells that are not empty, with their rows."""
        return list(islice((pair for pair in enumerate(self.columns[name]) if pair[1] not in (None, "")), SAMPLE))

    def values(self, name: str) -> Sequence[Json]:
        """A column's cells as JSON would have them."""
        cells = self.columns[name]
        if self.is_typed or not self.holds_lists(name):
            return cells
        lists = [parse_list(cell) for cell in cells]
        for row, cell in enumerate(cells):
            if lists[row] is None and cell.strip():
                raise InputError(f"{self.where(row)}: {name!r} is not a whole list: {excerpt(cell)}")
        return lists

    def take(self, rows: Sequence[int]) -> "Sheet":
        """These rows of a flat sheet, in ascending order."""
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return replace(self, rows=self.rows.take(np.array(rows, int)), columns=columns, doubts=(), breaks=())

    def without(self, names: Iterable[str]) -> "Sheet":
        left_out = set(names)
        columns = {name: cells for name, cells in self.columns.items() if name not in left_out}
        return replace(
            self, columns=columns, label_choices=tuple(name for name in self.label_choices if name in columns)
        )


def _as_string(cell: object) -> str:
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return "" if cell is None else str(cell)


def check_text(strings: Iterable[str], name: str, where: str) -> None:
    """JSON can spell strings that are not Unicode."""
    if _SURROGATE.search("".join(strings)):
        raise InputError(f"{where}: a {name} holds half of a surrogate pair (\\ud800 to \\udfff), which is not text")


def by_name(names: Sequence[str], columns: Iterable[Sequence[Json]], source: str) -> dict[str, Sequence[Json]]:
    """The columns under their keys. One with no name is called as pandas calls it."""
    keys = [key(name) or f"unnamed: {place}" for place, name in enumerate(names)]
    for name, count in Counter(keys).items():
        if count > 1:
            raise InputError(f"{source}: has two columns named {name!r}")
    return dict(zip(keys, columns, strict=True))


def by_number(columns: Iterable[Sequence[str]]) -> dict[str, Sequence[str]]:
    return {str(number): cells for number, cells in enumerate(columns, 1)}


def lone_rows(source: str, lines: ArrayLike) -> Corpus:
    """The rows of a flat sheet."""
    lines = np.asarray(lines, int)
    return Corpus(np.ones(len(lines), int), source=source, lines=lines)


def sentences_of(block: Block, tokens: ArrayLike, blanks: ArrayLike, markers: ArrayLike) -> Corpus:
    """Takes the indices of the lines that are tokens, that are blank, and that mark documents."""
    rows = np.asarray(tokens, int)
    after_blanks = np.r_[0, np.searchsorted(rows, blanks)]
    firsts = after_blanks[np.diff(after_blanks, append=len(rows)) > 0]
    documents = np.unique(np.searchsorted(markers, rows[firsts]), return_inverse=True)[1]
    lengths = np.diff(firsts, append=len(rows))
    return Corpus(
        lengths,
        documents=documents,
        source=block.source,
        lines=rows + block.first_line,
        lacks_document=None if np.size(markers) else np.ones(len(lengths), bool),
    )


def stacked(sheets: Sequence[Sheet]) -> Sheet:
    """The rows of all, with no inputs but their cells. Only typed sheets may differ in their columns."""
    first = sheets[0]
    if len(sheets) == 1:
        return first
    names = dict.fromkeys(flatten(sheet.columns for sheet in sheets))
    columns = {name: flatten(sheet.columns.get(name, [None] * len(sheet)) for sheet in sheets) for name in names}
    starts = accumulate(map(len, sheets), initial=0)
    lines = [sheet.rows.lines for sheet in sheets if sheet.rows.lines is not None]
    rows = Corpus(
        np.concatenate([sheet.rows.lengths for sheet in sheets]),
        source=first.source,
        lines=np.concatenate(lines) if lines else None,
    )
    return replace(
        first,
        rows=rows,
        columns=columns,
        label_choices=tuple(dict.fromkeys(flatten(sheet.label_choices for sheet in sheets))),
        breaks=[start + row for start, sheet in zip(starts, sheets, strict=False) for row in sheet.breaks],
        doubts=flatten(sheet.doubts or [""] * len(sheet) for sheet in sheets),
        original_rows=flatten(sheet.original_rows for sheet in sheets),
    )
