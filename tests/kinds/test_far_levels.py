"""A level that lies far from the others does not blur those that lie near each other."""

from itertools import permutations

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jcrf import Tagger, chain, run
from jcrf.models import hmm, naive_bayes

SHAPE = 4, 70
STATES = (np.random.default_rng(0).random(SHAPE) < 0.1).cumsum(1) % 3
LEVELS = np.array([0.5, 6, 2000])
NOISE = np.array([0.1, 0.3, 20])


def watts(levels=LEVELS, noise=NOISE, states=STATES):
    return np.random.default_rng(1).normal(np.take(levels, states), np.take(noise, states))[..., None]


def accuracy_of_best_naming(found, states=STATES):
    return max((np.take(order, found) == states).mean() for order in permutations(range(3)))


@pytest.mark.parametrize(("kind", "least"), [("hmm", 1), ("naive_bayes", 1), ("chain_crf", 0.99), ("maxent", 0.99)])
def test_every_kind_tells_the_levels_apart(kind, least):
    labels = STATES.astype(str).tolist()
    tagger = Tagger.fit(watts(), labels, {"model": {"kind": kind}})
    assert np.mean(np.equal(tagger.tag(watts()), labels)) >= least


@pytest.mark.parametrize("states", [STATES, np.where(np.arange(70) < 20, STATES, 2)], ids=["even", "mostly on"])
def test_an_hmm_with_no_labels_finds_the_three_levels(states, tmp_path):
    inputs = watts(states=states)
    rows = [f"{i},{inputs[i, t, 0]}" for i, t in np.ndindex(SHAPE)]
    (tmp_path / "watts.csv").write_text("\n".join(["seq,watts", *rows]))
    tagger = run({"data": {"train": tmp_path / "watts.csv"}, "model": {"kind": "hmm", "states": 3}}).model
    assert accuracy_of_best_naming(np.array(tagger.tag(inputs), int), states) == 1


@pytest.mark.parametrize(
    ("levels", "noise"),
    [
        (LEVELS, NOISE),
        ([0.5, 6, 2e6], [0.1, 0.3, 2e4]),
        ([0, 6, 2000], [0, 0.3, 20]),
        ([0, 6, 2000], [0, 0, 20]),
        ([0, 6, 2000], [0, 0, 0]),
        ([0, 0, 0], [1e-3, 1, 1e3]),
    ],
    ids=["watts", "megawatts", "one exact", "two exact", "all exact", "only the spreads differ"],
)
def test_the_library_functions_keep_a_narrow_label_narrow(levels, noise):
    inputs = watts(levels, noise)
    bayes = naive_bayes.fit(naive_bayes.init(1, 3, distribution="gaussian"), inputs, STATES)
    markov = hmm.fit(hmm.init(1, 3, distribution="gaussian"), inputs, STATES)
    refitted, _ = hmm.baum_welch(markov, inputs, smoothing=1.0)
    for params in (bayes, markov, refitted):
        deviations = np.exp(params.emissions.log_variances[0] / 2)
        assert_allclose(deviations[np.nonzero(noise)], np.compress(noise, noise), rtol=0.3)
        assert (params.emissions.log_prob(inputs).argmax(-1) == STATES).mean() > 0.98


def test_a_label_with_one_token_is_as_wide_as_the_others_allow():
    inputs = np.array([[-1.0], [1], [9], [11], [20]])
    params = naive_bayes.fit(naive_bayes.init(1, 3, distribution="gaussian"), inputs, np.array([0, 0, 1, 1, 2]))
    assert_allclose(np.exp(params.emissions.log_variances[0]), [(2 + 10) / 3, (2 + 10) / 3, 10 / 2], rtol=1e-5)


def test_baum_welch_finds_the_levels_from_init_gaussian():
    params, _ = hmm.baum_welch(hmm.init_gaussian(jax.random.key(0), watts(), 3), watts(), smoothing=1.0)
    found, _ = chain.viterbi(hmm.potentials(params, watts()))
    assert accuracy_of_best_naming(np.asarray(found)) == 1
