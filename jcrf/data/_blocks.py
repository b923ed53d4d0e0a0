"""Lines as they arrive, regrouped into blocks that end where a sequence ends."""

import re
from collections.abc import Callable, Iterable, Iterator

from jcrf._errors import InputError
from jcrf.data._corpus import MAX_LENGTH
from jcrf.data._text import MAX_LINE, Block

Cut = Callable[[str, bool], int]
"""Given whole lines, and whether they continue a sequence: where the last sequence to end in them ends, or 0."""

_TO_BLANK_LINE = re.compile(r".*^[ \t]*\n", re.DOTALL | re.MULTILINE)
_TO_SENTENCE_END = re.compile(r".*^[ \t]*(?:(?i:-DOCSTART-)(?:[ \t][^\n]*)?)?\n", re.DOTALL | re.MULTILINE)


def at_blank_line(text: str, continued: bool) -> int:
    return match.end() if (match := _TO_BLANK_LINE.match(text)) else 0


def at_blank_line_or_document(text: str, continued: bool) -> int:
    return match.end() if (match := _TO_SENTENCE_END.match(text)) else 0


def at_any_line(text: str, continued: bool) -> int:
    return len(text)


def regroup(pieces: Iterable[Block], cut: Cut) -> Iterator[Block]:
    """Yield whole sequences without waiting for more input, and refuse one that does not end."""
    held: list[str] = []
    line, lines, size, source, first = 0, 0, 0, "", True
    for piece in pieces:
        source, line, end = piece.source, line or piece.first_line, cut(piece.text, bool(held))
        if end:
            text = "".join([*held, piece.text[:end]])
            yield Block(text, source, line, opens_file=first)
            held, line, lines, size, first = [], line + text.count("\n"), 0, 0, False
        if rest := piece.text[end:]:
            held.append(rest)
            lines, size = lines + rest.count("\n"), size + len(rest)
        if lines > MAX_LENGTH or size > MAX_LINE:
            limit = f"{MAX_LENGTH:,} lines" if lines > MAX_LENGTH else f"{MAX_LINE:,} characters"
            raise InputError(
                f"{source}:{line}: the sequence that starts here is past the limit of {limit}; "
                "separate the sentences with blank lines or, in a table, close the quotation mark"
            )
    if held:
        yield Block("".join(held), source, line, opens_file=first)
