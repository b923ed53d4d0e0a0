"""The best path. It needs no sweep back, and keeps the scores' own precision, so it is several times quicker."""

from itertools import pairwise

import numpy as np

from jcrf._kernels.decoding._sweeps import SCORES_AT_ONCE, Chains, by_position
from jcrf.data._internal import positions

_PERIOD = 32
"""The steps after which scores are recentred, so that a long sequence's keep their precision."""
_BUFFER = 256
"""NumPy copies rows that are shorter than its buffer before it broadcasts them, which takes longer than the sum."""


def best_path(chains: Chains) -> np.ndarray:
    """The state of each token, or -1 all through a sequence that has no valid path. Ties go to the lowest state."""
    lengths = chains.lengths
    if len(lengths) == 1 and lengths[0] and chains.step_transitions is None:
        return _alone(chains.emissions, chains.transitions)
    states, firsts = np.empty(len(chains.emissions), np.intp), lengths.cumsum() - lengths
    longest_first = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    size = max(2 * SCORES_AT_ONCE // chains.transitions.size, 1)
    with np.errstate():  # which puts the buffer's size back
        np.setbufsize(_BUFFER)
        for begin in range(0, len(longest_first), size):
            chosen = longest_first[begin : begin + size]
            tokens, alive = by_position(firsts[chosen], lengths[chosen])
            states[tokens] = _together(chains, tokens, alive)
    return states


def _together(chains: Chains, tokens: np.ndarray, alive: np.ndarray) -> np.ndarray:
    """`scores` is [states, tokens], position by position. It becomes the score of the best prefix to each state."""
    scores, bounds = chains.emissions.take(tokens, 0).T.copy(), list(pairwise([0, *alive.cumsum().tolist()]))
    best = [scores[:, begin:stop] for begin, stop in bounds]
    for t, ((previous, current), (begin, stop)) in enumerate(zip(pairwise(best), bounds[1:], strict=True)):
        current += (previous[:, None, : stop - begin] + chains.into(tokens[begin:stop]).transpose(1, 2, 0)).max(0)
        if t % _PERIOD == _PERIOD - 1:
            _recentre(current)
    states, following = np.empty(len(tokens), np.intp), np.empty(0, np.intp)
    for current, (begin, stop) in zip(best[::-1], bounds[::-1], strict=True):
        moves = chains.into(tokens[stop : stop + len(following)])
        taken = moves[0].take(following, 1) if len(moves) == 1 else moves[np.arange(len(moves)), :, following].T
        current[:, : len(following)] += taken
        states[begin:stop] = following = current.argmax(0)
    sequence = positions(alive)
    stuck = np.bincount(sequence, scores[states, np.arange(len(states))] == -np.inf)
    return np.where(stuck[sequence], -1, states)


def _alone(emissions: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """The same for one sequence, in as few NumPy calls as can be."""
    arriving = transitions.T.astype(np.promote_types(emissions.dtype, transitions.dtype), "C")
    scores, firsts = np.empty_like(arriving), np.arange(0, arriving.size, len(arriving))
    flat, best, pointers = scores.ravel(), emissions[0], []
    for t, row in enumerate(emissions[1:]):
        scores[...] = best  # and then a sum of equal shapes: quicker than one that broadcasts
        scores += arriving
        pointers.append(previous := scores.argmax(1))
        best = row + flat[previous + firsts]
        if t % _PERIOD == _PERIOD - 1:
            _recentre(best)
    states = [state := int(best.argmax())] + [state := previous.item(state) for previous in reversed(pointers)]
    return np.array(states[::-1], np.intp) if best[states[0]] > -np.inf else np.full(len(emissions), -1)


def _recentre(best: np.ndarray) -> None:
    top = best.max(0)
    best -= np.where(top == -np.inf, 0, top)
