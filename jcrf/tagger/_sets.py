"""The train, dev and test sets of a config, and scores on them."""

from collections.abc import Sequence

from jcrf import metrics
from jcrf._config import Config, Data
from jcrf._errors import InputError
from jcrf.data import Corpus
from jcrf.data._internal import WHITESPACE, Form, Layout, Sets
from jcrf.kinds import Model
from jcrf.kinds._internal import alternatives
from jcrf.tagger._split import split_corpus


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
    paths, train = {"dev": data.dev, "test": data.test}, sets.train
    held_out = {name: form.read(path, _layout(data), labelled, sets.layout)[0] for name, path in paths.items() if path}
    for corpus in held_out.values():
        if list(corpus.columns) != list(train.columns):
            ours, theirs = (", ".join(each.columns) or "none" for each in (corpus, train))
            raise InputError(f"{corpus.where(0)}: has the input columns {ours}, but {train.source} has {theirs}")
    return held_out


def split_sets(sets: Sets, config: Config) -> Sets:
    """Hold out from the training set what `data.split` asks for."""
    if not config.data.split.holds_out:
        return sets
    parts = split_corpus(sets.train, config.data.split, config.seed)
    train = parts.pop("train")
    return Sets(train, dict(sorted((sets.held_out | parts).items())), sets.layout)


def scorable(corpus: Corpus, known: Sequence[str], partial: bool) -> list[int]:
    """The sequences with no partial label."""
    written = {*(corpus.token_labels or ()), *known}
    vague = {label for label in written - set(known) if partial and alternatives(label, written) is not None}
    return [i for i, labels in enumerate(corpus.labels) if not vague or vague.isdisjoint(labels)]


def score(corpus: Corpus, predicted: list[list[str]], sequences: list[int], model: Model) -> metrics.Scores:
    """The model says whether labels spell entities, however few of them the sequences hold."""
    gold, scheme = corpus.labels, model._scheme or model.states.scheme
    sides = [gold[i] for i in sequences], [predicted[i] for i in sequences]
    return metrics.score(*sides, scheme=scheme, _label_names=model.states.labels)


def headline(summary: dict[str, float | None]) -> float:
    """The one score by which models are compared: entity F1, or else accuracy."""
    return summary["f1"] if summary["f1"] is not None else summary["accuracy"] or 0.0
