"""How an evaluation's time and a run's memory grow: up to a hundred times the tokens, and one very long sequence."""

import json
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path
from statistics import median

from experiments.benchmarks import jobs
from experiments.benchmarks.jobs import JCRF, JOBS, measure
from experiments.benchmarks.timing import span
from experiments.tables import print_table

ROUNDS, STEPS = 2, 10


def write_sets(source: Path, folder: Path) -> dict[str, list[Path]]:
    """A file for each copy of the corpus, with its own spelling of the words that occur under five times."""
    text, copies = source.read_text(), [folder / f"copy{i}.txt" for i in range(100)]
    rows = [line.partition("\t") for line in text.split("\n")]
    counts = Counter(word for word, _, _ in rows)
    for i, path in enumerate(copies):
        path.write_text("\n".join(word + f"_{i}" * (0 < counts[word] < 5) + tab + rest for word, tab, rest in rows))
    (long := folder / "long.txt").write_text("\n".join([line for line in text.split("\n") if line][:100_000]) + "\n\n")
    return {
        "CoNLL-2000": [source],
        "with a sequence of 100,000": [source, long],
        "ten times, with the same vocabulary": [shutil.copyfile(source, folder / f"same{i}.txt") for i in range(10)],
        "ten times": copies[:10],
        "a hundred times": copies,
    }


def run(config: Path, paths: list[Path], folder: Path) -> tuple[float, float, int]:
    """Seconds an evaluation, the optimiser's own work included; peak megabytes; and weights."""
    keys = f"data.train={json.dumps(list(map(str, paths)))}", f"train.max_steps={STEPS}"
    cost = measure([*JCRF, "run", config, *keys, "--out", folder, "--force"], folder.with_name("log"))
    history = [json.loads(line) for line in (folder / "history.jsonl").read_text().splitlines()]
    seconds = median((b["seconds"] - a["seconds"]) / b["evaluations"] for a, b in pairwise(history))
    return seconds, cost.megabytes, json.loads((folder / "metrics.json").read_text())["weights"]


def rows(folder: Path, rounds: int) -> Iterator[list[str]]:
    files = jobs.write(JOBS["chunking"], folder)
    sets = write_sets(files.train, folder)
    runs: dict[str, list[tuple[float, float, int]]] = {name: [] for name in sets}
    for name in list(sets) * rounds:
        runs[name].append(run(files.config, sets[name], folder / "run"))
    tokens = {name: sum(path.read_text().count("\t") // 2 for path in paths) for name, paths in sets.items()}
    for name, found in runs.items():
        (seconds, peaks, weights), more = zip(*found, strict=True), tokens[name] - tokens["CoNLL-2000"]
        pairs = list(product(found, runs["CoNLL-2000"]))
        slower = span(own[0] / least[0] for own, least in pairs) + "×" if more else ""
        larger = span((own[1] - least[1] for own, least in pairs), 0, 1e6 / more) if more else ""
        yield [name, f"{tokens[name]:,}", f"{weights[0]:,}", span(seconds, 3), slower, span(peaks, 0), larger]


def main(rounds: int = ROUNDS) -> None:
    header = ["data", "tokens", "weights", "seconds an evaluation", "growth", "peak MB", "bytes for each token more"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(header, rows(Path(folder), rounds))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
