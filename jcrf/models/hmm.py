"""The hidden Markov model: naive Bayes at each position, with each label drawn from the one before.

p(x, y) = p(y_1) p(x_1 | y_1) prod_t p(y_t | y_t-1) p(x_t | y_t)

`potentials` gives a `Chain` whose score is log p(x, y), so `jcrf.chain` does the inference: `marginals` are the
posteriors, `viterbi` is the best path, and `sample` draws from p(y | x).
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from jcrf import chain
from jcrf._arrays import anywhere
from jcrf._errors import check_count, notices
from jcrf._log_space import log_softmax
from jcrf.models import _baum_welch, _markov, chain_crf
from jcrf.models._arguments import check_numeric, compiled
from jcrf.models._clusters import clustered
from jcrf.models._counting import check_smoothing
from jcrf.models._distributions import (
    Bernoulli,
    Categorical,
    Distribution,
    Gaussian,
    Multinomial,
    checked_distribution,
    initial,
)
from jcrf.models._labels import checked, clamp
from jcrf.models._linear import Inputs, mask_of
from jcrf.models._notices import check_estimate, check_states
from jcrf.models._unpadded import sequences_of

__all__ = [
    "Bernoulli",
    "Categorical",
    "Gaussian",
    "Multinomial",
    "Params",
    "baum_welch",
    "filtered",
    "fit",
    "init",
    "init_gaussian",
    "log_joint",
    "log_likelihood",
    "log_prob",
    "loss",
    "potentials",
    "sample",
    "to_chain_crf",
]

Labels = Int[ArrayLike, "*batch time"]


class Params(NamedTuple):
    """Log-probabilities, which are normalised when used. `-inf` is a structural zero: estimation keeps it."""

    start: Float[Array, " labels"]
    transitions: _markov.Transitions
    """`[previous, next]`, or `chain.SparseTransitions`, whose steps estimation keeps."""
    emissions: Distribution
    """p(x_t | y_t): any of naive Bayes's distributions."""


def init(
    num_attributes: int | Sequence[int],
    num_labels: int,
    *,
    distribution: str = "categorical",
    unseen: bool = False,
    key: Array | None = None,
) -> Params:
    """A uniform model.

    Args:
        num_attributes: As in `naive_bayes.init`.
        num_labels: K.
        distribution: As in `naive_bayes.init`.
        unseen: As in `naive_bayes.init`.
        key: Makes the emissions random, which Baum-Welch needs to tell the labels apart where none is given.

    Returns:
        Parameters for `fit` or `baum_welch` to start from. Gaussians must also start where the data lies: see
        `init_gaussian`.
    """
    emissions = initial(distribution, num_attributes, num_labels, unseen, key)
    return Params(jnp.zeros(num_labels), jnp.zeros((num_labels, num_labels)), emissions)


def init_gaussian(
    key: Array, inputs: Float[ArrayLike, "*batch time dimensions"], num_labels: int, *, mask: ArrayLike | None = None
) -> Params:
    """A start for `baum_welch` that is taken from the data. It runs on the host, so not under `jit`.

    Args:
        key: A random key.
        inputs: The vectors.
        num_labels: K.
        mask: True where a position is kept.

    Returns:
        A model in which each state has the mean and variance of a cluster of the tokens, and all steps are alike.

    >>> sorted(init_gaussian(jax.random.key(0), jnp.array([[999.0], [1001], [1010]]), 2).emissions.means[0].tolist())
    [1000.0, 1010.0]
    """
    emissions = clustered(key, inputs, check_count("num_labels", num_labels, 1), mask)
    return Params(jnp.zeros(num_labels), jnp.zeros((num_labels, num_labels)), emissions)


@compiled
def potentials(params: Params, inputs: Inputs, *, mask: ArrayLike | None = None) -> chain.Chain:
    """The model's log-potentials for these inputs.

    Args:
        params: The model.
        inputs: The tokens, `[..., time]` symbols or `[..., time, attributes]`, as the distribution takes them.
        mask: True where a position is kept.

    Returns:
        The chain whose score is log p(x, y).
    """
    mask = mask_of(inputs, mask)
    emissions = checked_distribution(params.emissions).log_prob(inputs, mask)
    return chain.Chain(emissions, _markov.normalized(params.transitions), start=log_softmax(params.start), mask=mask)


def log_likelihood(params: Params, inputs: Inputs, *, mask: ArrayLike | None = None) -> Float[Array, " *batch"]:
    """log p(inputs), with the labels summed out.

    Args:
        params: The model.
        inputs: The tokens, `[..., time]` symbols or `[..., time, attributes]`, as the distribution takes them.
        mask: True where a position is kept.

    Returns:
        One value for each sequence.

    >>> round(float(jnp.exp(log_likelihood(init(2, 5), jnp.array([0, 1, 1])))), 3)
    0.125
    """
    return chain.log_partition(potentials(params, inputs, mask=mask))


