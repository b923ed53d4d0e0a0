"""How an evaluation's time and a run's memory grow: ten times the tokens, and one very long sequence."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median

from experiments.benchmarks import jobs
from experiments.benchmarks.jobs import JCRF, JOBS, measure
from experiments.tables import print_table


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


def rows(folder: Path) -> Iterator[list[str]]:
    files, base = jobs.write(JOBS["chunking"], folder), None
    for name, text in variants(files.train.read_text()).items():
        files.train.write_text(text)
        cost = measure(
            [*JCRF, "run", files.config, "train.max_steps=24", "--out", folder / "run", "--force"], folder / "log"
        )
        history = [json.loads(line) for line in (folder / "run/history.jsonl").read_text().splitlines()]
        seconds = median((b["seconds"] - a["seconds"]) / b["evaluations"] for a, b in pairwise(history))
        base = base or (seconds, cost.megabytes)
        weights = json.loads((folder / "run/metrics.json").read_text())["weights"]
        sizes = f"{text.count(chr(9)) // 2:,}", f"{weights:,}"
        yield [
            name,
            *sizes,
            f"{seconds:.3f} ({seconds / base[0]:.1f}×)",
            f"{cost.megabytes:.0f} ({cost.megabytes / base[1]:.1f}×)",
        ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(["data", "tokens", "weights", "seconds an evaluation", "peak MB"], rows(Path(folder)))


if __name__ == "__main__":
    main()
