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
from jcrf import Tagger, data, encoders, metrics

TASKS = {"wikigold": ["data.split.dev=0.2"], "WNUT-17": ["model.min_probability=none"]}
"""And the keys that give the task a dev set, to choose a threshold on."""
ENCODERS = {
    "none": None,
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "roberta": "FacebookAI/roberta-base",
    "modernbert": "answerdotai/ModernBERT-base",
}


def row(task: str, encoder: str | None) -> list[str]:
    """The first run starts with no cached vectors, and the second finds them."""
    if encoder:
        encoders.load(encoder)  # so that the download is not timed
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["JCRF_CACHE"] = name
        (folder / "config.yaml").write_text(json.dumps({"data": DATA[task], "features": {"encoder": encoder}}))
        cells = [task, encoder or "none", *run(folder, "model.min_probability=none")]
        cells.append(sentences_alone(Tagger.load(folder / "run"), task))
        cells += run(folder, *TASKS[task], "model.min_probability=auto")
        return [*cells, json.loads((folder / "run/metrics.json").read_text()).get("min_probability", "none")]


def run(folder: Path, *keys: str) -> list[str]:
    """Its test F1 and its seconds."""
    cost = measure([*JCRF, "run", folder / "config.yaml", *keys, "--out", folder / "run", "--force"], folder / "log")
    found = json.loads((folder / "run/metrics.json").read_text())
    return [f"{100 * found['test']['f1']:.2f}", f"{cost.seconds:.0f}"]


def sentences_alone(tagger: Tagger, task: str) -> str:
    """The test F1 of a model that reads documents, when it is given none."""
    if not tagger.vocabulary.reads_documents:
        return ""
    test = data.read(DATA[task]["test"])
    return f"{100 * metrics.score(test.labels, tagger.tag(test.sentences)).entities.f1:.2f}"


def main() -> None:
    if unknown := set(sys.argv[1:]) - {*TASKS, *ENCODERS}:
        sys.exit(f"unknown name {unknown.pop()!r}; choose from: {', '.join([*TASKS, *ENCODERS])}")
    tasks, names = ([name for name in sys.argv if name in each] or list(each) for each in (TASKS, ENCODERS))
    header = ["Data", "Encoder", "Test F1", "Seconds", "Sentences alone"]
    header += ["With a threshold", "Seconds, cached", "Threshold"]
    print_table(header, (row(task, ENCODERS[name]) for name in names for task in tasks))


if __name__ == "__main__":
    main()
