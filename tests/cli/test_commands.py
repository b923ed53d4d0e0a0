import json
import subprocess
import sys

import pytest

import jcrf
from jcrf.cli import _main, _terminal
from tests.paths import QUICKSTART, TEST, TRAIN


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    jcrf.run(QUICKSTART, out := tmp_path_factory.mktemp("run"))
    return out


def test_a_run_writes_its_folder_and_its_config_repeats_it(cli, tmp_path, folder):
    status, out, _ = cli("run", folder / "config.yaml", "--out", "again")
    names = {"config.yaml", "model.jcrf", "history.jsonl", "predictions.txt", "report.html", "metrics.json"}
    assert status == 0 and "f1" in out and {path.name for path in (tmp_path / "again").iterdir()} == names
    assert (tmp_path / "again/model.jcrf").read_bytes() == (folder / "model.jcrf").read_bytes()
    metrics, history = (
        json.loads((folder / "metrics.json").read_text()),
        (folder / "history.jsonl").read_text().splitlines(),
    )
    assert metrics["stop_reason"] == "converged" and json.loads(history[-1])["objective"] == metrics["objective"]
    assert json.loads(cli("score", folder / "predictions.txt", "--json")[1]).items() <= metrics["test"].items()


def test_train_needs_no_config_and_never_overwrites_without_force(cli, tmp_path, folder):
    assert cli("train", TRAIN, "--out", "m")[0] == 0
    assert (tmp_path / "m/model.jcrf").read_bytes() == (folder / "model.jcrf").read_bytes()
    status, _, error = cli("train", TRAIN, "train.l2=5", "--out", "m")
    assert status == 2 and "--force" in error
    assert cli("train", "missing.txt", "--out", "m", "--force")[0] == 2 and (tmp_path / "m/metrics.json").exists()
    assert cli("train", TRAIN, "train.l2=5", "--out", "m", "--force")[0] == 0
    assert (tmp_path / "m/model.jcrf").read_bytes() != (folder / "model.jcrf").read_bytes()


def test_tag_takes_the_columns_with_or_without_the_label(cli, folder):
    labelled = cli("tag", folder / "model.jcrf", TEST)[1].splitlines()
    bare = cli("tag", folder, stdin="".join(line.split(" ")[0] + "\n" for line in TEST.read_text().splitlines()))[1]
    assert [line.rpartition(" ")[0] for line in labelled] == TEST.read_text().splitlines()
    assert [line.split()[-1:] for line in labelled] == [line.split()[-1:] for line in bare.splitlines()]
    assert cli("tag", folder, stdin="") == (0, "", "")


def test_the_demo_tells_the_city_from_the_newspaper(cli, folder):
    text = "Emma Stone reads the New York Times when she is in New York."
    record, blank = map(
        json.loads,
        cli("tag", folder, "--text", "--jsonl", "--marginals", "--top-k", 2, stdin=f"{text}\n\n")[1].splitlines(),
    )
    found = [(text[entity["start"] : entity["end"]], entity["type"]) for entity in record["entities"]]
    assert found == [("Emma Stone", "PER"), ("New York Times", "ORG"), ("New York", "LOC")]
    assert record["top_k"][0]["labels"] == record["labels"] and blank["tokens"] == []
    last = cli("tag", folder, "--text", "--marginals", "--top-k", 2, stdin=text)[1].split("\n")[-4].split("\t")
    assert (last[0], last[-1]) == ("York", "I-LOC") and last[1].startswith("I-LOC/0.")
    assert float(last[-2]) == pytest.approx(record["marginals"][-2]["I-LOC"], abs=1e-6)


