"""The attributes that a model knows, and how they are found in new text.

An attribute is a row of integers: its group (the templates that share attributes), then a symbol for each term. It is
looked up by a 64-bit key, the row read as one number. That is exact while groups x symbols^terms < 2^64; a wider row
wraps round, and two of those share a key with a chance of about 1e-19.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from itertools import count, repeat
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from jcrf import _scratch
from jcrf._native.tagging import KeyTable
from jcrf._share import WHOLE, Share
from jcrf.data import Corpus
from jcrf.data._internal import flatten, number, positions
from jcrf.features._dimensions import AS_THEY_ARE, Dimensions
from jcrf.features._gazetteer import Gazetteer
from jcrf.features._lexicon import Lexicon
from jcrf.features._symbols import GIVEN, Reader, Values, bags, strings_read
from jcrf.features._table import Table
from jcrf.features._templates import Template

MAX_WEIGHTS = 500_000_000
"""The most attributes x labels in a model: 2 GB as float32."""
Recipe = Table
"""Stored pickles name it."""


class Featuriser(Protocol):
    """Gives each token a vector, from a column of words."""

    name: ClassVar[str]

    @property
    def checksum(self) -> str:
        """Of what it was made from."""

    @property
    def width(self) -> int: ...

    @property
    def context(self) -> int:
        """How much of a sentence's document it reads, in its own units. 0 is none."""

    def __call__(self, corpus: Corpus, column: str) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Templates, and the attributes that they gave in training. `len` counts the attributes.

    The dimensions of the tokens' vectors, where they have any, are the first attributes.
    """

    columns: tuple[str, ...]
    """The input columns of a token."""
    templates: tuple[Template, ...]
    gazetteers: Mapping[str, Gazetteer | Lexicon] = field(default_factory=dict)
    """And the lexicons."""
    symbols: Sequence[str] = ()
    """Symbol i + 1."""
    rows: np.ndarray = field(default_factory=lambda: np.zeros((0, 1), np.int32))
    dimensions: int = 0
    squares: bool = False
    """Whether each vector is followed by its squares, in which Gaussian models are linear."""
    binary: bool = False
    """Whether an attribute counts only as present or absent, as in a Bernoulli model."""
    transitions: "Vocabulary | None" = None
    """The attributes of the `transition:` templates, if there are any."""
    origin: tuple[float, ...] = ()
    """With `squares`, the point from which the vectors are measured, so that x and x squared do not cancel."""
    dense: Dimensions = AS_THEY_ARE
    """How the tokens' vectors become those `dimensions` numbers."""
    featurisers: tuple[Featuriser, ...] = ()
    """Their vectors come after a corpus's own, and count in `dimensions`."""

    def __len__(self) -> int:
        return self.num_dense + len(self.rows)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} attributes>"

    def __getstate__(self) -> dict[str, object]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """What a pickle holds beside the fields is worked out anew. Earlier releases named the fields `_rows` etc."""
        state = {name.removeprefix("_"): value for name, value in state.items()}
        self.__dict__.update({each.name: state[each.name] for each in fields(self) if each.name in state})

    def names(self, ids: Sequence[int] | np.ndarray | None = None) -> list[str]:
        """The attributes with these ids (default: all) as strings, such as `word[-1] word[0]=New|York`."""
        names, dense, groups = [], self.num_dense, list(self.groups)
        for i in range(len(self)) if ids is None else map(int, ids):
            if i < dense:
                names.append(self._dimension_name(i % self.dimensions) + "^2" * (i >= self.dimensions))
                continue
            group, *symbols = self.rows[i - dense].tolist()
            first, *pieces = groups[group]
            names.append(
                first + "".join(self.symbols[s - 1] + piece for s, piece in zip(symbols, pieces, strict=False))
            )
        return names

    @property
    def reads_documents(self) -> bool:
        """Whether a token's vector depends on the other sentences of its document."""
        return any(each.context for each in self.featurisers)

    def _dimension_name(self, i: int) -> str:
        name = self.dense.name(i, self.num_given) if i < self.num_given else f"vector[{i}]"
        origin = self.origin[i] if self.origin else 0
        return f"({name} {'-' if origin > 0 else '+'} {abs(origin):.15g})" if origin else name

    @property
    def width(self) -> int:
        """The numbers in a token's own vector."""
        return self.num_given // len(self.dense.window)

    @property
    def num_dense(self) -> int:
        return self.dimensions * (1 + self.squares)

    @property
    def num_given(self) -> int:
        """The dimensions that come from a corpus's own vectors."""
        return self.dimensions - sum(each.width for each in self.featurisers)

    @property
    def functions(self) -> set[str]:
        return {name for template in self.templates for term in template.terms for name in term.functions}

    @cached_property
    def groups(self) -> dict[tuple[str, ...], int]:
        return {pieces: i for i, pieces in enumerate(dict.fromkeys(template.pieces for template in self.templates))}

    @cached_property
    def single(self) -> list[Template]:
        """The templates that give one attribute a token."""
        return [template for template in self.templates if template != GIVEN and not template.is_bag]

    @cached_property
    def bags(self) -> list[Template]:
        return [template for template in self.templates if template == GIVEN or template.is_bag]

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.grouped, self.symbol_of, self.place_values)

    @property
    def grouped(self) -> list[tuple[int, Template]]:
        """The single templates, each after its group."""
        return [(self.groups[template.pieces], template) for template in self.single]

    @cached_property
    def symbol_of(self) -> dict[str, int]:
        return dict(zip(self.symbols, range(1, len(self.symbols) + 1), strict=True))

    @cached_property
    def table(self) -> KeyTable:
        """The index of each attribute's row, by its key."""
        return KeyTable(_keys(self.rows, self.place_values))

    @cached_property
    def place_values(self) -> np.ndarray:
        return _place_values_for(len(self.groups), len(self.symbols), max(map(len, self.groups), default=1))

    def numbering(self, strings: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(self.symbol_of.get, strings, repeat(0)), np.int32, len(strings))

    def with_dense(self, dense: Dimensions) -> "Vocabulary":
        return replace(self, dense=dense, dimensions=self.width * len(dense.window))

    def with_featurisers(self, *featurisers: Featuriser) -> "Vocabulary":
        dimensions = self.dimensions + sum(each.width for each in featurisers)
        return replace(self, dimensions=dimensions, featurisers=(*self.featurisers, *featurisers))

    def sorted(self, kept: np.ndarray | None = None) -> tuple["Vocabulary", np.ndarray]:
        """In an order that tells nothing of the training text's, and with no string that no attribute uses.

        Args:
            kept: Which attributes stay, if not all. A vector's dimensions always do.

        Returns:
            The new vocabulary, and the id that each of its attributes had.
        """
        dense = self.num_dense
        ids = np.arange(len(self.rows)) if kept is None else np.flatnonzero(kept[dense:])
        rows = self.rows.take(ids, axis=0)

        is_used = np.zeros(len(self.symbols) + 1, bool)
        is_used[rows[:, 1:]] = True
        used = sorted(np.flatnonzero(is_used[1:]).tolist(), key=self.symbols.__getitem__)
        new_symbol = np.zeros(len(is_used), np.int32)
        new_symbol[np.array(used, int) + 1] = np.arange(1, len(used) + 1)
        rows[:, 1:] = new_symbol[rows[:, 1:]]

        place_values = _place_values_for(len(used) + 1, len(used), rows.shape[1])
        order = np.argsort(_keys(rows, place_values[::-1]))
        vocabulary = replace(self, rows=rows.take(order, axis=0), symbols=[self.symbols[i] for i in used])
        return vocabulary, np.concatenate([np.arange(dense), dense + ids[order]])


