"""The checks on the roles of training data. Each refusal has the settings for the readings that it leaves open.

1. No column or annotation is dropped in silence.
2. An input is no copy of the label, and no second layer of the same entity types.
3. The words look like words.
4. If a column holds entity tags and the label's does not, the user says which is meant.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jcrf._errors import InputError, notices
from jcrf.data import _names
from jcrf.data._advice import advised, excerpt, refusal, role_setting, setting
from jcrf.data._cells import IGNORED, MISSING, are_entity_tags, are_numbers, are_prose, parse_list, split_tags, to_float
from jcrf.data._corpus import UNKNOWN, number
from jcrf.data._layout import Layout
from jcrf.data._sheet import SAMPLE, Sheet
from jcrf.data.roles import _sequences
from jcrf.data.roles._decide import decide
from jcrf.data.roles._roles import Roles
from jcrf.data.roles._shapes import Shape, shape_of, share_types, tags_of
from jcrf.schemes._internal import has_entities

_ENOUGH_ROWS = 8
"""With fewer to go on, two columns may agree by chance."""
_LONGEST_SENTENCE = 200
_CELLS_STUDIED = 10_000


def checked_roles(sheet: Sheet, layout: Layout, labelled: bool) -> Roles:
    """As `decide`, but it refuses roles that are in doubt. What the user's `layout` states is never in doubt."""
    roles = decide(sheet, layout, labelled)
    _check(sheet, roles if labelled else replace(roles, labels=()), layout)
    return roles


def _check(sheet: Sheet, roles: Roles, layout: Layout) -> None:
    is_inferred = layout.columns is None
    if roles.labels and roles.are_words and not roles.has_sequence_rows:
        _check_sentences_are_marked(sheet, roles, layout)
    if layout.checks:
        if roles.labels:
            _check_label(sheet, roles, layout)
        if roles.labels and not roles.inputs and is_inferred:
            _check_words_are_found(sheet, roles)
        if roles.inputs and not roles.has_sequence_rows:
            _check_words(sheet, roles, is_inferred)
        if roles.labels and is_inferred and not roles.has_sequence_rows:
            _check_no_copy(sheet, roles, layout)
        _check_numbers(sheet, roles, layout)
    _note_skipped(sheet, roles, layout)
    if roles.labels:
        _note_missing_settings(sheet, roles, layout)


def check_alone(sheet: Sheet, roles: Roles, layout: Layout) -> None:
    """Of a file that took its roles from others, since with no header only its cells can show another order."""
    goes_by_place = not sheet.has_header and roles.are_words and roles.labels and layout.columns is None
    if goes_by_place and layout.checks and are_entity_tags(sheet.strings(roles.inputs["word"])[:_CELLS_STUDIED]):
        _check_label(sheet, roles, layout)


def _as_label(sheet: Sheet, roles: Roles, name: str) -> str:
    """The setting that makes another column the label."""
    if sheet.has_header:
        return setting("label", name)
    if sheet.is_flat:
        return role_setting(name, "label")
    varied = [other for other in sheet.columns if other != name and len(set(sheet.strings(other))) > 1]
    inputs = [other for other in varied if other in (*roles.inputs.values(), *roles.labels)] or [roles.labels[0]]
    word = inputs[0] if name != roles.inputs["word"] else max(inputs, key=lambda other: len(set(sheet.strings(other))))
    labels = sheet.strings(name)[:_CELLS_STUDIED]
    cells = {other: sheet.strings(other)[:_CELLS_STUDIED] for other in inputs}
    others = [other for other in inputs if not _gives_away(cells[other], labels) and not are_numbers(cells[other])]
    names = {"word": word} | {f"col{int(other) - 1}": other for other in others if other != word}
    return setting("columns", Roles(names, labels=(name,)).in_order(sheet))


def _without(sheet: Sheet, roles: Roles, name: str) -> str:
    """The setting that leaves an input out."""
    if sheet.has_header:
        return role_setting(name, "skip")
    inputs = {own: column for own, column in roles.inputs.items() if column != name}
    return setting("columns", replace(roles, inputs=inputs).in_order(sheet))


def _title(sheet: Sheet, name: str) -> str:
    return f"the column {name!r}" if sheet.has_header else f"column {name}"


