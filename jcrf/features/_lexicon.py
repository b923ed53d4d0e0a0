"""Tables from word to value, such as Brown clusters."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jcrf._errors import InputError
from jcrf.data._internal import excerpt, read_text

_CELL = re.compile(r"[^ \t]+")
_BROWN = re.compile(r"([01]+)[ \t]+([^ \t]+)[ \t]+[0-9]+")


class Lexicon(NamedTuple):
    """A value for each of some words."""

    entries: Mapping[str, str]

    def values(self, words: Sequence[str]) -> list[str]:
        """A word that it lacks is tried in lower case, and then has the empty value."""
        return [self.entries.get(word, self.entries.get(word.lower(), "")) for word in words]


def read_lexicon(path: Path, encoding: str) -> dict[str, str]:
    """A line is a word and its value; or, as Brown clustering writes it, a path of bits, a word and a count."""
    lines = {number: line.strip(" \t") for number, line in enumerate(read_text(path, encoding).split("\n"), 1)}
    entries: dict[str, str] = {}
    is_brown = _BROWN.fullmatch(next(filter(None, lines.values()), ""))
    for number, line in lines.items():
        if not line:
            continue
        cells = [cell.strip(" ") for cell in line.split("\t")] if "\t" in line else _CELL.findall(line)
        if is_brown:
            found = _BROWN.fullmatch(line)
            cells = [found[2], found[1]] if found else []
        if len(cells) != 2:
            form = "a path of bits, a word and a count" if is_brown else "a word, a tab and a value"
            raise InputError(f"{path}:{number}: should be {form}, not {excerpt(line)}")
        if entries.setdefault(*cells) != cells[1]:
            raise InputError(f"{path}:{number}: gives {excerpt(cells[0])} a second value")
    return entries
