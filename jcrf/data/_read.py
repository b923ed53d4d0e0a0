"""Labelled data from files, patterns and the names of data sets."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from jcrf._errors import notices
from jcrf.data import _datasets, _sources
from jcrf.data._corpus import UNKNOWN, Corpus
from jcrf.data._layout import Layout
from jcrf.data._lines import DEFAULT_ENCODING
from jcrf.data._pipeline import read_files
from jcrf.data._sources import Source
from jcrf.data.roles._precedent import Precedent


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
    roles: Mapping[str, str] | None = None,
    offsets: str | None = None,
    overlaps: str = "keep",
    checks: bool = True,
) -> Corpus:
    """Read labelled data from a path, from `dataset:NAME/FILE`, or from a split such as `dataset:wikigold/train`.

    Args:
        path: The source, a pattern such as `parts/*.conll`, a folder of brat's, or a list of those.
        format: conll, conllu, jsonl, crfsuite, segmented, word_tag, csv, tsv, parquet, npz, brat, pubtator or
            webanno. By default the extension or the first line says, else conll.
        columns: The names of the columns: `label`, `weight`, `_` for one to skip, or any name for an input.
        encoding: The file's encoding. The default is UTF-8, with or without a byte order mark.
        label: The column, field or key that holds the labels, in a format that names them.
        text: The column or key that holds the text, in a table or in JSON Lines.
        sequence: The column or columns of a table that say which sequence a row belongs to. With `none` each row stands
            alone, and with `file` all are one sequence. By default, those with the usual names.
        label_names: The names of the labels that are written as 0, 1, ...
        misaligned: Whether to `refuse`, `widen` or `skip` a span that cuts a token.
        comments: Whether a column file may have comments. If not, every line that begins with `#` is a token.
        roles: For some columns by their names: `input`, `label`, `sequence`, `document`, `weight` or `skip`.
        offsets: What spans count: `characters`, `utf16`, `tokens`, or tokens with an `inclusive` end. By default, what
            fits the file.
        overlaps: Whether to `keep` the spans that overlap others, or only the `longest`.
        checks: Whether to infer layers and offsets, and to refuse roles that are in doubt.

    Returns:
        The sequences of all the files, without the empty ones.

    Raises:
        InputError: The data is missing or malformed, or has several sensible readings.
    """
    layout = Layout.of(
        format=format,
        columns=columns,
        encoding=encoding,
        label=label,
        text=text,
        sequence=sequence,
        label_names=label_names,
        misaligned=misaligned,
        comments=comments,
        roles=roles,
        offsets=offsets,
        overlaps=overlaps,
        checks=checks,
    )
    corpus, _ = read_labelled(path, layout)
    return replace(corpus, inner_spans=None) if overlaps == "longest" else corpus


def read_labelled(
    source: Source, layout: Layout, labelled: bool = True, precedent: Precedent | None = None
) -> tuple[Corpus, Layout]:
    """All of a source's sequences with all their spans, and the layout with which to read more like it.

    Unless it must be `labelled`, its labels are all unknown.
    """
    from jcrf.data._loaders import LOADERS

    _sources.note_unannotated(source)
    parts = []
    for are_loaded, names in groupby(_sources.expanded(source), LOADERS.__contains__):
        if are_loaded:
            parts += [LOADERS[name](layout) for name in names]
        else:
            parts.append(read_files([_datasets.locate(name, LOADERS) for name in names], layout, labelled, precedent))
    corpus = _sources.joined([part for part, _ in parts])
    if not labelled:
        if set(corpus.token_labels or ()) - {UNKNOWN}:
            notices.warning("%s: its labels are not used, since model.states asks for its own", corpus.source)
        corpus = replace(corpus, token_labels=[UNKNOWN] * corpus.num_tokens, inner_spans=None)
    return corpus, parts[0][1]._replace(is_settled=True)
