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
from jcrf.data.formats._conll import fields
from jcrf.data.formats._output import written
from jcrf.data.roles._precedent import Precedent

Parts = Iterable[Part]


class Sets(NamedTuple):
    train: Corpus
    held_out: dict[str, Corpus]
    """`dev` and `test`, where there are any."""
    layout: Layout
    share: Share = WHOLE
    """Of the training set, which `train` holds."""


class Form:
    """Sequences of tokens, each labelled alone. The other forms say where they differ."""

    is_whole = False
    """Whether a label may depend on any part of the input, so that it cannot be read a block at a time."""
    refused: tuple[str, ...] = ()
    """The options of `jcrf tag` that do not apply."""

    def read(
        self, source: Any, layout: Layout, labelled: bool, precedent: Precedent | None = None
    ) -> tuple[Corpus, Layout]:
        """To train or test on."""
        return read_labelled(source, layout, labelled, precedent)

    def layout_of(self, path: Path | None, format: str | None, trained: Layout, columns: Sequence[str]) -> Layout:
        """That of training, unless the `format` or the file's extension names another."""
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
        """To tag."""
        return stream(path, layout, self.is_whole)

    def gather(self, inputs: Any, columns: Sequence[str]) -> Corpus:
        """From Python."""
        return from_sentences(inputs, columns=columns)

    def shaped(self, corpus: Any, values: Any) -> list[Any]:
        """One value a token, in the shape of the inputs."""
        return corpus.split(values)

    def named(self, table: np.ndarray, labels: Sequence[str]) -> Any:
        """Each token's probabilities, as users get them."""
        return [dict(zip(labels, row, strict=True)) for row in table.tolist()]

    def scored(self, corpus: Corpus) -> Corpus:
        """In the units that an unknown label leaves unscored."""
        return corpus

    def identifying(self, corpus: Any) -> Mapping[str, Sequence[str]]:
        """The columns that tell a reader which token a prediction is of."""
        return corpus.columns

    def written(self, tagged: Tagged) -> str:
        """The input, with the answers."""
        return written(tagged)


class _Documents(Form):
    is_whole = True


class _Grids(Form):
    refused = ("--text", "--encoding", "--format")

    def read(
        self, source: Any, layout: Layout, labelled: bool, precedent: Precedent | None = None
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

    def shaped(self, corpus: Any, values: Any) -> list[Any]:
        return corpus.fold(values)

    def named(self, table: np.ndarray, labels: Sequence[str]) -> Any:
        return table

    def scored(self, corpus: Corpus) -> Corpus:
        return Corpus(np.ones(corpus.num_tokens, int), token_labels=corpus.token_labels, source=corpus.source)

    def written(self, tagged: Tagged) -> str:
        if tagged.format is not None:
            if tagged.format == "same":
                raise InputError("--output-format same writes text, and npz is none; choose jsonl or csv")
            return written(tagged)
        corpus: Any = tagged.part.corpus
        cells = list(map("/".join, zip(*map(fields, reversed(list(tagged.columns.values()))), strict=True)))
        return "".join("".join(" ".join(row) + "\n" for row in grid.tolist()) + "\n" for grid in corpus.fold(cells))


class _Nodes(Form):
    refused = ("--text",)

    def read(
        self, source: Any, layout: Layout, labelled: bool, precedent: Precedent | None = None
    ) -> tuple[Corpus, Layout]:
        if _is_loaded(source):
            return _loaded(source, layout, _nodes.Nodes, "relational")
        parts = []
        settled = precedent.layout._replace(format=layout.format) if precedent and precedent.layout.roles else None
        for path in _paths(source):
            part, own = _nodes.read(path, settled or layout, labelled)
            parts.append(part.corpus)
            settled = settled or own._replace(format=layout.format)
        nodes: Any = _sources.joined(parts)
        return _nodes.linked(nodes, nodes.ids, nodes.links), own

    def layout_of(self, path: Path | None, format: str | None, trained: Layout, columns: Sequence[str]) -> Layout:
        by_name = formats.by_name(path)
        return trained._replace(format=format or (by_name if by_name in ("csv", "tsv") else trained.format))

    def parts(self, path: Path | None, layout: Layout) -> Parts:
        return [_nodes.read(path, layout, labelled=False)[0]]

    def gather(self, inputs: Any, columns: Sequence[str]) -> Corpus:
        return inputs if isinstance(inputs, _nodes.Nodes) else _nodes.from_mappings(inputs, columns)

    def shaped(self, corpus: Any, values: Any) -> list[Any]:
        return values

    def identifying(self, corpus: Any) -> Mapping[str, Sequence[str]]:
        return {"id": corpus.ids}


def _is_loaded(source: Any) -> bool:
    from jcrf.data._loaders import LOADERS

    return source in LOADERS


def _paths(source: Any) -> list[Path]:
    from jcrf.data._loaders import LOADERS

    return [_datasets.locate(name, LOADERS) for name in _sources.expanded(source)]


def _loaded(source: str, layout: Layout, wanted: type, structure: str) -> tuple[Corpus, Layout]:
    corpus, layout = read_labelled(source, layout)
    if not isinstance(corpus, wanted):
        raise InputError(f"{source}: is not data for the structure {structure}")
    return corpus, layout


SEQUENCES, DOCUMENTS, GRIDS, NODES = Form(), _Documents(), _Grids(), _Nodes()
