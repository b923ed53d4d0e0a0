"""The columns of a sheet, while they are given out one role at a time."""

from jcrf.data._layout import Layout, input_names
from jcrf.data._names import answer_columns, key
from jcrf.data._sheet import Sheet


class Pool:
    """What the settings say of a sheet's columns, and which of them have no role yet.

    Attributes:
        picked: The inputs that `data.columns` names, if it is set.
        main_input: The first of those, such as `word` or `text`.
        numeric: The columns that an earlier file read as numbers, if there was one.
        stated: The role of each column that `data.roles` names.
        free: The columns that have no role yet, or are stated to be inputs.
    """

    def __init__(self, sheet: Sheet, layout: Layout) -> None:
        self.sheet = sheet
        self.layout = layout
        self.picked = None if layout.columns is None else input_names(layout.columns)
        self.main_input = self.picked[0] if self.picked else None
        self.numeric = None if layout.numeric is None else set(map(key, layout.numeric))
        self.stated = {name: role for name, role in layout.roles if name in sheet.columns}
        if layout.is_settled:  # its other keys say all the rest
            self.stated = {name: role for name, role in self.stated.items() if role in ("label", "document", "weight")}
        answers = answer_columns(list(sheet.columns))
        self.free = [
            name for name in sheet.columns if name not in answers and self.stated.get(name, "input") == "input"
        ]

    @property
    def unstated(self) -> list[str]:
        """The free columns of which the settings say nothing."""
        return [name for name in self.free if name not in self.stated]

    @property
    def stated_inputs(self) -> list[str]:
        return [name for name in self.free if name in self.stated]

    def take(self, *names: str | None) -> None:
        """These columns now have a role."""
        self.free = [name for name in self.free if name not in names]

    def stated_as(self, role: str) -> list[str]:
        return [name for name, own in self.stated.items() if own == role]

    def named(self, name: str | None) -> str | None:
        """The column that a setting names. It may be missing only if the setting comes from an earlier file."""
        if name is None or (self.layout.is_settled and key(name) not in self.sheet.columns):
            return None
        return self.sheet.require(name)
