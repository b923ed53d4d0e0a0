"""Entities by their probability, in place of the best path's."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from jcrf import schemes
from jcrf._errors import InputError
from jcrf.kinds._answers import Answers
from jcrf.kinds._model import Model
from jcrf.kinds._results import Candidate, Entity, Explanation
from jcrf.kinds._second_order import PairStates
from jcrf.kinds._states import States
from jcrf.schemes._internal import parse_label, with_prefix

LEAST_PROBABILITY = 0.001
"""Up to 1 / min_probability entities may hold one token, and each is work."""


def check_probability(value: Any, name: str) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not LEAST_PROBABILITY <= float(value) <= 1:
        raise InputError(f"{name} must be a number from {LEAST_PROBABILITY} to 1, not {value!r}")


class LikelyAnswers(Answers):
    """The labels spell the entities that are at least so likely. Marginals and the k best are the chain's own."""

    def __init__(self, whole: Answers, min_probability: float) -> None:
        check_probability(min_probability, "min_probability")
        self._best_path, self._least = whole._by_best_path(), min_probability
        self._model, self._corpus, self._offers, self.second = whole._model, whole._corpus, whole._offers, whole.second

    def entities(self, scheme: str | None = None) -> list[list[Entity]]:
        return self._entities if scheme is None else self._best_path._likely(self._least, scheme)

    def top_k(self, k: int = 3) -> list[list[Candidate]]:
        return self._best_path.top_k(k)

    def _explain(
        self, sequence: int, positions: Iterable[int], rival: str | None, path: np.ndarray | None = None
    ) -> Iterator[Explanation | None]:
        """Of these labels, which may be less likely than their rivals."""
        if path is None:
            first = self._corpus.starts[sequence]
            path = _path_of(self._token_labels[first : first + self._corpus.lengths[sequence]], self._model.states)
        return self._best_path._explain(sequence, positions, rival, path)

    def _chain(self) -> Any:
        return self._best_path._chain()

    def _by_best_path(self) -> Answers:
        return self._best_path

    def _of(self, sequences: np.ndarray) -> Answers:
        return LikelyAnswers(self._best_path._of(sequences), self._least)

    @cached_property
    def _entities(self) -> list[list[Entity]]:
        return self._best_path._likely(self._least)

    @cached_property
    def _table(self) -> np.ndarray:
        return self._best_path._table

    @cached_property
    def _token_labels(self) -> list[str]:
        model, labels = self._model, list[str]()
        own = {parse_label(label): label for label in model.states.labels}
        scheme, is_runs = _scheme_of(model), model._scheme == "runs"
        fills_gaps = is_segmenter(model) and not model._leaves_gaps
        for entities, best in zip(self._entities, self._best_path.labels(), strict=True):
            if fills_gaps:
                tags = schemes.convert(best, "bio")
            else:
                tags = ["O" if is_runs or parse_label(label)[0] else label for label in best]
            for entity in entities:
                begin, end = entity.tokens
                prefixes = [""] * (end - begin) if is_runs else ["B-", *["I-"] * (end - begin - 1)]
                tags[begin:end] = [prefix + entity.type for prefix in prefixes]
                if fills_gaps and end < len(tags):
                    tags[end] = with_prefix(tags[end], "B")
            tags = tags if is_runs else schemes.convert(tags, scheme)
            labels += [tag if tag in model.states.labels else own.get(parse_label(tag), tag) for tag in tags]
        return labels

    @cached_property
    def _token_confidence(self) -> np.ndarray:
        """A model with no label `O` gives it the probability 0."""
        index = {label: i for i, label in enumerate(self._model.states.labels)}
        ids = np.array([index.get(label, -1) for label in self._token_labels], int)
        return np.where(ids < 0, 0, self._table[np.arange(len(ids)), ids])


def is_segmenter(model: Model) -> bool:
    """Whether every token is in an entity of no type, as with B M E S. Between the likely ones, the best path cuts."""
    roles_and_types = map(parse_label, model.states.labels)
    return model._scheme is None and all(role not in ("O", "") and not kind for role, kind in roles_and_types)


def _path_of(labels: list[str], states: States) -> np.ndarray | None:
    """The states that spell these labels. None if the model has no such path, as where it lacks the label O."""
    first_order = states._origin[0]
    index = {name: i for i, name in enumerate(first_order.names)}
    names = schemes.convert(labels, states._learnt_as.lower()) if states._learnt_as else labels
    path = np.array([index.get(name, -1) for name in names], int)
    if (path < 0).any():
        return None
    return states.path_of(path) if isinstance(states, PairStates) else path


def _scheme_of(model: Model) -> str:
    """Where decoding is not constrained, the one that the labels' prefixes suggest."""
    parsed = set(map(parse_label, model.states.labels))
    roles, all_begin = {role for role, _ in parsed}, all(("B", kind) in parsed for role, kind in parsed if role == "I")
    suggested = "bioes" if "S" in roles or roles >= {"B", "E"} else "ioe2" if "E" in roles else None
    return model.states.scheme or suggested or ("bio" if all_begin else "iob1")
