"""Fine-tuning as it is planned for an accelerator, on the CPU in its place."""

from itertools import groupby
from unittest.mock import Mock

import jax
import numpy as np
import pytest

import jcrf
from jcrf import encoders
from jcrf.encoders._internal import Batches
from jcrf.training import _minibatch, planned_batches, pytree_problem
from jcrf.training._internal import PerExample, Settings, Watchers, array_batches, solve
from jcrf.training._problem import Problem
from tests.encoders import tiny


def ragged(count, seed=0):
    """Sentences whose lengths have a long tail."""
    random = np.random.default_rng(seed)
    words = ["in", "Lima", "Ada", "x" * 9]
    return [random.choice(words, int(length)).tolist() for length in random.lognormal(1.5, 1, count)]


@pytest.mark.parametrize(("batch_size", "num_devices"), [(1, 1), (4, 1), (16, 1), (16, 8)])
def test_all_the_batches_of_a_run_have_three_shapes_and_keep_every_word(tmp_path, batch_size, num_devices):
    sentences = ragged(300)
    encoder, _ = encoders.load(tiny.write(tmp_path))
    batches = Batches(encoder, sentences, num_devices, [range(i, i + 1) for i in range(len(sentences))])
    epochs = list(planned_batches(0, len(sentences), batch_size, 3, None))
    batches.plan(epochs)
    shapes = set()
    for batch in (batch for epoch in epochs for batch in epoch):
        pieces, words, shares, time = batches.of(batch)
        shapes.add((*pieces.ids.shape, time))
        lengths = [len(sentences[i]) for i in batch]
        assert max(lengths) <= time and len(words) % num_devices == 0
        np.testing.assert_allclose(np.bincount(words[words >= 0], shares[words >= 0]), np.ones(sum(lengths)), 1e-6)
    assert 2 <= len(shapes) <= 3


def test_fine_tuning_compiles_three_shapes_and_waits_once_for_many_steps(tmp_path, monkeypatch):
    sentences = [words for words in ragged(90) if words][:80]
    labels = [["B-L" if word == "Lima" else "O" for word in words] for words in sentences]
    train = {"fine_tune": True, "batch_size": 2, "epochs": 2}
    config = {"features": {"encoder": str(tiny.write(tmp_path, num_hidden_layers=1)), "templates": []}, "train": train}
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(Problem, "device", Mock(platform="gpu"))
    events = []

    def evaluate(loss, weights, batch, *rest, evaluate=_minibatch.batch_objective):
        events.append(batch[1].places.shape + batch[1].allowed.shape)
        (value, metrics), gradient = evaluate(loss, weights, batch, *rest)
        return (Watched(value), metrics), gradient

    def descend(weights, inner, value, *rest, descend=_minibatch._descend):
        weights, inner, is_finite = descend(weights, inner, value.array, *rest)
        return weights, inner, Watched(is_finite)

    class Watched:
        """A result on the device, which can be read only by a transfer that is recorded."""

        __bool__ = None

        def __init__(self, array):
            self.array = array

        def __array__(self, *arguments, **options):
            events.append("wait")
            return np.asarray(self.array)

    compiled = _minibatch.batch_objective
    before = compiled._cache_size()
    monkeypatch.setattr(_minibatch, "batch_objective", evaluate)
    monkeypatch.setattr(_minibatch, "_descend", descend)
    jcrf.Tagger.fit(sentences, labels, config)
    assert compiled._cache_size() - before == len(set(events) - {"wait"}) <= 3
    queued = [len(list(run)) for is_wait, run in groupby(events, lambda event: event == "wait") if not is_wait]
    assert queued == [16, 16, 8] * 2


@pytest.mark.parametrize("options", [{}, {"average": True}, {"learning_rate": 1e12}], ids=str)
def test_queued_steps_give_what_single_steps_do(monkeypatch, options):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(40, 3)).astype(np.float32)

    def solved():
        start = np.zeros(3, np.float32)
        batches = array_batches((inputs,), np.ones(40), 2)
        problem = pytree_problem(PerExample(lambda weights, x: (x @ weights - 1) ** 2), start, batches)
        settings = Settings(optimizer="sgd", batch_size=2, epochs=3, max_steps=50, **options)
        result = solve(problem, settings, Watchers())
        history = [{key: record[key] for key in record if key != "seconds"} for record in result.history]
        return result.params, result.stop_reason, history

    monkeypatch.setattr(Problem, "device", Mock(platform="cpu"))
    single = solved()
    monkeypatch.setattr(Problem, "device", Mock(platform="gpu"))
    np.testing.assert_equal(solved(), single)
