"""Roles by the places of the columns, where `data.columns` names them all in order, and otherwise by their names."""

from collections.abc import Sequence

from jcrf._errors import InputError
from jcrf.data._cells import are_ranked
from jcrf.data._layout import Layout, input_names, names_for
from jcrf.data._names import WORDS, answer_columns, first_of, identifier
from jcrf.data._sheet import Sheet
from jcrf.data.roles._inputs import with_sequence_inputs, with_token_inputs, words_and_text
from jcrf.data.roles._labels import further_layers, label_column, weight_column
from jcrf.data.roles._pool import Pool
from jcrf.data.roles._roles import Roles
from jcrf.data.roles._rows import sequence_columns, with_row_inputs
from jcrf.data.roles._shapes import Shape, is_layer_beside, shape_of
from jcrf.data.spans._mentions import are_spans

_VECTORS = "vectors"
"""The key under which an object has its numbers."""


def decide(sheet: Sheet, layout: Layout, labelled: bool) -> Roles:
    """The roles of a sheet's columns.

    Args:
        sheet: One with some rows.
        layout: The user's settings, or those that an earlier file settled.
        labelled: Whether the sheet must have labels.

    Raises:
        InputError: The settings do not fit the sheet, or it lacks the labels that it must have.
    """
    if not sheet.is_flat and layout.columns and _goes_by_place(sheet, layout.columns):
        return _by_place(sheet, layout.columns, labelled)
    columns = layout.columns or ()
    if not sheet.is_flat and len(columns) > 1 and "label" not in columns and layout.label is None:
        layout = layout._replace(columns=columns[:-1], label=columns[-1])  # picked fields have the label last
    roles = _by_name(Pool(sheet, layout), labelled)
    for name in roles.labels:
        if name in roles.inputs.values():
            raise InputError(f"{sheet.source}: {name!r} is both an input and the label; see data.columns")
    return roles


def _by_name(pool: Pool, labelled: bool) -> Roles:
    """First the label, its layers and the weight. What a row is then decides how the inputs are found."""
    sheet = pool.sheet
    word, text = words_and_text(pool)
    label = label_column(pool, word, text, labelled)
    pool.take(label)
    shape = Shape.NOTHING
    labels: tuple[str, ...] = ()
    if label is not None:
        shape = shape_of(sheet, label, word or text, wants_tags=pool.main_input not in (None, "text"))
        labels = (label, *further_layers(pool, label, shape, word or text))
        pool.take(*labels)
    weight = weight_column(pool)
    pool.take(weight)
    vectors = _VECTORS if sheet.is_typed and _VECTORS in pool.free else None
    pool.take(vectors)

    roles = Roles(labels=labels, weight=weight, vectors=vectors)
    if not sheet.is_flat:
        return with_token_inputs(pool, roles, word or text)
    if _has_sequence_rows(pool, shape, word, text, vectors):
        return with_sequence_inputs(pool, roles, shape, word, text)
    return with_row_inputs(pool, roles, word, text)


def _has_sequence_rows(pool: Pool, shape: Shape, word: str | None, text: str | None, vectors: str | None) -> bool:
    """Whether each row of a flat sheet is a whole sequence."""
    sheet = pool.sheet
    main = word or text
    if pool.main_input == "text" or pool.layout.numeric:
        return False
    if main is None:  # a sequence's vectors are a list of lists, as spans are
        return vectors is not None and any(are_spans(cell) for _, cell in sheet.filled(vectors))
    if shape == Shape.TAGS or shape.is_of_spans:
        return True
    if sheet.holds_lists(main):
        return text is None or word is None or shape == Shape.NOTHING
    if shape != Shape.NOTHING or word is not None:
        return False
    # A text with no labels is cut into words, unless it is a token itself.
    is_token = (pool.layout.text or not pool.layout.sequence) and sequence_columns(pool, text)
    return (pool.main_input is not None or sheet.is_typed) and not is_token


def _goes_by_place(sheet: Sheet, columns: Sequence[str]) -> bool:
    """A header wins, if it has all the inputs, unless the names agree with it."""
    if not sheet.has_header:
        return True
    if sheet.format != "conll":
        return "_" in columns
    keys = [name for name in sheet.columns if name not in answer_columns(list(sheet.columns))]
    spelled = ["word" if name == first_of((*WORDS, "text"), keys) else identifier(name) for name in keys]
    inputs = input_names(columns)
    agree = len(keys) == len(columns) and all(spelled[columns.index(name)] == name for name in inputs)
    return agree or not set(inputs) <= set(spelled)


def _by_place(sheet: Sheet, columns: Sequence[str], labelled: bool) -> Roles:
    keys = list(sheet.columns)
    if len(keys) > len(columns) and (sheet.has_fixed_fields or _was_tagged(sheet, columns, labelled)):
        keys = keys[: len(columns)]
    pairs = list(zip(names_for(len(keys), columns, labelled, sheet.where(0)), keys, strict=True))
    if labelled and "label" not in columns:
        raise InputError(f"{sheet.source}: no column is named label; see data.columns")
    return Roles(
        inputs={name: column for name, column in pairs if name in input_names(columns)},
        labels=tuple(column for name, column in pairs if name == "label"),
        weight=dict(pairs).get("weight"),
    )


def _was_tagged(sheet: Sheet, columns: Sequence[str], labelled: bool) -> bool:
    """Whether the further columns are an earlier tagging's: probabilities, and labels that are mostly right."""
    if sheet.has_header:
        return len(answer_columns(list(sheet.columns))) == len(sheet.columns) - len(columns)
    if labelled or "label" not in columns:
        return False
    cells = list(sheet.columns.values())
    *ranks, predicted = cells[len(columns) :]
    gold = cells[columns.index("label")]
    if not ranks and set(predicted) != {"O"} and is_layer_beside(predicted, gold, known=predicted):
        return False
    right = sum(map(str.__eq__, gold, predicted))
    return 2 * right >= len(predicted) and all(map(are_ranked, ranks))
