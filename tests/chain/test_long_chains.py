"""Small log-probabilities and losses in float32, on chains so long that log Z has few digits to spare."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jcrf import chain, semi_markov
from jcrf.chain import _log_domain
from jcrf.chain._lattice import each_sequence
from jcrf.semi_markov import _probability, _ratio, _semi_chain
from tests.chain.random_chains import random_chain
from tests.compilation import optimised_jit
from tests.semi_markov.test_semi_markov import draw

TRANSITIONS = np.float32([[0.9, -0.4], [0.2, 1.3]])


def emissions_of(length, kind):
    """Constant ones are the harder case, since every step then rounds in the same direction."""
    noise = np.random.default_rng(0).normal(size=(length, 2)) if kind == "random" else np.zeros((length, 2))
    return np.float32(noise + np.array([0.3, -0.1]))


span_log_prob = optimised_jit(chain.span_log_prob)


@pytest.mark.parametrize("kind", ["random", "constant"])
def test_one_known_label_in_a_million_steps_has_the_log_of_its_marginal(kind):
    emissions = emissions_of(1_000_000, kind)
    near = chain.marginals(chain.Chain(emissions[499_950:500_050], TRANSITIONS))  # the chain forgets the rest
    whole = chain.Chain(emissions, TRANSITIONS, mask=np.ones(len(emissions), bool))
    assert_allclose(span_log_prob(whole, 500_000, np.array([1])), np.log(near[50, 1]), atol=1e-5)


def test_the_gradient_of_one_known_label_in_a_long_chain_is_precise():
    def gradient(length):
        def log_prob(transitions, emissions, labels):
            return chain.log_prob(chain.Chain(emissions, transitions, mask=labels > -2), labels)

        labels = np.where(np.arange(length) == length // 2, 1, -1)
        return jax.jit(jax.grad(log_prob))(TRANSITIONS, emissions_of(length, "constant"), labels)

    assert_allclose(gradient(50_000), gradient(60), atol=1e-4)


def test_one_known_label_in_a_long_semi_markov_chain_is_precise():
    def semi_chain(length):
        return semi_markov.SemiChain(emissions_of(length, "constant"), TRANSITIONS, TRANSITIONS / 2)

    labels = np.where(np.arange(100_000) == 50_000, 1, -1)
    found = semi_markov.log_prob(semi_chain(100_000), labels, np.full(100_000, -1))
    assert_allclose(found, np.log(semi_markov.marginals(semi_chain(100))[50, 1]), atol=1e-5)


def test_one_wrong_label_in_a_long_chain_has_its_own_perceptron_loss():
    c = chain.Chain(np.tile(np.float32([0.3, -1.1]), (200_000, 1)), TRANSITIONS)
    labels = (np.arange(200_000) == 70).astype(int)
    assert_allclose(chain.perceptron_loss(c, labels), (0.3 + 0.9 + 0.9) - (-1.1 - 0.4 + 0.2), atol=1e-5)


def test_the_form_that_does_not_cancel_equals_the_difference_for_chains(x64):
    precise = jax.jit(lambda c, labels: each_sequence(_log_domain.log_prob, c, labels=(labels, (6,))))
    for seed in range(30):
        rng = np.random.default_rng(seed)
        c = random_chain(rng, 6, 3, (8,), steps=(), forbidden=0.1 * (seed % 2), scale=(1, 3, 400)[seed % 3])
        c = replace(c, sequence_ids=rng.integers(2, size=(8, 6)))
        labels = rng.integers(-2, 3, size=(8, 6))
        expected = np.asarray(chain.log_prob(c, labels))
        possible = expected > -np.inf
        assert_allclose(np.asarray(precise(c, labels))[possible], expected[possible], atol=1e-9, equal_nan=False)


def test_the_form_that_does_not_cancel_equals_the_difference_for_segments(x64):
    @jax.jit
    def precise(s, labels, first):
        def one(lattice, labels, first):
            return _ratio.log_ratio(_probability._given(lattice, labels, first), lattice)

        return _semi_chain.each_sequence(one, s, labels=(labels, labels.shape[1:]), first=(first, first.shape[1:]))

    for seed in range(60):
        s, _, _, labels, first = draw(seed, (4,))
        expected = np.asarray(semi_markov.log_prob(s, labels, first))
        compared = (expected > -np.inf) & s.mask.any(1)
        assert_allclose(np.asarray(precise(s, labels, first))[compared], expected[compared], atol=1e-9, equal_nan=False)
