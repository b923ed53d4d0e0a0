"""From a training set's labels to the states that a model learns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jcrf import schemes
from jcrf._encoding._label_notes import note_oddities, note_slips
from jcrf._errors import InputError, notices
from jcrf._share import WHOLE
from jcrf.data import Corpus
from jcrf.data._internal import UNKNOWN, Sets, flatten, number, positions
from jcrf.fitted import PairStates, States
from jcrf.fitted._internal import MAX_LABELS, WRITTEN_PREFIXES, Bools, Ints, spelling_by_name
from jcrf.schemes._internal import (
    conversions,
    foreign_labels,
    has_entities,
    nearest_scheme_of,
    obeys,
    parse_label,
    scheme_obeyed,
)

RARE_PAIR = 2e-3
"""A pair with a smaller share of the steps gets no state: it would learn little, and cost as much as any."""


class Targets(NamedTuple):
    """What training is told of each token.

    Attributes:
        states: What the model chooses among.
        ids: [tokens]: a row of `sets`.
        sets: [sets, states]. The first rows are the states themselves, and the others are partial labels.
    """

    states: States
    ids: Ints
    sets: Bools

    @property
    def is_partial(self) -> Bools:
        """[tokens]: where the label leaves several states open."""
        return self.ids >= len(self.states)

    def known(self, corpus: Corpus, kind: str) -> Ints:
        """Each token's state, or -1, for a kind that can use nothing in between.

        Beside a `?`, a label may leave open where its entity begins or ends. It gets the first state that it allows.
        """
        is_partial = self.is_partial
        states: Ints = self.sets.argmax(1).astype(np.int32)[self.ids]
        if not is_partial.any():
            return states
        written, codes = number(corpus.token_labels or ())
        is_unknown = np.array([label == UNKNOWN for label in written])[codes]
        is_vague = is_partial & np.array(["|" in label for label in written])[codes]
        if is_vague.any():
            raise InputError(
                f"{corpus.where(int(is_vague.argmax()))}: {kind} takes ? for an unknown label, but not A|B"
            )
        return np.where(is_partial & is_unknown, -1, states)

    def second_order(self, lengths: Ints) -> "Targets":
        """The targets of a second-order chain on sequences of these lengths, whose states are `PairStates`.

        Where the label before a token is partial, the token may be in any state of its own label.
        """
        ids = self.ids
        k = len(self.states)
        is_first = positions(lengths) == 0
        before = np.roll(ids, 1)
        is_step = (ids < k) & (before < k) & ~is_first
        counts = np.bincount(before[is_step] * k + ids[is_step], minlength=k * k).reshape(k, k)
        states = PairStates.of(self.states, np.argwhere(counts > RARE_PAIR * counts.sum()))
        found = np.where(is_first & (ids < k), ids, len(states) + ids)
        found[is_step] = states.successors[before[is_step], ids[is_step]]
        sets = np.vstack([np.eye(len(states), dtype=bool), self.sets[:, states.first_order_ids]])
        return Targets(states, found, sets)


def alternatives(label: str, plain: set[str]) -> list[str] | None:
    """The labels that a partial one allows: none listed for `?`, and for `A|B` its parts if they stand alone too.

    `Number=Sing|Person=3` lists features that all hold, and so is a label in its own right.
    """
    if label == UNKNOWN:
        return []
    if "=" in label:
        return None
    parts = label.split("|")
    return parts if len(parts) > 1 and all(part in plain or all(parse_label(part)) for part in parts) else None


def targets_of(
    corpus: Corpus, constraints: str, partial: bool, known: Sequence[str] = (), repair: bool = True
) -> Targets:
    """States are sorted, after the `known` ones of a model that training starts from.

    `constraints`, `partial` and `repair` are `model.constraints`, `data.partial_labels` and `data.repair_labels`.
    """
    if corpus.token_labels is None:
        raise InputError(f"{corpus.source}: has no labels")
    written, codes = number(corpus.token_labels)
    _check_count(corpus, len(written))
    plain = {*written, *known}
    choices = {label: alternatives(label, plain) if partial and label not in known else None for label in written}
    sets = {label: parts for label, parts in choices.items() if parts is not None}
    names = list(dict.fromkeys([*known, *sorted({*written, *flatten(sets.values())} - set(sets))]))
    if not names:
        raise InputError(
            f"{corpus.source}: every label is {UNKNOWN}; label some tokens, start from train.init, "
            "or for an HMM give model.states"
        )
    if sets:
        notices.warning(
            "%s: %s read as partial labels; set data.partial_labels to false if they are labels in their own right",
            corpus.source,
            ", ".join(map(repr, list(sets)[:5])),
        )
    note_oddities(corpus, names)
    steps = _steps(corpus, written, codes, set(sets))
    if constraints == "auto":
        scheme, learnt_as = _found_schemes(corpus, names, steps, bool(sets), repair)
    else:
        scheme, learnt_as = _asked_schemes(corpus, names, steps, constraints)
    if scheme and learnt_as:
        return _converted(corpus, sets, known, scheme, learnt_as)
    rows = {label: i for i, label in enumerate([*names, *sets])}
    table = [np.eye(len(names), dtype=bool), *(np.isin(names, parts or names) for parts in sets.values())]
    allowed = None if scheme is None else schemes.allowed(names, scheme)
    ids = np.array([rows[label] for label in written])[codes]
    return Targets(States(tuple(names), scheme, allowed), ids, np.vstack(table))


def targets_in(sets: Sets, constraints: str, partial: bool, known: Sequence[str], repair: bool = True) -> Targets:
    """Of a training set. A share is read after a sample of every share's labels, so that all find the same states."""
    corpus = sets.train
    if sets.share == WHOLE:
        return targets_of(corpus, constraints, partial, known, repair)
    sample = flatten(sets.share.gather(corpus.take(_with_each_trigram(corpus)).labels))
    lengths = np.r_[list(map(len, sample)), corpus.lengths]
    labels = [*flatten(sample), *(corpus.token_labels or ())]
    both = Corpus(lengths, corpus.columns, token_labels=labels, source=corpus.source)
    targets = targets_of(both, constraints, partial, known, repair)
    if len({*sets.share.gather(repr((targets.states.names, targets.states.scheme)))}) > 1:
        raise InputError("data.train: its files have different tag schemes; convert them to one")
    return targets._replace(ids=targets.ids[-corpus.num_tokens :])