def test_a_pipe_gets_each_answer_at_once_and_neither_jax_nor_scipy_is_imported(folder):
    script = (
        "import atexit, sys; atexit.register(lambda: print('jax' in sys.modules or 'scipy' in sys.modules));"
        "from jcrf.cli import main; main()"
    )
    assert subprocess.check_output([sys.executable, "-c", script, "--help"], text=True).endswith("False\n")
    command = [sys.executable, "-c", script, "tag", folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        process.stdin.write("in\nParis\n\n")
        assert [process.stdout.readline().split() for _ in range(3)] == [["in", "O"], ["Paris", "B-LOC"], []]
        assert process.communicate()[0] == "False\n"


@pytest.mark.parametrize("switches", [(), *((name,) for name in _main._SWITCHES), ("--text", "--jsonl", "--marginals")])
def test_a_plain_tag_does_what_it_does_through_typer(cli, folder, monkeypatch, tmp_path, switches):
    (tmp_path / "a.txt").write_text(text := "in\nParis\n\n")
    lines = [["tag", str(folder), "a.txt", *switches], ["tag", *switches, str(folder)]]
    assert all(map(_main.plain_tag, lines))
    plain = [cli(*line, stdin=text) for line in lines]
    monkeypatch.setattr(_main, "plain_tag", lambda words: None)
    assert plain == [cli(*line, stdin=text) for line in lines] and plain[0][0] == 0


@pytest.mark.parametrize("line", ["", "tag", "inspect .", "tag . . .", "tag . -", "tag . --help", "tag . none.txt"])
def test_all_else_is_left_to_typer(line):
    assert _main.plain_tag(line.split()) is None


def test_tagging_ends_quietly_when_its_reader_has_gone(folder):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "jcrf", "tag", folder], **pipes) as process:
        process.stdout.close()
        assert process.communicate(b"in\nParis\n\n")[1] == b"" and process.returncode == 1


