"""`jcrf tag`: a block of the input at a time, so memory is bounded and a pipe gets its answers at once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jcrf._errors import InputError, notices
from jcrf.cli import _inspect, _options
from jcrf.cli._terminal import show, show_records
from jcrf.data import Corpus
from jcrf.data._internal import (
    DEFAULT_ENCODING,
    GRIDS,
    NODES,
    OUTPUT_FORMATS,
    UNKNOWN,
    WHITESPACE,
    Block,
    Excerpts,
    Layout,
    Tagged,
    excerpts,
    field_for,
    flatten,
    from_documents,
    from_lines,
    locate,
    read_pieces,
    read_text,
    settled,
    source_name,
    written,
)
from jcrf.kinds import Answers, Model
from jcrf.kinds._internal import check_labels, check_probability, texts_and_offsets, words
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


def tag(model: Path, path: Path | None, options: Options) -> None:
    output = _options.output_format(options.output_format, OUTPUT_FORMATS)
    if output not in (None, "jsonl") and (options.jsonl or options.explain):
        raise InputError(f"--{'jsonl' if options.jsonl else 'explain'} does not go with --output-format {output}")
    if options.explain and not (options.jsonl or output) and (options.marginals or options.top_k):
        raise InputError("--explain prints no columns; add --jsonl to have it beside --marginals or --top-k")
    tagger, layout, blocks = opened(model, path, options)
    form, field, before = tagger._kind._form, field_for(tagger._model._layout, tagger.labels), 0
    for block, corpus in blocks:
        answers = tagger.answers(corpus)
        records = partial(_RECORDS.get(form, sequence_records), answers, options)
        if output:
            read_as = Layout("conll") if options.text else settled(layout, source_name(path and locate(path)))
            show(
                written(Tagged(block, corpus, read_as, _all_columns(answers, options), records, field, before), output)
            )
            before += int((corpus.lengths > 0).sum())
        elif options.jsonl:
            show_records(records())
        elif options.explain:
            for tokens, labels, found in _explained(answers, options.rival):
                show(_inspect.explanations(tokens, labels, found))
        else:
            show(form.annotated(block, corpus, layout, _all_columns(answers, options)))


def opened(
    model: Path, path: Path | None, options: Options
) -> tuple[Tagger, Layout, Iterator[tuple[Block | None, Corpus]]]:
    """The tagger, and its input, which is read only as the blocks are asked for."""
    tagger, path = _as_asked(Tagger.load(model), options), path and locate(path)
    _check(tagger, options)
    like_training = path is not None and not options.text  # typed text is not
    layout = tagger._kind._form.layout_of(path, options.format, tagger._model._layout, tagger.vocabulary.columns)
    layout = layout._replace(encoding=options.encoding or (layout.encoding if like_training else DEFAULT_ENCODING))
    layout = layout._replace(cut_by=tagger._model._tokenizer)
    read = _document if options.sentences else _raw_lines if options.text else _rows
    return tagger, layout, read(tagger, path, layout)


def _as_asked(tagger: Tagger, options: Options) -> Tagger:
    model, scheme = tagger._model, _options.scheme(options.scheme)
    model._tags(scheme)
    tokenizer = WHITESPACE if options.whitespace else model._tokenizer
    model = replace(model, _tokenizer=tokenizer, _scheme=scheme or model._scheme)
    return Tagger(replace(model, _min_probability=_min_probability(model, options)))


def _min_probability(model: Model, options: Options) -> float | None:
    if options.min_probability is None:
        return None if model._tags() is None else model._min_probability
    check_probability(options.min_probability, "--min-probability")
    if "entities" not in (answers := Tagger(model).answers([]))._offers:
        raise answers._lacks("--min-probability")
    if model._tags() is None:
        raise InputError("--min-probability is for entities, and the model's labels spell none; see --scheme")
    return options.min_probability


def _check(tagger: Tagger, options: Options) -> None:
    """Refuse what the model does not offer before waiting for any input."""
    check_labels([] if options.rival is None else [options.rival], tagger.labels)
    asked = {"--text": options.text, "--encoding": options.encoding, "--format": options.format not in (None, "npz")}
    refused = [name for name in tagger._kind._form.refused if asked[name]]
    if refused or options.top_k or options.explain:
        answers = tagger.answers([])
        refused += ["--top-k"] * bool(options.top_k and "top_k" not in answers._offers)
        refused += ["--explain"] * (options.explain and "explain" not in answers._offers)
        if refused:
            raise answers._lacks(refused[0])
    if options.text:
        (tagger.split_sentences if options.sentences else tagger.tokenize)([])


def _rows(tagger: Tagger, path: Path | None, layout: Layout) -> Iterator[tuple[Block | None, Corpus]]:
    checked = "--text" in tagger._kind._form.refused
    try:
        for block, corpus in tagger._kind._form.parts(path, layout):
            if corpus.num_tokens and not checked:
                checked = True
                if corpus.attributes is not None and not any(corpus.attributes) and _has_strange_labels(corpus, tagger):
                    raise InputError(f"{corpus.where(0)}: has words but no attributes; {_ATTRIBUTES}")
                _note_misplaced(corpus, tagger)
            yield block, corpus
    except InputError as error:
        if checked or (path is not None and not path.is_file()):
            raise
        advice = _ATTRIBUTES if tagger._needs_attributes else "see --text and --format"
        raise InputError(f"{error}. The input was read as {layout.format}; {advice}") from None


def _has_strange_labels(corpus: Corpus, tagger: Tagger) -> bool:
    found = set(corpus.token_labels or ()) - {UNKNOWN}
    return bool(found) and found.isdisjoint(tagger.labels)


def _note_misplaced(corpus: Corpus, tagger: Tagger) -> None:
    """Columns are known by their number alone, which a file of other columns may share."""
    name, last = list(corpus.columns.items())[-1] if len(corpus.columns) > 1 else ("", [])
    if corpus.token_labels and _has_strange_labels(corpus, tagger):
        advice = _ATTRIBUTES if tagger._needs_attributes else "for raw text, give --text"
        message = "%s: %r is taken for a gold label, and is not tagged; %s"
        notices.warning(message, corpus.where(0), corpus.token_labels[0], advice)
    elif corpus.token_labels is None and len(last) > 10 and set(tagger.labels).issuperset(last):
        notices.warning("%s: the last column is taken for the input %r, but holds labels", corpus.where(0), name)


def _raw_lines(tagger: Tagger, path: Path | None, layout: Layout) -> Iterator[tuple[Block | None, Corpus]]:
    is_whole = tagger._kind._form.is_whole
    pieces = (
        [Block(read_text(path, layout.encoding), source_name(path))] if is_whole else read_pieces(path, layout.encoding)
    )
    for piece in pieces:
        if piece.text:
            texts = piece.text.removesuffix("\n").split("\n")
            lines = range(piece.first_line, piece.first_line + len(texts))
            yield None, tagger._tokenize(texts, piece.source, partial(from_lines, lines=lines))


def _document(tagger: Tagger, path: Path | None, layout: Layout) -> Iterator[tuple[Block | None, Corpus]]:
    """The whole input is one, and is tagged some sentences at a time."""
    text = "".join(piece.text for piece in read_pieces(path, layout.encoding, as_written=True))
    corpus = tagger._tokenize([text], source_name(path), from_documents)
    step = max(len(corpus), 1) if tagger._kind._form.is_whole else _SENTENCES_AT_ONCE
    for begin in range(0, len(corpus), step):
        yield None, excerpts(corpus.take(np.arange(begin, min(begin + step, len(corpus)))))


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
        extra["probability"] = [f"{probability:.6f}" for probability in answers._token_confidence.tolist()]
    return extra | {"prediction": answers._token_labels}


def _with_probability(labels: list[str], probability: float) -> Iterable[str]:
    return map({label: f"{label}/{probability:.4g}" for label in set(labels)}.__getitem__, labels)


def sequence_records(answers: Answers, options: Options) -> list[dict[str, Any]]:
    """An object for each sequence."""
    corpus = answers._corpus
    fields: dict[str, Sequence[Any]] = {
        "text": texts_and_offsets(corpus)[0],
        "tokens": corpus.split(words(corpus)),
        "labels": answers.labels(),
    }
    if answers._model._tags() is not None and "entities" in answers._offers:
        fields["entities"] = [[entity._asdict() for entity in found] for found in answers.entities()]
    if isinstance(corpus, Excerpts):
        fields["start"] = corpus.places
        fields["end"] = [place + len(text) for place, text in zip(corpus.places, fields["text"], strict=True)]
        for place, found in zip(corpus.places, fields.get("entities", ()), strict=False):
            for entity in found:
                entity.update(start=place + entity["start"], end=place + entity["end"])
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
    return _by_row({"id": answers._corpus.ids, "label": answers._token_labels, **marginals})


def _grid_records(answers: Any, options: Options) -> list[dict[str, Any]]:
    grids, labels = answers._corpus, answers._model.states.labels
    fields = {"labels": [cells.tolist() for cells in grids.fold(answers._token_labels)]}
    if options.marginals:
        tables = [table.transpose(2, 0, 1).tolist() for table in grids.fold(answers._table)]
        fields["marginals"] = [dict(zip(labels, table, strict=True)) for table in tables]
    return _by_row(fields)


_RECORDS: dict[Any, Any] = {NODES: _node_records, GRIDS: _grid_records}


def _by_row(fields: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]


def _explained(
    answers: Answers, rival: str | None
) -> Iterator[tuple[Sequence[str], list[str], Iterable[Explanation | None]]]:
    """Each sequence's tokens and labels, and for each token an explanation, unless it can have no rival."""
    corpus = answers._corpus
    for i, (tokens, labels) in enumerate(zip(corpus.split(words(corpus)), answers.labels(), strict=True)):
        if len(tokens) > MAX_EXPLAINED:
            raise InputError(
                f"{corpus.where(corpus.starts[i])}: the sequence is past the limit of {MAX_EXPLAINED:,} tokens for "
                "--explain; separate the sentences"
            )
        yield tokens, labels, answers._explain(i, range(len(tokens)), rival)


def _explanation(found: Explanation) -> dict[str, Any]:
    contributions = [part._asdict() for part in found.contributions]
    return {"rival": found.rival, "margin": found.margin, "contributions": contributions}
