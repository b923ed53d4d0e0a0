"""Predictions and gold labels, from any file that `jcrf tag` writes and any that holds labels."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jcrf._errors import InputError, notices
from jcrf.data import _conll, _conllu, _grids, _lists, _misread, _npz, _parts, _rows, _sequences, _table, _write
from jcrf.data._alignment import on_common_tokens, without_boundaries
from jcrf.data._corpus import Corpus, default_columns, flatten
from jcrf.data._datasets import locate
from jcrf.data._json import Records
from jcrf.data._layout import CLASSES, TABLES, TAGS, TEXTS, WORDS, Layout, first_of, gather_labels, key, settled
from jcrf.data._read import cut, named_labels, parse, read_whole, whole_block
from jcrf.data._text import Block, read_text, source_name
from jcrf.schemes._internal import parse_label

_PREDICTION, _TOKENS = "prediction", "prediction_tokens"
_NO_GOLD = "has no gold labels beside the predictions; give --gold, or --label"


class _File(NamedTuple):
    block: Block | None
    layout: Layout
    fields: Corpus | None
    """Where a token is a line or a row: all its fields, as columns."""


def read_scored(path: Path | None, layout: Layout, gold: tuple[Path | None, Layout] | None) -> tuple[Corpus, Corpus]:
    """The predictions and the gold labels, lined up. A layout's `label` says where the gold labels are."""
    if gold is not None and (grids := _read_grids(*gold)) is not None:
        return _cells(path, layout, grids), grids
    tagged = _open(path, layout, [_PREDICTION])
    try:
        labelled = tagged if gold is None else _open(*gold, [layout.label] if layout.label else [*CLASSES, *TAGS])
        field = _differing_field(tagged, labelled) if gold is not None else None
        truth = _gold(labelled, field, alone=False) if gold else None
    except InputError as error:
        message = str(error).replace("data.encoding, or --encoding", "--gold-encoding").replace("data.label", "--label")
        raise InputError(message) from None
    found = _predictions(tagged, field or layout.label)
    truth = truth or _gold(tagged, None, alone=True)
    return _lined_up(found, named_labels(truth, labelled.layout))


def _open(path: Path | None, given: Layout, headings: Sequence[str]) -> _File:
    """A table has one of the `headings`."""
    path = path and locate(path)
    layout, source = settled(given, source_name(path)), source_name(path)
    if layout.format == "npz":
        return _File(None, layout, read_whole(path, layout, labelled=False)[1])
    if layout.format == "parquet":
        return _of_block(*whole_block(path, layout))
    return _of_text(Block(read_text(path, layout.encoding, layout.bare_returns), source), given, headings)


def _of_text(block: Block, given: Layout, headings: Sequence[str]) -> _File:
    """A pipe has no extension, so its format is known by its look."""
    layout = settled(given, block.source)
    if given.format is None and layout.format == "conll":
        layout = layout._replace(format=_misread.evident_format(block))
    if layout.format in TABLES:
        return _of_block(*_table_of(block, layout, headings))
    return _of_block(cut(block, layout), layout)


def _of_block(block: Block, layout: Layout) -> _File:
    fields = _fields(block, layout)
    if not (len(block.objects) if isinstance(block, Records) else fields is None or fields.num_tokens):
        raise InputError(f"{block.source}: holds no data")
    return _File(block, layout, fields)


def _table_of(block: Block, layout: Layout, headings: Sequence[str]) -> tuple[Block, Layout]:
    """The header is the first line with one of the headings. A TSV file with none is a column file."""
    lines = {name: _rows.header_line(block.text, layout._replace(label=name)) for name in headings}
    found = sorted((line, name) for name, line in lines.items() if line is not None)
    if layout.format == "tsv" and (not found or (found[0][0] and _table.is_column_file(block, layout))):
        return block, layout._replace(format="conll")
    if not found:
        hint = "" if _PREDICTION in headings else "; see --label"
        raise InputError(f"{block.source}: has no column named {' or '.join(headings[:4])}{hint}")
    return cut(block, layout._replace(label=found[0][1])), layout


