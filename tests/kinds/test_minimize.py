"""`job.minimize` trains any pytree with any optimiser."""

import subprocess
import sys
from typing import NamedTuple

import equinox
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from numpy.testing import assert_allclose

import jcrf
from jcrf import InputError, Tagger, kinds
from jcrf.kinds import _kind
from tests.paths import ROOT

SENTENCES = [["a"], ["b"], ["c"], ["d"]]
LABELS = [["x"], ["y"], ["x"], ["y"]]
TARGETS = np.array([1.0, 2.0, 3.0, 6.0], np.float32)
"""Their mean is 3."""


@pytest.fixture(autouse=True)
def no_registered_kinds(monkeypatch):
    monkeypatch.setattr(_kind, "registered", {})


def uniform(model, corpus):
    return kinds.Answers(model, corpus, np.full((corpus.num_tokens, 2), 0.5))


def trained(fit, optimizer="lbfgs", **train):
    """The tagger that a kind with this `fit` gives, and the history."""
    results = []

    def recorded(job):
        results.append(fit(job))
        return results[0]

    kinds.register("own", kinds.Kind(recorded, uniform, optimizer=optimizer))
    tagger = Tagger.fit(SENTENCES, LABELS, {"model": {"kind": "own"}, "train": {"l2": 0} | train})
    return tagger, results[0].result.history


def squared_error(params, targets):
    return (params["w"] - targets) ** 2


def at_zero():
    return {"w": np.zeros((), np.float32)}


class Pair(NamedTuple):
    weight: jax.Array
    bias: jax.Array


def test_a_named_tuple_trains_and_some_of_it_may_be_unpenalised(tmp_path):
    def loss(pair, targets):
        return (pair.weight - targets) ** 2 + (pair.bias - targets) ** 2

    start = Pair(jnp.zeros(()), jnp.zeros(()))
    tagger, _ = trained(lambda job: job.minimize(loss, start, TARGETS, penalised=Pair(True, False)), l2=2)
    tagger.save(tmp_path / "model.jcrf")
    found = Tagger.load(tmp_path / "model.jcrf").model.params_like(start)
    assert type(found) is Pair
    assert_allclose(found, [TARGETS.sum() / (4 + 2), 3], rtol=1e-3)


def equinox_line():
    layers = [equinox.nn.Linear(1, 1, key=jax.random.key(0)), equinox.nn.Lambda(jnp.negative)]
    return equinox.nn.Sequential(layers), lambda module, x: jax.vmap(module)(x)


def flax_line():
    definition, state = nnx.split(nnx.Linear(1, 1, rngs=nnx.Rngs(0)))
    return state, lambda state, x: nnx.merge(definition, state)(x)


@pytest.mark.parametrize("make", [equinox_line, flax_line])
def test_a_module_of_equinox_or_flax_finds_the_least_squares_line_and_is_saved(make, tmp_path):
    start, apply = make()
    x = np.arange(4, dtype=np.float32)[:, None]
    tagger, _ = trained(lambda job: job.minimize(lambda p, x, y: (apply(p, x)[:, 0] - y) ** 2, start, x, TARGETS))
    tagger.save(tmp_path / "model.jcrf")
    found = Tagger.load(tmp_path / "model.jcrf").model.params_like(start)
    assert_allclose(apply(found, x), np.polyval(np.polyfit(x[:, 0], TARGETS, 1), x), atol=0.01)


def test_a_template_of_another_shape_is_refused():
    tagger, _ = trained(lambda job: job.fitted({"w": np.ones(2)}))
    with pytest.raises(InputError, match=r"params\['w'\]: has the shape \(2,\), but the template's is \(3,\)"):
        tagger.model.params_like({"w": np.ones(3)})


@pytest.mark.parametrize(
    ("optimizer", "train"),
    [(optax.sgd(0.1), {}), (optax.sgd, {"learning_rate": 0.1, "schedule": "constant"})],
    ids=["made", "from the rate"],
)
def test_an_optimizer_of_optax_takes_the_steps_of_its_formula(optimizer, train):
    def fit(job):
        return job.minimize(squared_error, at_zero(), TARGETS, optimizer=optimizer)

    tagger, _ = trained(fit, "own", epochs=2, **train)
    assert tagger.params["w"] == pytest.approx(3 * (1 - 0.8**2))