def _given(params: Params, inputs: Inputs, labels: Labels | None, mask: ArrayLike | None) -> chain.Chain:
    """The chain of the paths that agree with the known labels."""
    paths = potentials(params, inputs, mask=mask)
    return paths if labels is None else replace(paths, emissions=clamp(paths.emissions, labels))


@compiled
def log_joint(
    params: Params, inputs: Inputs, labels: Labels, *, mask: ArrayLike | None = None
) -> Float[Array, " *batch"]:
    """log p(inputs, labels).

    Args:
        params: The model.
        inputs: The tokens, `[..., time]` symbols or `[..., time, attributes]`, as the distribution takes them.
        labels: One label for each position. A negative label is unknown, and is summed out.
        mask: True where a position is kept.

    Returns:
        One value for each sequence.
    """
    return chain.log_partition(_given(params, inputs, labels, mask))


def log_prob(
    params: Params, inputs: Inputs, labels: Labels, *, mask: ArrayLike | None = None
) -> Float[Array, " *batch"]:
    """log p(labels | inputs).

    Args:
        params: The model.
        inputs: The tokens, `[..., time]` symbols or `[..., time, attributes]`, as the distribution takes them.
        labels: One label for each position. A negative label is unknown, and is summed out.
        mask: True where a position is kept.

    Returns:
        One value for each sequence.
    """
    check_numeric(labels)
    return chain.log_prob(potentials(params, inputs, mask=mask), labels)


def loss(params: Params, inputs: Inputs, labels: Labels, *, mask: ArrayLike | None = None) -> Float[Array, ""]:
    """-log p(labels | inputs). `fit` does not minimise this: it maximises `log_joint`.

    Args:
        params: The model.
        inputs: The tokens, `[..., time]` symbols or `[..., time, attributes]`, as the distribution takes them.
        labels: One label for each position. A negative label is unknown, and is summed out.
        mask: True where a position is kept.

    Returns:
        The sum over the batch.
    """
    return -log_prob(params, inputs, labels, mask=mask).sum()


def filtered(params: Params, inputs: Inputs, *, mask: ArrayLike | None = None) -> Float[Array, "*batch time labels"]:
    """Each label's probability given the inputs so far.

    Args:
        params: The model.
        inputs: The tokens, `[..., time]` symbols or `[..., time, attributes]`, as the distribution takes them.
        mask: True where a position is kept.

    Returns:
        p(y_t | x_1..t) at each position: 0 under the mask, and from the first impossible input on.
    """
    return _markov.filtered(potentials(params, inputs, mask=mask))


@partial(jax.jit, static_argnames=("length", "num_samples"))
def sample(key: Array, params: Params, length: int, num_samples: int | None = None) -> tuple[Array, Array]:
    """Draw from p(x, y).

    Args:
        key: A random key.
        params: The model.
        length: The number of positions.
        num_samples: How many sequences to draw.

    Returns:
        The inputs and the labels: of one sequence, or of `num_samples` along a first axis.
    """
    first, second = jax.random.split(key)
    blank = jnp.zeros((check_count("length", length, 0), len(params.start)), params.start.dtype)
    prior = chain.Chain(blank, _markov.normalized(params.transitions), start=log_softmax(params.start))
    labels = chain.sample(first, prior, num_samples)
    return params.emissions.sample(second, labels), labels


def fit(
    params: Params,
    inputs: Inputs,
    labels: Labels,
    *,
    mask: ArrayLike | None = None,
    weights: Float[ArrayLike, " *batch"] | None = None,
    smoothing: ArrayLike = 1.0,
) -> Params:
    """Estimate by counting first labels, transitions and emissions.

    Args:
        params: It gives the distribution and the sizes, and what it forbids stays forbidden.
        inputs: The tokens, `[..., time]` symbols or `[..., time, attributes]`, as the distribution takes them.
        labels: One label for each position. Negative ones are skipped, which makes this a start for `baum_welch`.
        mask: True where a position is kept.
        weights: How many times each sequence counts.
        smoothing: What is added to each count.

    Returns:
        The new parameters.

    >>> params = fit(init(3, 2), jnp.array([0, 1, 2, 0, 1]), jnp.array([0, 0, 1, 0, 1]), smoothing=0)
    >>> round(float(jnp.exp(params.transitions[0, 1])), 3)
    0.667
    """
    check_smoothing(smoothing)
    params = _fit(params, inputs, labels, mask_of(inputs, mask), weights, smoothing)
    check_estimate("hmm", params, inputs, mask)
    return params