def _check_label(sheet: Sheet, roles: Roles, layout: Layout) -> None:
    label = roles.labels[0]
    main = roles.main
    if sheet.parts.get(label) and not sheet.is_flat:
        readings = {part: setting("label", part) for part in map(str.capitalize, sheet.parts[label])}
        raise refusal(f"{sheet.source}: {label} packs several fields, of which the label is one", readings)
    shape = shape_of(sheet, label, main, wants_tags=roles.has_sequence_rows)
    if shape.is_of_spans and roles.has_sequence_rows:
        return
    if shape == Shape.SPANS and layout.columns is None:
        raise _no_words(sheet, label)
    labels = tags_of(sheet, label, shape)
    distinct = set(labels)
    is_chosen = layout.label or layout.columns or layout.label_names or dict(layout.roles).get(label) == "label"
    if not is_chosen and not has_entities(distinct - {UNKNOWN}) and len(roles.labels) == 1:
        _check_no_other_entities(sheet, roles, distinct, layout)
    if distinct == {"_"}:
        raise InputError(f"{sheet.source}: has no labels, as {label} is always _; pick another in data.label")
    if not is_chosen and not sheet.has_header and not sheet.is_flat and main:
        _check_label_is_last(sheet, roles, main, labels)
    if list(roles.inputs)[:1] == ["text"] and layout.columns is None:
        _check_classes(sheet, labels, sheet.strings(roles.inputs["text"]))


def _no_words(sheet: Sheet, label: str) -> InputError:
    """For spans beside no column with a usual name for the words. Any text, or list of strings, may hold those."""
    readings = {}
    for name in sheet.columns:
        first = next((cell for cell in sheet.values(name) if cell), None)
        are_tokens = isinstance(first, list) and isinstance(first[0], str)
        if are_tokens or (isinstance(first, str) and are_prose(sheet.strings(name))):
            readings[f"from {name}"] = setting("text", name)
    problem = f"{sheet.where(0)}: {_title(sheet, label)} holds spans, but no column is known to hold their words"
    if readings:
        return refusal(problem, readings)
    return InputError(f"{problem}; each row needs one text or one list of tokens, which data.text names")


def _check_label_is_last(sheet: Sheet, roles: Roles, main: str, labels: Sequence[str]) -> None:
    """Where most labels occur once and the words are few, the two have changed places."""
    counts = Counter(labels[:_CELLS_STUDIED])
    words = set(sheet.strings(main)[:_CELLS_STUDIED])
    are_rare = 2 * list(counts.values()).count(1) > len(counts) >= 10
    if are_rare and 2 * len(words) < len(counts) and max(map(len, words)) > 1:
        problem = f"{sheet.where(0)}: the labels seem to be in column {main}, and not in the last"
        raise advised(problem, _as_label(sheet, roles, main))


def _check_no_other_entities(sheet: Sheet, roles: Roles, labels: set[str], layout: Layout) -> None:
    main = roles.main
    passed = {*dict(layout.roles), *roles.labels, *_names.answer_columns(list(sheet.columns))}
    readings = {}
    for name in sheet.columns:
        if name in passed:
            continue
        shape = shape_of(sheet, name, main)
        tags = set() if shape == Shape.SPANS else set(tags_of(sheet, name, shape))
        if (shape == Shape.SPANS and name in _names.LABELS) or (are_entity_tags(tags) and has_entities(tags)):
            readings[f"to learn {_title(sheet, name)}"] = _as_label(sheet, roles, name)
            found = name
    if not readings:
        return
    label = roles.labels[0]
    if len(labels) > 1 and found != main:
        as_it_is = setting("label", label) if sheet.has_header else _without(sheet, roles, found)
        readings[f"to learn {_title(sheet, label)}"] = as_it_is
    problem = (
        f"{sheet.where(0)}: {_title(sheet, found)} holds entities, but the label, {_title(sheet, label)}, does not"
    )
    raise refusal(problem, readings)


