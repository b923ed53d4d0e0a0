"""The answers of a semi-Markov CRF. They need no JAX.

The decoder has two labels for each type, for its segments of one token and of several, as their transitions differ.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from jcrf._errors import InputError
from jcrf._kernels.decoding import Runs, SegmentSums, SemiChains, best_segments
from jcrf.data import Corpus
from jcrf.data._internal import positions
from jcrf.features._internal import encode_segments
from jcrf.kinds._answers import Answers
from jcrf.kinds._chain_answers import ChainAnswers, with_boundaries
from jcrf.kinds._log_linear import emissions_of, moves_of
from jcrf.kinds._model import Model
from jcrf.kinds._roles import BEGIN, CLOSING, END, INSIDE, NUM_ROLES, OPENING, SINGLE, allowed_roles


def semi_chains(model: Model, corpus: Corpus) -> SemiChains:
    params, written = model.params, np.array(model.params["written"])
    k, longest = len(written) // NUM_ROLES, int(min(model.keys["max_length"], corpus.lengths.max(initial=1)))
    moves, start, end = (
        np.where(*pair, -np.inf) for pair in zip(allowed_roles(model, written), moves_of(model), strict=True)
    )
    emissions, moves = emissions_of(model, corpus), moves.reshape(NUM_ROLES, k, NUM_ROLES, k)
    inside = emissions.reshape(-1, NUM_ROLES, k)[:, INSIDE].cumsum(0, float)
    emissions = with_boundaries(emissions, corpus, start, end).reshape(-1, NUM_ROLES, k)
    known = np.frombuffer(bytes.fromhex(params["attributes"]), "<u8")
    ids = encode_segments(model.vocabulary, corpus, known, longest) if corpus.num_tokens else np.zeros((0, 1, 1), int)
    weights, within = np.pad(params["step_weights"], ((0, 1), (0, 0))), np.diagonal(moves, axis1=1, axis2=3)
    before = np.where(np.arange(longest) == 0, BEGIN, INSIDE)
    reached = np.vstack([np.zeros(k), within[before, INSIDE].cumsum(0)[:-1]])
    durations = np.vstack([np.full(k, -np.inf), reached + within[before, END]])

    def scores(begins: np.ndarray, lasts: np.ndarray) -> np.ndarray:
        extra = lasts - begins
        whole = weights[ids[lasts, extra]].sum(-2)
        single = np.where(extra[..., None] == 0, emissions[begins, SINGLE], -np.inf)
        several = emissions[begins, BEGIN] + (inside[lasts - 1] - inside[begins]) + emissions[lasts, END]
        return np.concatenate([single + whole, several + durations[extra] + whole], -1)

    return SemiChains(corpus.lengths, longest, moves[CLOSING][:, :, OPENING].reshape(2 * k, 2 * k), scores)


class _Sums(SegmentSums):
    """By the model's states, as `ChainAnswers` asks for them."""

    def __init__(self, chains: SemiChains, written: np.ndarray, num_states: int) -> None:
        super().__init__(chains)
        self._opening, self._closing = written[OPENING].ravel(), written[CLOSING].ravel()
        self._one_hot, self._written = np.eye(num_states), written

    def marginals(self) -> np.ndarray:
        (single, begin), (_, end) = (np.hsplit(each, 2) for each in self.of_ends())
        inside = np.maximum((begin - end).cumsum(0) - begin, 0)
        return np.hstack([single, begin, inside, end]) @ self._one_hot[self._written.ravel()]

    def entered(self, tokens: np.ndarray, only: np.ndarray) -> np.ndarray:
        return self.of_steps(tokens, only[self._closing][:, self._opening]) @ self._one_hot[self._opening]

    def of_runs(self, begins: np.ndarray, ends: np.ndarray, opening: np.ndarray, joins: np.ndarray) -> np.ndarray:
        return np.minimum((self.of_segments(begins, ends - 1) * opening[:, self._opening]).sum(1), 1)

    def likely_runs(self, types: np.ndarray, joins: np.ndarray, least: float) -> Iterator[Runs]:
        depth = positions(self._chains.lengths)
        for extra in range(self._chains.longest):
            lasts = np.flatnonzero(depth >= extra)
            table = np.minimum(self.of_segments(lasts - extra, lasts) @ types[:, self._opening].T, 1)
            rows, kinds = np.nonzero(table >= least)
            yield lasts[rows] - extra, lasts[rows] + 1, kinds, table[rows, kinds]


class SegmentAnswers(ChainAnswers):
    _offers = ("entities",)

    def __init__(self, model: Model, corpus: Corpus) -> None:
        self._model, self._corpus, self._semi_chains = model, corpus, semi_chains(model, corpus)
        self._written = np.reshape(model.params["written"], (NUM_ROLES, -1))

    def _reading(self, scheme: str | None) -> Any:
        if self._model._tags(scheme) != self._model._tags():
            raise InputError(f"the entities of a semi_markov_crf are its segments, and cannot be read as {scheme}")
        return super()._reading(None)

    @cached_property
    def _states(self) -> np.ndarray:
        (labels, first), k = best_segments(self._semi_chains), self._written.shape[1]
        self._check(labels < 0)
        roles = np.select([labels < k, first, np.roll(first, -1)], [SINGLE, BEGIN, END], INSIDE)
        return self._written[roles, labels % k]

    @cached_property
    def _sums(self) -> Any:
        self._check((sums := _Sums(self._semi_chains, self._written, len(self._model.states))).log_z == -np.inf)
        return sums

    def _of(self, sequences: np.ndarray) -> Answers:
        return SegmentAnswers(self._model, self._corpus.take(sequences))
