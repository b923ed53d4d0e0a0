"""Word vectors in the text formats of GloVe, word2vec and fastText."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jcrf._errors import InputError
from jcrf.data._internal import Block, EncodingError, excerpt, read_pieces

_HEADER = re.compile(r"([0-9]+)[ \t]+([0-9]+)")
_FORM = "a word and its numbers, with spaces between"


def read_word_vectors(path: Path) -> tuple[list[str], np.ndarray]:
    """A line is a word and its numbers, in UTF-8. The first may give the number of words and the width instead."""
    words: list[str] = []
    rows: list[np.ndarray] = []
    count = None
    width = 0
    for block in _blocks(path):
        for number, line in block.lines().items():
            line = line.replace("\t", " ").strip(" ")
            header = None if width else _HEADER.fullmatch(line)
            if header:
                count, width = map(int, header.groups())
                continue
            fields = [field for field in line.split(" ") if field]
            width = width or len(fields) - 1
            word = fields[:-width]
            row = _numbers(fields[-width:])
            # Some of GloVe's words hold spaces, but a number at the end of one means a line that is too long.
            if not word or row is None or (word[1:] and _numbers(word[-1:]) is not None):
                needed = f"a word and {width} finite numbers" if rows else _FORM
                raise InputError(f"{path}:{number}: should be {needed}, not {excerpt(line)}")
            words.append(" ".join(word))
            rows.append(row)
    if not words or count not in (None, len(words)):
        promised = f", but its first line says {count}" if count else ""
        raise InputError(f"{path}: has {len(words):,} vectors{promised}")
    return words, np.stack(rows)


def _blocks(path: Path) -> Iterator[Block]:
    try:
        yield from read_pieces(path)
    except EncodingError as error:
        raise InputError(f"{error.problem}; word vectors must be, so save the file as UTF-8") from None


def _numbers(fields: list[str]) -> np.ndarray | None:
    try:
        numbers = np.array(fields, float)
    except ValueError:
        return None
    return numbers.astype(np.float32) if (np.abs(numbers) < 1e18).all() else None