def _trigrams(corpus: Corpus) -> tuple[list[tuple[str, str, str]], Ints, Ints]:
    """Each run of three labels that occurs, the first token in its middle, and each token's run. An edge is `O`."""
    written, codes = number(corpus.token_labels or ())
    spelled = ["O", *written]
    padded = np.append(np.insert(codes + 1, corpus.starts, 0), [0])
    middles = np.flatnonzero(padded)
    shape = (len(spelled),) * 3
    keys = np.ravel_multi_index((padded[middles - 1], padded[middles], padded[middles + 1]), shape)
    distinct, firsts, of_tokens = np.unique(keys, return_index=True, return_inverse=True)
    runs = [(spelled[a], spelled[b], spelled[c]) for a, b, c in zip(*np.unravel_index(distinct, shape), strict=True)]
    return runs, firsts, of_tokens


def _with_each_trigram(corpus: Corpus) -> Ints:
    """The first sequence with each run of three labels."""
    _, firsts, _ = _trigrams(corpus)
    return np.unique(np.searchsorted(corpus.starts, firsts, side="right") - 1)


def hidden_targets(corpus: Corpus, num_states: int) -> Targets:
    """Every token may be in any of the states, which are named by their numbers."""
    sets = np.vstack([np.eye(num_states, dtype=bool), np.ones(num_states, bool)])
    return Targets(States(tuple(map(str, range(num_states)))), np.full(corpus.num_tokens, num_states), sets)


def _check_count(corpus: Corpus, count: int) -> None:
    most = max((len(set(column)) for column in corpus.columns.values()), default=count) if count > 200 else count
    if count > MAX_LABELS or count > 2 * most:
        limit = f"past the limit of {MAX_LABELS:,}" if count > MAX_LABELS else f"but only {most} different tokens"
        raise InputError(
            f"{corpus.source}: has {count:,} different labels, {limit}. Are the columns swapped? The label is the last "
            "column, unless data.columns says otherwise"
        )


