"""What `tag`, `select` and `attributes` start from: their options, the model, and the input in parts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jcrf._errors import InputError, notices
from jcrf.data import Corpus
from jcrf.data._internal import (
    ANNOTATED,
    DEFAULT_ENCODING,
    UNKNOWN,
    WHITESPACE,
    File,
    Layout,
    Origin,
    Part,
    excerpts,
    expanded,
    format_of,
    from_documents,
    from_lines,
    locate,
    read_documents,
)
from jcrf.fitted import Model, check_labels
from jcrf.fitted._internal import check_probability
from jcrf.schemes._internal import parse_label
from jcrf.tagger import Tagger

_SENTENCES_AT_ONCE = 2000
_ATTRIBUTES = "the model needs attributes, not words: a line is a label, which may be empty, then a tab before each one"


class Options(NamedTuple):
    """Those of `jcrf tag`. `text` is true for `sentences` too, and `explain` for a `rival`."""

    marginals: bool = False
    top_k: int | None = None
    text: bool = False
    jsonl: bool = False
    encoding: str | None = None
    format: str | None = None
    explain: bool = False
    rival: str | None = None
    output_format: str | None = None
    sentences: bool = False
    whitespace: bool = False
    scheme: str | None = None
    min_probability: float | None = None


def opened(model: Path, options: Options) -> Tagger:
    """The model, set to tokenise and to decode as the options say."""
    tagger = _as_asked(Tagger.load(model), options)
    _check(tagger, options)
    return tagger


def parts(tagger: Tagger, files: Sequence[Path], options: Options) -> Iterator[tuple[Layout, Part]]:
    """The input, which is read only as its parts are asked for. With no files it is standard input."""
    model = tagger.model
    paths = [locate(name) for name in expanded(files)] if files else [None]
    is_collection = len(paths) > 1 or any(paths != [locate(file)] for file in files)
    for path in paths:
        layout = tagger.kind.form.layout_of(path, options.format, model.layout, tagger.vocabulary.columns)
        has_training_encoding = path is not None and not options.text  # unlike standard input and raw text
        encoding = options.encoding or (layout.encoding if has_training_encoding else DEFAULT_ENCODING)
        layout = layout._replace(encoding=encoding, cut_by=model.tokenizer)
        layout = layout._replace(keeps_documents=tagger.vocabulary.reads_documents)
        file_id = str(path) if path and is_collection else None
        if options.sentences and not _is_annotated(path, layout._replace(format=options.format)):
            found = _documents(tagger, path, layout._replace(format=options.format), file_id)
        elif options.text and not options.sentences:
            found = _raw_lines(tagger, path, layout, file_id)
        else:
            found = _rows(tagger, path, layout)
        yield from ((layout, part) for part in found)


def _is_annotated(path: Path | None, layout: Layout) -> bool:
    """Such a file's documents are cut into sentences as it is read."""
    is_file = path is not None and path.is_file() and not (path.suffix == ".txt" and path.with_suffix(".ann").exists())
    return (format_of(File(path, layout.encoding, is_streamed=True), layout) if is_file else layout.format) in ANNOTATED


def _as_asked(tagger: Tagger, options: Options) -> Tagger:
    model = tagger.model
    scheme = options.scheme
    model.tags(scheme)  # refuses a scheme that the labels cannot have
    tokenizer = WHITESPACE if options.whitespace else model.tokenizer
    model = replace(model, tokenizer=tokenizer, read_as=scheme or model.read_as)
    return Tagger(replace(model, min_probability=_min_probability(model, options)))


def _min_probability(model: Model, options: Options) -> float | None:
    if options.min_probability is None:
        return None if model.tags() is None else model.min_probability
    check_probability(options.min_probability, "--min-probability")
    answers = Tagger(model).answers([])
    if "entities" not in answers.offers:
        raise answers.unsupported("--min-probability")
    if model.tags() is None:
        raise InputError("--min-probability is for entities, and the model's labels spell none; see --scheme")
    return options.min_probability


