"""A vocabulary from a training set: the attributes that its templates give often enough."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from jcrf import _scratch
from jcrf._share import WHOLE, Share
from jcrf.data._internal import flatten, number, positions
from jcrf.features._symbols import GIVEN, Reader, Values, bags, strings_read
from jcrf.features._templates import Template
from jcrf.features._vocabulary import Vocabulary, keys_of, place_values_for


def build(
    values: Values,
    templates: Sequence[Template],
    min_count: int = 1,
    base: Vocabulary | None = None,
    share: Share = WHOLE,
) -> Vocabulary:
    """The vocabulary of a training set.

    Args:
        values: The training set, as templates read it.
        templates: Those of labels and those of transitions.
        min_count: An attribute that occurs less often is left out.
        base: Its attributes come first, and keep their ids.
        share: This process's share of the training set. All the processes get the same vocabulary.
    """
    corpus = values.corpus
    gazetteers = values.gazetteers
    empty = Vocabulary(tuple(corpus.columns), (), gazetteers)
    dimensions = 0 if corpus.vectors is None else corpus.vectors.shape[1]
    base = replace(base, gazetteers=gazetteers) if base is not None else replace(empty, dimensions=dimensions)
    of_labels = [template for template in templates if not template.on_transition]
    of_labels += [GIVEN] if corpus.attributes is not None else []
    vocabulary = _extend(base, of_labels, values, min_count, share, first_position=0)
    of_steps = [template for template in templates if template.on_transition]
    if of_steps:
        steps = empty if base.transitions is None else base.transitions
        steps = _extend(steps, of_steps, values, min_count, share, first_position=1)
        vocabulary = replace(vocabulary, transitions=steps)
    return vocabulary


def _extend(
    base: Vocabulary, templates: list[Template], values: Values, min_count: int, share: Share, first_position: int
) -> Vocabulary:
    """Counts from `first_position` of each sequence on. Stored checkpoints rely on the order of the new rows."""
    vocabulary = replace(base, templates=tuple(dict.fromkeys([*base.templates, *templates])))
    width = max(map(len, vocabulary.groups), default=1)
    symbol_of = defaultdict(count(len(base.symbols) + 1).__next__, base.symbol_of)
    found = [
        *_count_single(vocabulary, values, symbol_of, width, first_position),
        *_count_bags(vocabulary, values, symbol_of, width, first_position),
    ]
    rows = np.concatenate([np.zeros((0, width), np.int32), *(each.rows for each in found)])
    counts = np.concatenate([np.zeros(0, int), *(each.counts for each in found)])
    strings, rows, counts = _merged(share, list(symbol_of), rows, counts)

    known = np.pad(base.rows, ((0, 0), (0, width - base.rows.shape[1])))
    vocabulary = replace(vocabulary, symbols=strings, rows=known)
    is_new = (counts >= min_count) & (vocabulary.table.find(keys_of(rows, vocabulary.place_values)) < 0)
    return replace(vocabulary, rows=_scratch.to_memmap(np.concatenate([known, rows.compress(is_new, axis=0)])))


class _Counted(NamedTuple):
    """The distinct attributes of one group, and how often each occurs."""

    rows: np.ndarray
    counts: np.ndarray


def _symbols_for(strings: Iterable[str], symbol_of: defaultdict[str, int]) -> np.ndarray:
    """A new string gets the next symbol."""
    return np.fromiter(map(symbol_of.__getitem__, strings), np.int32)


def _count_single(
    vocabulary: Vocabulary, values: Values, symbol_of: defaultdict[str, int], width: int, first_position: int
) -> Iterator[_Counted]:
    _symbols_for(strings_read(vocabulary.single, values), symbol_of)  # so that every string has a symbol
    place_values = place_values_for(1, len(symbol_of), width)
    for group in vocabulary.groups.values():
        members = [member for member in vocabulary.grouped if member[0] == group]
        if members:
            rows, counts = Reader(members, symbol_of, place_values).read(values).count(first_position)
            order = np.argsort(keys_of(rows[:, 1:], place_values[1:]))
            yield _Counted(rows.take(order, axis=0), counts[order])


def _count_bags(
    vocabulary: Vocabulary, values: Values, symbol_of: defaultdict[str, int], width: int, first_position: int
) -> Iterator[_Counted]:
    numbering = partial(_symbols_for, symbol_of=symbol_of)
    for template, tokens, symbols, amounts in bags(values, vocabulary.bags, numbering):
        is_counted = positions(values.corpus.lengths)[tokens] >= first_position
        counts = np.bincount(symbols, is_counted * (1 if template == GIVEN else amounts)).astype(int)
        found = np.flatnonzero(counts)
        rows = np.zeros((len(found), width), np.int32)
        rows[:, 0] = vocabulary.groups[template.pieces]
        rows[:, 1] = found
        yield _Counted(rows, counts[found])


def _merged(
    share: Share, strings: list[str], rows: np.ndarray, counts: np.ndarray
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The symbols, attributes and counts of all the shares. A symbol with one number in every share keeps it."""
    if share == WHOLE:
        return strings, rows, counts
    strings_in = share.gather(strings)
    rows_in = share.gather(rows)
    strings, ids = number(flatten(strings_in))
    for its_rows, its_ids in zip(rows_in, np.split(ids, np.cumsum(list(map(len, strings_in)))[:-1]), strict=True):
        its_rows[:, 1:] = np.r_[0, its_ids + 1][its_rows[:, 1:]]
    rows = np.concatenate(rows_in)
    keys = keys_of(rows, place_values_for(int(rows[:, 0].max(initial=0)) + 1, len(strings), rows.shape[1]))
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return strings, rows[firsts], np.bincount(inverse, np.concatenate(share.gather(counts)))
