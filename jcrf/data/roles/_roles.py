"""The roles of a sheet's columns, and the settings with which other files are read alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from jcrf.data._layout import Layout
from jcrf.data._names import WORDS
from jcrf.data._sheet import Sheet


@dataclass(frozen=True)
class Roles:
    """Columns are named by their keys in the sheet. Those that are not named here are skipped."""

    inputs: Mapping[str, str] = field(default_factory=dict)
    """The column for each name that templates see. The words or the text come first."""
    numbers: tuple[str, ...] = ()
    """The inputs that form the vector."""
    labels: tuple[str, ...] = ()
    """Several are layers of entities."""
    sequence: tuple[str, ...] = ()
    """Rows that agree in all of these form a sequence."""
    document: str | None = None
    weight: str | None = None
    vectors: str | None = None
    """A column whose cells hold whole vectors."""
    has_sequence_rows: bool = False
    """Whether a row is a whole sequence, and not a token or an example."""

    @property
    def main(self) -> str | None:
        """The column of the words or the text."""
        return next(iter(self.inputs.values()), None)

    @property
    def are_words(self) -> bool:
        return next(iter(self.inputs), None) == "word"

    def by_column(self, sheet: Sheet) -> dict[str, str]:
        """Each column's role, as `data.roles` has it."""
        roles = dict.fromkeys(sheet.columns, "skip")
        roles |= dict.fromkeys(self.sequence, "sequence") | dict.fromkeys(self.labels, "label")
        roles |= dict.fromkeys([*self.inputs.values(), *self.numbers, self.vectors or ""], "input")
        roles |= {self.document or "": "document", self.weight or "": "weight"}
        return {name: roles[name] for name in sheet.columns}

    def in_order(self, sheet: Sheet) -> tuple[str, ...]:
        """As `data.columns` names the columns of a file with no header."""
        names = {column: name for name, column in self.inputs.items()}
        names |= dict.fromkeys(self.labels, "label") | {self.weight or "": "weight"}
        return tuple(names.get(column, "_") for column in sheet.columns)

    def last_place(self, sheet: Sheet) -> int:
        """The place of the last column with a role, counted from 1."""
        return max((place for place, name in enumerate(self.in_order(sheet), 1) if name != "_"), default=0)

    def settled(self, sheet: Sheet, layout: Layout) -> Layout:
        """The layout with nothing left to infer."""
        label_names = layout.label_names or sheet.label_names
        roles = tuple(self.by_column(sheet).items())
        layout = layout._replace(format=sheet.format, label_names=label_names, roles=roles, is_settled=True)
        if not sheet.is_flat and not sheet.has_fixed_fields:
            return layout._replace(columns=self.in_order(sheet))
        if not sheet.is_flat and "_" in (layout.columns or ()):
            return layout
        if sheet.has_header:
            columns = (*self.inputs, "label", "weight") if self.weight else (*self.inputs, "label")
            layout = layout._replace(columns=columns, label=next(iter(self.labels), layout.label))
        if not sheet.is_flat or self.has_sequence_rows:
            return layout
        main = next((self.inputs[name] for name in ("word", "text") if name in self.inputs), None)
        text = main if sheet.has_header and (main not in WORDS or "text" in self.inputs) else None
        return layout._replace(text=text, sequence=self.sequence, numeric=self.numbers)
