"""Predictions and gold labels, from any file that `jcrf tag` writes and any that holds labels.

The files are read as all others are. This only says which column has the predictions, and which the gold labels.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from jcrf._errors import InputError, notices
from jcrf.data import _build, _grids, formats
from jcrf.data._advice import Remarks
from jcrf.data._alignment import lined_up, without_boundaries
from jcrf.data._cells import are_entity_tags, are_ranked
from jcrf.data._corpus import UNKNOWN, Corpus
from jcrf.data._datasets import locate
from jcrf.data._layout import Layout
from jcrf.data._lines import EncodingError, File
from jcrf.data._names import PREDICTION, answer_columns, key
from jcrf.data._sheet import Sheet, by_number, stacked
from jcrf.data._sources import expanded, joined
from jcrf.data.formats import _looks, _npz
from jcrf.data.roles._decide import decide
from jcrf.schemes._internal import parse_label

_NO_GOLD = "has no gold labels beside the predictions; give --gold, or --label"


def read_scored(path: Path | None, layout: Layout, gold: tuple[Path | None, Layout] | None) -> tuple[Corpus, Corpus]:
    """Read what `jcrf score` compares.

    Args:
        path: The file with the predictions. None means standard input.
        layout: Its settings. The `label` says where the gold labels are.
        gold: The path and the settings of the gold labels, if they are in another file.

    Returns:
        The predictions and the gold labels, on the same sequences and tokens.
    """
    grids = None if gold is None else _read_grids(*gold)
    if grids is not None:
        return _cells(path, layout, grids), grids
    tagged = _sheet(File(path and locate(path), layout.encoding), layout)
    if gold is None:
        found = _predictions(tagged, layout)
        return lined_up(found, _gold_beside(tagged, layout, set(found.token_labels or ())))
    gold_path, gold_layout = gold
    try:
        paths = [locate(name) for name in expanded(gold_path)] if gold_path else [None]
        sheets = [_sheet(File(each, gold_layout.encoding), gold_layout) for each in paths]
        field = layout.label or _differing_field(tagged, sheets[0])
        found = _predictions(tagged, layout, field)
        predicted = set(found.token_labels or ())
        truth = joined([_gold(sheet, gold_layout._replace(label=field), predicted) for sheet in sheets])
    except EncodingError as error:
        raise InputError(f"{error.problem}; name its encoding in --gold-encoding, such as cp1252 or utf-16") from None
    except InputError as error:
        raise InputError(str(error).replace("data.label", "--label")) from None
    return lined_up(found, truth)


def _sheet(file: File, layout: Layout) -> Sheet:
    """A pipe has no extension, so its format is known by its look."""
    name = formats.of(file, layout)
    if name is None:
        look = _looks.other_than_columns(file.opening)
        name = look.format if look and look.format and not look.columns else "conll"
    sheet = stacked(list(formats.read(file, name, layout)))
    if not len(sheet):
        raise InputError(f"{file.name}: holds no data")
    return without_boundaries(sheet) if name == "conll" else sheet


def _labelled(sheet: Sheet, layout: Layout, label: str | None) -> Corpus:
    """Every input is read as text, to be compared with the other file's."""
    layout = layout._replace(label=label, numeric=())
    if len(sheet.columns) == 1 and not sheet.has_header:
        layout = layout._replace(columns=("label",))
    corpus = _build.build(sheet, decide(sheet, layout, labelled=True), layout, labelled=False, remarks=Remarks()).corpus
    if corpus.token_labels is None:
        raise InputError(f"{sheet.source}: has no labels; see --label")
    return corpus


def _without_answers(sheet: Sheet) -> Sheet:
    names = list(sheet.columns)
    return sheet.without([*answer_columns(names), *(name for name in names if name.startswith(f"{PREDICTION}_"))])


def _predictions(sheet: Sheet, layout: Layout, field: str | None = None) -> Corpus:
    """Under their name; or else in a column file's last column, and elsewhere in the labels' place."""
    layout = layout._replace(label_names=None)
    columns = sheet.columns
    if sheet.format == "conll" and not sheet.has_header:
        *others, predicted = columns.values()
        inputs = [cells for cells in others if not are_entity_tags(cells) and not are_ranked(cells)]
        return _labelled(replace(sheet, columns=by_number([*inputs, predicted])), layout, None)
    if f"{PREDICTION}_tokens" in columns:
        own = {"tokens": columns[f"{PREDICTION}_tokens"], PREDICTION: columns.get(PREDICTION, ())}
        columns = own if PREDICTION in columns else columns
    if PREDICTION in columns or sheet.format == "conll":
        name = PREDICTION if PREDICTION in columns else list(columns)[-1]
        named = _without_answers(replace(sheet, columns=columns)).without([name]).columns
        return _labelled(replace(sheet, columns={**named, "predicted": columns[name]}), layout, "predicted")
    if sheet.format in ("csv", "tsv"):
        raise InputError(f"{sheet.source}: has no column named {PREDICTION}")
    own_field = field if field and key(field) in columns and not sheet.is_flat else None
    return _labelled(sheet.without(["gold"]), layout, own_field)