def _check_classes(sheet: Sheet, labels: Sequence[str], texts: Sequence[str]) -> None:
    """Refuse classes that are lists, objects, or a tag for each word."""
    sample = labels[:SAMPLE]
    as_classes = setting("columns", ["text", "label"])
    nested = [label for label in sample if label.startswith('{"') or parse_list(label) is not None]
    if not sheet.is_typed and 2 * len(nested) > len(sample):
        problem = (
            f"{sheet.where(labels.index(nested[0]))}: the label {excerpt(nested[0])} is JSON, but not spans or tags"
        )
        raise advised(f"{problem}; name another in data.label, or for a class of each such value", as_classes)
    counts = [(len(split_tags(label)), len(text.split())) for label, text in zip(sample, texts, strict=False)]
    if all(tags == words for tags, words in counts) and max(counts)[0] >= 3:
        readings = {"as one class": as_classes, "as tags": setting("columns", ["word", "label"])}
        raise refusal(f"{sheet.where(0)}: the label {excerpt(sample[0])} seems to hold a tag for each word", readings)


def _check_words(sheet: Sheet, roles: Roles, is_inferred: bool) -> None:
    name = next(iter(roles.inputs.values()))
    words = sheet.strings(name)
    advice = "name the words' column in data.text" if sheet.is_flat else "name the columns in order in data.columns"
    if not any(words):
        raise InputError(f"{sheet.where(0)}: the words, {_title(sheet, name)}, are all empty; {advice}")
    if is_inferred or _names.SEQUENCE.fullmatch(next(iter(roles.inputs))):
        _check_not_sentence_numbers(sheet, roles, name)
    if not is_inferred or not roles.are_words:
        return
    if roles.labels and not sheet.has_header:
        _check_header_is_not_repeated(sheet, words, sheet.strings(roles.labels[0]))
    sequences = _sequences.sequence_of_rows(sheet, roles.sequence, are_words=True)
    inside = np.diff(sequences[:_CELLS_STUDIED]) == 0
    is_constant = not np.diff(number(words[:_CELLS_STUDIED])[1])[inside].any()
    if len(sheet.columns) <= 2 or inside.sum() < _ENOUGH_ROWS:
        return
    if is_constant or _sequences.is_position(name, words, sequences, are_words=True):
        fault = "is the same all through each sentence" if is_constant else "only counts up"
        problem = f"{_title(sheet, name)} is taken for the words, but {fault}"
        raise InputError(f"{sheet.where(0)}: {problem} ({excerpt(words[0])}); {advice}")


def _check_not_sentence_numbers(sheet: Sheet, roles: Roles, name: str) -> None:
    """In a column file with no blank lines, the first input may be what tells the sentences apart."""
    if (
        sheet.format != "conll"
        or len(sheet.rows) > 1
        or len(roles.inputs) < 2
        or not _sequences.numbering(sheet, [name])
    ):
        return
    _, word, *others = roles.inputs.values()
    inputs = {"sentence": name, "word": word} | {f"col{i}": other for i, other in enumerate(others, 1)}
    columns = setting("columns", replace(roles, inputs=inputs).in_order(sheet))
    problem = (
        f"{sheet.source}: has no blank lines, and {_title(sheet, name)} seems to number its sentences. Put a blank "
        "line between them; or if tabs separate the columns, it is a table"
    )
    raise advised(problem, setting("format", "tsv"), columns, setting("sequence", "sentence"))


def _check_words_are_found(sheet: Sheet, roles: Roles) -> None:
    """For a table with no input of a usual name. Entity tags are on words, so its most varied text holds those."""
    texts = [name for name in roles.numbers if not are_numbers(sheet.strings(name))]
    if not texts or not are_entity_tags(sheet.strings(roles.labels[0])):
        return
    word = max(texts, key=lambda name: len(set(sheet.strings(name))))
    marks = list(_sequences.numbering(sheet, roles.numbers))[:1]
    problem = f"{sheet.source}: has entity tags, but no column with a usual name for their words"
    raise advised(problem, setting("text", word), *(setting("sequence", name) for name in marks))


def _check_header_is_not_repeated(sheet: Sheet, words: Sequence[str], labels: Sequence[str]) -> None:
    """A header that comes again, as in files that were joined, was taken for a token."""
    header = words[0], labels[0]
    if _names.key(words[0]) not in _names.WORDS or _names.key(labels[0]) not in _names.TAGS:
        return
    for row, pair in enumerate(zip(words, labels, strict=True)):
        if row and pair == header:
            raise InputError(f"{sheet.where(row)}: repeats the header; give the files that were joined as a list")


