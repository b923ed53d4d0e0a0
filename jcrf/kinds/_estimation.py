"""Naive Bayes and the HMM, estimated on a whole data set and returned as the weights of a chain CRF."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array, hstack

from jcrf._errors import InputError, notices
from jcrf._host import float64_on_cpu
from jcrf.features import Vocabulary
from jcrf.features._internal import Encoded
from jcrf.models import chain_crf, hmm, naive_bayes
from jcrf.models._internal import Entries, Independent, Unpadded, end_to_end

MAX_OFFSET = 30
"""How many standard deviations a dimension's mean may lie from its origin. Far out, x and x squared cancel."""
MIN_DEVIATION = 1e-100
"""The weight of x squared is one over the variance, and must not overflow."""


class Group(NamedTuple):
    """Attributes that share a distribution."""

    ids: np.ndarray
    distribution: Any
    inputs: Any


class _GaussianWithGaps(NamedTuple):
    """Of one dimension that is NaN where it is missing. There it is summed out, in scoring and in fitting."""

    gaussian: hmm.Gaussian

    def log_prob(self, inputs: jax.Array, mask: jax.Array | None = None) -> jax.Array:
        return jnp.where(jnp.isnan(inputs), 0, self.gaussian.log_prob(jnp.nan_to_num(inputs), mask))

    def fit(self, inputs: jax.Array, posteriors: jax.Array, mask: jax.Array | None, smoothing: float) -> Self:
        posteriors = jnp.where(jnp.isnan(inputs), 0, posteriors)
        return self._replace(gaussian=self.gaussian.fit(jnp.nan_to_num(inputs), posteriors, mask, smoothing))

    def linear_form(self) -> tuple[jax.Array, jax.Array]:
        return self.gaussian.linear_form()


def estimate(
    kind: str,
    vocabulary: Vocabulary,
    encoded: Encoded,
    label_ids: np.ndarray,
    num_labels: int,
    *,
    smoothing: float = 1.0,
    distribution: str = "auto",
    weights: np.ndarray | None = None,
    max_steps: int | None = None,
    tolerance: float = 1e-5,
    learn: Callable[..., hmm.Params] | None = None,
) -> tuple[Vocabulary, chain_crf.Params]:
    """The `naive_bayes` or `hmm` model of the data, and the vocabulary with which to encode its inputs.

    There is a label a token, -1 where unknown, and a weight a sequence. Naive Bayes skips unknown labels; the HMM
    starts from the known ones and runs Baum-Welch. That takes one step unless `max_steps` says otherwise: later steps
    bend the labels to explain the tokens, which raises the likelihood and spoils the tagging. It ends sooner if the
    log-likelihood changes by less than the share `tolerance`. To `learn` the HMM in another way,
    give a function like `_hmm`.
    """
    if not 0 < smoothing < np.inf:
        raise InputError(f"model.smoothing is {smoothing}, but must be above 0, or most new text would be impossible")
    matrix = encoded.matrix[:, vocabulary.num_dense :]
    vectors = np.zeros((len(label_ids), 0)) if encoded.vectors is None else encoded.vectors[:, : vocabulary.dimensions]
    vocabulary = _adapted(vocabulary, vectors, distribution)
    weights = np.ones(len(encoded.lengths)) if weights is None else np.asarray(weights, float)
    token_weights = np.repeat(weights, encoded.lengths)
    if not token_weights[label_ids >= 0].any():
        raise InputError(f"model.kind {kind} needs at least one labelled token, with a weight above 0")
    groups = _groups(vocabulary, matrix, vectors, distribution, num_labels)
    k, size = num_labels, len(vocabulary)
    zeros: Any = map(np.zeros, [(size, k), k, (k, k), k, k, (0, k, k)])
    params: Any = chain_crf.Params(*zeros)
    emissions: Any = Independent([group.distribution for group in groups], np.zeros(k))
    inputs: Any = Unpadded([group.inputs for group in groups], end_to_end(encoded.lengths))
    with float64_on_cpu():
        if kind == "hmm":
            markov = hmm.Params(params.start, params.transitions, emissions)
            varying = vectors[:, _varies(vectors)] if vocabulary.squares else vectors[:, :0]
            log_jacobian = token_weights @ ~np.isnan(varying) @ np.log(np.nanstd(varying, 0, float))
            has_converged = partial(_has_converged, tolerance, log_jacobian)
            learn = learn or _hmm
            markov = learn(markov, inputs, label_ids, max_steps, has_converged, weights=weights, smoothing=smoothing)
            params.start[:], params.transitions[:], emissions = markov
        else:
            bayes = naive_bayes.Params(params.bias, emissions)
            params.bias[:], emissions = naive_bayes.fit(
                bayes, inputs, label_ids, weights=token_weights, smoothing=smoothing
            )
        for group, fitted in zip(groups, emissions.groups, strict=True):
            params.weights[group.ids], bias = _as_weights(fitted)
            params.bias[:] += bias
    dtype = np.float64 if vocabulary.squares else matrix.dtype  # a Gaussian's large terms must cancel
    return vocabulary, jax.tree.map(lambda x: x.astype(dtype), params)


