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
from jcrf.data._internal import Layout, read_scored

_LITBANK = {"train": "dataset:litbank/train", "test": "dataset:litbank/test"}
TASKS = {
    "wikigold": {"data": DATA["wikigold"]},
    "litbank": {"data": _LITBANK},
    "litbank_outermost": {"data": _LITBANK | {"overlaps": "longest"}},
}
ENCODERS = {
    "none": None,
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "roberta": "FacebookAI/roberta-base",
    "modernbert": "answerdotai/ModernBERT-base",
}


def row(task: str, encoder: str | None) -> list[str]:
    """The run starts with no cached vectors."""
    if encoder:
        encoders.load(encoder)  # so that the download is not timed
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run = folder / "run"
        os.environ["JCRF_CACHE"] = name
        (folder / "config.yaml").write_text(json.dumps(TASKS[task] | {"features": {"encoder": encoder}}))
        cost = measure([*JCRF, "run", folder / "config.yaml", "--out", run], folder / "log")
        f1 = json.loads((run / "metrics.json").read_text())["test"]["f1"]
        alone = sentences_alone(Tagger.load(run), task) if encoder and task == "wikigold" else None
        return [task, encoder or "none", percent(f1), f"{cost.seconds:.0f}", percent(alone), percent(inner_recall(run))]


def percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.2f}"


def sentences_alone(tagger: Tagger, task: str) -> float:
    """The test F1 of a model that reads documents, when it is given none."""
    test = data.read(TASKS[task]["data"]["test"])
    return metrics.score(test.labels, tagger.tag(test.sentences)).entities.f1


def inner_recall(run: Path) -> float | None:
    """The share that is found of the gold entities that lie inside another, if any do."""
    predicted, gold = read_scored(run / "predictions.txt", Layout(), None)
    if gold.inner_spans is None:
        return None
    found = [span in spans for inner, spans in zip(gold.inner_spans, predicted.spans, strict=True) for span in inner]
    return sum(found) / len(found)


def main() -> None:
    unknown = set(sys.argv[1:]) - {*TASKS, *ENCODERS}
    if unknown:
        sys.exit(f"unknown name {unknown.pop()!r}; choose from: {', '.join([*TASKS, *ENCODERS])}")
    tasks, names = ([name for name in sys.argv if name in each] or list(each) for each in (TASKS, ENCODERS))
    header = ["Data", "Encoder", "Test F1", "Seconds", "Sentences alone", "Inner recall"]
    print_table(header, (row(task, ENCODERS[name]) for name in names for task in tasks))


if __name__ == "__main__":
    main()
