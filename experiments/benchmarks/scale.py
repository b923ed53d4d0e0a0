"""How an evaluation's time and a run's memory grow: ten times the tokens, and one very long sequence."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np

from experiments.benchmarks import jobs
from experiments.benchmarks.jobs import JCRF, JOBS, measure
from experiments.tables import print_table

ROUNDS = 5


def variants(text: str) -> dict[str, str]:
    """Each copy of the corpus has its own spelling of the words that occur under five times."""
    rows = [line.partition("\t") for line in text.split("\n")]
    counts = Counter(word for word, _, _ in rows)
    copies = ["\n".join(word + str(i) * (counts[word] < 5) + tab + rest for word, tab, rest in rows) for i in range(10)]
    long = "\n".join([line for line in text.split("\n") if line][:100_000]) + "\n\n"
    return {
        "CoNLL-2000": text,
        "with a sequence of 100,000": text + long,
        "ten times": "".join(copies),
        "ten times, with that sequence": "".join(copies) + long,
    }


def run(files: jobs.Files, text: str, folder: Path) -> tuple[float, float, int]:
    """Seconds an evaluation, the optimiser's own work included; peak megabytes; and weights."""
    files.train.write_text(text)
    cost = measure(
        [*JCRF, "run", files.config, "train.max_steps=24", "--out", folder, "--force"], folder.with_name("log")
    )
    history = [json.loads(line) for line in (folder / "history.jsonl").read_text().splitlines()]
    seconds = median((b["seconds"] - a["seconds"]) / b["evaluations"] for a, b in pairwise(history))
    return seconds, cost.megabytes, json.loads((folder / "metrics.json").read_text())["weights"]


def rows(folder: Path) -> Iterator[list[str]]:
    files = jobs.write(JOBS["chunking"], folder)
    texts = variants(files.train.read_text())
    results = np.median([[run(files, text, folder / "run") for text in texts.values()] for _ in range(ROUNDS)], axis=0)
    for (name, text), (seconds, peak, weights) in zip(texts.items(), results, strict=True):
        sizes = f"{text.count(chr(9)) // 2:,}", f"{weights:,.0f}"
        yield [
            name,
            *sizes,
            f"{seconds:.3f} ({seconds / results[0, 0]:.1f}×)",
            f"{peak:.0f} ({peak / results[0, 1]:.1f}×)",
        ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(["data", "tokens", "weights", "seconds an evaluation", "peak MB"], rows(Path(folder)))


if __name__ == "__main__":
    main()
