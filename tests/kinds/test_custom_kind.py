"""A kind that the package lacks gets all that the built-in ones do."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import jcrf
from experiments import custom_kind
from jcrf import InputError, Tagger, chain, data, features, kinds, schemes
from jcrf.kinds import _kind
from tests.paths import ROOT, TEST, TRAIN

CONFIG = ROOT / "experiments/custom_kind.yaml"
ONE_RUN = {"sweep": {}, "train.epochs": 4, "train.checkpoint_every": 3}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(_kind, "registered", {"neural": custom_kind.KIND})


def test_it_trains_in_a_sweep_and_its_answers_are_its_chains(tmp_path, capsys, cli):
    custom_kind.main(tmp_path / "run")
    assert (
        "New York: LOC" in capsys.readouterr().out and "Calibration" in (tmp_path / "run/run-1/report.html").read_text()
    )
    tagger, test = Tagger.load(tmp_path / "run/run-2"), data.read(TEST)
    assert tagger.params["embeddings"].shape[1] == 16 and Tagger.load("run/run-1").params["output"].shape[0] == 4
    own = custom_kind.potentials(tagger.params, features.encode(tagger.vocabulary, test))
    expected = chain.marginals(chain.constrain(own, *schemes.allowed(tagger.labels, "bio")))[own.mask]
    found = [list(token.values()) for each in pickle.loads(pickle.dumps(tagger)).marginals(test) for token in each]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert [each[0].labels for each in tagger.top_k(test)] == tagger.tag(test)
    assert "width: 16" in cli("inspect", "run/run-2")[1]
    assert cli("tag", "run", "--explain") == (2, "", "error: --explain does not apply to a model of the kind neural\n")


def test_installed_it_resumes_after_a_kill_from_the_command_line(tmp_path):
    (tmp_path / "neural-1.dist-info").mkdir()
    (tmp_path / "neural-1.dist-info/METADATA").write_text("Name: neural\nVersion: 1\n")
    (tmp_path / "neural-1.dist-info/entry_points.txt").write_text("[jcrf.kinds]\nneural = neural_kind:KIND\n")
    shutil.copy(custom_kind.__file__, tmp_path / "neural_kind.py")
    with pytest.raises(ZeroDivisionError):  # as after a kill, nothing is tidied or saved
        jcrf.run(CONFIG, tmp_path / "cut", overrides=ONE_RUN, on_step=lambda record: 1 / (7 - record["step"]))
    before = (tmp_path / "cut/history.jsonl").read_text().splitlines()
    paths = os.pathsep.join([str(tmp_path), str(ROOT)])
    command = [sys.executable, "-m", "jcrf", "run", "cut/config.yaml", "--out", "cut", "--resume"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}, check=True)
    assert (tmp_path / "cut/history.jsonl").read_text().splitlines()[:6] == before[:6]
    whole = jcrf.run(CONFIG, tmp_path / "whole", overrides=ONE_RUN)
    assert (tmp_path / "cut/model.jcrf").read_bytes() == (tmp_path / "whole/model.jcrf").read_bytes()
    assert json.loads((tmp_path / "cut/metrics.json").read_text())["dev"] == whole.metrics["dev"]


def test_lbfgs_minimises_the_weighted_sum_over_batches_of_any_size():
    corpus = data.read(TRAIN)
    weights = np.arange(len(corpus)) % 3
    config = {"model": {"kind": "neural", "width": 2}, "train": {"batch_size": 7, "max_steps": 3, "l2": 0.5}}
    objectives = []
    kind = replace(custom_kind.KIND, fit=lambda job: objectives.append(custom_kind.fit(job)) or objectives[0])
    kinds.register("neural", kind)
    tagger = Tagger.fit(corpus, config=config, weights=weights)
    inputs, labels = features.encode(tagger.vocabulary, corpus), features.encode_labels(tagger.labels, corpus.labels)
    penalty = 0.5 * sum((each**2).sum() for each in tagger.params.values())
    expected = weights @ custom_kind.loss(tagger.params, inputs, labels) + penalty
    assert objectives[0].result.objective == pytest.approx(float(expected), rel=1e-4)


def counted(job):
    return job.fitted({"counts": np.bincount(job.labels[job.labels >= 0]), "note": ["any", 1, None]})


def commonest(model, corpus):
    counts = model.params["counts"]
    return kinds.Answers(model, corpus, np.tile(counts / counts.sum(), (corpus.num_tokens, 1)))


def test_a_kind_needs_no_training_and_no_chain(tmp_path):
    kinds.register("Commonest", kinds.Kind(counted, commonest))
    run = jcrf.run({"data": {"train": TRAIN, "test": TEST}, "model": {"kind": "commonest"}}, tmp_path)
    tagger = Tagger.load(tmp_path)
    assert tagger.tag([["a", "b"]]) == [["O", "O"]] and tagger.params["note"] == ["any", 1, None]
    assert (run.metrics["stop_reason"], run.metrics["test"]["f1"]) == ("closed_form", 0)
    for method in (tagger.top_k, tagger.entities, tagger.chain):
        with pytest.raises(InputError, match="does not apply to a model of the kind commonest"):
            method([["a"]])
    _kind.registered.clear()
    with pytest.raises(InputError, match=r"model.jcrf: the kind 'commonest' is unknown; install"):
        Tagger.load(tmp_path)
    assert pickle.loads(pickle.dumps(tagger)).labels == tagger.labels  # its kind may yet be registered


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.width": 0}, "model.width: should be greater than 0"),
        ({"model.widht": 3}, "unknown key 'model.widht'; did you mean 'width'"),
        ({"model.kind": "chain_crf", "model.width": 3}, "unknown key 'model.width'"),
        ({"model.smoothing": 3}, "model.smoothing: has no effect on the kind neural"),
        ({"train.init": "old"}, "train.init: has no effect on the kind neural"),
        ({"model.kind": "nueral"}, "model.kind: should be .*'neural'"),
    ],
)
def test_its_keys_are_checked(overrides, message):
    with pytest.raises(InputError, match=message):
        jcrf.run(CONFIG, overrides=ONE_RUN | overrides)


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda job: {}, "must return what job.minimize or job.fitted does"),
        (lambda job: job.fitted({"a": {1, 2}}), r"params\['a'\] is of the type set"),
        (lambda job: job.minimize(None, {"a": [object()]}), r"params\['a'\]\[0\] is of the type object"),
        (lambda job: job.minimize(None, {"a": np.ones(1)}, np.ones(3)), r"sequences first, and one has shape \(3,\)"),
        (lambda job: job.minimize(lambda p: p["a"].sum(), {"a": np.ones(1)}), "a value for each sequence"),
    ],
)
def test_a_kinds_mistakes_are_named(fit, message):
    kinds.register("faulty", kinds.Kind(fit, commonest))
    with pytest.raises(InputError, match=message):
        Tagger.fit(data.read(TRAIN), config={"model": {"kind": "faulty"}})


def test_only_floats_are_trained():
    def fit(job):
        params = {"w": np.zeros(2, np.float32), "order": np.array([1, 0]), "n": 3, "act": "tanh"}
        return job.minimize(lambda p, y: (p["w"][p["order"]][0] - p["n"]) ** 2 + 0 * y[:, 0], params, job.labels)

    kinds.register("mixed", kinds.Kind(fit, commonest))
    params = Tagger.fit([["a", "b"]], [["x", "y"]], {"model": {"kind": "mixed"}, "train": {"l2": 0}}).params
    assert (params["order"].tolist(), params["n"], params["act"]) == ([1, 0], 3, "tanh")
    np.testing.assert_allclose(params["w"], [0, 3], atol=1e-4)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda model, corpus: None, "must return what kinds.chain_answers"),
        (lambda model, corpus: kinds.Answers(model, corpus, [[17.0, 18.0]]), "not probabilities"),
    ],
)
def test_a_wrong_answer_is_refused(answer, message):
    kinds.register("faulty", kinds.Kind(counted, answer))
    with pytest.raises(InputError, match=message):
        Tagger.fit([["a", "b"]], [["x", "y"]], {"model": {"kind": "faulty"}}).tag([["a"]])


@pytest.mark.parametrize("keys", [custom_kind.Keys(), type("Keys", (), {"width": 3})])
def test_keys_are_a_class_with_fields(keys):
    with pytest.raises(InputError, match="keys must be a dataclass"):
        kinds.Kind(counted, commonest, keys)


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(InputError, match="one of jcrf's own kinds"):
        kinds.register("HMM", custom_kind.KIND)
