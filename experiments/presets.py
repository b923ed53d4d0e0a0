"""The presets' penalties, on dev sets and held-out training data; and then the defaults, on the test sets.

python -m experiments.presets [held_out | test]
"""

import sys
from collections.abc import Iterator
from typing import Any

import jcrf
from experiments.tables import print_table
from jcrf.tagger._internal import headline

_SEGMENTED = "dataset:uner_zh_gsdsimp/segmented"
TASKS: dict[str, dict[str, Any]] = {
    "wikigold": {"train": "dataset:wikigold/train", "test": "dataset:wikigold/test"},
    "WNUT-17": {
        "train": "dataset:wnut17/wnut17train.conll",
        "dev": "dataset:wnut17/emerging.dev.conll",
        "test": "dataset:wnut17/emerging.test.annotated",
    },
    "CoNLL-2000 POS": {
        "train": "dataset:conll2000/train.txt",
        "test": "dataset:conll2000/test.txt",
        "columns": ["word", "label", "_"],
    },
    "Chinese segmentation": {name: f"{_SEGMENTED}/{name}" for name in ("train", "dev", "test")},
    "TREC": {"train": "dataset:trec_qc/train", "test": "dataset:trec_qc/test"},
}
PENALTIES = [(0, 1), (0, 0.1), (0, 0.01), (0.01, 0.01), (0.1, 0.01)]
HELD_OUT = {"wikigold": {"folds": 4}, "CoNLL-2000 POS": {"data.split.dev": [0.75]}, "TREC": {"folds": 2}}
"""For the tasks with no dev set."""


def held_out() -> Iterator[list[str]]:
    for name, data in TASKS.items():
        config = {"data": data | {"test": None}, "sweep": HELD_OUT.get(name, {"seed": [0]})}
        config["model"] = {"min_probability": "none"}
        config["data"]["split"] = {"shuffle": name in HELD_OUT}
        runs = (jcrf.run(config, overrides={"train.l1": l1, "train.l2": l2}) for l1, l2 in PENALTIES)
        yield [name, *(f"{100 * run.metrics['settings'][0]['dev']['mean']:.2f}" for run in runs)]


def test() -> Iterator[list[str]]:
    for name, data in TASKS.items():
        yield [name, f"{100 * headline(jcrf.run({'data': data}).metrics['test']):.2f}"]


def main() -> None:
    if "test" not in sys.argv:
        print_table(["held out", *(f"l1 {l1}, l2 {l2}" for l1, l2 in PENALTIES)], held_out())
    if "held_out" not in sys.argv:
        print_table(["test", "defaults"], test())


if __name__ == "__main__":
    main()
