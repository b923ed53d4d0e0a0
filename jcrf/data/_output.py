"""Tagged data in the format that is asked for. `same` keeps the input's format, and all its other fields."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from jcrf._errors import InputError
from jcrf.data import _conllu, _write
from jcrf.data._corpus import Corpus, positions
from jcrf.data._json import Records
from jcrf.data._layout import Layout, key
from jcrf.data._rows import ANSWER, Table, as_text
from jcrf.data._text import Block
from jcrf.data._token_objects import ObjectRows
from jcrf.schemes._internal import joined

OUTPUT_FORMATS = ("conll", "conllu", "jsonl", "csv", "tsv", "same")

_UPOS = {"ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN", "PUNCT", "SCONJ"}
_UPOS |= {"SYM", "VERB", "X"}
_DELIMITERS = {"csv": ",", "tsv": "\t"}
_HARMLESS = re.compile(r"[+\-@=]+|[+\-@][^\W\d][\w '-]*")


class Tagged(NamedTuple):
    """A block of the input, with a model's answers."""

    block: Block | None
    corpus: Corpus
    layout: Layout
    columns: Mapping[str, Sequence[str]]
    """A string a token, by their headings. The prediction is last."""
    records: Callable[[], list[dict[str, Any]]]
    """An object for each sequence."""
    field: str | None = None
    """The field of CoNLL-U that holds such labels, if any does."""
    before: int = 0
    """How many sequences with tokens have been written."""


def field_for(trained: Layout, labels: Sequence[str]) -> str | None:
    return (trained.label or "") if trained.format == "conllu" else "upos" if _UPOS.issuperset(labels) else None


def written(tagged: Tagged, format: str) -> str:
    """Input that is already in the format keeps its other fields."""
    block, own = tagged.block, tagged.layout.format if tagged.block else None
    if format == "same" and tagged.layout.format in ("npz", "parquet"):
        raise InputError(f"--output-format same writes text, and {tagged.layout.format} is none; choose jsonl or csv")
    if isinstance(block, ObjectRows) and format in ("same", "jsonl"):
        return _in_objects(block.records, _added_to_rows(tagged), format)
    if isinstance(block, Table) and format in ("same", "csv", "tsv"):
        if format not in ("same", own):
            rows = {line: _fitting(block.unquoted(cells), format) for line, cells in block.rows.items()}
            block = replace(block, rows=rows, bare=False, delimiter=_DELIMITERS[format])
        return _in_table(tagged, block)
    if isinstance(block, Records) and format in ("same", "jsonl"):
        return _in_objects(block, _added(tagged) if block.objects else [], format)
    if format in ("same", own) and own in _IN_PLACE:
        return _IN_PLACE[own](tagged)
    return _ANEW[format](tagged)


def _fitting(cells: Iterable[str], format: str) -> list[str]:
    """In a TSV file each line is a row."""
    return [re.sub(r"[\t\n]", " ", cell) for cell in cells] if format == "tsv" else list(cells)


def _added(tagged: Tagged) -> list[dict[str, Any]]:
    """For each sequence, the prediction and what else was asked for, with the tokens if they were cut from a text."""
    left_out = {"text", "labels", *(() if tagged.corpus.texts else ("tokens", "entities"))}
    classes = set(tagged.corpus.columns) <= {"text"} and tagged.corpus.lengths.max(initial=1) == 1
    return [
        {f"prediction_{name}": value for name, value in record.items() if name not in left_out}
        | {"prediction": record["labels"][0] if classes and record["labels"] else record["labels"]}
        for record in tagged.records()
    ]


