"""Tagging with a chunking model, against python-crfsuite: a million tokens, one sentence, and start-up."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import pycrfsuite

import jcrf
from experiments.benchmarks import crfsuite_peer, jobs
from experiments.benchmarks.jobs import JCRF, JOBS, PEER, measure
from experiments.tables import print_table

STEPS = 20
"""The time to tag does not depend on how far the weights were trained."""


def per_sentence(tag: Callable[[Any], Any], sentences: list[Any]) -> float:
    began = time.perf_counter()
    for sentence in sentences:
        tag(sentence)
    return (time.perf_counter() - began) / len(sentences)


def rows(folder: Path) -> Iterator[list[str]]:
    files, peer_model = jobs.write(JOBS["chunking"]._replace(peer_iterations=STEPS), folder), folder / "peer.crfsuite"
    measure([*PEER, "train", files.peer_job, files.train, peer_model], folder / "log")
    measure([*JCRF, "run", files.config, f"train.max_steps={STEPS}", "--out", folder / "run"], folder / "log")
    large, small = folder / "large.txt", folder / "small.txt"
    large.write_text((files.train.read_text() + files.test.read_text()) * 4)
    small.write_text(files.test.read_text().split("\n\n")[0] + "\n\n")

    for name, path in (("1,036,416 tokens, file to file", large), ("start-up: a file of one sentence", small)):
        commands = [*PEER, "tag", files.peer_job, path, peer_model], [*JCRF, "tag", folder / "run", path]
        rounds = [[measure(command, folder / f"out{i}") for i, command in enumerate(commands)] for _ in range(3)]
        assert (folder / "out0").read_text().count("\n") == (folder / "out1").read_text().count("\n")
        peer, ours = (jobs.median(list(costs)) for costs in zip(*rounds, strict=True))
        cells = (f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB" for cost in (peer, ours))
        yield [name, *cells, f"{peer.seconds / ours.seconds:.2f}×"]

    tagger, peer_tagger = jcrf.Tagger.load(folder / "run"), pycrfsuite.Tagger()
    peer_tagger.open(str(peer_model))
    extract, sentences = (
        crfsuite_peer.extractor(json.loads(files.peer_job.read_text())),
        jcrf.data.read(files.test).sentences,
    )
    calls = lambda sentence: peer_tagger.tag(extract(sentence)), lambda sentence: tagger.tag([sentence])
    peer_time, our_time = map(
        median, zip(*([per_sentence(call, sentences) for call in calls] for _ in range(5)), strict=True)
    )
    yield [
        "one sentence, model loaded",
        f"{1e3 * peer_time:.2f} ms",
        f"{1e3 * our_time:.2f} ms",
        f"{peer_time / our_time:.2f}×",
    ]
    yield [
        "`jcrf --help`",
        "",
        f"{jobs.median([measure([*JCRF, '--help'], folder / 'log') for _ in range(3)]).seconds:.2f} s",
        "",
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(["task", "CRFsuite", "jcrf", "speed-up"], rows(Path(folder)))


if __name__ == "__main__":
    main()
