"""A part of a file that is being tagged: on its way to the model, and on its way back to a writer."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jcrf._errors import InputError
from jcrf.data._corpus import Corpus, JsonObject
from jcrf.data._lines import Block
from jcrf.data._sheet import Sheet


class Part(NamedTuple):
    """Some sequences of an input, and where in it they lie."""

    corpus: Corpus
    sheet: Sheet | None = None
    rows: np.ndarray | None = None
    """The row of each token. None where each sequence is a row."""
    label: str | None = None
    """The column that has the labels."""
    num_placed: int | None = None
    """How many columns are the data's own. In a column file with no header, any more are an earlier tagging's."""


class Tagged(NamedTuple):
    """A part of the input with a model's answers: what a format's writer is given."""

    part: Part
    columns: Mapping[str, Sequence[str]]
    """A string a token, by their headings. The prediction is last."""
    records: Callable[[], list[JsonObject]] = list
    """An object for each sequence."""
    field: str | None = None
    """The field of CoNLL-U that holds such labels, if any does."""
    before: int = 0
    """How many sequences with tokens have been written."""
    format: str | None = None
    """The output format that was asked for."""

    def added(self) -> list[JsonObject]:
        """For each sequence, the prediction and what else was asked for, with any tokens that were cut from a text."""
        corpus = self.part.corpus
        left_out = {"text", "labels", "stacked_labels", "id", "start", "end"}
        if not corpus.texts:
            left_out |= {"tokens", "entities"}
        are_classes = set(corpus.columns) <= {"text"} and corpus.lengths.max(initial=1) == 1
        added = []
        for record in self.records():
            labels = record.get("stacked_labels", record["labels"])
            own = {f"prediction_{name}": value for name, value in record.items() if name not in left_out}
            own["prediction"] = labels[0] if are_classes and labels else labels
            added.append(own)
        return added

    def by_row(self) -> dict[str, list[str]]:
        """The columns in the order of the file, where each token is a row."""
        assert self.part.rows is not None
        order = np.argsort(self.part.rows).tolist()
        return {name: [column[token] for token in order] for name, column in self.columns.items()}

    def rewritten_lines(self, make: Callable[[str, range], str]) -> str:
        """For a format with a place for the prediction alone. `make` takes a line and its tokens."""
        corpus = self.part.corpus
        sheet = self.part.sheet
        assert sheet is not None and corpus.lines is not None
        if len(self.columns) > 1:
            raise InputError(f"{sheet.format} has no place for the {next(iter(self.columns))}; write conll")
        block = sheet.original
        assert isinstance(block, Block)
        lines = block.text.removesuffix("\n").split("\n")
        for index, first, count in zip(*np.unique(corpus.lines, return_index=True, return_counts=True), strict=True):
            lines[index - block.first_line] = make(lines[index - block.first_line], range(first, first + count))
        return "\n".join(lines) + "\n"
