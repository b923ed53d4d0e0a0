"""The forms that a model's data takes. Each says how it is read, how Python gives it, and how labels go back."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jcrf._errors import InputError
from jcrf._share import WHOLE, Share
from jcrf.data import _datasets, _grids, _nodes, _sources, formats
from jcrf.data._corpus import Corpus
from jcrf.data._layout import Layout
from jcrf.data._lists import from_sentences
from jcrf.data._parts import Part, Tagged
from jcrf.data._pipeline import stream
from jcrf.data._read import read_labelled
from jcrf.data._sources import Source
from jcrf.data.formats._conll import fields
from jcrf.data.formats._output import written
from jcrf.data.roles._precedent import Precedent

Parts = Iterable[Part]


class Sets(NamedTuple):
    """The data of a run."""

    train: Corpus
    held_out: dict[str, Corpus]
    """`dev` and `test`, where there are any."""
    layout: Layout
    share: Share = WHOLE
    """Of the training set, which `train` holds."""


class Form:
    """The form of a kind's data: how it is read, how Python gives it, and how the labels go back.

    This class is for sequences of tokens, each labelled alone. Documents, grids and networks override what differs.
    A kind names its form, and jcrf calls the methods.
    """

    is_whole = False
    """Whether a label may depend on any part of the input, so that it cannot be read a block at a time."""
    refused: tuple[str, ...] = ()
    """The options of `jcrf tag` that do not apply."""

    def read(
        self, source: Source, layout: Layout, labelled: bool, precedent: Precedent | None = None
    ) -> tuple[Corpus, Layout]:
        """The data to train or test on, and the layout with which to read more like it."""
        return read_labelled(source, layout, labelled, precedent)

    def layout_of(self, path: Path | None, format: str | None, trained: Layout, columns: Sequence[str]) -> Layout:
        """How to read a file to tag: as in training, unless the `format` or its extension names another."""
        by_name = formats.by_name(path)
        usual = "conll" if trained.format in formats.ANNOTATED else trained.format
        format = format or (by_name if by_name != "tsv" or usual == "csv" else None) or usual
        layout = trained._replace(format=format, is_settled=True)
        if format == trained.format or (trained.columns and {format, trained.format} <= {*formats.FLAT}):
            return layout
        has_unnamed_numbers = trained.format in (None, "npz") and format in formats.FLAT
        named = None if has_unnamed_numbers else (*columns, "label")
        alone = () if columns == ("text",) else None
        return layout._replace(columns=named, label=None, text=None, sequence=alone, numeric=None, roles=())

    def parts(self, path: Path | None, layout: Layout) -> Parts:
        """A file to tag, a part at a time."""
        return stream(path, layout, self.is_whole)

    def gather(self, inputs: Any, columns: Sequence[str]) -> Corpus:
        """A corpus from what a user gives `Tagger`, whose type depends on the form."""
        return from_sentences(inputs, columns=columns)

    def shaped(self, corpus: Corpus, values: Sequence[object]) -> list[Any]:
        """One value a token, in the shape of the inputs."""
        return corpus.split(values)

    def named(self, table: np.ndarray, labels: Sequence[str]) -> Any:
        """Each token's probabilities as users get them: by their labels, or for grids as an array."""
        return [dict(zip(labels, row, strict=True)) for row in table.tolist()]

    def scored(self, corpus: Corpus) -> Corpus:
        """The corpus, in the units that an unknown label leaves unscored."""
        return corpus

    def identifying(self, corpus: Corpus) -> Mapping[str, Sequence[str]]:
        """The columns that tell a reader which token a prediction is of."""
        return corpus.columns

    def written(self, tagged: Tagged) -> str:
        """The input, with the answers."""
        return written(tagged)


class _Documents(Form):
    """Sequences whose labels depend on each other."""

    is_whole = True


