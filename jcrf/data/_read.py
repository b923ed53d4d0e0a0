"""One way in for every format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jcrf._errors import InputError, notices
from jcrf.data import (
    _conll,
    _conllu,
    _crfsuite,
    _datasets,
    _json,
    _misread,
    _npz,
    _parquet,
    _records,
    _rows,
    _segmented,
    _sources,
    _table,
    _token_objects,
    _word_tag,
)
from jcrf.data._corpus import Corpus
from jcrf.data._layout import TABLES, UNKNOWN, Layout, excerpt, settled
from jcrf.data._loaders import LOADERS
from jcrf.data._sources import Source
from jcrf.data._text import DEFAULT_ENCODING, TO_BLANK_LINE, Block, read_pieces, read_text, regroup, source_name

_PARSERS: dict[str | None, Callable[..., tuple[Corpus, Layout]]] = {
    "conll": _conll.parse,
    "conllu": _conllu.parse,
    "crfsuite": _crfsuite.parse,
    "segmented": _segmented.parse,
    "word_tag": _word_tag.parse,
}


def read(
    path: Source,
    format: str | None = None,
    *,
    columns: Sequence[str] | None = None,
    encoding: str = DEFAULT_ENCODING,
    label: str | None = None,
    text: str | None = None,
    sequence: str | Sequence[str] | None = None,
    label_names: Sequence[str] | None = None,
    misaligned: str = "refuse",
    comments: bool = True,
) -> Corpus:
    """Read labelled data from a path, from `dataset:NAME/FILE`, or from a split such as `dataset:wikigold/train`.

    Args:
        path: The source, a pattern such as `parts/*.conll`, or a list of those.
        format: conll, conllu, jsonl, crfsuite, segmented, word_tag, csv, tsv, parquet or npz. By default the extension
            says, else conll.
        columns: The names of the columns: `label`, `weight`, `_` for one to skip, or any name for an input.
        encoding: The file's encoding. The default is UTF-8, with or without a byte order mark.
        label: The column, field or key that holds the labels, in a format that names them.
        text: The column or key that holds the text, in a table or in JSON Lines.
        sequence: The column or columns of a table that say which sequence a row belongs to. With `none` each row stands
            alone, and with `file` all are one sequence. By default, those with the usual names.
        label_names: The names of the labels that are written as 0, 1, ...
        misaligned: Whether to `refuse`, `widen` or `skip` a span that cuts a token.
        comments: Whether a column file may have comments. If not, every line that begins with `#` is a token.

    Raises:
        InputError: The data is missing or malformed. The message says where and why.
    """
    given = {"format": format, "columns": columns, "encoding": encoding, "label": label, "text": text}
    layout = Layout.of(sequence, label_names, **given, misaligned=misaligned, comments=comments)
    return read_labelled(path, layout)[0]


def read_labelled(
    source: Source, layout: Layout, labelled: bool = True, earlier: Layout | None = None
) -> tuple[Corpus, Layout]:
    """All of a source's sequences but the empty ones, and the layout with which to read more like it.

    Unless it must be `labelled`, its labels are all unknown. Tables take the parts that their columns had in an
    `earlier` one, since those depend on the cells.
    """
    parts, layouts, names = [], [], _sources.expanded(source)
    for name in names:
        given = settled(layout, name)
        if earlier and earlier.shares_columns(given.format):
            given = earlier._replace(format=given.format)
        if layout.sequence and not earlier and given.format not in (*TABLES, "jsonl"):
            raise InputError(
                f"{name}: data.sequence is for a table, but this is read as {given.format}; see data.format"
            )
        with _sources.advice_for(names):
            corpus, found = _read_one(name, given, labelled)
        if layout.sequence and not earlier and found.format == "jsonl" and found.numeric is None:
            raise InputError(
                f"{name}: data.sequence is for a table, or for objects that are each a token with that key"
            )
        parts.append(corpus)
        layouts.append(found)
        earlier = earlier or found
    corpus = _sources.joined(parts)
    if labelled:
        _misread.check_labels(corpus, layout)
        return corpus, layouts[0]
    if set(corpus.token_labels or ()) - {UNKNOWN}:
        notices.warning("%s: its labels are not used, since model.states asks for states of their own", corpus.source)
    return replace(corpus, token_labels=[UNKNOWN] * corpus.num_tokens), layouts[0]


def _read_one(source: str, layout: Layout, labelled: bool) -> tuple[Corpus, Layout]:
    if source in LOADERS:
        return LOADERS[source](layout)
    path = _datasets.locate(source, LOADERS)
    _, corpus, layout = read_whole(path, layout, labelled)
    if not corpus.num_tokens:
        raise InputError(f"{path}: holds no data")
    if labelled and corpus.token_labels is None:
        raise InputError(f"{path}: no column is named label; see data.columns")
    if not corpus.columns and corpus.attributes is None and corpus.vectors is None:
        raise InputError(f"{path}: has labels but no input column; see data.columns")
    return corpus if corpus.lengths.all() else corpus.take(np.flatnonzero(corpus.lengths)), layout


def read_whole(path: Path | None, layout: Layout, labelled: bool) -> tuple[Block | None, Corpus, Layout]:
    """A file, or standard input: its block, its sequences, and its settled layout filled in."""
    if layout.format == "npz":
        corpus, layout = _npz.read(path, layout, labelled)
        return None, named_labels(corpus, layout), layout
    block, layout = whole_block(path, layout)
    if layout.format == "conll" and labelled and layout.columns is None:
        _misread.check_format(block)
        _misread.check_columns(sheet := _conll.sheet(block, layout))
        corpus, layout = _conll.named(sheet, layout, labelled)
        return block, named_labels(corpus, layout), layout
    return block, *parse(block, layout, labelled)


def whole_block(path: Path | None, layout: Layout) -> tuple[Block, Layout]:
    """Column files are often named .tsv, and are known by their blank lines and their lack of a table's header."""
    if layout.format == "parquet":
        return _parquet.read(path, layout)
    block = Block(read_text(path, layout.encoding, layout.bare_returns), source_name(path))
    if layout.format == "tsv" and _table.is_column_file(block, layout):
        return block, layout._replace(format="conll")
    return cut(block, layout), layout


