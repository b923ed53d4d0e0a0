"""States are not labels: a model learns the former, and users read and write the latter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jcrf._errors import InputError, suggestion
from jcrf.schemes import Allowed
from jcrf.schemes._internal import foreign_labels, parse_label, with_prefix

Ints = NDArray[np.integer]
Bools = NDArray[np.bool_]
Floats = NDArray[np.floating]

MAX_LABELS = 5000
WRITTEN_PREFIXES = {
    "bio": {"B": "B", "I": "I", "E": "I", "S": "B"},
    "iob1": {"B": "I", "I": "I", "E": "I", "S": "I"},
    "ioe2": {"B": "I", "I": "I", "E": "E", "S": "E"},
}
"""The schemes that can be learnt as a finer one, and the prefix that each usually writes for a state's prefix."""


class Spelling(NamedTuple):
    """The index of the label that each state is written as.

    IOB1 writes B only after an entity of the same type, so there a label depends on the state before.
    """

    usual: Ints
    special: Ints
    pairs: Bools
    """[previous, state]: where a state is written with its special label."""


@dataclass(frozen=True, eq=False)
class States:
    """What a model chooses among at each token.

    Most states are labels, but labels may be learnt in a finer scheme: IOB1 as BIO, or BIO as BIOES.

    Attributes:
        names: One for each state.
        scheme: The tag scheme of the labels, if they have one.
        allowed: The steps, first states and last states that spell valid labels in that scheme.
    """

    names: tuple[str, ...]
    scheme: str | None = None
    allowed: Allowed | None = None

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The labels that users read and write."""
        if self.learnt_as in (None, "BIO"):
            return self.names
        usual, special, pairs = spelling_by_name(self.names, str(self.scheme))
        if self.allowed is not None:
            pairs &= self.allowed.transitions
        return tuple(sorted({*usual, *compress(special, np.ravel(pairs.any(0)))}))

    @property
    def first_order(self) -> "States":
        """The states of the first-order chain that these refine. Most are their own."""
        return self

    @property
    def first_order_ids(self) -> Ints:
        """For each state, the one of `first_order` that it stands for."""
        return np.arange(len(self))

    @cached_property
    def learnt_as(self) -> str | None:
        """The scheme of the states, in capitals, where it is not that of the labels."""
        if self.scheme not in WRITTEN_PREFIXES or not foreign_labels(self.names, self.scheme):
            return "BIO" if self.scheme == "iob1" else None
        return "BMES" if foreign_labels(self.names, "bioes") else "BIOES"

    @cached_property
    def spelling(self) -> Spelling | None:
        """How states are written as labels. None where each state is its own label."""
        if not self.learnt_as:
            return None
        usual, special, pairs = spelling_by_name(self.names, str(self.scheme))
        index = {label: i for i, label in enumerate(self.labels)}
        usual_ids = [index.get(label, i) for i, label in enumerate(usual)]
        special_ids = [index.get(label, i) for i, label in zip(usual_ids, special, strict=True)]
        return Spelling(np.array(usual_ids), np.array(special_ids), pairs)

    def label_marginals(self, marginals: Floats, later: Ints, entered: Callable[[Bools], Floats]) -> Floats:
        """From the marginals of the states [tokens, states] to those of the labels.

        Args:
            marginals: Those of the states.
            later: The tokens that are not the first of their sequence.
            entered: From some steps [previous, state] to the part of the later tokens' marginals that they lead to.
        """
        if self.spelling is None:
            return marginals
        usual, special, pairs = self.spelling
        of_special = np.zeros_like(marginals)
        if pairs.any():
            of_special[later] = entered(pairs)
        one_hot = np.eye(len(self.labels))
        by_label: Floats = of_special @ one_hot[special] + np.maximum(marginals - of_special, 0) @ one_hot[usual]
        return by_label

    def label_ids(self, path: Ints, firsts: Ints | int = 0) -> Ints:
        """The index of each token's label, for sequences of states that lie end to end and begin at `firsts`."""
        if self.spelling is None or not len(path):
            return path
        usual, special, pairs = self.spelling
        is_special = pairs[np.roll(path, 1), path]
        is_special[firsts] = False
        return np.where(is_special, special[path], usual[path])

    def spell(self, path: Ints, firsts: Ints | int = 0) -> list[str]:
        """As `label_ids`, with the labels themselves."""
        labels: list[str] = self._label_array[self.label_ids(path, firsts)].tolist()
        return labels

    @cached_property
    def _label_array(self) -> NDArray[np.object_]:
        return np.array(self.labels, object)