def _check(tagger: Tagger, options: Options) -> None:
    """Refuse what the model does not offer before waiting for any input."""
    check_labels([] if options.rival is None else [options.rival], tagger.labels)
    asked = {"--text": options.text, "--encoding": options.encoding, "--format": options.format not in (None, "npz")}
    refused = [name for name in tagger.kind.form.refused if asked[name]]
    if refused or options.top_k or options.explain:
        answers = tagger.answers([])
        if options.top_k and "top_k" not in answers.offers:
            refused.append("--top-k")
        if options.explain and "explain" not in answers.offers:
            refused.append("--explain")
        if refused:
            raise answers.unsupported(refused[0])
    # Even on no texts, these refuse a model that cannot read raw text.
    if options.sentences:
        tagger.split_sentences([])
    elif options.text:
        tagger.tokenize([])


def _rows(tagger: Tagger, path: Path | None, layout: Layout) -> Iterator[Part]:
    checked = "--text" in tagger.kind.form.refused  # grids and nodes cannot be mistaken for raw text
    try:
        for part in tagger.kind.form.parts(path, layout):
            if part.corpus.num_tokens and not checked:
                _check_placed(part, tagger)
                checked = True
            yield part
    except InputError as error:
        if checked or (path is not None and not path.is_file()):
            raise
        advice = _ATTRIBUTES if tagger.needs_attributes else "for raw text give --text, or see --format"
        raise InputError(f"{error}. The input was read as {layout.format}; {advice}") from None


def _has_strange_labels(corpus: Corpus, tagger: Tagger) -> bool:
    found = set(corpus.token_labels or ()) - {UNKNOWN}
    return bool(found) and found.isdisjoint(tagger.labels)


def _check_placed(part: Part, tagger: Tagger) -> None:
    """Columns are known by their number alone, which lines of raw text, or a file of other columns, may share."""
    corpus = part.corpus
    labels = corpus.token_labels
    if labels and _has_strange_labels(corpus, tagger):
        if corpus.attributes is not None and not any(corpus.attributes):
            raise InputError(f"{corpus.where(0)}: has words but no attributes")
        problem = f"{corpus.where(0)}: {labels[0]!r} is taken for a gold label, but the model has none like it"
        have_prefixes = any(parse_label(label)[0] for label in labels)
        repeat = len(corpus) > 1 and len(set(labels)) < len(labels)
        has_states = all(map(str.isdigit, tagger.labels))
        if part.sheet is not None and not part.sheet.has_header and not (have_prefixes or repeat or has_states):
            raise InputError(problem)
        notices.warning("%s", problem)
    elif labels is None and len(corpus.columns) > 1 and corpus.num_tokens > 10:
        *_, name = corpus.columns
        if set(tagger.labels).issuperset(corpus.columns[name]):
            notices.warning("%s: the last column is taken for the input %r, but holds labels", corpus.where(0), name)


def _raw_lines(tagger: Tagger, path: Path | None, layout: Layout, file_id: str | None) -> Iterator[Part]:
    for block in File(path, layout.encoding, is_streamed=not tagger.kind.form.is_whole).blocks():
        if block.text:
            texts = block.text.removesuffix("\n").split("\n")
            lines = range(block.first_line, block.first_line + len(texts))
            corpus = tagger.cut_texts(texts, block.source, partial(from_lines, lines=lines))
            yield Part(replace(corpus, origins=[Origin(block.source, file_id)] * len(corpus)) if file_id else corpus)


def _documents(tagger: Tagger, path: Path | None, layout: Layout, file_id: str | None) -> Iterator[Part]:
    """Raw documents, cut into sentences. A part has a limited number, unless the model reads across them."""
    for source, texts, ids in read_documents(path, layout, file_id):
        corpus = tagger.cut_texts(list(texts), source, from_documents)
        blank = [own for own, text in zip(ids, texts, strict=True) if not text.strip() and own is not None]
        if blank:
            notices.warning("%s: the document %r is empty, and has no output (%d in all)", source, blank[0], len(blank))
        is_whole = tagger.kind.form.is_whole or layout.keeps_documents
        step = max(len(corpus), 1) if is_whole else _SENTENCES_AT_ONCE
        for begin in range(0, len(corpus), step):
            yield Part(excerpts(corpus.take(np.arange(begin, min(begin + step, len(corpus)))), ids))
