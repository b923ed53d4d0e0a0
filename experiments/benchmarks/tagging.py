"""Tagging with a chunking model, against python-crfsuite: a million tokens, one sentence, start-up, and thresholds."""

import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pycrfsuite

import jcrf
from experiments.benchmarks import crfsuite_peer, jobs
from experiments.benchmarks.jobs import JCRF, JOBS, PEER, measure
from experiments.benchmarks.timing import race, ratio, span
from experiments.tables import print_table

STEPS = 20
"""The time to tag does not depend on how far the weights were trained."""
THRESHOLD = 0.2

Sentences = list[list[list[str]]]


def one_by_one(answer: Callable[[Sentences], object], sentences: Sentences) -> None:
    for sentence in sentences:
        answer([sentence])


def together(answer: Callable[[Sentences], object], sentences: Sentences) -> None:
    """It gives nothing back, as the timer would walk through a million labels."""
    answer(sentences)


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
        peer, ours = zip(*rounds, strict=True)
        cells = ("{} s, {} MB".format(*jobs.spans(costs, 2)) for costs in (peer, ours))
        yield [name, *cells, ratio([cost.seconds for cost in peer], [cost.seconds for cost in ours], 2)]

    tagger, peer_tagger = jcrf.Tagger.load(folder / "run"), pycrfsuite.Tagger()
    peer_tagger.open(str(peer_model))
    extract = crfsuite_peer.extractor(json.loads(files.peer_job.read_text()))
    sentences = jcrf.data.read(files.test).sentences
    million = jcrf.data.read(large).sentences

    def by_peer(sentences: Sentences) -> None:
        for sentence in sentences:
            peer_tagger.tag(extract(sentence))

    by_us = partial(one_by_one, tagger.tag, sentences)
    peer, ours = (each.rounds for each in race(partial(by_peer, sentences), by_us, rounds=5))
    cells = (f"{span(seconds, 2, 1000 / len(sentences))} ms" for seconds in (peer, ours))
    yield ["one sentence, model loaded", *cells, ratio(peer, ours, 2)]
    peer, ours = (
        each.rounds for each in race(partial(by_peer, million), partial(together, tagger.tag, million), rounds=2)
    )
    yield ["1,036,416 tokens, model loaded", f"{span(peer, 2)} s", f"{span(ours, 2)} s", ratio(peer, ours, 2)]
    seconds, _ = jobs.spans([measure([*JCRF, "--help"], folder / "log") for _ in range(3)], 2)
    yield ["`jcrf --help`", "", f"{seconds} s", ""]


def threshold_rows(folder: Path) -> Iterator[list[str]]:
    """With the model that `rows` trained. Half of its tokens begin an entity, so this is the dearest case."""
    tagger = jcrf.Tagger.load(folder / "run")
    sentences = jcrf.data.read(folder / "test.txt").sentences
    answers = tagger.tag, partial(tagger.entities, min_probability=THRESHOLD)
    for name, way in (("one sentence a call", one_by_one), ("all in one call", together)):
        best, likely = (
            each.rounds for each in race(*(partial(way, answer, sentences) for answer in answers), rounds=5)
        )
        yield [name, span(best, 0, 1000), span(likely, 0, 1000), ratio(likely, best, 2)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(["task", "CRFsuite", "jcrf", "speed-up"], rows(Path(folder)))
        print_table(["the test set", "best path, ms", "entities, ms", "ratio"], threshold_rows(Path(folder)))


if __name__ == "__main__":
    main()
