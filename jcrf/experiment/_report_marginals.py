"""`Tagger.marginals` in NumPy, for the report: compiling the general function costs more than all the rest of it."""

from itertools import pairwise

import numpy as np

from jcrf.data._corpus import Corpus, positions
from jcrf.tagger import Tagger
from jcrf.tagger._model import Model

_SPREAD = 150
"""Scores that lie closer than this can be multiplied in float64, for several steps, with no underflow."""


def marginals(tagger: Tagger, corpus: Corpus) -> np.ndarray:
    """[tokens, labels], of sequences that are not empty."""
    model, (corpus, encoded) = tagger._model, tagger._encode(corpus)
    _, start, end = model.moves
    scores = model.emissions(encoded, corpus).astype(float)
    spread = np.ptp(scores, axis=1).max() + sum(map(np.ptp, model.arrays[2:5]))
    if encoded.steps is not None or (spread > _SPREAD and corpus.lengths.max() > 1):
        return tagger._marginals(corpus, encoded)
    scores[corpus.starts] += start
    scores[corpus.starts + corpus.lengths - 1] += end
    alive = np.bincount(corpus.lengths)[::-1].cumsum()[::-1][1:]
    firsts = corpus.starts[np.argsort(-corpus.lengths, kind="stable")]
    tokens = firsts[positions(alive)] + np.repeat(np.arange(len(alive)), alive)
    scores[tokens] = _forward_backward(model, np.exp(scores - scores.max(1, keepdims=True))[tokens], alive)
    return scores


def _forward_backward(model: Model, factors: np.ndarray, alive: np.ndarray) -> np.ndarray:
    """The rows go position by position, and in each the longest sequences come first."""
    moves = np.exp(model.moves[0].astype(float) - model.moves[0].max())
    table, kept, bounds = factors, np.zeros_like(factors), alive.cumsum()[:-1]
    steps = np.split(table, bounds)
    steps[0] /= steps[0].sum(1, keepdims=True)
    arriving = []
    for (previous, current), share in zip(pairwise(steps), np.split(kept, bounds)[1:], strict=True):
        arriving.append(np.maximum(previous[: len(current)] @ moves, np.finfo(float).tiny))
        if model.scheme == "iob1":
            share += previous[: len(current)] @ (moves * model.iob1[1]) / arriving[-1]
        current *= arriving[-1]
        current /= current.sum(1, keepdims=True)
    for (following, current), predicted in zip(pairwise(steps[::-1]), arriving[::-1], strict=True):
        current[: len(following)] *= (following / predicted) @ moves.T
    if model.scheme == "iob1":  # a label keeps its spelling only after one of its own type
        return table * kept + (table * (1 - kept)) @ np.eye(table.shape[1])[model.iob1[0]]
    return table
