"""What the commands say of their input, and how they treat overlaps and collections of documents."""

import csv
import io
import json

import pytest
import yaml

import jcrf
from jcrf.data import read
from tests.data.advice import readings
from tests.data.formats.test_layouts import TAGS, WORDS, columns, table
from tests.data.samples import save
from tests.data.spans.test_spans import ANNOTATIONS, PUBTATOR, TEXT
from tests.paths import TRAIN

COUNTED = "model.kind=hmm", "model.smoothing=0.001", "features.templates=['word[0]']", "report=false"
WEIGHED = "height,weight,label\n1.6,90,p\n1.8,92,p\n1.7,50,q\n1.5,53,q\n"
DOCUMENTS = {"a": "Ida Berg saw Bern. Run, Ugo.", "b": "Findings\n\nThat class left San Remo."}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    config = {"model": {"kind": "hmm", "smoothing": 0.001}, "features": {"templates": ["word[0]"]}}
    jcrf.Tagger.fit(WORDS, TAGS, config).save(path := tmp_path_factory.mktemp("m") / "m.jcrf")
    return path


def records(result):
    assert result[0] == 0, result[2]
    return list(map(json.loads, result[1].splitlines()))


def test_check_prints_what_a_run_starts_with_and_the_run_stores_the_roles(cli, tmp_path):
    save(tmp_path, "a.txt", columns("{n} {w} X {t}"))
    status, out, _ = cli("check", "a.txt", "data.test=a.txt")
    assert status == 0 and out.replace(f"{tmp_path}/", "").splitlines() == [
        "train: a.txt, read as conll: 1 document, 3 sequences, 13 tokens, 4 entities",
        "  input:    column 2 (word), column 3 (col2)",
        "  label:    column 4",
        "  skipped:  column 1",
        "  begins:   Ida|X/B-PER  Berg|X/I-PER  saw|X/O  Bern|X/B-LOC  .|X/O  That|X/O  class|X/O  left|X/O",
        "test: a.txt: 1 document, 3 sequences, 13 tokens, 4 entities",
    ]
    assert out in cli("train", "a.txt", "data.test=a.txt", *COUNTED, "--out", "m")[2]
    stored = yaml.safe_load((tmp_path / "m/config.yaml").read_text())
    assert stored["data"]["roles"] == {"1": "skip", "2": "input", "3": "input", "4": "label"}
    assert cli("check", "m/config.yaml")[1] == out and cli("run", "m/config.yaml", "--out", "m", "--resume")[0] == 0


@pytest.mark.parametrize("name", ["a.ann", "layers.txt"])
def test_overlaps_are_refused_by_a_flat_kind_and_all_count_in_the_scores(cli, tmp_path, name):
    save(tmp_path, "a.txt", TEXT)
    save(tmp_path, "a.ann", ANNOTATIONS)
    save(tmp_path, "layers.txt", "Ida B-PER O\nin O O\nBern B-LOC O\n\nPort B-ORG O\nThun I-ORG B-LOC\n")
    status, _, error = cli("train", name, *COUNTED, "--out", "m")
    assert status == 2 and "4 entities (1 in or across a longer one)" in error
    [settings] = readings(error)
    assert cli("train", name, f"data.test={name}", *COUNTED, *settings, "--out", "m")[0] == 0
    scores = json.loads((tmp_path / "m/metrics.json").read_text())["test"]
    assert (scores["precision"], scores["recall"]) == (1, 0.75)
    assert records(cli("score", "m/predictions.txt", "--json"))[0]["f1"] == scores["f1"]
    for output in ([], *(["--output-format", each] for each in ("conllu", "jsonl", "csv"))):
        tagged = cli("tag", "m", name, *output)[1]
        for gold in ([], ["--gold", name]):
            assert records(cli("score", *gold, "--json", stdin=tagged))[0]["f1"] == scores["f1"], (output, gold)


def test_a_model_of_abstracts_tags_plain_files_and_gives_places_in_the_abstracts(cli, tmp_path):
    assert cli("train", save(tmp_path, "a.txt", PUBTATOR), *COUNTED, "--out", "m")[0] == 0
    assert cli("tag", "m", stdin="causes\ngout\n")[1].split()[-1] == "B-Disease"
    found = records(cli("tag", "m", "a.txt", "--jsonl"))[1]
    assert (found["id"], found["entities"][0]["start"], found["entities"][0]["end"]) == ("7", 26, 30)


