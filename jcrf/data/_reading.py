"""The one way from files to a corpus: a format gives sheets, their columns get roles, and the roles give tokens."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jcrf._errors import InputError
from jcrf.data import _build, _names, _sources, formats
from jcrf.data._corpus import UNKNOWN, Corpus
from jcrf.data._layout import Layout, excerpt, input_names, refusal, role_setting, setting
from jcrf.data._roles import Roles, decide
from jcrf.data._sheet import Part, Sheet, stacked
from jcrf.data._text import File


class Precedent(NamedTuple):
    """How a run's first files were read."""

    source: str
    layout: Layout


def read_files(
    paths: Sequence[Path], layout: Layout, labelled: bool = True, precedent: Precedent | None = None
) -> tuple[Corpus, Layout]:
    """All the sequences but the empty ones, and the settled layout.

    Args:
        paths: Those with the same columns get their roles together.
        layout: The user's settings.
        labelled: Whether every token must have a label.
        precedent: For a held-out set, that of the training set.
    """
    from jcrf.data._checks import check_alone

    with _sources.advice_for(paths):
        sheets = [_sheet_to_learn_from(path, layout) for path in paths]
        sheets = [sheet for sheet in sheets if len(sheet)]
        if not sheets:
            raise InputError(f"{paths[0]}: holds no data")
        groups: dict[object, list[Sheet]] = {}
        for sheet in sheets:
            groups.setdefault((sheet.format, frozenset(sheet.columns)), []).append(sheet)
        is_training = precedent is None
        roles_of: dict[Sheet, Roles] = {}
        layouts = []
        for group in groups.values():
            pooled = stacked(group)
            if precedent is None:
                roles = _checked_roles(pooled, layout, labelled)
                _check_sequence_is_used(pooled, roles, layout)
                precedent = Precedent(pooled.source, roles.settled(pooled, layout))
            else:
                roles = _roles_after(precedent, pooled, layout, labelled, is_training)
            for sheet in group:
                check_alone(sheet, roles, layout)
                roles_of[sheet] = roles
            layouts.append(roles.settled(pooled, layout))
        remarks: list[tuple[str, str]] = []
        parts = [_build.build(sheet, roles_of[sheet], layout, labelled, remarks).corpus for sheet in sheets]
    _build.note(remarks)
    parts = [_without_empty_sequences(part) for part in parts if part.num_tokens]
    if not parts:
        raise InputError(f"{paths[0]}: holds no data")
    if not (parts[0].columns or any(parts[0].attributes or ()) or parts[0].vectors is not None):
        raise InputError(f"{parts[0].source}: has labels but no input column or attributes; see data.columns")
    return _sources.joined(parts), layouts[0]


def one_sheet(sheet: Sheet, layout: Layout, labelled: bool) -> tuple[Part, Layout]:
    roles = _checked_roles(sheet, layout, labelled) if labelled else decide(sheet, layout, labelled)
    remarks: list[tuple[str, str]] = []
    part = _build.build(sheet, roles, layout, labelled, remarks)
    _build.note(remarks)
    return part, roles.settled(sheet, layout)


def _without_empty_sequences(corpus: Corpus) -> Corpus:
    return corpus if corpus.lengths.all() else corpus.take(np.flatnonzero(corpus.lengths))


def _sheet_to_learn_from(path: Path, layout: Layout) -> Sheet:
    """Only brat may have an empty document. The sheet forgets the file's text, to save memory."""
    file = File(path, layout.encoding)
    name = formats.of(file, layout)
    sheet = _as_columns(file, layout) if name is None else stacked(list(formats.read(file, name, layout)))
    if not len(sheet) and name != "brat":
        raise InputError(f"{path}: holds no data")
    return replace(sheet, original=None, original_rows=())


def _as_columns(file: File, layout: Layout) -> Sheet:
    """A file of which nothing says the format is a column file, unless it looks like another."""
    from jcrf.data._looks import other_than_columns

    number, first = next(((i, x) for i, x in enumerate(file.opening.text.split("\n", 1000), 1) if x.strip()), (1, ""))
    others = (
        f"The file begins {excerpt(first)}. The formats that data.format can name are {', '.join(formats.EXTENSIONS)}"
    )
    look = None if layout.columns else other_than_columns(file.opening)
    if look and look.format:
        settings = [setting("format", look.format), *[setting("columns", look.columns)] * bool(look.columns)]
        raise refusal(f"{file.name}:{number}: seems to hold {look.description}", {"": " ".join(settings)})
    if look:
        raise InputError(f"{file.name}:{number}: seems to hold {look.description}, which is not read. {others}")
    try:
        [sheet] = formats.read(file, "conll", layout)
    except InputError as error:
        widths = Counter(len(line.split()) for line in file.opening.text.split("\n", 200)[:200] if line.strip())
        has_one_slip = widths.total() - max(widths.values(), default=0) <= 1 + widths.total() // 10
        raise error if has_one_slip else InputError(f"{error}. {others}") from None
    return sheet


def _checked_roles(sheet: Sheet, layout: Layout, labelled: bool) -> Roles:
    from jcrf.data._checks import check

    roles = decide(sheet, layout, labelled)
    check(sheet, roles if labelled else replace(roles, labels=()), layout)
    return roles


