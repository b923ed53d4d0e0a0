"""What a model says of a corpus. Every kind gives labels and their probabilities, and some offer more."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from jcrf._caching import cached_property
from jcrf._errors import InputError
from jcrf._native.tagging import Chains, FoundEntities, Moves
from jcrf.data import Corpus
from jcrf.data._internal import SEQUENCES, positions, tokens_of
from jcrf.fitted._entities import entities_in, reading_of
from jcrf.fitted._model import Model
from jcrf.fitted._results import Candidate, Entity, Explanation
from jcrf.fitted._states import Bools, Floats, Ints
from jcrf.schemes import Span

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from jcrf.chain import Chain

_OPTIONAL = ("entities", "top_k", "explain", "chain")


class Answers:
    """A model's answers on a corpus. Each is worked out once, when it is first asked for.

    Made from marginals alone, they give each token its likeliest state, as far as the tag scheme allows.
    `chain_answers` makes those of a chain. A subclass offers `entities`, `top_k`, `explain` or `chain` by defining it.

    Args:
        model: The model that `answer` was given.
        corpus: The corpus that `answer` was given.
        marginals: [tokens, states].
    """

    second: Answers | None = None
    """Those of a second layer of labels."""

    def __init__(self, model: Model, corpus: Corpus, marginals: ArrayLike) -> None:
        self.model = model
        self.corpus = corpus
        self._state_marginals: Floats = np.asarray(marginals)
        wanted = corpus.num_tokens, len(model.states)
        if self._state_marginals.shape != wanted:
            raise InputError(f"{model.kind} gave marginals of the shape {self._state_marginals.shape}, not {wanted}")
        if not ((self.label_marginals >= 0).all() and np.allclose(self.label_marginals.sum(1), 1, atol=0.01)):
            raise InputError(f"{model.kind} gave marginals that are not probabilities: each token's must sum to 1")

    # For each sequence

    def labels(self) -> list[list[str]]:
        """The predicted labels of each sequence."""
        return self.corpus.split(self.token_labels)

    def marginals(self) -> list[list[dict[str, float]]]:
        """For each token, the probability of each label."""
        return self.corpus.split(SEQUENCES.named(self.label_marginals, self.model.states.labels))

    def confidence(self) -> list[list[float]]:
        """For each token, the probability of its predicted label."""
        return self.corpus.split(self.token_confidence.tolist())

    @cached_property
    def inner_spans(self) -> list[list[Span]] | None:
        """For each sequence, the predicted entities that lie inside another, so that the labels leave them out."""
        return None

    @cached_property
    def predicted(self) -> Corpus:
        """The corpus, with the predicted labels and inner spans in place of its own."""
        return replace(self.corpus, token_labels=self.token_labels, inner_spans=self.inner_spans)

    # What only some kinds offer

    @property
    def offers(self) -> frozenset[str]:
        """Which of `entities`, `top_k`, `explain` and `chain` these answers define."""
        return frozenset(name for name in _OPTIONAL if getattr(type(self), name) is not getattr(Answers, name))

    def unsupported(self, name: str) -> InputError:
        """The error for asking for something that these answers do not offer."""
        model = self.model
        what = f"of the kind {model.kind}" if model.structure is None else f"with the structure {model.structure}"
        return InputError(f"{name} does not apply to a model {what}")

    def entities(self, scheme: str | None = None) -> list[list[Entity]]:
        """The entities in each sequence's labels, with their probabilities. With `runs`, each run of a label is one."""
        raise self.unsupported("entities")

    def likely_entities(self, min_probability: float, scheme: str | None = None) -> list[list[Entity]]:
        """Each sequence's entities that are at least so likely.

        Of two that overlap, the likelier stays. So too of two that touch, if labels could not tell them apart.
        """
        found = self.find_likely(min_probability, scheme)
        return entities_in(self.corpus, found, reading_of(self.model, scheme).types)

    def find_likely(self, min_probability: float, scheme: str | None) -> FoundEntities:
        """As `likely_entities`, in the decoders' compact form. Answers that define `entities` define this too."""
        raise self.unsupported("min_probability")

    def top_k(self, k: int = 3) -> list[list[Candidate]]:
        """The k most probable label sequences of each sequence, best first; fewer where fewer are valid."""
        raise self.unsupported("top_k")

    def explain(
        self, sequence: int, positions: Iterable[int], rival: str | None, path: Ints | None = None
    ) -> Iterator[Explanation | None]:
        """For each position, the prediction against the best path that has another label there.

        Args:
            sequence: Its index in the corpus.
            positions: Those of the tokens to explain.
            rival: The other label. By default it is the runner-up.
            path: The states to explain, where they are not the predicted ones.

        Returns:
            An explanation for each position, or None where no valid path has a rival there.
        """
        raise self.unsupported("explain")

    def chain(self) -> Chain:
        """The constrained chain [sequences, time] from which the other answers come."""
        raise self.unsupported("chain")

    # For all the tokens, end to end

    @cached_property
    def path(self) -> Ints:
        """The predicted states: of those that the tag scheme allows, with the most tokens expected to be right."""
        allowed = self.model.states.allowed
        if allowed is None:
            return np.argmax(self._state_marginals, axis=1)
        moves = Moves(*(np.where(each, 0, -np.inf) for each in allowed))
        chains = Chains(self.corpus.lengths, self._state_marginals.astype(float), moves, None)
        return self._checked(chains.best_path())

    @cached_property
    def label_marginals(self) -> Floats:
        """[tokens, labels]. Where a label depends on the state before, neighbours count as independent."""
        marginals = self._state_marginals
        later = np.flatnonzero(positions(self.corpus.lengths))

        def entered(pairs: Bools) -> Floats:
            return marginals[later] * (marginals[later - 1] @ pairs)

        return self.model.states.label_marginals(marginals, later, entered)

    @cached_property
    def token_labels(self) -> list[str]:
        """The predicted labels."""
        states = self.model.states
        return states.spell(self.path, self._firsts if states.spelling else 0)

    @cached_property
    def token_confidence(self) -> Floats:
        """The probability of each predicted label."""
        ids = self.model.states.label_ids(self.path, self._firsts)
        return self.label_marginals[np.arange(len(ids)), ids]

    # Other views

    def by_best_path(self) -> Answers:
        """The same answers without any threshold on the probability of entities."""
        return self

    def take(self, sequences: Ints) -> Answers:
        """The same answers, of some of the sequences."""
        tokens = tokens_of(self.corpus.starts, self.corpus.lengths, sequences)
        return Answers(self.model, self.corpus.take(sequences), self._state_marginals[tokens])

    @cached_property
    def _firsts(self) -> Ints:
        firsts: Ints = self.corpus.starts[self.corpus.lengths > 0]
        return firsts

    def _checked(self, path: Ints) -> Ints:
        """A decoder gives -1 all through a sequence that has no valid path."""
        if len(path) and path[path.argmin()] < 0:
            where = self.corpus.where(int(path.argmin()))
            scheme = self.model.states.scheme or "label"
            raise InputError(f"{where}: the model's labels spell no valid {scheme} sequence of this length")
        return path
