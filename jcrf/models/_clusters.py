"""Clusters of vectors, for Baum-Welch to start from. None of them depends on a dimension's unit or origin."""

import warnings
from collections.abc import Iterator
from itertools import cycle, islice
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from jcrf._arrays import is_concrete
from jcrf._errors import InputError
from jcrf.models._distributions import Gaussian

NUM_STARTS = 5
_MAX_TOKENS = 10_000
"""The size of the sample in which centres are sought."""


def clusterings(vectors: np.ndarray, k: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Several ways to put the vectors [tokens, dimensions] in k clusters. Each gives a cluster for each token."""
    for method in islice(cycle([_k_means, _bisecting_k_means]), NUM_STARTS):
        yield method(vectors, k, rng)


def _standardized(vectors: np.ndarray) -> np.ndarray:
    ranges = np.ptp(vectors, axis=0).astype(float)
    points = (vectors - vectors[0].astype(float)) / np.where(ranges > 0, ranges, 1)  # so that no square overflows
    return (points - points.mean(0)) / np.where(ranges > 0, points.std(0), 1)


def _k_means(vectors: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    from scipy.cluster.vq import kmeans2, vq

    points = _standardized(vectors)
    sample = points[rng.permutation(len(points))[:_MAX_TOKENS]]
    with warnings.catch_warnings(action="ignore"):  # of a cluster that is empty, which Baum-Welch can bear
        centers, _ = kmeans2(sample, k, minit="++", seed=rng)
    return vq(points, centers)[0]


class _Split(NamedTuple):
    """A way to cut a cluster in two."""

    gain: float
    """In log-likelihood."""
    moved: np.ndarray
    """The tokens that would leave for a new cluster."""


def _bisecting_k_means(vectors: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Cut one cluster in two at a time, each in its own units.

    Given the levels 0.5, 6 and 2,000, plain k-means cuts the noise of the last before it parts the first two.
    """
    clusters = np.zeros(len(vectors), int)

    def split_of(cluster: int) -> _Split:
        tokens = np.flatnonzero(clusters == cluster)
        if not np.ptp(vectors[tokens], axis=0).any():
            return _Split(-np.inf, tokens[:0])
        halves = _k_means(vectors[tokens], 2, rng)
        if not np.ptp(halves):
            return _Split(-np.inf, tokens[:0])
        points = _standardized(vectors[tokens])
        gain = _log_likelihood(points, halves) - _log_likelihood(points, np.zeros_like(halves))
        return _Split(gain, tokens[halves == 1])

    splits = [split_of(0)]
    for new in range(1, k):
        best = int(np.argmax([split.gain for split in splits]))
        if not len(splits[best].moved):
            break
        clusters[splits[best].moved] = new
        splits[best] = split_of(best)
        splits.append(split_of(new))
    return clusters


def _log_likelihood(points: np.ndarray, clusters: np.ndarray) -> float:
    """Of standardised points and their clusters, with a Gaussian for each cluster, up to a constant."""
    points = points[:, points.any(0)]
    total = 0.0
    for cluster in np.unique(clusters):
        members = points[clusters == cluster]
        variances = (len(members) * members.var(0) + 1) / (len(members) + 1)
        total += len(members) * (np.log(len(members) / len(points)) - np.log(variances).sum() / 2)
    return total


def clustered(key: jax.Array, inputs: ArrayLike, k: int, mask: ArrayLike | None) -> Gaussian:
    """A Gaussian for each of k clusters, from the clustering under which a sample of the tokens is likeliest."""
    if not is_concrete(inputs, mask, key):
        raise InputError("a start from the inputs needs their values; call hmm.init_gaussian outside jit and vmap")
    vectors = _kept_vectors(np.asarray(inputs), mask)
    rng = np.random.default_rng(int(jax.random.bits(key)))
    vectors = rng.choice(vectors, min(len(vectors), _MAX_TOKENS), replace=False)
    distinct = len(np.unique(vectors, axis=0))
    if distinct < k:
        raise InputError(f"{k} states need as many different tokens, and a sample of the inputs has {distinct}")

    center = vectors.mean(0)
    spread = np.where(np.ptp(vectors, axis=0) > 0, vectors.std(0), 1)
    points = _standardized(vectors)
    tries = [_fit_mixture(points, np.eye(k)[clusters]) for clusters in clusterings(points, k, rng)]
    _, best = max(tries, key=lambda each: each[0])
    means = center[:, None] + spread[:, None] * np.asarray(best.means, float)
    return Gaussian(jnp.asarray(means), best.log_variances + 2 * np.log(spread)[:, None])


@jax.jit
def _fit_mixture(points: jax.Array, memberships: jax.Array) -> tuple[jax.Array, Gaussian]:
    """The points' log-likelihood under a mixture of their clusters' Gaussians, and those Gaussians."""
    zeros = jnp.zeros((points.shape[1], memberships.shape[1]))
    gaussian = Gaussian(zeros, zeros).fit(points, memberships, None, 1.0)
    joint = gaussian.log_prob(points) + jnp.log(memberships.mean(0))
    return jax.nn.logsumexp(joint, 1).sum(), gaussian


def _kept_vectors(inputs: np.ndarray, mask: ArrayLike | None) -> np.ndarray:
    """[tokens, dimensions], in float64."""
    if inputs.ndim < 2 or not inputs.size or inputs.dtype.kind not in "biuf":
        raise InputError(f"inputs must be numbers [..., time, dimensions], not {inputs.dtype} {list(inputs.shape)}")
    if mask is not None and np.shape(mask) != inputs.shape[:-1]:
        raise InputError(f"mask has shape {np.shape(mask)}, but the inputs need {inputs.shape[:-1]}")
    vectors = inputs.reshape(-1, inputs.shape[-1]) if mask is None else inputs[np.asarray(mask, bool)]
    if not np.isfinite(vectors).all():
        raise InputError("inputs hold NaN or infinity at a token that is kept")
    return vectors.astype(float)
