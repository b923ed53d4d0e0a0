"""Training jobs, written out so that jcrf and CRFsuite read the same file and get the same attributes."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from experiments.benchmarks.timing import span
from jcrf import _config, data
from jcrf._encoding import _templates
from jcrf.data._internal import Layout, Sets, columns

JCRF = [sys.executable, "-m", "jcrf"]
PEER = [sys.executable, str(Path(__file__).with_name("crfsuite_peer.py"))]


class Job(NamedTuple):
    train: str
    test: str
    features: dict[str, Any]
    columns: list[str] | None = None
    l1: float = 0.0
    l2: float = 1.0
    peer_iterations: int | None = None
    """None leaves CRFsuite to its own stopping rule."""


_CONLL = "dataset:conll2000/train.txt", "dataset:conll2000/test.txt"
_CHUNKING = Job(*_CONLL, {"template_file": "dataset:crfpp/chunking/template"})
JOBS = {
    "chunking": _CHUNKING,
    "chunking_l1": _CHUNKING._replace(l1=1.0, l2=0.0, peer_iterations=300),
    "pos": Job(*_CONLL, {"preset": "words"}, ["word", "label", "_"]),
    "segmentation": Job(
        *(f"dataset:uner_zh_gsdsimp/segmented/{n}" for n in ("train", "test")), {"preset": "characters"}
    ),
    "wnut17": Job("dataset:wnut17/wnut17train.conll", "dataset:wnut17/emerging.test.annotated", {"preset": "words"}),
    "ocr_large": Job("dataset:ocr/large/train", "dataset:ocr/large/test", {"templates": ["bias"], "pairs": "all"}),
}


class Files(NamedTuple):
    train: Path
    test: Path
    config: Path
    peer_job: Path


def write(job: Job, folder: Path) -> Files:
    corpora = {name: data.read(getattr(job, name), columns=job.columns) for name in ("train", "test")}
    train, test = (_write_corpus(corpus, folder / name) for name, corpus in corpora.items())
    config = {
        "data": {"train": str(train), "partial_labels": False},
        "features": job.features | {"standardize": False},
        "model": {"boundaries": False, "constraints": "none"},
        "train": {"l1": job.l1, "l2": job.l2},
        "report": False,
    }
    parameters = {"c1": job.l1, "c2": job.l2, "feature.possible_transitions": True}
    parameters["feature.possible_states"] = job.features.get("pairs") == "all"
    parameters |= {"max_iterations": job.peer_iterations} if job.peer_iterations else {}
    templates = _templates.templates(_config.load(config), Sets(corpora["train"], {}, Layout()), {})
    peer = {"columns": list(corpora["train"].columns), "templates": templates, "parameters": parameters}
    (folder / "config.yaml").write_text(json.dumps(config))
    (folder / "job.json").write_text(json.dumps(peer))
    return Files(train, test, folder / "config.yaml", folder / "job.json")


def _write_corpus(corpus: data.Corpus, stem: Path) -> Path:
    if corpus.vectors is None:
        stem.with_suffix(".txt").write_text(columns(corpus, []), encoding="utf-8")
        return stem.with_suffix(".txt")
    labels = np.array(corpus.token_labels)
    np.savez(stem, vectors=corpus.vectors.astype(np.uint8), labels=labels, lengths=corpus.lengths)
    return stem.with_suffix(".npz")


class Cost(NamedTuple):
    seconds: float
    megabytes: float


# On Linux a child's peak memory starts from its parent's, so a small process stands between.
_MEASURE = (
    "import resource, subprocess, sys, time; began = time.perf_counter(); subprocess.run(sys.argv[1:], check=True); "
    "print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
)


def measure(command: list[Any], output: Path) -> Cost:
    """A whole process, from its start to its exit, with no compilation cache."""
    left_out = ("JAX_COMPILATION_CACHE_DIR", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if name not in left_out}
    with output.open("wb") as file:
        wrapped = [sys.executable, "-c", _MEASURE, *map(str, command)]
        done = subprocess.run(wrapped, stdout=file, stderr=subprocess.PIPE, env=environment, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    seconds, peak = map(float, done.stderr.split()[-2:])
    return Cost(seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


def spans(costs: Sequence[Cost], digits: int) -> tuple[str, str]:
    """Of the seconds, and of the megabytes."""
    return span((cost.seconds for cost in costs), digits), span((cost.megabytes for cost in costs), 0)