def _check_no_copy(sheet: Sheet, roles: Roles, layout: Layout) -> None:
    columns = [*roles.inputs.values(), *roles.numbers]
    others = columns[1:] if roles.inputs or len(columns) == 1 else columns
    labels = sheet.strings(roles.labels[0])[:_CELLS_STUDIED]
    stated = dict(layout.roles)
    unstated = [name for name in others if name not in stated]
    for name in unstated:
        if _gives_away(sheet.strings(name)[:_CELLS_STUDIED], labels):
            as_input = role_setting(name, "input") if sheet.has_header else setting("columns", roles.in_order(sheet))
            readings = {
                "to leave it out": _without(sheet, roles, name),
                "to use it, if new data will have it too": as_input,
            }
            if are_entity_tags(sheet.strings(name)) and has_entities(set(sheet.strings(name))):
                old_label = [role_setting(roles.labels[0], "skip")] if sheet.has_header else []
                readings["to learn it, in the label's place"] = " ".join([_as_label(sheet, roles, name), *old_label])
            problem = f"{sheet.where(0)}: {_title(sheet, name)} would be an input, but it gives the label away"
            raise refusal(problem, readings)
    if sheet.has_header:
        _check_not_one_hot(sheet, unstated, labels)


def _check_not_one_hot(sheet: Sheet, inputs: Sequence[str], labels: Sequence[str]) -> None:
    """Columns of two values, each of which follows from the label, may together be a copy of it."""
    num_labels = len(set(labels))
    flags = {}
    for name in inputs:
        cells = sheet.strings(name)[:_CELLS_STUDIED]
        if len(set(cells)) == 2 and len(set(zip(cells, labels, strict=True))) == num_labels:
            flags[name] = cells
    if _gives_away([repr(row) for row in zip(*flags.values(), strict=True)], labels):
        readings = {
            "to leave them out": " ".join(role_setting(name, "skip") for name in flags),
            "to use them, if new data will have them too": " ".join(role_setting(name, "input") for name in flags),
        }
        problem = f"the columns {', '.join(flags)} would be inputs, but together they give the label away"
        raise refusal(f"{sheet.source}: {problem}", readings)


