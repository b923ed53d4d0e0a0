"""A corpus from rows that are each a whole sequence: tokens or a text, with tags or spans."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from jcrf._errors import InputError
from jcrf.data._advice import Remark, Remarks, excerpt
from jcrf.data._cells import split_tags
from jcrf.data._corpus import UNKNOWN, Corpus, flatten
from jcrf.data._layout import Layout
from jcrf.data._names import WORDS
from jcrf.data._sheet import Sheet, check_text
from jcrf.data.roles._roles import Roles
from jcrf.data.roles._shapes import shape_of
from jcrf.data.spans import _mentions, _offsets
from jcrf.data.spans._layers import with_spans
from jcrf.data.spans._mentions import Mention, Offsets
from jcrf.data.text._raw import token_spans
from jcrf.data.text._tokenizer import BASIC
from jcrf.schemes import Span

T = TypeVar("T")


class _Tokens(NamedTuple):
    words: list[str]
    offsets: Offsets | None = None
    """Where they were cut from a text."""


def has_spans(sheet: Sheet, roles: Roles) -> bool:
    """Whether each row is a sequence that is labelled with spans."""
    shapes = [shape_of(sheet, name, roles.main, wants_tags=True) for name in roles.labels]
    return roles.has_sequence_rows and any(shape.is_of_spans for shape in shapes)


def read(
    sheet: Sheet, roles: Roles, layout: Layout, labelled: bool, remarks: Remarks
) -> tuple[Corpus, list[Sequence[str]]]:
    """The sequences; and unless their labels are spans, the tags of each layer, which are empty where they lack."""
    cells = {name: sheet.values(column) for name, column in roles.inputs.items()}
    labels = [_with_none_for_blanks(sheet, column) for column in roles.labels]
    main = next(iter(cells), None)
    texts = cells.pop(main) if main else [[]] * len(sheet)
    if main and roles.inputs[main] in WORDS and not sheet.is_typed:
        texts = [text.split() if isinstance(text, str) else text or [] for text in texts]
    are_spanned = has_spans(sheet, roles)
    if are_spanned:
        tokens, spans = _spanned(sheet, texts, labels, layout, labelled, remarks)
        labels = []
    else:
        labels = [[split_tags(cell) if isinstance(cell, str) else cell for cell in layer] for layer in labels]
        tags = labels[0] if labels else [None] * len(sheet)
        tokens = [_tokens(text, tags[row], layout, sheet.where(row)) for row, text in enumerate(texts)]
    vectors = None if roles.vectors is None else vectors_of(sheet, roles.vectors)
    lengths = [len(each.words) for each in tokens] if main or vectors is None else list(map(len, vectors))
    columns = {main: flatten(each.words for each in tokens)} if main else {}
    columns |= {name: _per_token(sheet, name, values, lengths) for name, values in cells.items()}
    corpus = _corpus(sheet, texts, tokens, np.array(lengths, int), columns)
    if vectors is not None:
        _check_counts(sheet, "vectors", vectors, lengths)
        corpus = replace(corpus, vectors=stacked_vectors(sheet, vectors))
    if are_spanned and any(own is not None for own in spans):
        unknown = [[Span(0, length, UNKNOWN)] for length in lengths]
        corpus = with_spans(corpus, _with_defaults(spans, unknown))
    blanks = [[""] * length for length in lengths]
    return corpus, [_per_token(sheet, "label", _with_defaults(layer, blanks), lengths) for layer in labels]


def _with_defaults(values: Sequence[T | None], defaults: Sequence[T]) -> list[T]:
    return [default if value is None else value for value, default in zip(values, defaults, strict=True)]


def _with_none_for_blanks(sheet: Sheet, name: str) -> list[object]:
    return [None if isinstance(cell, str) and not cell.strip() else cell for cell in sheet.values(name)]


def _corpus(
    sheet: Sheet, texts: Sequence[object], tokens: list[_Tokens], lengths: np.ndarray, columns: dict[str, list[str]]
) -> Corpus:
    assert sheet.rows.lines is not None
    corpus = replace(sheet.rows, lengths=lengths, columns=columns, lines=np.repeat(sheet.rows.lines, lengths))
    if any(each.offsets is None for each in tokens):
        return corpus
    offsets = np.array(flatten(each.offsets or () for each in tokens), int).reshape(-1, 2)
    return replace(corpus, texts=list(map(str, texts)), offsets=offsets)


def _tokens(text: object, tags: object, layout: Layout, where: str) -> _Tokens:
    """Where a text has tags, they are for the pieces between its spaces, or for its characters."""
    if text is None:
        raise InputError(f"{where}: has no tokens or text (data.text names another key)")
    if not isinstance(text, str):
        return _Tokens(_strings(text, "word", where))
    check_text([text], "word", where)
    if isinstance(tags, list) and tags:
        words = text.split()
        are_of_characters = len(tags) != len(words) and len(tags) == len(text)
        return _Tokens(list(text) if are_of_characters else words)
    offsets = token_spans(text, layout.cut_by or BASIC)
    return _Tokens([text[begin:end] for begin, end in offsets], offsets)


def _spanned(
    sheet: Sheet, texts: Sequence[object], layers: list[list[object]], layout: Layout, labelled: bool, remarks: Remarks
) -> tuple[list[_Tokens], list[list[Span] | None]]:
    """Each row's tokens, and its spans if it was annotated."""
    places = list(map(sheet.where, range(len(sheet))))
    mentions: list[list[Mention] | None] = []
    for where, text, *cells in zip(places, texts, *layers, strict=True):
        raw = text if isinstance(text, str) else ""
        given = [cell for cell in cells if cell is not None]
        remark = remarks.at(where)
        mentions.append(flatten(_mentions.mentions_in(cell, raw, where, remark) for cell in given) if given else None)
    unit = sheet.offsets or layout.offsets
    if unit is None and any(isinstance(text, list) for text in texts):
        unit = _offsets.unit_in_tokens(texts, mentions)
        if labelled:
            _offsets.note_unit_in_tokens(unit, texts, mentions, places)
    elif unit is None:
        unit = _offsets.unit_in_texts(texts, mentions, places, layout.cut_by or BASIC, labelled and layout.checks)
    misaligned = layout.misaligned
    if misaligned == "refuse" and (sheet.offsets or not labelled):  # annotation tools let a span end anywhere
        misaligned = "widen"
    tokens = []
    spans: list[list[Span] | None] = []
    for where, text, own in zip(places, texts, mentions, strict=True):
        remark = remarks.at(where)
        cut = _tokens(text, None, layout, where)
        found = _aligned(text, cut, own or [], unit, misaligned, where, remark)
        for _ in range(len(found) - len(set(found))):
            remark("a span repeats another, and counts once")
        tokens.append(cut)
        spans.append(None if own is None else found)
    return tokens, spans


