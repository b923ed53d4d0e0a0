"""What a command writes is whole, and says what the model answered."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from jcrf import Tagger, data
from tests.paths import TEST, TRAIN


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("output") / "model.jcrf"
    Tagger.fit(data.read(TRAIN), config={"model": {"kind": "hmm"}}).save(path)
    return path


@pytest.mark.parametrize(
    ("line", "unbuffered"),
    [
        ("tag MODEL FILE", "1"),
        ("tag MODEL FILE", ""),
        ("select MODEL FILE", "1"),
        ("attributes MODEL FILE", "1"),
        ("inspect MODEL", ""),
        ("tag --help", "1"),
    ],
)
def test_output_that_is_cut_off_is_an_error_whatever_the_buffering(model, tmp_path, line, unbuffered):
    arguments = [{"MODEL": model, "FILE": TEST}.get(word, word) for word in line.split()]
    command = ["sh", "-c", 'ulimit -f 1; exec "$@" > out', "sh", sys.executable, "-B", "-m", "jcrf", *arguments]
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    done = subprocess.run(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True)
    assert done.stderr.endswith("error: standard output: cannot be written: File too large\n")
    assert done.returncode == 2


def test_a_full_pipe_that_does_not_block_is_waited_for(model, cli):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    arguments = ["tag", model, TRAIN, "--jsonl", "--marginals"]
    with subprocess.Popen([sys.executable, "-m", "jcrf", *arguments], stdout=writing) as process:
        os.close(writing)
        with os.fdopen(reading, "rb") as pipe:
            first = pipe.read(1)
            time.sleep(0.05)
            found = first + pipe.read()
    assert process.returncode == 0 and len(found) > 2**17
    assert found.decode() == cli(*arguments)[1]


@pytest.mark.parametrize("count", [1, 2])
def test_selected_sentences_have_their_places_in_the_document(model, cli, count):
    document = "It is what it is. Ada went home to Lima."
    arguments = [model, "--sentences", "--output-format", "jsonl"]
    selected = list(map(json.loads, cli("select", *arguments, "-n", count, stdin=document)[1].splitlines()))
    places = {"It is what it is.": (0, 17), "Ada went home to Lima.": (18, 40)}
    assert len(selected) == count
    for sentence in selected:
        assert (sentence["start"], sentence["end"]) == places[sentence["text"]]
        assert all(document[each["start"] : each["end"]] == each["text"] for each in sentence["entities"])


def test_segmented_output_with_a_threshold_scores_as_the_run_does(cli, tmp_path):
    random = np.random.default_rng(0)
    words = ["ab", "c", "abc", "ca", "b", "bca", "a"]
    for name in ("train.txt", "test.txt"):
        (tmp_path / name).write_text("".join(" ".join(random.choice(words, 6)) + "\n" for _ in range(30)))
    settings = ["data.format=segmented", "data.test=test.txt", "model.kind=hmm", "model.min_probability=0.8"]
    assert cli("train", "train.txt", *settings, "--out", "run")[0] == 0
    tagger = Tagger.load("run")
    sure = [entity.text for found in tagger.entities(data.read("test.txt", format="segmented")) for entity in found]
    assert 0 < len(sure) < 150
    (tmp_path / "tagged.txt").write_text(cli("tag", "run", "test.txt", "--output-format", "same")[1])
    formats = ["--format", "segmented", "--gold-format", "segmented"]
    scores = json.loads(cli("score", "tagged.txt", "--gold", "test.txt", *formats, "--json")[1])
    assert scores["f1"] == pytest.approx(json.loads((tmp_path / "run/metrics.json").read_text())["test"]["f1"])


def test_predictions_for_other_rows_than_the_gold_file_s_are_not_scored(cli, tmp_path):
    (tmp_path / "gold.csv").write_text("text,label\nvery good,yes\nvery bad,no\nso so,no\n")
    (tmp_path / "edited.csv").write_text("text,prediction\nVERY good,yes\nvery bad,no\nso so,no\n")
    (tmp_path / "sorted.csv").write_text("text,prediction\nso so,no\nvery bad,no\nvery good,yes\n")
    status, out, said = cli("score", "edited.csv", "--gold", "gold.csv")
    assert status == 0 and "100.00%" in out and "1 tokens or rows differ" in said
    status, out, said = cli("score", "sorted.csv", "--gold", "gold.csv")
    assert (status, out) == (2, "") and "2 of 3 tokens or rows differ, the first at sorted.csv:2" in said
