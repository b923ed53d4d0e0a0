"""The user's settings, against the columns that the training files have. None is passed over in silence."""

import re
from collections.abc import Sequence

from jcrf._errors import InputError, notices, suggestion
from jcrf.data._layout import Layout
from jcrf.data._sheet import Sheet
from jcrf.data.roles._roles import Roles
from jcrf.data.roles._shapes import shape_of


def with_column_numbers(layout: Layout, sheets: Sequence[Sheet]) -> Layout:
    """In a file with no header, `data.roles` may name column 3 as templates do: `col2`."""
    if any(sheet.has_header or sheet.is_flat for sheet in sheets):
        return layout
    roles = [
        (str(int(name[3:]) + 1) if re.fullmatch(r"col\d{1,9}", name) else name, role) for name, role in layout.roles
    ]
    return layout._replace(roles=tuple(roles))


def check_named_columns(sheets: Sequence[Sheet], layout: Layout) -> None:
    """Refuse a role for a column that no file has, or note it where the column may be of other data.

    That is so for `skip`, which a held-out file may need, and for the full roles that a run's config stores.
    """
    names = dict.fromkeys(name for sheet in sheets for name in sheet.columns)
    are_stored = {"input", "label"} <= {role for _, role in layout.roles}
    for name, role in layout.roles:
        if name not in names:
            problem = f"{sheets[0].source}: has no column {name!r}, which data.roles names; {suggestion(name, names)}"
            if role != "skip" and not are_stored:
                raise InputError(problem)
            notices.warning("%s", problem)


def check_used(sheet: Sheet, roles: Roles, layout: Layout) -> None:
    """Of the first training file. The other keys hold for files in other formats too, so they only get a note."""
    if layout.sequence and not roles.sequence:
        how = "blank lines mark" if sheet.format == "conll" else "the format marks"
        raise InputError(
            f"{sheet.source}: data.sequence is for a table, or for objects that are each a token with that key, but "
            f"this is read as {sheet.format}, where {how} the sequences; for a table with tabs, set data.format=tsv"
        )
    unused = {}
    if not sheet.has_header and layout.label is not None and layout.label not in roles.labels:
        unused["label"] = "its columns have no names, only numbers from 1"
    if not sheet.has_header and layout.text is not None:
        unused["text"] = "its columns have no names"
    if layout.offsets and not any(shape_of(sheet, name, roles.main).is_of_spans for name in roles.labels):
        unused["offsets"] = "it has no spans"
    for name, reason in unused.items():
        notices.warning("%s: data.%s has no effect on this file: %s", sheet.source, name, reason)
