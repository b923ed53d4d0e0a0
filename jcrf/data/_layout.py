"""How a file is laid out, and the rules that all column formats share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jcrf._errors import InputError
from jcrf.data._corpus import Corpus
from jcrf.data._text import DEFAULT_ENCODING


class Layout(NamedTuple):
    """What a reader must know of a file. A reader returns it filled in, so that a model reads new files alike."""

    format: str | None = None
    columns: tuple[str, ...] | None = None
    """Names of the file's columns in order: `label`, `weight`, `_` for one to skip, or any name for an input."""
    encoding: str = DEFAULT_ENCODING
    label: str | None = None
    """In a table or JSON Lines, the column or key that holds the label."""
    text: str | None = None
    """In a table or JSON Lines, the column or key that holds the text."""


def with_columns(corpus: Corpus, named: Mapping[str, Sequence[str]]) -> Corpus:
    """Give each named column its role."""
    inputs = {name: values for name, values in named.items() if name not in ("_", "label", "weight")}
    weights = _weights(corpus, named["weight"]) if "weight" in named else None
    return replace(corpus, columns=inputs, token_labels=named.get("label"), weights=weights)


def _weights(corpus: Corpus, fields: Sequence[str]) -> np.ndarray:
    values = np.empty(len(fields))
    for i, text in enumerate(fields):
        try:
            values[i] = float(text)
        except ValueError:
            values[i] = np.nan
        if not 0 <= values[i] < np.inf:
            raise InputError(f"{corpus.where(i)}: the weight {text!r} is not a number of 0 or more")
    weights = values[corpus.starts]
    if (differs := values != np.repeat(weights, corpus.lengths)).any():
        raise InputError(f"{corpus.where(int(differs.argmax()))}: the weight must be the same all through a sequence")
    return weights
