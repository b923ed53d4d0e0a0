import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pycrfsuite
import pytest

from jcrf import Tagger
from jcrf.cli import main
from jcrf.data._layout import Layout
from tests.fitted.test_explain import LABELS, random_tagger
from tests.tagger.test_crfsuite import train

WORDS = ["in", "北京", "\x1b[2J"]


@pytest.fixture
def tagger(tmp_path):
    tagger = Tagger(replace(random_tagger([WORDS]).model, layout=Layout("conll", ("word", "label"))))
    tagger.save(tmp_path / "model.jcrf")
    (tmp_path / "input.txt").write_text("\n".join(WORDS) + "\n", encoding="utf-8")
    return tagger


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["jcrf", *line.split()])
        with pytest.raises(SystemExit) as exit:
            main()
        assert exit.value.code == status
        return capsys.readouterr()[bool(status)]

    return run


def lists(output):
    blocks = [block.splitlines() for block in output.split("\n\n")[1:]]
    return {heading: [tuple(line.split(None, 1)) for line in lines] for heading, *lines in blocks}


def test_inspect_shows_labels_transitions_and_features(tagger, command):
    output, params = command("inspect . --top 99"), tagger.params
    found, best = lists(output), params.weights[:, -1].argmax()
    assert f"labels:  {' '.join(LABELS)}" in output
    assert found["For O"][0] == (
        f"{params.weights[best, -1]:+.4f}",
        tagger.vocabulary.names([best])[0].replace("\x1b", r"\x1b"),
    )
    assert len(found["For O"]) + len(found["Against O"]) == len(tagger.vocabulary)
    steps = {name: float(weight) for weight, name in found["Highest transitions"]}
    assert steps["B-X -> I-X"] == pytest.approx(params.transitions[0, 1], abs=1e-4)
    assert steps["(start) -> O"] == pytest.approx(params.start[-1], abs=1e-4)
    assert list(steps.values()) == sorted(steps.values(), reverse=True)
    assert "O -> I-X" not in steps
    assert "\x1b" not in output


def test_inspect_can_keep_to_one_label(tagger, command):
    found = lists(command("inspect . --top 2 --label I-Y"))
    assert list(found) == ["Highest transitions", "Lowest transitions", "For I-Y", "Against I-Y"]
    assert all(len(lines) == 2 for lines in found.values())
    assert all("I-Y" in name for _, name in found["Lowest transitions"])


def test_inspecting_and_explaining_import_no_jax(tagger, tmp_path):
    script = (
        "import sys; from jcrf.cli._commands import app\n"
        "for line in ('inspect .', 'tag . input.txt --explain'): app(line.split(), standalone_mode=False)\n"
        "sys.exit('jax' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)


def test_the_lines_of_an_explanation_add_up(tagger, command):
    blocks = re.split(r"\n(?=\d)", command("tag . input.txt --explain").strip())
    assert len(blocks) == len(WORDS)
    for position, (heading, *lines) in enumerate(map(str.splitlines, blocks)):
        found = tagger.explain(WORDS, position)
        assert heading.endswith(f": {found.label}, not {found.rival}, by {found.margin:.4f}")
        assert sum(float(line.split()[0]) for line in lines) == pytest.approx(found.margin, abs=1e-3)


def test_json_has_every_contribution_and_null_for_an_impossible_rival(tagger, command):
    first, second, _ = json.loads(command("tag . input.txt --jsonl --rival I-X"))["explanations"]
    assert first is None
    assert second["contributions"] == [part._asdict() for part in tagger.explain(WORDS, 1, "I-X").contributions]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect . --label o", "did you mean 'O'"),
        ("inspect absent", "absent: cannot be read"),
        ("inspect input.txt", "another kind of file"),
        ("tag . input.txt --rival Z", "no label 'Z'"),
        ("tag . input.txt --explain --marginals", "add --jsonl"),
        ("tag . long.txt --explain", "long.txt:1: the sequence is past the limit of 10,000"),
    ],
)
def test_a_mistake_exits_with_2(tagger, command, line, message, tmp_path):
    (tmp_path / "long.txt").write_text("in\n" * 10_001)
    assert message in command(line, 2)


def test_a_crfsuite_model_tags_crfsuites_text_format(command, tmp_path):
    items = [{"w:in": 1.0, "size": 0.5}, {"w:Oslo": 1.0, "size": 2.0}]
    theirs = pycrfsuite.Tagger()
    theirs.open(str(train(tmp_path / "model.crfsuite", [items], [["O", "B-LOC"]])))
    (tmp_path / "input.txt").write_text("O\tw\\:in\tsize:0.5\nO\tw\\:Oslo\tsize:2\n")
    rows = [line.split("\t") for line in command("tag model.crfsuite input.txt").strip().splitlines()]
    assert [row[-1] for row in rows] == theirs.tag(items) == ["O", "B-LOC"]
    weight, name = lists(command("inspect model.crfsuite"))["For O"][0]
    assert name == "w:in"
    assert np.isclose(float(weight), theirs.info().state_features["w:in", "O"], atol=1e-4)
