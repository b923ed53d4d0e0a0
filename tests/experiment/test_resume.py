import errno
import json
import os
import signal
import subprocess
import sys

import pytest

import jcrf
from tests.paths import QUICKSTART, TRAIN

LBFGS = {"train.checkpoint_every": 3, "train.l1": 0.1, "train.max_steps": 14, "report": False}
ADAM = {
    **LBFGS,
    "train.l1": 0,
    "train.optimizer": "adam",
    "train.batch_size": 16,
    "data.split.dev": 0.2,
    "train.patience": 9,
}

KILLED_IN_A_WRITE = """
import json, os, signal, sys, jcrf
writes, fsync = [], os.fsync
def dying(file):
    writes.append(file)
    if len(writes) == 5:  # the third checkpoint
        os.ftruncate(file, 1000)
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = dying
jcrf.run(sys.argv[1], sys.argv[2], overrides=json.loads(sys.argv[3]))
"""


def result(folder):
    history = [json.loads(line) | {"seconds": 0} for line in (folder / "history.jsonl").read_text().splitlines()]
    return (folder / "model.jcrf").read_bytes(), history, sorted(path.name for path in folder.iterdir())


def interrupt_at(step):
    return lambda record: record["step"] == step and os.kill(os.getpid(), signal.SIGINT)


@pytest.mark.parametrize("overrides", [LBFGS, ADAM], ids=["lbfgs", "adam"])
def test_a_run_killed_in_a_write_resumes_bit_for_bit(tmp_path, overrides):
    jcrf.run(QUICKSTART, tmp_path / "whole", overrides=overrides)
    command = [sys.executable, "-c", KILLED_IN_A_WRITE, QUICKSTART, tmp_path / "broken", json.dumps(overrides)]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert (tmp_path / "broken/checkpoint.jcrf").exists() and len(list((tmp_path / "broken").glob(".*.partial"))) == 1
    for _ in range(2):  # the second time it has finished
        jcrf.run(QUICKSTART, tmp_path / "broken", overrides=overrides, resume=True)
        assert result(tmp_path / "broken") == result(tmp_path / "whole")


def test_ctrl_c_saves_a_model_and_only_the_same_run_goes_on_from_it(tmp_path):
    jcrf.run(QUICKSTART, tmp_path / "whole", overrides=LBFGS, resume=True)  # there is nothing to resume, so it starts
    metrics = jcrf.run(QUICKSTART, tmp_path / "cut", overrides=LBFGS, on_step=interrupt_at(4)).metrics
    assert (metrics["stop_reason"], metrics["steps"]) == ("interrupted", 4) and jcrf.Tagger.load(
        tmp_path / "cut"
    ).labels
    (tmp_path / "other.txt").write_text(TRAIN.read_text().replace("spring O", "spring B-LOC"))
    for folder, changes, message in [
        ("cut", {"train.l2": 2}, r"train\.l2 was 0\.1, and is now 2\.0"),
        ("cut", {"data.train": tmp_path / "other.txt"}, "the training data differs"),
        ("whole", {"train.l2": 2}, "other data or settings"),
    ]:
        with pytest.raises(jcrf.InputError, match=message):
            jcrf.run(QUICKSTART, tmp_path / folder, overrides=LBFGS | changes, resume=True)
    with pytest.raises(jcrf.InputError, match="unfinished run"):
        jcrf.run(QUICKSTART, tmp_path / "cut", overrides=LBFGS)
    jcrf.run(QUICKSTART, tmp_path / "cut", overrides=LBFGS, resume=True)
    assert result(tmp_path / "cut") == result(tmp_path / "whole")


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    def full(file):
        os.ftruncate(file, 1000)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill_up(record):
        if record["step"] == 4:
            monkeypatch.setattr(os, "fsync", full)

    jcrf.run(QUICKSTART, tmp_path / "whole", overrides=LBFGS)
    with pytest.raises(jcrf.InputError, match=r"checkpoint\.jcrf: cannot be written: No space left"):
        jcrf.run(QUICKSTART, tmp_path / "full", overrides=LBFGS, on_step=fill_up)
    monkeypatch.undo()
    assert (tmp_path / "full/checkpoint.jcrf").stat().st_size > 1000
    jcrf.run(QUICKSTART, tmp_path / "full", overrides=LBFGS, resume=True)
    assert result(tmp_path / "full") == result(tmp_path / "whole")


SEGMENTS = {"model.kind": "semi_markov_crf", "features.templates": ["word[0]"], "features.gazetteers": {"g": "g.txt"}}
NUMBERS = {"data.train": "train.csv", "data.dev": "dev.csv", "train.patience": 3}
VECTORS = {"data.dev": "dev.txt", "features.templates": ["word[0]"], "features.word_vectors": "vectors.txt"}


@pytest.mark.parametrize(
    ("overrides", "changed", "message"),
    [
        (SEGMENTS, "g.txt", r"the content of features\.gazetteers\.g differs"),
        (NUMBERS, "dev.csv", "the dev set differs"),
        (VECTORS, "vectors.txt", "differs|has changed"),
    ],
    ids=["gazetteer", "numbers", "word_vectors"],
)
def test_a_change_that_the_training_attributes_do_not_show_is_refused(
    tmp_path, monkeypatch, overrides, changed, message
):
    monkeypatch.chdir(tmp_path)
    for name, text in {
        "train.txt": "in O\nNew B-LOC\nYork I-LOC\n\nNew O\nideas O\n",
        "dev.txt": "in O\nLima B-LOC\n",
        "g.txt": "New York\nSao Paulo 9\n",
        "train.csv": "x,label\n0,a\n1.5,a\n3,b\n4,b\n",
        "dev.csv": "x,label\n0.5,a\n9,b\n",
        "vectors.txt": "new 1 0\nyork 0 1\nin 2 2\nlima 1 9\n",
    }.items():
        (tmp_path / name).write_text(text)
    config = {"data": {"train": "train.txt"}, "train": {"max_steps": 3}, "report": False}
    jcrf.run(config, "whole", overrides=overrides)
    jcrf.run(config, "cut", overrides=overrides, on_step=interrupt_at(1))
    (tmp_path / changed).write_text((tmp_path / changed).read_text().replace("9", "8"))
    for folder in ("whole", "cut"):
        with pytest.raises(jcrf.InputError, match=message):
            jcrf.run(config, folder, overrides=overrides, resume=True)
