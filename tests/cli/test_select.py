import json

import numpy as np
import pytest
from scipy.stats import entropy

from jcrf import Tagger, data, schemes
from jcrf.tagger._selection import least_sure
from tests.fitted.test_explain import WORDS, random_tagger
from tests.paths import TEST, TRAIN


@pytest.mark.parametrize("count", [1, 7, 500])
def test_blocks_give_what_sorting_all_the_different_sequences_does(count):
    rng, tagger = np.random.default_rng(0), random_tagger([WORDS])
    pool = [rng.choice(WORDS, rng.integers(4)).tolist() for _ in range(200)]

    def mean_entropy(sentence):
        return np.mean([entropy(list(token.values())) for token in tagger.marginals([sentence])[0]])

    chosen = least_sure((tagger.answers(pool[i : i + 30]) for i in range(0, 200, 30)), count).sentences
    expected = sorted((mean_entropy(list(each)) for each in set(map(tuple, pool)) if each), reverse=True)[:count]
    assert list(map(mean_entropy, chosen)) == pytest.approx(expected) and len(set(map(tuple, chosen))) == len(chosen)


@pytest.fixture
def tagger(cli):
    Tagger.fit(data.read(TRAIN), config={"model": {"kind": "hmm"}}).save("m")
    return Tagger.load("m")


@pytest.mark.parametrize(("output", "name"), [("conll", "a.txt"), ("doccano", "a.jsonl"), ("jsonl", "a.jsonl")])
def test_what_is_selected_can_be_trained_on_and_has_our_guesses(output, name, tagger, cli, tmp_path):
    (tmp_path / name).write_text(cli("select", "m", TEST, "-n", 5, "--output-format", output)[1])
    chosen, expected = data.read(name), least_sure([tagger.answers(data.read(TEST))], 5)
    assert chosen.sentences == expected.sentences
    assert list(map(schemes.spans, chosen.labels)) == list(map(schemes.spans, tagger.tag(expected)))


def test_raw_text_keeps_its_characters_and_is_not_repeated(tagger, cli):
    text = " ".join(data.read(TRAIN).sentences[0]).replace(" ", "  ")
    [entities] = tagger.entities(tagger.tokenize([text]))
    for way in "--text", "--sentences":
        _, out, said = cli("select", "m", way, stdin=f"{text}\n\n" * 3)
        assert json.loads(out) == {"text": text, "label": [[each.start, each.end, each.type] for each in entities]}
        assert entities and "number only 1" in said
    [task] = json.loads(cli("select", "m", "--text", "--output-format", "label-studio", stdin=text)[1])
    assert [each["value"]["text"] for each in task["predictions"][0]["result"]] == [each.text for each in entities]
    assert cli("select", "m")[:2] == (0, "")


def test_a_classifier_offers_its_class(cli, tmp_path):
    (tmp_path / "a.csv").write_text("text,label\nvery good,yes\nvery bad,no\n")
    (tmp_path / "b.csv").write_text("text\ngood good good\nbad\n")
    assert cli("train", "a.csv", "model.kind=naive_bayes", "--out", "run")[0] == 0
    assert json.loads(cli("select", "run", "b.csv", "-n", 1)[1]) == {"text": "bad", "label": ["no"]}
