"""One run, of any kind of model: read, train, score and write."""

import platform
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from jcrf import _version
from jcrf._encoding import hashed
from jcrf._errors import InputError, notices
from jcrf._schema import Config
from jcrf._share import WHOLE
from jcrf.data._internal import Sets, columns, stacked_labels
from jcrf.experiment import _report
from jcrf.experiment._folder import Folder
from jcrf.experiment._identity import identity_of, inputs_of
from jcrf.experiment._scores import in_scheme_of, scores_of
from jcrf.experiment._sharing import read_share, share_for
from jcrf.fitted import Answers
from jcrf.kinds import Fitted, Job, Kind
from jcrf.kinds._internal import Cache, kind_for, kind_of
from jcrf.tagger import Tagger
from jcrf.tagger._internal import describe_sets, job_for, settled_kind, split_sets, trained, with_disjoint_files
from jcrf.training._internal import Checkpoints, Record, Watchers, changed_input

OnStep = Callable[[Record], None] | None


class Run(NamedTuple):
    """The result of `jcrf.run`.

    Attributes:
        model: A `Tagger`; or None, after a sweep that had no dev set to choose on.
        metrics: What `metrics.json` holds.
    """

    model: Any
    metrics: dict[str, Any]


def job_of(config: Config, cache: Cache, on_step: OnStep, show: Callable[[str], None]) -> tuple[Kind, Job]:
    """The kind to train and its job. `show` gets a description of the data, whenever that is read anew."""
    kind = kind_for(config)
    config = with_disjoint_files(config)
    data = config.data
    labelled = config.model.hidden_states is None
    share = share_for(kind, config)
    source = kind.form, labelled, share, data.model_dump(exclude={"split"})

    def read() -> Sets:
        sets = read_share(share, data, kind.form, labelled)
        show(describe_sets(sets))
        return sets

    whole = cache("read", source, read)
    kind, config = settled_kind(config, whole.train)
    split = source, data.split, config.seed if data.split.holds_out else None
    sets = cache("split", split, lambda: split_sets(whole, config))
    return kind, job_for(kind, config, sets, cache, partial(Watchers, on_step))


def prepare(config: Config, folder: Folder | None, cache: Cache, on_step: OnStep) -> Run | Callable[..., Run]:
    """The run, if it is to be resumed and has finished; or else what carries it out. This much changes no file."""
    began = time.perf_counter()
    kind, job = job_of(config, cache, on_step, partial(notices.info, "%s"))
    if folder is None:
        return partial(_carry_out, kind, job, None, {"fingerprint": None}, began)
    identity = identity_of(job, _digest(kind, job))
    inputs = inputs_of(job)
    finished = folder.finished() if folder.resume else None
    if finished:
        return _as_finished(folder, job, finished, hashed(identity), inputs)
    checkpoints = Checkpoints(folder.checkpoint, identity, job.config.train.checkpoint_every, inputs=inputs)
    history = checkpoints.load() if folder.resume else []

    def log(record: Record) -> None:
        if not history or record["step"] > history[-1]["step"]:
            folder.log(record)
        if on_step is not None:
            on_step(record)

    def watch() -> Watchers:
        folder.begin(job.config, history)
        return Watchers(log, None, checkpoints)

    job = replace(
        job, watch=watch, precondition=checkpoints.is_conditioned, sort_attributes=checkpoints.has_sorted_attributes
    )
    return partial(_carry_out, kind, job, folder, {"fingerprint": hashed(identity), "inputs": inputs}, began)


def _digest(kind: Kind, job: Job) -> str:
    values = kind.digest(job)
    return values if isinstance(values, str) else hashed(values)


