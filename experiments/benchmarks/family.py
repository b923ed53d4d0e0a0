"""Baum-Welch beside hmmlearn, and naive Bayes and maximum entropy beside scikit-learn on TREC's questions.

Name `hmm` or `trec` on the command line to run only that table.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from hmmlearn.hmm import CategoricalHMM, GaussianHMM
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from threadpoolctl import threadpool_limits

from experiments.benchmarks.timing import race, ratio, span
from experiments.tables import print_table
from jcrf import data, features, training
from jcrf.features._internal import encode_flat
from jcrf.models import chain_crf, hmm, naive_bayes

SEQUENCES, LENGTH, STATES, SYMBOLS, DIMENSIONS, STEPS = 1000, 100, 16, 50, 4, 3
C = 10


def baum_welch_row(distribution, dtype):
    rng = np.random.default_rng(0)
    start, moves = rng.dirichlet(np.ones(STATES)), rng.dirichlet(np.ones(STATES), STATES)
    options = {"implementation": "scaling", "init_params": "", "n_iter": STEPS, "tol": -np.inf}
    if distribution == "categorical":
        emits = rng.dirichlet(np.ones(SYMBOLS), STATES)
        emissions, fields = hmm.Categorical(np.log(emits.T)), {"emissionprob_": emits}
        peer = CategoricalHMM(STATES, n_features=SYMBOLS, **options)
    else:
        means = rng.normal(size=(STATES, DIMENSIONS))
        emissions, fields = hmm.Gaussian(means.T, 0 * means.T), {"means_": means, "covars_": np.ones_like(means)}
        peer = GaussianHMM(STATES, covars_prior=0, **options)

    def ours():
        stepped = params
        for _ in range(STEPS):  # one call a step, as with a stopping rule; `num_steps` is a little faster
            stepped, _ = hmm.baum_welch(stepped, inputs)
        return stepped

    def theirs():
        for name, value in (fields | {"startprob_": start, "transmat_": moves}).items():
            setattr(peer, name, value.copy())
        return peer.fit(flat, [LENGTH] * SEQUENCES).transmat_

    with jax.enable_x64(dtype == "float64"):
        params = jax.tree.map(jnp.asarray, hmm.Params(np.log(start), np.log(moves), emissions))
        inputs, _ = hmm.sample(jax.random.key(0), params, LENGTH, SEQUENCES)
        flat = np.asarray(inputs, int if distribution == "categorical" else float).reshape(SEQUENCES * LENGTH, -1)
        (found, first, seconds), (expected, _, peer_seconds) = race(ours, theirs)
    difference = np.abs(np.exp(found.transitions) - expected).max()
    assert difference < 1e-4, f"the transitions differ by {difference}"
    milliseconds = [span(each, 1, 1000 / STEPS) for each in (seconds, peer_seconds)]
    return distribution, dtype, *milliseconds, ratio(peer_seconds, seconds), f"{first:.1f}", f"{difference:.0e}"


def trec_rows():
    train, test = (data.read(f"dataset:trec_qc/{split}") for split in ("train", "test"))
    names, columns = sorted(set(train.token_labels)), list(train.columns)
    vocabulary = features.fit(train.sentences, features.preset("text", columns), columns=columns)
    labels, test_labels = (features.encode_labels(names, corpus.labels) for corpus in (train, test))
    counts, test_counts = (encode_flat(vocabulary, corpus, float).matrix for corpus in (train, test))
    counts.indices, counts.indptr = counts.indices.astype(np.int32), counts.indptr.astype(np.int32)
    attributes, shape = features.encode(vocabulary, train.sentences), (len(vocabulary), len(names))

    def counted():
        return naive_bayes.to_maxent(naive_bayes.fit(naive_bayes.init(*shape), attributes, labels))

    def peer_counted():
        model = MultinomialNB().fit(counts, labels[:, 0])
        return model.feature_log_prob_.T, model.class_log_prior_

    def trained():
        options = {"transitions": "none", "boundaries": False, "bias": True, "l2": 1 / (2 * C)}
        return training.fit(chain_crf.init(*shape), counts, labels, **options).params[:2]

    def peer_trained(tol=1e-4):
        with threadpool_limits(1):  # on vectors this short, BLAS's threads slow scikit-learn down
            model = LogisticRegression(C=C, tol=tol, max_iter=1000).fit(counts, labels[:, 0])
        return model.coef_.T, model.intercept_

    def objective(weights, bias):
        weights = np.asarray(weights, float)
        log_probs = np.take_along_axis(log_softmax(counts @ weights + np.asarray(bias), 1), labels, 1)
        return (weights**2).sum() / (2 * C) - log_probs.sum()

    def row(model, library, linear, first, later):
        weights, bias = (np.asarray(x, float) for x in linear)
        accuracy = ((test_counts @ weights + bias).argmax(1) == test_labels[:, 0]).mean()
        reached = f"{objective(weights, bias):.3f}" if model == "maximum entropy" else ""
        return model, library, f"{100 * accuracy:.1f}", reached, f"{first:.3f}", span(later, 3)

    ours, theirs = race(counted, peer_counted)
    assert np.allclose(ours[0][0], theirs[0][0], atol=1e-5), "naive Bayes differs"
    yield from (row("naive Bayes", "jcrf", *ours), row("naive Bayes", "scikit-learn", *theirs))

    ours, theirs, tight = race(trained, peer_trained, lambda: peer_trained(1e-6))
    assert abs(objective(*ours[0]) / objective(*tight[0]) - 1) < 1e-4, "maximum entropy differs"
    for library, result in {"jcrf": ours, "scikit-learn": theirs, "scikit-learn, tol=1e-6": tight}.items():
        yield row("maximum entropy", library, *result)


def main(tables=("hmm", "trec")):
    if "hmm" in tables:
        print_table(
            ["Emissions", "Precision", "jcrf, ms", "hmmlearn, ms", "Ratio", "jcrf first call, s", "Differ by"],
            (baum_welch_row(name, dtype) for name in ("categorical", "gaussian") for dtype in ("float32", "float64")),
        )
    if "trec" in tables:
        print_table(["Model", "Library", "Accuracy", "Objective", "First fit, s", "Later fits, s"], trec_rows())


if __name__ == "__main__":
    main(sys.argv[1:] or ("hmm", "trec"))
