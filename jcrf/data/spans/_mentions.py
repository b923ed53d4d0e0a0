"""Entities as files give them: by offsets into a text, or into a list of tokens."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from jcrf._errors import InputError
from jcrf.data._advice import Remark, excerpt
from jcrf.data._corpus import UNKNOWN, Json
from jcrf.schemes import Span

Offsets = list[tuple[int, int]]

_STARTS = ("start", "begin", "start_offset", "start_char")
_ENDS = ("end", "end_offset", "end_char")
_PAIRS = ("span", "offsets", "offset")
_TYPES = ("label", "type", "tag", "entity", "entity_group", "labels")


class Mention(NamedTuple):
    """Offsets from 0 that leave out the end. The type `?` says that the labels there are unknown."""

    begin: int
    end: int
    type: str
    quoted: str | None = None
    """The text that the file says it covers."""


def are_spans(value: object) -> bool:
    """Whether it is a list of lists or of objects, or an empty one."""
    return isinstance(value, list) and (not value or isinstance(value[0], list | tuple | dict))


def mentions_in(spans: object, text: str, where: str, remark: Remark) -> list[Mention]:
    """From a list of `[start, end, label]`, or of objects with the usual keys."""
    if not isinstance(spans, list):
        raise InputError(f"{where}: expected a list of spans, not {excerpt(spans)}")
    return [mention for span in spans for mention in _mentions(span, text, where, remark)]


def _mentions(span: object, text: str, where: str, remark: Remark) -> list[Mention]:
    if isinstance(span, Mention):
        return [span]
    pieces: object = None
    kinds: Json = None
    quoted = None
    if isinstance(span, dict):
        fields = {name.lower(): value for name, value in span.items() if value is not None}
        pair = _first_under(_PAIRS, fields)
        if pair is None:
            pieces = [[_first_under(_STARTS, fields), _first_under(_ENDS, fields)]]
        else:
            pieces = pair if are_spans(pair) else [pair]
        kinds = _first_under(_TYPES, fields)
        quoted = fields.get("text") if isinstance(fields.get("text"), str) else None
    elif isinstance(span, list) and len(span) == 3:
        pieces = [span[:2]]
        kinds = span[2]
    kinds = kinds if isinstance(kinds, list) else [kinds]
    has_kinds = kinds and all(isinstance(kind, str) and kind.strip() for kind in kinds)
    if not (has_kinds and isinstance(pieces, list) and pieces and all(map(_is_pair, pieces))):
        raise InputError(f"{where}: a span needs a start, an end and a label, as [0, 8, 'LOC']: {excerpt(span)}")
    offsets = [(int(begin), int(end)) for begin, end in pieces]
    return [mention for kind in kinds for mention in from_pieces(offsets, kind, quoted, text, remark)]


def _first_under(names: Sequence[str], fields: Mapping[str, object]) -> object:
    return next((fields[name] for name in names if name in fields), None)


def _is_pair(piece: object) -> bool:
    return (
        isinstance(piece, list)
        and len(piece) == 2
        and all(type(each) is int or (type(each) is float and each.is_integer()) for each in piece)
    )


def from_pieces(pieces: Offsets, kind: str, quoted: str | None, text: str, remark: Remark) -> list[Mention]:
    """Pieces with only whitespace between them are one span. Those of a discontinuous one are unknown."""
    pieces = sorted(pieces)
    if all(text[end:begin].isspace() or end == begin for (_, end), (begin, _) in pairwise(pieces)):
        return [Mention(pieces[0][0], pieces[-1][1], kind.strip(), quoted)]
    remark("a span is discontinuous, so the labels of its tokens are unknown")
    return [Mention(begin, end, UNKNOWN) for begin, end in pieces]


def is_quoted(mention: Mention, text: str) -> bool:
    """Whether it covers what it quotes. Tools change the whitespace, and Label Studio spells line breaks out."""
    if mention.quoted is None:
        return True
    covered = "".join(text[mention.begin : mention.end].split())
    return covered in ("".join(mention.quoted.split()), "".join(mention.quoted.replace("\\n", " ").split()))


def quotes_tokens(mention: Mention, words: Sequence[object]) -> bool:
    """As `is_quoted`, for offsets that count tokens. Those may be in another letter case than the text."""
    if mention.quoted is None:
        return True
    covered = "".join(map(str, words[mention.begin : mention.end]))
    return "".join(covered.casefold().split()) == "".join(mention.quoted.casefold().split())


def check(mention: Mention, text: str, where: str, remark: Remark) -> None:
    """Refuse a span that does not lie in the text, or lies elsewhere than it says."""
    begin, end, _, quoted = mention
    if not 0 <= begin < end <= len(text):
        raise InputError(f"{where}: the span {begin}-{end} is empty, or outside the text's {len(text)} characters")
    if quoted is None or is_quoted(mention, text):
        return
    if len(quoted) != end - begin or 5 * sum(map(str.__ne__, quoted, text[begin:end])) > len(quoted):
        raise InputError(
            f"{where}: the span {begin}-{end} says {excerpt(quoted)} but covers {excerpt(text[begin:end])}; "
            f"offsets count characters from 0{'' if text.isascii() else ', not bytes'}, and leave out the end"
        )
    remark("a span quotes a slightly different text, and is read by its offsets")


def on_tokens(
    mentions: Sequence[Mention], text: str, tokens: Offsets, misaligned: str, where: str, remark: Remark
) -> list[Span]:
    """From characters to tokens. Spaces at a span's edges do not matter.

    Args:
        mentions: The spans, in characters of the text.
        text: That of one sequence.
        tokens: Where each token begins and ends in it.
        misaligned: Whether to `refuse`, `widen` or `skip` a span that cuts a token.
        where: The text's place, for a message.
        remark: Is told of each span that is changed or left out.

    >>> on_tokens([Mention(2, 11, "LOC")], "In New York", [(0, 2), (3, 6), (7, 11)], "refuse", "", print)
    [Span(begin=1, end=3, type='LOC')]
    """
    begins = [begin for begin, _ in tokens]
    ends = [end for _, end in tokens]
    spans = []
    last_character = 0
    last_token = 0
    for begin, end, kind in sorted(each[:3] for each in mentions):
        first = bisect_right(ends, begin)
        stop = bisect_right(begins, end - 1)
        if kind == UNKNOWN:
            spans.append(Span(first, max(first, stop), kind))
            continue
        if first >= stop:
            raise InputError(f"{where}: the span {begin}-{end} ({excerpt(text[begin:end])}) holds no token")
        if begins[first] < begin or ends[stop - 1] > end:
            left, right = tokens[first if begins[first] < begin else stop - 1]
            if misaligned == "refuse":
                raise InputError(
                    f"{where}: the span {begin}-{end} ({excerpt(text[begin:end])}) cuts the token "
                    f"{excerpt(text[left:right])} at {left}-{right}; to take the whole token set "
                    "data.misaligned=widen, or else skip"
                )
            remark(f"a span cuts a token, and is {'skipped' if misaligned == 'skip' else 'widened'}")
            if misaligned == "skip":
                continue
        if begin >= last_character:  # of two widened spans, the earlier has the token that they share
            first = max(first, last_token)
        if first < stop:
            spans.append(Span(first, stop, kind))
            last_character = max(last_character, end)
            last_token = max(last_token, stop)
        else:
            remark("a span lies in a token that another was widened to, and is left out")
    return spans
