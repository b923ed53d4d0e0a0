"""What a command writes is whole, and says what the model answered."""

import json
import os
import subprocess
import sys
import time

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
