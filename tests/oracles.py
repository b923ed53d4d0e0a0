"""Slow, plain answers in NumPy's float64, to check the fast ones against."""

import itertools
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import logsumexp

_CHAIN_RANKS = {"emissions": 2, "transitions": 2, "start": 1, "end": 1, "mask": 1, "step_transitions": 3}


class Paths(NamedTuple):
    """Every path of one sequence, with -1 at its deleted positions, and each path's score."""

    labels: np.ndarray
    scores: np.ndarray
    num_labels: int

    @property
    def log_z(self):
        return logsumexp(self.scores)

    @property
    def log_probs(self):
        if self.log_z == -np.inf:
            return self.scores
        centered = self.scores - self.scores.max()
        return centered - logsumexp(centered)

    @property
    def probs(self):
        return np.exp(self.log_probs)

    @property
    def one_hot(self):
        """[path, T, K]"""
        return (self.labels[..., None] == np.arange(self.num_labels)).astype(float)

    @property
    def pairs(self):
        """[path, T-1, K, K]: entry t marks the previous kept label and the label at t+1."""
        pairs = np.zeros((len(self.labels), max(self.labels.shape[1] - 1, 0), self.num_labels, self.num_labels))
        for before, t in itertools.pairwise(np.flatnonzero(self.labels[0] >= 0)):
            pairs[np.arange(len(pairs)), t - 1, self.labels[:, before], self.labels[:, t]] = 1
        return pairs

    def expect(self, values):
        return np.tensordot(self.probs, values, 1)

    def matching(self, labels):
        """Which paths agree with the labels, where a negative one agrees with all."""
        return ((self.labels == labels) | (self.labels < 0) | (np.asarray(labels) < 0)).all(1)

    def log_prob(self, labels):
        return logsumexp(self.log_probs[self.matching(labels)])


def enumerate_paths(chain, index=(), batch=()):
    """The paths of an unbatched `Chain`, or of the sequence at `index` once it is broadcast to `batch`."""
    field = {}
    for name, rank in _CHAIN_RANKS.items():
        if getattr(chain, name) is not None:
            array = np.asarray(getattr(chain, name), float)
            field[name] = np.broadcast_to(array, (*batch, *array.shape[array.ndim - rank :]))[index]
    length, k = field["emissions"].shape
    kept = np.flatnonzero(field.get("mask", np.ones(length)))
    labels = np.full((k ** len(kept), length), -1)
    labels[:, kept] = list(itertools.product(range(k), repeat=len(kept)))
    scores = np.zeros(len(labels))
    for t in kept:
        scores += field["emissions"][t, labels[:, t]]
    for before, t in itertools.pairwise(kept):
        moves = field["transitions"] + (field["step_transitions"][t - 1] if "step_transitions" in field else 0)
        scores += moves[labels[:, before], labels[:, t]]
    if len(kept):
        scores += field.get("start", np.zeros(k))[labels[:, kept[0]]]
        scores += field.get("end", np.zeros(k))[labels[:, kept[-1]]]
    return Paths(labels, scores, k)


def random_like(tree, seed=0):
    """Standard normal arrays in the shapes of the tree's: a direction to differentiate along."""
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda x: rng.normal(size=np.shape(x)), tree)


def directional_derivative(function, point, direction, step=1e-5):
    """The central difference of a function of a pytree. It needs float64."""
    above, below = (function(jax.tree.map(lambda x, d, h=h: x + h * d, point, direction)) for h in (step, -step))
    with np.errstate(invalid="ignore"):
        return jax.tree.map(lambda a, b: (np.asarray(a) - np.asarray(b)) / (2 * step), above, below)


def inner(left, right):
    """The inner product of two pytrees, such as a gradient and a direction."""
    return sum(np.vdot(a, b) for a, b in zip(jax.tree.leaves(left), jax.tree.leaves(right), strict=True))
