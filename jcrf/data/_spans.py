"""Entities given as character spans, turned into BIO labels."""

from bisect import bisect_right
from typing import Any

from jcrf._errors import InputError
from jcrf.data._layout import excerpt

_KEYS = (
    ("start", "begin", "start_offset", "start_char"),
    ("end", "end_offset", "end_char"),
    ("label", "type", "tag", "entity", "entity_group", "labels"),
)


def are_spans(value: Any) -> bool:
    return isinstance(value, list) and (not value or isinstance(value[0], list | dict))


def to_labels(spans: Any, text: str, offsets: list[tuple[int, int]], where: str) -> list[str]:
    """A span counts characters from 0, and leaves out its end. Spaces at its edges do not matter.

    >>> to_labels([[3, 11, "LOC"]], "In New York", [(0, 2), (3, 6), (7, 11)], "")
    ['O', 'B-LOC', 'I-LOC']
    """
    if not isinstance(spans, list):
        raise InputError(f"{where}: expected a list of spans, not {excerpt(spans)}")
    labels, begins, ends = ["O"] * len(offsets), [begin for begin, _ in offsets], [end for _, end in offsets]
    reach, previous = 0, ""
    for begin, end, kind in sorted({_span(span, text, where) for span in spans}):
        name = f"{begin}-{end} ({excerpt(text[begin:end])})"
        first, last = bisect_right(ends, begin), bisect_right(begins, end - 1) - 1
        if first > last:
            raise InputError(f"{where}: the span {name} holds no token")
        if begins[first] < begin or ends[last] > end:
            left, right = offsets[first if begins[first] < begin else last]
            raise InputError(f"{where}: the span {name} cuts the token {excerpt(text[left:right])} at {left}-{right}")
        if first < reach:
            raise InputError(f"{where}: the span {name} overlaps the span {previous}; a token has one label")
        labels[first : last + 1] = [f"B-{kind}", *[f"I-{kind}"] * (last - first)]
        reach, previous = last + 1, name
    return labels


def _span(span: Any, text: str, where: str) -> tuple[int, int, str]:
    parts, quoted = span, None
    if isinstance(span, dict):
        fields = {key.lower(): value for key, value in span.items()}
        parts = [next((fields[key] for key in keys if key in fields), None) for keys in _KEYS]
        quoted = fields.get("text")
    if isinstance(parts, list):
        parts = [int(part) if isinstance(part, float) and part.is_integer() else part for part in parts]
    match parts:
        case [int(begin), int(end), str(kind) | [str(kind)]] if kind and bool not in (type(begin), type(end)):
            pass
        case _:
            raise InputError(f"{where}: a span needs a start, an end and a label, as [0, 8, 'LOC']: {excerpt(span)}")
    if not 0 <= begin < end <= len(text):
        raise InputError(f"{where}: the span {begin}-{end} is empty, or outside the text's {len(text)} characters")
    if isinstance(quoted, str) and quoted.strip() != text[begin:end].strip():
        raise InputError(
            f"{where}: the span {begin}-{end} says {excerpt(quoted)} but covers {excerpt(text[begin:end])}; "
            "offsets count characters, not bytes or UTF-16 units"
        )
    return begin, end, kind
