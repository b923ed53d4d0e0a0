"""What a release stored keeps opening, and keeps its answers.

`python -m tests.test_stored FOLDER` stores a new set, for a new format version. The old sets are never changed.
"""

import json
import os
import pickle
import pickletools
import shutil
import signal
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import jcrf
from jcrf import Tagger, _files, _migrations
from jcrf.fitted._storage import FORMAT_VERSION as MODEL_VERSION
from jcrf.training._checkpoint import FORMAT_VERSION
from tests.encoders import tiny
from tests.paths import ROOT

SETS = sorted(Path(__file__).with_name("stored").glob("[0-9]/"))
WORDS = [["Anna", "saw", "New", "York"], ["New", "ideas", "from", "Anna"]]
STEPS = [[[0.5], [1.0], [8.0]], [[9.0]]]
TEMPLATES = ["bias", "lower(word[0])", "short_shape(word[-1]) suffix2(word[0])", "repeats1(word[0])", "places(word[0])"]
CHAIN = {"data": {"train": "train.txt"}, "features": {"templates": TEMPLATES, "gazetteers": {"places": ["New York"]}}}
RESUMABLE = {"lbfgs": {"l1": 0.01, "memory": 2}, "adam": {"optimizer": "adam", "batch_size": 1}}


def graph(structure, data, **model):
    return {"data": data, "model": {"kind": "graph_crf", "structure": structure, **model}, "train": {"l2": 0.1}}


def words(**features):
    return {"data": {"train": "train.txt"}, "features": {"templates": ["word[0]"]} | features}


MODELS = {
    **{kind: (CHAIN | {"model": {"kind": kind}}, WORDS) for kind in ("chain_crf", "maxent", "hmm", "naive_bayes")},
    "transitions": (CHAIN | {"features": {"templates": ["word[0]", "transition: shape(word[0])"]}}, WORDS),
    "gaussian": ({"data": {"train": "numbers.csv"}, "model": {"kind": "naive_bayes"}}, [[[0.0, 1.0]], [[3.0, 1.5]]]),
    "text": ({"data": {"train": "texts.csv"}, "model": {"kind": "maxent"}}, [["red fruit"], ["fast car"]]),
    "skip_chain": (CHAIN | graph("skip_chain", {"train": "train.txt"}), WORDS),
    "factorial": (CHAIN | graph("factorial", {"train": "two.txt"}, second_label="col1"), WORDS),
    "grid": (graph("grid", {"train": "grids.npz"}), [[[1, 2, 2], [0, 2, 2]]]),
    "relational": (graph("relational", {"train": "nodes.csv"}), [{"id": "x", "links": ["a"], "text": "new"}]),
    "semi_markov_crf": (CHAIN | {"model": {"kind": "semi_markov_crf"}}, WORDS),
    "nested_crf": (CHAIN | {"data": {"train": "nested.txt"}}, WORDS),
    "second_order": (CHAIN | {"model": {"order": 2}}, WORDS),
    "bioes": (CHAIN | {"model": {"constraints": "bioes"}}, WORDS),
    "threshold": (CHAIN | {"model": {"min_probability": 0.05}, "train": {"l2": 10}}, WORDS),
    "lexicon": (words(templates=["brown(word[0])"], lexicons={"brown": "lexicon.txt"}), WORDS),
    "word_vectors": (words(word_vectors="vectors.txt"), WORDS),
    "frozen": (words(encoder="encoder"), WORDS),
    "fine_tuned": (words(encoder="encoder") | {"train": {"fine_tune": True}}, WORDS),
    "window": ({"data": {"train": "steps.csv"}, "features": {"standardize": True, "window": [-1, 0]}}, STEPS),
    "unlabelled": ({"data": {"train": "unlabelled.csv"}, "model": {"kind": "hmm", "states": 2}}, STEPS),
    "attributes": ({"data": {"train": "volts.crfsuite"}}, [[{"attributes": {"volts": v}} for v in (1e-6, 5e-5)]]),
    "segmenter": (words() | {"data": {"train": "cut.txt"}, "model": {"min_probability": 0.95}}, [list("abcxa")]),
}


def answers(tagger, inputs):
    return json.loads(json.dumps([tagger.tag(inputs), tagger.marginals(inputs)], default=np.ndarray.tolist))


def leaves(value):
    inner = value.values() if isinstance(value, dict) else value
    return [leaf for each in inner for leaf in leaves(each)] if isinstance(value, dict | list) else [value]


@pytest.mark.parametrize("path", [path for each in SETS for path in sorted(each.glob("*.json"))], ids=lambda p: p.stem)
def test_a_stored_model_gives_its_stored_answers(path, monkeypatch):
    monkeypatch.chdir(path.parent)  # the frozen encoder is a folder there
    inputs, (labels, marginals) = json.loads(path.read_text())
    found = answers(Tagger.load(path.with_suffix(".jcrf")), inputs)
    assert found[0] == labels and leaves(found[1]) == pytest.approx(leaves(marginals), abs=1e-4)