def test_importing_inference_loads_no_application_and_changes_no_settings():
    script = (
        "import os, sys, jax; before = dict(os.environ), dict(jax.config.values); import jcrf.chain, jcrf.graph\n"
        "assert not {'pydantic', 'yaml', 'typer', 'optax', 'safetensors', 'jcrf.data'} & set(sys.modules)\n"
        "import jcrf.experiment, jcrf.cli\n"
        "assert before[0] == os.environ and before[1].items() <= jax.config.values.items()"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (b"a O\nb c O\nd O\n", [], "t.txt:2: has 3 columns"),
        (b"a O\n", ["data.test=none.txt"], "none.txt: cannot be read"),
        (b"a O\n\xff O\n", [], "t.txt:2: these bytes are not"),
        (b"a O\n", ["train.l22=1"], "unknown key 'train.l22'; did you mean 'l2'"),
        (b"a O\n", ["features.templates=['pos[0]']"], "no input column 'pos'"),
        (b"\n\n", [], "t.txt: holds no data"),
        (b"a O\n", ["train.patience=2"], "needs a dev set"),
        (b"a O\n", ["data.split.dev=0.5"], "too few"),
        (b"a O\n", ["--out", "t.txt/m"], "t.txt/m: cannot be written"),
        (b"a \x1b[2J\nb O\n", ["model.constraints=bio"], r"\x1b[2J"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2_before_any_training(cli, tmp_path, content, arguments, message):
    (tmp_path / "t.txt").write_bytes(content)
    status, out, error = cli("train", "t.txt", "--out", "m", *arguments)
    assert (status, out, error.count("error: ")) == (2, "", 1) and message in error.splitlines()[-1]
    assert not (tmp_path / "m").exists()


def test_a_cut_off_model_is_named(cli, tmp_path, folder):
    (tmp_path / "cut.jcrf").write_bytes((folder / "model.jcrf").read_bytes()[:-10])
    status, _, error = cli("tag", "cut.jcrf", TEST)
    assert status == 2 and "cut.jcrf: is not a whole jcrf model" in error


def test_a_users_own_config_is_not_overwritten(cli, tmp_path):
    (tmp_path / "config.yaml").write_text(mine := f"data: {{train: {TRAIN}}}")
    assert cli("run", "config.yaml", "--out", ".")[0] == 2 and (tmp_path / "config.yaml").read_text() == mine


def test_a_label_only_in_the_test_set_is_an_error_with_a_notice(cli, tmp_path):
    (tmp_path / "t.txt").write_text("in O\nParis B-CITY\n")
    _, out, error = cli("train", TRAIN, "data.test=t.txt", "--out", "m")
    assert "the model lacks count as errors: B-CITY" in error and "accuracy 50.00" in out


def test_control_characters_are_escaped_on_a_terminal_only(capsys, monkeypatch):
    _terminal.show("a\x1b[2J\tb\n")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    _terminal.show("a\x1b[2J\tb\n")
    assert capsys.readouterr().out == "a\x1b[2J\tb\na\\x1b[2J\tb\n"


def test_score_reproduces_conlleval_and_the_wnut_result(cli, data_dir):
    assert cli("score", data_dir / "conlleval/output.txt")[1] == (data_dir / "conlleval/result.txt").read_text()
    submission, gold = data_dir / "wnut17/submission_spinningbytes.txt", data_dir / "wnut17/emerging.test.annotated"
    assert "FB1:  40.78" in cli("score", submission, "--gold", gold)[1]


def test_score_strict_and_files_that_do_not_line_up(cli, tmp_path):
    rows = "a B-X I-X\nb I-X I-X\n"
    assert [json.loads(cli("score", "-", "--json", *flags, stdin=rows)[1])["f1"] for flags in ([], ["--strict"])] == [
        1,
        0,
    ]
    assert "do not line up" in cli("score", "-", "--gold", TEST, stdin=rows)[2]
    assert "give --gold" in cli("score", TEST)[2]


@pytest.mark.parametrize("option", [["--marginals"], ["--top-k", 2]])
def test_score_does_not_take_probabilities_for_gold_labels(cli, folder, option):
    tagged = cli("tag", folder, TEST, *option)[1]
    right = cli("score", folder / "predictions.txt")[1]
    assert cli("score", "-", stdin=tagged)[1] == cli("score", "-", "--gold", TEST, stdin=tagged)[1] == right
    tagged = cli("tag", folder, "--text", *option, stdin="Emma Stone is here\n")[1]
    assert "give --gold" in cli("score", "-", stdin=tagged)[2]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_score_reads_a_tagged_table(cli, tmp_path, separator):
    def write(name, *rows):
        path = tmp_path / (name + (".tsv" if separator == "\t" else ".csv"))
        path.write_text("".join(separator.join(row) + "\r\n" for row in rows))
        return path

    gold = write("gold", ["Class", "text"], ["+", "so good"], ["-", "so bad"], ["-", "not good"], ["+", "fine"])
    rows = [["'+", "so good", "'+"], ["'-", "so bad", "'-"], ["'-", "not good", "'+"], ["'+", "fine", "'+"]]
    both = write("both", ["Class", "text", "prediction"], *rows)
    alone = write("alone", ["text", "prediction"], *(row[1:] for row in rows))
    for arguments in ([both], [alone, "--gold", gold]):
        assert json.loads(cli("score", *arguments, "--json")[1])["accuracy"] == 0.75
    assert "give --gold" in cli("score", alone)[2]


def test_score_reads_a_piped_table_with_its_own_names_and_a_gold_file_in_its_own_encoding(cli, tmp_path):
    tagged = "Review,Mood,prediction\nsuper,très bon,très bon\nnul,mauvais,très bon\n"
    table = ["--format", "csv", "--label", "mood", "--json"]
    assert json.loads(cli("score", *table, stdin=tagged)[1])["accuracy"] == 0.5
    rows = ["super;très bon\n", "nul;mauvais\n"]
    for name, order in (("same.csv", rows), ("sorted.csv", rows[::-1])):
        (tmp_path / name).write_text("".join(["Review;Mood\n", *order]), encoding="cp1252")
    assert "--gold-encoding" in cli("score", *table, "--gold", "same.csv", stdin=tagged)[2]
    same, moved = (
        cli("score", *table, "--gold", name, "--gold-encoding", "cp1252", stdin=tagged)
        for name in ("same.csv", "sorted.csv")
    )
    assert json.loads(same[1])["accuracy"] == 0.5 and not same[2] and "2 tokens or rows differ" in moved[2]


def test_score_takes_the_named_field_of_conllu_and_notes_a_wrong_one(cli, tmp_path):
    (tmp_path / "gold.conllu").write_text("1\tRain\train\tNOUN\tNN\t_\t0\troot\t_\t_\n")
    assert "never has; see --label" in cli("score", "--gold", "gold.conllu", stdin="Rain NN\n")[2]
    assert "100.00%" in cli("score", "--gold", "gold.conllu", "--label", "xpos", stdin="Rain NN\n")[1]


def test_an_unused_gazetteer_gets_a_note(cli):
    options = "model.kind=hmm", "features.gazetteers={places: [Lima]}", "--out", "m", "--force"
    assert "no template uses" in cli("train", TEST, "features.templates=['word[0]']", *options)[2]
    assert "no template uses" not in cli("train", TEST, *options)[2]


def test_score_takes_gold_labels_in_any_format(cli, tmp_path):
    (tmp_path / "gold.jsonl").write_text('{"text": "In New York", "spans": [[3, 11, "LOC"]]}')
    (tmp_path / "found.tsv").write_text("In\tO\nNew\tB-LOC\nYork\tI-LOC\n")
    assert json.loads(cli("score", "found.tsv", "--gold", "gold.jsonl", "--json")[1])["f1"] == 1


def test_a_gazetteer_is_one_column(cli, tmp_path):
    def train(name, content):
        (tmp_path / name).write_text(content)
        return cli("train", TEST, "model.kind=hmm", f"features.gazetteers={{places: {name}}}", "--out", "m", "--force")

    assert train("a.csv", '"Washington, D.C.",\nParis,\n')[0] == 0
    assert jcrf.Tagger.load("m").vocabulary.gazetteers["places"].entries == {"washington,d.c.", "paris"}
    assert "b.csv:2: has several columns" in train("b.csv", "Lima\nParis;France\n")[2]
    assert "c.txt:1: has several columns" in train("c.txt", "Paris\tLOC\n")[2]


def test_a_test_file_in_another_scheme_gets_a_note(cli, tmp_path):
    (tmp_path / "iob1.txt").write_text("in O\nNew I-LOC\nYork I-LOC\n")
    notes = [
        cli("train", TEST, "model.kind=hmm", f"data.test={x}", "--out", "m", "--force")[2] for x in ("iob1.txt", TEST)
    ]
    assert "its labels are iob1, but the model's are bio" in notes[0] and "its labels are" not in notes[1]


def test_score_notes_labels_that_differ_only_in_case(cli):
    assert "NN, nn differ only in case" in cli("score", "-", stdin="a NN nn\nb VB VB\n")[2]


def test_score_takes_a_file_that_is_all_wrong(cli):
    assert json.loads(cli("score", "-", "--json", stdin="B-X O\n")[1])["f1"] == 0


def test_raw_text_without_the_option_is_pointed_to_it(cli, folder):
    assert all("--text" in cli("tag", folder, stdin=text)[2] for text in ("Emma Stone\n", "Emma Stone is here\n"))


def test_typed_text_is_utf8_whatever_the_training_file_was(cli, tmp_path):
    (tmp_path / "t.txt").write_text("Zoë B-PER\nsings O\n", encoding="cp1252")
    cli("train", "t.txt", "data.encoding=cp1252", "model.kind=hmm", "--out", "m")
    assert cli("tag", "m", "--text", stdin="Zoë sings")[1].split() == ["Zoë", "B-PER", "sings", "O"]
    assert cli("tag", "m", "t.txt")[1].split()[0] == "Zoë"


def test_a_model_of_chinese_words_refuses_raw_text(cli, tmp_path):
    (tmp_path / "t.txt").write_text("北京 B-LOC\n欢迎 O\n你们 O\n", encoding="utf-8")
    cli("train", "t.txt", "model.kind=hmm", "features.templates=['word[0]']", "--out", "m")
    assert "segment the text first" in cli("tag", "m", "--text", stdin="北京欢迎你们")[2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "word,label\nNew,JJ\nYork,NN\n", "seems to hold a token a row"),
        ("t.csv", "text,label\nNew,B-X\nYork,I-X\n", "each sequence is one token"),
        (
            "t.jsonl",
            '{"text": "a b", "spans": [[0, 1, "X"]]}\n{"text": "a b", "spams": []}\n',
            "t.jsonl:2: an example is not annotated",
        ),
    ],
)
def test_data_that_is_likely_misread_is_named(cli, tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    assert message in cli("train", name, "model.kind=naive_bayes", "report=false", "--out", "m")[2]