class _Grids(Form):
    """Images, with a label for each cell."""

    refused = ("--text", "--encoding", "--format")

    def read(
        self, source: Source, layout: Layout, labelled: bool, precedent: Precedent | None = None
    ) -> tuple[Corpus, Layout]:
        if layout.format not in (None, "npz"):
            raise InputError(f"data.format: grids come in npz files, not {layout.format}")
        if _is_loaded(source):
            return _loaded(source, layout, _grids.Grids, "grid")
        return _sources.joined([_grids.read(path, labelled) for path in _paths(source)]), Layout("npz")

    def parts(self, path: Path | None, layout: Layout) -> Parts:
        return [Part(_grids.read(path, labelled=False))]

    def gather(self, inputs: Any, columns: Sequence[str]) -> Corpus:
        return inputs if isinstance(inputs, _grids.Grids) else _grids.from_images(inputs)

    def shaped(self, corpus: Corpus, values: Sequence[object]) -> list[Any]:
        assert isinstance(corpus, _grids.Grids)
        return corpus.fold(np.asarray(values))

    def named(self, table: np.ndarray, labels: Sequence[str]) -> Any:
        return table

    def scored(self, corpus: Corpus) -> Corpus:
        return Corpus(np.ones(corpus.num_tokens, int), token_labels=corpus.token_labels, source=corpus.source)

    def written(self, tagged: Tagged) -> str:
        if tagged.format is not None:
            if tagged.format == "same":
                raise InputError("--output-format same writes text, and npz is none; choose jsonl or csv")
            return written(tagged)
        prediction_first = [fields(column) for column in reversed(list(tagged.columns.values()))]
        cells = list(map("/".join, zip(*prediction_first, strict=True)))
        grids = self.shaped(tagged.part.corpus, cells)
        return "".join("\n".join(map(" ".join, grid.tolist())) + "\n\n" for grid in grids)


class _Nodes(Form):
    """A network, with a label for each node."""

    refused = ("--text",)

    def read(
        self, source: Source, layout: Layout, labelled: bool, precedent: Precedent | None = None
    ) -> tuple[Corpus, Layout]:
        if _is_loaded(source):
            return _loaded(source, layout, _nodes.Nodes, "relational")
        parts = []
        settled = precedent.layout._replace(format=layout.format) if precedent and precedent.layout.roles else None
        for path in _paths(source):
            part, own = _nodes.read(path, settled or layout, labelled)
            parts.append(part.corpus)
            settled = settled or own._replace(format=layout.format)
        nodes = _sources.joined(parts)
        assert isinstance(nodes, _nodes.Nodes)
        return _nodes.linked(nodes, nodes.ids, nodes.links), own

    def layout_of(self, path: Path | None, format: str | None, trained: Layout, columns: Sequence[str]) -> Layout:
        by_name = formats.by_name(path)
        return trained._replace(format=format or (by_name if by_name in ("csv", "tsv") else trained.format))

    def parts(self, path: Path | None, layout: Layout) -> Parts:
        return [_nodes.read(path, layout, labelled=False)[0]]

    def gather(self, inputs: Any, columns: Sequence[str]) -> Corpus:
        return inputs if isinstance(inputs, _nodes.Nodes) else _nodes.from_mappings(inputs, columns)

    def shaped(self, corpus: Corpus, values: Sequence[object]) -> list[Any]:
        return list(values)

    def identifying(self, corpus: Corpus) -> Mapping[str, Sequence[str]]:
        assert isinstance(corpus, _nodes.Nodes)
        return {"id": corpus.ids}


def _is_loaded(source: Source) -> bool:
    from jcrf.data._loaders import LOADERS

    return isinstance(source, str) and source in LOADERS


def _paths(source: Source) -> list[Path]:
    from jcrf.data._loaders import LOADERS

    return [_datasets.locate(name, LOADERS) for name in _sources.expanded(source)]


def _loaded(source: Source, layout: Layout, wanted: type, structure: str) -> tuple[Corpus, Layout]:
    corpus, layout = read_labelled(source, layout)
    if not isinstance(corpus, wanted):
        raise InputError(f"{source}: is not data for the structure {structure}")
    return corpus, layout


SEQUENCES = Form()
"""Sequences of tokens, each labelled apart from the others. A kind gets a `data.Corpus`."""
DOCUMENTS = _Documents()
"""The same, but a document's sequences are labelled together."""
GRIDS = _Grids()
"""Images, with a label for each cell. A kind gets `data.Grids`."""
NODES = _Nodes()
"""The nodes of a network, with a label each. A kind gets `data.Nodes`."""
