"""Gaussian models on raw measurements, in float32: any offset and scale of a channel, and a notice for what fails."""

from itertools import permutations

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jcrf import InputError, chain
from jcrf.models import hmm, naive_bayes

RNG, K = np.random.default_rng(0), 3
STATES = (RNG.random((12, 50)) < 0.1).cumsum(1) % K
MASK = np.arange(50) < RNG.integers(30, 51, (12, 1))
# Multiples of 1/64, so that float32 holds them at a large offset too. No channel alone tells all the states apart.
STANDARD = np.round(64 * (RNG.normal(size=(*STATES.shape, 3)) + 4 * np.eye(K)[STATES])) / 64
CHANGES = {
    "a channel near 1,000": (1, 1000),
    "a Unix time": (2**16, 1_700_000_000),
    "huge": (2.0**70, 0),
    "large": (2.0**60, 0),
    "small": (2.0**-64, 0),
    "tiny": (2.0**-90, 0),
}
each_change = pytest.mark.parametrize(("scale", "offset"), CHANGES.values(), ids=CHANGES)


def raw(scale=1, offset=0):
    return np.where(MASK[..., None], STANDARD * [1, scale, 1] + [0, offset, 0], np.nan)


def start(inputs, seed=0):
    return hmm.init_gaussian(jax.random.key(seed), inputs, K, mask=MASK)


def posteriors(params, inputs):
    return np.asarray(chain.marginals(hmm.potentials(params, inputs, mask=MASK)))[MASK]


@each_change
def test_fitted_models_do_not_depend_on_a_channels_offset_or_scale(scale, offset, caplog):
    def answers(inputs):
        markov = hmm.fit(hmm.init(3, K, distribution="gaussian"), inputs, STATES, mask=MASK)
        bayes = naive_bayes.fit(naive_bayes.init(3, K, distribution="gaussian"), inputs, STATES, mask=MASK)
        return posteriors(markov, inputs), jax.nn.softmax(naive_bayes.potentials(bayes, inputs, mask=MASK))[MASK]

    assert_allclose(answers(raw(scale, offset)), answers(raw()), atol=2e-3, equal_nan=False)
    assert not caplog.text


@each_change
def test_baum_welch_from_a_start_in_the_data_finds_the_states(scale, offset, caplog):
    def learned(inputs):
        params, history = hmm.baum_welch(start(inputs), inputs, mask=MASK, num_steps=10)
        return posteriors(params, inputs), history

    (found, history), (expected, standard_history) = learned(raw(scale, offset)), learned(raw())
    assert_allclose(found, expected, atol=2e-3, equal_nan=False)
    assert_allclose(history, standard_history - MASK.sum() * np.log(float(scale)), rtol=1e-4)
    assert max((np.array(order)[found.argmax(1)] == STATES[MASK]).mean() for order in permutations(range(K))) > 0.99
    assert not caplog.text


@pytest.mark.parametrize("value", [0, 0.1, 1e30])
def test_a_constant_channel_changes_nothing_even_where_it_later_moves(value):
    def learned(inputs):
        return hmm.baum_welch(start(inputs), inputs, mask=MASK, num_steps=10)[0]

    params, later = learned(raw(0, value)), raw(0, value + 1)
    without = params._replace(emissions=jax.tree.map(lambda table: table[::2], params.emissions))
    assert_allclose(posteriors(params, later), posteriors(without, later[..., ::2]), atol=1e-4, equal_nan=False)


@pytest.mark.parametrize(
    ("key", "offset", "message"),
    [(0, 1000, "100.0% of the tokens are in state"), (None, 0, "all states emit alike"), (0, 1e30, "forbids every")],
)
def test_a_collapse_is_reported(key, offset, message, caplog):
    params = hmm.init(3, K, distribution="gaussian", key=None if key is None else jax.random.key(key))
    hmm.baum_welch(params, raw(1, offset), mask=MASK, num_steps=10)
    assert message in caplog.text and "hmm.init_gaussian" in caplog.text


def test_labels_that_are_nearly_all_one_are_no_collapse(caplog):
    hmm.baum_welch(start(raw()), raw(), np.zeros_like(STATES), mask=MASK)
    assert not caplog.text


ESTIMATORS = [
    lambda inputs: hmm.fit(hmm.init(3, K, distribution="gaussian"), inputs, STATES, mask=MASK),
    lambda inputs: naive_bayes.fit(naive_bayes.init(3, K, distribution="gaussian"), inputs, STATES, mask=MASK),
    lambda inputs: hmm.baum_welch(start(raw()), inputs, mask=MASK, num_steps=10),
]


def test_an_estimate_that_holds_nan_is_reported(caplog):
    for estimate in ESTIMATORS:
        estimate(raw(np.nan))
    assert caplog.text.count("the estimate holds NaN") == 3


@pytest.mark.parametrize(
    "inputs",
    [raw(10, 1.7e9), raw(1e-60), np.nan_to_num(raw(1e9, 1.7e12)).astype(np.int64)],
    ids=["seconds of a Unix time", "below float32", "beyond int32"],
)
def test_inputs_that_32_bits_cannot_hold_are_refused(inputs):
    for estimate in ESTIMATORS:
        with pytest.raises(InputError, match=r"cannot hold the differences in inputs\[\.\.\., 1\]"):
            estimate(inputs)


def test_baum_welch_still_runs_under_jit_and_vmap():
    starts = jax.tree.map(lambda *each: np.stack(each), start(raw(), 0), start(raw(), 1))
    shapes = jax.eval_shape(jax.vmap(lambda params: hmm.baum_welch(params, raw(), mask=MASK, num_steps=4)), starts)
    assert shapes[1].shape == (2, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": raw()}, "NaN or infinity"),
        ({"inputs": STANDARD[0, 0]}, r"time, dimensions\], not float64 \[3\]"),
        ({"inputs": STANDARD, "mask": MASK[1:]}, "mask has shape"),
        ({"inputs": np.ones((9, 3))}, "3 states need as many different tokens"),
    ],
)
def test_inputs_that_give_no_start_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        hmm.init_gaussian(jax.random.key(0), num_labels=K, **options)
