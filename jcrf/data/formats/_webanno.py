"""WebAnno TSV 3, which INCEpTION exports: a token a line, and a column for each feature of each layer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from jcrf._errors import InputError
from jcrf.data._advice import Remarks, excerpt
from jcrf.data._corpus import UNKNOWN
from jcrf.data._layout import Layout
from jcrf.data._lines import Block, File
from jcrf.data._names import key
from jcrf.data._sheet import Sheet, by_name, lone_rows
from jcrf.data.spans._mentions import Mention

_VERSION = re.compile(r"\s*#FORMAT=WebAnno TSV 3", re.IGNORECASE)
_LAYER = re.compile(r"#T_(?P<kind>SP|CH|RL)=(?P<type>[^|]*)\|?(?P<features>.*)")
_NUMBER = re.compile(r"(?P<sentence>[0-9]+)-[0-9]+(?P<part>\.[0-9]+)?")
_STACKED = re.compile(r"(?:\\.|[^|\\])+")
_VALUE = re.compile(r"(?P<type>.*?)(?:(?<!\\)\[(?P<id>[0-9]+)\])?")
_ESCAPE = re.compile(r"\\(->|[\\\[\]|_;*])")

Token = tuple[str, list[list[str]]]
"""A word, and for each column the values on it and on its parts."""


def read(file: File, layout: Layout) -> Iterator[Sheet]:
    """A row is a sentence, and a file is a document."""
    block = file.whole()
    if not _VERSION.match(block.text):
        raise InputError(f"{block.source}:1: does not begin with #FORMAT=WebAnno TSV 3; export the project in that")
    names = _column_names(block)
    remarks = Remarks()
    sentences = _sentences(block, len(names), remarks)
    columns: dict[str, Sequence[object]] = {"tokens": [[word for word, _ in tokens] for tokens in sentences.values()]}
    used = []
    for place, name in enumerate(names):
        cells = [[values[place] for _, values in tokens] for tokens in sentences.values()]
        is_used = any(not value.startswith("*") for row in cells for values in row for value in values)
        if name is None and is_used:
            remarks.add(block.source, "a column of relations or chains is passed over")
        if name is not None and name not in columns:
            columns[name] = _as_tags(cells) if _is_plain(name, cells) else list(map(_spans, cells))
            if is_used:
                used.append(key(name))
    # A layer's other features are offered only where its main one is not used.
    choices = [name for name in used if "." not in name or name.partition(".")[0] not in used]
    rows = replace(lone_rows(block.source, list(sentences)), documents=np.zeros(len(sentences), int))
    yield Sheet(
        "webanno",
        rows,
        by_name(list(columns), columns.values(), block.source),
        is_flat=True,
        is_typed=True,
        label_choices=tuple(choices),
        has_fixed_fields=True,
        offsets="tokens",
        remarks=remarks,
    )


def _column_names(block: Block) -> list[str | None]:
    """A layer's main feature has the layer's name, and the others `LAYER.FEATURE`. Only span layers have names."""
    names: list[str | None] = []
    for match in filter(None, map(_LAYER.match, block.text.split("\n"))):
        layer = match["type"].rpartition(".")[2].strip() or "Unnamed"
        features = match["features"].strip().split("|")
        main = next((name for name in ("value", "PosValue") if name in features), features[-1])
        own = [layer if feature == main else f"{layer}.{feature}" for feature in features]
        names += own if match["kind"] == "SP" else [None] * len(own)
    return names


def _sentences(block: Block, width: int, remarks: Remarks) -> dict[int, list[Token]]:
    """By the line of their first token."""
    sentences: dict[int, list[Token]] = {}
    tokens: list[Token] = []
    current = None
    for line_number, line in block.lines().items():
        if line.lstrip().startswith("#"):
            continue
        where = f"{block.source}:{line_number}"
        cells = [cell.strip(" ") for cell in line.rstrip(" \t").split("\t")]
        number = _NUMBER.fullmatch(cells[0])
        if number is None or len(cells) not in (3, 3 + width) or (number["part"] and not tokens):
            raise InputError(
                f"{where}: needs a number such as 1-1, offsets, a token and {width} values: {excerpt(line)}"
            )
        values = [[value for value in _STACKED.findall(cell) if value != "_"] for cell in cells[3:] or ["_"] * width]
        if number["part"]:
            remarks.add(where, "a part of a token gives its annotations to the whole token")
            for whole, own in zip(tokens[-1][1], values, strict=True):
                whole += [value for value in own if value not in whole]
            continue
        if number["sentence"] != current:
            current = number["sentence"]
            tokens = []
            sentences[line_number] = tokens
        tokens.append((_unescaped(cells[2]), values))
    return sentences


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(r"\1", text)


def _is_plain(name: str, cells: list[list[list[str]]]) -> bool:
    """Whether the layer labels tokens, as parts of speech do, and marks no entities."""
    is_usual = name.partition(".")[0] in ("POS", "Lemma", "Stem", "MorphologicalFeatures")
    return is_usual and all(len(values) < 2 for row in cells for values in row)


def _as_tags(cells: list[list[list[str]]]) -> list[list[str]]:
    return [[_parsed(values[0])[0] if values else UNKNOWN for values in row] for row in cells]


def _parsed(value: str) -> tuple[str, str | None]:
    """Its type, which is unknown where the annotator gave none, and the number that joins the tokens of one span."""
    match = _VALUE.fullmatch(value)
    assert match is not None
    return UNKNOWN if match["type"].strip() in ("*", "") else _unescaped(match["type"]).strip(), match["id"]


def _spans(row: list[list[str]]) -> list[Mention]:
    spans: dict[object, Mention] = {}
    for token, values in enumerate(row):
        for kind, number in map(_parsed, values):
            name = number or (token, kind)
            spans[name] = Mention(spans[name].begin if name in spans else token, token + 1, kind)
    return list(spans.values())
