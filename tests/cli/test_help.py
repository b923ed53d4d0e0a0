"""The help is whole and its examples run, and an option takes only its own choices."""

import re
import shlex
import shutil

import pytest

from jcrf.cli._choices import Format
from jcrf.cli._commands import app
from jcrf.data.formats import EXTENSIONS
from tests.paths import ROOT, TEST, TRAIN

COMMANDS = {command.callback.__name__: command.callback for command in app.registered_commands}


@pytest.mark.parametrize("columns", ["50", "80"])
def test_each_summary_is_whole(cli, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", columns)
    text = " ".join(cli("--help")[1].split())
    for name, function in COMMANDS.items():
        assert f"{name} {function.__doc__.splitlines()[0]}" in text


def test_each_command_has_an_example_that_runs(cli, tmp_path):
    shutil.copy(TRAIN, "train.txt")
    shutil.copy(TEST, "test.txt")
    (tmp_path / "raw.txt").write_text("It rained. Anna Novak left.")
    (tmp_path / "model.uai").write_text("MARKOV 2 2 2 1 2 0 1 4 1 2 3 4")
    (tmp_path / "model.uai.evid").write_text("1 0 1")
    for name in COMMANDS:
        examples = re.findall(rf"^ +jcrf ({name} .*)", cli(name, "--help")[1], re.MULTILINE)
        assert examples, name
        for example in examples:
            line, _, target = example.partition(" > ")
            status, output, errors = cli(*shlex.split(line), *["report=false"] * (name in ("train", "run")))
            assert status == 0, errors
            if target:
                (tmp_path / target).write_text(output)


def test_the_help_of_train_names_the_formats_and_the_pages_with_the_keys(cli):
    text = cli("train", "--help")[1]
    pages = re.findall(r"docs/\w+\.md", text)
    assert len(pages) == 2 and all((ROOT / page).is_file() for page in pages)
    assert list(Format) == list(EXTENSIONS) and all(name in text for name in EXTENSIONS)


@pytest.mark.parametrize(
    ("line", "choice"),
    [
        ("tag m --output-format xml", "conllu"),
        ("tag m --scheme bio", "runs"),
        ("tag m --format xml", "word_tag"),
        ("select m --output-format same", "label-studio"),
        ("score --scheme bilou", "bioes"),
        ("compare a b --by words", "documents"),
        ("infer a --task MMAP", "mpe"),
        ("infer a --method magic", "mean_field"),
        ("infer a --iterations 0", "--iterations"),
    ],
)
def test_a_wrong_choice_gets_the_right_ones(cli, line, choice):
    status, _, error = cli(*line.split())
    assert status == 2 and choice in error.lower()


def test_a_choice_may_be_in_any_letter_case(cli):
    assert "FB1: 100.00" in cli("score", "--scheme", "RUNS", "--format", "CoNLL", stdin="a X X\nb O O\n")[1]
