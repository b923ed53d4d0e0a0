"""What a cell holds: tags, a list, or a number."""

import json
import math
import re
import warnings
from collections.abc import Iterable, Sequence
from itertools import islice

from jcrf.data._corpus import UNKNOWN

MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?"])
"""How tools write a missing number, in lower case."""
IGNORED = "-100"
"""The label that PyTorch's losses skip, and so the one that `datasets` gives the later pieces of a word."""

_ENTITY_TAG = re.compile(r"(?:[O?]\^)*[BIESLUM][-_]\S.*")
_ITEM = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++)"""
_WITHOUT_COMMAS = re.compile(rf"\[\s*+{_ITEM}(?:\s++{_ITEM})++\s*\]")
_AMOUNT = re.compile(r"\W{0,2}\d[\d.,'\s]*\W?")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"\s*[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?\s*")
_RANKED = re.compile(r"(^|/)(\d\.\d+|\d(\.\d+)?e-\d+)$|/[01]$")


def are_entity_tags(values: Iterable[str]) -> bool:
    """Whether some are like `B-PER`, and the rest are `O`."""
    distinct = set(values)
    others: Iterable[str] = distinct - {"O", "o", UNKNOWN, ""}
    return bool(others) and all(map(_ENTITY_TAG.fullmatch, map(str.upper, others) if "o" in distinct else others))


def split_tags(cell: str) -> list[str]:
    """Tags with spaces between them, or else with commas.

    >>> split_tags("B-PER, O"), split_tags("NN , VB")
    (['B-PER', 'O'], ['NN', ',', 'VB'])
    """
    tags = cell.replace(",", " ").split()
    return tags if are_entity_tags(tags) or set(tags) == {"O"} else cell.split()


def parse_list(cell: str) -> list[object] | None:
    """The list that JSON, Python or NumPy wrote, if the cell is one. No code is run.

    >>> parse_list('["a", "b"]'), parse_list("[(0, 3, 'PER')]"), parse_list("['a' 'b']"), parse_list("[a]")
    (['a', 'b'], [[0, 3, 'PER']], ['a', 'b'], None)
    """
    cell = cell.strip()
    if not cell.startswith("[") or not cell.endswith("]"):
        return None
    if _WITHOUT_COMMAS.fullmatch(cell):  # Python would join these strings into one
        cell = f"[{', '.join(re.findall(_ITEM, cell))}]"
    for load in (json.loads, _python_list):
        try:
            return list(load(cell))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _python_list(cell: str) -> list[object]:
    import ast

    with warnings.catch_warnings(action="ignore"):
        return list(json.loads(json.dumps(list(ast.literal_eval(cell)))))  # tuples become lists


def to_float(text: str) -> float:
    """The number, or NaN."""
    try:
        return math.nan if "_" in text else float(text)
    except ValueError:
        return math.nan


def is_number(cell: str) -> bool:
    return not math.isnan(to_float(cell.replace(",", ".")))


def are_numbers(cells: Iterable[str]) -> bool:
    """Whether most are. An amount such as `$1,200` counts, so that it is refused and does not pass for a word."""
    sample = list(islice((cell for cell in cells if cell.lower() not in MISSING), 1000))
    return 2 * sum(is_number(cell) or bool(_AMOUNT.fullmatch(cell)) for cell in sample) >= len(sample) > 0


def are_prose(cells: Sequence[str]) -> bool:
    """Whether over a quarter are more than a word."""
    return 4 * sum(" " in cell or len(cell) > 20 for cell in cells) > len(cells)


def are_ranked(cells: Iterable[str]) -> bool:
    """Whether the column is one that `--marginals` or `--top-k` adds."""
    return all(cell == "_" or _RANKED.search(cell) for cell in set(cells))


def as_text(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    cell = cell.replace("\r", " ")
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def as_written(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell
