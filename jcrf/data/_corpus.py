"""Sequences of tokens, stored column by column."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import accumulate, chain, pairwise
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from jcrf import schemes
from jcrf._caching import cached_property
from jcrf._errors import InputError
from jcrf._native.tagging import number_strings
from jcrf.schemes._internal import has_entities

UNKNOWN = "?"
"""The label of a token that has none."""
MAX_LENGTH = 1_000_000
"""The most tokens in one sequence."""

T = TypeVar("T")
Json: TypeAlias = Any
"""A value as `json.loads` gives it. Only a file says which, so the code that reads one checks its shape."""
JsonObject = dict[str, Json]
Token = str | Sequence[str] | Mapping[str, object] | np.ndarray
"""A word, the strings of several columns, inputs by their names, or a vector."""


class Origin(NamedTuple):
    """Where a sequence came from."""

    file: str
    id: object = None
    """That of its document."""
    start: int | None = None
    """Where its text begins in that document."""


@dataclass(frozen=True, eq=False)
class Corpus:
    """Sequences laid end to end. A classification example is a sequence of one token.

    A token has any of three kinds of input: text columns, which templates read; named attributes with values; and a
    dense vector.
    """

    lengths: np.ndarray
    """Tokens in each sequence."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each input column, a string a token."""
    _: KW_ONLY
    token_labels: Sequence[str] | None = None
    """Where entities overlap, these spell the outermost."""
    attributes: Sequence[Mapping[str, float]] | None = None
    """For each token, ready-made attributes and their values."""
    vectors: np.ndarray | None = None
    """[tokens, dimensions]. NaN is a number that a table lacks."""
    weights: np.ndarray | None = None
    """How much each sequence counts in training."""
    documents: np.ndarray | None = None
    """The number of each sequence's document."""
    texts: Sequence[str] | None = None
    """The raw text of each sequence, where the tokens were cut from one."""
    offsets: np.ndarray | None = None
    """[tokens, 2]: where each token begins and ends in its sequence's text."""
    source: str = "the sentences"
    """The file's name, for messages."""
    lines: np.ndarray | None = None
    """The line of the source that each token came from."""
    inner_spans: Sequence[Sequence[schemes.Span]] | None = None
    """For each sequence, the entities that the labels leave out. None where there are none at all."""
    origins: Sequence[Origin] | None = None
    """Each sequence's file and document, where there are several."""
    lacks_document: np.ndarray | None = None
    """True for each sequence of a file that marks no documents, and that `documents` therefore counts as one."""
    TOKEN_FIELDS: ClassVar = ("token_labels", "attributes", "vectors", "offsets", "lines")
    """The fields with a value for each token, beside the columns."""
    SEQUENCE_FIELDS: ClassVar[tuple[str, ...]] = (
        "lengths", "weights", "documents", "texts", "inner_spans", "origins", "lacks_document",
    )  # fmt: skip
    """Those with a value for each sequence."""

    def __post_init__(self) -> None:
        if self.num_tokens > MAX_LENGTH and self.lengths.max() > MAX_LENGTH:
            longest = int(self.lengths.argmax())
            raise InputError(
                f"{self.where(self.starts[longest])}: the sequence is past the limit of {MAX_LENGTH:,} tokens; "
                "separate the sentences"
            )

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        return f"<Corpus from {self.source}: {len(self):,} sequences, {self.num_tokens:,} tokens>"

    @cached_property
    def num_tokens(self) -> int:
        """In all the sequences."""
        return sum(self.lengths.tolist())

    @cached_property
    def starts(self) -> np.ndarray:
        """The index of each sequence's first token."""
        return starts_of(self.lengths)

    @property
    def marked_documents(self) -> np.ndarray:
        """The number of each sequence's document, or -1 where its file marks none."""
        if self.documents is None:
            return np.full(len(self), -1)
        return self.documents if self.lacks_document is None else np.where(self.lacks_document, -1, self.documents)

    @property
    def sentences(self) -> list[list[Any]]:  # which kind of `Token` depends on the file
        """The tokens, as `Tagger` takes them: strings for one column, tuples for several, otherwise mappings."""
        if self.attributes is None and self.vectors is None:
            columns = list(self.columns.values())
            return self.split(columns[0] if len(columns) == 1 else list(zip(*columns, strict=True)))
        inputs: dict[str, Iterable[object]] = dict(self.columns)
        if self.attributes is not None:
            inputs["attributes"] = self.attributes
        if self.vectors is not None:
            inputs["vector"] = self.vectors
        return self.split([dict(zip(inputs, token, strict=True)) for token in zip(*inputs.values(), strict=True)])

    @property
    def labels(self) -> list[list[str]]:
        """The labels of each sequence."""
        if self.token_labels is None:
            raise InputError(f"{self.source}: has no labels")
        return self.split(self.token_labels)

    @property
    def spans(self) -> list[list[schemes.Span]]:
        """The entities of each sequence, those that overlap others too. Each comes before those inside it."""
        labels = self.labels
        if not has_entities(set(self.token_labels or ()) - {UNKNOWN}):
            return [[] for _ in labels]
        pairs = zip(map(schemes.spans, labels), self.inner_spans or [()] * len(self), strict=True)
        return [sorted([*outer, *inner], key=lambda span: (span.begin, -span.end, span.type)) for outer, inner in pairs]

    def split(self, values: Sequence[T]) -> list[list[T]]:
        """Cut one value a token into one list a sequence.

        Args:
            values: One for each token, end to end.

        Returns:
            A list for each sequence.
        """
        flat = values if type(values) is list else list(values)
        return [flat[begin:end] for begin, end in pairwise(accumulate(self.lengths.tolist(), initial=0))]

    def where(self, token: int) -> str:
        """The place of a token, for a message.

        Args:
            token: Its index among all the tokens.

        Returns:
            Its file and line, or else the numbers of its sequence and of itself.
        """
        if self.lines is not None and self.origins is None:
            return f"{self.source}:{self.lines[token]}"
        sequence = int(np.searchsorted(self.starts, token, side="right")) - 1
        if self.lines is not None and self.origins is not None:
            return f"{self.origins[sequence].file}:{self.lines[token]}"
        return f"{self.source}, sequence {sequence}, token {token - self.starts[sequence]}"

    def take(self, sequences: np.ndarray) -> Self:
        """Pick sequences.

        Args:
            sequences: Their indices, in the order wanted.

        Returns:
            A corpus of those.
        """
        tokens = tokens_of(self.starts, self.lengths, sequences)
        return replace(
            self,
            columns={name: _pick(values, tokens) for name, values in self.columns.items()},
            **{name: _pick(getattr(self, name), tokens) for name in self.TOKEN_FIELDS},
            **{name: _pick(getattr(self, name), sequences) for name in self.SEQUENCE_FIELDS},
        )


