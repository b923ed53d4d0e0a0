"""Which rows of a table form a sequence, and which columns only say where a row is."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np

from jcrf.data import _names
from jcrf.data._cells import is_number, to_float
from jcrf.data._corpus import number, positions
from jcrf.data._sheet import Sheet

WHOLE_FILE = "file"
"""In place of a column's name: all the rows are one sequence."""

_ENOUGH_STEPS = 8
"""In fewer, a column may rise by chance."""
_DATE = (
    r"\d{4}[-./]\d\d?[-./]\d\d?|\d\d?[-./]\d\d?[-./]\d{4}"
    r"|\d\d?[ -][^\W\d]{3,9}[ -]\d{4}|[^\W\d]{3,9} \d\d?, \d{4}"
)
_TIME = re.compile(rf"(?:{_DATE}|\d\d?:\d\d:\d\d)(?:\b|T).*")
_PLACE = re.compile(r"([0-9]{1,15})(?:[-:,][0-9]{1,15})?")


def codes_of(sheet: Sheet, names: Sequence[str]) -> np.ndarray:
    """For each row, the number of its values in these columns. An empty cell repeats the one above it."""
    columns: list[Iterable[str]] = [
        accumulate(sheet.strings(name), lambda above, cell: cell or above) for name in names
    ]
    return number(list(map("\t".join, zip(*columns, strict=True))))[1]


def has_runs(codes: np.ndarray) -> bool:
    """Whether a third of the rows or more repeat the one above."""
    return 3 * int((np.diff(codes) == 0).sum()) >= len(codes)


def stays_together(codes: np.ndarray) -> bool:
    """Whether no value comes back after another, given codes in the order of first appearance."""
    return bool((np.diff(codes) >= 0).all())


def marking(sheet: Sheet, names: Iterable[str], surely: bool) -> tuple[str, ...]:
    """Those of the names that are usual for a sequence, or `surely` so, and whose cells repeat as a sequence's do."""
    matches = {name: _names.SEQUENCE.fullmatch(name) for name in names}
    usual = {name: match for name, match in matches.items() if match and (match["sure"] or not surely)}
    clear = [name for name, match in usual.items() if match["sure"] or match["likely"]]
    in_runs = [name for name in usual if has_runs(codes_of(sheet, [name]))]
    chosen = [name for name in in_runs if name in clear or stays_together(codes_of(sheet, in_runs))]
    chosen = chosen or [name for name in in_runs if stays_together(codes_of(sheet, [name]))]
    return tuple(chosen or [name for name in clear if codes_of(sheet, [name]).max() + 1 < len(sheet)][:1])


def enclosing(sheet: Sheet, names: Iterable[str], sequence: Sequence[str]) -> str | None:
    """The column of the documents: one with a usual name, or one within which the sequences' numbers start again."""
    own = codes_of(sheet, sequence)
    for name in names:
        others = [each for each in sequence if each != name]
        codes = codes_of(sheet, [name])
        if not others or not stays_together(codes) or not has_runs(codes):
            continue
        starts_again = not stays_together(own) and has_runs(own) and stays_together(codes_of(sheet, [name, *others]))
        if starts_again or _names.DOCUMENT.fullmatch(name):
            return name
    return None


def sequence_of_rows(sheet: Sheet, sequence: Sequence[str], are_words: bool) -> np.ndarray:
    """The number of each row's sequence. A sentence is never taken up again, so its number may be used twice."""
    if not sheet.is_flat:
        return np.repeat(np.arange(len(sheet.rows)), sheet.rows.lengths)
    if list(sequence) == [WHOLE_FILE] and WHOLE_FILE not in sheet.columns:
        return np.zeros(len(sheet), int)
    if sequence:
        codes = codes_of(sheet, sequence)
        return np.cumsum(np.diff(codes, prepend=0) != 0) if are_words and has_runs(codes) else codes
    if are_words:
        return np.cumsum(np.isin(np.arange(len(sheet)), [row for row in sheet.breaks if row]))
    return np.arange(len(sheet))


def is_position(name: str, cells: Sequence[str], sequences: np.ndarray, are_words: bool) -> bool:
    """Whether the column numbers the rows or the sequences, or gives each row's time or its offset in a text."""
    is_named = bool(_names.POSITION.fullmatch(name) or _names.SEQUENCE.fullmatch(name))
    if _TIME.fullmatch(cells[0]) and not are_words:
        return all(_TIME.fullmatch(cell) for cell in cells if cell)
    if not is_named and not all(map(_PLACE.fullmatch, cells)):
        return False
    ordered = [cells[row] for row in np.argsort(sequences, kind="stable").tolist()]
    values = np.array([to_float(cell.replace(",", ".")) if is_named else _first_place(cell) for cell in ordered])
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(values)
    places = positions(np.bincount(sequences))
    inside = places[1:] > 0
    if not inside.any():
        return is_named and len(cells) > 1 and bool((steps > 0).all())
    if is_named:
        is_constant = (np.diff(number(ordered)[1])[inside] == 0).all()
        are_names = len({*zip(cells, sequences.tolist(), strict=True)}) == len(cells) and not any(map(is_number, cells))
        return bool(is_constant or are_names or (steps[inside] > 0).all())
    if are_words and places.max() > 1 and values[0] in (0, 1) and (values - places == values[0]).all():
        return True
    rises = (steps[inside] > 0).all() if are_words else (steps[inside] == 1).all()
    numbers_sequences = sequences.max() > 1 and (steps == ~inside).all()
    return bool(inside.sum() >= _ENOUGH_STEPS and (rises or numbers_sequences))


def _first_place(cell: str) -> float:
    return float(re.split("[-:,]", cell)[0])


def are_offsets(begins: Sequence[str], ends: Sequence[str], words: Sequence[str]) -> bool:
    """Whether two columns say where each word begins and ends, which shows even in a few rows."""
    rows = zip(begins, ends, words, strict=True)
    return all(to_float(end) - to_float(begin) == len(word) for begin, end, word in rows)


def numbering(sheet: Sheet, names: Iterable[str]) -> dict[str, int]:
    """Those whose whole numbers cut the rows into runs, and never come back; each with its number of runs."""
    whole = {name: codes_of(sheet, [name]) for name in names if _holds_whole_numbers(sheet.strings(name))}
    return {
        name: int(codes.max()) + 1
        for name, codes in whole.items()
        if stays_together(codes) and 0 < codes.max() < len(codes) / 3
    }


def _holds_whole_numbers(cells: Sequence[str]) -> bool:
    """In every row; or, counting up, in the first row of each run."""
    filled = list(filter(None, cells))
    if not all(map(str.isdigit, filled)):
        return False
    return len(filled) == len(cells) or bool(cells[0] and (np.diff(list(map(to_float, filled))) == 1).all())
