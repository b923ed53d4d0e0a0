"""Raw numbers, of any size and offset, reach the optimum of the objective as it is stated."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import optimize, special

import jcrf
from jcrf import Tagger, training
from jcrf.models import maxent
from jcrf.sklearn import CRF
from jcrf.training import _arrays

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 400))
Y = (4 * X + RNG.logistic(size=400) > 1).astype(int)
TIME, DATE = 1.7e9 + 60 * np.arange(400), 20240101.0 + np.arange(400) % 28
RAW = {"features": {"standardize": False}}


def optimum(columns, free_bias, l2=1.0):
    """Of the two-class objective, by Newton's method in float64. The classes' weights are opposite."""
    design = np.column_stack([*columns, np.ones(400)])
    penalty = np.diag([np.sqrt(l2 / 2)] * len(columns) + [0 if free_bias else np.sqrt(l2 / 2)])
    whitened = np.linalg.qr(np.vstack([design, penalty]))[0]

    def objective(point):
        scores, weights = np.split(whitened @ point, [400])
        value = np.logaddexp(0, scores).sum() - Y @ scores + weights @ weights
        return value, whitened.T @ np.r_[special.expit(scores) - Y, 2 * weights]

    return optimize.minimize(objective, np.zeros(design.shape[1]), jac=True, tol=1e-10).fun


def table(path, *columns):
    rows = [",".join([*map(repr, row), "ab"[y]]) for row, y in zip(np.transpose(columns).tolist(), Y, strict=True)]
    path.write_text("\n".join([",".join([*"xuv"[: len(columns)], "label"]), *rows]))
    return path


@pytest.mark.parametrize(
    ("kind", "precision", "columns"),
    [
        ("chain_crf", "float32", [X, TIME]),
        ("chain_crf", "float64", [X, DATE]),
        ("chain_crf", "float32", [1e5 + 50 * X, TIME]),
        ("maxent", "float32", [X, TIME]),
        ("maxent", "float32", [1.7e9 + 3 * X, DATE]),
        ("maxent", "float32", [1e20 * X, 1e-9 * NOISE]),
    ],
)
def test_awkward_columns_reach_the_optimum(tmp_path, kind, precision, columns):
    file = table(tmp_path / "a.csv", *columns)
    model = {"kind": kind, "boundaries": False}
    tagger, metrics = jcrf.run(RAW | {"data": {"train": file}, "model": model, "train": {"precision": precision}})
    assert metrics["stop_reason"] == "converged"
    assert metrics["objective"] == pytest.approx(optimum(columns, free_bias=kind == "maxent"), rel=1e-4)
    found = [each[0]["ab"[y]] for each, y in zip(tagger.marginals(jcrf.data.read(file)), Y, strict=True)]
    stated = -np.log(found).sum() + np.square(tagger.params.weights, dtype=float).sum()
    assert stated == pytest.approx(metrics["objective"], rel=1e-4)


@pytest.mark.parametrize("train", [{}, {"l1": 0.5}, {"optimizer": "adagrad"}])
def test_a_timestamp_in_an_npz_file_does_no_harm(tmp_path, train):
    def objective(column):
        np.savez(tmp_path / "a.npz", vectors=np.c_[X, column], labels=Y, lengths=np.ones(400, int))
        return jcrf.run(RAW | {"data": {"train": tmp_path / "a.npz"}, "train": train}).metrics["objective"]

    assert objective(TIME) <= objective(0 * TIME) * (1.02 if "optimizer" in train else 1)


def test_arrays_and_feature_dicts_are_conditioned_too():
    result = training.fit(maxent.init(2, 2), np.c_[X, TIME], Y)
    assert result.objective == pytest.approx(optimum([X, TIME.astype(np.float32)], True), rel=1e-4)
    assert result.params.weights.dtype == np.float32
    rows = [[{"x": x, "t": t, "bias": 1.0}] for x, t in zip(X, TIME, strict=True)]
    log = CRF().fit(rows, [["ab"[y]] for y in Y]).training_log_
    assert log.last_iteration["loss"] == pytest.approx(optimum([X, TIME], False), rel=1e-3)


def test_a_start_is_carried_into_the_new_coordinates(tmp_path):
    for kind in ("chain_crf", "maxent"):
        config = RAW | {"data": {"train": table(tmp_path / "a.csv", 1e5 + 50 * X, TIME)}, "model": {"kind": kind}}
        first = jcrf.run(config, tmp_path / kind).metrics
        start = {"train.init": tmp_path / kind, "train.toward_init": False, "train.max_steps": 0}
        again = jcrf.run(config, overrides=start).metrics
        assert again["objective"] == pytest.approx(first["objective"], rel=1e-5)


def test_where_the_gradient_is_still_steep_it_has_not_converged(monkeypatch):
    monkeypatch.setattr(_arrays, "precondition", lambda inputs, *_: (inputs, None))
    result = training.fit(maxent.init(2, 2), np.c_[X, 1e6 * TIME], Y)  # in microseconds
    assert result.objective > 2 * optimum([X, 1e6 * TIME], True)
    assert result.stop_reason in ("stalled", "line_search_failed")


def probabilities(kind, column):
    sentences = np.c_[column, NOISE][:, None]
    config = RAW | {"model": {"kind": kind, "boundaries": False}, "train": {"l2": 0, "tolerance": 1e-7}}
    tagger = Tagger.fit(sentences, [["ab"[y]] for y in Y], config)
    return np.array([each[0]["b"] for each in tagger.marginals(sentences)])


@pytest.mark.parametrize("kind", ["chain_crf", "maxent"])
@settings(max_examples=12, deadline=None, derandomize=True)
@given(scale=st.floats(-12, 12), sign=st.sampled_from([-1, 1]), shift=st.floats(-2, 9))
@example(scale=12, sign=1, shift=9)
@example(scale=-12, sign=1, shift=9)
@example(scale=0, sign=-1, shift=7)
def test_rescaling_and_shifting_a_column_leaves_an_unpenalised_models_predictions(kind, scale, sign, shift):
    found, expected = probabilities(kind, sign * 10**scale * (X + 10**shift)), probabilities(kind, X)
    np.testing.assert_allclose(found, expected, atol=3e-3)
    assert ((found > 0.5) == (expected > 0.5))[abs(expected - 0.5) > 3e-3].all()


def test_one_label_ends_at_once_with_a_note(caplog, tmp_path):
    (tmp_path / "a.txt").write_text("a O\nb O\n\nc O\n")
    metrics = jcrf.run({"data": {"train": tmp_path / "a.txt"}}).metrics
    assert (metrics["stop_reason"], metrics["steps"]) == ("converged", 1) and "only label is 'O'" in caplog.text
