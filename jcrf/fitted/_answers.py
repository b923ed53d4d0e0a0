"""What a model says of a corpus. Every kind gives labels and their probabilities, and some offer more."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jcrf._caching import cached_property
from jcrf._errors import InputError
from jcrf._native.tagging import Chains, FoundEntities, Moves
from jcrf.data import Corpus
from jcrf.data._internal import SEQUENCES, positions, tokens_of
from jcrf.fitted._entities import entities_in, reading_of
from jcrf.fitted._model import Model
from jcrf.fitted._results import Candidate, Entity, Explanation


class Answers:
    """Each is worked out once, when it is first asked for. Made from `marginals` [tokens, states], a token gets its
    likeliest state, as far as the tag scheme allows; `chain_answers` makes those of a chain.
    """

    second: "Answers | None" = None
    """Those of a second layer of labels."""
    offers: tuple[str, ...] = ()
    """Of `top_k`, `entities`, `explain` and `chain`."""

    def __init__(self, model: Model, corpus: Corpus, marginals: Any) -> None:
        self.model, self.corpus, self._of_states = model, corpus, np.asarray(marginals)
        if self._of_states.shape != (wanted := (corpus.num_tokens, len(model.states))):
            raise InputError(f"{model.kind} gave marginals of the shape {self._of_states.shape}, not {wanted}")
        if not ((self.label_marginals >= 0).all() and np.allclose(self.label_marginals.sum(1), 1, atol=0.01)):
            raise InputError(f"{model.kind} gave marginals that are not probabilities: each token's must sum to 1")

    def labels(self) -> list[Any]:
        """The predicted labels of each sequence."""
        return self.corpus.split(self.token_labels)

    def marginals(self) -> list[Any]:
        """For each token, the probability of each label."""
        return self.corpus.split(SEQUENCES.named(self.label_marginals, self.model.states.labels))

    def confidence(self) -> list[Any]:
        """For each token, the probability of its predicted label."""
        return self.corpus.split(self.token_confidence.tolist())

    def top_k(self, k: int = 3) -> list[list[Candidate]]:
        """The k most probable label sequences of each sequence, best first; fewer where fewer are valid."""
        raise self.unsupported("top_k")

    def entities(self, scheme: str | None = None) -> list[list[Entity]]:
        """The entities in each sequence's labels, with their probabilities. With `runs`, each run of a label is one."""
        raise self.unsupported("entities")

    def likely_entities(self, least: float, scheme: str | None = None) -> list[list[Entity]]:
        """Of two that overlap, the likelier stays. So too of two that touch, if labels could not tell them apart."""
        found = self.find_likely(least, scheme)
        return entities_in(self.corpus, found, reading_of(self.model, scheme).types)

    def find_likely(self, least: float, scheme: str | None) -> FoundEntities:
        raise self.unsupported("min_probability")

    def by_best_path(self) -> "Answers":
        """Whatever threshold of probability these have."""
        return self

    def explain(
        self, sequence: int, positions: Iterable[int], rival: str | None, path: np.ndarray | None = None
    ) -> Iterator[Explanation | None]:
        raise self.unsupported("explain")

    def _chain(self) -> Any:
        raise self.unsupported("chain")

    def unsupported(self, name: str) -> InputError:
        model = self.model
        what = f"of the kind {model.kind}" if model.structure is None else f"with the structure {model.structure}"
        return InputError(f"{name} does not apply to a model {what}")

    def _checked(self, path: np.ndarray) -> np.ndarray:
        """A decoder gives -1 all through a sequence that has no valid path."""
        if len(path) and path[path.argmin()] < 0:
            where = self.corpus.where(int(path.argmin()))
            scheme = self.model.states.scheme or "label"
            raise InputError(f"{where}: the model's labels spell no valid {scheme} sequence of this length")
        return path

    @cached_property
    def _states(self) -> np.ndarray:
        """Of the sequences that the tag scheme allows, the one with the most tokens expected to be right."""
        allowed = self.model.states.allowed
        if allowed is None:
            return self._of_states.argmax(1)
        moves = Moves(*(np.where(each, 0, -np.inf) for each in allowed))
        chains = Chains(self.corpus.lengths, self._of_states.astype(float), moves, None)
        return self._checked(chains.best_path())

    @cached_property
    def label_marginals(self) -> np.ndarray:
        """The marginals [tokens, labels]. With no more to go on, neighbours count as independent."""
        table, later = self._of_states, np.flatnonzero(positions(self.corpus.lengths))
        return self.model.states.label_marginals(
            table, later, lambda _, pairs: table[later] * (table[later - 1] @ pairs)
        )

    @cached_property
    def _firsts(self) -> np.ndarray:
        return self.corpus.starts[self.corpus.lengths > 0]

    @cached_property
    def token_labels(self) -> list[str]:
        states = self.model.states
        return states._spell(self._states, self._firsts if states.spelling else 0)

    @cached_property
    def token_confidence(self) -> np.ndarray:
        return self.label_marginals[
            np.arange(len(self.label_marginals)), self.model.states.label_ids(self._states, self._firsts)
        ]

    def take(self, sequences: np.ndarray) -> "Answers":
        """The same answers, of some of the sequences."""
        tokens = tokens_of(self.corpus.starts, self.corpus.lengths, sequences)
        return Answers(self.model, self.corpus.take(sequences), self._of_states[tokens])
