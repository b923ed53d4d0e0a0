"""How a semi-Markov CRF sees labels: each token has a role in a segment of some type.

A role and a type are numbered `role * types + type`, and are written as one of the model's states. A label that
spells no entity, such as O, is a type whose segments have one token.
"""

from typing import NamedTuple

import numpy as np

from jcrf.data._internal import number, positions
from jcrf.fitted._model import Model
from jcrf.fitted._states import Bools, Ints
from jcrf.schemes import Allowed
from jcrf.schemes._internal import joined, parse_label

NUM_ROLES = 4
SINGLE, BEGIN, INSIDE, END = range(NUM_ROLES)
OPENING = [SINGLE, BEGIN]
"""The roles of a segment's first token: in a segment of one token, and in one of several."""
CLOSING = [SINGLE, END]
"""Those of its last token."""


class Roles(NamedTuple):
    """The roles of a training set's tokens.

    Attributes:
        ids: [tokens]: each one's role and type.
        sizes: [tokens]: that of the segment which ends there, or 0.
        written: [roles x types]: the state that each is written as.
    """

    ids: Ints
    sizes: Ints
    written: Ints

    @property
    def num_types(self) -> int:
        return len(self.written) // NUM_ROLES

    @staticmethod
    def of(states: Ints, lengths: Ints, tags: list[str]) -> "Roles":
        """Those of sequences of states that lie end to end, where `tags` says how each state is read."""
        parsed = enumerate(map(parse_label, tags))
        type_names, type_of = number([f"-{name}" if role not in ("O", "") else str(i) for i, (role, name) in parsed])
        types = type_of[states]
        is_later = positions(lengths) > 0
        is_first = ~(is_later & _joins(tags)[np.roll(states, 1), states])
        is_last = np.roll(is_first, -1)
        roles = np.select([is_first & is_last, is_first, is_last], [SINGLE, BEGIN, END], INSIDE)

        # A role is written as it mostly is in the data, above all where that parts two segments of one type.
        parts_two = is_first & is_later & (types == np.roll(types, 1))
        votes = np.zeros((NUM_ROLES, len(type_names), len(tags)))
        np.add.at(votes, (roles, types, states), np.where(parts_two | np.roll(parts_two, -1), len(states), 1))
        # A role that the data lacks is written as its nearest one is, or else as any state of its type.
        votes += (votes[[BEGIN, SINGLE, END, INSIDE]] > 0) / 2
        votes += (type_of == np.arange(len(type_names))[:, None]) / 4

        tokens = np.arange(len(states))
        sizes = (tokens + 1 - np.maximum.accumulate(tokens * is_first)) * is_last
        return Roles(roles * len(type_names) + types, sizes, votes.argmax(2).ravel())


def allowed_roles(model: Model, written: Ints) -> Allowed:
    """The constraints of a semi-Markov CRF's chain.

    Args:
        model: Its states and tag scheme count.
        written: The state with which each role of each type is written.

    Returns:
        The steps between roles that make segments, and whose labels are valid and spell the same segments.
    """
    role, own_type = np.divmod(np.arange(len(written)), len(written) // NUM_ROLES)
    opens = np.isin(role, OPENING)
    closes = np.isin(role, CLOSING)
    within = ~closes[:, None] & ~opens & (own_type[:, None] == own_type)
    between = closes[:, None] & opens
    steps = np.where(_joins(model.tags() or [])[written][:, written], within, between)
    valid = model.states.allowed
    if valid is None:
        return Allowed(steps, opens, closes)
    return Allowed(
        steps & valid.transitions[written][:, written], opens & valid.start[written], closes & valid.end[written]
    )


def _joins(tags: list[str]) -> Bools:
    return np.array([[joined(before, tag) for tag in tags] for before in tags])
