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

    def __call__(self, corpus: Corpus, column: str) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Templates, and the attributes that they gave in training. `len` counts the attributes.

    The dimensions of the tokens' vectors, where they have any, are the first attributes.
    """

    columns: tuple[str, ...]
    """The input columns of a token."""
    _templates: tuple[Template, ...]
    _gazetteers: Mapping[str, Gazetteer | Lexicon] = field(default_factory=dict)
    """And the lexicons."""
    _symbols: Sequence[str] = ()
    """Symbol i + 1."""
    _rows: np.ndarray = field(default_factory=lambda: np.zeros((0, 1), np.int32))
    _dimensions: int = 0
    _squares: bool = False
    """Whether each vector is followed by its squares, in which Gaussian models are linear."""
    _binary: bool = False
    """Whether an attribute counts only as present or absent, as in a Bernoulli model."""
    transitions: "Vocabulary | None" = None
    """The attributes of the `transition:` templates, if there are any."""
    _origin: tuple[float, ...] = ()
    """With `_squares`, the point from which the vectors are measured, so that x and x squared do not cancel."""
    _dense: Dimensions = AS_THEY_ARE
    """How the tokens' vectors become those `_dimensions` numbers."""
    _featurisers: tuple[Featuriser, ...] = ()
    """Their vectors come after a corpus's own, and count in `_dimensions`."""

    def __len__(self) -> int:
        return self._num_dense + len(self._rows)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} attributes>"

    def __getstate__(self) -> dict[str, object]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """What a pickle holds beside the fields is worked out anew, as another release may have laid it out."""
        self.__dict__.update({each.name: state[each.name] for each in fields(self) if each.name in state})

    def names(self, ids: Sequence[int] | np.ndarray | None = None) -> list[str]:
        """The attributes with these ids (default: all) as strings, such as `word[-1] word[0]=New|York`."""
        names, dense, groups = [], self._num_dense, list(self._groups)
        for i in range(len(self)) if ids is None else map(int, ids):
            if i < dense:
                names.append(self._dimension_name(i % self._dimensions) + "^2" * (i >= self._dimensions))
                continue
            group, *symbols = self._rows[i - dense].tolist()
            first, *pieces = groups[group]
            names.append(
                first + "".join(self._symbols[s - 1] + piece for s, piece in zip(symbols, pieces, strict=False))
            )
        return names

    @property
    def reads_documents(self) -> bool:
        """Whether a token's vector depends on the other sentences of its document."""
        return any(getattr(each, "context", 0) for each in self._featurisers)

    def _dimension_name(self, i: int) -> str:
        name = self._dense.name(i, self._num_given) if i < self._num_given else f"vector[{i}]"
        origin = self._origin[i] if self._origin else 0
        return f"({name} {'-' if origin > 0 else '+'} {abs(origin):.15g})" if origin else name

    @property
    def _width(self) -> int:
        """The numbers in a token's own vector."""
        return self._num_given // len(self._dense.window)

    @property
    def _num_dense(self) -> int:
        return self._dimensions * (1 + self._squares)

    @property
    def _num_given(self) -> int:
        """The dimensions that come from a corpus's own vectors."""
        return self._dimensions - sum(each.width for each in self._featurisers)

    @property
    def _functions(self) -> set[str]:
        return {name for template in self._templates for term in template.terms for name in term.functions}

    @cached_property
    def _groups(self) -> dict[tuple[str, ...], int]:
        return {pieces: i for i, pieces in enumerate(dict.fromkeys(template.pieces for template in self._templates))}

    @cached_property
    def _single(self) -> list[Template]:
        """The templates that give one attribute a token."""
        return [template for template in self._templates if template != GIVEN and not template.is_bag]

    @cached_property
    def _bags(self) -> list[Template]:
        return [template for template in self._templates if template == GIVEN or template.is_bag]

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self._grouped, self._symbol_of, self._place_values)

    @property
    def _grouped(self) -> list[tuple[int, Template]]:
        """The single templates, each after its group."""
        return [(self._groups[template.pieces], template) for template in self._single]

    @cached_property
    def _symbol_of(self) -> dict[str, int]:
        return dict(zip(self._symbols, range(1, len(self._symbols) + 1), strict=True))

    @cached_property
    def _table(self) -> KeyTable:
        """The index of each attribute's row, by its key."""
        return KeyTable(_keys(self._rows, self._place_values))

    @cached_property
    def _place_values(self) -> np.ndarray:
        return _place_values(len(self._groups), len(self._symbols), max(map(len, self._groups), default=1))

    def _numbering(self, strings: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(self._symbol_of.get, strings, repeat(0)), np.int32, len(strings))

    def _reading(self, dense: Dimensions) -> "Vocabulary":
        return replace(self, _dense=dense, _dimensions=self._width * len(dense.window))

    def _with(self, *featurisers: Featuriser) -> "Vocabulary":
        dimensions = self._dimensions + sum(each.width for each in featurisers)
        return replace(self, _dimensions=dimensions, _featurisers=(*self._featurisers, *featurisers))

    def _sorted(self, kept: np.ndarray | None = None) -> tuple["Vocabulary", np.ndarray]:
        """In an order that tells nothing of the training text's, and with no string that no attribute uses.

        Args:
            kept: Which attributes stay, if not all. A vector's dimensions always do.

        Returns:
            The new vocabulary, and the id that each of its attributes had.
        """
        dense = self._num_dense
        ids = np.arange(len(self._rows)) if kept is None else np.flatnonzero(kept[dense:])
        rows = self._rows.take(ids, axis=0)

        is_used = np.zeros(len(self._symbols) + 1, bool)
        is_used[rows[:, 1:]] = True
        used = sorted(np.flatnonzero(is_used[1:]).tolist(), key=self._symbols.__getitem__)
        new_symbol = np.zeros(len(is_used), np.int32)
        new_symbol[np.array(used, int) + 1] = np.arange(1, len(used) + 1)
        rows[:, 1:] = new_symbol[rows[:, 1:]]

        place_values = _place_values(len(used) + 1, len(used), rows.shape[1])
        order = np.argsort(_keys(rows, place_values[::-1]))
        vocabulary = replace(self, _rows=rows.take(order, axis=0), _symbols=[self._symbols[i] for i in used])
        return vocabulary, np.concatenate([np.arange(dense), dense + ids[order]])


