import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn import naive_bayes as sklearn

from jcrf import InputError
from jcrf.features import Attributes
from jcrf.features._encode import pad
from jcrf.models import maxent, naive_bayes

N, D, K = 60, 4, 3
RNG = np.random.default_rng(0)
LABELS, WEIGHTS = RNG.integers(K, size=N), RNG.uniform(0.5, 2, N)
COUNTS = RNG.poisson(RNG.uniform(0.2, 2, (K, D))[LABELS])
VECTORS = RNG.normal(size=(N, D)) * (1 + LABELS[:, None]) + 50 + LABELS[:, None]
CASES = {
    "multinomial": (D, COUNTS, 0.5, sklearn.MultinomialNB(alpha=0.5)),
    "bernoulli": (D, COUNTS, 0.5, sklearn.BernoulliNB(alpha=0.5)),
    "categorical": (COUNTS.max(0) + 1, COUNTS, 0.5, sklearn.CategoricalNB(alpha=0.5)),
    "gaussian": (D, VECTORS, 0.0, sklearn.GaussianNB()),
}
potentials = naive_bayes.potentials


def fitted(name, inputs=None, labels=LABELS, **options):
    size, default, smoothing, _ = CASES[name]
    params = naive_bayes.init(size, K, distribution=name)
    options = {"smoothing": smoothing, "weights": WEIGHTS, "mask": np.ones(N, bool)} | options
    return naive_bayes.fit(params, default if inputs is None else inputs, labels, **options)


@jax.jit
def answers(params, inputs):
    every, converted = jnp.arange(K)[:, None] + jnp.zeros(N, int), naive_bayes.to_maxent(params)
    return (
        naive_bayes.log_joint(params, inputs, every).T,
        naive_bayes.log_prob(params, inputs, every).T,
        maxent.log_prob(converted, params.emissions.statistics(inputs), every).T,
    )


@pytest.mark.parametrize("name", CASES)
def test_equals_scikit_learn_and_so_does_its_maximum_entropy_form(name, x64):
    _, inputs, _, peer = CASES[name]
    joint, posterior, converted = answers(fitted(name), inputs)
    peer.fit(inputs, LABELS, WEIGHTS)
    np.testing.assert_allclose(joint, peer.predict_joint_log_proba(inputs), atol=1e-7)
    np.testing.assert_allclose(posterior, peer.predict_log_proba(inputs), atol=1e-7)
    np.testing.assert_allclose(converted, posterior, atol=1e-9)


def test_gaussian_keeps_its_precision_in_float32_far_from_zero():
    inputs = (VECTORS + 1e4).astype(np.float32)
    expected = sklearn.GaussianNB().fit(inputs.astype(float), LABELS, WEIGHTS).predict_proba(inputs.astype(float))
    np.testing.assert_allclose(jax.nn.softmax(potentials(fitted("gaussian", inputs), inputs)), expected, atol=1e-3)


@pytest.mark.parametrize("name", CASES)
def test_masked_and_unlabelled_examples_count_for_nothing(name, x64):
    _, inputs, _, peer = CASES[name]
    spoiled = np.where(np.arange(N)[:, None] < 5, np.nan if name == "gaussian" else -99, inputs)
    labels = np.r_[[99] * 5, [-1] * 5, LABELS[10:]]
    params = fitted(name, spoiled, labels, mask=np.arange(N) >= 5)
    if name == "categorical":
        peer = sklearn.CategoricalNB(alpha=0.5, min_categories=CASES[name][0])
    expected = peer.fit(inputs[10:], LABELS[10:], WEIGHTS[10:]).predict_log_proba(inputs)
    np.testing.assert_allclose(answers(params, inputs)[1], expected, atol=1e-7)


@pytest.mark.parametrize("name", ["multinomial", "bernoulli"])
def test_sparse_inputs_with_repeated_ids_equal_dense_ones(name, x64):
    halves = pad(csr_array(COUNTS / 2), np.array([N]))
    sparse = Attributes(np.tile(halves.ids[0], 2), np.tile(halves.values[0], 2), None)
    np.testing.assert_allclose(potentials(fitted(name, sparse), sparse), answers(fitted(name), COUNTS)[0])


def test_without_smoothing_zeros_are_exact_and_gradients_finite():
    inputs, labels = np.array([[1, 0], [1, 1], [0, 1]]), np.array([0, 1, 1])
    for name, expected in ("multinomial", [[1 / 3, 2 / 9], [0, 4 / 27]]), ("bernoulli", [[1 / 3, 0], [0, 1 / 3]]):
        params = naive_bayes.fit(naive_bayes.init(2, 2, distribution=name), inputs, labels, smoothing=0)
        np.testing.assert_allclose(np.exp(potentials(params, inputs))[:2], expected, rtol=1e-6)
        gradient = jax.jit(jax.grad(naive_bayes.loss))(params, inputs, np.array([0, 0, 1]))
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


def test_the_unseen_symbol_takes_the_count_of_those_seen_once_and_a_missing_one_is_summed_out():
    symbols, labels = np.array([0, 0, 1, 2, 3, 3]), np.array([0, 0, 0, 0, 1, 1])
    params = naive_bayes.fit(naive_bayes.init(4, 2, distribution="categorical", unseen=True), symbols, labels)
    expected = np.array([[3 / 11, 1 / 7], [3 / 11, 1 / 7], [1, 1]]) * [4 / 6, 2 / 6]
    np.testing.assert_allclose(np.exp(potentials(params, np.array([4, 99, -1]))), expected, rtol=1e-6)


def test_a_label_symbol_or_count_out_of_range_gives_nan(x64):
    assert np.isnan(fitted("multinomial", labels=np.r_[K, LABELS[1:]]).prior).all()
    assert np.isnan(fitted("categorical", COUNTS + 1).emissions.logits).any()
    assert np.isnan(answers(fitted("categorical"), COUNTS + 99)[1]).all()
    assert np.isnan(answers(fitted("multinomial"), COUNTS - 99)[1]).all()


@pytest.mark.parametrize("name", CASES)
def test_samples_are_fitted_back_to_their_distribution(name, x64):
    emissions, labels = fitted(name).emissions, jnp.arange(30_000) % K

    @jax.jit
    def refitted(emissions):
        return emissions.fit(emissions.sample(jax.random.key(0), labels), jax.nn.one_hot(labels, K), None, 0)

    for found, true in zip(*map(jax.tree.leaves, (refitted(emissions), emissions)), strict=True):
        if name == "gaussian":
            np.testing.assert_allclose(found, true, atol=0.1)
        else:
            np.testing.assert_allclose(expit(found), expit(true), atol=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: naive_bayes.init(D, K, distribution="bernouli"), "did you mean 'bernoulli'"),
        (lambda: naive_bayes.init([2, 3], K), "categorical"),
        (lambda: fitted("multinomial", smoothing=-1), "smoothing"),
        (lambda: fitted("multinomial", labels=LABELS[1:]), "labels has shape"),
        (lambda: fitted("multinomial", labels=LABELS * 1.0), "integers"),
        (lambda: fitted("multinomial", weights=WEIGHTS[1:]), "weights has shape"),
        (lambda: fitted("categorical", VECTORS), "integer symbols"),
        (lambda: fitted("categorical", COUNTS[:, 1:]), "inputs have shape"),
        (lambda: fitted("gaussian", VECTORS[:, :1]), "inputs have shape"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
