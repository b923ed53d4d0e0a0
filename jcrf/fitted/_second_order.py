"""A second-order chain, as a first-order one whose states remember the label before.

The first states are the first-order ones. Each later one is a pair of those, and adds its own weights to those of its
second, which is its parent. A step that makes no such pair, being rare or unseen, leads to the parent alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jcrf.data._internal import positions
from jcrf.fitted._states import Spelling, States, Targets
from jcrf.schemes import Allowed

RARE = 2e-3
"""A pair with a smaller share of the steps gets no state: it would learn little, and cost as much as any."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PairStates(States):
    first_order: States
    pairs: np.ndarray
    """[pairs, 2]."""

    @property
    def labels(self) -> tuple[str, ...]:
        return self.first_order.labels

    @property
    def learnt_as(self) -> str | None:
        return self.first_order.learnt_as

    @property
    def _origin(self) -> tuple[States, np.ndarray]:
        return self.first_order, np.r_[np.arange(len(self.first_order)), self.pairs[:, 1]]

    @cached_property
    def spelling(self) -> Spelling:
        (base, own), k = self._origin, len(self.first_order)
        usual, special, pairs = base.spelling or (np.arange(k), np.arange(k), np.zeros((k, k), bool))
        return Spelling(usual[own], special[own], pairs[own][:, own])

    def path_of(self, first_order: np.ndarray) -> np.ndarray:
        """The one path that stands for this path of first-order states."""
        successors = _successors(len(self.first_order), self.pairs)
        return np.r_[first_order[:1], successors[first_order[:-1], first_order[1:]]]

    def folded(self, params: dict[str, Any]) -> dict[str, Any]:
        """With each parent's weights added to its pairs', so that they are an ordinary chain's."""

        def inherit(own: np.ndarray) -> np.ndarray:
            return np.concatenate([own[..., :k], own[..., k:] + own[..., self.pairs[:, 1]]], -1)

        k, of_states = len(self.first_order), ("weights", "bias", "start", "end")
        transitions = inherit(inherit(params["transitions"]).T).T
        return params | {name: inherit(params[name]) for name in of_states} | {"transitions": transitions}


def _successors(k: int, pairs: np.ndarray) -> np.ndarray:
    """[previous, next]: the state that each first-order step leads to."""
    table = np.tile(np.arange(k), (k, 1))
    table[*pairs.T] = k + np.arange(len(pairs))
    return table


def allowed_with(pairs: np.ndarray, k: int, allowed: Allowed | None) -> Allowed:
    """Each path of first-order states that is `allowed` becomes exactly one path."""
    own, every = np.r_[np.arange(k), pairs[:, 1]], np.arange(k + len(pairs))
    steps, start, end = allowed or (np.ones((k, k), bool), np.ones(k, bool), np.ones(k, bool))
    return Allowed(
        (steps[own][:, own] & (_successors(k, pairs)[own][:, own] == every)), start[own] & (every < k), end[own]
    )


def with_pairs(states: States, listed: Sequence[Sequence[int]] | np.ndarray) -> PairStates:
    pairs = np.array(listed, int).reshape(-1, 2)
    names = *states.names, *(f"{states.names[b]} after {states.names[a]}" for a, b in pairs)
    allowed = allowed_with(pairs, len(states), states.allowed)
    return PairStates(names, states.scheme, allowed, first_order=states, pairs=pairs)


def second_order(targets: Targets, lengths: np.ndarray) -> Targets:
    """A token may be in any state of its label where the label before it is partial."""
    ids, k, is_first = targets.ids, len(targets.states), positions(lengths) == 0
    before = np.roll(ids, 1)
    is_step = (ids < k) & (before < k) & ~is_first
    counts = np.bincount(before[is_step] * k + ids[is_step], minlength=k * k).reshape(k, k)
    states = with_pairs(targets.states, np.argwhere(counts > RARE * counts.sum()))
    found = np.where(is_first & (ids < k), ids, len(states) + ids)
    found[is_step] = _successors(k, states.pairs)[before[is_step], ids[is_step]]
    return Targets(states, found, np.vstack([np.eye(len(states), dtype=bool), targets.sets[:, states._origin[1]]]))
