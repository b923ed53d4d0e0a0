"""What gives each token a vector: word vectors, and a frozen or fine-tuned encoder.

Each is a `Featuriser` whose fields are all that a model file holds of it. JAX comes only with an encoder.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from jcrf import _files, _progress
from jcrf._errors import InputError
from jcrf.data import Corpus
from jcrf.data._internal import Sets, locate, number
from jcrf.features._internal import Featuriser, main_column, read_word_vectors

if TYPE_CHECKING:
    from jcrf._config import Config

SPREAD = 0.2
"""The standard deviation of each dimension, beside attributes that are 0 or 1. It was chosen on held-out data."""
_prepared: WeakKeyDictionary[Corpus, tuple[tuple[str, int], np.ndarray]] = WeakKeyDictionary()
"""For a set that training has read, an encoder's checksum and reading, and its vectors."""


@dataclass(frozen=True, eq=False)
class WordVectors:
    name: ClassVar[str] = "word_vectors"
    checksum: str
    width: int
    words: str
    """One a line."""
    table: np.ndarray
    """A row for each word, standardised; and then zeros, for all other words."""

    def __str__(self) -> str:
        return f"of {len(self.table) - 1:,} words"

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {word: row for row, word in reversed(list(enumerate(self.words.split("\n"))))}

    def __call__(self, corpus: Corpus, column: str) -> np.ndarray:
        words, codes = number(corpus.columns[column])
        rows = np.array([self._rows.get(word, self._rows.get(word.lower(), -1)) for word in words], int)
        return self.table[rows].astype(np.float32)[codes]


@dataclass(frozen=True, eq=False)
class Frozen:
    name: ClassVar[str] = "encoder"
    checksum: str
    width: int
    source: str
    revision: str | None
    mean: np.ndarray
    scale: np.ndarray
    reading: int = 1
    """As `features.encoder_reading`. A model file that does not say has the first."""

    def __str__(self) -> str:
        return f"{self.source} at {self.revision}" if self.revision else self.source

    def __call__(self, corpus: Corpus, column: str) -> np.ndarray:
        from jcrf.encoders._internal import FROZEN, vectors_of

        maker, vectors = _prepared.get(corpus, (None, None))
        if maker != (self.checksum, self.reading):
            loaded = _published(self.source, self.revision, self.checksum, self.reading, os.environ.get("JCRF_ENCODER"))
            vectors = vectors_of(*loaded, corpus.split(corpus.columns[column]), **FROZEN)
        return (vectors - self.mean) * self.scale


@dataclass(frozen=True, eq=False)
class FineTuned:
    name: ClassVar[str] = "fine_tuned"
    checksum: str
    """That of the encoder from which it began."""
    width: int
    encoder: dict[str, Any]
    params: Any

    def __str__(self) -> str:
        return f"{self.encoder['name']}, fine-tuned"

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from jcrf.encoders import Encoder
        from jcrf.encoders._internal import replicated

        return Encoder(**self.encoder), replicated(self.params)

    def __call__(self, corpus: Corpus, column: str) -> np.ndarray:
        from jcrf.encoders._internal import vectors_of

        return vectors_of(*self._loaded, corpus.split(corpus.columns[column]))


BY_NAME: dict[str, Any] = {each.name: each for each in (WordVectors, Frozen, FineTuned)}


def featurisers_for(config: Config, sets: Sets) -> tuple[Featuriser, ...]:
    """An encoder that is to be fine-tuned is not among them until it has been."""
    features, found = config.features, list[Any]()
    if (features.word_vectors or features.encoder) and not sets.train.columns:
        raise InputError(f"{sets.train.source}: has no column of words, which an encoder or word vectors need")
    if features.word_vectors:
        found.append(_word_vectors(*read_word_vectors(locate(features.word_vectors))))
    if features.encoder and not config.train.fine_tune:
        found.append(_frozen(features.encoder, features.encoder_reading, sets))
    return tuple(found)


def words_of(corpus: Corpus) -> list[list[str]]:
    return corpus.split(corpus.columns[main_column(list(corpus.columns))])


def _word_vectors(words: list[str], table: np.ndarray) -> WordVectors:
    table -= table.mean(0, float)
    table *= SPREAD / np.where(spread := np.sqrt(np.square(table).mean(0, float)), spread, 1)
    table, lines = np.pad(table.astype(np.float16), ((0, 1), (0, 0))), "\n".join(words)
    checksum = _files.digest({"table": table, "words": np.frombuffer(lines.encode(), np.uint8)})
    return WordVectors(checksum, table.shape[1], lines, table)


def _frozen(source: str, reading: int, sets: Sets) -> Frozen:
    from jcrf.encoders._internal import cached_vectors, load_with_reading, replicated

    encoder, params = load_with_reading(source, None, reading)
    params = replicated(params)
    corpora = [sets.train, *sets.held_out.values()]
    with _progress.counting("encoding tokens", sum(corpus.num_tokens for corpus in corpora)) as advance:
        for corpus in corpora:
            _prepared[corpus] = (encoder.checksum, reading), cached_vectors(encoder, params, words_of(corpus), advance)
    vectors = _prepared[sets.train][1]
    mean, scale = np.array([vectors.mean(0, float), SPREAD / vectors.std(0, float).clip(1e-3)], np.float32)
    return Frozen(encoder.checksum, encoder.width, source, encoder.revision, mean, scale, reading)


@lru_cache(maxsize=2)
def _published(source: str, revision: str | None, checksum: str, reading: int, copy: str | None) -> tuple[Any, Any]:
    from jcrf.encoders._internal import load_with_reading, replicated

    advice = f"JCRF_ENCODER names {copy} as its copy" if copy else "JCRF_ENCODER may name a folder that holds a copy"
    source = str(Path(copy).absolute()) if copy else source
    try:
        encoder, params = load_with_reading(source, revision, reading)
    except InputError as error:
        raise InputError(f"the model needs the encoder that it was trained with ({advice}): {error}") from None
    if encoder.checksum != checksum:
        raise InputError(
            f"{source}: is not the encoder that the model was trained with, as its checksum differs; {advice}"
        )
    return encoder, replicated(params)
