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
from jcrf.experiment._run import OnStep, Run, job_of, prepare
from jcrf.experiment._sharing import share_for
from jcrf.kinds._internal import Cache, check_optimizer_keys, kind_for
from jcrf.tagger import Tagger

MAX_RUNS = 10_000


def run(
    config: str | os.PathLike[str] | Mapping[str, Any] | Config,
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
        on_step: Called with each line of the history. In a sweep the line also has `run`, the name of its run.

    Returns:
        The model and its metrics. For a sweep, the model is that of the best setting by dev score, and the metrics
        hold the summary. After cross-validation it is trained again, on all the folds.
    """
    checked = _config.load(config, overrides)
    if out is None and resume:
        raise InputError("resuming needs the folder of the run")
    folder = None if out is None else Folder(Path(out), resume, force)
    if folder is None or not folder.is_resuming:  # a run of an earlier release may have keys that had no effect
        check_optimizer_keys(_runs_of(checked))
    if folder is None:
        return _Sweep(checked, None, on_step).run() if checked.sweep else _run(checked, None, Cache(), on_step)
    with folder.held():
        folder.check_same_sweep(checked)
        if checked.sweep:
            return _Sweep(checked, folder, on_step).run()
        return _run(folder.as_begun(checked), folder, Cache(), on_step)


def check(config: Config, show: Callable[[str], None]) -> None:
    """Take each run as far as its labels, with the errors and notes that it would give. `show` describes the data."""
    runs = _runs_of(config)
    check_optimizer_keys(runs)
    cache = Cache()
    for each in runs:
        _, job = job_of(each, cache, None, show)
        _ = job.targets


def _runs_of(config: Config) -> list[Config]:
    return [each for _, each in grid(config)] if config.sweep else [config]


def _run(config: Config, folder: Folder | None, cache: Cache, on_step: OnStep, doubts: Sequence[Any] = ()) -> Run:
    prepared = prepare(config, folder, cache, on_step)
    return prepared if isinstance(prepared, Run) else prepared(doubts)


def grid(config: Config) -> list[tuple[dict[str, Any], Config]]:
    """Each run's values and config, all checked. What is dearest to change varies slowest."""
    axes = dict(config.sweep)
    fixed: dict[str, Any] = {"sweep": {}}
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
    settings = [dict(zip(keys, values, strict=True)) for values in product(*(axes[key] for key in keys))]
    return [(values, _config.updated(config, fixed | values, "sweep")) for values in settings]


class _Sweep:
    """Carries out the runs of a grid, and then chooses the best."""

    def __init__(self, config: Config, folder: Folder | None, on_step: OnStep) -> None:
        planned = grid(config)
        self._folder = folder
        self._on_step = on_step
        self._config = config if folder is None else folder.as_begun(config)
        self._cache = Cache()
        self._values: dict[str, dict[str, Any]] = {}
        self._configs: dict[str, Config] = {}
        for number, (values, each) in enumerate(planned, 1):
            name = f"run-{number:0{len(str(len(planned)))}}"
            own = self._folder_of(name)
            self._values[name] = values
            self._configs[name] = each if own is None else own.as_begun(each)
        self._models: dict[str, Tagger | Path] = {}
        self._doubtful_labels: dict[str, list[dict[str, Any]]] = {}

    def run(self) -> Run:
        folder = self._folder
        runs = self._run_all()
        if not self._models:
            raise InputError(f"every run of the sweep failed; the first because {runs[0]['error']}")
        summary = _summary.summarise(runs)
        if summary["best"] is None and summary["stop_reason"] == "finished" and folder is None:
            notices.warning("%s", _summary.why_none_was_chosen(summary))
        best = self._best_model(summary)
        if folder is not None:
            folder.begin(self._config)
            if best is not None and folder.writes:
                best.save(folder.model)
            folder.write("summary.md", _summary.table(summary))
            folder.finish(summary)
        return Run(best, summary)

    def _run_all(self) -> list[dict[str, Any]]:
        """Each run's name and values, with its metrics or its error."""
        finished = self._finished()
        runs: list[dict[str, Any]] = []
        for name, config in self._configs.items():
            values = self._values[name]
            notices.info("%s of %d: %s", name, len(self._configs), _summary.spell(values))
            try:
                model, metrics = finished.get(name) or self._run_one(name, config)
            except Exception as error:
                if jax.process_count() > 1 and not (isinstance(error, InputError) and _all_read_all(config)):
                    raise  # the other processes may not have failed, and would wait for this one
                notices.error("%s failed: %s", name, error)
                runs.append({"name": name, "values": values, "error": str(error)})
                continue
            runs.append({"name": name, "values": values, "metrics": _summary.brief(metrics)})
            self._doubtful_labels[name] = metrics.get("doubtful_labels", [])
            self._models[name] = model if self._folder is None else self._folder.path / name
            if metrics["stop_reason"] == "interrupted":
                break
        return runs

    def _finished(self) -> dict[str, Run]:
        """The runs that need not be resumed. If one cannot be, the sweep is refused before any file changes."""
        if self._folder is None or not self._folder.resume:
            return {}
        finished = {}
        for name, config in self._configs.items():
            own = self._folder_of(name)
            if own is not None and (own.checkpoint.exists() or own.finished()):
                prepared = prepare(config, own, self._cache, None)
                if isinstance(prepared, Run):
                    finished[name] = prepared._replace(model=None)
        if len(finished) < len(self._configs):
            self._folder.discard(FINAL)  # another setting may now be the best
        return finished

    def _best_model(self, summary: dict[str, Any]) -> Tagger | None:
        """After cross-validation it is trained now, on all the folds, and that run is added to the summary."""
        name = summary["best_run"]
        if name is None:
            return None
        config = self._configs[name]
        if not config.data.split.folds or summary["stop_reason"] != "finished":
            best = self._models[name]
            return Tagger.load(best) if isinstance(best, Path) else best
        notices.info("%s: %s, on all the folds", FINAL, _summary.spell(summary["best"]) or "the config")
        doubts = {
            (each["where"], each["token"]): each for run in _best_runs(summary) for each in self._doubtful_labels[run]
        }
        final = self._run_one(FINAL, _on_all_folds(config, summary), list(doubts.values()))
        summary[FINAL] = _summary.brief(final.metrics)
        summary["stop_reason"] = "interrupted" if final.metrics["stop_reason"] == "interrupted" else "finished"
        tagger: Tagger = final.model
        return tagger

    def _run_one(self, name: str, config: Config, doubts: Sequence[Any] = ()) -> Run:
        def on_step(record: dict[str, Any]) -> None:
            if self._on_step is not None:
                self._on_step({"run": name, **record})

        own = self._folder_of(name)
        with nullcontext() if own is None else own.held():
            return _run(config, own, self._cache, on_step, doubts)

    def _folder_of(self, name: str) -> Folder | None:
        folder = self._folder
        if folder is None:
            return None
        return Folder(folder.path / name, folder.resume, folder.force, (folder, self._config))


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
        steps = fmean(each.get("best_step", each["steps"]) for each in found)
        folds = config.data.split.folds or 2
        steps *= folds / (folds - 1) if config.train.minibatch else 1
        changes |= {"train.patience": None, "train.max_steps": round(steps) if steps else config.train.max_steps}
    return _config.updated(config, changes)
