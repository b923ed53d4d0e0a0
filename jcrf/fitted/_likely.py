"""Entities by their probability, in place of the best path's."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, pairwise
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from jcrf import schemes
from jcrf._caching import cached_property, cached_while_alive
from jcrf._errors import InputError
from jcrf._native.tagging import FoundEntities
from jcrf.fitted._answers import Answers
from jcrf.fitted._entities import entities_in, inner_spans_in, reading_of
from jcrf.fitted._model import Model
from jcrf.fitted._results import Candidate, Entity, Explanation
from jcrf.fitted._states import Floats, Ints, PairStates, States
from jcrf.schemes._internal import parse_label

if TYPE_CHECKING:
    from jcrf.chain import Chain

LEAST_PROBABILITY = 0.001
"""Up to 1 / min_probability entities may hold one token, and each is work."""


def check_probability(value: object, name: str) -> None:
    """Refuse a value of the argument or option with this name that is no threshold."""
    if isinstance(value, bool) or not isinstance(value, Real) or not LEAST_PROBABILITY <= float(value) <= 1:
        raise InputError(f"{name} must be a number from {LEAST_PROBABILITY} to 1, not {value!r}")


class LikelyAnswers(Answers):
    """The labels spell the entities that are at least so likely. Marginals and the k best are the chain's own."""

    def __init__(self, whole: Answers, min_probability: float) -> None:
        check_probability(min_probability, "min_probability")
        self._best_path = whole.by_best_path()
        self._min_probability = min_probability
        self.model = whole.model
        self.corpus = whole.corpus
        self.second = whole.second

    @property
    def offers(self) -> frozenset[str]:
        return self._best_path.offers

    def entities(self, scheme: str | None = None) -> list[list[Entity]]:
        return self._entities if scheme is None else self._best_path.likely_entities(self._min_probability, scheme)

    def top_k(self, k: int = 3) -> list[list[Candidate]]:
        return self._best_path.top_k(k)

    def explain(
        self, sequence: int, positions: Iterable[int], rival: str | None, path: Ints | None = None
    ) -> Iterator[Explanation | None]:
        """Of these labels, which may be less likely than their rivals."""
        if path is None:
            first = self.corpus.starts[sequence]
            path = _path_of(self.token_labels[first : first + self.corpus.lengths[sequence]], self.model.states)
        return self._best_path.explain(sequence, positions, rival, path)

    def chain(self) -> "Chain":
        return self._best_path.chain()

    def by_best_path(self) -> Answers:
        return self._best_path

    def take(self, sequences: Ints) -> Answers:
        return LikelyAnswers(self._best_path.take(sequences), self._min_probability)

    @cached_property
    def _found(self) -> FoundEntities:
        return self._best_path.find_likely(self._min_probability, None)

    @cached_property
    def _entities(self) -> list[list[Entity]]:
        return entities_in(self.corpus, self._found, reading_of(self.model, None).types)

    @cached_property
    def label_marginals(self) -> Floats:
        return self._best_path.label_marginals

    @cached_property
    def inner_spans(self) -> list[list[schemes.Span]] | None:
        return inner_spans_in(self._found, self.model, len(self.corpus))

    @cached_property
    def token_labels(self) -> list[str]:
        return labels_spelling(self._found, self._best_path)

    @cached_property
    def token_confidence(self) -> Floats:
        return confidence_in(self)


def labels_spelling(found: FoundEntities, best_path: Answers) -> list[str]:
    """The labels that spell the outermost of these entities, in place of those of the best path."""
    begins, ends, types = found.spans()
    speller = _speller_of(best_path.model)
    if speller.fills_gaps:
        cuts = _cuts_around(begins, ends, best_path)
        begins = cuts[:-1]
        ends = cuts[1:]
        types = [0] * len(begins)
    firsts = set(accumulate(best_path.corpus.lengths.tolist()))
    touches = [
        end == begin and previous == own and begin not in firsts
        for end, begin, (previous, own) in zip(ends, begins[1:], pairwise(types), strict=False)
    ]
    labels = list(map(speller.outside.__getitem__, best_path.token_labels))
    for begin, end, kind, neighbours in zip(begins, ends, types, pairwise([False, *touches, False]), strict=False):
        labels[begin:end] = speller.spell(kind, end - begin, *neighbours)
    return labels