def _steps(corpus: Corpus, written: list[str], codes: Ints, partial: set[str]) -> Counter[tuple[str, str]]:
    """How often each pair of whole labels follow each other. The ends of a sequence count as `O`."""
    spelled = [*written, "O"]
    padded = np.append(np.insert(codes, corpus.starts, len(written)), [len(written)]).astype(np.int64)
    keys, counts = np.unique(padded[:-1] * len(spelled) + padded[1:], return_counts=True)
    pairs = [(spelled[key // len(spelled)], spelled[key % len(spelled)]) for key in keys]
    return Counter({pair: int(count) for pair, count in zip(pairs, counts, strict=True) if partial.isdisjoint(pair)})


def _found_schemes(
    corpus: Corpus, names: list[str], steps: Counter[tuple[str, str]], is_partial: bool, repair: bool
) -> tuple[str | None, str | None]:
    """That of the labels; and where they must be converted or repaired, the one in which they are learnt."""
    if corpus.lengths.max() == 1 or not (repair or all(name[1:2] != "_" for name in names)):
        return None, None
    obeyed = scheme_obeyed(steps, names)
    if obeyed == "iob1":
        return ("iob1", "bio") if repair or not is_partial else (None, None)
    if obeyed or not has_entities(names):
        return obeyed, None
    nearest = nearest_scheme_of(steps, names)
    is_repaired = repair and all(parse_label(name)[0] for name in names)
    note_slips(corpus, steps, nearest, is_repaired)
    if not is_repaired:
        return None, None
    return nearest, "bio" if nearest == "iob1" else nearest


def _asked_schemes(
    corpus: Corpus, names: list[str], steps: Counter[tuple[str, str]], constraints: str
) -> tuple[str | None, str | None]:
    """As `_found_schemes`, where the config names the one in which to learn."""
    if constraints == "none":
        return None, None
    obeyed = scheme_obeyed(steps, names)
    written = {label for _, label in steps} - {"O"}
    own = obeyed
    learnt_as = "bio" if obeyed == "iob1" and constraints in ("bio", "iob1") else None
    if (
        constraints in ("bioes", "bmes")
        and written
        and not (obeys(steps, constraints) and foreign_labels(written, "bio"))
    ):
        own = nearest_scheme_of(steps, written)
        learnt_as = constraints if own in WRITTEN_PREFIXES and not foreign_labels(written, own) else None
    asked = f"{corpus.source}: model.constraints is {constraints}"
    if learnt_as:
        return own, learnt_as
    strangers = foreign_labels(names, constraints)
    if strangers:
        raise InputError(f"{asked}, but {strangers[0]!r} is no such label")
    if constraints == "iob1" or (obeyed and not obeys(steps, constraints)):
        raise InputError(f"{asked}, but the labels are not {constraints.upper()}; try auto")
    return constraints, None


def _converted(
    corpus: Corpus, partial: Mapping[str, list[str]], known: Sequence[str], scheme: str, learnt_as: str
) -> Targets:
    """A scheme that marks the first token of every entity, or the last too, is easier to learn.

    A token's state depends on its neighbours' labels. So beside a partial label, it may be any of several.

    Args:
        partial: The `alternatives` of each partial label.
    """
    runs, _, of_tokens = _trigrams(corpus)
    options = {label: partial.get(label, [label]) for run in runs for label in run}
    originals = sorted({label for _, middle, _ in runs for label in options[middle]})
    native = sorted(set(originals) - set(foreign_labels(originals, learnt_as)))
    by_role = {parse_label(label): label for label in native}  # so that L and U are not learnt beside E and S

    def states_of(before: str, label: str, after: str) -> frozenset[str]:
        """None listed for `?`."""
        neighbours = options[before] or ["O", *originals], options[after] or ["O", *originals]
        found = {state for own in options[label] for state in conversions(own, *neighbours, scheme, learnt_as)}
        return frozenset(state if state in native else by_role.get(parse_label(state), state) for state in found)

    of_runs = [states_of(*run) for run in runs]
    names = list(dict.fromkeys([*known, *sorted({*flatten(of_runs), *(native if learnt_as == "bio" else ())})]))
    rows = list(dict.fromkeys([*(frozenset([name]) for name in names), *sorted(set(of_runs), key=sorted)]))
    row_of = {states: i for i, states in enumerate(rows)}
    allowed = schemes.allowed(names, learnt_as)
    if scheme == "iob1":  # never answer with a label that the user lacks
        _, special, pairs = spelling_by_name(names, scheme)
        allowed.transitions[pairs & ~np.isin(special, originals)] = False
    ids = np.array([row_of[states] for states in of_runs])[of_tokens]
    table = np.array([np.isin(names, list(states or names)) for states in rows])
    return Targets(States(tuple(names), scheme, allowed), ids, table)
