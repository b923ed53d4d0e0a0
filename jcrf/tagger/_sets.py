"""The train, dev and test sets of a config, and scores on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from jcrf import _config, metrics
from jcrf._encoding import alternatives
from jcrf._errors import ConfigError, InputError
from jcrf._schema import Config, Data
from jcrf.data import Corpus
from jcrf.data._internal import UNKNOWN, WHITESPACE, Form, Layout, Precedent, Sets, counts, refusal, setting, summary
from jcrf.fitted import Answers
from jcrf.kinds import Kind
from jcrf.kinds._internal import FOR_OVERLAPS, kind_for
from jcrf.schemes._internal import has_entities
from jcrf.tagger._split import split_corpus

T = TypeVar("T")
_OUTERMOST = f"To learn the outermost spans, and be scored on all, set {setting('overlaps', 'longest')}"


def read_sets(data: Data, form: Form, labelled: bool = True) -> Sets:
    """Unless they must be `labelled`, the sets' labels are all unknown."""
    if data.train is None:
        raise InputError("the config needs data.train: the file to train on")
    train, layout = form.read(data.train, _layout(data), labelled)
    return Sets(train, read_held_out(data, form, Sets(train, {}, layout), labelled), layout)


def _layout(data: Data) -> Layout:
    given = {key: getattr(data, key) for key in Layout._fields if hasattr(data, key)}
    return Layout.of(**given, cut_by=WHITESPACE if data.tokenizer == "whitespace" else None)


def read_held_out(data: Data, form: Form, sets: Sets, labelled: bool = True) -> dict[str, Corpus]:
    train = sets.train
    precedent = Precedent(train.source, sets.layout)
    held_out = {}
    for name, files in {"dev": data.dev, "test": data.test}.items():
        if files:
            corpus, _ = form.read(files, _layout(data), labelled, precedent)
            if set(corpus.columns) != set(train.columns):
                ours, theirs = (", ".join(each.columns) or "none" for each in (corpus, train))
                raise InputError(f"{corpus.where(0)}: has the input columns {ours}, but {train.source} has {theirs}")
            held_out[name] = replace(corpus, columns={column: corpus.columns[column] for column in train.columns})
    return held_out


def describe_sets(sets: Sets) -> str:
    """What was read, in a few lines."""
    held_out = [f"{name}: {corpus.source}: {counts(corpus)}" for name, corpus in sets.held_out.items()]
    return "\n".join([summary("train", sets.train, sets.layout), *held_out])


def split_sets(sets: Sets, config: Config) -> Sets:
    """Hold out from the training set what `data.split` asks for. What is held out keeps all its spans."""
    if config.data.split.holds_out:
        parts = split_corpus(sets.train, config.data.split, config.seed)
        train = parts.pop("train")
        sets = Sets(train, dict(sorted((sets.held_out | parts).items())), sets.layout)
    if config.data.overlaps == "longest":
        sets = sets._replace(train=replace(sets.train, inner_spans=None))
    return sets


def settled_kind(config: Config, train: Corpus) -> tuple[Kind, Config]:
    """The kind to train, and its config. One that names no kind gets that for overlapping spans, if there are any."""
    overlap = None if "kind" in config.model.model_fields_set else _first_overlap(train, config)
    if overlap is None:
        return kind_for(config), config
    try:
        changed = _config.updated(config, {"model.kind": FOR_OVERLAPS})
        return kind_for(changed), changed
    except ConfigError as error:
        message = f"{overlap}, so the kind is {FOR_OVERLAPS}, which takes no {error.key}. {_OUTERMOST}"
        raise InputError(message) from None


def check_overlaps(kind: Kind, config: Config, train: Corpus) -> None:
    """Refuse spans that the kind cannot learn."""
    overlap = None if kind.nests else _first_overlap(train, config)
    if overlap is not None:
        raise InputError(
            f"{overlap}, and the kind {config.model.kind} gives a token one label. To learn all the spans, set "
            f"model.kind={FOR_OVERLAPS}. {_OUTERMOST}"
        )


def _first_overlap(train: Corpus, config: Config) -> str | None:
    inner = [(i, span) for i, spans in enumerate(train.inner_spans or ()) for span in spans]
    if not inner or config.data.overlaps == "longest":
        return None
    sequence, span = inner[0]
    more = f" (one of {len(inner):,} that do)" if len(inner) > 1 else ""
    return f"{train.where(train.starts[sequence] + span.begin)}: a span of the type {span.type} overlaps another{more}"


def check_question_marks(data: Data, train: Corpus) -> None:
    """Where other labels are punctuation too, `?` may be one of them, and not an unknown label."""
    labels = set(train.token_labels or ())
    if not data.checks or "partial_labels" in data.model_fields_set or UNKNOWN not in labels:
        return
    marks = sorted(label for label in labels - {UNKNOWN} if label[0] in ".,!;:\u3002\uff0c" and not label[1:].isalnum())
    if marks and not has_entities(labels):
        readings = {"as a label": setting("partial_labels", False), "as unknown": setting("partial_labels", True)}
        where = train.where(list(train.token_labels or ()).index(UNKNOWN))
        raise refusal(f"{where}: {UNKNOWN} means an unknown label, but beside {marks[0]!r} it may be a label", readings)


def scorable(corpus: Corpus, known: Sequence[str], partial: bool) -> list[int]:
    """The sequences with no partial label."""
    written = {*(corpus.token_labels or ()), *known}
    vague = {label for label in written - set(known) if partial and alternatives(label, written) is not None}
    return [i for i, labels in enumerate(corpus.labels) if not vague or vague.isdisjoint(labels)]


def score(corpus: Corpus, answers: Answers, sequences: list[int]) -> metrics.Scores:
    """The model says whether labels spell entities, however few of them the sequences hold."""
    model = answers.model

    def chosen(rows: Sequence[T] | None) -> list[T]:
        return [rows[i] for i in sequences] if rows else []

    return metrics.score(
        chosen(corpus.labels),
        chosen(corpus.split(answers.token_labels)),
        scheme=model.read_as or model.states.scheme,
        label_names=model.states.labels,
        inner_spans=(chosen(corpus.inner_spans), chosen(answers.inner_spans)),
    )


def headline(summary: dict[str, float | None]) -> float:
    """The one score by which models are compared: entity F1, or else accuracy."""
    return summary["f1"] if summary["f1"] is not None else summary["accuracy"] or 0.0