def test_a_stored_nested_model_finds_its_inner_entity():
    entities = Tagger.load(SETS[2] / "nested_crf.jcrf").entities(WORDS)[0]
    assert [(each.text, each.type) for each in entities] == [("Anna", "PER"), ("New York", "LOC"), ("York", "PER")]


@pytest.mark.parametrize("folder", SETS, ids=lambda folder: folder.name)
def test_a_stored_pickle_opens(folder):
    taggers, estimator = pickle.loads((folder / "models.pickle").read_bytes())
    for name, tagger in taggers.items():
        inputs, (labels, _) = json.loads((folder / f"{name}.json").read_text())
        assert answers(tagger, inputs)[0] == labels
    assert len(taggers) == 2 and estimator.predict_single([["b"], ["a"]]) == ["B", "A"]


def test_the_other_objects_that_version_1_could_pickle_open():
    stored = pickle.loads((SETS[0].parent / "objects_of_1.pickle").read_bytes())
    tagger, sentences = stored["run"].model, [WORDS[0], ["New", "ideas"]]
    assert jcrf.features.encode(stored["vocabulary"], sentences).ids.tolist() == stored["ids"]
    assert tagger.entities(stored["corpus"])[0][1][:5] == stored["entity"][:5] == ("New York", "LOC", 9, 17, (2, 4))
    assert tagger.tag(sentences)[0] == stored["candidate"].labels == stored["explanation"].labels
    assert stored["explanation"].contributions[0].name == tagger.explain(WORDS[0], 0).contributions[0].name
    assert stored["scores"].summary()["f1"] == stored["result"].steps == 1
    estimator = pickle.loads(pickle.dumps(stored["estimator"]))
    assert estimator.training_log_.last_iteration["scores"]["A"].f1 == estimator.score([[["a"]]], [["A"]]) == 1


def test_the_other_objects_that_version_2_could_pickle_open(monkeypatch):
    monkeypatch.chdir(SETS[1])
    stored = pickle.loads((SETS[1].parent / "objects_of_2.pickle").read_bytes())
    tagger, sentences = Tagger.load("chain_crf.jcrf"), [WORDS[0], ["New", "ideas"]]
    assert type(stored["entity"]) is jcrf.tagger.Entity
    assert tagger.entities(stored["corpus"])[0][1][:5] == stored["entity"][:5]
    assert tagger.tag(sentences)[0] == stored["candidate"].labels == stored["explanation"].labels
    assert stored["run"].model.tag(sentences)[0] == stored["graph_run"].model.tag(sentences)[0] == tagger.tag(WORDS)[0]
    assert stored["run"].metrics["test"]["f1"] == 1
    for name, vocabulary in stored["vocabularies"].items():
        ids, values = stored["encoded"][name]
        encoded = jcrf.features.encode(vocabulary, sentences)
        assert encoded.ids.tolist() == ids
        np.testing.assert_allclose(encoded.values, values, atol=1e-4)


def test_pickles_that_name_moved_modules_open_before_jcrf_is_imported():
    paths = [str(SETS[0] / "models.pickle"), str(SETS[0].parent / "objects_of_2.pickle")]
    code = f"import pickle; pickle.loads(b'cjcrf.structures._tagger\\n_unpickle\\n.'); paths = {paths}\n"
    code += "for path in paths: pickle.load(open(path, 'rb'))"
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})


def test_a_new_pickle_holds_the_model_file_and_one_public_name(tmp_path):
    taggers, estimator = pickle.loads((SETS[0] / "models.pickle").read_bytes())
    names = ["jcrf Tagger", "jcrf Tagger", "jcrf.sklearn CRF"]
    for each, name in zip([*taggers.values(), estimator], names, strict=True):
        (each.to_tagger() if each is estimator else each).save(tmp_path / "model")
        operations = [(code.name, value) for code, value, _ in pickletools.genops(pickle.dumps(each, protocol=3))]
        assert [value for code, value in operations if code == "GLOBAL"] == [name]
        assert ("BINBYTES", (tmp_path / "model").read_bytes()) in operations