def _added_to_rows(tagged: Tagged) -> list[dict[str, Any]]:
    """For each token, in the order of the file."""
    assert tagged.corpus.lines is not None
    columns = {name if name == "prediction" else f"prediction_{name}": each for name, each in tagged.columns.items()}
    return [{name: each[i] for name, each in columns.items()} for i in np.argsort(tagged.corpus.lines).tolist()]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _in_objects(block: Records, answers: list[dict[str, Any]], format: str) -> str:
    lines, array = [], block.array and format == "same"
    for record, added in zip(block.objects, answers, strict=True):
        kept = {name: each for name, each in record.items() if not (name.startswith("pred") and ANSWER.fullmatch(name))}
        lines.append(_json(kept | added))
    return "[\n" + ",\n".join(lines) + "\n]\n" if array else "".join(line + "\n" for line in lines)


def _in_table(tagged: Tagged, table: Table) -> str:
    corpus, columns = tagged.corpus, tagged.columns
    if _write.holds_sequences(table, corpus):
        added = _added(tagged)
        corpus, columns = table.corpus(), {name: [_json(each[name]) for each in added] for name in added[0]}
    rows = _write.beside_rows(table, corpus, columns, _own_cell if table.bare else _cell)
    if table.bare:
        return "".join("\t".join(row) + "\n" for row in rows)
    return _write.table_text(rows, table.delimiter)


def _cell(cell: str) -> str:
    """What no spreadsheet could run, such as `-` or `@name`, stays as the file had it."""
    return cell if _HARMLESS.fullmatch(cell) else as_text(cell)


def _own_cell(cell: str) -> str:
    return f'"{_cell(cell[1:])}' if cell.startswith('"') else _cell(cell)


def _in_conll(tagged: Tagged) -> str:
    return _write.annotate(tagged.block, tagged.corpus, tagged.layout, [*tagged.columns.values()], [*tagged.columns])


def _in_conllu(tagged: Tagged) -> str:
    """Labels that have no field of their own go in MISC, as do the probabilities."""
    block = tagged.block
    assert block is not None
    corpus, fields, rows = _conllu.sheet(block, tagged.layout)
    assert corpus.lines is not None
    lines, extra = block.text.removesuffix("\n").split("\n"), dict(tagged.columns)
    if rows:
        own = tagged.field is not None or "misc" not in fields or "tag" in fields
        place = _conllu.label_place(fields, tagged.layout) if own else None
        labels = _write.fields(extra.pop("prediction")) if own else ()
        if extra and "misc" not in fields:
            raise InputError(f"{block.source}: has no field MISC for the {next(iter(extra))}; write another format")
        for i, (row, line) in enumerate(zip(rows, corpus.lines.tolist(), strict=True)):
            if "misc" in fields:
                row[fields.index("misc")] = _misc(row[fields.index("misc")], {name: extra[name][i] for name in extra})
            if place is not None:
                row[place : place + 1] = [labels[i]]
            lines[line - block.first_line] = "\t".join(row)
    return "\n".join(lines) + "\n"


def _misc(old: str, values: Mapping[str, str]) -> str:
    kept = [part for part in old.split("|") if part != "_" and not ANSWER.fullmatch(key(part.partition("=")[0]))]
    added = [
        f"{name.capitalize()}={_write.fields([value])[0].replace('|', _conllu.BAR)}" for name, value in values.items()
    ]
    return "|".join(kept + added) or "_"


def _by_line(make: Callable[[str, Sequence[str], Sequence[str]], str]) -> Callable[[Tagged], str]:
    """A writer for a format that has a place for the prediction alone. `make` takes a line, its words and labels."""

    def write(tagged: Tagged) -> str:
        block, corpus = tagged.block, tagged.corpus
        assert block is not None and corpus.lines is not None
        if len(tagged.columns) > 1:
            raise InputError(f"{tagged.layout.format} has no place for the {next(iter(tagged.columns))}; write conll")
        lines, tokens = block.text.removesuffix("\n").split("\n"), dict[int, list[int]]()
        for token, line in enumerate((corpus.lines - block.first_line).tolist()):
            tokens.setdefault(line, []).append(token)
        words, labels = corpus.columns.get("word", tagged.columns["prediction"]), tagged.columns["prediction"]
        for line, own in tokens.items():
            lines[line] = make(lines[line], [words[i] for i in own], [labels[i] for i in own])
        return "\n".join(lines) + "\n"

    return write