def _has_converged(tolerance: float, log_jacobian: float, previous: float, total: float) -> bool:
    """A density depends on the units, so the change is relative to the log-likelihood of the standardised numbers."""
    return bool(abs(total - previous) <= tolerance * abs(total + log_jacobian))


def _hmm(
    params: hmm.Params,
    inputs: Any,
    labels: np.ndarray,
    max_steps: int | None,
    has_converged: Callable[[float, float], bool],
    **options: Any,
) -> hmm.Params:
    params, previous = hmm.fit(params, inputs, labels, **options), -np.inf
    for _ in range((1 if max_steps is None else max_steps) if (labels < 0).any() else 0):
        following, (total,) = hmm.baum_welch(params, inputs, labels, **options)
        if has_converged(previous, float(total)):
            break
        params, previous = following, total
    return params


def _adapted(vocabulary: Vocabulary, vectors: np.ndarray, distribution: str) -> Vocabulary:
    """The vocabulary as this distribution reads it."""
    if distribution == "gaussian" and not vocabulary.dimensions:
        raise InputError("model.distribution is gaussian, but the data has no numeric columns or vectors")
    if distribution == "categorical" and (vocabulary.dimensions or vocabulary.bags):
        raise InputError("model.distribution is categorical, which reads no n-grams, vectors or ready-made attributes")
    if vocabulary.transitions is not None:
        notices.warning("generative models have no weights for transition templates; they are left out")
    squares = vocabulary.dimensions > 0 and distribution in ("auto", "gaussian")
    origin = tuple(map(_origin, vectors.T.astype(float))) if squares else ()
    return replace(vocabulary, squares=squares, origin=origin, binary=distribution == "bernoulli", transitions=None)


def _origin(values: np.ndarray) -> float:
    """0, or where that is far from the values, a round number near their mean."""
    values = values[~np.isnan(values)]
    mean, deviation = float(values.mean()), float((values - values[0]).std())
    return round(mean, -math.floor(math.log10(deviation))) if 0 < MAX_OFFSET * deviation < abs(mean) else 0.0


def _groups(vocabulary: Vocabulary, matrix: csr_array, vectors: np.ndarray, distribution: str, k: int) -> list[Group]:
    """The groups that are independent given the label."""
    if distribution in ("multinomial", "bernoulli"):
        everything = hstack([csr_array(vectors), matrix], format="csr")
        groups = [_counted(vocabulary, np.arange(len(vocabulary)), everything, k)]
    else:
        ids, slots = np.arange(vocabulary.num_dense, len(vocabulary)), vocabulary.rows[:, 0]
        templates = [template.pieces for template in vocabulary.templates]
        alone = [vocabulary.groups[t.pieces] for t in vocabulary.single if templates.count(t.pieces) == 1]
        single = np.isin(slots, alone)
        groups = [
            _categorical(ids[single], matrix[:, single], slots[single], k),
            _counted(vocabulary, ids[~single], matrix[:, ~single], k),
            *_gaussians(np.subtract(vectors, vocabulary.origin or 0, dtype=float), k),
        ]
    return [group for group in groups if len(group.ids)]


