"""Files go in as people have them, come back in any format, and are scored."""

import csv
import io
import json

import conllu
import numpy as np
import pytest

import jcrf
from jcrf.data import read
from tests.data.formats.test_layouts import (
    FILES,
    MISREAD,
    NAMES,
    NUMBERS,
    TAGS,
    TEXTS,
    WORDS,
    advice,
    columns,
    lines,
    table,
)
from tests.data.samples import SAMPLES, save

COUNTED = "model.kind=hmm", "model.smoothing=0.001", "features.templates=['word[0]']", "report=false"
FORMATS = "conll", "conllu", "jsonl", "csv", "tsv", "same"
TREES = "# newdoc\n# text = Go\n1-2\tIda's\t_\t_\t_\t_\t_\t_\t_\t_\n" + columns(
    "{n}\t{w}\tx\tNOUN\t{t}\tA=b|C=d\t0\troot\t_\tSpaceAfter=No", "# sent_id = {s}"
)


@pytest.fixture
def train(cli, tmp_path):
    def trained(name, text, *options):
        status, _, errors = cli("train", save(tmp_path, name, text), *options, "--out", "m", "--force")
        assert status == 0, errors
        return json.loads((tmp_path / "m/metrics.json").read_text())

    return trained


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    config = {"model": {"kind": "hmm", "smoothing": 0.001}, "features": {"templates": ["word[0]"]}}
    jcrf.Tagger.fit(WORDS, [*TAGS[:2], ["O", "O", "B-LOC"]], config).save(
        path := tmp_path_factory.mktemp("m") / "m.jcrf"
    )
    return path


def scored(cli, *arguments, stdin=""):
    status, out, errors = cli("score", *arguments, "--json", stdin=stdin)
    assert status == 0 and "differ" not in errors, errors
    return json.loads(out)


@pytest.mark.parametrize(
    "name",
    [
        "comments.conll",
        "title.txt",
        "no header.tsv",
        "first rows.csv",
        "text for word.tsv",
        "numpy lists.csv",
        "label studio.csv",
        "label studio.json",
        "prodigy.jsonl",
        "token objects.json",
    ],
)
def test_score_reads_all_that_tag_writes(cli, tmp_path, model, name):
    path = save(tmp_path, name, FILES[name])
    given = ["--format", "tsv"] if name == "text for word.tsv" else []
    for output in ([], ["--jsonl"], *(["--output-format", format] for format in FORMATS)):
        for extra in ([], ["--marginals", "--top-k", 2]):
            status, tagged, errors = cli("tag", model, path, *given, *output, *extra)
            assert status == 0, errors
            for gold in [["--gold", path], []][: 1 + (output != ["--jsonl"])]:
                found = scored(cli, *gold, stdin=tagged)
                assert found["accuracy"] == 12 / 13, (output, extra, gold)
                assert found["by_type"]["PER"] == {"precision": 1, "recall": 0.5, "f1": 2 / 3, "support": 2}


@pytest.mark.parametrize("name", ["tags first.bio", "empty last column.txt", "slashes.txt", "objects.txt"])
def test_advice_works_on_the_command_line_through_to_the_score(cli, train, tmp_path, name):
    errors = cli("train", path := save(tmp_path, name, MISREAD[name]), *COUNTED, "--out", "m")[2]
    train(name, MISREAD[name], *COUNTED, *errors.split("read it with ")[1].split())
    format = ["--gold-format", advice(errors)["format"]] if "format" in advice(errors) else []
    assert scored(cli, stdin=cli("tag", "m", path)[1])["f1"] == 1
    assert scored(cli, "--gold", path, *format, stdin=cli("tag", "m", path, "--output-format", "same")[1])["f1"] == 1


@pytest.mark.parametrize(
    "name", ["rows.csv", "counters.csv", "interleaved.csv", "empty rows.tsv", "label studio.csv", "python lists.csv"]
)
def test_a_table_keeps_its_cells_and_gets_one_prediction(cli, train, tmp_path, name):
    train(name, FILES[name], *COUNTED)
    once = cli("tag", "m", name, "--output-format", "same")[1]
    dialect = {"delimiter": "\t" if name.endswith("tsv") else ";" if name == "counters.csv" else ","}
    before, after = (list(csv.reader(io.StringIO(text.strip()), **dialect)) for text in (FILES[name], once))
    assert [row[: len(before[0])] for row in after] == before and after[0][-1] == "prediction"
    save(tmp_path, again := f"again {name}", cli("tag", "m", name, "--output-format", "same", "--marginals")[1])
    assert cli("tag", "m", again, "--output-format", "same")[1] == once
    assert scored(cli, again)["f1"] == 1


