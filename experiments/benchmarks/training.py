"""jcrf against python-crfsuite, each as a whole process from the file to the saved model.

python -m experiments.benchmarks.training [JOB ...]
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from experiments.benchmarks import jobs
from experiments.benchmarks.jobs import JCRF, JOBS, PEER, measure
from experiments.benchmarks.timing import span
from experiments.tables import print_table
from jcrf import InputError, data, metrics

ROUNDS, PEER_SECONDS = 3, 100
"""The peer starts no further round once it has taken so long."""


def score(tag: list[object], folder: Path) -> str:
    """Both tools write each token's gold label, and then their own."""
    measure(tag, folder / "tagged.txt")
    sentences = (folder / "tagged.txt").read_text(encoding="utf-8").strip("\n").split("\n\n")
    rows = [[line.split() for line in sentence.split("\n")] for sentence in sentences]
    gold = [[row[-2] for row in sentence] for sentence in rows]
    predicted = [[row[-1] for row in sentence] for sentence in rows]
    summary = metrics.score(gold, predicted).summary()
    return f"F1 {100 * summary['f1']:.2f}" if summary["f1"] else f"accuracy {100 * summary['accuracy']:.2f}"


def compare(name: str, folder: Path) -> Iterator[list[object]]:
    """We run before and after each of the peer's runs, and are compared with it both times."""
    files = jobs.write(JOBS[name], folder)
    log, ours, theirs = folder / "log", [], []
    peer_model, run = folder / "peer.crfsuite", [*JCRF, "run", files.config, "--out", folder / "run", "--force"]
    ours.append(measure(run, log))
    while len(theirs) < ROUNDS and sum(cost.seconds for cost in theirs) < PEER_SECONDS:
        theirs.append(measure([*PEER, "train", files.peer_job, files.train, peer_model], folder / "peer.json"))
        ours.append(measure(run, log))
    results = [json.loads(path.read_text()) for path in (folder / "peer.json", folder / "run/metrics.json")]
    tags = [*PEER, "tag", files.peer_job, files.test, peer_model], [*JCRF, "tag", folder / "run", files.test]
    speeds = [peer.seconds / own.seconds for i, peer in enumerate(theirs) for own in ours[i : i + 2]]
    for tool, costs, result, tag in zip(("CRFsuite", "jcrf"), (theirs, ours), results, tags, strict=True):
        figures = f"{result['objective']:.2f}", result["steps"], f"{result['active_weights']:,}", score(tag, folder)
        seconds, megabytes = jobs.spans(costs, 1)
        yield [name, tool, seconds, f"**{span(speeds)}×**" if tool == "jcrf" else "", megabytes, *figures]


def check_jobs(names: list[str]) -> None:
    """Before the first job, so that one which cannot run does not fail an hour later."""
    for name in names:
        if name not in JOBS:
            sys.exit(f"unknown job {name!r}; choose from: {', '.join(JOBS)}")
        try:
            data.read(JOBS[name].test, columns=JOBS[name].columns)
        except InputError as error:
            sys.exit(f"the job {name} cannot run: {error}")


def main() -> None:
    names = sys.argv[1:] or list(JOBS)
    check_jobs(names)
    header = ["job", "tool", "seconds", "speed-up", "peak MB", "objective", "steps", "active weights", "test"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(header, (row for name in names for row in compare(name, Path(folder))))


if __name__ == "__main__":
    main()
