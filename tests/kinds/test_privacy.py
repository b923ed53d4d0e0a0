"""A model holds the strings of its attributes, and nothing of the order in which training met them."""

import pickle
from pathlib import Path

import pytest

from jcrf import Tagger, _files
from jcrf.kinds._storage import FORMAT_VERSION
from jcrf.sklearn import CRF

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
}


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


@pytest.mark.parametrize("name", CONFIGS)
def test_words_below_min_count_are_not_in_the_file_or_the_pickle(name, tmp_path):
    config = CONFIGS[name] | {"features": {"templates": TEMPLATES, "min_count": 2}, "data": {"tokenizer": "whitespace"}}
    tagger = Tagger.fit(SENTENCES, LABELS, config)
    tagger.save(tmp_path / "model.jcrf")
    for content in (tmp_path / "model.jcrf").read_bytes(), pickle.dumps(tagger):
        assert b"Quist" in content and b"Zelda" not in content and b"0199" not in content and b"measles" not in content


def test_an_estimator_and_its_export_have_sorted_attributes():
    features = [[{"word": word} for word in sentence] for sentence in SENTENCES]
    crf = CRF().fit(features, LABELS)
    names = sorted({f"word:{word}" for sentence in SENTENCES for word in sentence})
    for content in Path(crf.modelfile.name).read_bytes(), pickle.dumps(crf):
        places = [content.index(name.encode()) for name in names]
        assert places == sorted(places)
    assert crf.attributes_ == names and crf.predict(features).tolist() == LABELS