def _check_sequence_is_used(sheet: Sheet, roles: Roles, layout: Layout) -> None:
    if layout.sequence and not roles.sequence:
        raise InputError(
            f"{sheet.source}: data.sequence is for a table, or for objects that are each a token with that key, but "
            f"this is read as {sheet.format} with its sequences marked; see data.format"
        )


def _roles_after(precedent: Precedent, sheet: Sheet, layout: Layout, labelled: bool, is_training: bool) -> Roles:
    """Columns of the same names keep their roles. A file of another sort must come to the same inputs by itself."""
    settled = precedent.layout
    earlier = dict(settled.roles)
    are_flat = sheet.is_flat and settled.format in formats.FLAT
    if set(earlier) == set(sheet.columns) and (are_flat or sheet.format == settled.format):
        return decide(sheet, settled, labelled)
    are_named = earlier and sheet.has_header and "1" not in earlier
    if not (are_named and (are_flat or sheet.format == settled.format)):
        return _checked_roles(sheet, layout, labelled)
    skipped = tuple((name, role) for name, role in settled.roles if role == "skip" and name not in _names.LABELS)
    own = decide(sheet, layout._replace(roles=(*skipped, *layout.roles)), labelled)
    if own.has_sequence_rows or (sheet.is_flat and settled.numeric is None):
        return _checked_roles(sheet, layout, labelled)
    _check_same_columns(precedent, sheet, own, layout, is_training)
    has_marks = set(settled.sequence or ()) <= set(sheet.columns) or not own.sequence
    roles = decide(sheet, settled if has_marks else settled._replace(sequence=own.sequence), labelled)
    return replace(roles, weight=roles.weight or own.weight) if is_training else roles


def _check_same_columns(precedent: Precedent, sheet: Sheet, own: Roles, layout: Layout, is_training: bool) -> None:
    """Refuse a column that would have a role in one file, and that the other lacks. Only training reads weights."""
    settled = precedent.layout
    earlier = dict(settled.roles)
    counts_weights = is_training and "weight" not in dict(layout.roles).values()
    marks_matter = not own.are_words and bool(own.sequence) != bool(settled.sequence) and layout.sequence is None
    ours = [*list(own.inputs.values())[1:], *own.numbers, *own.sequence * marks_matter]
    ours += [own.weight] if own.weight and counts_weights else []
    inputs = input_names(settled.columns or ())[1:]
    theirs = [*(name for name in earlier if _names.identifier(name) in inputs), *(settled.numeric or ())]
    theirs += (settled.sequence or ()) * marks_matter
    theirs += [name for name, role in earlier.items() if role == "weight" and counts_weights]
    odd = [(name, sheet.source, precedent.source) for name in ours if name not in earlier]
    odd += [(name, precedent.source, sheet.source) for name in theirs if name not in sheet.columns]
    if odd:
        name, having, lacking = odd[0]
        settings = " ".join(role_setting(each, "skip") for each, *_ in odd)
        raise refusal(f"{having}: has the column {name!r}, which {lacking} lacks; to leave that out", {"": settings})


def stream(path: Path | None, layout: Layout, is_whole: bool = False) -> Iterator[Part]:
    """A file to tag, or standard input: a block at a time, unless it `is_whole`.

    Labels are optional: the first tokens settle whether the parts have them. A part may hold no tokens, as where
    it is only blank lines, and then it lacks the inputs too.
    """
    file = File(path, layout.encoding, is_streamed=not is_whole)
    name = formats.of(file, layout) or "conll"
    if name in formats.ANNOTATED:
        layout = layout._replace(sequence=None, text=None)
    sheets = formats.read(file, name, layout)
    has_labels = None
    for sheet in sheets:
        if len(sheet) and (is_whole or _may_have_sequences(sheet, layout)):
            sheet = stacked([sheet, *sheets])
        if not len(sheet):
            yield Part(sheet.rows, sheet)
            continue
        # A column file must keep to the columns with which it began.
        roles = decide(sheet, layout, labelled=name == "conll" and bool(has_labels))
        if name == "conll" or not layout.is_settled:
            layout = roles.settled(sheet, layout)
        remarks: list[tuple[str, str]] = []
        part = _build.build(sheet, roles, layout, False, remarks)
        _build.note(remarks)
        corpus = part.corpus
        if has_labels is None and corpus.num_tokens:
            has_labels = corpus.token_labels is not None
        if bool(has_labels) != (corpus.token_labels is not None):
            labels = [UNKNOWN] * corpus.num_tokens if has_labels else None
            part = part._replace(corpus=replace(corpus, token_labels=labels, _inner_spans=None))
        yield part


def _may_have_sequences(sheet: Sheet, layout: Layout) -> bool:
    """The rows of a sequence may lie anywhere in a table, so it is then read whole."""
    if not sheet.is_flat:
        return False
    wants_text = "text" in (layout.columns or ())
    words = _names.first_of(_names.WORDS, sheet.columns)
    if words and sheet.holds_lists(words):
        return False
    if layout.sequence or (words and not wants_text):
        return True
    if layout.sequence == () and "word" not in (layout.columns or ()):
        return False
    has_text = _names.first_of(_names.TEXTS, sheet.columns) is not None
    matches = (_names.SEQUENCE.fullmatch(name) for name in sheet.columns if name != "sentence")
    return any(match and (match["sure"] or not has_text) for match in matches)
