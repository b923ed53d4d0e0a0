"""The textbook recursions against enumeration, and every faster one against them."""

import inspect

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from jcrf import chain
from jcrf.chain import textbook
from tests.oracles import enumerate_paths
from tests.paths import ROOT

pytestmark = pytest.mark.usefixtures("x64")


def scores(seed, length, k, scale=1.0):
    """Emissions and transitions, with one step forbidden."""
    rng = np.random.default_rng(seed)
    emissions, transitions = scale * rng.normal(size=(length, k)), scale * rng.normal(size=(k, k))
    transitions[0, 1] = -np.inf
    return emissions, transitions


@jax.jit
def answers(*given):
    return textbook.forward(*given), textbook.backward(*given), textbook.marginals(*given), textbook.viterbi(*given)


@pytest.mark.parametrize("length", [1, 5])
def test_the_textbook_equals_enumeration(length):
    for seed in range(5):
        emissions, transitions = scores(seed, length, 3)
        alpha, beta, (singles, pairs), (path, best) = jax.device_get(answers(emissions, transitions))
        paths = enumerate_paths(chain.Chain(emissions, transitions))
        for t in range(length):
            prefixes = enumerate_paths(chain.Chain(emissions[: t + 1], transitions))
            assert_allclose(alpha[t], [logsumexp(prefixes.scores[prefixes.labels[:, t] == j]) for j in range(3)])
        assert_allclose(logsumexp(alpha + beta, axis=1), paths.log_z)
        assert_allclose(singles, paths.expect(paths.one_hot))
        assert_allclose(pairs, paths.expect(paths.pairs))
        assert_array_equal(path, paths.labels[paths.scores.argmax()])
        assert_allclose(best, paths.scores.max())


@pytest.mark.parametrize("k", [3, 21, 129], ids=["few labels", "more labels", "many labels"])
def test_the_fast_recursions_equal_the_textbook(k):
    @jax.jit
    def fast(c):
        return jax.value_and_grad(chain.log_partition)(c), chain.pair_marginals(c), chain.viterbi(c), chain.top_k(c, 1)

    for seed, scale in enumerate([0.1, 1, 10, 3000]):  # at the last, weights underflow and the log domain takes over
        given = scores(seed, 8, k, scale)
        alpha, _, (singles, pairs), (path, best) = jax.device_get(answers(*given))
        (log_z, counts), found_pairs, decoded, ranked = fast(chain.Chain(*given))
        assert_allclose(log_z, logsumexp(alpha[-1]))
        assert_allclose(counts.emissions, singles, atol=1e-9)
        assert_allclose(counts.transitions, pairs.sum(0), atol=1e-9)
        assert_allclose(found_pairs, pairs, atol=1e-9)
        assert_array_equal([decoded[0], ranked[0][0]], [path, path])
        assert_allclose([decoded[1], ranked[1][0]], best)


@pytest.mark.parametrize("name", textbook.__all__)
def test_the_manual_shows_the_source(name):
    assert inspect.getsource(getattr(textbook, name)) in (ROOT / "docs/background.md").read_text(encoding="utf-8")
