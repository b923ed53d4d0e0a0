"""Checkpoints of format version 2 hold the weights of a user's kind, and of a graph, as one vector. They still resume.

`python -m tests.experiment.test_stored_minibatches FOLDER` stores them, with the jcrf that it imports.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import jcrf
from jcrf import kinds
from jcrf.kinds import _kind
from tests.experiment.samples import interrupt_at
from tests.paths import ROOT

STORED = ROOT / "tests/stored/minibatches_of_2"
ADAM = {"optimizer": "adam", "batch_size": 2, "epochs": 3}
OWN = {"data": {"train": "words.txt"}, "features": {"templates": ["word[0]"]}, "model": {"kind": "own"}}
NETWORK = {"data": {"train": "nodes.csv"}, "model": {"kind": "graph_crf", "structure": "relational"}}
RUNS = {
    "adam": OWN | {"train": ADAM | {"average": True, "clip_norm": 0.5}},
    "lbfgs": OWN | {"train": {"max_steps": 4, "memory": 1, "tolerance": 0, "epochs": 7}},  # it ignored `epochs`
    "network": NETWORK | {"train": ADAM},
}


def loss(params, inputs, labels):
    scores = params["weights"][inputs.ids].sum(-2) + params["bias"]
    return ((scores - labels) ** 2 * jnp.asarray(inputs.mask)).sum(-1)


def fit(job):
    params = {"weights": np.zeros(len(job.vocabulary), np.float32), "bias": np.ones((), np.float32)}
    return job.minimize(loss, params, job.inputs, job.labels)


KIND = kinds.Kind(fit, lambda model, corpus: kinds.Answers(model, corpus, np.full((corpus.num_tokens, 2), 0.5)))


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_ends_where_it_would_have(name, tmp_path, monkeypatch):
    monkeypatch.setattr(_kind, "registered", {"own": KIND})
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    resumed = jcrf.run(RUNS[name] | {"report": False}, name, resume=True)
    assert resumed.metrics["objective"] == pytest.approx(json.loads(Path("unbroken.json").read_text())[name], rel=1e-4)


def store():
    kinds.register("own", KIND)
    Path("words.txt").write_text("d x\nb y\n\nc y\n\na x\nd x\n\nb y\n")
    Path("nodes.csv").write_text("id,links,text,label\na,b,one,P\nb,,two,P\nc,d,three,Q\nd,,four,Q\n")
    unbroken = {}
    for name, config in RUNS.items():
        unbroken[name] = jcrf.run(config).metrics["objective"]
        jcrf.run(config | {"report": False}, name, on_step=interrupt_at(3))
        for path in Path(name).iterdir():
            if path.name != "checkpoint.jcrf":
                path.unlink()
    Path("unbroken.json").write_text(json.dumps(unbroken))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    os.chdir(sys.argv[1])
    store()