@compiled
def _fit(
    params: Params,
    inputs: Inputs,
    labels: ArrayLike,
    mask: ArrayLike | None,
    weights: ArrayLike | None,
    smoothing: ArrayLike,
) -> Params:
    *positions, num_labels = jax.eval_shape(potentials, params, inputs).emissions.shape
    labels = checked(labels, tuple(positions))
    counts = _markov.observed(labels, num_labels, params.transitions, mask, weights, sequences_of(inputs))
    return _maximize(params, inputs, counts, mask, smoothing)


def _maximize(
    params: Params, inputs: Inputs, counts: _markov.LabelCounts, mask: ArrayLike | None, smoothing: ArrayLike
) -> Params:
    if counts.labels.ndim > 2 and counts.labels.shape[-2] == 1:
        notices.warning("hmm: each sequence has one position, so no transition is learned; symbols are [..., time]")
    start, transitions = _markov.estimate(counts, params.start, params.transitions, smoothing)
    return Params(start, transitions, params.emissions.fit(inputs, counts.labels, mask, smoothing))


def baum_welch(
    params: Params,
    inputs: Inputs,
    labels: Labels | None = None,
    *,
    mask: ArrayLike | None = None,
    weights: Float[ArrayLike, " *batch"] | None = None,
    smoothing: ArrayLike = 0.0,
    num_steps: int = 1,
) -> tuple[Params, Float[Array, " num_steps"]]:
    """Expectation-maximisation: `fit` again and again, on the counts that the last model expects.

    If the states collapse into one, a notice says so.

    Args:
        params: Where to start. What it forbids stays forbidden.
        inputs: The tokens, `[..., time]` symbols or `[..., time, attributes]`, as the distribution takes them.
        labels: Any that are known; the others are negative.
        mask: True where a position is kept.
        weights: How many times each sequence counts.
        smoothing: What is added to each count.
        num_steps: How many steps to take. It is static under `jit`.

    Returns:
        The new parameters, and the sum of log p(inputs, known labels) before each step, which with no smoothing never
        falls. A sequence that the model forbids counts for nothing, and makes that sum `-inf`.

    References:
        Rabiner, 1989. A tutorial on hidden Markov models and selected applications in speech recognition.
    """
    check_smoothing(smoothing)
    check_numeric(inputs, labels)
    num_steps = check_count("num_steps", num_steps, 0)
    params, (totals, occupancies) = _iterate(
        params, inputs, labels, mask_of(inputs, mask), weights, smoothing, num_steps
    )
    check_estimate("hmm", params, inputs, mask)
    check_states(params.emissions, occupancies, labels)
    return params, totals


@partial(jax.jit, static_argnames="num_steps")
def _iterate(
    params: Params,
    inputs: Inputs,
    labels: Array | None,
    mask: Array | None,
    weights: Array | None,
    smoothing: Array,
    num_steps: int,
) -> tuple[Params, tuple[Array, Array]]:
    """The last parameters; and for each step, the log-likelihood and how many tokens each state had."""

    def plain(params: Params) -> tuple[Params, tuple[Array, Array]]:
        total, counts = _markov.expected(_given(params, inputs, labels, mask), weights, sequences_of(inputs))
        occupancy = _markov.occupancy(counts, params.transitions)
        return _maximize(params, inputs, counts, mask, smoothing), (total, occupancy)

    def step(params: Params, _: None) -> tuple[Params, tuple[Array, Array]]:
        source = _baum_welch.emitter(params.emissions, inputs, mask)
        if source is None or isinstance(params.transitions, chain.SparseTransitions):
            return plain(params)
        accurate, total, counts = _baum_welch.expected(params.start, params.transitions, source, labels, mask, weights)
        precise, emissions = source.estimate(counts.labels, smoothing)
        fast = Params(*_markov.estimate(counts, params.start, params.transitions, smoothing), emissions)
        report = total, _markov.occupancy(counts, params.transitions)
        return lax.cond(anywhere(~(accurate & precise)), plain, lambda _: (fast, report), params)

    dtype = jnp.result_type(*jax.tree.leaves(jax.eval_shape(plain, params)))
    start, emissions = jax.tree.map(lambda array: array.astype(dtype), (params.start, params.emissions))
    return lax.scan(step, Params(start, _markov.with_type(params.transitions, dtype), emissions), length=num_steps)


@jax.jit
def to_chain_crf(params: Params) -> chain_crf.Params:
    """The CRF that gives the same p(y | x) from `params.emissions.statistics(inputs)`. Its log Z is log p(x).

    A Gaussian's terms cancel, so in float32 centre the inputs: means 100 deviations from 0 cost about 0.002.

    Args:
        params: The model.

    Returns:
        The CRF's parameters.
    """
    weights, bias = params.emissions.linear_form()
    step_weights = jnp.zeros((0, len(bias), len(bias)), bias.dtype)
    start = log_softmax(params.start)
    transitions = _markov.normalized(params.transitions)
    return chain_crf.Params(weights, bias, transitions, start, jnp.zeros_like(bias), step_weights)
