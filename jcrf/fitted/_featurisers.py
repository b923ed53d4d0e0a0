"""What gives each token a vector: word vectors, and a frozen or fine-tuned encoder.

Each is a `Featuriser` whose fields are all that a model file holds of it. JAX comes only with an encoder.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from jcrf import _files, _progress
from jcrf._errors import InputError
from jcrf._migrations import encoder_fields
from jcrf.data import Corpus
from jcrf.data._internal import Sets, locate, number
from jcrf.features._internal import Featuriser, main_column, read_word_vectors

if TYPE_CHECKING:
    from jcrf._schema import Config
    from jcrf.encoders import Encoder
    from jcrf.encoders._internal import Params

SPREAD = 0.2
"""The standard deviation of each dimension, beside attributes that are 0 or 1. It was chosen on held-out data."""
FROZEN_CONTEXT = 512
FINE_TUNED_CONTEXT = 128
"""The defaults of `features.encoder_context`. Fine-tuning reads a passage for each sentence, so it has shorter ones."""


class _Prepared(NamedTuple):
    made_by: tuple[str, int, int]
    """The encoder's checksum, reading and context."""
    vectors: np.ndarray


_prepared: WeakKeyDictionary[Corpus, _Prepared] = WeakKeyDictionary()
"""The vectors of the sets that training has read, so that scoring them does not run the encoder again."""


@dataclass(frozen=True, eq=False)
class WordVectors:
    """A table of words' vectors, which the model file holds whole."""

    name: ClassVar[str] = "word_vectors"
    context: ClassVar[int] = 0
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
        """A word that is listed twice has its first row."""
        return {word: row for row, word in reversed(list(enumerate(self.words.split("\n"))))}

    def __call__(self, corpus: Corpus, column: str) -> np.ndarray:
        words, codes = number(corpus.columns[column])
        rows = np.array([self._rows.get(word, self._rows.get(word.lower(), -1)) for word in words], int)
        return self.table[rows].astype(np.float32).take(codes, axis=0)


@dataclass(frozen=True, eq=False)
class Frozen:
    """A published encoder, which the model file names, and the mean and scale that standardise its vectors."""

    name: ClassVar[str] = "encoder"
    checksum: str
    width: int
    source: str
    revision: str | None
    mean: np.ndarray
    scale: np.ndarray
    reading: int = 1
    """As `features.encoder_reading`. A model file that does not say has the first."""
    context: int = 0
    """As `features.encoder_context`. A model file that does not say has none."""

    def __str__(self) -> str:
        return f"{self.source} at {self.revision}" if self.revision else self.source

    def __call__(self, corpus: Corpus, column: str) -> np.ndarray:
        from jcrf.encoders._internal import frozen_vectors

        prepared = _prepared.get(corpus)
        if prepared is not None and prepared.made_by == (self.checksum, self.reading, self.context):
            vectors = prepared.vectors
        else:
            copy = os.environ.get("JCRF_ENCODER")
            encoder, params = _published(self.source, self.revision, self.checksum, self.reading, copy)
            vectors = frozen_vectors(encoder, params, _passages(encoder, corpus, column, self.context))
        standardised: np.ndarray = (vectors - self.mean) * self.scale
        return standardised


@dataclass(frozen=True, eq=False)
class FineTuned:
    """An encoder that was trained with the model, whose file holds its weights."""

    name: ClassVar[str] = "fine_tuned"
    checksum: str
    """That of the encoder from which it began."""
    width: int
    encoder: dict[str, Any]
    """The fields of an `Encoder`."""
    params: Params
    context: int = 0
    """As for `Frozen`."""

    def __str__(self) -> str:
        return f"{self.encoder['name']}, fine-tuned"

    @cached_property
    def _loaded(self) -> tuple[Encoder, Params]:
        from jcrf.encoders import Encoder
        from jcrf.encoders._internal import replicated

        return Encoder(**encoder_fields(self.encoder)), replicated(self.params)

    def __call__(self, corpus: Corpus, column: str) -> np.ndarray:
        from jcrf.encoders._internal import vectors_of

        encoder, params = self._loaded
        return vectors_of(encoder, params, _passages(encoder, corpus, column, self.context))