def cut(block: Block, layout: Layout) -> Block:
    """A whole text as its rows or its objects, in a format that has such."""
    return next(_blocks([block], layout)) if layout.format in ("jsonl", *TABLES) else block


def parse(block: Block, layout: Layout, labelled: bool) -> tuple[Corpus, Layout]:
    kinds = {_rows.Table: _table.parse, _json.Records: _records.parse}
    by_kind = next((each for kind, each in kinds.items() if isinstance(block, kind)), None)
    corpus, layout = (by_kind or _PARSERS[layout.format])(block, layout, labelled)  # type: ignore[operator]
    return named_labels(corpus, layout), layout


def named_labels(corpus: Corpus, layout: Layout) -> Corpus:
    """With the layout's names in place of numbers. A negative number is an unknown label."""
    if not layout.label_names or corpus.token_labels is None:
        return corpus
    names = {UNKNOWN: UNKNOWN, **{name: name for name in layout.label_names}}
    names |= {f"{i}{point}": name for i, name in enumerate(layout.label_names) for point in ("", ".0")}
    for label in dict.fromkeys(corpus.token_labels):
        if label.isdigit() and label not in names:
            where, count = corpus.where(corpus.token_labels.index(label)), len(layout.label_names)
            raise InputError(
                f"{where}: has the label {excerpt(label)}, but data.label_names names only 0 to {count - 1}"
            )
        names.setdefault(label, UNKNOWN if label[0] == "-" and label[1:].isdigit() else label)
    return replace(corpus, token_labels=[names[label] for label in corpus.token_labels])


def stream(path: Path | None, layout: Layout) -> Iterator[tuple[Block | None, Corpus]]:
    """A file, or standard input, a block at a time, each with the text that it came from.

    Labels are optional: the first tokens settle whether the blocks have them. A block may hold no tokens, as where
    it is only blank lines, and then it may lack the inputs too.
    """
    path = None if path is None else _datasets.locate(path)
    layout = settled(layout, source_name(path))
    if layout.format in ("npz", "parquet"):
        block, corpus, _ = read_whole(path, layout, labelled=False)
        yield from [(block, corpus)] if block else ((None, part) for part in _npz.in_blocks(corpus))
        return
    has_labels = None
    for block in _blocks(read_pieces(path, layout.encoding, layout.bare_returns), layout):
        # A column file must keep to the columns with which it began.
        corpus, layout = parse(block, layout, layout.format == "conll" and has_labels is not None)
        if has_labels is None and corpus.num_tokens:
            has_labels = corpus.token_labels is not None
        if has_labels != (corpus.token_labels is not None):
            corpus = replace(corpus, token_labels=[UNKNOWN] * corpus.num_tokens if has_labels else None)
        yield block, corpus


def _blocks(pieces: Iterable[Block], layout: Layout) -> Iterator[Block]:
    """Each ends where a sequence ends."""
    match layout.format:
        case "conll":
            return regroup(pieces, _conll.TO_SENTENCE_END)
        case "conllu":
            return _conllu.blocks(pieces)
        case "crfsuite":
            return regroup(pieces, TO_BLANK_LINE)
        case "csv" | "tsv":
            return _table.blocks(pieces, layout)
        case "jsonl":
            return _token_objects.blocks(_json.blocks(pieces), layout)
    return (piece for piece in pieces if piece.text)