def _place_values(num_groups: int, num_symbols: int, width: int) -> np.ndarray:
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
    base = replace(base, _gazetteers=gazetteers) if base is not None else replace(empty, _dimensions=dimensions)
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
    vocabulary = replace(base, _templates=tuple(dict.fromkeys([*base._templates, *templates])))
    width = max(map(len, vocabulary._groups), default=1)
    symbol_of = defaultdict(count(len(base._symbols) + 1).__next__, base._symbol_of)
    found = [
        *_count_single(vocabulary, values, symbol_of, width, first_position),
        *_count_bags(vocabulary, values, symbol_of, width, first_position),
    ]
    rows = np.concatenate([np.zeros((0, width), np.int32), *(each.rows for each in found)])
    counts = np.concatenate([np.zeros(0, int), *(each.counts for each in found)])
    strings, rows, counts = _merged(share, list(symbol_of), rows, counts)

    known = np.pad(base._rows, ((0, 0), (0, width - base._rows.shape[1])))
    vocabulary = replace(vocabulary, _symbols=strings, _rows=known)
    is_new = (counts >= min_count) & (vocabulary._table.find(_keys(rows, vocabulary._place_values)) < 0)
    return replace(vocabulary, _rows=_scratch.put_away(np.concatenate([known, rows.compress(is_new, axis=0)])))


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
    _symbols_for(strings_read(vocabulary._single, values), symbol_of)
    place_values = _place_values(1, len(symbol_of), width)
    for group in vocabulary._groups.values():
        if members := [member for member in vocabulary._grouped if member[0] == group]:
            rows, counts = Reader(members, symbol_of, place_values).read(values).count(first_position)
            order = np.argsort(_keys(rows[:, 1:], place_values[1:]))
            yield _Counted(rows.take(order, axis=0), counts[order])


def _count_bags(
    vocabulary: Vocabulary, values: Values, symbol_of: defaultdict[str, int], width: int, first_position: int
) -> Iterator[_Counted]:
    numbering = partial(_symbols_for, symbol_of=symbol_of)
    for template, tokens, symbols, amounts in bags(values, vocabulary._bags, numbering):
        is_counted = positions(values.corpus.lengths)[tokens] >= first_position
        counts = np.bincount(symbols, is_counted * (1 if template == GIVEN else amounts)).astype(int)
        found = np.flatnonzero(counts)
        rows = np.zeros((len(found), width), np.int32)
        rows[:, 0] = vocabulary._groups[template.pieces]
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
    keys = _keys(rows, _place_values(int(rows[:, 0].max(initial=0)) + 1, len(strings), rows.shape[1]))
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return strings, rows[firsts], np.bincount(inverse, np.concatenate(share.gather(counts)))


def _keys(rows: np.ndarray, place_values: np.ndarray) -> np.ndarray:
    keys = np.zeros(len(rows), np.uint64)
    for column, place_value in zip(rows.T, place_values, strict=True):
        keys += column.astype(np.uint64) * place_value
    return keys
