"""JSON objects: one a line, or all in an array."""

import json
import re
from collections.abc import Iterator

from jcrf._errors import InputError
from jcrf.data._advice import excerpt
from jcrf.data._corpus import Json, JsonObject
from jcrf.data._layout import Layout
from jcrf.data._lines import Block, File
from jcrf.data._names import ANSWER, key
from jcrf.data._parts import Tagged
from jcrf.data._sheet import Sheet, lone_rows
from jcrf.data.formats import _exports
from jcrf.data.spans._layers import stacked_labels

MAX_KEYS = 10_000

_SPREAD = re.compile(r"\s*(?:\[|\{[ \t]*\n)")
_VALUE_START = re.compile(r"[^\s,\[\]]")


def read(file: File, layout: Layout) -> Iterator[Sheet]:
    """Objects as their lines arrive. An array, or objects that spread over lines, are read whole."""
    if _SPREAD.match(file.opening.text):
        block = file.whole()
        yield _sheet(block.source, *_spread(block), block.text.lstrip().startswith("["), layout)
        return
    for block in file.blocks():
        lines = block.lines()
        objects = [_object(line, f"{block.source}:{number}") for number, line in lines.items()]
        yield _sheet(block.source, objects, list(lines), False, layout)


def _sheet(source: str, objects: list[JsonObject], lines: list[int], is_array: bool, layout: Layout) -> Sheet:
    """A key is a column."""
    columns: dict[str, list[Json]] = {}
    for row, record in enumerate(objects):
        for name, value in _with_all_layers(record, source, lines[row]).items():
            if value is None:
                continue
            if key(name) not in columns:
                if len(columns) == MAX_KEYS:
                    raise InputError(f"{source}:{lines[row]}: the objects are past the limit of {MAX_KEYS:,} keys")
                columns[key(name)] = [None] * len(objects)
            columns[key(name)][row] = value
    rows = lone_rows(source, lines)
    sheet = Sheet("jsonl", rows, columns, is_flat=True, is_typed=True, original=is_array, original_rows=objects)
    return _exports.plain(sheet, layout)


def _with_all_layers(record: JsonObject, source: str, line: int) -> JsonObject:
    """A tagger of nested entities writes the outermost in `labels`, and all of them in `stacked_labels`."""
    if "stacked_labels" not in record:
        return record
    rest = dict(record)
    stacked = rest.pop("stacked_labels")
    outermost = [str(tag).partition("^")[0] for tag in stacked] if isinstance(stacked, list) else None
    if outermost is None or rest.get("labels", outermost) != outermost:
        raise InputError(f"{source}:{line}: its stacked_labels do not begin with its labels; correct or remove one")
    return rest | {"labels": stacked}


def _object(line: str, where: str) -> JsonObject:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: {_not_json(error)}; JSON Lines has one whole object on each line") from None
    if not isinstance(record, dict):
        raise InputError(f"{where}: JSON Lines has one object on each line, not {excerpt(record)}")
    return record


def _not_json(error: Exception) -> str:
    cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else "too deep or long"
    return f"is not JSON ({cause})"


def _spread(block: Block) -> tuple[list[JsonObject], list[int]]:
    """The objects are decoded one by one, to learn their lines. spaCy's `[text, {...}]` is an object with that text."""
    text = block.text
    decoder = json.JSONDecoder()
    objects = []
    lines = []
    end = 0
    line = block.first_line
    before = None
    while start := _VALUE_START.search(text, end):
        at = start.start()
        line += text.count("\n", end, at)
        try:
            value, end = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            line += text.count("\n", at, getattr(error, "pos", at))
            raise InputError(f"{block.source}:{line}: {_not_json(error)}") from None
        if isinstance(value, dict):
            objects.append(value if before is None else {"text": before, **value})
            lines.append(line)
        elif before is not None or not isinstance(value, str):
            raise InputError(f"{block.source}:{line}: expected an object for each example, not {excerpt(value)}")
        before = value if isinstance(value, str) else None
        line += text.count("\n", at, end)
    if before is not None or (text.lstrip().startswith("[") and not text.rstrip().endswith("]")):
        raise InputError(f"{block.source}:{line}: is not JSON (the array is cut off, or does not end in an object)")
    return objects, lines


def _line(record: JsonObject) -> str:
    return json.dumps(record, ensure_ascii=False, default=str)


def write(tagged: Tagged) -> str:
    corpus = tagged.part.corpus
    golds: list[JsonObject] = [{}] * len(corpus)
    if corpus.token_labels is not None:
        golds = [{"gold": labels} for labels in corpus.split(stacked_labels(corpus))]
    return "".join(_line(record | gold) + "\n" for record, gold in zip(tagged.records(), golds, strict=True))


def rewrite(tagged: Tagged) -> str:
    """Each object, with the answers in place of an earlier tagging's."""
    corpus, sheet, rows, *_ = tagged.part
    assert sheet is not None
    if not len(sheet):
        answers = []
    elif rows is None or (len(corpus) == len(sheet) and "word" not in corpus.columns):
        answers = tagged.added()
    else:
        columns = {name if name == "prediction" else f"prediction_{name}": x for name, x in tagged.by_row().items()}
        answers = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    lines = []
    for record, added in zip(sheet.original_rows, answers, strict=True):
        kept = {name: each for name, each in record.items() if not (name.startswith("pred") and ANSWER.fullmatch(name))}
        lines.append(_line(kept | added))
    is_array = sheet.original and tagged.format == "same"
    return "[\n" + ",\n".join(lines) + "\n]\n" if is_array else "".join(line + "\n" for line in lines)
