"""Raw text, cut into tokens."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import chain, islice

import numpy as np

from jcrf.data._corpus import MAX_LENGTH, Corpus, flatten

_UNSPACED = (
    "\u0e00-\u0fff"  # Thai, Lao, Tibetan
    "\u1000-\u109f\u1780-\u17ff\u1950-\u19df\u1a20-\u1aaf"  # Myanmar, Khmer, the Tai scripts
    "\u1b00-\u1b7f\ua980-\ua9df\ua000-\ua4cf"  # Balinese, Javanese, Yi
    "\u3005-\u312f\u31f0-\u31ff\uff66-\uff9f"  # kana, Bopomofo
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
)
UNSPACED_WORD = re.compile(rf"(?:(?=\w)[{_UNSPACED}]){{2}}")
"""Two letters that raw text would have as two tokens."""
_CHARACTER = re.compile(r"\S")


@cache
def _word() -> re.Pattern[str]:
    # `\w` leaves out combining marks, and so would cut most words of the Indic scripts apart.
    candidates = map(chr, chain(range(0x300, 0x10000), range(0x10000, 0x1F000), range(0xE0100, 0xE01F0)))
    marks = [character for character in candidates if unicodedata.category(character)[0] == "M"]
    common = "".join(character for character in marks if character <= "\uffff")
    # `re` searches a class one item at a time once it holds characters past U+FFFF, so those get a test of their own.
    rare = "".join(marks[len(common) :]) + "\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f"
    mark = rf"(?:[{common}\u00ad\u200c\u200d]|(?=[\U00010000-\U0010ffff])[{rare}])"
    letter = rf"[^\W{_UNSPACED}]"
    return re.compile(
        rf"(?<=\w)['\u2019]s(?!{letter})"
        rf"|{letter}(?:{letter}++|{mark}|(?<=\d)[.,](?=\d))*+"
        r"|[\U0001f1e6-\U0001f1ff]{2}"  # a flag
        rf"|[^\s\u200b\ufeff](?:\u200d[^\w\s]|{mark})*+"
    )


def token_spans(text: str, characters: bool = False) -> list[tuple[int, int]]:
    """Where each token begins and ends. It stops once there are too many for a `Corpus` to accept."""
    matches = (_CHARACTER if characters else _word()).finditer(text)
    return [match.span() for match in islice(matches, MAX_LENGTH + 1)]


def from_lines(
    texts: Sequence[str], lines: Sequence[int] | None, source: str, characters: bool = False, column: str = "word"
) -> Corpus:
    """One sequence a text, from these lines of a source: its words and marks, or with `characters` all but spaces.

    In scripts that are written without spaces, each character with its combining marks is a word.

    >>> from_lines(["Ada's 3.5 km, 東京"], None, "a text").sentences
    [['Ada', "'s", '3.5', 'km', ',', '東', '京']]
    """
    spans = [token_spans(text, characters) for text in texts]
    lengths = np.array([len(row) for row in spans], int)
    return Corpus(
        lengths=lengths,
        columns={column: [text[begin:end] for text, row in zip(texts, spans, strict=True) for begin, end in row]},
        texts=texts,
        offsets=np.array(flatten(spans), int).reshape(-1, 2),
        source=source,
        lines=None if lines is None else np.repeat(np.array(lines, int), lengths),
    )
