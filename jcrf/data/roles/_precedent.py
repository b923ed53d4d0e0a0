"""The roles of all the files of a run. The first decide, and the later ones must agree with them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from jcrf._errors import InputError
from jcrf.data._advice import role_setting
from jcrf.data._layout import Layout, input_names
from jcrf.data._names import LABELS, identifier
from jcrf.data._sheet import Sheet, stacked
from jcrf.data.formats import FLAT
from jcrf.data.roles import _settings
from jcrf.data.roles._checks import check_alone, checked_roles
from jcrf.data.roles._decide import decide
from jcrf.data.roles._roles import Roles


class Precedent(NamedTuple):
    """How a run's first files were read."""

    source: str
    layout: Layout


def roles_of_files(
    sheets: Sequence[Sheet], layout: Layout, labelled: bool, precedent: Precedent | None
) -> tuple[dict[Sheet, Roles], Layout]:
    """Sheets of one format and the same columns get their roles together.

    Args:
        sheets: One for each file, none of them empty.
        layout: The user's settings.
        labelled: Whether the sheets must have labels.
        precedent: For a held-out set, that of the training set.

    Returns:
        The roles of each sheet, and the layout that the first settled.
    """
    groups: dict[object, list[Sheet]] = {}
    for sheet in sheets:
        groups.setdefault((sheet.format, frozenset(sheet.columns)), []).append(sheet)
    layout = _settings.with_column_numbers(layout, sheets)
    is_training = precedent is None
    if is_training and not layout.is_settled:
        _settings.check_named_columns(sheets, layout)
    roles_of = {}
    layouts = []
    for group in groups.values():
        pooled = stacked(group)
        if precedent is None:
            roles = checked_roles(pooled, layout, labelled)
            _settings.check_used(pooled, roles, layout)
            precedent = Precedent(pooled.source, roles.settled(pooled, layout))
        else:
            roles = _roles_after(precedent, pooled, layout, labelled, is_training)
        for sheet in group:
            check_alone(sheet, roles, layout)
            roles_of[sheet] = roles
        layouts.append(roles.settled(pooled, layout))
    return roles_of, layouts[0]


def _roles_after(precedent: Precedent, sheet: Sheet, layout: Layout, labelled: bool, is_training: bool) -> Roles:
    """Columns of the same names keep their roles. A file of another sort must come to the same inputs by itself."""
    settled = precedent.layout
    earlier = dict(settled.roles)
    are_flat = sheet.is_flat and settled.format in FLAT
    are_alike = are_flat or sheet.format == settled.format
    if are_alike and set(earlier) == set(sheet.columns):
        return decide(sheet, settled, labelled)
    are_named = earlier and sheet.has_header and "1" not in earlier
    if not (are_named and are_alike):
        return checked_roles(sheet, layout, labelled)
    skipped = tuple((name, role) for name, role in settled.roles if role == "skip" and name not in LABELS)
    own = decide(sheet, layout._replace(roles=(*skipped, *layout.roles)), labelled)
    if own.has_sequence_rows or (sheet.is_flat and settled.numeric is None):
        return checked_roles(sheet, layout, labelled)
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
    ours = [*list(own.inputs.values())[1:], *own.numbers]
    further_inputs = input_names(settled.columns or ())[1:]
    theirs = [name for name in earlier if identifier(name) in further_inputs]
    theirs += settled.numeric or ()
    if marks_matter:
        ours += own.sequence
        theirs += settled.sequence or ()
    if counts_weights:
        ours += [own.weight] if own.weight else []
        theirs += [name for name, role in earlier.items() if role == "weight"]

    odd = [(name, sheet.source, precedent.source) for name in ours if name not in earlier]
    odd += [(name, precedent.source, sheet.source) for name in theirs if name not in sheet.columns]
    if odd:
        name, having, lacking = odd[0]
        settings = " ".join(role_setting(each, "skip") for each, *_ in odd)
        raise InputError(f"{having}: has the column {name!r}, which {lacking} lacks; to leave it out, set {settings}")