def _gives_away(cells: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether the cells are tags of the labels' entity types, the tags' types or prefixes, or the labels renamed."""
    values = set(cells)
    names = set(labels)
    if len(values) > 1 and share_types(values, names):
        return True
    if not 1 < len(values) <= len(names) or len(labels) - len(names) < _ENOUGH_ROWS:
        return False
    pairs = set(zip(cells, labels, strict=True))
    are_types = all(cell == label[2:] for cell, label in pairs if label != "O") and are_entity_tags(names)
    are_prefixes = values <= set("BIOESLUM") and all((cell == "O") == (label == "O") for cell, label in pairs)
    return are_types or (are_prefixes and "O" in values) or len(pairs) == len(values) == len(names)


def _check_numbers(sheet: Sheet, roles: Roles, layout: Layout) -> None:
    is_stated = layout.columns is not None or roles.weight in dict(layout.roles)
    if roles.weight and not is_stated and (roles.numbers or not (roles.inputs or roles.vectors)):
        readings = {
            "as an input": role_setting(roles.weight, "input"),
            "as the weight of each row in training": role_setting(roles.weight, "weight"),
        }
        raise refusal(f"{sheet.source}: among numbers, the column {roles.weight!r} may be a measurement", readings)
    if "text" in roles.inputs and layout.columns is None:
        _check_not_a_span_a_row(sheet, roles, layout)
    for name in roles.numbers:
        if MISSING.issuperset(map(str.lower, sheet.strings(name))):
            raise advised(f"{sheet.source}: the column {name!r} has no number", role_setting(name, "skip"))


def _check_not_a_span_a_row(sheet: Sheet, roles: Roles, layout: Layout) -> None:
    """With offsets into each text beside it, an entity's type would pass for the class of the whole text."""
    offsets = [name for name in sheet.columns if _names.OFFSET.fullmatch(name) and name not in dict(layout.roles)]
    texts = sheet.strings(roles.inputs["text"])
    pairs = (pair for name in offsets for pair in zip(sheet.strings(name), texts, strict=True))
    if len(offsets) == 2 and all(cell.isdecimal() and to_float(cell) <= len(text) for cell, text in pairs):
        problem = (
            f"{sheet.source}: has a text with {' and '.join(offsets)}, so it seems to hold a span a row. For entities, "
            "give each text one row, with a list of [start, end, label] under spans"
        )
        readings = {
            "to classify the texts, without those numbers": " ".join(role_setting(name, "skip") for name in offsets),
            "to classify the texts, with them": " ".join(role_setting(name, "input") for name in offsets),
        }
        raise refusal(problem, readings)


def _check_sentences_are_marked(sheet: Sheet, roles: Roles, layout: Layout) -> None:
    if not sheet.is_flat or roles.sequence:
        return
    if any(sheet.breaks):
        if layout.columns is None:
            _check_empty_rows_are_not_strays(sheet, roles, layout)
        return
    are_tags = are_entity_tags(sheet.strings(roles.labels[0]))
    numbering = list(_sequences.numbering(sheet, roles.numbers))
    if are_tags and not numbering and len(sheet) <= _LONGEST_SENTENCE and not sheet.is_typed:
        return
    advice = f"or if they are all one, set {setting('sequence', _sequences.WHOLE_FILE)}"
    if numbering:
        advice = f"as in {setting('sequence', numbering[0])}"
    elif not are_tags:
        advice = f"or to classify each row alone, set {setting('text', roles.inputs['word'])}"
    raise InputError(
        f"{sheet.source}: seems to hold a token a row, but no empty row or usual column marks the sentences; "
        f"name such a column in data.sequence, {advice}"
    )


def _check_empty_rows_are_not_strays(sheet: Sheet, roles: Roles, layout: Layout) -> None:
    """A column that numbers the rows in more runs than the empty rows make may be what marks the sentences."""
    num_sequences = _sequences.sequence_of_rows(sheet, (), are_words=True).max() + 1
    unstated = [name for name in sheet.columns if name not in dict(layout.roles) and name not in roles.labels]
    for name, num_runs in _sequences.numbering(sheet, unstated).items():
        if num_runs > 2 * num_sequences:
            problem = (
                f"{sheet.source}: its empty rows make {num_sequences:,} sentences, but {_title(sheet, name)} seems to "
                f"number {num_runs:,}"
            )
            readings = {"by that column": setting("sequence", name), "by the empty rows": role_setting(name, "skip")}
            raise refusal(problem, readings)


def _note_skipped(sheet: Sheet, roles: Roles, layout: Layout) -> None:
    """Tell of the columns that are left out unasked."""
    stated = dict(layout.roles)
    skipped = [name for name, role in roles.by_column(sheet).items() if role == "skip" and name not in stated]
    if skipped and layout.columns is None and (not sheet.has_fixed_fields or set(skipped) & set(sheet.label_choices)):
        notices.warning("%s: leaves out these columns: %s; see data.roles", sheet.source, ", ".join(skipped))


def _note_missing_settings(sheet: Sheet, roles: Roles, layout: Layout) -> None:
    """Tell of the settings that the file may need."""
    shape = shape_of(sheet, roles.labels[0], roles.main, wants_tags=roles.has_sequence_rows)
    labels = tags_of(sheet, roles.labels[0], shape) if shape in (Shape.TAGS, Shape.ONE) else ()
    has_names = layout.label_names or sheet.label_names
    are_numbered = labels and all(label.isdigit() or label in (UNKNOWN, IGNORED) for label in labels)
    if roles.are_words and are_numbered and not has_names:
        message = "%s: the labels are numbers, so there are no entities; name them in order in data.label_names"
        notices.warning(message, sheet.source)
    if sheet.is_flat and not roles.inputs and not roles.sequence and layout.sequence is None and len(labels) >= 12:
        for name in _sequences.numbering(sheet, roles.numbers):
            # A table that is sorted by its label has runs too, but no labels mix in those.
            if len({*zip(sheet.strings(name), labels, strict=True)}) > len({*sheet.strings(name)}) > 2:
                message = "%s: each row is labelled alone; if %r numbers sequences, set %s"
                notices.warning(message, sheet.source, name, setting("sequence", name))
                return
