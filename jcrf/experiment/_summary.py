"""The summary of a sweep. Runs that differ only in their seed or fold are repeats of one setting."""

import json
import re
from collections import Counter
from statistics import fmean, stdev
from typing import Any

from jcrf.tagger._internal import headline

_REPEATS = ("seed", "data.split.fold")
_BRIEF = ("objective", "active_weights", "steps", "best_step", "min_probability", "stop_reason", "seconds")
_SETS = ("dev", "test")


def spell(values: dict[str, Any]) -> str:
    """As the overrides of a command."""
    return " ".join(f"{key}={json.dumps(value, ensure_ascii=False, default=str)}" for key, value in values.items())


def brief(metrics: dict[str, Any]) -> dict[str, Any]:
    """A run's metrics, without the tables that its own folder holds."""
    kept = {key: metrics[key] for key in _BRIEF if key in metrics}
    for name in set(_SETS) & set(metrics):
        kept[name] = {key: value for key, value in metrics[name].items() if not isinstance(value, dict | list)}
    return kept


def summarise(runs: list[dict[str, Any]]) -> dict[str, Any]:
    """A sweep's `metrics.json`, from each run's name and values and its metrics or error."""
    groups: dict[str, list[dict[str, Any]]] = {}
    for run in runs:
        groups.setdefault(spell(_setting(run)), []).append(run)
    settings = [_combine(group) for group in groups.values()]
    # A setting that lost some of its repeats, or was interrupted, has a mean that cannot be compared with the others'.
    ranked = [setting for setting in settings if "dev" in setting and not setting["failed"]]
    complete = [setting for setting in ranked if "interrupted" not in setting["stop_reasons"]]
    best = max(complete or ranked, key=lambda setting: setting["dev"]["mean"], default=None)
    interrupted = any(run.get("metrics", {}).get("stop_reason") == "interrupted" for run in runs)
    return {
        "stop_reason": "interrupted" if interrupted else "finished",
        "failed": sum(setting["failed"] for setting in settings),
        "best": best and best["values"],
        "best_run": best and best["runs"][0],
        "settings": settings,
        "runs": runs,
    }


def _setting(run: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in run["values"].items() if key not in _REPEATS}


def _combine(group: list[dict[str, Any]]) -> dict[str, Any]:
    done = [run for run in group if "metrics" in run]
    setting = {"values": _setting(group[0]), "runs": [run["name"] for run in done], "failed": len(group) - len(done)}
    setting["stop_reasons"] = dict(Counter(run["metrics"]["stop_reason"] for run in done))
    for name in _SETS:
        found = [run["metrics"][name] for run in done if name in run["metrics"]]
        if found:
            scores = [each.get("cross_validated_f1", headline(each)) for each in found]
            measure = "accuracy" if found[0]["f1"] is None else "f1"
            setting[name] = {"score": measure, "mean": fmean(scores), "std": stdev(scores) if len(scores) > 1 else None}
    return setting


def table(summary: dict[str, Any]) -> str:
    """Markdown: the mean and standard deviation of each setting's scores, in percent, and why its runs stopped."""
    settings = summary["settings"]
    scored = {name: setting[name]["score"] for name in _SETS for setting in settings if name in setting}
    rows = [[*settings[0]["values"], "runs", "stopped", *(f"{name} {score}" for name, score in scored.items()), ""]]
    for setting in settings:
        values = [
            re.sub(r"([|<>`\\\[*])", r"\\\1", " ".join(str(value).split())) for value in setting["values"].values()
        ]
        mark = "best" if setting["values"] == summary["best"] else ""
        note = f"{setting['failed']} failed" if setting["failed"] else mark
        scores = [_spread(setting.get(name)) for name in scored]
        rows.append([*values, str(len(setting["runs"])), _stopped(setting["stop_reasons"]), *scores, note])
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    text = "".join("| " + " | ".join(map(str.ljust, row, widths)) + " |\n" for row in rows)
    if summary["best"] is None and summary["stop_reason"] == "finished":
        text += f"\n{why_none_was_chosen(summary)}\n"
    return text


def why_none_was_chosen(summary: dict[str, Any]) -> str:
    if any("dev" in setting for setting in summary["settings"]):
        return "Nothing was chosen, and the sweep has no model of its own: every setting had a run that failed."
    return (
        "Nothing was chosen, and the sweep has no model of its own: there is no dev set with labels to choose on. "
        "Give data.dev, data.split.dev or sweep.folds."
    )


def _stopped(counts: dict[str, int]) -> str:
    if len(counts) == 1:
        return next(iter(counts))
    return ", ".join(f"{count} {reason}" for reason, count in counts.items())


def _spread(score: dict[str, Any] | None) -> str:
    if score is None:
        return "-"
    return f"{100 * score['mean']:.2f}" + ("" if score["std"] is None else f" ± {100 * score['std']:.2f}")
