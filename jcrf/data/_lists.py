"""A corpus from Python lists."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import TypeVar, cast

import numpy as np

from jcrf._errors import InputError
from jcrf._native.tagging import gather_columns
from jcrf.data._corpus import Corpus, Token, check_finite, default_columns, flatten

T = TypeVar("T")
Sentences = Corpus | Iterable[Iterable[Token]]
_ROWS = tuple, list, np.ndarray


def from_sentences(
    sentences: Sentences,
    labels: Iterable[Iterable[str]] | None = None,
    columns: Sequence[str] | None = None,
    weights: Sequence[float] | None = None,
) -> Corpus:
    """Check and gather sentences of tokens.

    A token is a string, a tuple of the columns' strings, a vector, or a mapping. A mapping's keys are column names,
    `vector`, and `attributes` (names, or a mapping from names to values).
    """
    corpus = sentences if isinstance(sentences, Corpus) else _gather(sentences, columns)
    if labels is not None:
        rows = as_lists(labels, "labels")
        if len(rows) != len(corpus):
            raise InputError(f"there are {len(corpus)} sentences but {len(rows)} lists of labels")
        for i, (row, length) in enumerate(zip(rows, corpus.lengths, strict=True)):
            if len(row) != length:
                raise InputError(f"sentence {i} has {length} tokens but {len(row)} labels")
        corpus = replace(corpus, token_labels=_strings(flatten(rows), corpus, "a label"), inner_spans=None)
    if weights is not None:
        array = np.asarray(weights, float)
        if array.shape != (len(corpus),) or not (np.isfinite(array) & (array >= 0)).all():
            raise InputError(f"weights must be {len(corpus)} finite numbers, one a sentence, and none negative")
        corpus = replace(corpus, weights=array)
    return corpus


def as_lists(sequences: Iterable[Iterable[T]], name: str) -> list[list[T]]:
    """Copy the argument of this name, or refuse it if it is not a list of lists."""
    if type(sequences) is not list and (isinstance(sequences, str | bytes) or not isinstance(sequences, Iterable)):
        raise InputError(f"{name} must be a list of lists, such as [['New', 'York']], not {type(sequences).__name__}")
    rows = []
    for i, row in enumerate(sequences):
        if type(row) is not list and (isinstance(row, str | bytes | Mapping) or not isinstance(row, Iterable)):
            raise InputError(f"{name}[{i}] must be a list with an item for each token, not {type(row).__name__}")
        rows.append(list(row))
    return rows


def _strings(values: Sequence[object], corpus: Corpus, name: str) -> list[str]:
    if {str}.issuperset(map(type, values)):
        return cast(list[str], values)
    for i, value in enumerate(values):
        if not isinstance(value, str):
            raise InputError(f"{corpus.where(i)}: {name} must be a string, not {value!r}")
    return [str(value) for value in values]


def _gather(sentences: Iterable[Iterable[Token]], names: Sequence[str] | None) -> Corpus:
    plain = gather_columns(sentences, len(names)) if names else None  # compiled, for lists of strings or of tuples
    if names and plain:
        lengths, values_by_column = plain
        return Corpus(lengths, dict(zip(names, values_by_column, strict=True)))
    rows = as_lists(sentences, "sentences")
    columns: dict[str, Sequence[str]] = {}
    corpus = Corpus(np.array(list(map(len, rows)), int), columns)
    tokens = flatten(rows)
    if not tokens:
        return replace(corpus, columns={name: [] for name in names or ["word"]})
    if isinstance(tokens[0], Mapping):
        extras = [name for name in ("vector", "attributes") if name in tokens[0]]
        fields = _by_key(tokens, [*names, *extras] if names is not None else list(tokens[0]), corpus)
    elif isinstance(tokens[0], str) and (names is None or len(names) == 1):
        fields = {names[0] if names else "word": tokens}
    elif _is_vector(tokens[0]):
        fields = {"vector": tokens}
    else:
        fields = _by_place(tokens, names, corpus)
    vectors = fields.pop("vector", None)
    attributes = fields.pop("attributes", None)
    for name, values in fields.items():
        columns[name] = _strings(values, corpus, f"column {name!r}")
    if vectors is None and attributes is None:
        return corpus
    return replace(
        corpus,
        vectors=None if vectors is None else _vectors(vectors, corpus),
        attributes=None if attributes is None else [_attributes(each, corpus, i) for i, each in enumerate(attributes)],
    )


def _is_vector(token: object) -> bool:
    if isinstance(token, tuple) and token and isinstance(token[0], str):
        return False
    array = np.asarray(token)
    return array.dtype.kind in "biuf" and array.ndim == 1


def _by_key(tokens: list[Token], names: Sequence[str], corpus: Corpus) -> dict[str, Sequence[object]]:
    mappings = []
    for i, token in enumerate(tokens):
        if not isinstance(token, Mapping) or any(name not in token for name in names):
            raise InputError(f"{corpus.where(i)}: expected a mapping with the keys {', '.join(names)}; got {token!r}")
        mappings.append(token)
    return {name: [token[name] for token in mappings] for name in names}


def _by_place(tokens: list[Token], names: Sequence[str] | None, corpus: Corpus) -> dict[str, Sequence[object]]:
    if names is None:
        names = default_columns(len(tokens[0]) if isinstance(tokens[0], _ROWS) else 1)
    for i, token in enumerate(tokens):
        if not isinstance(token, _ROWS) or len(token) != len(names):
            raise InputError(
                f"{corpus.where(i)}: expected a token with the columns ({', '.join(names)}); got {token!r}"
            )
    values = flatten(tokens)
    return {name: values[i :: len(names)] for i, name in enumerate(names)}


def _vectors(vectors: Sequence[object], corpus: Corpus) -> np.ndarray:
    try:
        array = np.array(vectors, float).reshape(len(vectors), -1)
    except (TypeError, ValueError):
        raise InputError(f"{corpus.source}: vectors must be numbers, and as many for each token") from None
    check_finite(array, corpus)
    return array


def _attributes(given: object, corpus: Corpus, token: int) -> Mapping[str, float]:
    if isinstance(given, list | tuple | set) and all(isinstance(name, str) for name in given):
        return dict.fromkeys(sorted(given), 1.0)
    if isinstance(given, Mapping) and all(
        isinstance(name, str) and isinstance(value, Real) and np.isfinite(float(value)) for name, value in given.items()
    ):
        return given
    raise InputError(f"{corpus.where(token)}: attributes must be strings, or map strings to finite numbers: {given!r}")
