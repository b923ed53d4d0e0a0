"""A table's missing number is summed out of a generative model, and is the mean and a flag in the others."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm

import jcrf
from tests.data.formats.test_layouts import table

RANDOM = np.random.default_rng(0)
STATES = (RANDOM.random(200) < 0.1).cumsum() % 2
NUMBERS = RANDOM.normal(size=(200, 2)) * [1, 5] + np.c_[3 * STATES, 1000 + 8 * STATES]
NUMBERS[RANDOM.random(200) < 0.2, 0] = np.nan


def write(path, numbers, labelled=True):
    rows = [(n // 50, *np.where(np.isnan(row), "", row), "ab"[STATES[n]]) for n, row in enumerate(numbers)]
    path.write_text(table("seq,x,y,label" if labelled else "seq,x,y", [row[: 3 + labelled] for row in rows]))
    return path


def fit(path, **model):
    return jcrf.run({"data": {"train": path}, "model": model}).model


def test_naive_bayes_sums_out_a_number_that_is_missing_in_training_or_only_later(tmp_path):
    tagger = fit(write(tmp_path / "a.csv", NUMBERS), kind="naive_bayes", smoothing=1e-9)
    new = np.array([[np.nan, 1003], [1.2, np.nan], [np.nan, np.nan], [1.0, 1004]])
    groups = [NUMBERS[state == STATES] for state in (0, 1)]
    scores = [np.nansum(norm.logpdf(new, np.nanmean(x, 0), np.nanstd(x, 0)), 1) + np.log(len(x)) for x in groups]
    corpus = jcrf.data.Corpus(np.array([4]), vectors=new)
    found = [list(token.values()) for token in tagger.marginals(corpus)[0]]
    np.testing.assert_allclose(found, softmax(np.transpose(scores), 1), atol=1e-5)
    explanation = tagger.answers(corpus).explain(0, [0], None).__next__()
    assert sum(each.score for each in explanation.contributions) == pytest.approx(explanation.margin, abs=1e-5)


def test_an_hmm_finds_its_states_through_the_gaps(tmp_path):
    path = write(tmp_path / "a.csv", NUMBERS, labelled=False)
    found = np.array(fit(path, kind="hmm", states=2).tag(jcrf.data.Corpus(np.array([200]), vectors=NUMBERS))[0], int)
    assert abs((found == STATES).mean() - 0.5) > 0.45


def test_a_crf_sees_the_mean_and_a_flag(tmp_path):
    fit(path := write(tmp_path / "a.csv", NUMBERS)).save(tmp_path / "m")
    vocabulary = jcrf.Tagger.load(tmp_path / "m").vocabulary
    values = jcrf.features.encode(vocabulary, jcrf.data.read(path)).values.reshape(200, -1)
    is_missing = np.isnan(NUMBERS[:, 0])
    assert vocabulary.names()[:3] == ["x", "y", "missing(x)"] and (values[:, 2] == is_missing).all()
    np.testing.assert_allclose(values[is_missing, 0], values[~is_missing, 0].mean(), atol=1e-5)
