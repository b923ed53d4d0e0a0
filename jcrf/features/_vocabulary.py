"""The attributes that a model knows, and how they are found in new text.

An attribute is a row of integers: its group (the templates that share attributes), then a symbol for each term. It is
looked up by a 64-bit key, the row read as one number. That is exact while groups x symbols^terms < 2^64; a wider row
wraps round, and two of those share a key with a chance of about 1e-19.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import repeat
from typing import ClassVar, Protocol

import numpy as np

from jcrf._migrations import Discarded
from jcrf._native.tagging import KeyTable
from jcrf.data import Corpus
from jcrf.features._dimensions import AS_THEY_ARE, Dimensions
from jcrf.features._gazetteer import Gazetteer
from jcrf.features._lexicon import Lexicon
from jcrf.features._symbols import GIVEN, Reader
from jcrf.features._templates import Template

MAX_WEIGHTS = 500_000_000
"""The most attributes x labels in a model: 2 GB as float32."""
Recipe = Discarded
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

    The dimensions of the tokens' vectors, where they have any, are the first attributes. The members that the API
    reference leaves out are for jcrf's own packages, and may change.
    """

    columns: tuple[str, ...]
    """The input columns of a token."""
    templates: tuple[Template, ...]
    """Parsed."""
    gazetteers: Mapping[str, Gazetteer | Lexicon] = field(default_factory=dict)
    """The gazetteers and the lexicons, by the names that templates use."""
    symbols: Sequence[str] = ()
    """The strings that attributes hold. That at index i is symbol i + 1."""
    rows: np.ndarray = field(default_factory=lambda: np.zeros((0, 1), np.int32))
    """[attributes, 1 + terms]: the group and the symbols of each attribute that a template gave."""
    dimensions: int = 0
    """How many numbers a token has."""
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

    def __setstate__(self, state: dict[str, object]) -> None:
        """What a pickle holds beside the fields is worked out anew. Earlier releases named the fields `_rows` etc."""
        state = {name.removeprefix("_"): value for name, value in state.items()}
        self.__dict__.update({each.name: state[each.name] for each in fields(self) if each.name in state})

    def names(self, ids: Sequence[int] | np.ndarray | None = None) -> list[str]:
        """Attributes as strings, such as `word[-1] word[0]=New|York`.

        Args:
            ids: Those to name. By default, all.

        Returns:
            A name for each id.
        """
        groups = list(self.groups)
        num_dense = self.num_dense
        names = []
        for i in range(len(self)) if ids is None else map(int, ids):
            if i < num_dense:
                name = self._dimension_name(i % self.dimensions)
                names.append(name if i < self.dimensions else f"{name}^2")
                continue
            group, *symbols = self.rows[i - num_dense].tolist()
            first, *pieces = groups[group]
            values = (self.symbols[symbol - 1] + piece for symbol, piece in zip(symbols, pieces, strict=False))
            names.append(first + "".join(values))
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
        """The attributes that are numbers. They come first."""
        return self.dimensions * (1 + self.squares)

    @property
    def num_given(self) -> int:
        """The dimensions that come from a corpus's own vectors."""
        return self.dimensions - sum(each.width for each in self.featurisers)

    @property
    def functions(self) -> set[str]:
        """The names of those that the templates apply."""
        return {name for template in self.templates for term in template.terms for name in term.functions}

    @cached_property
    def groups(self) -> dict[tuple[str, ...], int]:
        """The number of each group of templates that share attributes, by the pieces of their name."""
        return {pieces: i for i, pieces in enumerate(dict.fromkeys(template.pieces for template in self.templates))}

    @cached_property
    def single(self) -> list[Template]:
        """The templates that give one attribute a token."""
        return [template for template in self.templates if template != GIVEN and not template.is_bag]

    @cached_property
    def bags(self) -> list[Template]:
        """The templates that give any number of attributes a token."""
        return [template for template in self.templates if template == GIVEN or template.is_bag]

    @cached_property
    def reader(self) -> Reader:
        """The single templates, compiled."""
        return Reader(self.grouped, self.symbol_of, self.place_values)

    @property
    def grouped(self) -> list[tuple[int, Template]]:
        """The group of each single template, and the template."""
        return [(self.groups[template.pieces], template) for template in self.single]

    @cached_property
    def symbol_of(self) -> dict[str, int]:
        """The symbol of each string."""
        return dict(zip(self.symbols, range(1, len(self.symbols) + 1), strict=True))

    @cached_property
    def table(self) -> KeyTable:
        """The index of each attribute's row, by its key."""
        return KeyTable(keys_of(self.rows, self.place_values))

    @cached_property
    def place_values(self) -> np.ndarray:
        """What each number in a row is multiplied by, to make its key."""
        return place_values_for(len(self.groups), len(self.symbols), max(map(len, self.groups), default=1))

    def numbering(self, strings: Sequence[str]) -> np.ndarray:
        """Each string's symbol, or 0."""
        return np.fromiter(map(self.symbol_of.get, strings, repeat(0)), np.int32, len(strings))

    def with_dense(self, dense: Dimensions) -> "Vocabulary":
        """Reading the tokens' own vectors in this way."""
        return replace(self, dense=dense, dimensions=self.width * len(dense.window))

    def with_featurisers(self, *featurisers: Featuriser) -> "Vocabulary":
        """With their vectors after the others."""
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

        place_values = place_values_for(len(used) + 1, len(used), rows.shape[1])
        order = np.argsort(keys_of(rows, place_values[::-1]))
        vocabulary = replace(self, rows=rows.take(order, axis=0), symbols=[self.symbols[i] for i in used])
        return vocabulary, np.concatenate([np.arange(dense), dense + ids[order]])


def place_values_for(num_groups: int, num_symbols: int, width: int) -> np.ndarray:
    """What each number in a row is multiplied by. The radices are odd, so that wrapping round loses no digit."""
    groups = num_groups | 1
    radix = (num_symbols + 1) | 1
    return np.array([1, *(groups * radix**i % 2**64 for i in range(width - 1))], np.uint64)


def keys_of(rows: np.ndarray, place_values: np.ndarray) -> np.ndarray:
    """Each row, read as one number."""
    keys = np.zeros(len(rows), np.uint64)
    for column, place_value in zip(rows.T, place_values, strict=True):
        keys += column.astype(np.uint64) * place_value
    return keys
