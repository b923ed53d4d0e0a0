"""The one way from a config and its data to a job. `Tagger.fit`, a run and each run of a sweep all take it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jcrf import _config
from jcrf._config import Config
from jcrf._errors import InputError
from jcrf.data._internal import DOCUMENTS, SEQUENCES, Layout, Sets, from_sentences, input_names
from jcrf.fitted import Answers, Model
from jcrf.fitted._internal import Sketch
from jcrf.kinds import Fitted, Job, Kind
from jcrf.kinds._internal import Reuse, kind_for
from jcrf.tagger import _disjoint, _loading, _sets, _threshold
from jcrf.training._internal import Watchers


def job_for(kind: Kind, config: Config, sets: Sets, reuse: Reuse, watch: Callable[[], Watchers] = Watchers) -> Job:
    if problem := _sets.overlaps_in(sets.train, config):
        raise InputError(problem)
    _sets.check_question_marks(config.data, sets.train)
    config = _config.updated(config, kind._defaults(config, sets) | {"data.roles": dict(sets.layout.roles)})
    if config.train.toward_init is None:
        config = _config.updated(config, {"train.toward_init": config.train.init is not None})
    if config.train.patience and "dev" not in sets.held_out:
        raise InputError("train.patience needs a dev set: give data.dev or data.split.dev")
    _threshold.check_threshold(config, sets)

    def dev_score(answers: Answers) -> float:
        dev = kind.form.scored(sets.held_out["dev"])
        if not (sequences := _sets.scorable(dev, answers.model.states.labels, config.data.partial_labels)):
            raise InputError(f"{dev.source}: early stopping needs a dev sequence with no partial label")
        return _sets.headline(_sets.score(dev, dev.split(answers.token_labels), sequences, answers.model).summary())

    earlier = None if config.train.init is None else _loading.load(config.train.init)
    if earlier is not None:
        _disjoint.check_unseen(earlier, config, sets)
    return Job(config, sets, kind._answers, earlier, reuse, watch, dev_score if config.train.patience else None)


def trained(kind: Kind, job: Job) -> tuple[Fitted, _threshold.Choice]:
    """The job's model, with its decoding; and how that was chosen."""
    fitted = kind._train(job)
    choice = _threshold.decoding_for(kind, job, fitted.model)
    model = replace(fitted.model, min_probability=choice.decoding)
    if kind._weights is not None:  # only such a model can be a `train.init`
        inherited = job.init.trained_on if job.init else ()
        sketch = job.cache("sketch", job.corpus, lambda: Sketch.of(job.corpus, job.sets.share))
        model = replace(model, trained_on=(*inherited, sketch))
    return replace(fitted, model=model), choice


def fit_sentences(sentences: Any, labels: Any, source: Any, weights: Any) -> Model:
    config = _config.load(source)
    kind = kind_for(config)
    if config.sweep or kind.form not in (SEQUENCES, DOCUMENTS):
        raise InputError("Tagger.fit trains one model on sentences; for a sweep, grids or a network use jcrf.run")
    corpus = from_sentences(sentences, labels, config.data.columns and input_names(config.data.columns), weights)
    if not corpus.num_tokens:
        raise InputError("there is nothing to train on: the sentences hold no tokens")
    layout = Layout("conll", (*corpus.columns, "label")) if corpus.columns and corpus.vectors is None else Layout()
    held_out = _sets.read_held_out(config.data.model_copy(update={"test": None}), kind.form, Sets(corpus, {}, layout))
    sets = _sets.split_sets(Sets(corpus, held_out, layout), config)
    fitted, _ = trained(kind, job_for(kind, config, sets, Reuse()))
    return fitted.model
