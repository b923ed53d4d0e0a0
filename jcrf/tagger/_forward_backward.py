"""`chain.marginals` for sequences laid end to end, in NumPy, so that there is nothing to import or compile."""

from itertools import pairwise

import numpy as np

from jcrf.tagger._model import Model
from jcrf.tagger._viterbi import by_position

_SPREAD, _LEAST = 150, 1e-200
"""A step shrinks a probability by at most e^-spread, so none can underflow without first being seen below the least."""


def marginals(model: Model, emissions: np.ndarray, lengths: np.ndarray) -> np.ndarray | None:
    """[tokens, labels], as the user's scheme spells them; or None if that needs the log domain, or has no answer."""
    if not len(emissions):
        return emissions
    (_, start, end), scores, sizes = model.moves, emissions.astype(float), lengths[lengths > 0]
    if sizes.max() > 1 and np.ptp(scores, axis=1).max() + sum(map(np.ptp, model.arrays[2:5])) > _SPREAD:
        return None
    firsts = sizes.cumsum() - sizes
    scores[firsts] += start
    scores[firsts + sizes - 1] += end
    longest_first = np.argsort(-sizes, kind="stable")
    tokens, alive = by_position(firsts[longest_first], sizes[longest_first])
    with np.errstate(invalid="ignore"):
        table = _smooth(model, np.exp(scores - scores.max(1, keepdims=True))[tokens], alive)
    if table is None:
        return None
    scores[tokens] = table
    return scores


def _smooth(model: Model, table: np.ndarray, alive: np.ndarray) -> np.ndarray | None:
    """The table goes from emission factors, to p(label | the tokens so far), to p(label | all the tokens)."""
    moves = np.exp(model.moves[0].astype(float) - model.moves[0].max())
    steps, unchanged, arriving = np.split(table, alive.cumsum()[:-1]), [np.zeros_like(table[: alive[0]])], []
    steps[0] /= steps[0].sum(1, keepdims=True)
    for previous, current in pairwise(steps):
        reached = previous[: len(current)] @ moves
        arriving.append(np.where(reached > 0, reached, 1))
        if model.scheme == "iob1":  # a label keeps its spelling only after one of its own type
            unchanged.append(previous[: len(current)] @ (moves * model.iob1[1]) / arriving[-1])
        current *= reached
        current /= current.sum(1, keepdims=True)
    if np.isnan(table).any() or (arriving and table.min(where=table > 0, initial=1) < _LEAST):
        return None
    for (following, current), reached in zip(pairwise(steps[::-1]), arriving[::-1], strict=True):
        current[: len(following)] *= (following / reached) @ moves.T
    return as_iob1(model, table, table * np.vstack(unchanged)) if model.scheme == "iob1" else table


def as_iob1(model: Model, table: np.ndarray, unchanged: np.ndarray) -> np.ndarray:
    """BIO marginals as IOB1's, given the part of each that follows a label of its own type."""
    return unchanged + np.maximum(table - unchanged, 0) @ np.eye(table.shape[1])[model.iob1[0]]
