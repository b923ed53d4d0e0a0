"""Raw text through a model, and scores whatever the tokens and the scheme."""

import json

import pytest

from jcrf import InputError, Tagger, data
from tests.paths import ROOT

WORDS = ["Ann", "O'Brien", "left", "the", "U.S.", "for", "AT&T", "."]
TAGS = ["B-PER", "I-PER", "O", "O", "B-LOC", "O", "B-ORG", "O"]
TEXT = "Ann O'Brien left the U.S. for AT&T."
ENTITIES = ["Ann O'Brien", "U.S.", "AT&T"]


def fit(**keys):
    return Tagger.fit([WORDS] * 3, [TAGS] * 3, {"model": {"kind": "hmm"}, "data": keys})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    fit().save(path := tmp_path_factory.mktemp("raw") / "model.jcrf")
    return path


def records(result):
    assert result[0] == 0, result[2]
    return [json.loads(line) for line in result[1].splitlines()]


def test_raw_text_is_cut_like_the_training_data(cli, model):
    [as_text] = records(cli("tag", model, "--text", "--jsonl", stdin=TEXT))
    assert as_text["tokens"] == WORDS and [each["text"] for each in as_text["entities"]] == ENTITIES
    assert records(cli("tag", model, "--format", "jsonl", "--jsonl", stdin=json.dumps({"text": TEXT}))) == [as_text]


def test_other_ways_to_cut_it(cli, model, tmp_path):
    assert records(cli("tag", model, "--text", "--whitespace", "--jsonl", stdin=TEXT))[0]["tokens"] == TEXT.split()
    assert fit(tokenizer="whitespace").tokenize([TEXT]).sentences == [TEXT.split()]
    basic, released = fit(tokenizer="basic"), Tagger.load(ROOT / "tests/stored/1/chain_crf.jcrf")
    assert basic.tokenize(["U.S."]).sentences == [["U", ".", "S", "."]] and released.model.tokenizer.rules == ()
    [[entity]] = Tagger.load(model).entities(data.from_texts(["the  [U.S.]"], [[(0, 3), (6, 10)]]))
    assert (entity.text, entity.start) == ("U.S.", 6)


@pytest.mark.parametrize(
    ("tokenizer", "tokens"), [("auto", ["in", "U", ".", "S", "."]), ("whitespace", ["in", "U.S."])]
)
def test_a_model_of_texts_with_spans_cuts_new_text_as_it_cut_those(cli, tmp_path, tokenizer, tokens):
    (tmp_path / "t.jsonl").write_text(json.dumps({"text": "in U.S.", "spans": [[3, 7, "LOC"]]}))
    cli("train", "t.jsonl", "model.kind=hmm", f"data.tokenizer={tokenizer}", "--out", "m")
    for result in (cli("tag", "m", "--text", "--jsonl", stdin="in U.S."), cli("tag", "m", "t.jsonl", "--jsonl")):
        [record] = records(result)
        assert record["tokens"] == tokens and record["entities"][0]["text"] == "U.S."


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_entities_have_their_places_in_a_whole_document(cli, model, line_end):
    document = f"\n {TEXT} {TEXT.replace(' left ', chr(10) + 'left ')}\n\n{TEXT[:-1]}\n".replace("\n", line_end)
    found = records(cli("tag", model, "--sentences", "--jsonl", stdin=document))
    assert len(found) == 3 and all(document[each["start"] : each["end"]] == each["text"] for each in found)
    places = [(entity["start"], entity["end"]) for each in found for entity in each["entities"]]
    assert [document[start:end] for start, end in places] == ENTITIES * 3
    tagger = Tagger.load(model)
    assert [entity[2:4] for row in tagger.entities(tagger.split_sentences([document])) for entity in row] == places
    assert cli("tag", model, "--sentences", stdin=" ") == (0, "", "")


@pytest.mark.parametrize("output", [[], ["--jsonl"], ["--output-format", "jsonl"]])
def test_raw_text_is_scored_against_gold_labels_on_other_tokens(cli, model, tmp_path, output):
    spans = [
        [TEXT.index(name), TEXT.index(name) + len(name), kind]
        for name, kind in zip(ENTITIES, ("PER", "LOC", "X"), strict=True)
    ]
    (tmp_path / "gold.jsonl").write_text(json.dumps({"text": TEXT, "spans": spans}))
    tagged = cli("tag", model, "--text", *output, stdin=TEXT)[1]
    _, printed, notes = cli("score", "--gold", "gold.jsonl", "--strict", "--json", stdin=tagged)
    assert "cut unlike" in notes and json.loads(printed)["f1"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("arguments", [["Ann left Lima\n"], ["Ann\nleft\n"], ["Ann left\n", "--text"]])
def test_a_model_of_attributes_says_that_it_needs_them(cli, arguments):
    tagger = Tagger.fit([[{"attributes": ["a"]}, {"attributes": ["b"]}]], [["X", "Y"]], {"model": {"kind": "hmm"}})
    tagger.save("m")
    status, _, error = cli("tag", "m", "--format", "crfsuite", *arguments[1:], stdin=arguments[0])
    assert status == 2 and "attributes" in error and "needs" in error and "--text" not in error
    assert cli("tag", "m", "--format", "crfsuite", stdin="\ta\n\tb\n")[1].split()[1::2] == ["X", "Y"]
    with pytest.raises(InputError, match="needs ready-made attributes"):
        tagger.tokenize(["Ann"])


def test_boundary_lines_are_no_tokens(cli):
    rows = "-DOCSTART- O O\n\na B-X B-X\n-X- O O\nb I-X O\n-X- O O\n"
    assert cli("score", stdin=rows)[1].startswith("processed 2 tokens with 2 phrases; found: 1 phrases; correct: 1.")


def test_a_label_with_no_prefix_among_tags_gets_a_note(cli):
    _, printed, notes = cli("score", stdin="Acme ORG O\nin O O\nOslo B-LOC B-LOC\n")
    assert "FB1: 100.00" in printed and "not counted as entities: ORG" in notes


def test_runs_are_found_and_scored_on_request(cli):
    Tagger.fit([list("abcd")] * 3, [["PER", "PER", "O", "LOC"]] * 3, {"model": {"kind": "hmm"}}).save("m")
    assert "entities" not in records(cli("tag", "m", "--text", "--jsonl", stdin="abcd"))[0]
    [record] = records(cli("tag", "m", "--text", "--jsonl", "--scheme", "runs", stdin="a b c d"))
    assert [(each["text"], each["type"]) for each in record["entities"]] == [("a b", "PER"), ("d", "LOC")]
    rows = "a PER PER\nb PER O\n\nd LOC LOC\n"
    [scores] = records(cli("score", "--scheme", "runs", "--json", stdin=rows))
    assert (scores["f1"], scores["sequence_accuracy"], scores["by_type"]["LOC"]["f1"]) == (0.5, 0.5, 1)
    assert "whole sequences:  50.00% of 2" in cli("score", "--scheme", "runs", stdin=rows)[1]
    assert "'runs'" in cli("score", "--scheme", "run", stdin=rows)[2]


@pytest.mark.parametrize("labels", ["I-X E-X I-X O I-Y", "I-X E-X E-X O E-Y"])
def test_perfect_ioe_predictions_score_100_strictly(cli, labels):
    rows = "".join(f"w {label} {label}\n" for label in labels.split())
    assert "3 phrases; correct: 3" in cli("score", "--strict", stdin=rows)[1]
