"""What a whole set of labels means: its scheme, the states that it is learnt as, and how it is scored."""

import json
import pickle

import numpy as np
import pytest

import jcrf
from jcrf import InputError, Tagger, data, kinds, schemes
from tests.paths import TEST, TRAIN

HMM = {"kind": "hmm"}


def written(path, sentences, labels):
    lines = ("".join(f"{a} {b}\n" for a, b in zip(*pair, strict=True)) for pair in zip(sentences, labels, strict=True))
    path.write_text("\n".join(lines))
    return str(path)


def spelled(scheme, labels):
    return [schemes.convert(row, scheme) for row in labels]


@pytest.mark.parametrize(("own", "finer"), [("bio", "bioes"), ("iob1", "bioes"), ("ioe2", "bioes"), ("bio", "bmes")])
def test_labels_are_learnt_in_the_scheme_of_the_constraints_and_answered_in_their_own(own, finer):
    train, sentences = data.read(TRAIN), data.read(TEST).sentences
    labels = spelled(own, train.labels)
    tagger = pickle.loads(pickle.dumps(Tagger.fit(train.sentences, labels, {"model": HMM | {"constraints": finer}})))
    by_hand = Tagger.fit(train.sentences, spelled(finer, labels), {"model": HMM})
    assert set(tagger.labels) == {label for row in labels for label in row} and tagger.states == by_hand.labels
    assert tagger.tag(sentences) == spelled(own, by_hand.tag(sentences))
    ours, theirs = ([entity for row in each.entities(sentences) for entity in row] for each in (tagger, by_hand))
    assert ours and ours == [(*entity[:-1], pytest.approx(entity.probability, abs=0.02)) for entity in theirs]


def test_a_run_with_finer_constraints_is_scored_reported_and_continued_in_the_users_scheme(cli, tmp_path):
    assert cli("train", TRAIN, f"data.test={TEST}", "model.constraints=bioes", "--out", "m")[0] == 0
    assert json.loads((tmp_path / "m/metrics.json").read_text())["test"]["f1"] > 0.7
    assert "whose weights are those of BIOES" in cli("inspect", "m")[1]
    assert cli("tag", "m", TEST, "--jsonl", "--marginals", "--top-k", 2, "--explain")[0] == 0
    assert cli("train", TRAIN, "train.init=m", "train.max_steps=1", "--out", "n")[0] == 0
    assert Tagger.load("n").labels == Tagger.load("m").labels == tuple(sorted(set(data.read(TRAIN).token_labels)))


def test_a_kind_that_gives_marginals_of_states_answers_with_those_of_labels():
    tagger = Tagger.fit([list("abc")], [["B-X", "I-X", "B-X"]], {"model": HMM | {"constraints": "bioes"}})
    answers = kinds.Answers(tagger.model, tagger.tokenize(["a"]), np.array([[0.2, 0.3, 0.5]]))
    assert tagger.states == ("B-X", "E-X", "S-X") and answers.marginals() == [[{"B-X": 0.7, "I-X": 0.3}]]


@pytest.mark.parametrize(
    ("labels", "constraints", "message"),
    [
        ("I-X E-X I-X O", "bioes", "the labels are not BIOES"),
        ("I-X E-X I-X O", "ioe2", "the labels are not IOE2"),
        ("S M L S", "bmes", "'L' is no such label"),
    ],
)
def test_constraints_that_would_forbid_the_labels_are_refused(labels, constraints, message):
    with pytest.raises(InputError, match=message):
        Tagger.fit([list("abcd")], [labels.split()], {"model": HMM | {"constraints": constraints}})


@pytest.mark.parametrize("names", ["sports politics e-commerce", "S M L", "B-cell T-cell NK"])
def test_classes_that_look_like_tags_are_no_entities_however_few_the_test_set_has(cli, tmp_path, names):
    names = names.split()
    train = written(tmp_path / "train.txt", list("abc"), [[name] for name in names])
    test = written(tmp_path / "test.txt", ["a"], [names[:1]])
    scores = jcrf.run({"data": {"train": train, "dev": train, "test": test}, "model": HMM}, out="m").metrics
    assert scores["dev"]["f1"] is scores["test"]["f1"] is None and scores["test"]["accuracy"] == 1
    assert "entities" not in json.loads(cli("tag", "m", "--jsonl", test)[1])
    with pytest.raises(InputError, match="spell no entities"):
        Tagger.load("m").entities([["a"]])


def test_a_test_set_of_one_tag_has_entities_if_its_model_has(tmp_path):
    train, test = written(tmp_path / "a", ["abc"], ["BES"]), written(tmp_path / "b", ["c"], ["S"])
    assert jcrf.run({"data": {"train": train, "test": test}, "model": HMM}).metrics["test"]["f1"] == 1


def test_features_joined_by_bars_are_one_label():
    labels = ["Number=Sing", "PronType=Dem", "Number=Sing|PronType=Dem"]
    assert set(Tagger.fit([list("abc")], [labels], {"model": HMM}).labels) == set(labels)


def test_no_feats_of_ud_english_are_partial(data_dir):
    corpus = data.read(data_dir / "ud_en_ewt/en_ewt-ud-dev.conllu", label="feats")
    tagger = Tagger.fit(corpus, config={"model": HMM, "features": {"templates": ["bias"]}})
    assert set(tagger.labels) == set(corpus.token_labels)


def test_fields_are_scored_and_found_as_runs(cli, tmp_path):
    words, fields = ["Ito", "Ana", ":", "On", "chains"], ["author", "author", "O", "title", "title"]
    train = written(tmp_path / "train.txt", [words] * 3, [fields] * 3)
    test = written(tmp_path / "test.txt", [words] * 2, [fields, [*fields[:-1], "O"]])
    printed = cli("train", train, f"data.test={test}", "data.scheme=runs", "model.kind=hmm", "--out", "m")[1]
    assert "f1 75.00, sequence_accuracy 50.00" in printed
    by_field = json.loads((tmp_path / "m/metrics.json").read_text())["test"]["by_type"]
    assert {name: each["f1"] for name, each in by_field.items()} == {"author": 1, "title": 0.5}
    found = json.loads(cli("tag", "m", "--text", "--jsonl", stdin=" Ito  Ana: On chains")[1])["entities"]
    assert [(each["text"], each["type"], each["start"]) for each in found] == [
        ("Ito  Ana", "author", 1),
        ("On chains", "title", 11),
    ]
