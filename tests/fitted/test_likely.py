import json
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import jcrf
from jcrf import InputError, Tagger, data, metrics, schemes
from jcrf.tagger._threshold import THRESHOLDS
from tests.fitted.test_explain import LABELS, WORDS, every_score, random_tagger
from tests.paths import TEST, TRAIN

SENTENCES = [WORDS, [], WORDS[:1], WORDS[::-1]]


def by_enumeration(tagger, sentence, least, scheme=None):
    scores, total, kept = every_score(tagger, sentence) if sentence else {}, Counter(), {}
    for labels, score in scores.items():
        for span in schemes.spans(labels, scheme):
            total[span] += np.exp(score - np.logaddexp.reduce(list(scores.values())))
    for span, probability in total.most_common():
        reach = [(other, bool(scheme) and other.type == span.type) for other in kept]
        if probability >= least and not any(span.begin < o.end + r and o.begin < span.end + r for o, r in reach):
            kept[span] = probability
    return dict(sorted(kept.items()))


@pytest.mark.parametrize(("scheme", "read_as"), [(None, None), ("bio", None), ("iob1", None), (None, "runs")])
@pytest.mark.parametrize("steps", [False, True])
def test_likely_entities_are_those_of_enumeration_and_the_labels_spell_them(scheme, read_as, steps):
    for seed, least in product(range(2), [0.001, 0.2, 0.6]):
        tagger = random_tagger(SENTENCES, scheme, ["word[0]", *["transition: word[0]"] * steps], seed=seed)
        tagger = Tagger(replace(tagger.model, read_as=read_as))
        stored, found = Tagger(replace(tagger.model, min_probability=least)), tagger.entities(SENTENCES, least)
        assert stored.entities(SENTENCES) == found and stored.top_k(SENTENCES) == tagger.top_k(SENTENCES)
        for sentence, entities, labels in zip(SENTENCES, found, stored.tag(SENTENCES), strict=True):
            expected = by_enumeration(tagger, sentence, least, read_as)
            assert {(*each.tokens, each.type): each.probability for each in entities} == pytest.approx(expected)
            assert schemes.spans(labels, read_as or scheme) == list(expected) and set(labels) <= set(LABELS)


def test_labels_keep_the_models_own_prefixes():
    labels, sentence = ("b-X", "i-X", "l-X", "u-X", "o"), WORDS * 20
    tagger = Tagger(replace(random_tagger([WORDS], None, ["word[0]"], labels, seed=1).model, min_probability=0.01))
    [tags], [entities] = tagger.tag([sentence]), tagger.entities([sentence])
    assert entities and set(tags) <= set(labels)
    assert [span[:2] for span in schemes.spans(tags, "bioes")] == [each.tokens for each in entities]


@pytest.mark.parametrize("least", [0, 1.5, float("nan"), "0.5", True])
def test_a_threshold_must_be_a_probability(least):
    with pytest.raises(InputError, match=r"min_probability must be a number from 0\.001 to 1"):
        random_tagger([WORDS]).entities([WORDS], least)


def test_the_threshold_is_the_best_on_the_dev_set_and_all_ways_to_tag_agree(cli, tmp_path):
    files = (
        f"data.dev={TEST}",
        f"data.test={TEST}",
        "model.kind=hmm",
        "model.smoothing=5",
        "features.templates=['word[0]']",
    )
    assert cli("train", TRAIN, *files, "model.min_probability=auto", "--out", "run")[0] == 0
    run, tagger, test = json.loads((tmp_path / "run/metrics.json").read_text()), Tagger.load("run"), data.read(TEST)

    def f1(least):
        return metrics.score(test.labels, Tagger(replace(tagger.model, min_probability=least)).tag(test)).entities.f1

    assert run["test"]["f1"] == f1(run["min_probability"]) == max(map(f1, THRESHOLDS)) > f1(None)
    assert metrics.score(test.labels, tagger.tag(test)).entities.f1 == run["test"]["f1"]
    for options, least in ([], run["min_probability"]), (["--min-probability", 0.6], 0.6):
        assert json.loads(cli("score", "--json", stdin=cli("tag", "run", TEST, "--marginals", *options)[1])[1])[
            "f1"
        ] == f1(least)
    assert "from 0.001 to 1" in cli("tag", "run", TEST, "--min-probability", 0)[2]


def test_folds_pass_their_threshold_to_the_final_model():
    model = {"kind": "hmm", "smoothing": 5, "min_probability": "auto"}
    config = {"data": {"train": TRAIN}, "features": {"templates": ["word[0]"]}, "model": model, "sweep": {"folds": 3}}
    tagger, summary = jcrf.run(config)
    assert tagger.model.min_probability == sorted(run["metrics"]["min_probability"] for run in summary["runs"])[1]


@pytest.mark.parametrize(("label", "asked", "message"), [("B-X", "auto", "needs a dev set"), ("NN", 0.5, "spell none")])
def test_a_threshold_that_cannot_be_had_is_refused_before_training(label, asked, message):
    with pytest.raises(InputError, match=message):
        Tagger.fit([["a", "b"]], [[label, "O"]], {"model": {"min_probability": asked}})