def test_a_question_mark_beside_other_punctuation_must_be_stated(cli, tmp_path):
    save(tmp_path, "a.txt", "so ,\nit O\nis .\n\nis O\nwhat ?\n")
    error = cli("train", "a.txt", *COUNTED, "--out", "m")[2]
    labels = []
    for settings in readings(error):
        assert cli("train", "a.txt", *COUNTED, *settings, "--out", "m", "--force")[0] == 0
        labels.append(jcrf.Tagger.load("m").labels)
    assert labels == [(",", ".", "?", "O"), (",", ".", "O")]
    assert cli("check", save(tmp_path, "b.txt", "Ida B-PER\nwhat ?\n"))[0] == 0


@pytest.mark.parametrize(
    ("rows", "settings"),
    [("text,stars,label\nso so,5,p\nso so,4,p\nso so,1,q\nso so,2,q\n", []), (WEIGHED, ["data.roles.weight=input"])],
)
def test_a_model_finds_its_numbers_by_name_in_another_format(cli, tmp_path, rows, settings):
    assert cli("train", save(tmp_path, "a.csv", rows), "model.kind=naive_bayes", *settings, "--out", "m")[0] == 0
    objects = [dict(reversed(list(row.items())[:-1])) for row in csv.DictReader(io.StringIO(rows))]
    path = save(tmp_path, "b.jsonl", "".join(json.dumps(each) + "\n" for each in objects))
    assert [each["prediction"] for each in records(cli("tag", "m", path, "--output-format", "same"))] == list("ppqq")


def test_a_raw_line_is_not_taken_for_a_word_and_its_label(cli, model):
    status, out, error = cli("tag", model, stdin="Ida Berg\n")
    assert (status, out) == (2, "") and "--text" in error
    assert cli("tag", model, "--text", stdin="Ida Berg\n")[1].split() == ["Ida", "B-PER", "Berg", "I-PER"]
    assert cli("tag", model, stdin="Ida B-CITY\n")[0] == 0


@pytest.mark.parametrize("text", [columns("{n} {w} {t}"), "Ida B-PER O\nSan B-LOC O\nRemo I-LOC B-PER\n"])
def test_what_is_read_as_a_test_set_is_tagged_and_keeps_its_columns(cli, model, text):
    status, out, error = cli("tag", model, stdin=text)
    assert status == 0, error
    assert [line.rpartition(" ")[0] for line in out.splitlines()] == text.splitlines()


def test_an_empty_document_is_noted(cli, model):
    assert "the document 'b' is empty" in cli("tag", model, "--sentences", stdin='{"id": "b", "text": " "}')[2]


def test_tags_with_underscores_spell_entities(cli):
    rows = "Ida B_PER B_PER\nBerg I_PER O\nsaw O O\nBern B_LOC B_LOC\n"
    assert records(cli("score", "--json", stdin=rows))[0]["f1"] == 0.5


@pytest.mark.parametrize("form", ["jsonl", "csv", "stdin", "files", "pattern"])
def test_each_document_of_a_collection_has_its_id_and_its_own_offsets(cli, tmp_path, model, form):
    objects = "".join(json.dumps({"id": name, "text": text}) + "\n" for name, text in DOCUMENTS.items())
    save(tmp_path, "all.jsonl", objects)
    save(tmp_path, "all.csv", table("doc_id,body", DOCUMENTS.items()))
    for name, text in DOCUMENTS.items():
        save(tmp_path, name, text)
    files = {"stdin": [], "files": ["a", "b"], "pattern": ["[ab]"]}.get(form, [f"all.{form}"])
    found = records(cli("tag", model, *files, "--sentences", "--jsonl", stdin=objects))
    assert [(each["id"], each["start"]) for each in found] == [("a", 0), ("a", 19), ("b", 0), ("b", 10)]
    places = [(each["id"], entity) for each in found for entity in each["entities"]]
    assert all(DOCUMENTS[name][each["start"] : each["end"]] == each["text"] for name, each in places)
    assert {"Ida Berg", "San Remo"} <= {each["text"] for _, each in places}
    assert cli("tag", model, *files, "--sentences", stdin=objects)[1].startswith("# id = a\nIda\tB-PER\n")


