"""The one way from a config and its data to a job. `Tagger.fit`, a run and each run of a sweep all take it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from jcrf import _config
from jcrf._errors import InputError, notices
from jcrf._schema import Config
from jcrf.data._internal import DOCUMENTS, SEQUENCES, Layout, Sentences, Sets, from_sentences, input_names, with_layers
from jcrf.fitted import Answers, Model
from jcrf.fitted._internal import Sketch
from jcrf.kinds import Fitted, Job, Kind
from jcrf.kinds._internal import Cache, check_optimizer_keys, kind_for, kind_of
from jcrf.tagger import _disjoint, _loading, _sets, _threshold
from jcrf.training._internal import Watchers


def job_for(kind: Kind, config: Config, sets: Sets, cache: Cache, watch: Callable[[], Watchers] = Watchers) -> Job:
    """The job of training this kind, after all that can be refused without its features."""
    _sets.check_overlaps(kind, config, sets.train)
    _sets.check_question_marks(config.data, sets.train)
    config = _with_defaults(kind, config, sets)
    if config.train.patience and "dev" not in sets.held_out:
        raise InputError("train.patience needs a dev set: give data.dev or data.split.dev")
    _threshold.check_threshold(config, sets)

    init = None if config.train.init is None else _loading.load(config.train.init)
    if init is not None:
        if kind.weights is not None and kind_of(init).weights is None:
            raise InputError(f"train.init: a model of the kind {init.kind} cannot be started from")
        _disjoint.check_unseen(init, config, sets)

    def dev_score(answers: Answers) -> float:
        dev = kind.form.scored(sets.held_out["dev"])
        sequences = _sets.scorable(dev, answers.model.states.labels, config.data.partial_labels)
        if not sequences:
            raise InputError(f"{dev.source}: early stopping needs a dev sequence with no partial label")
        return _sets.headline(_sets.score(dev, answers, sequences).summary())

    return Job(config, sets, kind.answers, init, cache, watch, dev_score if config.train.patience else None)


def _with_defaults(kind: Kind, config: Config, sets: Sets) -> Config:
    """The config with a value for each default that depends on its kind, its other keys or the data."""
    changes: dict[str, Any] = {"train.optimizer": kind.optimizer_for(config), "data.roles": dict(sets.layout.roles)}
    if config.train.toward_init is None:
        changes["train.toward_init"] = config.train.init is not None
    config = _config.updated(config, changes)
    return _config.updated(config, kind.defaults(config, sets))


def trained(kind: Kind, job: Job) -> tuple[Fitted, _threshold.Choice]:
    """The job's model, with its decoding; and how that was chosen."""
    fitted = kind.fit(job)
    if not isinstance(fitted, Fitted):
        raise InputError(f"the fit of {job.config.model.kind} must return what job.minimize or job.fitted does")
    labels = fitted.model.states.labels
    if len(labels) == 1:
        notices.warning("%s: its only label is %r, so there is nothing to learn", job.corpus.source, labels[0])
    choice = _threshold.decoding_for(kind, job, fitted.model)
    model = replace(fitted.model, min_probability=choice.decoding)
    if kind.weights is not None:  # only such a model can be a `train.init`
        inherited = job.init.trained_on if job.init else ()
        sketch = job.cache("sketch", job.corpus, lambda: Sketch.of(job.corpus, job.sets.share))
        model = replace(model, trained_on=(*inherited, sketch))
    return replace(fitted, model=model), choice


def fit_sentences(
    sentences: Sentences,
    labels: Iterable[Iterable[str]] | None,
    source: _config.Source,
    weights: Sequence[float] | None,
) -> Model:
    """As `Tagger.fit`."""
    config = _config.load(source)
    kind = kind_for(config)
    if config.sweep or kind.form not in (SEQUENCES, DOCUMENTS):
        raise InputError("Tagger.fit trains one model on sentences; for a sweep, grids or a network use jcrf.run")
    check_optimizer_keys([config])
    corpus = from_sentences(sentences, labels, config.data.columns and input_names(config.data.columns), weights)
    if labels is not None and corpus.token_labels:
        corpus = with_layers(corpus, [corpus.token_labels])
    if not corpus.num_tokens:
        raise InputError("there is nothing to train on: the sentences hold no tokens")
    layout = Layout("conll", (*corpus.columns, "label")) if corpus.columns and corpus.vectors is None else Layout()
    held_out = _sets.read_held_out(config.data.model_copy(update={"test": None}), kind.form, Sets(corpus, {}, layout))
    kind, config = _sets.settled_kind(config, corpus)
    sets = _sets.split_sets(Sets(corpus, held_out, layout), config)
    fitted, _ = trained(kind, job_for(kind, config, sets, Cache()))
    return fitted.model
