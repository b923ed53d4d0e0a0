"""A model holds the strings of its attributes, and nothing of the order in which training met them."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from jcrf import Tagger, _files, features, kinds, run
from jcrf.fitted._storage import FORMAT_VERSION
from jcrf.kinds import _kind
from jcrf.sklearn import CRF
from jcrf.training import _checkpoint

SENTENCES = [
    ["Zelda", "Quist", "555-0199", "has", "measles"],
    ["Milo", "Abara", "555-0142", "has", "asthma"],
    ["Yara", "Quist", "has", "asthma", "too"],
]
LABELS = [["B-PER", "I-PER", "O", "O", "B-ILL"]] * 2 + [["B-PER", "I-PER", "O", "B-ILL", "O"]]
TEMPLATES = ["word[0]", "word[-1] word[0]", "char_ngrams4(word[0])"]
CONFIGS = {
    "chain_crf": {"features": {"templates": [*TEMPLATES, "transition: word[0]"]}},
    "semi_markov_crf": {"model": {"kind": "semi_markov_crf"}},
    "maxent": {"model": {"kind": "maxent"}},
    "naive_bayes": {"model": {"kind": "naive_bayes"}},
    "hmm": {"model": {"kind": "hmm"}},
    "own": {"model": {"kind": "own"}},
}


def count(job):
    counts = np.zeros((len(job.vocabulary), len(job.states)))
    np.add.at(counts, (job.inputs.ids, job.labels[..., None]), job.inputs.values)
    return job.fitted({"counts": counts})


def vote(model, corpus):
    ids, values, mask = features.encode(model.vocabulary, corpus)
    votes = (model.params["counts"][ids] * values[..., None]).sum(-2)[mask] + 1e-3
    return kinds.Answers(model, corpus, votes / votes.sum(1, keepdims=True))


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(_kind, "registered", {"own": kinds.Kind(count, vote)})


def stored(tagger):
    """The vocabulary's strings and rows, as the file has them."""
    description, arrays = _files.read(tagger.__getstate__(), "model", FORMAT_VERSION)
    rows = {name: array.tolist() for name, array in arrays.items() if name.startswith("attributes")}
    return description["vocabulary"], rows


@pytest.mark.parametrize("name", CONFIGS)
def test_the_stored_attributes_do_not_depend_on_the_order_of_the_text(name):
    config = {"features": {"templates": TEMPLATES}} | CONFIGS[name]
    forward = Tagger.fit(SENTENCES, LABELS, config)
    backward = Tagger.fit(SENTENCES[::-1], LABELS[::-1], config)
    symbols = stored(forward)[0]["symbols"]
    assert "Zelda" in symbols and symbols == sorted(symbols)
    assert stored(forward) == stored(backward)
    assert forward.tag(SENTENCES) == backward.tag(SENTENCES)
    assert name != "own" or forward.tag(SENTENCES) == LABELS


@pytest.mark.parametrize("name", CONFIGS)
def test_words_below_min_count_are_not_in_the_file_or_the_pickle(name, tmp_path):
    config = CONFIGS[name] | {"features": {"templates": TEMPLATES, "min_count": 2}, "data": {"tokenizer": "whitespace"}}
    tagger = Tagger.fit(SENTENCES, LABELS, config)
    tagger.save(tmp_path / "model.jcrf")
    for content in (tmp_path / "model.jcrf").read_bytes(), pickle.dumps(tagger):
        assert b"Quist" in content and b"Zelda" not in content and b"0199" not in content and b"measles" not in content


def test_an_estimator_and_its_export_have_sorted_attributes():
    dicts = [[{"word": word} for word in sentence] for sentence in SENTENCES]
    crf = CRF().fit(dicts, LABELS)
    names = sorted({f"word:{word}" for sentence in SENTENCES for word in sentence})
    for content in Path(crf.modelfile.name).read_bytes(), pickle.dumps(crf):
        places = [content.index(name.encode()) for name in names]
        assert places == sorted(places)
    assert crf.attributes_ == names and crf.predict(dicts).tolist() == LABELS


def test_a_users_kind_resumes_a_checkpoint_of_unsorted_attributes_in_that_order(tmp_path):
    seen = []

    def fit(job):
        seen.append(job.vocabulary.names())
        return job.minimize(
            lambda params, y: (params["w"][0] - y[:, 0]) ** 4, {"w": np.ones(1, np.float32)}, job.labels
        )

    _kind.registered["own"] = kinds.Kind(fit, vote)
    (tmp_path / "a.txt").write_text("b X\na Y\n")
    config = {"data": {"train": tmp_path / "a.txt"}, "features": {"templates": ["word[0]"]}, "model": {"kind": "own"}}
    config |= {"train": {"checkpoint_every": 1}, "report": False}
    with pytest.raises(ZeroDivisionError):
        run(config, tmp_path / "run", on_step=lambda record: 1 / (2 - record["step"]))
    checkpoint = tmp_path / "run/checkpoint.jcrf"
    description, arrays = _files.read(checkpoint, "checkpoint", _checkpoint.FORMAT_VERSION)
    assert description.pop("has_sorted_attributes")
    checkpoint.write_bytes(_files.to_bytes("checkpoint", _checkpoint.FORMAT_VERSION, description, arrays))
    run(config, tmp_path / "run", resume=True)
    assert seen == [["word[0]=a", "word[0]=b"], ["word[0]=b", "word[0]=a"]]
