import json

import pytest

from jcrf import metrics

GOLD = ["B-X", "I-X", "O", "B-Y"]


def tagged(path, rows, gold=GOLD, documents=False):
    sentences = ["".join(f"w{t} {a} {b}\n" for t, (a, b) in enumerate(zip(gold, row, strict=True))) for row in rows]
    path.write_text(
        "".join("-DOCSTART- O O\n\n" * (documents and i % 2 == 0) + s + "\n" for i, s in enumerate(sentences))
    )


def test_the_difference_is_that_of_the_scores_and_the_changes_are_listed(cli, tmp_path):
    a, b = [["B-X", "O", "O", "B-Y"]] * 30 + [GOLD] * 10, [GOLD] * 39 + [["O"] * 4]
    tagged(tmp_path / "a.txt", a, documents=True), tagged(tmp_path / "b.txt", b)
    found = json.loads(cli("compare", "a.txt", "b.txt", "--json")[1])
    before, after = (metrics.score([GOLD] * 40, each) for each in (a, b))
    assert found["difference"] == pytest.approx(after.entities.f1 - before.entities.f1)
    assert found["by_type"]["Y"]["b"] == pytest.approx(after.by_type["Y"].f1)
    assert 0 < found["interval"][0] < found["difference"] < found["interval"][1]
    assert found["p_value"] < 0.002 and found["by_type"]["Y"]["p_value"] > 0.5
    assert (found["unit"], found["units"], [each["gain"] for each in found["changed"]]) == (
        "documents",
        20,
        [2] * 30 + [-2],
    )
    text = cli("compare", "a.txt", "b.txt", "--by", "sentences")[1]
    assert all(part in text for part in ("40 sequences", "better in 30, and worse in 1", "w1: gold I-X, A O, B I-X"))


def test_a_run_does_not_differ_from_itself_and_keeps_its_documents(cli, tmp_path):
    (tmp_path / "pos.txt").write_text("-DOCSTART- O\n\nthe DT\nrun NN\n\nrun VB\n\nrun NN\n\n" * 20)
    assert cli("train", "pos.txt", "data.test=pos.txt", "model.kind=hmm", "--out", "run")[0] == 0
    found = json.loads(cli("compare", "run", "run", "--json")[1])
    assert found["a"] == json.loads((tmp_path / "run/metrics.json").read_text())["test"]["accuracy"] < 1
    assert [found[key] for key in ("difference", "interval", "p_value", "changed", "units")] == [0, [0, 0], 1, [], 20]


def test_different_test_sets_are_refused_and_a_small_one_gets_a_note(cli, tmp_path):
    (
        tagged(tmp_path / "a.txt", [GOLD]),
        tagged(tmp_path / "b.txt", [GOLD] * 2),
        tagged(tmp_path / "c.txt", [GOLD], ["O"] * 4),
    )
    assert "has 1 sequences, but" in cli("compare", "a.txt", "b.txt")[2]
    assert "a.txt:1 and c.txt:1 have different gold labels" in cli("compare", "a.txt", "c.txt")[2]
    assert "no finished run" in cli("compare", ".", "a.txt")[2]
    assert "too few" in cli("compare", "a.txt", "a.txt")[2]


@pytest.mark.parametrize("name", ["gold.txt", "copy.txt"])
def test_the_gold_file_in_place_of_predictions_gets_a_note(cli, tmp_path, name):
    tagged(tmp_path / "a.txt", [["O"] * 4])
    (tmp_path / "gold.txt").write_text(text := "".join(f"w{t} {label}\n" for t, label in enumerate(GOLD)))
    (tmp_path / name).write_text(text)
    notes = cli("compare", "a.txt", name, "--gold", "gold.txt")[2]
    assert f"{name}: has exactly the labels of gold.txt" in notes and "a.txt: has exactly" not in notes


@pytest.mark.parametrize("gold", [[], ["--gold", "gold.txt"]])
def test_files_with_the_same_labels_and_other_tokens_are_refused(cli, tmp_path, gold):
    (tmp_path / "gold.txt").write_text("Ada B-X\nsleeps O\n")
    (tmp_path / "a.txt").write_text("Ada B-X B-X\nsleeps O B-X\n")
    (tmp_path / "b.txt").write_text("Ada B-X O\nruns O O\n")
    status, _, error = cli("compare", "a.txt", "b.txt", *gold)
    assert status == 2 and "b.txt:2 has the token 'runs', but a.txt:2 has 'sleeps'" in error


def test_a_file_with_no_tokens_or_with_gold_in_another_scheme_is_compared(cli, tmp_path):
    (tmp_path / "a.txt").write_text("Ada B-X B-X\nsleeps O B-X\n")
    (tmp_path / "b.txt").write_text("I-X I-X\nO O\n")
    assert json.loads(cli("compare", "a.txt", "b.txt", "--json")[1])["difference"] == pytest.approx(1 / 3)
