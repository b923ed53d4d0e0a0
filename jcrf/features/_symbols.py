"""The values that templates read, as integers.

A function runs once for each distinct string, and the compiled code joins the results as integers, so no string is
built for each token and template.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from jcrf._errors import InputError
from jcrf._migrations import Discarded
from jcrf._native.tagging import Templates, Text
from jcrf.data import Corpus
from jcrf.data._internal import flatten, number, positions
from jcrf.features import _functions
from jcrf.features._gazetteer import MARKS, Gazetteer
from jcrf.features._lexicon import Lexicon
from jcrf.features._templates import Template

Numbering = Callable[[Sequence[str]], np.ndarray]
"""Gives each string its symbol: a positive integer, or 0 where it is unknown."""
View = tuple[str, tuple[str, ...]]
"""A column, and the functions applied to it."""
GIVEN = Template(("", ""), ())
"""Stands for the ready-made attributes of a corpus."""
Terms = Discarded
"""Stored pickles name it."""


class Values(dict[View, tuple[list[str], np.ndarray]]):
    """The views of a corpus, each worked out once, as (strings, an index into them for each token)."""

    def __init__(self, corpus: Corpus, gazetteers: Mapping[str, Gazetteer | Lexicon]) -> None:
        self.corpus = corpus
        self.gazetteers = gazetteers

    def __missing__(self, view: View) -> tuple[list[str], np.ndarray]:
        column, functions = view
        if functions:
            strings, codes = self[column, functions[:-1]]
            found = self._apply(functions[-1], strings, codes)
        else:
            found = self._number(column)
        self[view] = found
        return found

    def _number(self, column: str) -> tuple[list[str], np.ndarray]:
        corpus = self.corpus
        strings, codes = number(corpus.columns[column])
        if len(codes) != corpus.num_tokens:
            raise InputError(f"{corpus.source}: has {corpus.num_tokens} tokens, but {len(codes)} values of {column!r}")
        return strings, codes

    def _apply(self, name: str, strings: list[str], codes: np.ndarray) -> tuple[list[str], np.ndarray]:
        if name in self.gazetteers:
            listed = self.gazetteers[name]
            if isinstance(listed, Lexicon):
                return listed.values(strings), codes
            return MARKS, listed.marks([strings[code] for code in codes.tolist()], self.corpus.lengths)
        function = _functions.of_a_token(name)
        if function:
            return list(map(function, strings)), codes
        if name[0] == "@":
            return _at_place(int(name[1:]), strings, codes, self.corpus)
        _, distance = _functions.numbered(name)  # of `repeats`, which is all that is left
        codes = number(strings)[1][codes]
        repeats = (codes == np.roll(codes, distance)) & (positions(self.corpus.lengths) >= distance)
        return ["False", "True"], repeats.astype(np.int32)


def _at_place(place: int, strings: list[str], codes: np.ndarray, corpus: Corpus) -> tuple[list[str], np.ndarray]:
    """For each token, the value of its sequence's first (1), second (2) or last (-1) token, and so on."""
    lengths = corpus.lengths.repeat(corpus.lengths)
    index = lengths + place if place < 0 else np.full_like(lengths, place - 1)
    inside = index.clip(0, lengths - 1)
    past = (index - inside).clip(-5, 5)
    found = np.where(past, len(strings) + 5 + past, codes[corpus.starts.repeat(corpus.lengths) + inside])
    return [*strings, *map(_wapiti_edge, range(-5, 6))], found


def _wapiti_edge(past: int) -> str:
    """What Wapiti reads that many tokens before (negative) or after a sequence."""
    return f"_x{past:+}" if abs(past) < 5 else f"_x{past:+}"[:3] + "#"


class Reader:
    """Templates that give one attribute a token, compiled to read from any corpus.

    Args:
        templates: Each one's group, and the template.
        symbol_of: The symbol of each string. Any other string is 0, which no attribute has.
        place_values: What each number in an attribute's row is multiplied by, to make its key.
    """

    def __init__(
        self, templates: Sequence[tuple[int, Template]], symbol_of: dict[str, int], place_values: np.ndarray
    ) -> None:
        plain = [template for _, template in templates]
        self._views = views_of(plain)
        self._symbol_of = symbol_of
        view_index = {view: i for i, view in enumerate(self._views)}
        numbered = [
            (group, [(view_index[term.column, term.functions], term.offset) for term in template.terms])
            for group, template in templates
        ]
        reach = reach_of(plain)
        edges = [[symbol_of.get(string, 0) for string in edges_of(view, reach)] for view in self._views]
        self._compiled = Templates(numbered, place_values.tolist(), edges)

    def read(self, values: Values) -> Text:
        views = list(map(values.__getitem__, self._views))
        return Text(self._compiled, values.corpus.lengths, views, self._symbol_of)


def views_of(templates: Sequence[Template]) -> list[View]:
    """The different views that they read."""
    return list(dict.fromkeys((term.column, term.functions) for template in templates for term in template.terms))


def reach_of(templates: Sequence[Template]) -> int:
    """How far from a token they read."""
    return max((abs(term.offset) for template in templates for term in template.terms), default=0)


def edges_of(view: View, reach: int) -> list[str]:
    """What a view reads at the `reach` places after a sequence, and then at those before it.

    >>> edges_of(("word", ()), 2)
    ['_B+1', '_B+2', '_B-2', '_B-1']
    """
    _, functions = view
    places = [*range(1, reach + 1), *range(-reach, 0)]
    if functions and functions[0][0] == "%":  # Wapiti's expressions are tried past the ends too
        return _functions.map_tokens(functions[0], list(map(_wapiti_edge, places)))
    return [f"_B{place:+}" for place in places]


def strings_read(templates: Sequence[Template], values: Values) -> Iterator[str]:
    """All that a `Reader` of these templates meets, in the order in which training numbers it."""
    views = views_of(templates)
    reach = reach_of(templates)
    edges = [edges_of(view, reach) for view in [("", ()), *views]]
    return chain(*edges, *(values[view][0] for view in views))


def bags(
    values: Values, templates: Sequence[Template], numbering: Numbering
) -> Iterator[tuple[Template, np.ndarray, np.ndarray, np.ndarray]]:
    """For each template with any number of attributes a token: their tokens, symbols and values."""
    for template in templates:
        if template == GIVEN:
            each: Sequence[Mapping[str, float]] = values.corpus.attributes or []
        else:
            column, _, functions = template.terms[0]
            strings, codes = values[column, functions[:-1]]
            counts = [Counter(_functions.bag(functions[-1], string)) for string in strings]
            each = [counts[code] for code in codes.tolist()]
        tokens = np.repeat(np.arange(len(each), dtype=np.int32), [len(bag) for bag in each])
        names, codes = number(flatten(each))
        yield template, tokens, numbering(names)[codes], np.array(flatten(bag.values() for bag in each), float)
