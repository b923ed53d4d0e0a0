"""The answers of a semi-Markov CRF. They need no JAX.

The decoder has two labels for each type, for its segments of one token and of several, as their transitions differ.
"""

import numpy as np

from jcrf._caching import cached_property
from jcrf._errors import InputError
from jcrf._native.tagging import FoundEntities, SemiChains, Spelling
from jcrf.data import Corpus
from jcrf.data._internal import positions
from jcrf.features._internal import encode_segments
from jcrf.fitted._answers import Answers
from jcrf.fitted._chain_answers import with_boundaries
from jcrf.fitted._entities import entities_in, reading_of
from jcrf.fitted._log_linear import emissions_of, moves_of
from jcrf.fitted._model import Model
from jcrf.fitted._results import Entity
from jcrf.fitted._roles import BEGIN, CLOSING, END, INSIDE, NUM_ROLES, OPENING, SINGLE, allowed_roles
from jcrf.fitted._states import Bools, Floats, Ints


def semi_chains(model: Model, corpus: Corpus) -> SemiChains:
    """From the scores of tokens in their roles to those of segments."""
    params = model.params
    written = np.array(params["written"])
    k = len(written) // NUM_ROLES
    longest = int(min(model.keys["max_length"], corpus.lengths.max(initial=1)))
    allowed = allowed_roles(model, written)
    moves, start, end = (np.where(*pair, -np.inf) for pair in zip(allowed, moves_of(model), strict=True))
    moves = moves.reshape(NUM_ROLES, k, NUM_ROLES, k)
    transitions = moves[CLOSING][:, :, OPENING].reshape(2 * k, 2 * k)

    # The tokens inside a segment score a difference of running sums, of which each end takes its own term.
    emissions = emissions_of(model, corpus)
    inside = emissions.reshape(-1, NUM_ROLES, k)[:, INSIDE]
    through = inside.cumsum(0, float)
    emissions = with_boundaries(emissions, corpus, start, end).reshape(-1, NUM_ROLES, k)
    opening = np.hstack([emissions[:, SINGLE], emissions[:, BEGIN] - through])
    closing = np.hstack([np.zeros_like(through), through - inside + emissions[:, END]])

    # The steps inside a segment depend only on its length.
    within = np.diagonal(moves, axis1=1, axis2=3)
    before_last = np.where(np.arange(longest) == 0, BEGIN, INSIDE)
    reached = np.vstack([np.zeros(k), within[before_last, INSIDE].cumsum(0)[:-1]])
    durations = np.full((longest, 2 * k), -np.inf)
    durations[0, :k] = 0
    durations[1:, k:] = (reached + within[before_last, END])[:-1]

    attributes = np.zeros((0, longest, 1), np.int32)
    if corpus.num_tokens:
        known = np.frombuffer(bytes.fromhex(params["attributes"]), "<u8")
        attributes = encode_segments(model.vocabulary, corpus, known, longest)
    return SemiChains(corpus.lengths, transitions, opening, closing, durations, attributes, params["step_weights"])


class SegmentAnswers(Answers):
    """The best segmentation, the marginals of its labels, and entities with exact probabilities."""

    def __init__(self, model: Model, corpus: Corpus) -> None:
        self.model = model
        self.corpus = corpus
        self._chains = semi_chains(model, corpus)
        self._written = np.reshape(model.params["written"], (NUM_ROLES, -1))
        # The states of the first and the last token, for each of the decoder's labels.
        self._opening = self._written[OPENING].ravel()
        self._closing = self._written[CLOSING].ravel()

    def entities(self, scheme: str | None = None) -> list[list[Entity]]:
        found = self._valid_chains.best_entities(self.spelling(scheme))
        return entities_in(self.corpus, found, reading_of(self.model, scheme).types)

    def find_likely(self, min_probability: float, scheme: str | None) -> FoundEntities:
        return self._valid_chains.likely_entities(min_probability, self.spelling(scheme))

    def spelling(self, scheme: str | None) -> Spelling:
        """For the decoder's labels, each of which is a whole entity."""
        if self.model.tags(scheme) != self.model.tags():
            raise InputError(f"the entities of a semi_markov_crf are its segments, and cannot be read as {scheme}")
        reading = reading_of(self.model, scheme)
        joins = np.zeros((len(self._opening), len(self._opening)), bool)
        return Spelling(reading.type_of[self._opening].tolist(), joins, reading.merges)

    @cached_property
    def path(self) -> Ints:
        labels, places = self._chains.best_segments()
        self._checked(labels)
        k = self._written.shape[1]
        roles = np.select([labels < k, places == 0, np.roll(places, -1) == 0], [SINGLE, BEGIN, END], INSIDE)
        return self._written[roles, labels % k]

    @property
    def _valid_chains(self) -> SemiChains:
        """Decoding refuses a sequence that has no segmentation, and so no probabilities."""
        _ = self.path
        return self._chains

    @cached_property
    def label_marginals(self) -> Floats:
        begins, ends = self._valid_chains.boundaries()
        single, begin = np.hsplit(begins, 2)
        _, end = np.hsplit(ends, 2)
        inside = np.maximum((begin - end).cumsum(0) - begin, 0)
        one_hot = np.eye(len(self.model.states))
        of_states = np.hstack([single, begin, inside, end]) @ one_hot[self._written.ravel()]

        later = np.flatnonzero(positions(self.corpus.lengths))

        def entered(pairs: Bools) -> Floats:
            of_segments = self._chains.entered(pairs[np.ix_(self._closing, self._opening)])
            return np.matmul(of_segments[later], one_hot[self._opening])

        return self.model.states.label_marginals(of_states, later, entered)

    def take(self, sequences: Ints) -> Answers:
        return SegmentAnswers(self.model, self.corpus.take(sequences))
