import os
import signal

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from scipy import optimize, sparse

from jcrf import InputError, chain, training
from jcrf._chain_loss import Trained
from jcrf.models import chain_crf, maxent
from jcrf.training._arrays import _examples
from jcrf.training._lbfgs import LBFGS, lbfgs_step
from jcrf.training._loop import Watchers
from jcrf.training._minibatch import _WithoutMetrics, batch_objective
from jcrf.training._problem import Batches, Problem
from jcrf.training._settings import Settings
from jcrf.training._solve import solve
from jcrf.training.chains import chain_problem

RNG = np.random.default_rng(0)
X = RNG.normal(size=(48, 6, 5))
Y = (X @ RNG.normal(size=(5, 3)) + RNG.normal(size=(48, 6, 3))).argmax(-1)


def fit(**options):
    return training.fit(chain_crf.init(5, 3), X, Y, **options)


@jax.jit
def objective(params, l1=0.0, l2=1.0):
    flat = ravel_pytree(params._replace(bias=jnp.zeros(3)))[0]
    # Copies, because JAX remembers a constant's first precision.
    return chain_crf.loss(params, X.copy(), Y.copy()) + l1 * jnp.abs(flat).sum() + l2 * (flat**2).sum()


def test_lbfgs_finds_scipys_optimum_of_the_plain_loss(x64):
    start, unravel = ravel_pytree(chain_crf.init(5, 3))
    peer = optimize.minimize(jax.jit(jax.value_and_grad(lambda w: objective(unravel(w)))), start, jac=True, tol=1e-9)
    result = fit(bias=True, tolerance=1e-12)
    assert result.stop_reason == "converged" and result.params.weights.dtype == np.float64
    assert result.objective == pytest.approx(peer.fun, rel=1e-10)
    np.testing.assert_allclose(result.params.weights, unravel(peer.x).weights, atol=1e-5)


def test_l1_meets_the_conditions_for_an_optimum():
    result = fit(l1=4.0, l2=0.0, tolerance=1e-9)
    gradient = jax.grad(objective)(result.params, 0.0, 0.0)
    weights, gradient = (ravel_pytree(each._replace(bias=jnp.zeros(0)))[0] for each in (result.params, gradient))
    assert (weights == 0).sum() > 5 and result.stop_reason == "converged"
    assert (np.abs(gradient[weights == 0]) <= 4.01).all()
    np.testing.assert_allclose(gradient[weights != 0], -4 * np.sign(weights[weights != 0]), atol=0.02)
    assert result.objective == pytest.approx(float(objective(result.params, 4.0, 0.0)), rel=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "adagrad", "learning_rate": 0.3},
        {"optimizer": "adam", "learning_rate": 0.1, "schedule": "cosine", "warmup_steps": 5},
        {"optimizer": "sgd", "learning_rate": 0.3, "clip_norm": 5.0},
        {"optimizer": optax.rmsprop(0.02)},
    ],
)
def test_minibatches_head_for_the_same_objective(options):
    result = fit(batch_size=20, epochs=40, **options)
    assert (result.stop_reason, result.steps) == ("epochs", 120)
    assert result.objective == pytest.approx(float(objective(result.params)), rel=1e-5)
    assert result.objective == pytest.approx(fit().objective, rel=0.02)


@pytest.mark.parametrize("options", [{}, {"optimizer": "adagrad", "batch_size": 16, "epochs": 2}])
def test_both_kernels_reach_the_same_objective(options):
    native, plain = (fit(kernel=kernel, **options) for kernel in ("native", "jax"))
    assert native.objective == pytest.approx(plain.objective, rel=1e-5)


def test_the_compiled_kernel_trains_on_the_cpu_beside_an_accelerator(monkeypatch):
    expected = fit(kernel="native")
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    np.testing.assert_array_equal(fit(kernel="native").params.weights, expected.params.weights)
    monkeypatch.setattr("jcrf._chain_loss._kernels.host_cpu", lambda: None)
    with pytest.raises(InputError, match="JAX_PLATFORMS leaves out"):
        fit(kernel="native")


def test_the_seed_decides_the_shuffle():
    first, again, other = (fit(optimizer="adagrad", batch_size=20, epochs=2, seed=seed).params for seed in (0, 0, 1))
    assert np.array_equal(first.weights, again.weights) and not np.array_equal(first.weights, other.weights)


@pytest.mark.parametrize("kernel", ["native", "jax"])
def test_ragged_minibatches_compile_only_a_few_times(kernel):
    mask, before = np.arange(6) < RNG.integers(1, 7, (48, 1)), batch_objective._cache_size()
    fit(optimizer="adagrad", batch_size=7, epochs=6, mask=mask, kernel=kernel)
    assert batch_objective._cache_size() - before <= 2


def test_a_weight_of_two_is_a_repeated_sequence():
    twice = np.r_[np.arange(48), np.arange(10)]
    repeated = training.fit(chain_crf.init(5, 3), X[twice], Y[twice])
    assert fit(weights=np.bincount(twice)).objective == pytest.approx(repeated.objective, rel=1e-5)


