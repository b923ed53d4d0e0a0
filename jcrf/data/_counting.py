"""What the offsets of a file's spans count: characters, UTF-16 units, or tokens."""

from collections.abc import Sequence

from jcrf.data._layout import Layout, refusal, setting
from jcrf.data._mentions import ASTRAL, Mention, are_spans, from_utf16, mentions_in, misfits
from jcrf.data._raw import token_spans
from jcrf.data._sheet import Sheet
from jcrf.data._tokenizer import BASIC


def fits_tokens(sheet: Sheet, label: str, word: str, text: str) -> bool:
    """For rows with both tokens and a text: whether all the spans fit the tokens, and many do not fit the text."""
    count = num_misfits = 0
    for row, (spans, tokens, raw) in enumerate(zip(*map(sheet.values, (label, word, text)), strict=True)):
        if are_spans(spans) and isinstance(tokens, list) and isinstance(raw, str):
            mentions = mentions_in(spans, raw, sheet.where(row), lambda _: None)
            if any(mention.end > len(tokens) for mention in mentions):
                return False
            count += len(mentions)
            num_misfits += misfits(mentions, raw, token_spans(raw))
    return 4 * num_misfits > count


def of_tokens(mentions: Sequence[Sequence[Mention] | None]) -> str:
    """A span that ends where it begins shows that ends are inclusive."""
    return "inclusive" if any(each.begin == each.end for own in mentions for each in own or ()) else "tokens"


def of_texts(
    sheet: Sheet, texts: Sequence[object], mentions: Sequence[Sequence[Mention] | None], layout: Layout, asks: bool
) -> str:
    """The way of counting that fits best. If both fit and they differ, it `asks`, or else counts characters."""
    faults = {"characters": 0, "utf16": 0}
    difference = None
    for row, (text, own) in enumerate(zip(texts, mentions, strict=True)):
        if not own or not isinstance(text, str) or not ASTRAL.search(text):
            continue
        ways = {"characters": own, "utf16": from_utf16(own, text)}
        tokens = token_spans(text, layout.cut_by or BASIC)
        for name, way in ways.items():
            faults[name] += misfits(way, text, tokens)
        for pair in zip(*ways.values(), strict=True):
            covered = [text[each.begin : each.end].strip() for each in pair]
            if covered[0] != covered[1] and difference is None:
                difference = row, covered
    if difference and asks and not any(faults.values()):
        row, (by_characters, by_units) = difference
        readings = {
            f"characters, as Python does ({by_characters!r})": setting("offsets", "characters"),
            f"UTF-16 units, as doccano does ({by_units!r})": setting("offsets", "utf16"),
        }
        raise refusal(f"{sheet.where(row)}: the offsets of its spans may count in two ways", readings)
    return min(faults, key=faults.__getitem__)
