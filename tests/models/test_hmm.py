from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM, GaussianHMM

from jcrf import chain
from jcrf.models import _markov, chain_crf, hmm

pytestmark = pytest.mark.usefixtures("x64")

N, T, K, V = 5, 6, 3, 4
RNG = np.random.default_rng(0)
MASK = np.array(
    [[1, 1, 1, 1, 1, 1], [1, 0, 0, 0, 0, 0], [0, 0, 1, 1, 1, 1], [1, 0, 1, 1, 0, 1], [1, 1, 1, 1, 1, 0]], bool
)
LENGTHS, ONES, UNKNOWN = MASK.sum(1), np.ones(N), np.full((N, T), -1)
START, MOVES, EMITS = RNG.dirichlet(np.ones(K)), RNG.dirichlet(np.ones(K), K), RNG.dirichlet(np.ones(V), K)
MEANS, VARIANCES = RNG.normal(size=(K, 2)), RNG.uniform(0.5, 2, (K, 2))
SYMBOLS = np.where(MASK, RNG.integers(V, size=(N, T)), 99)
VECTORS = np.where(MASK[..., None], RNG.normal(size=(N, T, 2)), np.nan)
LABELS = RNG.integers(K, size=(N, T))
LEFT_TO_RIGHT = np.triu(MOVES) / np.triu(MOVES).sum(1, keepdims=True)


def categorical(start=START, moves=MOVES, emits=EMITS):
    return hmm.Params(jnp.log(start), jnp.log(moves), hmm.Categorical(jnp.log(emits.T)))


def with_peer(name):
    options = {"init_params": "", "n_iter": 3, "tol": -np.inf}
    if name == "categorical":
        peer, params, inputs = CategoricalHMM(K, **options), categorical(), SYMBOLS
        peer.emissionprob_ = EMITS
    else:
        peer, inputs = GaussianHMM(K, covars_prior=0, **options), VECTORS
        params = categorical()._replace(emissions=hmm.Gaussian(jnp.array(MEANS.T), jnp.log(VARIANCES.T)))
        peer.means_, peer.covars_ = MEANS, VARIANCES
    peer.startprob_, peer.transmat_ = START, MOVES
    return params, inputs, peer, inputs[MASK].reshape(MASK.sum(), -1)


def baum_welch(params, inputs=SYMBOLS, labels=UNKNOWN, weights=ONES, smoothing=0.0, steps=1):
    """One compiled step, repeated."""
    history = []
    for _ in range(steps):
        params, total = hmm.baum_welch(params, inputs, labels, mask=MASK, weights=weights, smoothing=smoothing)
        history += total.tolist()
    return params, history


def assert_probabilities(params, *expected, **tolerances):
    for found, true in zip(jax.tree.leaves(params), expected, strict=True):
        np.testing.assert_allclose(np.exp(found), true, **tolerances)


def enumerated(labels, weights, logs):
    """One EM step's log-likelihood and probabilities, by summing over every path."""
    start, moves, emits = logs
    total, counts = 0, (np.zeros(K), np.zeros((K, K)), np.zeros((V, K)))
    for symbols, given, kept, weight in zip(SYMBOLS, labels, MASK, weights, strict=True):
        x, paths = symbols[kept], np.array(list(product(*(range(K) if y < 0 else [y] for y in given[kept]))))
        scores = start[paths[:, 0]] + moves[paths[:, :-1], paths[:, 1:]].sum(1) + emits[x, paths].sum(1)
        log_z = np.logaddexp.reduce(scores)
        total, shares = total + weight * log_z, weight * np.exp(scores - log_z)[:, None]
        for count, where in zip(counts, [paths[:, :1], (paths[:, :-1], paths[:, 1:]), (x, paths)], strict=True):
            np.add.at(count, where, shares)
    return total, counts


def normalised(counts, smoothing=0):
    return [
        (x + smoothing) / (x + smoothing).sum(axis, keepdims=True) for x, axis in zip(counts, (0, 1, 0), strict=True)
    ]


def logs(params):
    return list(map(np.asarray, jax.tree.leaves(params)))


@pytest.mark.parametrize("name", ["categorical", "gaussian"])
def test_inference_equals_hmmlearn_and_the_converted_crf(name):
    params, inputs, peer, flat = with_peer(name)
    paths = hmm.potentials(params, inputs, mask=MASK)
    np.testing.assert_allclose(hmm.log_likelihood(params, inputs, mask=MASK).sum(), peer.score(flat, LENGTHS))
    np.testing.assert_allclose(chain.marginals(paths)[MASK], peer.predict_proba(flat, LENGTHS))
    assert chain.viterbi(paths)[0][MASK].tolist() == peer.predict(flat, LENGTHS).tolist()
    prefixes = [
        row[kept][: t + 1].reshape(t + 1, -1) for row, kept in zip(inputs, MASK, strict=True) for t in range(kept.sum())
    ]
    filtered = np.asarray(hmm.filtered(params, inputs, mask=MASK))
    np.testing.assert_allclose(filtered[MASK], [peer.predict_proba(prefix)[-1] for prefix in prefixes])
    assert not filtered[~MASK].any()

    statistics = params.emissions.statistics(inputs, MASK)
    converted = chain_crf.log_prob(hmm.to_chain_crf(params), statistics, LABELS, mask=MASK)
    np.testing.assert_allclose(converted, hmm.log_prob(params, inputs, LABELS, mask=MASK))


