"""Entities: how a model's states spell them, and their places in the text."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jcrf._caching import cached_while_alive
from jcrf._errors import InputError
from jcrf._native.tagging import FoundEntities, Spelling
from jcrf.data import Corpus
from jcrf.fitted._model import Model
from jcrf.fitted._results import Entity, words
from jcrf.fitted._states import Bools, Ints
from jcrf.schemes import Span
from jcrf.schemes._internal import joined, parse_label


@dataclass(frozen=True, eq=False)
class Reading:
    """How a model's states are read as entities."""

    types: list[str]
    type_of: Ints
    """Each state's index in `types`, or -1."""
    joins: Bools
    """[previous, next]: which pairs of states lie in one entity."""
    merges: list[bool]
    """For each type, whether its labels could not tell two entities that touch from one."""

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling(self.type_of.tolist(), self.joins, self.merges)


@cached_while_alive
def reading_of(model: Model, scheme: str | None) -> Reading:
    tags = model.tags(scheme)
    if tags is None:
        raise InputError(
            "the model's labels follow no tag scheme, so they spell no entities; to have each run of one label "
            'as one, train with data.scheme=runs, or call tagger.answers(sentences).entities("runs")'
        )
    names = [None if role in ("O", "") else name for role, name in map(parse_label, tags)]
    types = sorted({name for name in names if name is not None})
    type_of = np.array([-1 if name is None else types.index(name) for name in names])
    joins = np.array([[joined(before, tag) for tag in tags] for before in tags])
    allowed = model.states.allowed
    parts = ~joins if allowed is None else ~joins & allowed.transitions
    merges = [not parts[np.ix_(type_of == i, type_of == i)].any() for i in range(len(types))]
    return Reading(types, type_of, joins, merges)


def inner_spans_in(found: FoundEntities, model: Model, num_sequences: int) -> list[list[Span]] | None:
    """Each sequence's entities that lie inside another. None where there are none at all."""
    rows = found.inner_spans()
    if not rows:
        return None
    types = reading_of(model, None).types
    inner: list[list[Span]] = [[] for _ in range(num_sequences)]
    for sequence, begin, end, kind in rows:
        inner[sequence].append(Span(begin, end, types[kind]))
    return inner


def entities_in(corpus: Corpus, found: FoundEntities, types: list[str]) -> list[list[Entity]]:
    """Those of each sequence, with their characters in its raw text, or else in its tokens joined by spaces."""
    if corpus.texts is not None and corpus.offsets is not None:
        return found.in_texts(Entity, types, list(corpus.texts), corpus.offsets)
    return found.in_tokens(Entity, types, list(words(corpus)))
