from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn import naive_bayes as sklearn

from jcrf import InputError, chain, features
from jcrf.data import Corpus
from jcrf.features._internal import encode_flat, pad
from jcrf.models import chain_crf, hmm, naive_bayes
from jcrf.training.generative import Observations

pytestmark = pytest.mark.usefixtures("x64")

LENGTHS, K = np.array([6, 1, 8, 0, 7, 8, 3, 8]), 3
MASK = np.arange(8) < LENGTHS[:, None]
RNG = np.random.default_rng(0)
LABELS = RNG.integers(K, size=LENGTHS.sum())
WEIGHTS = np.array([1.0, 2, 1, 1, 3, 1, 1, 1])
SYMBOLS = np.c_[RNG.integers(12, size=len(LABELS)) + 3 * LABELS, RNG.integers(3, size=len(LABELS))]
NEW_SYMBOLS = np.where(RNG.random(SYMBOLS.shape) < 0.3, 99, RNG.permutation(SYMBOLS))
VECTORS = RNG.normal(size=(len(LABELS), 2)) + LABELS[:, None]
TEXTS = [" ".join(RNG.choice(list("abcdefg")[label:], 5)) for label in LABELS]


def symbolic(symbols):
    return Corpus(LENGTHS, {"word": list(map(str, symbols[:, 0])), "pos": list(map(str, symbols[:, 1]))})


def padded(flat):
    rows = np.full((*MASK.shape, *flat.shape[1:]), -1, flat.dtype)
    rows[MASK] = flat
    return rows


def estimated(kind, corpus, templates=(), labels=LABELS, min_count=1, dtype=float, max_steps=None, **options):
    vocabulary = features.fit(corpus, templates, min_count=min_count)
    observations = Observations(vocabulary, encode_flat(vocabulary, corpus, dtype), K, **options)
    return (observations.hmm(labels, max_steps) if kind == "hmm" else observations.naive_bayes(labels))[:2]


def paths(vocabulary, params, corpus):
    encoded = encode_flat(vocabulary, corpus, params.weights.dtype)
    return jax.jit(chain_crf.potentials)(params, pad(encoded.matrix, LENGTHS, encoded.vectors))


def posteriors(vocabulary, params, corpus):
    return chain.marginals(paths(vocabulary, params, corpus))[MASK]


def numbered(symbols, min_count=1):
    """Each column's symbols from 0, and the sizes. Those that training lacks come after all the others."""
    known = [np.flatnonzero(np.bincount(column) >= min_count) for column in SYMBOLS.T]
    columns = [np.where(np.isin(x, k), k.searchsorted(x), 99) for x, k in zip(symbols.T, known, strict=True)]
    return np.stack(columns, 1), [len(each) for each in known]


@pytest.mark.parametrize("min_count", [1, 2])
def test_hmm_has_the_joint_probabilities_of_the_pure_one_on_unseen_symbols(min_count):
    model = estimated(
        "hmm", symbolic(SYMBOLS), ["word[0]", "pos[0]"], min_count=min_count, smoothing=0.3, weights=WEIGHTS
    )
    inputs, sizes = numbered(SYMBOLS, min_count)
    pure = hmm.init(sizes, K, unseen=True)
    pure = hmm.fit(pure, padded(inputs), padded(LABELS), mask=MASK, weights=WEIGHTS, smoothing=0.3)
    expected = hmm.log_joint(pure, padded(numbered(NEW_SYMBOLS, min_count)[0]), padded(LABELS), mask=MASK)
    np.testing.assert_allclose(chain.score(paths(*model, symbolic(NEW_SYMBOLS)), padded(LABELS)), expected)


def test_hmm_runs_baum_welch_on_unknown_labels():
    labels = np.where(np.arange(len(LABELS)) % 3 == 1, -1, LABELS)
    model = estimated(
        "hmm", symbolic(SYMBOLS), ["word[0]", "pos[0]"], labels, smoothing=0.3, weights=WEIGHTS, max_steps=3
    )
    inputs, sizes = numbered(SYMBOLS)
    data, options = (padded(inputs), padded(labels)), {"mask": MASK, "weights": WEIGHTS, "smoothing": 0.3}
    pure, _ = hmm.baum_welch(hmm.fit(hmm.init(sizes, K, unseen=True), *data, **options), *data, num_steps=3, **options)
    np.testing.assert_allclose(model[1].transitions, pure.transitions)
    expected = chain.marginals(hmm.potentials(pure, data[0], mask=MASK))[MASK]
    np.testing.assert_allclose(posteriors(*model, symbolic(SYMBOLS)), expected)


