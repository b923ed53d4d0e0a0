"""First order, second order, segments and the margin losses, each with the setting that does best on held-out data.

python -m experiments.segments_and_losses [TASK ...] [MODEL ...]
"""

import sys
from pathlib import Path
from typing import Any

import jcrf
from experiments.presets import TASKS as DATA
from experiments.tables import print_table

TASKS: dict[str, tuple[Any, float | None, list[dict[str, float]]]] = {
    "chunking": (Path(__file__).parent.parent / "configs/conll2000_chunking.yaml", 0.75, [{"l2": 1}, {"l2": 0.1}]),
    "wikigold": ({"data": DATA["wikigold"]}, 0.25, [{"l2": 0.1}, {"l2": 0.01}]),
    "segmentation": ({"data": DATA["Chinese segmentation"]}, None, [{"l1": x, "l2": x} for x in (0.01, 0.1)]),
}
"""A config, the share of its training set to hold out if it has no dev set, and the penalties to try."""
MODELS: dict[str, tuple[dict[str, Any], list[dict[str, float]] | None]] = {
    "first": ({}, None),
    "bioes": ({"constraints": "bioes"}, None),
    "second": ({"order": 2}, None),
    "segments": ({"kind": "semi_markov_crf"}, None),
    "softmax_margin": ({"loss": "softmax_margin"}, None),
    "hinge": ({"loss": "hinge"}, [{"l2": 1}, {"l2": 0.1}]),
    "perceptron": ({"loss": "perceptron"}, [{"l2": 0, "epochs": epochs} for epochs in (5, 10)]),
}
"""The keys under `model`, and any settings to try in place of the task's."""


def run(task: str, model: str, setting: dict[str, float], overrides: dict[str, Any]) -> dict[str, Any]:
    """The run's metrics."""
    keys = {"model": {"constraints": "auto", "min_probability": "none"} | MODELS[model][0], "train": setting}
    return jcrf.run(TASKS[task][0], overrides=keys | overrides).metrics


def row(task: str, model: str) -> list[str]:
    _, share, penalties = TASKS[task]
    settings = MODELS[model][1] or penalties
    held_out = {"data.split.dev": share, "data.split.shuffle": True, "data.test": None} if share else {}
    tried = [run(task, model, setting, held_out) for setting in settings]
    scores = [100 * metrics["dev"]["f1"] for metrics in tried]
    best = scores.index(max(scores))
    final = run(task, model, settings[best], {}) if share else tried[best]
    dev = " / ".join(f"{score:.2f}" for score in scores)
    chosen = ", ".join(f"{key} {value}" for key, value in settings[best].items())
    return [task, model, dev, chosen, f"{100 * final['test']['f1']:.2f}", final["steps"]]


def main() -> None:
    if unknown := set(sys.argv[1:]) - {*TASKS, *MODELS}:
        sys.exit(f"unknown name {unknown.pop()!r}; choose from: {', '.join([*TASKS, *MODELS])}")
    tasks, models = ([name for name in sys.argv if name in names] or list(names) for names in (TASKS, MODELS))
    pairs = [(task, model) for task in tasks for model in models if (task, model) != ("segmentation", "bioes")]
    header = ["Task", "Model", "Held-out F1", "Chosen", "Test F1", "Steps"]
    print_table(header, (row(*pair) for pair in pairs))


if __name__ == "__main__":
    main()