def _fields(block: Block, layout: Layout) -> Corpus | None:
    if isinstance(block, _rows.Table):
        word = first_of(WORDS, block.keys)
        sequence = _parts.sequence_columns(block, layout, _PREDICTION, None if word else first_of(TEXTS, block.keys))
        table, corpus = _sequences.grouped(block, sequence, bool(word)) if block.rows else (block, block.corpus())
        names = [name for name in table.keys if table.keys.count(name) == 1]
        return replace(corpus, columns={name: list(map(_rows.as_written, table.column(name))) for name in names})
    if layout.format == "conll":
        sheet = _conll.sheet(block, layout)
        names = list(map(key, sheet.header)) or default_columns(len(sheet.columns))
        corpus = replace(sheet.corpus, columns=dict(zip(names, sheet.columns, strict=True)))
        return without_boundaries(corpus, sheet.columns[0]) if names else corpus
    if layout.format == "conllu":
        corpus, fields, rows = _conllu.sheet(block, layout)
        columns = dict(zip(fields, map(list, zip(*rows, strict=True)), strict=False))
        for name in ("Gold", "Prediction"):
            found = [re.search(rf"(?:^|\|){name}=([^|]+)", misc) for misc in columns.get("misc", ())]
            if found and all(found):
                columns[name.lower()] = [match[1].replace(_conllu.BAR, "|") for match in found if match]
        return replace(corpus, columns=columns)
    return None


def _labelled(fields: Corpus, name: str) -> Corpus:
    others = {"word" if other in WORDS else other: each for other, each in fields.columns.items() if other != name}
    return replace(fields, columns=others, token_labels=gather_labels(fields.columns[name], fields, True))


def _parsed(file: _File, label: str | None) -> Corpus:
    assert file.block is not None
    corpus = parse(file.block, file.layout._replace(label=label), False)[0]
    if corpus.token_labels is None:
        raise InputError(f"{corpus.source}: has no labels; see --label")
    return corpus


def _predictions(file: _File, field: str | None) -> Corpus:
    block, _, fields = file
    if isinstance(block, Records):
        first = block.objects[0]
        usual = [_PREDICTION] if {*WORDS, *TEXTS, "data"} & {*map(key, first)} else [_PREDICTION, "label", "labels"]
        name = first_of(usual, first)
        return _under(name, block) if name else _parsed(file, "labels" if "gold" in first else None)
    if block is None or fields is None:
        return fields or _parsed(file, None)
    if file.layout.format == "conllu" and _PREDICTION not in fields.columns:
        return _parsed(file, field if field and key(field) in fields.columns else None)
    name = _PREDICTION if _PREDICTION in fields.columns else list(fields.columns)[-1]
    if isinstance(block, _rows.Table) and all(cell.startswith('["') or cell == "[]" for cell in fields.columns[name]):
        values, tokens = (list(map(_lists.parsed, fields.columns.get(each, ()))) for each in (name, _TOKENS))
        return _from_lists(values, tokens, block.source, fields.lines)
    return _labelled(fields, name)


def _under(name: str, block: Records) -> Corpus:
    values, tokens = ([record.get(each) for record in block.objects] for each in (name, _TOKENS))
    return _from_lists(values, tokens, block.source, block.numbers)


def _from_lists(values: list[Any], tokens: list[Any], source: str, lines: Any) -> Corpus:
    rows = [np.array(value, object).ravel().tolist() for value in values]
    lengths = np.array(list(map(len, rows)))
    corpus = Corpus(lengths, source=source, lines=np.repeat(lines, lengths))
    if [len(each) if isinstance(each, list) else None for each in tokens] == lengths.tolist():
        corpus = replace(corpus, columns={"word": list(map(str, flatten(tokens)))})
    labels = [None if label is None else str(label) for label in flatten(rows)]
    return replace(corpus, token_labels=gather_labels(labels, corpus, True))