def test_sparse_matrices_give_the_dense_result():
    options = {"transitions": "none", "boundaries": False, "bias": True}
    rows = training.fit(chain_crf.init(5, 3), sparse.csr_matrix(X.reshape(-1, 5)), Y.ravel(), **options)
    assert rows.objective == pytest.approx(fit(**options).objective, rel=1e-5) and not rows.params.transitions.any()


def test_maxent_params_train_as_maximum_entropy():
    result = training.fit(maxent.init(5, 3), X, Y, l2=0.5, tolerance=1e-9)
    gradient = jax.grad(maxent.loss)(result.params, X.copy(), Y.copy())
    np.testing.assert_allclose(gradient.weights, -result.params.weights, atol=0.01)
    np.testing.assert_allclose(gradient.bias, 0, atol=0.01)


def test_sparse_transitions_are_refused():
    params = chain_crf.init(2, 2)._replace(transitions=chain.SparseTransitions([0], [1], np.zeros(1), 2))
    with pytest.raises(InputError, match="must be a table"):
        training.fit(params, np.eye(2), np.array([0, 1]))


def test_a_start_with_extreme_weights_trains_on_the_exact_path():
    start = chain_crf.init(5, 3)._replace(weights=200 * RNG.normal(size=(5, 3)), transitions=300 * jnp.eye(3))
    result = training.fit(start, X, Y)
    assert result.history[0]["objective"] == pytest.approx(float(objective(start)), rel=1e-5)
    assert result.objective == pytest.approx(fit().objective, rel=1e-4)


def test_early_stopping_keeps_the_best_model():
    seen = []

    def evaluate(params):
        seen.append(params)
        return [0.1, 0.5, 0.4, 0.5, 0.9][len(seen) - 1]

    result = fit(optimizer="adagrad", batch_size=20, evaluate=evaluate, patience=2)
    assert (result.stop_reason, len(seen)) == ("early_stopping", 4)
    np.testing.assert_array_equal(result.params.weights, seen[1].weights)
    assert result.objective == pytest.approx(float(objective(seen[1])), rel=1e-5)


def test_ctrl_c_keeps_the_best_weights_so_far():
    result = fit(on_step=lambda record: record["step"] == 3 and os.kill(os.getpid(), signal.SIGINT))
    assert (result.stop_reason, result.steps) == ("interrupted", 3)
    np.testing.assert_array_equal(result.params.weights, fit(max_steps=3).params.weights)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_divergence_is_reported_and_finite_weights_are_kept():
    result = fit(optimizer="sgd", learning_rate=1e12, batch_size=20)
    assert result.stop_reason == "not_finite" and result.objective <= objective(chain_crf.init(5, 3)) * 1.0001


def problem_of(loss, size):
    return Problem(loss, np.zeros(size, np.float32), Batches(1, list, list), np.ones(size), np.ones(size))


def misleading(weights, data):
    """Its gradient points uphill."""
    value = ((weights - 1) ** 2).sum()
    return 2 * jax.lax.stop_gradient(value) - value


def cliff(weights, data):
    return jnp.where(weights.any(), jnp.nan, ((weights - 1) ** 2).sum())


@pytest.mark.parametrize(("loss", "reason"), [(misleading, "line_search_failed"), (cliff, "not_finite")])
def test_a_failed_line_search_says_so_and_keeps_the_best_weights(loss, reason):
    result = solve(problem_of(loss, 2), Settings(l2=0), Watchers())
    assert result.stop_reason == reason and result.objective == pytest.approx(2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "adam", "l1": 1}, "l1 needs"),
        ({"l2": -1}, "l2 must"),
        ({"optimizer": "lbgfs"}, "'lbfgs'"),
        ({"kernel": "cuda"}, "kernel must be auto, native or jax"),
        ({"devices": 0}, "devices must be 1 or more"),
        ({"epochs": 2}, "epochs has no effect"),
        ({"constraints": X}, "schemes.allowed"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit(**options)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_training_step_exports_with_no_call_to_the_host(platform):
    examples = _examples(chain_crf.init(5, 3), sparse.csr_array(X.reshape(-1, 5)), Y, None, None, None, None)
    problem = chain_problem(examples, Trained(), kernel="jax")
    ones = np.ones(len(problem.start), np.float32)
    state = LBFGS(problem, Settings()).start()
    leaves, tree = jax.tree.flatten((state, problem.batches.all()))

    def steps(*leaves):
        state, packed = tree.unflatten(leaves)
        full = lbfgs_step(problem.loss, state, packed, *[state[0]] * 3, len(ones), 10, None)
        return jax.tree.leaves((full, batch_objective(_WithoutMetrics(problem.loss), ones, packed, [ones], 0.5, None)))

    exported = jax.export.export(jax.jit(steps), platforms=[platform])(*leaves)
    assert exported.platforms == (platform,) and "callback" not in exported.mlir_module()