def _cuts_around(begins: list[int], ends: list[int], best_path: Answers) -> list[int]:
    """The bounds of a segmenter's words: of the likely ones, and between those of the best path's."""
    states = best_path.path
    is_cut = np.ones(len(states) + 1, bool)
    is_cut[1:-1] = ~reading_of(best_path.model, None).joins[states[:-1], states[1:]]
    for begin, end in zip(begins, ends, strict=True):
        is_cut[begin:end] = False
    is_cut[[*begins, *ends, *best_path.corpus.starts.tolist()]] = True
    return np.flatnonzero(is_cut).tolist()


def confidence_in(answers: Answers) -> Floats:
    """The probability of each label, for labels that are no path's. A model with no label `O` gives that 0."""
    index = {label: i for i, label in enumerate(answers.model.states.labels)}
    ids = np.array([index.get(label, -1) for label in answers.token_labels], int)
    return np.where(ids < 0, 0, answers.label_marginals[np.arange(len(ids)), ids])


class _Speller:
    """Writes entities in a model's own labels."""

    def __init__(self, model: Model) -> None:
        labels = model.states.labels
        self._own = set(labels)
        self._by_parts = {parse_label(label): label for label in labels}
        self._types = reading_of(model, None).types
        self.read_as = None if model.read_as == "runs" else _scheme_of(model)
        self.fills_gaps = is_segmenter(model) and not model.leaves_gaps
        self.outside = {
            label: self._as_own("O") if self.read_as is None or parse_label(label)[0] else label for label in labels
        }
        """What stays of each label of the best path, where there is no entity."""
        self.spell = lru_cache(maxsize=1 << 12)(self._spell)

    def _spell(self, kind: int, length: int, follows: bool, precedes: bool) -> list[str]:
        """The labels of an entity, which may follow or precede another of its type with no gap."""
        name = self._types[kind]
        if self.read_as is None:
            return [self._as_own(name)] * length
        tags = [f"B-{name}"] * (follows + 1) + [f"I-{name}"] * (length - 1) + [f"B-{name}"] * precedes
        return list(map(self._as_own, schemes.convert(tags, self.read_as)[follows : follows + length]))

    def _as_own(self, tag: str) -> str:
        return tag if tag in self._own else self._by_parts.get(parse_label(tag), tag)


@cached_while_alive
def _speller_of(model: Model) -> _Speller:
    return _Speller(model)


def is_segmenter(model: Model) -> bool:
    """Whether every token is in an entity of no type, as with B M E S. Between the likely ones, the best path cuts."""
    roles_and_types = map(parse_label, model.states.labels)
    return model.read_as is None and all(role not in ("O", "") and not kind for role, kind in roles_and_types)


def _path_of(labels: list[str], states: States) -> Ints | None:
    """The states that spell these labels. None if the model has no such path, as where it lacks the label O."""
    first_order = states.first_order
    index = {name: i for i, name in enumerate(first_order.names)}
    names = schemes.convert(labels, states.learnt_as.lower()) if states.learnt_as else labels
    path = np.array([index.get(name, -1) for name in names], int)
    if (path < 0).any():
        return None
    return states.path_of(path) if isinstance(states, PairStates) else path


def _scheme_of(model: Model) -> str:
    """The model's tag scheme or, where decoding is not constrained, the one that the labels' prefixes suggest."""
    if model.states.scheme:
        return model.states.scheme
    parsed = set(map(parse_label, model.states.labels))
    roles = {role for role, _ in parsed}
    if "S" in roles or roles >= {"B", "E"}:
        return "bioes"
    if "E" in roles:
        return "ioe2"
    return "bio" if all(("B", kind) in parsed for role, kind in parsed if role == "I") else "iob1"