@pytest.mark.parametrize(("name", "peer"), [("auto", sklearn.MultinomialNB), ("bernoulli", sklearn.BernoulliNB)])
def test_naive_bayes_on_bags_equals_scikit_learn_and_skips_unknown_labels(name, peer):
    corpus, labels = Corpus(LENGTHS, {"text": TEXTS}), np.where(np.arange(len(LABELS)) < 5, -1, LABELS)
    model = estimated("naive_bayes", corpus, features.preset("text", ["text"]), labels, distribution=name)
    counts = encode_flat(replace(model[0], binary=False), corpus).matrix.toarray().astype(float)
    np.testing.assert_allclose(posteriors(*model, corpus), peer().fit(counts[5:], labels[5:]).predict_proba(counts))


def test_vectors_are_gaussian_and_independent_of_the_templates():
    corpus = replace(symbolic(SYMBOLS), vectors=VECTORS)
    vocabulary, params = estimated("naive_bayes", corpus, ["word[0]", "pos[0]"])
    assert vocabulary.names([0, 3]) == ["vector[0]", "vector[1]^2"]
    inputs, sizes = numbered(SYMBOLS)
    gaussian = naive_bayes.fit(naive_bayes.init(2, K, distribution="gaussian"), VECTORS, LABELS)
    categorical = naive_bayes.fit(naive_bayes.init(sizes, K, distribution="categorical", unseen=True), inputs, LABELS)
    joint = jax.jit(lambda: naive_bayes.potentials(categorical, inputs) + gaussian.emissions.log_prob(VECTORS))()
    np.testing.assert_allclose(posteriors(vocabulary, params, corpus), jax.nn.softmax(joint))


def test_a_constant_dimension_changes_nothing_in_float32():
    plain, wider = (Corpus(LENGTHS, vectors=x) for x in (VECTORS, np.c_[VECTORS, np.full(len(LABELS), 12345.6)]))
    each = [posteriors(*estimated("hmm", corpus, dtype=jnp.float32), corpus) for corpus in (plain, wider)]
    np.testing.assert_allclose(*each, atol=1e-5)


def test_transition_templates_are_left_out_with_a_notice(caplog):
    vocabulary, params = estimated("hmm", symbolic(SYMBOLS), ["word[0]", "pos[0]", "transition: pos[0]"])
    assert vocabulary.transitions is None and params.step_weights.shape == (0, K, K)
    assert "transition templates" in caplog.text


@pytest.mark.parametrize(
    ("corpus", "options", "message"),
    [
        (Corpus(LENGTHS, vectors=VECTORS), {"smoothing": 0}, "model.smoothing"),
        (Corpus(LENGTHS, vectors=VECTORS), {"distribution": "categorical"}, "reads no"),
        (Corpus(LENGTHS, vectors=VECTORS), {"distribution": "multinomial"}, r"'vector\[.\]' has a negative value"),
        (Corpus(LENGTHS, vectors=VECTORS), {"labels": np.full(len(LABELS), -1)}, "at least one labelled token"),
        (Corpus(LENGTHS, vectors=VECTORS * np.array([1, 1e-200])), {}, r"vector\[1\].*scale the values up"),
        (symbolic(SYMBOLS), {"distribution": "gaussian"}, "no numeric columns"),
    ],
)
def test_what_a_distribution_cannot_model_is_refused(corpus, options, message):
    with pytest.raises(InputError, match=message):
        estimated("naive_bayes", corpus, **options)


@pytest.mark.parametrize("kind", ["naive_bayes", "hmm"])
def test_with_no_attribute_that_varies_only_the_labels_are_counted(kind):
    _, params = estimated(kind, Corpus(LENGTHS, vectors=np.ones((len(LABELS), 1))))
    pure = hmm.fit(hmm.init(1, K), padded(0 * LABELS), padded(LABELS), mask=MASK)
    expected = (params.transitions, pure.transitions), (np.exp(params.bias), np.bincount(LABELS) / len(LABELS))
    np.testing.assert_allclose(*expected[kind == "naive_bayes"])
    assert not params.weights.any()


def test_baum_welch_on_sequences_of_very_different_lengths_equals_the_padded_one():
    lengths, rng = np.array([3, 70, 0, 5]), np.random.default_rng(1)
    mask, weights = np.arange(70) < lengths[:, None], np.array([1.0, 0.5, 1, 2])
    vectors, labels = rng.normal(size=(*mask.shape, 2)), rng.integers(-1, K, size=mask.shape)
    _, params = estimated("hmm", Corpus(lengths, vectors=vectors[mask]), labels=labels[mask], weights=weights)
    options = {"mask": mask, "weights": weights, "smoothing": 1.0}
    pure = hmm.fit(hmm.init(2, K, distribution="gaussian"), vectors, labels, **options)
    pure, _ = hmm.baum_welch(pure, vectors, labels, **options)
    np.testing.assert_allclose(params.transitions, pure.transitions)
    np.testing.assert_allclose(params.start, pure.start)
