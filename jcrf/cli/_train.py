"""`jcrf run` and `jcrf train`: a run with its progress shown, and a few lines of results."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from jcrf import _config, _progress
from jcrf._errors import InputError
from jcrf.cli import _process
from jcrf.cli._terminal import say, show
from jcrf.data._internal import JsonObject

_PROGRESS_KEYS = ("epoch", "step", "objective", "batch_objective", "dev")


def train(
    source: _config.Source,
    overrides: list[str],
    out: Path,
    resume: bool,
    force: bool,
    cluster: _process.Cluster | None = None,
) -> None:
    """Carry out a run or a sweep. It exits with 130 if that was interrupted, and with 1 if some runs failed."""
    config = _config.load(source, _config.parse_overrides(overrides))
    if config.data.train is None and "data.train" not in config.sweep:
        raise InputError(f"{source}: needs data.train: the file to train on")
    with _process.never_collected():
        from jcrf.experiment import run

    with (
        _process.joined(cluster) as is_first,
        _process.sigterm_as_ctrl_c(),
        _process.trimming_heap(),
        _showing_steps() if is_first else nullcontext() as on_step,
    ):
        metrics = run(config, out, resume=resume, force=force, on_step=on_step).metrics
    if is_first:
        show((out / "summary.md").read_text(encoding="utf-8") if config.sweep else _results(metrics, out))
        for line in _scores(metrics.get("final", {})):
            show(f"the saved model, trained on all the folds, {line}\n")
    if metrics["stop_reason"] == "interrupted":
        say("interrupted; go on with --resume")
        sys.exit(130)
    if metrics.get("failed"):
        sys.exit(1)


@contextmanager
def _showing_steps() -> Iterator[Callable[[JsonObject], None]]:
    with _progress.showing("reading and compiling") as update:
        yield lambda record: update(_describe(record))


def _describe(record: JsonObject) -> str:
    """A line of the history, in short.

    >>> _describe({"run": "l2=1", "step": 3, "batch_objective": 0.5, "seconds": 1.2})
    'l2=1: step 3, batch objective 0.5'
    """
    figures = ", ".join(f"{key.replace('_', ' ')} {record[key]:.7g}" for key in _PROGRESS_KEYS if key in record)
    return f"{record['run']}: {figures}" if "run" in record else figures


def _results(metrics: JsonObject, out: Path) -> str:
    facts = [f"{metrics['active_weights']:,} active weights of {metrics['weights']:,}", f"{metrics['seconds']:.1f} s"]
    if metrics["objective"] is not None:
        facts.insert(0, f"objective {metrics['objective']:.2f} after {metrics['steps']} steps")
    lines = [f"{metrics['stop_reason']}: {', '.join(facts)}"]
    if "min_probability" in metrics:
        lines.append(
            f"the model tags the entities with a probability of {metrics['min_probability']:g} or more; "
            "for the best path, train with model.min_probability=none"
        )
    lines += _scores(metrics)
    second = metrics.get("second_label")
    if second:
        lines += [f"{second['name']}, {line}" for line in _scores(second)]
    return "\n".join([*lines, f"saved in {out}", ""])


def _scores(metrics: JsonObject) -> Iterator[str]:
    """A line for each held-out set, and for its baseline."""
    baseline = metrics.get("baseline", {})
    for name in ("dev", "test"):
        if metrics.get(name) is not None:
            yield f"{name}: {_percentages(metrics[name])}"
        if baseline.get(name) is not None:
            yield f"{name} baseline: {_percentages(baseline[name])}"


def _percentages(scores: JsonObject) -> str:
    keys = ["accuracy", "macro_f1"] if scores["f1"] is None else ["accuracy", "precision", "recall", "f1"]
    keys += [key for key in ("cross_validated_f1", "sequence_accuracy") if key in scores]
    return ", ".join(f"{key} {100 * scores[key]:.2f}" for key in keys)