@pytest.mark.parametrize("name", RESUMABLE)
@pytest.mark.parametrize("folder", SETS, ids=lambda folder: folder.name)
def test_a_stored_checkpoint_resumes(folder, name, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    config = CHAIN | {"train": RESUMABLE[name], "report": False}
    shutil.copy(f"{name}.checkpoint", tmp_path / "checkpoint.jcrf")
    records = []
    resumed = jcrf.run(config, tmp_path, resume=True, on_step=records.append)
    stored = _files.read(folder / f"{name}.checkpoint", "checkpoint", FORMAT_VERSION, _migrations.CHECKPOINT)[0][
        "history"
    ]
    assert records[: len(stored)] == stored
    unbroken = []
    whole = jcrf.run(config, on_step=unbroken.append)
    key = "objective" if name == "lbfgs" else "batch_objective"  # weights in another order would show at the next step
    assert records[len(stored)][key] == pytest.approx(unbroken[len(stored)][key], rel=1e-3)
    assert resumed.metrics["objective"] == pytest.approx(whole.metrics["objective"], rel=1e-3)


def test_a_checkpoint_of_version_1_goes_on_in_its_own_coordinates(tmp_path):
    """It was made before columns of large values were given better ones."""
    (tmp_path / "a.csv").write_text("x,label\n10,a\n30,a\n20,b\n50,b\n60,b\n")
    shutil.copy(SETS[0].parent / "large_values_of_1.checkpoint", tmp_path / "checkpoint.jcrf")
    config, records = {"data": {"train": tmp_path / "a.csv"}, "report": False}, []
    resumed = jcrf.run(config, tmp_path, resume=True, on_step=records.append).metrics
    assert all(a["objective"] >= b["objective"] - 1e-5 for a, b in pairwise(records))
    unbroken = jcrf.run(config, overrides={"features.standardize": False}).metrics
    assert resumed["objective"] == pytest.approx(unbroken["objective"], rel=1e-4)
    assert not any("failure" in record for record in records[:6])


def with_a_relative_encoder(path):
    description, arrays = _files.read(path, "model", MODEL_VERSION)
    text = json.dumps(description).replace(str(Path("encoder").resolve()), "encoder")
    path.write_bytes(_files.to_bytes("model", MODEL_VERSION, json.loads(text), arrays))


def write_training_files():
    sentences = "Anna N B-PER|saw V O|New N B-LOC|York N I-LOC||New A O|ideas N O|from P O|Anna N B-PER||"
    rows = sentences.split("|") * 3
    Path("two.txt").write_text("\n".join(rows))
    Path("train.txt").write_text("\n".join(" ".join(row.split()[::2]) for row in rows))
    Path("nested.txt").write_text(Path("train.txt").read_text().replace("York I-LOC", "York I-LOC^B-PER"))
    Path("numbers.csv").write_text("x,y,label\n0,1,a\n1,2,a\n3,1,b\n4,3,b\n")
    Path("texts.csv").write_text("text,label\nred fruit,food\nfast red car,thing\n")
    Path("nodes.csv").write_text("id,links,text,label\na,b,one,P\nb,,two,P\nc,d,three,Q\nd,,four,Q\n")
    Path("lexicon.txt").write_text("Anna 01\nNew 10\nYork 11\n")
    Path("vectors.txt").write_text("anna 1 0\nnew 0 1\nyork 0.5 2\n")
    Path("steps.csv").write_text("sequence,x,label\na,0,p\na,1.5,p\na,9,q\nb,7,q\nb,8.5,q\nb,1,p\n")
    Path("unlabelled.csv").write_text("sequence,x\na,0\na,1.5\na,9\nb,7\nb,8.5\nb,1\n")
    Path("volts.crfsuite").write_text("off\tvolts:2e-6\non\tvolts:5e-5\n\non\tvolts:6e-5\noff\tvolts:-3e-6\n")
    Path("cut.txt").write_text("a B\nb E\nc S\n\nc S\na B\nb E\n\n" * 20)
    tiny.write(Path("encoder"))
    labels = np.array([[[0] * 3, [1] * 3], [[1] * 3, [0] * 3]])
    np.savez("grids.npz", images=np.where(np.arange(3) < 1, labels, 2), labels=labels)


def store():
    from jcrf.sklearn import CRF

    write_training_files()
    for name, (config, inputs) in MODELS.items():
        model = jcrf.run(config).model
        model.save(f"{name}.jcrf")
        Path(f"{name}.json").write_text(json.dumps([inputs, answers(model, inputs)]))
    for name in ("frozen", "fine_tuned"):
        with_a_relative_encoder(Path(f"{name}.jcrf"))
    estimator = CRF().fit([[["a"], ["b"]], [["b"], ["a"]]], [["A", "B"], ["B", "A"]])
    taggers = {"chain_crf": jcrf.Tagger.load("chain_crf.jcrf"), "grid": Tagger.load("grid.jcrf")}
    Path("models.pickle").write_bytes(pickle.dumps((taggers, estimator)))
    for name, train in RESUMABLE.items():
        jcrf.run(
            CHAIN | {"train": train}, "run", on_step=lambda r: r["step"] == 3 and os.kill(os.getpid(), signal.SIGINT)
        )
        shutil.move("run/checkpoint.jcrf", f"{name}.checkpoint")
        shutil.rmtree("run")
    data = "two.txt", "nested.txt", "lexicon.txt", "vectors.txt", "volts.crfsuite", "cut.txt", "grids.npz"
    for name in (*data, *Path().glob("*.csv")):
        Path(name).unlink()


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    os.chdir(sys.argv[1])
    store()