def spelling_by_name(names: Sequence[str], scheme: str) -> tuple[list[str], list[str], Bools]:
    """The fields of a `Spelling` of these states in this scheme, with labels in place of their indices."""
    parsed = [parse_label(name) for name in names]

    def written_in(scheme: str) -> list[str]:
        prefixes = [WRITTEN_PREFIXES[scheme].get(role, "O") for role, _ in parsed]
        return list(map(with_prefix, names, prefixes))

    pairs = [
        [scheme == "iob1" and before != "O" and role in "BS" and before_type == own_type for role, own_type in parsed]
        for before, before_type in parsed
    ]
    return written_in(scheme), written_in("bio"), np.array(pairs)


def check_labels(given: Sequence[str], known: Sequence[str], owner: str = "the model") -> None:
    """Refuse an unknown label, and suggest the nearest known one.

    Args:
        given: The labels that a user named.
        known: Those that exist.
        owner: What has the known ones, for the message.
    """
    for label in given:
        if label not in known:
            raise InputError(f"{owner} has no label {label!r}; {suggestion(str(label), known)}")


@dataclass(frozen=True, eq=False, kw_only=True)
class PairStates(States):
    """The states of a second-order chain, which is a first-order one whose states remember the label before.

    The first states are the `base` ones. Each later one is a pair of those, and adds its own weights to those of its
    second, which is its parent. A step that makes no such pair, being rare or unseen, leads to the parent alone.
    """

    base: States
    pairs: Ints
    """[pairs, 2]."""

    @staticmethod
    def of(base: States, pairs: ArrayLike) -> "PairStates":
        """The base states, and one more for each of these pairs of them."""
        pairs = np.array(pairs, int).reshape(-1, 2)
        names = *base.names, *(f"{base.names[second]} after {base.names[first]}" for first, second in pairs)
        unconstrained = PairStates(names, base=base, pairs=pairs)
        return PairStates(names, base.scheme, unconstrained.lifted(base.allowed), base=base, pairs=pairs)

    @property
    def labels(self) -> tuple[str, ...]:
        return self.base.labels

    @property
    def learnt_as(self) -> str | None:
        return self.base.learnt_as

    @property
    def first_order(self) -> States:
        return self.base

    @property
    def first_order_ids(self) -> Ints:
        return np.concatenate([np.arange(len(self.base)), self.pairs[:, 1]])

    @cached_property
    def spelling(self) -> Spelling:
        own = self.first_order_ids
        k = len(self.base)
        usual, special, pairs = self.base.spelling or (np.arange(k), np.arange(k), np.zeros((k, k), bool))
        return Spelling(usual[own], special[own], pairs[own][:, own])

    @cached_property
    def successors(self) -> Ints:
        """[previous, next]: the state that each first-order step leads to."""
        k = len(self.base)
        table = np.tile(np.arange(k), (k, 1))
        table[*self.pairs.T] = k + np.arange(len(self.pairs))
        return table

    def lifted(self, allowed: Allowed | None) -> Allowed:
        """Constraints under which each first-order path that is `allowed` is exactly one path of these states."""
        k = len(self.base)
        own = self.first_order_ids
        every = np.arange(len(self))
        steps, start, end = allowed or (np.ones((k, k), bool), np.ones(k, bool), np.ones(k, bool))
        is_successor = self.successors[own][:, own] == every
        return Allowed(steps[own][:, own] & is_successor, start[own] & (every < k), end[own])

    def path_of(self, first_order: Ints) -> Ints:
        """The one path that stands for this path of first-order states."""
        return np.concatenate([first_order[:1], self.successors[first_order[:-1], first_order[1:]]])

    def folded(self, params: dict[str, Any]) -> dict[str, Any]:
        """Log-linear parameters with each parent's weights added to its pairs', which are an ordinary chain's."""
        k = len(self.base)

        def inherit(own: Floats) -> Floats:
            return np.concatenate([own[..., :k], own[..., k:] + own[..., self.pairs[:, 1]]], -1)

        of_states = {name: inherit(params[name]) for name in ("weights", "bias", "start", "end")}
        return params | of_states | {"transitions": inherit(inherit(params["transitions"]).T).T}
