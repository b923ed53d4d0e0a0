"""By default the dev set chooses the decoding: the best path, unless a threshold is clearly better."""

from dataclasses import replace

import numpy as np
import pytest

import jcrf
from jcrf import Tagger
from jcrf.tagger._threshold import choose, standard_error
from tests.experiment.samples import WORD, ambiguous, write
from tests.fitted.test_explain import WORDS, every_score, random_tagger
from tests.paths import TEST, TRAIN


@pytest.fixture
def config(tmp_path):
    train = write(tmp_path / "train.txt", ambiguous(200))
    dev = write(tmp_path / "dev.txt", ambiguous(100, seed=1))
    return {"data": {"train": train, "dev": dev}, "features": WORD, "model": {"kind": "naive_bayes"}, "report": False}


def f1(counts):
    gold, found, right = counts.sum(-2).T
    return 2 * right / (gold + found)


def coin_flips(rng, decodings, units):
    """Decodings that are all as good: each finds each unit's one entity half of the time."""
    return np.concatenate([np.ones((decodings, units, 2), int), rng.integers(2, size=(decodings, units, 1))], -1)


def test_a_clearly_better_threshold_is_taken_unless_the_best_path_is_asked_for(config):
    tagger, metrics = jcrf.run(config)
    assert metrics["min_probability"] < 0.5 and metrics["dev"]["f1"] > 0.4 and tagger.tag([["May"]]) == [["B-PER"]]
    for spelling in (None, "none"):
        metrics = jcrf.run(config, overrides={"model.min_probability": spelling}).metrics
        assert "min_probability" not in metrics and metrics["dev"]["f1"] < 0.2


def test_a_few_sentences_are_not_enough(config, tmp_path):
    config["data"]["dev"] = write(tmp_path / "few.txt", ambiguous(10, seed=1))
    assert "min_probability" not in jcrf.run(config).metrics
    assert "min_probability" in jcrf.run(config, overrides={"model.min_probability": "auto"}).metrics


@pytest.mark.parametrize("labels", [{"B-PER": "NAME"}, {"B-PER": "S", " O": " S", "May S": "May B\nbe E"}])
def test_labels_that_no_threshold_could_spell_keep_the_best_path_in_silence(labels, config, tmp_path, caplog):
    for path in tmp_path.glob("*.txt"):
        for old, new in labels.items():
            path.write_text(path.read_text().replace(old, new))
    assert "min_probability" not in jcrf.run(config).metrics and "min_probability" not in caplog.text


def test_the_standard_error_is_that_of_a_paired_bootstrap():
    rng = np.random.default_rng(0)
    gold = rng.poisson(2, 500)
    right = rng.binomial(gold, 0.5)
    ours = np.c_[gold, right + rng.poisson(0.5, 500), right]
    theirs = ours + rng.binomial(gold - right, 0.3)[:, None] * [0, 1, 1] + rng.poisson(0.4, (500, 1)) * [0, 1, 0]
    draws = rng.integers(500, size=(4000, 500))
    assert standard_error(ours, theirs) == pytest.approx(np.std(f1(ours[draws]) - f1(theirs[draws])), rel=0.05)


def test_luck_seldom_wins_and_does_not_raise_the_cross_validated_score():
    rng = np.random.default_rng(0)
    trials = [coin_flips(rng, 19, 100) for _ in range(200)]
    decodings = [None, *range(1, 19)]
    assert np.mean([choose(decodings, counts, must_be_clear=True).decoding is not None for counts in trials]) < 0.08
    honest = [choose(decodings, counts, must_be_clear=False).cross_validated_f1 for counts in trials]
    assert np.mean([f1(counts).max() for counts in trials]) > 0.58
    assert np.mean([score for score in honest if score]) == pytest.approx(0.5, abs=0.02)


def test_a_sweep_compares_cross_validated_scores_and_passes_on_the_threshold(config):
    tagger, summary = jcrf.run(config, overrides={"data.dev": None, "sweep.folds": 2})
    scores = [run["metrics"]["dev"] for run in summary["runs"]]
    assert summary["settings"][0]["dev"]["mean"] == np.mean([each["cross_validated_f1"] for each in scores])
    assert tagger.tag([["May"]]) == [["B-PER"]]


def test_a_start_keeps_its_threshold_unless_another_decoding_is_clearly_better(config, tmp_path):
    write(tmp_path / "train.txt", [*ambiguous(200), *[["Zed B-PER"]] * 50])
    jcrf.run(config, tmp_path / "old", overrides={"model.min_probability": 0.123})
    data = {"train": write(tmp_path / "new.txt", ambiguous(5, seed=2))}
    start = {"data": data, "train": {"init": tmp_path / "old", "max_steps": 0}}
    few = write(tmp_path / "few.txt", [["w1 O", "May O"], ["Zed B-PER"]])
    many = write(tmp_path / "many.txt", [["w1 O", "May O"], ["w1 O", "Zed B-PER"]] * 30)

    def threshold(**overrides):
        return jcrf.run(start, overrides=overrides).metrics.get("min_probability")

    assert threshold() == threshold(data={"dev": few}) == 0.123
    assert threshold(data={"dev": many}) != 0.123
    assert threshold(model={"min_probability": None}) is None


@pytest.mark.parametrize("scheme", [None, "bio", "iob1"])
def test_explanations_are_of_the_labels_that_a_threshold_gives(scheme):
    margins = []
    for seed, least in [(0, 0.05), (1, 0.05), (2, 0.9)]:
        tagger = Tagger(replace(random_tagger([WORDS], scheme, ["word[0]"], seed=seed).model, min_probability=least))
        scores = every_score(tagger, WORDS)
        for position in range(len(WORDS)):
            found = tagger.explain(WORDS, position)
            assert [found.labels] == tagger.tag([WORDS]) and found.rival_labels[position] != found.label
            assert found.margin == pytest.approx(scores[tuple(found.labels)] - scores[tuple(found.rival_labels)])
            margins.append(found.margin)
    assert min(margins) < 0


@pytest.mark.parametrize("model", [{"order": 2}, {"constraints": "bioes"}])
def test_so_they_are_where_the_states_are_not_the_labels(model):
    config = {"data": {"train": TRAIN}, "features": WORD, "model": model | {"min_probability": 0.02}}
    tagger = jcrf.run(config, overrides={"train.max_steps": 3}).model
    sentences = jcrf.data.read(TEST).sentences[:4]
    assert [tagger.explain(sentence, 0).labels for sentence in sentences] == tagger.tag(sentences)
    assert [best.labels for [best] in tagger.top_k(sentences, 1)] != tagger.tag(sentences)


def test_wnut17_with_its_dev_set_scores_25(data_dir):
    files = {"train": "wnut17train.conll", "dev": "emerging.dev.conll", "test": "emerging.test.annotated"}
    data = {name: f"dataset:wnut17/{file}" for name, file in files.items()}
    assert jcrf.run({"data": data}).metrics["test"]["f1"] >= 0.25