@pytest.mark.parametrize(
    ("default", "optimizer", "train", "message"),
    [
        ("own", optax.sgd(0.1), {"learning_rate": 0.5}, "train.learning_rate: has no effect on the optimizer of own"),
        ("own", None, {}, "brings no optimizer of its own"),
        ("lbfgs", optax.sgd(0.1), {}, "give its Kind optimizer='own'"),
        ("lbfgs", None, {"epochs": 3}, "train.epochs: has no effect with the optimizer lbfgs"),
        ("adam", None, {"memory": 3}, "train.memory: has no effect with the optimizer adam"),
    ],
)
def test_a_setting_that_the_optimizer_would_ignore_is_refused(default, optimizer, train, message):
    with pytest.raises(InputError, match=message):
        trained(lambda job: job.minimize(squared_error, at_zero(), TARGETS, optimizer=optimizer), default, **train)


def noisy(params, targets, *, key=None, step=None):
    noise = 0.0 if key is None else jax.random.uniform(key)
    return squared_error(params, targets), {"noise": noise, "step": -1 if step is None else step, "target": targets}


def test_a_step_gives_the_loss_a_new_key_and_its_number_and_records_its_metrics():
    def metrics():
        return [record["metrics"] for record in trained(fit, "adam", epochs=2, batch_size=2)[1]]

    def fit(job):
        return job.minimize(noisy, at_zero(), TARGETS)

    found = metrics()
    assert [each["step"] for each in found] == [0, 1, 2, 3]
    assert len({each["noise"] for each in found}) == 4
    assert found[0]["target"] + found[1]["target"] == pytest.approx(6)
    assert metrics() == found


def test_lbfgs_records_metrics_of_the_deterministic_loss():
    _, history = trained(lambda job: job.minimize(noisy, at_zero(), TARGETS))
    assert history[-1]["metrics"] == {"noise": 0, "step": -1, "target": 3}


@pytest.mark.parametrize("optimizer", ["lbfgs", "adam"])
def test_the_seeds_of_a_sweep_share_one_compilation_and_their_records_name_them(optimizer, tmp_path):
    traces = []

    def loss(params, targets):
        traces.append(None)
        return squared_error(params, targets)

    def fit(job):
        return job.minimize(loss, {"w": jax.random.normal(jax.random.key(job.seed))}, TARGETS)

    def on_step(record):
        traces_by_run[record["run"]] = len(traces)

    kinds.register("own", kinds.Kind(fit, uniform, optimizer=optimizer))
    (tmp_path / "train.txt").write_text("a x\n\nb y\n\nc x\n\nd y\n")
    traces_by_run = {}
    config = {"data": {"train": tmp_path / "train.txt"}, "model": {"kind": "own"}, "sweep": {"seed": [0, 1, 2]}}
    assert jcrf.run(config, on_step=on_step).metrics["failed"] == 0
    assert list(traces_by_run) == ["run-1", "run-2", "run-3"]
    assert len(traces) == traces_by_run["run-2"] <= traces_by_run["run-1"] + 1  # the final objective is one more


ON_TWO_DEVICES = """
import jax
jax.config.update("jax_num_cpu_devices", 2)
import numpy as np
import jcrf
from jcrf import kinds

def loss(params, targets):
    jax.debug.inspect_array_sharding(targets, callback=lambda sharding: print(sharding.shard_shape(targets.shape)))
    return (params["w"] - targets) ** 2

def fit(job):
    return job.minimize(loss, {"w": np.zeros((), np.float32)}, np.array([1.0, 2.0, 6.0], np.float32))

kinds.register("own", kinds.Kind(fit, None))
tagger = jcrf.Tagger.fit([["a"], ["b"], ["c"]], [["x"], ["y"], ["x"]], {"model": {"kind": "own"}, "train": {"l2": 0}})
print(round(float(tagger.params["w"]), 3))
"""


def test_a_batch_is_sharded_over_all_devices_and_its_padding_does_not_count():
    command = [sys.executable, "-c", ON_TWO_DEVICES]
    *shards, weight = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split()
    assert (set(shards), weight) == ({"(2,)"}, "3.0")