def _place_values_for(num_groups: int, num_symbols: int, width: int) -> np.ndarray:
    groups, radix = num_groups | 1, (num_symbols + 1) | 1  # odd, so that wrapping round loses no digit
    return np.array([1, *(groups * radix**i % 2**64 for i in range(width - 1))], np.uint64)


def build(
    values: Values,
    templates: Sequence[Template],
    min_count: int = 1,
    base: Vocabulary | None = None,
    share: Share = WHOLE,
) -> Vocabulary:
    """The attributes that occur `min_count` times or more. Those of a `base` come first, and keep their ids."""
    corpus, gazetteers = values.corpus, values.gazetteers
    empty = Vocabulary(tuple(corpus.columns), (), gazetteers)
    dimensions = 0 if corpus.vectors is None else corpus.vectors.shape[1]
    base = replace(base, gazetteers=gazetteers) if base is not None else replace(empty, dimensions=dimensions)
    of_labels = [template for template in templates if not template.on_transition]
    of_labels += [GIVEN] if corpus.attributes is not None else []
    vocabulary = _extend(base, of_labels, values, min_count, share, first_position=0)
    if of_steps := [template for template in templates if template.on_transition]:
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
    is_new = (counts >= min_count) & (vocabulary.table.find(_keys(rows, vocabulary.place_values)) < 0)
    return replace(vocabulary, rows=_scratch.put_away(np.concatenate([known, rows.compress(is_new, axis=0)])))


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
    _symbols_for(strings_read(vocabulary.single, values), symbol_of)
    place_values = _place_values_for(1, len(symbol_of), width)
    for group in vocabulary.groups.values():
        if members := [member for member in vocabulary.grouped if member[0] == group]:
            rows, counts = Reader(members, symbol_of, place_values).read(values).count(first_position)
            order = np.argsort(_keys(rows[:, 1:], place_values[1:]))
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
    strings_in, rows_in = share.gather(strings), share.gather(rows)
    strings, ids = number(flatten(strings_in))
    for its_rows, its_ids in zip(rows_in, np.split(ids, np.cumsum(list(map(len, strings_in)))[:-1]), strict=True):
        its_rows[:, 1:] = np.r_[0, its_ids + 1][its_rows[:, 1:]]
    rows = np.concatenate(rows_in)
    keys = _keys(rows, _place_values_for(int(rows[:, 0].max(initial=0)) + 1, len(strings), rows.shape[1]))
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return strings, rows[firsts], np.bincount(inverse, np.concatenate(share.gather(counts)))


def _keys(rows: np.ndarray, place_values: np.ndarray) -> np.ndarray:
    keys = np.zeros(len(rows), np.uint64)
    for column, place_value in zip(rows.T, place_values, strict=True):
        keys += column.astype(np.uint64) * place_value
    return keys