@pytest.mark.parametrize(
    "sentences",
    [
        ["As Berg et al. (2020) and Li et al. Found it.", "So it is."],
        ["METHODS", "We left Bern."],
        ["Chief Complaint", "Chest pain."],
        ["# The plan", "go to Bern"],
        ["Bring these:", "- a map", "- two ropes", "Then leave for Bern, which is not very far from here."],
        ["1. Pack the bag", "2. Leave Bern", "3) Rest."],
        ["In the spring of that year we went to\nBern, and from there all the way to San\nRemo."],
    ],
)
def test_sentences_end_at_headings_and_items_but_not_at_et_al(model, sentences):
    corpus = jcrf.Tagger.load(model).split_sentences([text := "\n".join(sentences)])
    assert [text[own[0][0] : own[-1][1]] for own in corpus.split(corpus.offsets)] == sentences


def test_the_sentences_of_several_files_stay_apart(cli, tmp_path, model):
    paths = save(tmp_path, "a.txt", "Ida\nBerg"), save(tmp_path, "b.txt", "Bern\n")
    assert cli("tag", model, *paths)[1].startswith("Ida\tB-PER\nBerg\tI-PER\n\nBern\t")


def test_a_label_from_misc_goes_back_there(cli, tmp_path):
    save(tmp_path, "a.conllu", columns("{n}\t{w}\t_\tX\t_\t_\t0\tdep\t_\tTag={t}"))
    bare = save(tmp_path, "b.conllu", columns("{n}\t{w}\t_\tX\t_\t_\t0\tdep\t_\t_"))
    assert cli("train", "a.conllu", "data.label=Tag", *COUNTED, "--out", "m")[0] == 0
    assert cli("tag", "m", bare, "--output-format", "same")[1] == (tmp_path / "a.conllu").read_text()


def test_a_held_out_document_of_brat_is_left_out_of_a_pattern_of_texts(cli, tmp_path):
    for name in "ab":
        save(tmp_path, f"{name}.txt", TEXT)
        save(tmp_path, f"{name}.ann", ANNOTATIONS)
    assert "read as brat: 1 document," in cli("check", "*.txt", "data.test=b.ann")[1]


def test_select_counts_utf16_units_for_doccano(cli, tmp_path, model):
    selected = cli("select", model, "--text", stdin="saw 🙂 saw Bern\n")[1]
    assert json.loads(selected)["label"][-1] == [11, 15, "LOC"]
    assert read(save(tmp_path, "a.jsonl", selected)).labels[0][-1] == "B-LOC"


def test_tagging_keeps_an_inner_layer_that_mostly_equals_the_label(cli):
    rows = ["She O O", "reads O O", "the O O", "New B-ORG B-LOC", "York I-ORG I-LOC", "Times I-ORG O", "today O O"]
    assert cli("train", TRAIN, "report=false", "--out", "m")[0] == 0
    status, tagged, _ = cli("tag", "m", stdin="\n".join(rows) + "\n")
    assert status == 0 and [line.rpartition(" ")[0] for line in tagged.strip().splitlines()] == rows
    assert "with 2 phrases" in cli("score", stdin=tagged)[1]


def test_check_gives_the_notes_on_labels_that_training_would(cli, tmp_path):
    save(tmp_path, "a.txt", "Ida B-PER\nran O\n\nUgo B-per\nran O\n")
    status, _, notes = cli("check", "a.txt")
    assert status == 0 and "differ only in case" in notes


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        (["train.patience=2", "sweep={folds: 2}"], None),
        (["data.encoding=utf-16", "sweep={data.encoding: [utf-8, latin-1]}"], None),
        (["train.patience=2"], "needs a dev set"),
        (["train.epochs=3"], "train.epochs"),
        (["sweep={train.l3: [1, 2]}"], "unknown key"),
        (["sweep={folds: 500}"], "too few"),
        ([f"sweep={{data.train: [{TRAIN}, missing.txt]}}"], "missing.txt"),
    ],
)
def test_check_judges_each_run_of_a_sweep(cli, keys, problem):
    status, out, error = cli("check", TRAIN, *keys)
    assert (status == 2 and problem in error) if problem else (status == 0 and "56 sequences" in out)


def test_folds_that_an_earlier_model_has_seen_are_refused_with_advice_that_suits_folds(cli):
    assert cli("train", TRAIN, "report=false", "--out", "base")[0] == 0
    status, _, error = cli("check", TRAIN, "train.init=base", "sweep={folds: 2}")
    assert status == 2 and "or without train.init" in error