def test_only_what_a_spreadsheet_could_run_is_changed(cli, train, tmp_path):
    for name, mark in (("a.csv", ","), ("a.tsv", "\t")):
        train(name, "seq,word,tag\n1,-,O\n1,@ida,O\n1,=1+1,O\n1,-2+3,O\n1,@SUM(1),O\n".replace(",", mark), *COUNTED)
        tagged = save(tmp_path, f"b{name}", cli("tag", "m", name, "--output-format", "same")[1])
        cells = [line.split(mark)[1] for line in tagged.read_text().splitlines()[1:]]
        assert cells == ["-", "@ida", "'=1+1", "'-2+3", "'@SUM(1)"] and read(tagged).sentences == read(name).sentences


@pytest.mark.parametrize(
    "name", ["doccano.jsonl", "prodigy.jsonl", "label studio.json", "array.json", "classes.jsonl", "token objects.json"]
)
def test_objects_keep_their_keys_and_get_one_prediction(cli, train, tmp_path, name):
    def load(text):
        return json.loads(text) if name.endswith("json") else list(map(json.loads, text.splitlines()))

    train(name, text := {**SAMPLES, **FILES}[name], "model.kind=hmm", "report=false")
    once = cli("tag", "m", name, "--output-format", "same")[1]
    assert [{key: each[key] for key in each if "prediction" not in key} for each in load(once)] == load(text)
    save(tmp_path, again := f"again {name}", cli("tag", "m", name, "--output-format", "same", "--marginals")[1])
    assert cli("tag", "m", again, "--output-format", "same")[1] == once


def test_conllu_changes_in_the_predicted_field_alone(cli, train, tmp_path, model):
    train("a.conllu", TREES.replace("B-PER", "X"), *COUNTED, "data.label=xpos")
    save(tmp_path, "a.conllu", TREES)
    tagged = cli("tag", "m", "a.conllu", "--output-format", "same")[1]
    assert tagged == TREES.replace("B-PER", "X") and len(conllu.parse(tagged)) == 3
    assert scored(cli, "--gold", "a.conllu", stdin=tagged)["accuracy"] == 11 / 13
    tagged = cli("tag", model, "a.conllu", "--output-format", "same")[1]
    assert conllu.parse(tagged)[2][2]["misc"] == {"SpaceAfter": "No", "Prediction": "B-LOC"} and "NOUN" in tagged
    assert cli("tag", model, save(tmp_path, "b.conllu", tagged), "--output-format", "same")[1] == tagged
    [sentence] = conllu.parse(cli("tag", "m", "--text", "--output-format", "conllu", stdin=TEXTS[2])[1])
    assert [token["xpos"] for token in sentence] == ["O", "O", "X"] and sentence.metadata == {"text": TEXTS[2]}


@pytest.mark.parametrize("name", ["a.seg", "a.crfsuite", "a.iob2"])
def test_other_formats_come_back_as_they_were(cli, train, name):
    text = {"a.seg": "ab c\nde\n", "a.crfsuite": "B\\:1\tw=a\nO\tw=b:2\n\n"}.get(name, SAMPLES[name])
    train(name, text, "model.kind=naive_bayes", "model.smoothing=0.001", "report=false")
    assert cli("tag", "m", name, "--output-format", "same")[1] == text
    assert "has no " in cli("tag", "m", name, "--output-format", "same", "--marginals")[2]


def test_a_model_of_words_tags_a_table_of_texts_or_of_tokens(cli, tmp_path, model):
    texts = save(tmp_path, "a.csv", "id,text\n7,Ida Berg saw\n")
    tokens = save(tmp_path, "b.csv", "sentence_id,text\n7,Ida\n7,Berg\n7,saw\n")
    for path in (texts, tokens):
        assert json.loads(cli("tag", model, path, "--jsonl")[1])["labels"] == TAGS[0][:3]


def test_objects_are_scored_although_the_model_cuts_their_texts_in_its_own_way(cli, tmp_path, model):
    gold = [{"text": "saw www.example.org", "spans": []}, {"text": TEXTS[0], "spans": [[0, 8, "PER"], [13, 17, "LOC"]]}]
    path = save(tmp_path, "a.jsonl", "".join(json.dumps(each) + "\n" for each in gold))
    tagged = cli("tag", model, path, "--output-format", "same")[1]
    assert json.loads(tagged.split("\n")[0])["prediction_tokens"] == ["saw", "www.example.org"]
    assert scored(cli, stdin=tagged)["recall"] == 1


