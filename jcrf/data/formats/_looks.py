"""The format that a file looks like, where neither the settings nor its name say."""

import re
from typing import NamedTuple

from jcrf.data._corpus import flatten
from jcrf.data._lines import Block
from jcrf.data._names import LABELS, PREDICTION, SEQUENCE, TEXTS, WORDS, key
from jcrf.data.formats._word_tag import separator

_JSON = re.compile(r'\s*(?:\[\s*)*(?:"(?:[^"\\\n]|\\.)*+",\s*)?\{\s*"[^"\n]*"\s*:')
_MARKUP = re.compile(r"\s*<[?!]|\s*<[^<>]+>.*</\w+>|\s*</\w+>")
_CHARACTERS_STUDIED = 10_000


class Look(NamedTuple):
    description: str
    format: str | None
    """None for one that we do not read."""
    columns: tuple[str, ...] = ()


def is_json(block: Block) -> bool:
    return _JSON.match(block.text) is not None


def other_than_columns(block: Block) -> Look | None:
    """What the first lines look like, unless they may be a column file's."""
    sample = Block(block.text[: block.text.find("\n", _CHARACTERS_STUDIED) + 1 or None], block.source)
    lines = sample.lines()
    rows = [line[:_CHARACTERS_STUDIED] for line in lines.values() if not line.startswith("#")]
    fields = [row.split() or [""] for row in rows]
    if not rows:
        return None
    if is_json(sample):
        return Look("JSON", "jsonl")
    first = rows[0].lstrip()
    if first.startswith("<") and (first[1:2] in "?!" or 2 * sum(map(_is_markup, rows)) > len(rows)):
        return Look("XML or HTML", None)
    if all(re.fullmatch(r"\d+(?:[-.]\d+)?(?:\t[^\t]+){9}\s*", row) for row in rows):
        return Look("CoNLL-U", "conllu")
    is_ragged = len(set(map(len, fields))) > 1
    is_unbroken = max(lines) - min(lines) < len(lines)
    table = _table_format(rows, is_unbroken)
    if table:
        return Look("a table", table)
    mark = separator(flatten(fields))
    if mark and mark == separator([row[0] for row in fields]) and (mark == "/" or is_ragged or len(fields[0]) > 2):
        return Look(f"word{mark}TAG pairs", "word_tag")
    pairs = [row.split("\t") for row in rows]
    if is_ragged and is_unbroken and set(map(len, pairs)) == {2} and 2 * sum(" " in row for row in rows) > len(rows):
        num_first, num_last = (len(set(column)) for column in zip(*pairs, strict=True))
        return Look("texts to classify", "tsv", ("text", "label") if num_last <= num_first else ("label", "text"))
    if all(row[0].startswith("__label__") for row in fields):
        return Look("fastText's format, with a __label__ before each text", None)
    return None


def _is_markup(row: str) -> bool:
    return _MARKUP.match(row) is not None


def _table_format(rows: list[str], is_unbroken: bool) -> str | None:
    """A header with tabs suits a column file too, unless its rows are whole texts or say which sequence they are of."""
    labels = {*LABELS, PREDICTION}
    for delimiter in ",;\t":
        names = [key(name.strip('"')) for name in rows[0].split(delimiter)]
        has_labels = labels & {*names[1:]} or (names[0] in labels and {*names} & {*TEXTS, *WORDS})
        if has_labels or (names[0] in WORDS and len(names) > 1 and all(map(str.isidentifier, names))):
            is_grouped = any(SEQUENCE.fullmatch(name) for name in names if name != "id")
            has_texts = "\t[" in rows[-1] or not {*names} & {*WORDS}
            if delimiter != "\t" or rows[0][0] == '"' or (is_unbroken and (is_grouped or has_texts)):
                return "tsv" if delimiter == "\t" else "csv"
    return None