def _differing_field(tagged: _File, gold: _File) -> str | None:
    """Of two CoNLL-U files that differ in one field alone, that field was predicted."""
    if (
        {tagged.layout.format, gold.layout.format} != {"conllu"}
        or gold.layout.label
        or not (tagged.fields and gold.fields)
    ):
        return None
    ours, theirs = tagged.fields.columns, gold.fields.columns
    differing = [name for name in theirs if name != "misc" and ours.get(name) != theirs[name]]
    return differing[0] if len(differing) == 1 and differing != ["form"] else None


def _gold(file: _File, field: str | None, alone: bool) -> Corpus:
    """`alone`, the file holds the predictions too."""
    block, layout, fields = file
    label = field or layout.label
    if isinstance(block, Records):
        if "gold" in block.objects[0] and label is None:
            return _under("gold", block)
        if alone and label is None and _PREDICTION not in block.objects[0]:
            raise InputError(f"{block.places()[0]}: {_NO_GOLD}")
        return _parsed(file, label)
    if alone and (block is None or fields is None):
        raise InputError(f"{block.source if block else fields and fields.source}: {_NO_GOLD}")
    if block is None or fields is None:
        return fields or _parsed(file, label)
    if layout.format == "conllu" and not alone:
        return _parsed(file, label)
    if (
        layout.format == "conll"
        and key(label or "") not in fields.columns
        and not first_of(CLASSES + TAGS, fields.columns)
    ):
        return _labelled(fields, _gold_column(fields, label, alone))
    if isinstance(block, _rows.Table):
        label = _parts.label_column(block, layout)
        if _lists.records(block, layout, label):
            return _parsed(file, label)
    usual = ["gold"] if layout.format == "conllu" else [*CLASSES, *TAGS, "gold"]
    name = first_of([key(layout.label)] if layout.label else usual, fields.columns)
    if name is None or (layout.format == "conllu" and _PREDICTION not in fields.columns):
        raise InputError(f"{fields.where(0)}: {_NO_GOLD}")
    return _labelled(fields, name)


def _gold_column(fields: Corpus, label: str | None, alone: bool) -> str:
    """The last but the prediction and what `--marginals` or `--top-k` added, unless it is evidently another."""
    names, columns = list(fields.columns), fields.columns
    if label is not None:
        if not label.isdigit() or not 1 <= int(label) <= len(names):
            raise InputError(
                f"{fields.source}: is read as a column file, and has no column named {label!r}; --label takes a "
                f"column's number, from 1 to {len(names)}, or see --format"
            )
        return names[int(label) - 1]
    if alone and len(names) > 2:
        _check_not_grids(fields)
    predicted = set(columns[names.pop()]) if alone else set()
    while alone and names and _conll.is_ranked(columns[names[-1]]):
        if set(columns[names[-1]]) & predicted:
            break
        names.pop()
    if not names:
        raise InputError(f"{fields.where(0)}: {_NO_GOLD}")
    name = names[_misread.label_place([columns[name] for name in names], fields)]
    if predicted.isdisjoint(columns[name]) and not predicted.isdisjoint(columns[names[-1]]):
        name = names[-1]
    gold = set(columns[name])
    are_tags = all(parse_label(value)[0] for value in gold)
    could_be_chance = len(names) > 1 and fields.num_tokens < 5
    if alone and not (gold & predicted or are_tags or could_be_chance):
        raise InputError(
            f"{fields.where(0)}: its last two columns share no value, so one is not gold labels; give --gold"
        )
    if name != names[-1]:
        notices.warning("%s: column %d is taken for the gold labels; see --label", fields.source, names.index(name) + 1)
    return name


