"""`jcrf.run`: one run, or a grid of them with a summary."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from itertools import product
from math import prod
from pathlib import Path
from statistics import fmean, median_high
from typing import Any

import jax

from jcrf import _config
from jcrf._errors import InputError, notices
from jcrf._schema import Config
from jcrf._share import WHOLE
from jcrf.experiment import _summary
from jcrf.experiment._folder import FINAL, Folder
from jcrf.experiment._run import OnStep, Run, prepare
from jcrf.experiment._sharing import share_for
from jcrf.kinds._internal import Cache, check_optimizer_keys, kind_for
from jcrf.tagger import Tagger

MAX_RUNS = 10_000


def run(
    config: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    force: bool = False,
    on_step: Callable[[dict[str, Any]], None] | None = None,
) -> Run:
    """Train and evaluate as a config says.

    Args:
        config: A YAML file, or the same as a mapping.
        out: The folder for the model, metrics, history, predictions and report. With none, nothing is written.
        overrides: Values for dotted keys, such as `{"train.l2": 0.5}`.
        resume: Go on from the folder's checkpoint.
        force: Overwrite a run that is in the folder.
        on_step: Called with each line of the history.

    For a sweep, the model is that of the best setting by dev score, and the metrics hold the summary. After
    cross-validation it is trained again, on all the folds.
    """
    checked = _config.load(config, overrides)
    if out is None and resume:
        raise InputError("resuming needs the folder of the run")
    folder = None if out is None else Folder(Path(out), resume, force)
    if folder is None or not folder.is_resuming:  # a run of an earlier release may have keys that had no effect
        check_optimizer_keys([each for _, each in grid(checked)] if checked.sweep else [checked])
    if folder is None:
        return _sweep(checked, None, on_step) if checked.sweep else _run(checked, None, Cache(), on_step)
    with folder.held():
        folder.check_same_sweep(checked)
        if checked.sweep:
            return _sweep(checked, folder, on_step)
        return _run(folder.as_begun(checked), folder, Cache(), on_step)


def _run(config: Config, folder: Folder | None, cache: Cache, on_step: OnStep, doubts: Sequence[Any] = ()) -> Run:
    return found if isinstance(found := prepare(config, folder, cache, on_step), Run) else found(doubts)


def grid(config: Config) -> list[tuple[dict[str, Any], Config]]:
    """Each run's values and config, all checked. What is dearest to change varies slowest."""
    axes, fixed = dict(config.sweep), dict[str, Any](sweep={})
    if "folds" in axes:
        fixed["data.split.folds"] = axes.pop("folds")
        folds = _config.updated(config, fixed, "sweep.folds").data.split.folds or 0
        axes["data.split.fold"] = list(range(min(folds, MAX_RUNS + 1)))
    for key, values in axes.items():
        if not isinstance(values, list | tuple) or not values or key.split(".")[0] == "sweep":
            raise InputError(f"sweep.{key}: needs a dotted key and a list of its values, as in train.l2: [0.1, 1]")
    if prod(map(len, axes.values())) > MAX_RUNS:
        raise InputError(f"sweep: makes more than {MAX_RUNS:,} runs, which is the limit")
    splits = config.data.split.holds_out or "data.split.folds" in fixed
    order = ["data", *["seed"] * splits, "features", "model"]
    keys = sorted(axes, key=lambda key: [*order, key.split(".")[0]].index(key.split(".")[0]))
    settings = [dict(zip(keys, values, strict=True)) for values in product(*map(axes.get, keys))]  # type: ignore[arg-type]
    return [(values, _config.updated(config, fixed | values, "sweep")) for values in settings]


