"""A run that a release began ends as it would have ended there, whatever defaults have changed since.

`python -m tests.experiment.test_stored_runs FOLDER` stores such runs, with the jcrf that it imports.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import jcrf
from tests.experiment.samples import WORD, ambiguous, interrupt_at, write
from tests.paths import ROOT

STORED = ROOT / "tests" / "stored" / "2" / "runs"
SHORT = {"max_steps": 5, "memory": 1, "tolerance": 0}
RUNS = {
    "split": {"data": {"train": "a.txt", "split": {"dev": 0.5}}, "features": WORD},
    "init": {"data": {"train": "*.txt", "test": "b.txt"}, "train": SHORT | {"init": "split/model.jcrf"}},
    "numbers": {"data": {"train": "numbers.csv"}},
    "grid": {"data": {"train": "grids.npz"}, "model": {"kind": "graph_crf", "structure": "grid"}},
    "sweep": {"data": {"train": "a.txt"}, "features": WORD, "sweep": {"folds": 3}},
}


def config_of(name):
    return {"train": SHORT, "report": False} | RUNS[name]


def outcome(metrics):
    """The objective and the scores of a run, or of all the runs of a sweep."""
    if "runs" in metrics:
        runs = [*(run["metrics"] for run in metrics["runs"]), metrics["final"]]
        return [value for run in runs for value in outcome(run)]
    scores = [metrics[name][key] for name in ("dev", "test") if name in metrics for key in ("accuracy", "f1")]
    return [metrics["objective"], *scores]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "runs"))
    return json.loads(Path("unbroken.json").read_text())


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_resumes_with_the_defaults_that_it_began_with(name, stored):
    for _ in range(2):  # the second time it has finished
        assert outcome(jcrf.run(config_of(name), name, resume=True).metrics) == pytest.approx(stored[name], rel=1e-3)


def test_a_stored_checkpoint_alone_tells_the_defaults(stored):
    for name in ("config.yaml", "metrics.json", "model.jcrf"):
        Path("split", name).unlink()
    resumed = jcrf.run(config_of("split"), "split", resume=True)
    assert outcome(resumed.metrics) == pytest.approx(stored["split"], rel=1e-3)


def test_a_new_run_has_the_new_defaults_and_the_changelogs_settings_give_the_old(stored):
    assert jcrf.run(config_of("split")).metrics["dev"]["f1"] > 0.4
    former = {"data.split.shuffle": True, "model.min_probability": "none"}
    assert outcome(jcrf.run(config_of("split"), overrides=former).metrics) == pytest.approx(stored["split"], rel=1e-3)


def test_a_stored_run_refuses_a_new_default_that_is_asked_for(stored):
    with pytest.raises(jcrf.InputError, match="was made by another run"):
        jcrf.run(config_of("init"), "init", overrides={"train.toward_init": True}, resume=True)


def store():
    write("a.txt", ambiguous(160))
    write("b.txt", ambiguous(10, seed=1))
    Path("numbers.csv").write_text("x,y,label\n0.01,5,a\n0.03,9,a\n0.02,4,b\n0.05,7,b\n0.06,1,b\n")
    labels = np.array([[[0] * 3, [1] * 3], [[1] * 3, [0] * 3]])
    np.savez("grids.npz", images=np.where(np.arange(3) < 1, labels, 2), labels=labels)
    unbroken = {}
    for name in RUNS:
        unbroken[name] = outcome(jcrf.run(config_of(name)).metrics)
        jcrf.run(config_of(name), name, on_step=interrupt_at(8 if name == "sweep" else 2))
    Path("unbroken.json").write_text(json.dumps(unbroken))
    for path in list(Path().glob("*/**/*.*")):
        if path.name in ("history.jsonl", "predictions.txt", "summary.md"):
            path.unlink()
        elif path.name == "config.yaml":
            path.write_text(path.read_text().replace(f"{Path.cwd()}/", "../" * (len(path.parts) - 1)))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    os.chdir(sys.argv[1])
    store()