def _counted(vocabulary: Vocabulary, ids: np.ndarray, matrix: csr_array, k: int) -> Group:
    matrix.sum_duplicates()
    if not vocabulary.binary and (negative := matrix.data < 0).any():
        name = vocabulary.names([ids[matrix.indices[negative.argmax()]]])[0]
        raise InputError(f"the attribute {name!r} has a negative value, but a multinomial model reads values as counts")
    family: Any = hmm.Bernoulli if vocabulary.binary else hmm.Multinomial
    entries = matrix.tocoo()
    return Group(ids, family(np.zeros((len(ids), k))), Entries(entries.row, entries.col, entries.data, matrix.shape[0]))


def _categorical(ids: np.ndarray, matrix: csr_array, slots: np.ndarray, k: int) -> Group:
    """A slot for each template. One that gives a token no attribute gives it the slot's last symbol, the unseen one."""
    _, slots, sizes = np.unique(slots, return_inverse=True, return_counts=True)
    order, (tokens, columns) = np.argsort(slots, kind="stable"), matrix.tocoo().coords
    rows = np.tile(np.cumsum(sizes + 1, dtype=np.int32) - 1, (matrix.shape[0], 1))
    rows[tokens, slots[columns]] = (np.argsort(order) + slots)[columns]
    inputs = Entries(np.indices(rows.shape, np.int32)[0].ravel(), rows.ravel(), np.ones((), np.float32), len(rows))
    logits: Any = np.zeros((len(ids) + len(sizes), k))
    return Group(ids[order], hmm.Categorical(logits, tuple((sizes + 1).tolist()), unseen=True), inputs)


def _varies(vectors: np.ndarray) -> np.ndarray:
    """A constant says nothing, with weights that drown the rest."""
    return np.nanmax(vectors, axis=0) > np.nanmin(vectors, axis=0)


def _gaussians(vectors: np.ndarray, k: int) -> list[Group]:
    """A group for the whole dimensions, and one for each that has gaps."""
    varies = _varies(vectors)
    has_gaps = np.isnan(vectors).any(0)
    groups = [_gaussian(vectors, np.flatnonzero(varies & ~has_gaps), k)]
    for dimension in np.flatnonzero(varies & has_gaps):
        ids, gaussian, inputs = _gaussian(vectors, np.array([dimension]), k)
        groups.append(Group(ids, _GaussianWithGaps(gaussian), inputs))
    return groups


def _gaussian(vectors: np.ndarray, dimensions: np.ndarray, k: int) -> Group:
    """A label with no tokens keeps the whole data's Gaussian."""
    ids = np.r_[dimensions, dimensions + vectors.shape[1]]
    vectors = vectors[:, dimensions]
    if (tiny := np.nanstd(vectors, 0) < MIN_DEVIATION).any():
        name = f"vector[{dimensions[tiny.argmax()]}]"
        raise InputError(f"{name} varies by less than {MIN_DEVIATION}; scale the values up")
    overall: Any = [np.repeat(x[:, None], k, 1) for x in (np.nanmean(vectors, 0), np.log(np.nanvar(vectors, 0)))]
    return Group(ids, hmm.Gaussian(*overall), vectors)


def _as_weights(distribution: Any) -> tuple[np.ndarray, Any]:
    """Weights and a bias. An unseen symbol has no attribute, so its score goes in the bias, and out of the weights."""
    if not isinstance(distribution, hmm.Categorical):
        return jax.device_get(jax.jit(type(distribution).linear_form)(distribution))
    slots = np.split(np.asarray(distribution.logits), np.cumsum(distribution.slot_sizes)[:-1])
    return np.concatenate([slot[:-1] - slot[-1] for slot in slots]), sum(slot[-1] for slot in slots)