def _pick(values: Sequence[T] | np.ndarray | None, indices: np.ndarray) -> Any:  # of the same type as the values
    if values is None:
        return None
    return values[indices] if isinstance(values, np.ndarray) else [values[i] for i in indices.tolist()]


def without_empty_sequences(corpus: Corpus) -> Corpus:
    return corpus if corpus.lengths.all() else corpus.take(np.flatnonzero(corpus.lengths))


def check_finite(vectors: np.ndarray, corpus: Corpus) -> None:
    """Refuse NaN or infinity in the vectors that are meant for this corpus's tokens."""
    finite = np.isfinite(vectors).all(1)
    if not finite.all():
        raise InputError(f"{corpus.where(int(finite.argmin()))}: the vector holds NaN or infinity")


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Where each of some runs begins, when they lie end to end."""
    starts: np.ndarray = lengths.cumsum() - lengths
    return starts


def positions(lengths: np.ndarray) -> np.ndarray:
    """Each token's position in its sequence, from 0.

    Args:
        lengths: [sequences], which lie end to end.

    Returns:
        [tokens].

    >>> positions(np.array([2, 0, 3])).tolist()
    [0, 1, 0, 1, 2]
    """
    places: np.ndarray = np.arange(lengths.sum()) - np.repeat(starts_of(lengths), lengths)
    return places


def tokens_of(starts: np.ndarray, lengths: np.ndarray, sequences: np.ndarray) -> np.ndarray:
    """The indices of these sequences' tokens."""
    tokens: np.ndarray = np.repeat(starts[sequences], lengths[sequences]) + positions(lengths[sequences])
    return tokens


def flatten(sequences: Iterable[Iterable[T]]) -> list[T]:
    return list(chain.from_iterable(sequences))


def number(strings: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Give each distinct string an id, in the order in which they first appear.

    Args:
        strings: Such as a column of a corpus.

    Returns:
        The distinct strings, and the id of each of the given ones.

    >>> names, ids = number(["to", "be", "to"])
    >>> names, ids.tolist()
    (['to', 'be'], [0, 1, 0])
    """
    return number_strings(strings if type(strings) is list else list(strings))


def default_columns(width: int) -> list[str]:
    """The names of so many input columns that have none."""
    return ["word", *(f"col{i}" for i in range(1, width))][:width]