@pytest.mark.parametrize("name", ["categorical", "gaussian"])
def test_baum_welch_equals_hmmlearn(name):
    params, inputs, peer, flat = with_peer(name)
    params, history = baum_welch(params, inputs, steps=3)
    peer.fit(flat, LENGTHS)
    np.testing.assert_allclose(history, peer.monitor_.history)
    if name == "categorical":
        assert_probabilities(params, peer.startprob_, peer.transmat_, peer.emissionprob_.T)
    else:
        variances = peer.covars_.diagonal(axis1=1, axis2=2).T
        assert_probabilities(params, peer.startprob_, peer.transmat_, np.exp(peer.means_.T), variances, rtol=1e-6)


def test_filtering_does_not_look_ahead_at_what_is_impossible():
    params = categorical(np.full(K, 1 / K), np.eye(K), np.array([[0.5, 0.5, 0, 0], [0.5, 0, 0.5, 0], [1.0, 0, 0, 0]]))
    symbols = np.tile([0, 1, 2, 0, 0, 0], (N, 1))
    expected = [[0.25, 0.25, 0.5], [1, 0, 0], [0, 0, 0], [0, 0, 0]]
    np.testing.assert_allclose(hmm.filtered(params, symbols, mask=MASK)[0, :4], expected)


def test_fit_counts_with_weights_and_smoothing_and_equals_a_fully_labelled_baum_welch_step():
    weights = np.arange(1.0, N + 1)
    total, counts = enumerated(LABELS, weights, logs(categorical()))
    fitted = hmm.fit(categorical(), SYMBOLS, LABELS, mask=MASK, weights=weights, smoothing=0.5)
    assert_probabilities(fitted, *normalised(counts, 0.5))
    assert_probabilities(baum_welch(categorical(), SYMBOLS, LABELS, weights, 0.5)[0], *normalised(counts, 0.5))
    np.testing.assert_allclose(weights @ hmm.log_joint(categorical(), SYMBOLS, LABELS, mask=MASK), total)


def test_fit_skips_the_steps_that_touch_an_unknown_label():
    labels = np.tile([0, -1, 1, 1, 2, -1], (N, 1))
    fitted = hmm.fit(categorical(), SYMBOLS, labels, mask=MASK, weights=ONES, smoothing=0.5)
    np.testing.assert_allclose(np.exp(fitted.start), np.array([4.5, 1.5, 0.5]) / 6.5)
    np.testing.assert_allclose(np.exp(fitted.transitions[:2]), [[0.2, 0.6, 0.2], np.array([0.5, 4.5, 3.5]) / 8.5])


@pytest.mark.parametrize("case", ["plain", "structural zeros", "underflow"])
def test_a_step_on_partly_labelled_sequences_equals_enumeration(case):
    params = categorical(moves=MOVES if case == "plain" else LEFT_TO_RIGHT)
    labels, weights = UNKNOWN.copy(), np.arange(1.0, N + 1)
    labels[0, -1], labels[2, 3], labels[3, 2] = 0, 1, 2
    if case == "underflow":  # the one path that the first sequence allows is e^-1000 times less likely than the others
        params = params._replace(start=params.start.at[0].set(-1000) - jax.nn.logsumexp(params.start[1:]))
    total, counts = enumerated(labels, weights, logs(params))
    params, history = baum_welch(params, labels=labels, weights=weights)
    np.testing.assert_allclose(history, [total])
    assert_probabilities(params, *normalised(counts))


def test_structural_zeros_stay_zero_under_smoothing():
    start, emits = np.array([1.0, 0, 0]), np.where(np.eye(K, V, 1) > 0, 0, EMITS)
    before = categorical(start, LEFT_TO_RIGHT, emits)
    fitted = hmm.fit(before, SYMBOLS, LABELS, mask=MASK, weights=ONES, smoothing=1.0)
    for after in fitted, baum_welch(before, smoothing=1.0, steps=2)[0]:
        for old, new in zip(logs(before), logs(after), strict=True):
            assert ((old == -np.inf) == (new == -np.inf)).all() and not np.isnan(new).any()


