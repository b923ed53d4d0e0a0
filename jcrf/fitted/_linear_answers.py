"""The answers of a log-linear model, which can say which attributes decided a label."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import fsum
from typing import TYPE_CHECKING

import numpy as np

from jcrf._caching import cached_property, cached_while_alive
from jcrf._native import tagging
from jcrf.data import Corpus
from jcrf.features._internal import Encoded, encode_flat
from jcrf.fitted._chain_answers import ChainAnswers, StepScores, constrained
from jcrf.fitted._log_linear import emissions_of, moves_of
from jcrf.fitted._model import Model
from jcrf.fitted._results import Contribution, Explanation
from jcrf.fitted._states import Bools, Floats, Ints, States

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class LinearAnswers(ChainAnswers):
    """All the answers of a log-linear model. The class serves as a kind's `answer`.

    Args:
        model: One whose parameters are the fields of `chain_crf.Params`.
        corpus: What to label.
        encoded: The corpus, where the caller has encoded it already.
    """

    def __init__(self, model: Model, corpus: Corpus, encoded: Encoded | None = None) -> None:
        self.model = model
        self.corpus = corpus
        self._given = encoded
        steps = None
        if model.vocabulary.transitions is not None:
            self._given = self._encoded
            steps = StepScores(self._given.steps, model.params["step_weights"])
        super().__init__(model, corpus, self._score_tokens(), moves_of(model), steps)

    def explain(
        self, sequence: int, positions: Iterable[int], rival: str | None, path: Ints | None = None
    ) -> Iterator[Explanation | None]:
        states = self.model.states
        first = int(self.corpus.starts[sequence])
        ours = self.path[first : first + self.corpus.lengths[sequence]] if path is None else path
        if not len(ours):
            return
        paths = tagging.Paths(self.valid_chains, sequence)
        labels = states.spell(ours)
        for t in positions:
            theirs = paths.best_through(t, _rival_steps(states, t, labels[t], rival))
            if theirs is None:
                yield None
                continue
            if path is not None:
                theirs = _changed_around(t, ours, theirs)
            parts = [part for part in _contributions(self.model, self._encoded, first, ours, theirs) if part.score]
            parts.sort(key=lambda part: -abs(part.score))
            rival_labels = _respelled(states, labels, ours, theirs)
            margin = fsum(part.score for part in parts)
            yield Explanation(t, labels[t], rival_labels[t], margin, parts, labels, rival_labels)

    def _score_tokens(self) -> Floats:
        return emissions_of(self.model, self.corpus, self._given)

    def _compile_moves(self) -> tagging.Moves:
        return _compiled_moves(self.model)

    @cached_property
    def _encoded(self) -> Encoded:
        return self._given or encode_flat(self.model.vocabulary, self.corpus, self.model.params["weights"].dtype)


@cached_while_alive
def _compiled_moves(model: Model) -> tagging.Moves:
    return tagging.Moves(*constrained(model, moves_of(model)))


def _rival_steps(states: States, position: int, label: str, rival: str | None) -> Bools:
    """[previous, state]: the steps into this position that spell the rival, or else any other label than ours."""
    every = np.arange(len(states))
    usual, special, pairs = states.spelling or (every, every, False)
    spelled = np.where(pairs, special, usual) if position else usual
    is_rival = spelled != states.labels.index(label)
    if rival is not None:
        is_rival &= spelled == states.labels.index(rival)
    return np.broadcast_to(is_rival, (len(states), len(states))).copy()


def _changed_around(position: int, ours: Ints, theirs: Ints) -> Ints:
    """Our path, with their states in the one run of differences that reaches the position."""
    same = np.flatnonzero(theirs == ours)
    begin = same[same < position].max(initial=-1) + 1
    end = same[same >= position].min(initial=len(ours))
    return np.concatenate([ours[:begin], theirs[begin:end], ours[end:]])


def _respelled(states: States, labels: list[str], ours: Ints, theirs: Ints) -> list[str]:
    """The labels of their path, from those of ours. A label may depend on the state before it."""
    differs = np.flatnonzero(theirs != ours)
    begin = max(differs[0] - 1, 0)
    end = differs[-1] + 2
    changed = labels.copy()
    changed[differs[0] : end] = states.spell(theirs[begin:end])[differs[0] - begin :]
    return changed


def _contributions(model: Model, encoded: Encoded, first: int, ours: Ints, theirs: Ints) -> Iterator[Contribution]:
    """Every term of score(ours) - score(theirs) that does not cancel, for the sequence that begins at `first`."""
    params = model.params
    names = model.states.names
    differs = ours != theirs
    for t in np.flatnonzero(differs).tolist():
        yield from _of_attributes(model, encoded, first, t, ours[t], theirs[t])
        for kind, applies in (("bias", True), ("start", t == 0), ("end", t == len(ours) - 1)):
            if applies:
                score = float(params[kind][ours[t]]) - float(params[kind][theirs[t]])
                yield Contribution(t, kind, f"{names[ours[t]]}, not {names[theirs[t]]}", score)

    for t in (np.flatnonzero(differs[1:] | differs[:-1]) + 1).tolist():
        our_step = tuple(ours[t - 1 : t + 1])
        their_step = tuple(theirs[t - 1 : t + 1])
        step = ", not ".join(f"{names[before]} -> {names[after]}" for before, after in (our_step, their_step))
        score = float(params["transitions"][our_step]) - float(params["transitions"][their_step])
        yield Contribution(t, "transition", step, score)
        if encoded.steps is not None and model.vocabulary.transitions is not None:
            ids, values = _row(encoded.steps, first + t)
            tables = params["step_weights"]
            scores = values * (tables[ids, *our_step].astype(float) - tables[ids, *their_step])
            for name, score in zip(model.vocabulary.transitions.names(ids), scores.tolist(), strict=True):
                yield Contribution(t, "transition", f"{step}, with {name}", score)


def _of_attributes(
    model: Model, encoded: Encoded, first: int, t: int, ours: int, theirs: int
) -> Iterator[Contribution]:
    """What the attributes of token `first + t` say for our state against theirs."""
    weights = model.params["weights"]
    ids, values = _row(encoded.matrix, first + t)
    if encoded.vectors is not None:
        ids = np.concatenate([np.arange(encoded.vectors.shape[1]), ids])
        values = np.concatenate([encoded.vectors[first + t], values])
    scores = values * (weights[ids, ours].astype(float) - weights[ids, theirs])
    for name, score in zip(model.vocabulary.names(ids), scores.tolist(), strict=True):
        yield Contribution(t, "attribute", name, score)
    if encoded.gaps is not None and encoded.gaps[first + t].any():
        summed_out = encoded.gaps[first + t] @ encoded.gap_weights(weights)
        yield Contribution(t, "bias", "missing numbers", float(summed_out[ours] - summed_out[theirs]))


def _row(matrix: csr_array, token: int) -> tuple[Ints, Floats]:
    """A token's distinct attributes, and their values."""
    entries = slice(*matrix.indptr[token : token + 2])
    ids, inverse = np.unique(matrix.indices[entries], return_inverse=True)
    return ids, np.bincount(inverse, matrix.data[entries], len(ids)).astype(float)