def _as_finished(folder: Folder, job: Job, metrics: dict[str, Any], fingerprint: str, inputs: dict[str, str]) -> Run:
    if metrics.get("fingerprint") != fingerprint:
        raise _holds_another_run(folder, folder.difference(job.config))
    tagger = Tagger.load(folder.model)
    held_out = job.sets.held_out
    if "inputs" in metrics:  # the first release scored the labels as they were written
        held_out = {name: in_scheme_of(tagger.model, corpus) for name, corpus in held_out.items()}
    scores = scores_of(job.config, {name: tagger.answers(each) for name, each in held_out.items()}, None)
    for name in ("dev", "test"):
        if scores.get(name, {}).get("confusion") != metrics.get(name, {}).get("confusion") or (
            name in scores and scores[name]["f1"] not in (None, metrics[name]["f1"])
        ):
            raise InputError(
                f"{folder.path}: holds a finished run that was scored on another {name} set. To score its model on a "
                "file, pipe `jcrf tag FOLDER FILE` to `jcrf score --gold FILE`; to train again, use --force"
            )
    changed = changed_input(metrics.get("inputs", {}), inputs)
    if changed:
        raise _holds_another_run(folder, f"{changed} differs")
    folder.tidy()
    return Run(tagger, metrics)


def _holds_another_run(folder: Folder, difference: str) -> InputError:
    return InputError(
        f"{folder.path}: holds a finished run with other data or settings ({difference}); "
        "choose another folder, or overwrite it with --force"
    )


def _carry_out(
    kind: Kind, job: Job, folder: Folder | None, stamp: dict[str, object], began: float, doubts: Sequence[Any] = ()
) -> Run:
    """The metrics get the `stamp` by which `--resume` knows the run, and any `doubts`: the training labels that
    earlier runs on folds found doubtful.
    """
    config = job.config
    fitted, choice = trained(kind, job)
    held_out = {name: in_scheme_of(fitted.model, corpus) for name, corpus in job.sets.held_out.items()}
    tagger = Tagger(fitted.model)
    history = fitted.result.history
    if folder is not None and folder.writes:
        folder.begin(config, history)
        tagger.save(folder.model)
    answers = {name: tagger.answers(corpus) for name, corpus in held_out.items()}
    baseline = None
    if fitted.baseline is not None:
        baseline = {name: kind.answer(fitted.baseline, corpus) for name, corpus in held_out.items()}
    scores = scores_of(config, answers, baseline)
    if choice.cross_validated_f1 is not None:
        scores["dev"]["cross_validated_f1"] = choice.cross_validated_f1
    metrics = {**_facts(fitted, began), **scores, **stamp}
    partial_labels = config.data.partial_labels
    if config.data.split.folds and config.report and folder is not None:
        doubts = _report.doubtful_labels(answers["dev"], partial_labels)
    metrics |= {"doubtful_labels": list(doubts)} if doubts else {}
    if folder is not None:
        shown = answers.get("test") or answers.get("dev")
        if shown:
            folder.write("predictions.txt", _predictions(shown))
        if config.report and folder.writes:
            source = config.data.train if isinstance(config.data.train, str) else job.corpus.source
            train = job.corpus if job.sets.share == WHOLE else None
            page = _report.render(source, metrics, history, fitted.model, shown, partial_labels, train)
            folder.write("report.html", page)
        folder.finish(metrics)
    return Run(tagger, metrics)


def _facts(fitted: Fitted, began: float) -> dict[str, Any]:
    result = fitted.result
    scored = [record for record in result.history if "dev" in record]
    threshold = fitted.model.min_probability
    return {
        "objective": result.objective if np.isfinite(result.objective) else None,
        "weights": result.num_weights,
        **fitted.sizes,
        "labels": len(fitted.model.states.labels),
        "steps": result.steps,
        **({"best_step": max(scored, key=lambda record: record["dev"])["step"]} if scored else {}),
        **({} if threshold is None else {"min_probability": threshold}),
        "stop_reason": result.stop_reason,
        "seconds": round(time.perf_counter() - began, 3),
        "versions": {
            "python": platform.python_version(),
            "jcrf": _version.__version__,
            **{module.__name__: module.__version__ for module in (jax, optax, np)},
        },
        "device": jax.devices()[0].device_kind,
        "processes": jax.process_count(),
    }


def _predictions(answers: Answers) -> str:
    """The gold and the predicted label come last, for `jcrf score`."""
    corpus = answers.corpus
    first = kind_of(answers.model).form.identifying(corpus)
    second = {} if answers.second is None else {"": answers.second.token_labels}
    return columns(replace(corpus, columns={**first, **second}), [stacked_labels(answers.predicted)])
