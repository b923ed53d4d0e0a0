"""`method="native"` against the default method, which the other tests hold to enumeration."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jcrf import InputError, chain
from tests.chain.random_chains import random_chain
from tests.chain.test_long_chains import TRANSITIONS, emissions_of
from tests.chain.test_properties import LAYOUTS, batch_of, check, draw

pytestmark = pytest.mark.usefixtures("on_cpu")


@pytest.mark.parametrize("name", [name for name, layout in LAYOUTS.items() if "listed" not in layout])
def test_it_equals_enumeration(name, x64):
    layout = LAYOUTS[name]
    for seed in range(60):
        inputs = draw(seed, layout)
        best, best_score = chain.viterbi(inputs["p"], method="native")
        values = {
            "log_partition": chain.log_partition(inputs["p"], method="native"),
            "log_prob": chain.log_prob(inputs["p"], inputs["some_labels"], method="native"),
            "viterbi": best_score,
        }
        for index in np.ndindex(batch_of(layout)):
            check(inputs, jax.device_get(values), None, index, batch_of(layout))
        assert_array_equal(np.asarray(best) >= 0, inputs["p"].mask & (np.asarray(best_score) > -np.inf)[..., None])


@partial(jax.jit, static_argnames="method")
def answers(c, labels, weights, method):
    """The best paths, and the three values with the gradient of their weighted sum."""

    def values(scores):
        given = replace(scores, mask=c.mask, sequence_ids=c.sequence_ids)
        best, best_score = chain.viterbi(given, method=method)
        each = chain.log_partition(given, method=method), chain.log_prob(given, labels, method=method), best_score
        return jnp.stack(each), best

    each, backward, best = jax.vjp(values, replace(c, mask=None, sequence_ids=None), has_aux=True)
    return best, each, backward(weights)


@pytest.mark.parametrize("steps", [None, (5,)], ids=["shared transitions", "step transitions"])
def test_values_paths_and_gradients_of_packed_rows_equal_the_default_methods(steps):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        scale = (1, 1, 3, 400)[seed % 4]
        c = random_chain(rng, 12, 11, (5,), shared=(2, 1), steps=steps, forbidden=(0, 0.1, 0.6)[seed % 3], scale=scale)
        c = replace(c, sequence_ids=(rng.random((5, 12)) < 0.3).cumsum(1) << 32)
        labels = np.where(rng.random((5, 12)) < seed % 5 / 5, -1, rng.integers(11, size=(5, 12)))
        weights = rng.normal(size=(3, 2, 5))
        with jax.enable_x64():
            expected = jax.device_get(answers(c, labels, weights, "sequential"))
            found = jax.device_get(answers(c, labels, weights, "native"))
        jax.tree.map(partial(assert_allclose, atol=1e-8, equal_nan=False), found, expected)
        single = answers(replace(c, sequence_ids=c.sequence_ids >> 32), labels, weights, "native")
        assert single[1].dtype == np.float32
        jax.tree.map(partial(assert_allclose, atol=1e-4 * scale, equal_nan=False), single[1:], expected[1:])


def test_a_batch_that_is_worth_threads_equals_its_rows_under_vmap_and_alone():
    rng = np.random.default_rng(0)
    c = random_chain(rng, 100, 70, (9,), dtype=np.float32)
    labels = rng.integers(70, size=(9, 100))
    log_prob = partial(chain.log_prob, method="native")

    together = log_prob(c, labels)
    axes = chain.Chain(0, None, mask=0)
    assert_array_equal(jax.vmap(log_prob, (axes, 0))(c, labels), together)
    assert_array_equal(jax.vmap(log_prob, (None, 0))(c, labels[:2])[1, 1], together[1])
    assert_array_equal(log_prob(replace(c, emissions=c.emissions[8], mask=c.mask[8]), labels[8]), together[8])


@pytest.mark.parametrize("kind", ["random", "constant"])
def test_one_known_label_in_a_million_steps_has_the_log_of_its_marginal(kind):
    emissions = emissions_of(1_000_000, kind)
    near = chain.marginals(chain.Chain(emissions[499_950:500_050], TRANSITIONS))
    labels = np.where(np.arange(1_000_000) == 500_000, 1, -1)
    found = chain.log_prob(chain.Chain(emissions, TRANSITIONS), labels, method="native")
    assert_allclose(found, np.log(near[50, 1]), atol=1e-5)


def test_masks_of_numbers_and_sixteen_bit_scores_are_read_as_by_the_default_method():
    masks = np.float32([[1, 0, 1], [0, 0, 0], [1, -1e4, 1]])
    c = chain.Chain(jnp.zeros((3, 2), jnp.bfloat16), jnp.zeros((2, 2), jnp.float16), mask=masks)
    found = chain.log_partition(c, method="native")
    assert found.dtype == np.float32
    assert_allclose(found, [np.log(4), 0, np.nan], rtol=1e-6)


def test_what_it_cannot_do_is_refused(monkeypatch):
    def log_z(emissions):
        return chain.log_partition(chain.Chain(emissions, np.zeros((2, 2))), method="native")

    assert_allclose(jax.jacfwd(log_z)(np.zeros((3, 2))), 0.5, rtol=1e-6)
    with pytest.raises(InputError, match="first derivatives only"):
        jax.hessian(log_z)(np.zeros((3, 2)))
    with pytest.raises(InputError, match="marginals has no method 'native'"):
        chain.marginals(chain.Chain(np.zeros((3, 2)), np.zeros((2, 2))), method="native")
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    with jax.default_device(None), pytest.raises(InputError, match="runs only on a CPU"):
        log_z(np.zeros((77, 2)))
    with jax.default_device("cpu"):
        assert_allclose(log_z(np.zeros((77, 2))), 77 * np.log(2), rtol=1e-6)
