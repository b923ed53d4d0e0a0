"""What a model says of a corpus. Every kind gives labels and their probabilities, and some offer more."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jcrf._caching import cached_property
from jcrf._errors import InputError
from jcrf._native.tagging import Chains, FoundEntities, Moves
from jcrf.data import Corpus
from jcrf.data._internal import SEQUENCES, positions, tokens_of
from jcrf.kinds._entities import entities_in, reading_of
from jcrf.kinds._model import Model
from jcrf.kinds._results import Candidate, Entity, Explanation


class Answers:
    """Each is worked out once, when it is first asked for. Made from `marginals` [tokens, states], a token gets its
    likeliest state, as far as the tag scheme allows; `chain_answers` makes those of a chain.
    """

    second: "Answers | None" = None
    """Those of a second layer of labels."""
    _offers: tuple[str, ...] = ()
    """Of `top_k`, `entities`, `explain` and `chain`."""

    def __init__(self, model: Model, corpus: Corpus, marginals: Any) -> None:
        self._model, self._corpus, self._of_states = model, corpus, np.asarray(marginals)
        if self._of_states.shape != (wanted := (corpus.num_tokens, len(model.states))):
            raise InputError(f"{model.kind} gave marginals of the shape {self._of_states.shape}, not {wanted}")
        if not ((self._table >= 0).all() and np.allclose(self._table.sum(1), 1, atol=0.01)):
            raise InputError(f"{model.kind} gave marginals that are not probabilities: each token's must sum to 1")

    def labels(self) -> list[Any]:
        """The predicted labels of each sequence."""
        return self._corpus.split(self._token_labels)

    def marginals(self) -> list[Any]:
        """For each token, the probability of each label."""
        return self._corpus.split(SEQUENCES.named(self._table, self._model.states.labels))

    def confidence(self) -> list[Any]:
        """For each token, the probability of its predicted label."""
        return self._corpus.split(self._token_confidence.tolist())

    def top_k(self, k: int = 3) -> list[list[Candidate]]:
        """The k most probable label sequences of each sequence, best first; fewer where fewer are valid."""
        raise self._lacks("top_k")

    def entities(self, scheme: str | None = None) -> list[list[Entity]]:
        """The entities in each sequence's labels, with their probabilities. With `runs`, each run of a label is one."""
        raise self._lacks("entities")

    def _likely(self, least: float, scheme: str | None = None) -> list[list[Entity]]:
        """Of two that overlap, the likelier stays. So too of two that touch, if labels could not tell them apart."""
        found = self._find_likely(least, scheme)
        return entities_in(self._corpus, found, reading_of(self._model, scheme).types)

    def _find_likely(self, least: float, scheme: str | None) -> FoundEntities:
        raise self._lacks("min_probability")

    def _by_best_path(self) -> "Answers":
        """Whatever threshold of probability these have."""
        return self

    def _explain(
        self, sequence: int, positions: Iterable[int], rival: str | None, path: np.ndarray | None = None
    ) -> Iterator[Explanation | None]:
        raise self._lacks("explain")

    def _chain(self) -> Any:
        raise self._lacks("chain")

    def _lacks(self, name: str) -> InputError:
        model = self._model
        what = f"of the kind {model.kind}" if model._structure is None else f"with the structure {model._structure}"
        return InputError(f"{name} does not apply to a model {what}")

    def _checked(self, path: np.ndarray) -> np.ndarray:
        """A decoder gives -1 all through a sequence that has no valid path."""
        if len(path) and path[path.argmin()] < 0:
            where = self._corpus.where(int(path.argmin()))
            scheme = self._model.states.scheme or "label"
            raise InputError(f"{where}: the model's labels spell no valid {scheme} sequence of this length")
        return path

    @cached_property
    def _states(self) -> np.ndarray:
        """Of the sequences that the tag scheme allows, the one with the most tokens expected to be right."""
        allowed = self._model.states.allowed
        if allowed is None:
            return self._of_states.argmax(1)
        moves = Moves(*(np.where(each, 0, -np.inf) for each in allowed))
        chains = Chains(self._corpus.lengths, self._of_states.astype(float), moves, None)
        return self._checked(chains.best_path())

    @cached_property
    def _table(self) -> np.ndarray:
        """The marginals [tokens, labels]. With no more to go on, neighbours count as independent."""
        table, later = self._of_states, np.flatnonzero(positions(self._corpus.lengths))
        return self._model.states._by_label(table, later, lambda _, pairs: table[later] * (table[later - 1] @ pairs))

    @cached_property
    def _firsts(self) -> np.ndarray:
        return self._corpus.starts[self._corpus.lengths > 0]

    @cached_property
    def _token_labels(self) -> list[str]:
        states = self._model.states
        return states._spell(self._states, self._firsts if states._spelling else 0)

    @cached_property
    def _token_confidence(self) -> np.ndarray:
        return self._table[np.arange(len(self._table)), self._model.states._label_ids(self._states, self._firsts)]

    def _of(self, sequences: np.ndarray) -> "Answers":
        """The same answers, of some of the sequences."""
        tokens = tokens_of(self._corpus.starts, self._corpus.lengths, sequences)
        return Answers(self._model, self._corpus.take(sequences), self._of_states[tokens])