def _pairs(line: str, words: Sequence[str], labels: Sequence[str]) -> str:
    mark = line.lstrip(" \t")[len(words[0]) :][:1].strip() or "/"
    return " ".join(map(mark.join, zip(words, _write.fields(labels), strict=True)))


def _segments(line: str, words: Sequence[str], labels: Sequence[str]) -> str:
    gaps = ["", *("" if joined(*step) else " " for step in pairwise(labels))]
    return "".join(gap + word for gap, word in zip(gaps, words, strict=True))


def _attributes(line: str, words: Sequence[str], labels: Sequence[str]) -> str:
    return re.sub(r"([:\\])", r"\\\1", labels[0]) + "".join(line.partition("\t")[1:])


def _as_columns(tagged: Tagged) -> str:
    return _write.columns(tagged.corpus, list(tagged.columns.values()))


def _as_conllu(tagged: Tagged) -> str:
    """MISC has the gold label and the prediction, which is also in its own field if there is one."""
    corpus, extra = tagged.corpus, dict(tagged.columns)
    extra = extra if corpus.token_labels is None else {"gold": corpus.token_labels, **extra}
    fields = {
        **corpus.columns,
        "id": list(map(str, positions(corpus.lengths) + 1)),
        "form": corpus.columns.get("word") or next(iter(corpus.columns.values()), None),
        str(tagged.field): extra["prediction"],
        "misc": [_misc("_", dict(zip(extra, values, strict=True))) for values in zip(*extra.values(), strict=True)],
    }
    columns = [_write.fields(fields.get(name) or ["_"] * corpus.num_tokens) for name in _conllu.UNIVERSAL]
    sentences = corpus.split(list(map("\t".join, zip(*columns, strict=True))))
    texts = [f"# text = {' '.join(text.split())}\n" for text in corpus.texts or ()] or [""] * len(corpus)
    return "".join(text + "\n".join(rows) + "\n\n" for text, rows in zip(texts, sentences, strict=True) if rows)


def _as_objects(tagged: Tagged) -> str:
    records, corpus = tagged.records(), tagged.corpus
    golds = [{}] * len(corpus) if corpus.token_labels is None else [{"gold": labels} for labels in corpus.labels]
    return "".join(_json(record | gold) + "\n" for record, gold in zip(records, golds, strict=True))


def _as_table(tagged: Tagged, format: str) -> str:
    """A token a row."""
    corpus = tagged.corpus
    if not corpus.num_tokens:
        return ""
    numbers = np.repeat(tagged.before + (corpus.lengths > 0).cumsum(), corpus.lengths)
    columns: dict[str, Sequence[str]] = {"sequence": list(map(str, numbers)), **corpus.columns}
    columns |= {"label": corpus.token_labels} if corpus.token_labels is not None else {}
    columns |= tagged.columns
    rows = [list(columns)] * (not tagged.before) + [
        _fitting(map(_cell, row), format) for row in zip(*columns.values(), strict=True)
    ]
    return _write.table_text(rows, _DELIMITERS[format])


_IN_PLACE: dict[str | None, Callable[[Tagged], str]] = {
    "conll": _in_conll,
    "conllu": _in_conllu,
    "word_tag": _by_line(_pairs),
    "segmented": _by_line(_segments),
    "crfsuite": _by_line(_attributes),
}
_ANEW: dict[str, Callable[[Tagged], str]] = {
    "same": _as_columns,
    "conll": _as_columns,
    "conllu": _as_conllu,
    "jsonl": _as_objects,
    "csv": lambda tagged: _as_table(tagged, "csv"),
    "tsv": lambda tagged: _as_table(tagged, "tsv"),
}
