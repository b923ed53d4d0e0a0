"""What an L1 penalty saves a server, on WNUT-17 with the default templates; and threads beside forked workers."""

import json
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import jcrf
from experiments.benchmarks import jobs
from experiments.benchmarks.jobs import JCRF, measure
from experiments.benchmarks.timing import race, span
from experiments.tables import print_table
from experiments.thresholds_and_exports import DATA

PENALTIES = (0, 0.1, 1)
load = cache(jcrf.Tagger.load)


def sizes(folder):
    (text := folder / "one.txt").write_text("Ada Lovelace left London\n")
    files = [f"data.{name}={DATA['wnut17'][name]}" for name in ("dev", "test")]
    for l1 in PENALTIES:
        run = folder / f"l1={l1}"
        keys = f"train.l1={l1}", "model.min_probability=auto"
        measure([*JCRF, "train", DATA["wnut17"]["train"], *files, *keys, "--out", run], folder / "log")
        found, size = json.loads((run / "metrics.json").read_text()), (run / "model.jcrf").stat().st_size
        costs = [measure([*JCRF, "tag", run, text, "--text"], folder / "log") for _ in range(3)]
        figures = f"{size / 1e6:.2f}", *jobs.spans(costs, 2), f"{100 * found['test']['f1']:.2f}"
        yield l1, f"{len(load(run).vocabulary):,}", f"{found['active_weights']:,}", *figures


def serve(run, requests):
    for sentences in requests:
        load(run).tag(sentences)


def rates(run):
    sentences, forked = jcrf.data.read(DATA["wnut17"]["test"]).sentences, get_context("fork")
    load(run).tag(sentences)
    pools = {
        "one thread": partial(ThreadPoolExecutor, 1),
        "two threads": partial(ThreadPoolExecutor, 2),
        "two forked workers": partial(ProcessPoolExecutor, 2, forked),
    }

    def rate(pool, size):
        requests = [sentences[i : i + size] for i in range(0, len(sentences), size)]
        (times,) = race(lambda: list(pool.map(partial(serve, run), [requests] * 2)))
        return span((round(2 * len(sentences) / seconds, -2) for seconds in times.rounds), 0)

    for name, make in pools.items():
        with make() as pool:
            yield name, *(rate(pool, size) for size in (1, 100))


def main():
    header = ["`train.l1`", "Attributes", "Weights", "File, MB", "Start-up, s", "Peak MB", "Test F1"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(header, sizes(Path(folder)))
        print_table(["Sentences a second", "1 a call", "100 a call"], rates(Path(folder, "l1=0")))


if __name__ == "__main__":
    main()
