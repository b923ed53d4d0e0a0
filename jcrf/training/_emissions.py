"""Which distribution a generative model gives each attribute, and how that becomes log-linear weights."""

import math
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from jcrf._errors import InputError, notices
from jcrf.features import Vocabulary
from jcrf.models import hmm
from jcrf.models._internal import Entries

MAX_OFFSET = 30
"""How many standard deviations a dimension's mean may lie from its origin. Far out, x and x squared cancel."""
MIN_DEVIATION = 1e-100
"""The weight of x squared is one over the variance, and must not overflow."""


Floats = NDArray[np.floating]
Ints = NDArray[np.integer]


class Group(NamedTuple):
    """Attributes that share a distribution."""

    ids: Ints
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


def adapted(vocabulary: Vocabulary, vectors: Floats, distribution: str) -> Vocabulary:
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


def _origin(values: Floats) -> float:
    """0, or where that is far from the values, a round number near their mean."""
    values = values[~np.isnan(values)]
    mean = float(values.mean())
    deviation = float((values - values[0]).std())
    return round(mean, -math.floor(math.log10(deviation))) if 0 < MAX_OFFSET * deviation < abs(mean) else 0.0


def groups_of(vocabulary: Vocabulary, matrix: csr_array, vectors: Floats, distribution: str, k: int) -> list[Group]:
    """The groups that are independent given the label."""
    if distribution in ("multinomial", "bernoulli"):
        everything = hstack([csr_array(vectors), matrix], format="csr")
        groups = [_counted(vocabulary, np.arange(len(vocabulary)), everything, k)]
    else:
        ids = np.arange(vocabulary.num_dense, len(vocabulary))
        slots = vocabulary.rows[:, 0]
        templates = [template.pieces for template in vocabulary.templates]
        alone = [vocabulary.groups[t.pieces] for t in vocabulary.single if templates.count(t.pieces) == 1]
        single = np.isin(slots, alone)
        groups = [
            _categorical(ids[single], matrix[:, single], slots[single], k),
            _counted(vocabulary, ids[~single], matrix[:, ~single], k),
            *_gaussians(np.subtract(vectors, vocabulary.origin or 0, dtype=float), k),
        ]
    return [group for group in groups if len(group.ids)]


def _counted(vocabulary: Vocabulary, ids: Ints, matrix: csr_array, k: int) -> Group:
    matrix.sum_duplicates()
    negative = matrix.data < 0
    if negative.any() and not vocabulary.binary:
        name = vocabulary.names([ids[matrix.indices[negative.argmax()]]])[0]
        raise InputError(f"the attribute {name!r} has a negative value, but a multinomial model reads values as counts")
    family: Any = hmm.Bernoulli if vocabulary.binary else hmm.Multinomial
    entries = matrix.tocoo()
    return Group(ids, family(np.zeros((len(ids), k))), Entries(entries.row, entries.col, entries.data, matrix.shape[0]))


def _categorical(ids: Ints, matrix: csr_array, slots: Ints, k: int) -> Group:
    """A slot for each template. One that gives a token no attribute gives it the slot's last symbol, the unseen one."""
    _, slots, sizes = np.unique(slots, return_inverse=True, return_counts=True)
    order = np.argsort(slots, kind="stable")
    tokens, columns = matrix.tocoo().coords
    rows = np.tile(np.cumsum(sizes + 1, dtype=np.int32) - 1, (matrix.shape[0], 1))
    rows[tokens, slots[columns]] = (np.argsort(order) + slots)[columns]
    inputs = Entries(np.indices(rows.shape, np.int32)[0].ravel(), rows.ravel(), np.ones((), np.float32), len(rows))
    logits: Any = np.zeros((len(ids) + len(sizes), k))
    return Group(ids[order], hmm.Categorical(logits, tuple((sizes + 1).tolist()), unseen=True), inputs)


def varies(vectors: Floats) -> NDArray[np.bool_]:
    """Which dimensions are not constant. A constant one says nothing, and its weights would swamp the rest."""
    return np.asarray(np.nanmax(vectors, axis=0) > np.nanmin(vectors, axis=0))


def _gaussians(vectors: Floats, k: int) -> list[Group]:
    """A group for the whole dimensions, and one for each that has gaps."""
    is_varying = varies(vectors)
    has_gaps = np.isnan(vectors).any(0)
    groups = [_gaussian(vectors, np.flatnonzero(is_varying & ~has_gaps), k)]
    for dimension in np.flatnonzero(is_varying & has_gaps):
        ids, gaussian, inputs = _gaussian(vectors, np.array([dimension]), k)
        groups.append(Group(ids, _GaussianWithGaps(gaussian), inputs))
    return groups


def _gaussian(vectors: Floats, dimensions: Ints, k: int) -> Group:
    """A label with no tokens keeps the whole data's Gaussian."""
    ids = np.r_[dimensions, dimensions + vectors.shape[1]]
    vectors = vectors[:, dimensions]
    tiny = np.nanstd(vectors, 0) < MIN_DEVIATION
    if tiny.any():
        name = f"vector[{dimensions[tiny.argmax()]}]"
        raise InputError(f"{name} varies by less than {MIN_DEVIATION}; scale the values up")
    overall: Any = [np.repeat(x[:, None], k, 1) for x in (np.nanmean(vectors, 0), np.log(np.nanvar(vectors, 0)))]
    return Group(ids, hmm.Gaussian(*overall), vectors)


def as_weights(distribution: Any) -> tuple[Floats, Floats]:
    """Weights and a bias. An unseen symbol has no attribute, so its score goes in the bias, and out of the weights."""
    if not isinstance(distribution, hmm.Categorical):
        return jax.device_get(jax.jit(type(distribution).linear_form)(distribution))
    slots = np.split(np.asarray(distribution.logits), np.cumsum(distribution.slot_sizes)[:-1])
    return np.concatenate([slot[:-1] - slot[-1] for slot in slots]), np.sum([slot[-1] for slot in slots], axis=0)