def test_sparse_transitions_keep_their_steps_and_equal_the_table_with_zeros():
    table = categorical(moves=LEFT_TO_RIGHT)
    steps = np.nonzero(LEFT_TO_RIGHT)
    sparse = table._replace(transitions=chain.SparseTransitions(*steps, table.transitions[steps], K))

    def answers(params):
        fitted = hmm.fit(params, SYMBOLS, LABELS, mask=MASK, weights=ONES, smoothing=1.0)
        return fitted, *baum_welch(params, smoothing=0.5, steps=2), hmm.filtered(params, SYMBOLS, mask=MASK)

    for found, expected in zip(answers(sparse), answers(table), strict=True):
        if isinstance(found, hmm.Params):
            np.testing.assert_array_equal([found.transitions.previous, found.transitions.next], steps)
            found = found._replace(transitions=found.transitions.to_dense())
        jax.tree.map(np.testing.assert_allclose, found, expected)


@pytest.mark.parametrize("name", ["categorical", "gaussian"])
def test_the_likelihood_never_falls(name):
    params, inputs, *_ = with_peer(name)
    _, history = baum_welch(params, inputs, steps=200)
    assert np.diff(history).min() > -1e-7 and history[-1] > history[0] + 1


def test_a_symbol_or_label_out_of_range_gives_nan_and_an_impossible_sequence_minus_infinity():
    assert np.isnan(baum_welch(categorical(), SYMBOLS + 1)[1])
    assert np.isnan(baum_welch(categorical(), labels=LABELS + 1)[1])
    labels = np.r_[[[2, 0, 0, 0, 0, 0]], UNKNOWN[1:]]
    params, history = baum_welch(categorical(moves=LEFT_TO_RIGHT), labels=labels)
    without, finite = baum_welch(categorical(moves=LEFT_TO_RIGHT), labels=labels, weights=np.r_[0, ONES[1:]])
    assert history == [-np.inf] and np.isfinite(finite)
    assert_probabilities(params, *map(np.exp, logs(without)))


def test_baum_welch_on_unlabelled_samples_finds_their_model_in_float32():
    moves, emits = np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[0.8, 0.1, 0.1], [0.1, 0.2, 0.7]])
    with jax.enable_x64(False):
        symbols, labels = hmm.sample(jax.random.key(0), categorical(np.array([0.7, 0.3]), moves, emits), 50, 1000)
        params, history = hmm.baum_welch(hmm.init(3, 2, key=jax.random.key(1)), symbols, num_steps=150)
    order = np.argsort(-np.asarray(params.emissions.logits)[0])
    assert labels.shape == (1000, 50) and history.dtype == np.float32
    np.testing.assert_allclose(np.exp(params.transitions)[order][:, order], moves, atol=0.02)
    np.testing.assert_allclose(np.exp(params.emissions.logits).T[order], emits, atol=0.02)


def test_a_gaussian_step_is_exact_for_narrow_states_far_apart():
    params, *_ = with_peer("gaussian")
    params = params._replace(emissions=params.emissions._replace(means=1e7 * jnp.arange(K) + jnp.zeros((2, K))))
    vectors = VECTORS + 1e7 * LABELS[..., None]
    emissions = baum_welch(params, vectors)[0].emissions
    groups = [VECTORS[MASK & (label == LABELS)] for label in range(K)]
    np.testing.assert_allclose(emissions.means.T - params.emissions.means.T, [x.mean(0) for x in groups], atol=1e-6)
    variances = np.maximum([x.var(0) for x in groups], 1e-14 * vectors[MASK].var(0))
    np.testing.assert_allclose(np.exp(emissions.log_variances.T), variances, atol=1e-6)


def test_baum_welch_leaves_its_fast_path_only_where_that_would_lose_precision(monkeypatch):
    """The plain step is made to report a log-likelihood of +inf, which gives it away."""
    expected = _markov.expected
    monkeypatch.setattr(_markov, "expected", lambda *given: (jnp.inf, expected(*given)[1]))
    monkeypatch.setattr(hmm, "_iterate", jax.jit(partial(hmm._iterate.__wrapped__), static_argnums=6))  # traced anew

    def is_fast(params, *given, **options):
        history = baum_welch(params, *given, steps=3, **options)[1]
        assert not np.isnan(history).any()
        return [total < np.inf for total in history]

    ordered, gaussian = categorical(moves=LEFT_TO_RIGHT), with_peer("gaussian")[0]
    assert all(is_fast(categorical()) + is_fast(ordered))
    assert all(
        is_fast(categorical(), labels=np.where(LABELS == 1, -1, LABELS), weights=1.0 + np.arange(N), smoothing=0.5)
    )
    assert not is_fast(ordered._replace(start=ordered.start.at[0].set(-1000)))[0]

    def moved(offsets):
        emissions = gaussian.emissions._replace(means=gaussian.emissions.means + offsets)
        return gaussian._replace(emissions=emissions), VECTORS + offsets[LABELS, None]

    assert all(is_fast(*moved(np.zeros(K))) + is_fast(*moved(np.full(K, 1e7))))
    assert not any(is_fast(*moved(1e7 * np.arange(K))))


def test_a_column_of_symbols_gets_a_notice(caplog):
    hmm.fit(hmm.init(3, 2), np.zeros((11, 1), int), np.zeros((11, 1), int))
    assert "each sequence has one position" in caplog.text