def _aligned(
    text: object, tokens: _Tokens, mentions: list[Mention], unit: str, misaligned: str, where: str, remark: Remark
) -> list[Span]:
    """One row's spans, in tokens."""
    if not isinstance(text, str) or tokens.offsets is None or unit in ("tokens", "inclusive"):
        exclusive = [each._replace(end=each.end + (unit == "inclusive")) for each in mentions]
        for mention in exclusive:
            _check_on_tokens(mention, tokens.words, where, remark)
        return [Span(each.begin, each.end, each.type) for each in exclusive]
    mentions = _offsets.from_utf16(mentions, text) if unit == "utf16" else mentions
    for mention in mentions:
        if mention.type != UNKNOWN:
            _mentions.check(mention, text, where, remark)
    spans = _mentions.on_tokens(mentions, text, tokens.offsets, misaligned, where, remark)
    check_text((span.type for span in spans), "label", where)
    return spans


def _check_on_tokens(mention: Mention, words: list[str], where: str, remark: Remark) -> None:
    """A tokeniser may have respelled what a span quotes, as `-LRB-` for a bracket, so a difference is only noted."""
    if not 0 <= mention.begin < mention.end <= len(words):
        problem = f"the span {mention.begin}-{mention.end} is empty, or outside the {len(words)} tokens"
        raise InputError(f"{where}: {problem}")
    if not _mentions.quotes_tokens(mention, words):
        remark("a span quotes other words than the tokens at its offsets, which count from 0, and is read by those")


def _per_token(sheet: Sheet, name: str, cells: Sequence[object], lengths: list[int]) -> list[str]:
    split = [cell.split() if isinstance(cell, str) and not sheet.is_typed else cell for cell in cells]
    rows = [_strings(cell, name, sheet.where(row)) for row, cell in enumerate(split)]
    _check_counts(sheet, name, rows, lengths)
    return flatten(rows)


def _check_counts(sheet: Sheet, name: str, rows: Sequence[Sequence[object] | np.ndarray], lengths: list[int]) -> None:
    for row, (values, length) in enumerate(zip(rows, lengths, strict=True)):
        if len(values) != length:
            raise InputError(f"{sheet.where(row)}: has {length} tokens, but {len(values)} values of {name!r}")


def _strings(values: object, name: str, where: str) -> list[str]:
    if not isinstance(values, list):
        raise InputError(f"{where}: {name!r} needs a list with a string for each token, not {excerpt(values)}")
    if not set(map(type, values)) <= {str}:
        for value in values:
            if not isinstance(value, str | int | float) or value != value:  # the latter is NaN
                raise InputError(f"{where}: each {name} must be a string or a number, not {excerpt(value)}")
        values = [value if isinstance(value, str) else json.dumps(value) for value in values]
    check_text(values, name, where)
    return values


def vectors_of(sheet: Sheet, name: str) -> list[np.ndarray]:
    """For each row, [tokens, dimensions]."""
    arrays = []
    for row, cell in enumerate(sheet.columns[name]):
        try:
            array = np.array(cell)
        except ValueError:
            array = np.array(None)
        are_numbers = array.dtype.kind in "biuf" and array.ndim in (1, 2) and np.isfinite(array).all()
        if not are_numbers or (len(array) and not array.size):
            raise InputError(f"{sheet.where(row)}: vectors must be lists of finite numbers, all of one length")
        arrays.append(np.atleast_2d(array).astype(float) if array.size else array)
    return arrays


def stacked_vectors(sheet: Sheet, arrays: Sequence[np.ndarray]) -> np.ndarray | None:
    """The vectors of all the rows, end to end, if there are any."""
    filled = {row: array for row, array in enumerate(arrays) if array.size}
    first = next(iter(filled), 0)
    for row, array in filled.items():
        if array.shape[1] != arrays[first].shape[1]:
            theirs = f"{sheet.where(first)} has {arrays[first].shape[1]}"
            raise InputError(f"{sheet.where(row)}: has vectors of {array.shape[1]} numbers, but {theirs}")
    return np.concatenate(list(filled.values())) if filled else None