BY_NAME: dict[str, type[WordVectors | Frozen | FineTuned]] = {
    each.name: each for each in (WordVectors, Frozen, FineTuned)
}


def featurisers_for(config: Config, sets: Sets) -> tuple[Featuriser, ...]:
    """An encoder that is to be fine-tuned is not among them until it has been."""
    features = config.features
    if (features.word_vectors or features.encoder) and not sets.train.columns:
        raise InputError(f"{sets.train.source}: has no column of words, which an encoder or word vectors need")
    found: list[Featuriser] = []
    if features.word_vectors:
        found.append(_word_vectors(*read_word_vectors(locate(features.word_vectors))))
    if features.encoder and not config.train.fine_tune:
        context = context_for(features.encoder_context, FROZEN_CONTEXT, sets.train)
        found.append(_frozen(features.encoder, features.encoder_reading, context, sets))
    return tuple(found)


class Pretrained(NamedTuple):
    """An encoder to fine-tune, and a training set as it reads that.

    Attributes:
        encoder, params: As `encoders.load` gives them.
        sentences: The words of each sequence.
        passages: The runs of sentences that are read together.
        context: The value of `features.encoder_context`.
    """

    encoder: Encoder
    params: Params
    sentences: list[list[str]]
    passages: list[range]
    context: int

    @staticmethod
    def of(config: Config, corpus: Corpus) -> Pretrained:
        from jcrf.encoders._internal import load_with_reading, passages_of

        features = config.features
        if features.encoder is None:
            raise InputError(f"{config.model.kind} needs features.encoder: the encoder to train")
        encoder, params = load_with_reading(features.encoder, None, features.encoder_reading)
        sentences = words_of(corpus)
        context = context_for(features.encoder_context, FINE_TUNED_CONTEXT, corpus)
        passages = passages_of(encoder, sentences, corpus.marked_documents, context)
        return Pretrained(encoder, params, sentences, passages, context)


def context_for(asked: int | None, usual: int, train: Corpus) -> int:
    """By default, a model reads documents only if it has learnt from some."""
    if asked is not None:
        return asked
    return usual if (train.marked_documents >= 0).any() else 0


def words_of(corpus: Corpus) -> list[list[str]]:
    return corpus.split(corpus.columns[main_column(list(corpus.columns))])


def _passages(encoder: Encoder, corpus: Corpus, column: str, context: int) -> list[list[str]]:
    """The corpus's words, in the runs that the encoder reads together."""
    from jcrf.encoders._internal import joined, passages_of

    sentences = corpus.split(corpus.columns[column])
    return joined(sentences, passages_of(encoder, sentences, corpus.marked_documents, context))


def _word_vectors(words: list[str], table: np.ndarray) -> WordVectors:
    table -= table.mean(0, float)
    spread = np.sqrt(np.square(table).mean(0, float))
    table *= SPREAD / np.where(spread > 0, spread, 1)
    table = np.pad(table.astype(np.float16), ((0, 1), (0, 0)))
    lines = "\n".join(words)
    checksum = _files.digest({"table": table, "words": np.frombuffer(lines.encode(), np.uint8)})
    return WordVectors(checksum, table.shape[1], lines, table)


def _frozen(source: str, reading: int, context: int, sets: Sets) -> Frozen:
    from jcrf.encoders._internal import cached_vectors, load_with_reading, replicated

    encoder, params = load_with_reading(source, None, reading)
    params = replicated(params)
    corpora = [sets.train, *sets.held_out.values()]
    with _progress.counting("encoding tokens", sum(corpus.num_tokens for corpus in corpora)) as advance:
        for corpus in corpora:
            passages = _passages(encoder, corpus, main_column(list(corpus.columns)), context)
            vectors = cached_vectors(encoder, params, passages, advance)
            _prepared[corpus] = _Prepared((encoder.checksum, reading, context), vectors)
    vectors = _prepared[sets.train].vectors
    mean = vectors.mean(0, float).astype(np.float32)
    scale = (SPREAD / vectors.std(0, float).clip(1e-3)).astype(np.float32)
    return Frozen(encoder.checksum, encoder.width, source, encoder.revision, mean, scale, reading, context)


@lru_cache(maxsize=2)
def _published(
    source: str, revision: str | None, checksum: str, reading: int, copy: str | None
) -> tuple[Encoder, Params]:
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