def _differing_field(tagged: Sheet, gold: Sheet) -> str | None:
    """Of two CoNLL-U files that differ in one field alone, that field was predicted."""
    if {tagged.format, gold.format} != {"conllu"}:
        return None
    differing = [name for name, cells in gold.columns.items() if name != "misc" and tagged.columns.get(name) != cells]
    return differing[0] if len(differing) == 1 and differing != ["form"] else None


def _gold_beside(sheet: Sheet, layout: Layout, predicted: Collection[str]) -> Corpus:
    """From the file that holds the predictions."""
    names = list(sheet.columns)
    if sheet.format == "conll" and not sheet.has_header:
        return _gold_before_last(sheet, layout, predicted)
    if "gold" in names and layout.label is None:
        return _labelled(_without_answers(sheet), layout, "gold")
    if sheet.format == "conll" and PREDICTION not in names:
        sheet = sheet.without(names[-1:])
    elif PREDICTION not in names or (sheet.format == "conllu" and layout.label is None):
        raise InputError(f"{sheet.where(0)}: {_NO_GOLD}")
    sheet = _without_answers(sheet)
    if layout.label is None and not decide(sheet, layout._replace(numeric=()), labelled=False).labels:
        raise InputError(f"{sheet.where(0)}: {_NO_GOLD}")
    return _labelled(sheet, layout, layout.label)


def _gold_before_last(sheet: Sheet, layout: Layout, predicted: Collection[str]) -> Corpus:
    """In a column file, before the prediction and what `--marginals` or `--top-k` added."""
    if layout.label is not None:
        return _gold(sheet, layout, predicted)
    if len(sheet.columns) > 2:
        _check_not_grids(sheet)
    *columns, _ = sheet.columns.values()
    while columns and are_ranked(columns[-1]) and set(columns[-1]).isdisjoint(predicted):
        columns.pop()
    if not columns:
        raise InputError(f"{sheet.where(0)}: {_NO_GOLD}")
    gold = _gold(replace(sheet, columns=by_number(columns)), layout, predicted)
    labels = set(gold.token_labels or ())
    could_be_chance = len(columns) > 1 and len(sheet) < 5
    if labels.isdisjoint(predicted) and not could_be_chance and not all(parse_label(each)[0] for each in labels):
        raise InputError(
            f"{sheet.where(0)}: its last two columns share no value, so one is not gold labels; give --gold"
        )
    return gold


def _gold(sheet: Sheet, layout: Layout, predicted: Collection[str]) -> Corpus:
    """With no header, the labels are in the last column, unless only another has the values of the predictions."""
    if sheet.has_header or sheet.is_flat:
        return _labelled(_without_answers(sheet), layout, layout.label)
    columns = dict(sheet.columns)
    last = list(columns)[-1]
    if layout.label is not None and layout.label not in columns:
        raise InputError(
            f"{sheet.source}: is read as a column file, and has no column named {layout.label!r}; --label takes a "
            f"column's number, from 1 to {len(columns)}, or see --format"
        )
    names = set(predicted) - {UNKNOWN}
    alike = [name for name, cells in columns.items() if 2 * sum(cell in names for cell in cells) > len(cells)]
    is_last = not alike or layout.label_names or not names.isdisjoint(columns[last]) or are_entity_tags(columns[last])
    chosen = layout.label or (last if is_last else alike[-1])
    if chosen != last and layout.label is None:
        notices.warning("%s: column %s is taken for the gold labels; see --label", sheet.source, chosen)
    labels = columns.pop(chosen)
    others = [cells for cells in columns.values() if layout.label is None or not are_entity_tags(cells)]
    return _labelled(replace(sheet, columns=by_number([*others, labels])), layout, None)


def _check_not_grids(sheet: Sheet) -> None:
    """Every column of a tagged grid holds labels. So may three columns, where most tokens are their own labels."""
    columns = list(sheet.columns.values())
    first, *_, gold, predicted = columns
    labels = {*gold, *predicted}
    if 2 * sum(cell in labels for cell in first) > len(first) and all(
        not {*left}.isdisjoint(right) for left, right in pairwise(columns)
    ):
        message = f"{sheet.source}: every column holds labels, as a tagged grid's do; for grids give --gold"
        if len(columns) > 3:
            raise InputError(f"{message}, and otherwise --label {len(columns) - 1}")
        notices.warning("%s", message)


def _read_grids(path: Path | None, layout: Layout) -> Corpus | None:
    path = path and locate(path)
    is_grids = (layout.format or formats.by_name(path)) == "npz" and _npz.load(path, ["images"])
    return _grids.read(path, labelled=True) if is_grids else None


def _cells(path: Path | None, layout: Layout, grids: Corpus) -> Corpus:
    """Grids are written row by row, as text or as JSON."""
    file = File(path, layout.encoding)
    if file.opening.text.startswith("{"):
        [sheet] = formats.read(file, "jsonl", layout)
        labels = [str(cell) for grid in sheet.columns.get("labels", ()) for cell in np.array(grid, object).ravel()]
    else:
        labels = [re.sub(r"/[01]\.\d{6}$", "", cell) for cell in file.opening.text.split()]
    if len(labels) > grids.num_tokens:  # as --output-format writes them, a cell a line
        labels = list(_predictions(_sheet(file, layout), layout).token_labels or ())
    if len(labels) != grids.num_tokens:
        raise InputError(f"{file.name} has {len(labels):,} cells, but {grids.source} has {grids.num_tokens:,}")
    return replace(grids, token_labels=labels)
