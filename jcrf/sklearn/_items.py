"""python-crfsuite's feature dicts, as a sparse matrix.

The extension reads flat dicts and lists, which are the rule. It hands back any other token, to be flattened or refused.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from jcrf._caching import cached_property
from jcrf._errors import InputError
from jcrf._native.tagging import AttributeNames, sparse_scores
from jcrf.data import Corpus
from jcrf.data._internal import excerpt
from jcrf.features._internal import Encoded
from jcrf.fitted import LinearAnswers, Model
from jcrf.fitted._internal import with_bias

Token = Mapping[str, object] | Iterable[str]
"""A feature dict, or the names of the token's attributes."""
Tokens = Iterable[Token]

_NESTED = (Mapping, list, tuple, set, frozenset)
_LARGEST = float(np.finfo(np.float32).max)


def text(value: object, role: str) -> str:
    """The value as a plain `str`. `role` names it in the error for anything but a string or bytes."""
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if not isinstance(value, str):
        raise InputError(f"{role} must be a string, not {excerpt(value)}")
    return str.__str__(value)


class Items(NamedTuple):
    """The attributes of some sequences' tokens, end to end. Values of 0 are entries too."""

    corpus: Corpus
    sizes: np.ndarray
    """How many each token has."""
    ids: np.ndarray
    values: np.ndarray

    def encoded(self, num_attributes: int, dtype: DTypeLike) -> Encoded:
        """As a matrix [tokens, attributes]."""
        offsets = np.append([0], self.sizes).cumsum(dtype=np.int32 if len(self.ids) < 2**31 else np.int64)
        entries = self.values.astype(dtype, copy=False), self.ids, offsets
        return Encoded(self.corpus.lengths, csr_array(entries, (len(self.sizes), num_attributes)))


class ItemAnswers(LinearAnswers):
    """Only an explanation makes SciPy's matrix, which takes longer than tagging a sentence does."""

    def __init__(self, model: Model, items: Items) -> None:
        self._items = items
        super().__init__(model, items.corpus)

    def _score_tokens(self) -> np.ndarray:
        corpus, sizes, ids, values = self._items
        return with_bias(self.model, corpus, sparse_scores(sizes, ids, values, self.model.params["weights"]))

    @cached_property
    def _encoded(self) -> Encoded:
        weights = self.model.params["weights"]
        return self._items.encoded(len(weights), weights.dtype)


def read(sequences: object, source: str, attributes: AttributeNames, grows: bool = False) -> Items:
    """Read sequences of feature dicts.

    Args:
        sequences: What the user gave.
        source: Its name, for messages.
        attributes: The known attributes.
        grows: Whether any other is added to them, or else left out.
    """
    if isinstance(sequences, str | bytes | Mapping) or not isinstance(sequences, Iterable):
        raise InputError(f"{source} must be a list of sequences of feature dicts, not {type(sequences).__name__}")
    ids = bytearray()
    values = bytearray()
    sizes = bytearray()
    lengths = []
    for i, sequence in enumerate(sequences):
        where = f"{source}[{i}]"
        tokens = _tokens(sequence, where)
        own_ids, own_values, own_sizes = attributes.read(tokens, grows, partial(_flat, tokens, where))
        ids += own_ids
        values += own_values
        sizes += own_sizes
        lengths.append(len(tokens))
    corpus = Corpus(np.array(lengths, int), source=source)
    return Items(corpus, np.frombuffer(sizes, np.int64), np.frombuffer(ids, np.int32), np.frombuffer(values))


def _tokens(sequence: object, where: str) -> list[object]:
    if type(sequence) is list:
        return sequence
    if not isinstance(sequence, Iterable) and hasattr(sequence, "items"):  # python-crfsuite's ItemSequence
        return list(sequence.items())
    if isinstance(sequence, str | bytes | Mapping) or not isinstance(sequence, Iterable):
        raise InputError(f"{where} must be a list with a feature dict for each token, not {type(sequence).__name__}")
    return list(sequence)


def _flat(tokens: list[object], where: str, t: int) -> list[tuple[str, float]]:
    """The names and values of a token's attributes."""
    token = tokens[t]
    try:
        if isinstance(token, str | bytes) or not isinstance(token, Iterable):
            raise InputError(f"a token is a dict of features or a list of strings, not {excerpt(token)}")
        return list(_unnested(token, ""))
    except (InputError, OverflowError, RecursionError) as error:
        raise InputError(f"{where}[{t}]: {error}") from None


def _attribute(name: str, value: object) -> tuple[str, float]:
    if isinstance(value, str | bytes):
        return f"{name}:{text(value, 'a value')}", 1.0
    if not hasattr(value, "__float__"):
        raise InputError(f"{name!r} is {excerpt(value)}; a value is a string, number, boolean, list, set or dict")
    number = float(value)
    if not abs(number) <= _LARGEST:
        raise InputError(f"{name!r} is {number}; a number must be finite, and within the range of float32")
    return name, number


def _unnested(features: Iterable[object], prefix: str) -> Iterator[tuple[str, float]]:
    if not isinstance(features, Mapping):
        names = [prefix + text(name, "a feature in a list") for name in features]
        # A set's order differs from process to process, and the order of a sum changes its rounding.
        yield from ((name, 1.0) for name in (sorted(names) if isinstance(features, set | frozenset) else names))
        return
    for key, value in features.items():
        name = prefix + text(key, "a feature's name")
        if isinstance(value, _NESTED):
            yield from _unnested(value, f"{name}:")
        elif isinstance(value, np.ndarray):
            if value.size != 1:
                raise InputError(f"{name!r} is an array; give each of its numbers a key, as a nested dict does")
            yield _attribute(name, value.item())
        else:
            yield _attribute(name, value)
