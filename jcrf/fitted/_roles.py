"""How a semi-Markov CRF sees labels: each token has a role in a segment of some type.

A role and a type are numbered `role * types + type`, and are written as one of the model's states. A label that
spells no entity, such as O, is a type whose segments have one token.
"""

from typing import NamedTuple

import numpy as np

from jcrf.data._internal import number, positions
from jcrf.fitted._model import Model
from jcrf.schemes import Allowed
from jcrf.schemes._internal import joined, parse_label

NUM_ROLES = 4
SINGLE, BEGIN, INSIDE, END = range(NUM_ROLES)
OPENING, CLOSING = [SINGLE, BEGIN], [SINGLE, END]
"""The roles of a segment's first token, and of its last: in a segment of one token, and then of several."""


class Roles(NamedTuple):
    ids: np.ndarray
    """[tokens]."""
    sizes: np.ndarray
    """[tokens]: that of the segment which ends there, or 0."""
    written: np.ndarray
    """[roles x types]: the state of each."""


def _joins(tags: list[str]) -> np.ndarray:
    return np.array([[joined(before, tag) for tag in tags] for before in tags])


def find_roles(states: np.ndarray, lengths: np.ndarray, tags: list[str]) -> Roles:
    """A role is written as it mostly is in the data, above all where that parts two segments of one type."""
    parsed = enumerate(map(parse_label, tags))
    names, type_of = number([f"-{kind}" if role not in ("O", "") else str(i) for i, (role, kind) in parsed])
    types, inner, tokens = type_of[states], positions(lengths) > 0, np.arange(len(states))
    first = ~(inner & _joins(tags)[np.roll(states, 1), states])
    last, parts = np.roll(first, -1), first & inner & (types == np.roll(types, 1))
    roles = np.select([first & last, first, last], [SINGLE, BEGIN, END], INSIDE)
    votes = np.zeros((NUM_ROLES, len(names), len(tags)))
    np.add.at(votes, (roles, types, states), np.where(parts | np.roll(parts, -1), len(states), 1))
    # A role that the data lacks is written as its nearest one is, or else as any state of its type.
    votes += (votes[[BEGIN, SINGLE, END, INSIDE]] > 0) / 2
    votes += (type_of == np.arange(len(names))[:, None]) / 4
    sizes = (tokens + 1 - np.maximum.accumulate(tokens * first)) * last
    return Roles(roles * len(names) + types, sizes, votes.argmax(2).ravel())


def allowed_roles(model: Model, written: np.ndarray) -> Allowed:
    """The steps that make segments, and whose labels are valid and spell the same segments."""
    role, kind = np.divmod(np.arange(len(written)), len(written) // NUM_ROLES)
    opens, closes = np.isin(role, OPENING), np.isin(role, CLOSING)
    joins = _joins(model.tags() or [])[written][:, written]
    steps = np.where(joins, ~closes[:, None] & ~opens & (kind[:, None] == kind), closes[:, None] & opens)
    if (valid := model.states.allowed) is None:
        return Allowed(steps, opens, closes)
    return Allowed(
        steps & valid.transitions[written][:, written], opens & valid.start[written], closes & valid.end[written]
    )
