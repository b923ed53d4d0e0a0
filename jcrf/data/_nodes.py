"""The nodes of a network: a table for classification, with the further columns `id` and `links`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from jcrf._errors import InputError
from jcrf.data import formats
from jcrf.data._advice import excerpt
from jcrf.data._corpus import Corpus, Json
from jcrf.data._layout import Layout
from jcrf.data._lines import File
from jcrf.data._lists import from_sentences
from jcrf.data._parts import Part
from jcrf.data._pipeline import read_sheet

_SEPARATOR = re.compile(r"[\s,;]+")


@dataclass(frozen=True, eq=False, repr=False)
class Nodes(Corpus):
    """The nodes of a network. A node is a sequence of one token."""

    ids: Sequence[str] = ()
    """That of each node. They all differ."""
    links: Sequence[Sequence[str]] = ()
    """The ids that each node names, which may be of nodes in another set."""
    SEQUENCE_FIELDS = (*Corpus.SEQUENCE_FIELDS, "ids", "links")

    @property
    def network(self) -> dict[str, Sequence[str]]:
        """Each node's links, by its id."""
        return dict(zip(self.ids, self.links, strict=True))

    def where(self, token: int) -> str:
        return f"{self.source}, node {token}" if self.lines is None else super().where(token)


def read(path: Path | None, layout: Layout, labelled: bool) -> tuple[Part, Layout]:
    """The nodes in their table, and the layout with which to read more like them."""
    file = File(path, layout.encoding)
    format = layout.format or formats.by_name(path)
    if format not in ("csv", "tsv"):
        raise InputError(f"{file.name}: nodes come in a table; name it .csv or .tsv, or set data.format to csv or tsv")
    [sheet] = formats.read(file, format, layout)
    if not len(sheet):
        if labelled:
            raise InputError(f"{file.name}: holds no data")
        return Part(linked(sheet.rows, [], []), sheet, np.arange(0)), layout
    for name in ("id", "links"):
        if name not in sheet.columns:
            raise InputError(f"{file.name}: needs one column named {name!r}, and has {excerpt(list(sheet.columns))}")
    part, layout = read_sheet(sheet.without(["id", "links"]), layout._replace(sequence=()), labelled)
    links = [list(filter(None, _SEPARATOR.split(cell))) for cell in sheet.strings("links")]
    return part._replace(corpus=linked(part.corpus, sheet.strings("id"), links), sheet=sheet), layout


def from_mappings(nodes: Iterable[Mapping[str, Json]], columns: Sequence[str]) -> Nodes:
    """Each has an `id`, perhaps `links`, and a `text` or a `vector`."""
    if isinstance(nodes, str | Mapping) or not isinstance(nodes, Iterable):
        raise InputError("the nodes must be a list of mappings, such as [{'id': 'a', 'links': ['b'], 'text': '...'}]")
    given = list(nodes)
    for i, node in enumerate(given):
        if not isinstance(node, Mapping) or not {"id", *columns} <= set(node):
            raise InputError(f"nodes[{i}] must be a mapping with {' and '.join(['id', *columns])}, not {excerpt(node)}")
        near = [] if "links" in node else get_close_matches("links", list(map(str, node)))
        if near:
            raise InputError(f"nodes[{i}]: has the key {near[0]!r}; did you mean 'links'?")
        if not isinstance(node.get("links", ()), list | tuple | set | np.ndarray):
            raise InputError(f"nodes[{i}]: 'links' must be a list of ids, not {excerpt(node['links'])}")
    corpus = replace(from_sentences([[node] for node in given], columns=columns), source="the nodes")
    ids = [str(node["id"]) for node in given]
    links = [list(map(str, node.get("links", ()))) for node in given]
    return linked(corpus, ids, links)


def linked(corpus: Corpus, ids: Sequence[str], links: Sequence[Sequence[str]]) -> Nodes:
    """The corpus's examples as nodes, whose ids must all differ."""
    nodes = Nodes(**{each.name: getattr(corpus, each.name) for each in fields(Corpus)}, ids=ids, links=links)
    first: dict[str, int] = {}
    for i, name in enumerate(ids):
        if not name or _SEPARATOR.search(name):
            raise InputError(f"{nodes.where(i)}: the id {excerpt(name)} is empty, or has a space, comma or semicolon")
        if first.setdefault(name, i) != i:
            raise InputError(f"{nodes.where(i)}: the id {excerpt(name)} is also that of {nodes.where(first[name])}")
    return nodes