def test_a_header_names_the_new_columns_once(cli, tmp_path, model):
    once = cli("tag", model, save(tmp_path, "a.txt", FILES["header.txt"]))[1]
    assert once.startswith("Token\tNE\tprediction\nIda\tB-PER\tB-PER\n")
    assert cli("tag", model, stdin=cli("tag", model, "a.txt", "--marginals")[1])[1] == once


def test_a_tagged_column_file_gets_one_prediction(cli, model):
    once = cli("tag", model, stdin=(text := FILES["comments.conll"]))[1]
    for tagged in (once, cli("tag", model, "--marginals", "--top-k", 2, stdin=text)[1]):
        assert cli("tag", model, stdin=tagged)[1] == once
    assert "has 3 columns" in cli("tag", model, stdin=columns("{w} NN {t}"))[2]


def test_a_model_of_pairs_does_not_take_columns_for_sentences(cli, train):
    train("a.txt", MISREAD["slashes.txt"], *COUNTED, "data.format=word_tag")
    assert "that is the format conll" in cli("tag", "m", stdin=(tagged := cli("tag", "m", "a.txt")[1]))[2]
    assert cli("tag", "m", "--format", "conll", stdin=tagged)[1] == tagged


def test_a_text_is_cut_alike_with_and_without_its_spans(cli, model):
    for record in ({"text": "the U.S."}, {"text": "the U.S.", "spans": [[4, 8, "LOC"]]}):
        tagged = cli("tag", model, "--format", "jsonl", "--output-format", "same", stdin=json.dumps(record))[1]
        assert json.loads(tagged)["prediction_tokens"] == ["the", "U.S."]
    assert scored(cli, stdin=tagged)["by_type"]["LOC"]["support"] == 1


def test_a_classifier_takes_each_row_of_a_table_alone(cli, train, tmp_path):
    train("a.jsonl", SAMPLES["classes.jsonl"], "model.kind=naive_bayes", "report=false")
    tagged = cli("tag", "m", save(tmp_path, "a.csv", "sentence_id,text\n1,Zoë\n1,now\n"))[1]
    assert tagged == "sentence_id,text,prediction\n1,Zoë,sport\n1,now,order\n"


def test_a_tagged_grid_is_not_scored_against_itself(cli):
    assert "for grids give --gold" in cli("score", stdin="0 1 0 0\n0 0 0 0\n")[2]
    assert scored(cli, "--label", 3, stdin="0 1 0 0\n0 0 0 0\n")["accuracy"] == 1
    status, _, errors = cli("score", stdin="a a a\ne é e\n")
    assert status == 0 and "for grids give --gold" in errors


def test_numbered_tags_are_named_by_the_config(cli, train):
    text = lines(
        lambda s: {"tokens": WORDS[s], "ner_tags": NUMBERS[s]}, {"tokens": ["Ida", "##s"], "ner_tags": [1, -100]}
    )
    assert train("a.jsonl", text, *COUNTED, f"data.label_names={NAMES}", "data.test=a.jsonl")["test"]["f1"] == 1
    tagged = cli("tag", "m", "a.jsonl", "--output-format", "same")[1]
    assert "give --label-names" in cli("score", stdin=tagged)[2]
    assert scored(cli, "--label-names", ",".join(NAMES), stdin=tagged)["accuracy"] == 1


def test_a_config_takes_lists_and_patterns_beside_it(cli, tmp_path):
    (folder := tmp_path / "set").mkdir()
    for name in ("a1.txt", "a2.txt", "b.jsonl"):
        save(folder, name, FILES["doccano.jsonl" if "b" in name else "comments.conll"])
    save(folder, "c.yaml", "data: {train: [a*.txt, b.jsonl], test: 'a?.txt'}\nmodel: {kind: hmm}")
    assert cli("run", "set/c.yaml", "data.dev=[set/a1.txt,set/b.jsonl]", "--out", "m")[0] == 0
    metrics = json.loads((tmp_path / "m/metrics.json").read_text())
    assert [metrics[name]["by_type"]["PER"]["support"] for name in ("dev", "test")] == [4, 4]
    assert cli("run", "m/config.yaml", "--out", "again")[0] == 0


def test_a_key_that_takes_a_list_too_is_named_plainly(cli):
    assert "features.window: should be greater" in cli("train", "a", "features.window=-1", "--out", "m")[2]
    assert "features.window.1: should be less" in cli("train", "a", "features.window=[0,500]", "--out", "m")[2]