def _check_not_grids(fields: Corpus) -> None:
    """Every column of a tagged grid holds labels. So may three columns, where most tokens are their own labels."""
    first, *_, gold, predicted = columns = list(fields.columns.values())
    labels = {*gold, *predicted}
    if 2 * sum(cell in labels for cell in first) > len(first) and all(
        not {*left}.isdisjoint(right) for left, right in pairwise(columns)
    ):
        message = f"{fields.source}: every column holds labels, as a tagged grid's do; for grids give --gold"
        if len(columns) > 3:
            raise InputError(f"{message}, and otherwise --label {len(columns) - 1}")
        notices.warning("%s", message)


def _read_grids(path: Path | None, layout: Layout) -> Corpus | None:
    path = path and locate(path)
    is_grids = settled(layout, str(path)).format == "npz" and _npz.load(path, ["images"])
    return _grids.read(path, labelled=True) if is_grids else None


def _cells(path: Path | None, layout: Layout, grids: Corpus) -> Corpus:
    """Grids are written row by row, as text or as JSON."""
    block = Block(read_text(path, layout.encoding), source_name(path))
    if block.text.startswith("{") and isinstance(records := cut(block, Layout("jsonl")), Records):
        labels = [str(cell) for record in records.objects for row in record.get("labels", ()) for cell in row]
    else:
        labels = [re.sub(r"/[01]\.\d{6}$", "", cell) for cell in block.text.split()]
    if len(labels) > grids.num_tokens:  # as --output-format writes them, a cell a line
        labels = list(_predictions(_of_text(block, layout, [_PREDICTION]), None).token_labels or ())
    if len(labels) != grids.num_tokens:
        raise InputError(f"{block.source} has {len(labels):,} cells, but {grids.source} has {grids.num_tokens:,}")
    return replace(grids, token_labels=labels)


def _lined_up(found: Corpus, gold: Corpus) -> tuple[Corpus, Corpus]:
    """Rows that stand alone in one file take their sequences from the other."""
    found, gold = (each if each.lengths.all() else each.take(np.flatnonzero(each.lengths)) for each in (found, gold))
    if found.num_tokens == gold.num_tokens and len(found) != len(gold) and found.num_tokens in (len(found), len(gold)):
        lengths = min(found, gold, key=len).lengths
        found, gold = (replace(each, lengths=lengths) for each in (found, gold))
    found, gold = on_common_tokens(found, gold)
    shared = min(len(found), len(gold))
    if len(differ := np.flatnonzero(found.lengths[:shared] != gold.lengths[:shared])):
        ours, theirs = (f"{each.where(each.starts[differ[0]])} has {each.lengths[differ[0]]}" for each in (found, gold))
        raise InputError(f"the files do not line up: the sentence at {ours} tokens, but that at {theirs}")
    if len(found) != len(gold):
        raise InputError(f"{found.source} has {len(found)} sentences, but {gold.source} has {len(gold)}")
    if found.source != gold.source:
        _check_same_text(found, gold)
    return found, gold


def _check_same_text(found: Corpus, gold: Corpus) -> None:
    """A few tokens may have been normalised or escaped. Where most differ, a score would mean nothing."""
    # Further columns of a column file are known only by their places, and may be anything.
    names = [name for name in found.columns if name in gold.columns and not re.fullmatch(r"col\d+|misc", name)]
    pairs = [zip(_write.fields(found.columns[name]), _write.fields(gold.columns[name]), strict=True) for name in names]
    if others := sorted({i for column in pairs for i, (ours, theirs) in enumerate(column) if ours != theirs}):
        if 2 * len(others) > found.num_tokens:
            raise InputError(
                f"{found.source} and {gold.source} are not of the same text, or not in the same order or encoding: "
                f"{len(others):,} of {found.num_tokens:,} tokens or rows differ, the first at {found.where(others[0])}"
            )
        message = "%d tokens or rows differ from the gold file's, the first at %s"
        notices.warning(message, len(others), found.where(others[0]))