def _sweep(config: Config, folder: Folder | None, on_step: OnStep) -> Run:
    planned, cache, runs, models = grid(config), Cache(), list[dict[str, Any]](), dict[str, Any]()
    configs = {f"run-{number:0{len(str(len(planned)))}}": each for number, (_, each) in enumerate(planned, 1)}
    as_begun = config if folder is None else folder.as_begun(config)

    def inner(name: str) -> Folder | None:
        return folder and Folder(folder.path / name, folder.resume, folder.force, (folder, as_begun))

    def carry_out(name: str, each: Config, doubts: Sequence[Any] = ()) -> Run:
        with own.held() if (own := inner(name)) else nullcontext():
            return _run(each, own, cache, on_step, doubts)

    for name, each in configs.items():
        own = inner(name)
        if own is not None:
            configs[name] = own.as_begun(each)

    finished: dict[str, Run] = {}
    doubts: dict[str, list[Any]] = {}
    for name, each in configs.items():  # what is refused of one run is refused of all, before any file changes
        if (own := inner(name)) and own.resume and (own.checkpoint.exists() or own.finished()):
            found = prepare(each, own, cache, on_step)
            finished |= {name: found._replace(model=None)} if isinstance(found, Run) else {}
    if folder is not None and folder.resume and len(finished) < len(configs):
        folder.discard(FINAL)  # another setting may now be the best

    for (name, each), (values, _) in zip(configs.items(), planned, strict=True):
        notices.info("%s of %d: %s", name, len(planned), _summary.spell(values))
        try:
            model, metrics = finished.get(name) or carry_out(name, each)
        except Exception as error:
            if jax.process_count() > 1 and not (isinstance(error, InputError) and _all_read_all(each)):
                raise  # the other processes may not have failed, and would wait for this one
            notices.error("%s failed: %s", name, error)
            runs.append({"name": name, "values": values, "error": str(error)})
            continue
        runs.append({"name": name, "values": values, "metrics": _summary.brief(metrics)})
        doubts[name] = metrics.get("doubtful_labels", [])
        models[name] = model if folder is None else folder.path / name
        if metrics["stop_reason"] == "interrupted":
            break
    if not models:
        raise InputError(f"every run of the sweep failed; the first because {runs[0]['error']}")
    summary = _summary.summarise(runs)
    if summary["best"] is None and summary["stop_reason"] == "finished" and folder is None:
        notices.warning("%s", _summary.why_none_was_chosen(summary))
    best = models.get(name := summary["best_run"])
    if best is not None and configs[name].data.split.folds and summary["stop_reason"] == "finished":
        notices.info("%s: %s, on all the folds", FINAL, _summary.spell(summary["best"]) or "the config")
        of_folds = {(each["where"], each["token"]): each for run in _best_runs(summary) for each in doubts[run]}
        best, metrics = carry_out(FINAL, _on_all_folds(configs[name], summary), list(of_folds.values()))
        summary[FINAL] = _summary.brief(metrics)
        summary["stop_reason"] = "interrupted" if metrics["stop_reason"] == "interrupted" else "finished"
    best = Tagger.load(best) if isinstance(best, Path) else best
    if folder is not None:
        folder.begin(as_begun)
        if best is not None and folder.writes:
            best.save(folder.model)
        folder.write("summary.md", _summary.table(summary))
        folder.finish(summary)
    return Run(best, summary)


def _all_read_all(config: Config) -> bool:
    """Whether every process meets any mistake in the config or the data."""
    try:
        return share_for(kind_for(config), config) == WHOLE
    except InputError:
        return True


def _best_runs(summary: dict[str, Any]) -> list[str]:
    return next(setting["runs"] for setting in summary["settings"] if setting["values"] == summary["best"])


def _on_all_folds(config: Config, summary: dict[str, Any]) -> Config:
    """No dev set is then left, so it takes the folds' mean number of steps, and their median threshold."""
    changes: dict[str, Any] = {"data.split.folds": None, "data.split.fold": 0}
    found = [run["metrics"] for run in summary["runs"] if run["name"] in _best_runs(summary)]
    if config.model.min_probability in ("if_better", "auto"):
        chosen = [each["min_probability"] for each in found if "min_probability" in each]
        changes["model.min_probability"] = median_high(chosen) if 2 * len(chosen) > len(found) else None
    if config.train.patience:
        steps, folds = fmean(each.get("best_step", each["steps"]) for each in found), config.data.split.folds or 2
        steps *= folds / (folds - 1) if config.train.minibatch else 1
        changes |= {"train.patience": None, "train.max_steps": round(steps) if steps else config.train.max_steps}
    return _config.updated(config, changes)