@pytest.mark.parametrize(
    "tagged",
    [
        "a b\nb b\n",
        "a/0.900000 b/0.800000\nb/0.700000 b/0.600000\n",
        '{"labels": [["a", "b"], ["b", "b"]]}',
        "_ a\n_ b\n_ b\n_ b\n",
    ],
)
def test_grids_are_scored_against_their_archive(cli, tmp_path, tagged):
    np.savez(tmp_path / "a.npz", images=np.zeros((1, 2, 2)), labels=[[["a", "b"], ["a", "b"]]])
    assert scored(cli, "--gold", "a.npz", stdin=tagged)["accuracy"] == 0.75


def walks(shift=0):
    """Twenty sequences of thirty steps, in two states that last."""
    rng = np.random.default_rng(0)
    states = (rng.random((20, 30)) < 0.07).cumsum(1).ravel() % 2
    return np.c_[2 * states, np.full(600, shift)] + rng.normal(size=(600, 2)) * [1, 5], states


def sensors(shift=0, label=",label"):
    rows = [
        (n // 30, n % 30, *row, "ab"[state])[: 4 + bool(label)]
        for n, (row, state) in enumerate(zip(*walks(shift), strict=True))
    ]
    return table(f"sequence,step,speed,pressure{label}", rows)


@pytest.mark.parametrize("shift", [0, 101_325])
def test_a_table_of_numbers_gives_the_objective_of_npz(train, shift):
    vectors, states = walks(shift)
    np.savez(file := io.BytesIO(), vectors=vectors, labels=["ab"[state] for state in states], lengths=[30] * 20)
    objectives = [
        train(*each, "report=false")["objective"] for each in (("a.csv", sensors(shift)), ("a.npz", file.getvalue()))
    ]
    assert objectives[0] == objectives[1]


def test_numbers_keep_their_names_and_are_standardised_in_a_window(cli, train, tmp_path):
    train("a.csv", sensors(101_325), "model.kind=hmm", "features.standardize=true", "features.window=[-1,0]")
    vocabulary, corpus = jcrf.Tagger.load("m").vocabulary, read("a.csv")
    assert vocabulary.names()[:5] == ["speed[-1]", "pressure[-1]", "speed[0]", "pressure[0]", "speed[-1]^2"]
    assert "speed[-1]" in cli("inspect", "m")[1]
    standard = ((corpus.vectors - corpus.vectors.mean(0)) / corpus.vectors.std(0))[30:60]
    values = jcrf.features.encode(vocabulary, corpus.take(np.array([0, 1]))).values[1, :, :4]
    np.testing.assert_allclose(values, np.c_[standard[[0, *range(29)]], standard], atol=1e-6)
    assert scored(cli, stdin=cli("tag", "m", "a.csv")[1])["accuracy"] > 0.9
    assert (
        "is for numeric columns" in cli("train", save(tmp_path, "a.txt", "a O"), "features.window=1", "--out", "n")[2]
    )


def test_unlabelled_sequences_train_an_hmm_as_well_as_hmmlearn(cli, train):
    from hmmlearn.hmm import GaussianHMM

    metrics = train("a.csv", sensors(101_325, label=""), "model.kind=hmm", "model.states=2", "model.smoothing=0.001")
    vectors, states = walks(101_325)
    centred = vectors - vectors.mean(0)
    peers = [GaussianHMM(2, n_iter=100, random_state=seed).fit(centred, [30] * 20) for seed in range(3)]
    assert metrics["stop_reason"] == "converged"
    assert -metrics["objective"] == pytest.approx(max(peer.score(centred, [30] * 20) for peer in peers), abs=0.2)
    found = np.array([int(row["prediction"]) for row in csv.DictReader(io.StringIO(cli("tag", "m", "a.csv")[1]))])
    assert abs((found == states).mean() - 0.5) > 0.43
    assert "has no effect on the kind chain_crf" in cli("train", "a.csv", "model.states=2", "--out", "n")[2]


def test_unlabelled_words_and_a_single_series_train_an_hmm(cli, train, tmp_path):
    rng, states = np.random.default_rng(0), walks()[1]
    words = [rng.choice(list("abc" if state else "xyz")) for state in states]
    train("a.txt", "\n".join(words), "model.kind=hmm", "model.states=2", "model.smoothing=0.001", "report=false")
    found = np.array(jcrf.Tagger.load("m").tag([words])[0], int)
    assert abs((found == states).mean() - 0.5) > 0.49
    series, options = table("speed,pressure", walks()[0]), ["model.kind=hmm", "model.states=2", "report=false"]
    assert "set data.sequence=file" in cli("train", save(tmp_path, "a.csv", series), *options, "--out", "n")[2]
    assert train("a.csv", series, *options, "data.sequence=file")["steps"] > 1
