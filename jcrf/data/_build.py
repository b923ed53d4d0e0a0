"""A corpus from a sheet whose columns have their roles."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jcrf._errors import InputError
from jcrf.data import _records
from jcrf.data._advice import Remarks, excerpt, role_setting
from jcrf.data._cells import IGNORED, MISSING, are_entity_tags, as_written, to_float
from jcrf.data._corpus import UNKNOWN, Corpus, number
from jcrf.data._layout import Layout
from jcrf.data._parts import Part
from jcrf.data._sheet import Sheet, check_text
from jcrf.data.roles import _sequences
from jcrf.data.roles._roles import Roles
from jcrf.data.spans._layers import with_layers

_DECIMAL_COMMA = re.compile(r"[+-]?(?:0,\d+|\d+,(?:\d\d?|\d{4,}))")


def build(sheet: Sheet, roles: Roles, layout: Layout, labelled: bool, remarks: Remarks) -> Part:
    """The sheet's sequences.

    Args:
        sheet: The cells.
        roles: Those of its columns.
        layout: The settings.
        labelled: Whether every token must have a label. Rows that nobody vouches for are then left out.
        remarks: Gains the place and description of each thing that is left out or changed.
    """
    remarks += sheet.remarks
    if labelled and sheet.is_flat:
        sheet = _annotated(sheet, roles, layout, remarks)
    rows = None
    if roles.has_sequence_rows:
        corpus, layers = _records.read(sheet, roles, layout, labelled, remarks)
    else:
        corpus, rows = _grouped(sheet, roles, remarks)
        columns = {name: _cells(sheet, own, rows, is_text=name == "text") for name, own in roles.inputs.items()}
        corpus = replace(corpus, columns=columns)
        layers = [_in_order(_labels(sheet, name), rows) for name in roles.labels]
        if roles.numbers or roles.vectors:
            corpus = replace(corpus, vectors=_vectors(sheet, roles, layout)[rows])
    if roles.weight:
        corpus = replace(corpus, weights=_weights(sheet, roles.weight, corpus, rows))
    if layers and any(layers[0]) and (labelled or not {"_"}.issuperset(layers[0])):
        names = layout.label_names or sheet.label_names
        corpus = with_layers(corpus, [_known(layer, corpus, sheet, names, labelled) for layer in layers])
    if labelled and corpus.num_tokens and corpus.token_labels is None:
        raise InputError(f"{corpus.where(0)}: has no label; write {UNKNOWN} for an unknown one")
    return Part(corpus, sheet, rows, next(iter(roles.labels), None))


def _annotated(sheet: Sheet, roles: Roles, layout: Layout, remarks: Remarks) -> Sheet:
    """Only an empty list says that a text has no entities."""
    doubts = list(sheet.doubts) or [""] * len(sheet)
    if sheet.offsets or _records.has_spans(sheet, roles):
        layers = zip(*(sheet.columns[name] for name in roles.labels), strict=True)
        lacking = [all(cell in (None, "") for cell in cells) for cells in layers]
        if layout.checks:
            for row in np.flatnonzero(lacking).tolist():
                doubts[row] = doubts[row] or "not annotated"
        else:
            cells = [cell or ([] if sheet.is_typed else "[]") for cell in sheet.columns[roles.labels[0]]]
            sheet = replace(sheet, columns={**sheet.columns, roles.labels[0]: cells})
    if not any(doubts):
        return sheet
    for row, doubt in enumerate(doubts):
        if doubt:
            remarks.add(sheet.where(row), f"an example is {doubt}, and is left out")
    return sheet.take([row for row, doubt in enumerate(doubts) if not doubt])


def _grouped(sheet: Sheet, roles: Roles, remarks: Remarks) -> tuple[Corpus, np.ndarray]:
    """The sequences with no inputs yet, and the row of each token."""
    if not sheet.is_flat:
        return sheet.rows, np.arange(len(sheet))
    assert sheet.rows.lines is not None
    sequences = _sequences.sequence_of_rows(sheet, roles.sequence, roles.are_words)
    rows = np.argsort(sequences, kind="stable")
    apart = f"a row lies apart from others of the same {' and '.join(roles.sequence)}, and is gathered with them"
    remarks += [(sheet.where(row), apart) for row in (np.flatnonzero(np.diff(sequences) < 0) + 1).tolist()]
    corpus = Corpus(np.bincount(sequences), source=sheet.source, lines=sheet.rows.lines[rows])
    if roles.document is not None:
        documents = _sequences.codes_of(sheet, [roles.document]).astype(int)
        corpus = replace(corpus, documents=documents[rows[corpus.starts]])
    return corpus, rows


def _in_order(cells: Sequence[str], rows: np.ndarray) -> Sequence[str]:
    return cells if _sequences.stays_together(rows) else [cells[row] for row in rows.tolist()]


def _cells(sheet: Sheet, name: str, rows: np.ndarray, is_text: bool) -> Sequence[str]:
    if not sheet.is_flat:
        return sheet.columns[name]
    if not sheet.is_typed:
        return _in_order(list(map(as_written, sheet.strings(name))), rows)
    if is_text and None in sheet.columns[name]:
        raise InputError(f"{sheet.where(sheet.columns[name].index(None))}: has no tokens or text under {name!r}")
    check_text(sheet.strings(name), name, sheet.source)
    pairs = zip(sheet.columns[name], sheet.strings(name), strict=True)
    return _in_order([cell if isinstance(cell, str) else string for cell, string in pairs], rows)


def _labels(sheet: Sheet, name: str) -> Sequence[str]:
    """Tools that allow several classes write one as a list of one."""
    if not sheet.is_typed:
        return list(map(as_written, sheet.strings(name))) if sheet.is_flat else sheet.columns[name]
    cells = []
    for row, cell in enumerate(sheet.columns[name]):
        if isinstance(cell, list) and len(cell) > 1:
            raise InputError(f"{sheet.where(row)}: has several classes, but an example has one label: {excerpt(cell)}")
        label = next(iter(cell), None) if isinstance(cell, list) else cell
        if isinstance(label, list | dict) or label != label:  # the latter is NaN
            raise InputError(f"{sheet.where(row)}: each label must be a string or a number, not {excerpt(label)}")
        cells.append(label)
    labels = replace(sheet, columns={name: cells}).strings(name)
    check_text(labels, "label", sheet.source)
    return labels


def _known(
    labels: Sequence[str], corpus: Corpus, sheet: Sheet, names: Sequence[str] | None, labelled: bool
) -> Sequence[str]:
    """With names in place of numbers, and `?` for what is unknown. If it must be `labelled`, none is empty."""
    changes = {}
    numbered = {f"{i}{point}": name for i, name in enumerate(names or ()) for point in ("", ".0")}
    for label in number(labels)[0]:
        is_negative = label[:1] == "-" and label[1:].isdigit()
        if labelled and not label:
            outside = "O outside an entity, or " if are_entity_tags(labels) else ""
            where = corpus.where(labels.index(label))
            raise InputError(f"{where}: has no label; write {outside}{UNKNOWN} for an unknown one")
        if not label or (is_negative and names) or (label == IGNORED and sheet.is_flat):
            changes[label] = UNKNOWN
        elif label in numbered:
            changes[label] = numbered[label]
        elif names and label.isdigit() and label not in names:
            raise InputError(
                f"{corpus.where(labels.index(label))}: has the label {excerpt(label)}, but data.label_names names only "
                f"0 to {len(names) - 1}"
            )
    return [changes.get(label, label) for label in labels] if changes else labels


def _weights(sheet: Sheet, name: str, corpus: Corpus, rows: np.ndarray | None) -> np.ndarray:
    cells = [cell or "1" for cell in sheet.strings(name)] if sheet.is_typed else sheet.strings(name)
    values = np.array(list(map(to_float, cells)))
    is_valid = np.isfinite(values) & (values >= 0)
    if not is_valid.all():
        row = int(is_valid.argmin())
        raise InputError(f"{sheet.where(row)}: the weight {excerpt(cells[row])} is not a number of 0 or more")
    if rows is None:
        return values
    weights: np.ndarray = values[rows[corpus.starts]]
    differs = values[rows] != np.repeat(weights, corpus.lengths)
    if differs.any():
        raise InputError(f"{corpus.where(int(differs.argmax()))}: the weight must be the same all through a sequence")
    return weights


def _vectors(sheet: Sheet, roles: Roles, layout: Layout) -> np.ndarray:
    """[rows, dimensions], with NaN for a missing number."""
    if roles.vectors:
        vectors = _records.stacked_vectors(sheet, _records.vectors_of(sheet, roles.vectors))
        if vectors is None or len(vectors) != len(sheet):
            raise InputError(f"{sheet.source}: each example needs one list of numbers as its vectors")
        return vectors
    columns = {name: sheet.strings(name) for name in roles.numbers}
    # Semicolons come from places that write a decimal comma. Elsewhere, some comma must be unlike that of `1,000`.
    marked = [cell for cells in columns.values() for cell in cells if "," in cell]
    has_commas = bool(marked) if sheet.has_decimal_commas else any(map(_DECIMAL_COMMA.fullmatch, marked))
    # Among decimal commas a point separates thousands, or is a slip: either way, it must not pass as a decimal point.
    swap = str.maketrans(",.", ".,")
    values = [[to_float(cell.translate(swap) if has_commas else cell) for cell in cells] for cells in columns.values()]
    vectors = np.array(values).T
    for row, column in np.argwhere(~np.isfinite(vectors)).tolist():
        name = roles.numbers[column]
        cell = columns[name][row]
        if cell.lower() in MISSING:
            continue
        if has_commas and np.isfinite(to_float(cell)):
            raise InputError(
                f"{sheet.where(row)}: {excerpt(cell)} in the column {name!r} has a point, but {excerpt(marked[0])} has "
                "a comma; write all numbers with the same decimal mark, and with no mark between thousands"
            )
        problem = (
            f"{sheet.where(row)}: {excerpt(cell)} in the column {name!r} is not a plain number, "
            f"such as {'1234,5' if has_commas else '1234.5'}"
        )
        if layout.is_settled:
            raise InputError(f"{problem}; correct it")
        leave_out = "of data.columns" if layout.columns else f"with {role_setting(name, 'skip')}"
        raise InputError(f"{problem}; correct it, name a text column in data.text, or leave the column out {leave_out}")
    return vectors
