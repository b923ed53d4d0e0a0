"""`jcrf tag`: a block of the input at a time, so memory is bounded and a pipe gets its answers at once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jcrf._errors import InputError, notices
from jcrf.cli import _inspect
from jcrf.cli._terminal import show, show_records
from jcrf.data import Corpus
from jcrf.data._internal import (
    ANNOTATED,
    DEFAULT_ENCODING,
    GRIDS,
    NODES,
    UNKNOWN,
    WHITESPACE,
    File,
    Layout,
    Origin,
    Part,
    Tagged,
    excerpts,
    expanded,
    field_for,
    flatten,
    format_of,
    from_documents,
    from_lines,
    locate,
    read_documents,
    stacked_labels,
)
from jcrf.fitted import Answers, Model, check_labels, words
from jcrf.fitted._internal import check_probability, texts_and_offsets
from jcrf.kinds._internal import kind_of
from jcrf.schemes._internal import parse_label
from jcrf.tagger import Explanation, Tagger

MAX_EXPLAINED = 10_000
"""The most tokens in a sequence that is explained."""
_SENTENCES_AT_ONCE = 2000
_ATTRIBUTES = "the model needs attributes, not words: a line is a label, which may be empty, then a tab before each one"


class Options(NamedTuple):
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


def tag(model: Path, files: Sequence[Path], options: Options) -> None:
    output = options.output_format
    if output not in (None, "jsonl") and (options.jsonl or options.explain):
        raise InputError(f"--{'jsonl' if options.jsonl else 'explain'} does not go with --output-format {output}")
    if options.explain and not (options.jsonl or output) and (options.marginals or options.top_k):
        raise InputError("--explain prints no columns; add --jsonl to have it beside --marginals or --top-k")
    tagger = opened(model, options)
    form = tagger.kind.form
    field = field_for(tagger.model.layout, tagger.labels)
    num_written = 0
    last_layout = None
    text = ""
    for layout, part in parts(tagger, files, options):
        answers = tagger.answers(part.corpus)
        records = partial(_RECORDS.get(form, sequence_records), answers, options)
        if options.jsonl and not output:
            show_records(records())
        elif options.explain and not output:
            for tokens, labels, found in _explained(answers, options.rival):
                show(_inspect.explanations(tokens, labels, found))
        else:
            if layout is not last_layout and _would_run_on(text, part, output):
                show("\n")
            last_layout = layout
            columns = _all_columns(answers, options)
            text = form.written(Tagged(part, layout, columns, records, field, num_written, output))
            show(text)
            num_written += int(np.count_nonzero(part.corpus.lengths))


def _would_run_on(text: str, part: Part, output: str | None) -> bool:
    """Whether the first sentence of a file would join the last of the one before, which ended in this text."""
    own = None if part.sheet is None else part.sheet.format
    needs_blank_line = own in ("conll", "conllu", "crfsuite") and output in (None, "same", own)
    return needs_blank_line and bool(text.strip()) and not text.endswith("\n\n")


def opened(model: Path, options: Options) -> Tagger:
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
        is_like_training = path is not None and not options.text  # typed text is not
        encoding = options.encoding or (layout.encoding if is_like_training else DEFAULT_ENCODING)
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
    model.tags(scheme)
    tokenizer = WHITESPACE if options.whitespace else model.tokenizer
    model = replace(model, tokenizer=tokenizer, read_as=scheme or model.read_as)
    return Tagger(replace(model, min_probability=_min_probability(model, options)))


def _min_probability(model: Model, options: Options) -> float | None:
    if options.min_probability is None:
        return None if model.tags() is None else model.min_probability
    check_probability(options.min_probability, "--min-probability")
    if "entities" not in (answers := Tagger(model).answers([])).offers:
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
        refused += ["--top-k"] * bool(options.top_k and "top_k" not in answers.offers)
        refused += ["--explain"] * (options.explain and "explain" not in answers.offers)
        if refused:
            raise answers.unsupported(refused[0])
    if options.text:
        (tagger.split_sentences if options.sentences else tagger.tokenize)([])


def _rows(tagger: Tagger, path: Path | None, layout: Layout) -> Iterator[Part]:
    checked = "--text" in tagger.kind.form.refused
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
    name, last = list(corpus.columns.items())[-1] if len(corpus.columns) > 1 else ("", [])
    if labels and _has_strange_labels(corpus, tagger):
        if corpus.attributes is not None and not any(corpus.attributes):
            raise InputError(f"{corpus.where(0)}: has words but no attributes")
        problem = f"{corpus.where(0)}: {labels[0]!r} is taken for a gold label, but the model has none like it"
        are_labels = any(parse_label(label)[0] for label in labels) or (
            len(corpus) > 1 and len(set(labels)) < len(labels)
        )
        has_states = all(map(str.isdigit, tagger.labels))
        if part.sheet is not None and not part.sheet.has_header and not are_labels and not has_states:
            raise InputError(problem)
        notices.warning("%s", problem)
    elif labels is None and len(last) > 10 and set(tagger.labels).issuperset(last):
        notices.warning("%s: the last column is taken for the input %r, but holds labels", corpus.where(0), name)


def _raw_lines(tagger: Tagger, path: Path | None, layout: Layout, file_id: str | None) -> Iterator[Part]:
    for block in File(path, layout.encoding, is_streamed=not tagger.kind.form.is_whole).blocks():
        if block.text:
            texts = block.text.removesuffix("\n").split("\n")
            lines = range(block.first_line, block.first_line + len(texts))
            corpus = tagger.cut_texts(texts, block.source, partial(from_lines, lines=lines))
            yield Part(replace(corpus, origins=[Origin(block.source, file_id)] * len(corpus)) if file_id else corpus)


def _documents(tagger: Tagger, path: Path | None, layout: Layout, file_id: str | None) -> Iterator[Part]:
    """They are tagged some sentences at a time."""
    for source, texts, ids in read_documents(path, layout, file_id):
        corpus = tagger.cut_texts(list(texts), source, from_documents)
        is_whole = tagger.kind.form.is_whole or layout.keeps_documents
        step = max(len(corpus), 1) if is_whole else _SENTENCES_AT_ONCE
        for begin in range(0, len(corpus), step):
            yield Part(excerpts(corpus.take(np.arange(begin, min(begin + step, len(corpus)))), ids))


def _all_columns(answers: Answers, options: Options) -> dict[str, Sequence[str]]:
    second = _columns(answers.second, options) if answers.second else {}
    return {f"second_{name}": column for name, column in second.items()} | _columns(answers, options)


def _columns(answers: Answers, options: Options) -> dict[str, Sequence[str]]:
    """The columns to add, by their headings. The prediction is last."""
    extra: dict[str, Sequence[str]] = {}
    if options.top_k:
        candidates = answers.top_k(options.top_k)
        for rank in range(options.top_k):
            extra[f"rank{rank + 1}"] = flatten(
                _with_probability(*found[rank]) if rank < len(found) else ["_"] * len(found[0].labels)
                for found in candidates
            )
    if options.marginals:
        extra["probability"] = [f"{probability:.6f}" for probability in answers.token_confidence.tolist()]
    return extra | {"prediction": stacked_labels(answers.predicted)}


def _with_probability(labels: list[str], probability: float) -> Iterable[str]:
    return map({label: f"{label}/{probability:.4g}" for label in set(labels)}.__getitem__, labels)


def sequence_records(answers: Answers, options: Options) -> list[dict[str, Any]]:
    """An object for each sequence."""
    corpus = answers.corpus
    fields: dict[str, Sequence[Any]] = {
        "text": texts_and_offsets(corpus)[0],
        "tokens": corpus.split(words(corpus)),
        "labels": answers.labels(),
    }
    if answers.model.tags() is not None and "entities" in answers.offers:
        fields["entities"] = [[entity._asdict() for entity in found] for found in answers.entities()]
    if kind_of(answers.model).nests:
        fields["prediction"] = corpus.split(stacked_labels(answers.predicted))
    origins = corpus.origins or ()
    if any(origin.id is not None for origin in origins):
        fields = {"id": [origin.id for origin in origins], **fields}
    starts = [origin.start for origin in origins if origin.start is not None]
    if starts and len(starts) == len(corpus):
        fields["start"] = starts
        fields["end"] = [start + len(text) for start, text in zip(starts, fields["text"], strict=True)]
        for start, found in zip(starts, fields.get("entities", ()), strict=False):
            for entity in found:
                entity.update(start=start + entity["start"], end=start + entity["end"])
    if options.marginals:
        fields["marginals"] = answers.marginals()
    if options.top_k:
        fields["top_k"] = [[each._asdict() for each in found] for found in answers.top_k(options.top_k)]
    if options.explain:
        explained = _explained(answers, options.rival)
        fields["explanations"] = [[each and _explanation(each) for each in found] for _, _, found in explained]
    if answers.second:
        second = sequence_records(answers.second, options)
        fields["second_label"] = [{key: each[key] for key in each if key not in ("text", "tokens")} for each in second]
    return _by_row(fields)


def _node_records(answers: Any, options: Options) -> list[dict[str, Any]]:
    marginals = {"marginals": flatten(answers.marginals())} if options.marginals else {}
    return _by_row({"id": answers.corpus.ids, "label": answers.token_labels, **marginals})


def _grid_records(answers: Any, options: Options) -> list[dict[str, Any]]:
    grids, labels = answers.corpus, answers.model.states.labels
    fields = {"labels": [cells.tolist() for cells in grids.fold(answers.token_labels)]}
    if options.marginals:
        tables = [table.transpose(2, 0, 1).tolist() for table in grids.fold(answers.label_marginals)]
        fields["marginals"] = [dict(zip(labels, table, strict=True)) for table in tables]
    return _by_row(fields)


_RECORDS: dict[Any, Any] = {NODES: _node_records, GRIDS: _grid_records}


def _by_row(fields: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]


def _explained(
    answers: Answers, rival: str | None
) -> Iterator[tuple[Sequence[str], list[str], Iterable[Explanation | None]]]:
    """Each sequence's tokens and labels, and for each token an explanation, unless it can have no rival."""
    corpus = answers.corpus
    for i, (tokens, labels) in enumerate(zip(corpus.split(words(corpus)), answers.labels(), strict=True)):
        if len(tokens) > MAX_EXPLAINED:
            raise InputError(
                f"{corpus.where(corpus.starts[i])}: the sequence is past the limit of {MAX_EXPLAINED:,} tokens for "
                "--explain; separate the sentences"
            )
        yield tokens, labels, answers.explain(i, range(len(tokens)), rival)


def _explanation(found: Explanation) -> dict[str, Any]:
    contributions = [part._asdict() for part in found.contributions]
    return {"rival": found.rival, "margin": found.margin, "contributions": contributions}
