"""Test F1 against the time of a whole run, with and without an encoder.

python -m experiments.benchmarks.accuracy [TASK ...] [ENCODER ...]
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from experiments.benchmarks.jobs import JCRF, measure
from experiments.presets import TASKS as DATA
from experiments.tables import print_table
from jcrf import encoders

TASKS = {"wikigold": ["data.split.dev=0.2"], "WNUT-17": ["model.min_probability=none"]}
"""And the keys that give the task a dev set, to choose a threshold on."""
ENCODERS = {"none": None, "minilm": "sentence-transformers/all-MiniLM-L6-v2", "roberta": "FacebookAI/roberta-base"}


def row(task: str, encoder: str | None) -> list[str]:
    """The first run starts with no cached vectors, and the second finds them."""
    if encoder:
        encoders.load(encoder)  # so that the download is not timed
    with tempfile.TemporaryDirectory() as name:
        folder, os.environ["JCRF_CACHE"] = Path(name), name
        (folder / "config.yaml").write_text(json.dumps({"data": DATA[task], "features": {"encoder": encoder}}))
        cells = [task, encoder or "none"]
        for keys in (["model.min_probability=none"], [*TASKS[task], "model.min_probability=auto"]):
            command = [*JCRF, "run", folder / "config.yaml", *keys, "--out", folder / "run", "--force"]
            cost, found = measure(command, folder / "log"), json.loads((folder / "run/metrics.json").read_text())
            cells += [f"{100 * found['test']['f1']:.2f}", f"{cost.seconds:.0f}"]
    return [*cells, found.get("min_probability", "none")]


def main() -> None:
    if unknown := set(sys.argv[1:]) - {*TASKS, *ENCODERS}:
        sys.exit(f"unknown name {unknown.pop()!r}; choose from: {', '.join([*TASKS, *ENCODERS])}")
    tasks, names = ([name for name in sys.argv if name in each] or list(each) for each in (TASKS, ENCODERS))
    header = ["Data", "Encoder", "Test F1", "Seconds", "With a threshold", "Seconds, cached", "Threshold"]
    print_table(header, (row(task, ENCODERS[name]) for name in names for task in tasks))


if __name__ == "__main__":
    main()
