"""What the offsets of a file's spans count: characters, UTF-16 units, or tokens."""

import re
from bisect import bisect_left
from collections.abc import Sequence

from jcrf._errors import notices
from jcrf.data._advice import excerpt, refusal, setting
from jcrf.data.spans._mentions import Mention, Offsets, is_quoted, quotes_tokens
from jcrf.data.text._raw import token_spans
from jcrf.data.text._tokenizer import Tokenizer

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
"""A character that is two UTF-16 units."""


def unit_in_tokens(rows: Sequence[object], mentions: Sequence[Sequence[Mention] | None]) -> str:
    """`tokens`, or `inclusive` where a span ends where it begins, or quotes the token at its end too.

    Args:
        rows: The cell with each row's tokens.
        mentions: Each row's spans, if it was annotated.
    """
    for words, own in zip(rows, mentions, strict=True):
        for mention in own or ():
            if mention.begin == mention.end:
                return "inclusive"
            longer = mention._replace(end=mention.end + 1)
            if isinstance(words, list) and not quotes_tokens(mention, words) and quotes_tokens(longer, words):
                return "inclusive"
    return "tokens"


def note_unit_in_tokens(
    unit: str, rows: Sequence[object], mentions: Sequence[Sequence[Mention] | None], places: Sequence[str]
) -> None:
    """Show how ends are read, unless they are exclusive and the file proves it, by a quotation or a last token."""
    spans = [
        (where, words, mention)
        for where, words, own in zip(places, rows, mentions, strict=True)
        if isinstance(words, list)
        for mention in own or ()
    ]
    is_proved = any(mention.quoted is not None or mention.end == len(words) for _, words, mention in spans)
    if not spans or (unit == "tokens" and is_proved):
        return
    where, words, (begin, end, *_) = spans[0]
    is_inclusive = unit == "inclusive"
    covered = excerpt(" ".join(map(str, words[begin : end + is_inclusive])))
    reading = "take in" if is_inclusive else "leave out"
    other = setting("offsets", "tokens" if is_inclusive else "inclusive")
    message = "%s: spans are read to %s the token at their end, so %d-%d is %s; if that is wrong, set %s"
    notices.warning(message, where, reading, begin, end, covered, other)


def unit_in_texts(
    texts: Sequence[object],
    mentions: Sequence[Sequence[Mention] | None],
    places: Sequence[str],
    tokenizer: Tokenizer,
    refuses_doubt: bool,
) -> str:
    """`characters` or `utf16`, whichever fits a file's texts better.

    Args:
        texts: The cell with each row's text.
        mentions: Each row's spans, if it was annotated.
        places: Each row's place, for a message.
        tokenizer: A span that cuts one of its tokens does not fit.
        refuses_doubt: Where both fit and they differ, whether to raise `InputError`, and not count characters.
    """
    faults = {"characters": 0, "utf16": 0}
    difference = None
    for row, (text, own) in enumerate(zip(texts, mentions, strict=True)):
        if not own or not isinstance(text, str) or not _ASTRAL.search(text):
            continue
        ways = {"characters": own, "utf16": from_utf16(own, text)}
        tokens = token_spans(text, tokenizer)
        for name, way in ways.items():
            faults[name] += misfits(way, text, tokens)
        for pair in zip(*ways.values(), strict=True):
            covered = [text[each.begin : each.end].strip() for each in pair]
            if covered[0] != covered[1] and difference is None:
                difference = row, covered
    if difference and refuses_doubt and not any(faults.values()):
        row, (by_characters, by_units) = difference
        readings = {
            f"characters, as Python does ({by_characters!r})": setting("offsets", "characters"),
            f"UTF-16 units, as doccano does ({by_units!r})": setting("offsets", "utf16"),
        }
        raise refusal(f"{places[row]}: the offsets of its spans may count in two ways", readings)
    return min(faults, key=faults.__getitem__)


def from_utf16(mentions: Sequence[Mention], text: str) -> list[Mention]:
    """Tools that run in a browser count UTF-16 units. An offset that falls inside a character becomes negative."""
    seconds = [match.start() + count for count, match in enumerate(_ASTRAL.finditer(text), 1)]

    def characters(units: int) -> int:
        before = bisect_left(seconds, units)
        return -1 if seconds[before : before + 1] == [units] else units - before

    return [each._replace(begin=characters(each.begin), end=characters(each.end)) for each in mentions]


def misfits(mentions: Sequence[Mention], text: str, tokens: Offsets) -> int:
    """How many lie outside the text, cut a token, or do not cover what they quote."""
    inside = {place for begin, end in tokens for place in range(begin + 1, end)}
    return sum(
        not 0 <= each.begin < each.end <= len(text)
        or not text[each.begin : each.end].strip()
        or not is_quoted(each, text)
        or (each.quoted is None and not inside.isdisjoint((each.begin, each.end)))
        for each in mentions
    )
