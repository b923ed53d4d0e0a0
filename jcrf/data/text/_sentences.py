"""Where the sentences of a raw text end."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

from jcrf.data.text._tokenizer import Tokenizer

_CLOSERS = r"""["')\]\u2019\u201d\u00bb\u300d\u300f\uff09]*+"""
_END_MARK = re.compile(
    rf"(?<![.!?\u2026])[.!?\u2026\u061f\u0964]++{_CLOSERS}(?=\s+(?P<next>\S))"
    rf"|[\u3002\uff01\uff1f]++{_CLOSERS}"  # the marks of Chinese and Japanese need no space
    r"|\u2029"
)
_ABBREVIATED = re.compile(
    r"(?<![\w&'\u2019])(?:[A-HJ-Z]|\w\.[^\W\d]|Mrs?|Ms|Dr|Prof|St|Mt|Gen|Sen|Rev|Figs?|Eqs?|vs|cf|et\s+al)\Z"
)
_NUMBER_OF_ITEM = re.compile(r"[\r\n][ \t]*\d{1,3}(?:\.\d{1,2})*\Z")
_ITEM = re.compile(r"\s*(?:[-*+\u2013\u2022\u25e6\u25aa\u00b7]|\(?(?:\d{1,3}(?:\.\d{1,2})*[.)]|[a-z]\)))\s")
_MARKED_HEADING = re.compile(r"\s*(?:#{1,6}\s|[-=_*]{3,}\s*$)")
_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]++")
_LOOK_BACK = 20
_SHORTEST_WRAPPED_TITLE = 40
_FULL = 0.75
"""A line that is wrapped fills at least this share of the longest, with the word that did not fit."""


def sentence_ends(text: str, tokenizer: Tokenizer) -> list[int]:
    """In ascending order.

    >>> from jcrf.data.text._tokenizer import BASIC
    >>> text = "Results\\n1. Li et al. Saw it\\n2. No more"
    >>> [text[begin:end] for begin, end in pairwise([0, *sentence_ends(text, BASIC), len(text)])]
    ['Results\\n', '1. Li et al. Saw it\\n', '2. No more']
    """
    marks = (found.end() for found in _END_MARK.finditer(text) if _ends_sentence(found, tokenizer))
    return sorted({*marks, *_deliberate_breaks(text)})


def _ends_sentence(mark: re.Match[str], tokenizer: Tokenizer) -> bool:
    """Not before a lower-case letter, nor at the full stop of an abbreviation or of an item's number."""
    if mark["next"] is None:
        return True
    before = mark.string[max(mark.start() - _LOOK_BACK, 0) : mark.start()]
    if mark.start() <= _LOOK_BACK:
        before = "\n" + before  # the text begins a line
    word = re.split(r"[^\w.]", before)[-1]
    is_inside = _ABBREVIATED.search(before) or _NUMBER_OF_ITEM.search(before) or tokenizer.knows(f"{word}.")
    return not ((mark[0] == "." and is_inside) or mark["next"].islower())


def _deliberate_breaks(text: str) -> Iterator[int]:
    """The ends of the lines that were not merely wrapped: blank ones, headings, and the items of lists."""
    lines = _LINE.findall(text)
    width = max(map(len, lines), default=0)
    for end, (line, following) in zip(accumulate(map(len, lines)), pairwise(lines), strict=False):
        if (
            line.isspace()
            or following.isspace()
            or _ITEM.match(following)
            or any(map(_MARKED_HEADING.match, (line, following)))
            or _stands_alone(line, following, width)
        ):
            yield end


def _stands_alone(line: str, following: str, width: int) -> bool:
    """Whether the line is a heading, or ends an item."""
    words = line.split()
    next_word = following.split()[0]
    if next_word[0].islower() or words[-1].endswith((",", "-")):
        return False
    if words[-1].endswith(":") or (_ITEM.match(line) and not following[0].isspace()):
        return True
    if words[-1].endswith("."):  # the rules for marks have decided
        return False
    is_title = (line.isupper() and not following.isupper()) or all(word[0].isupper() for word in words)
    return len(line) + len(next_word) < _FULL * max(width, _SHORTEST_WRAPPED_TITLE * is_title)
