"""A log-linear model in CRFsuite's terms, which are attributes with weights, transitions, and nothing else.

The bias and the start and end weights become attributes, and what a tag scheme forbids gets a very low weight.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, hstack

from jcrf import schemes
from jcrf._errors import InputError, notices
from jcrf.data import Corpus
from jcrf.data._internal import UNKNOWN, flatten, positions
from jcrf.features._internal import GIVEN, encode_flat
from jcrf.fitted import Model
from jcrf.fitted._internal import in_given_units
from jcrf.kinds._internal import kind_of
from jcrf.tagger import _crfsuite

FORBIDDEN = -1e6
_ADDED = ("__BIAS__", "__BOS__", "__EOS__")
"""Of every token, of a sequence's first, and of its last."""
_BREAKS_LINE = re.compile(r"[\t\n\r\0]")


class Export:
    """It refuses a model that CRFsuite cannot express."""

    def __init__(self, model: Model) -> None:
        weights = kind_of(model).weights
        if weights is None:
            raise _refusal(f"it has only weights of attributes and transitions, and {model.kind} is not of that form")
        if model.states.first_order is not model.states:
            raise _refusal("its chains are of the first order, and model.order is 2")
        if model.vocabulary.transitions:
            raise _refusal("its transitions do not depend on the tokens, and the model has transition templates")
        self._model = in_given_units(model)
        self.weights = weights(self._model)

    def to_bytes(self) -> bytes:
        model = self._model
        transitions, start, end = (np.maximum(each, FORBIDDEN) for each in self.weights.moves)
        learnt_as = model.states.learnt_as
        if learnt_as:
            message = "the export gives %s labels, in which the model was learnt; its own are %s"
            notices.warning(message, learnt_as, str(model.states.scheme).upper())
        if model.min_probability is not None:
            notices.warning("CRFsuite gives the best path, so the model's min_probability is left out")
        table = np.vstack([model.params["weights"], model.params["bias"], start, end], dtype=float)
        if self.weights.are_log_probabilities:  # the same distribution, and CRFsuite's exponentials stay in range
            table[:-2] -= table[:-2].mean(1, keepdims=True)
        kept = np.flatnonzero(table.any(1)).tolist()
        if model.vocabulary.templates != (GIVEN,):  # an old model has them in the order of its training text
            kept.sort(key=self._names.__getitem__)
        return _crfsuite.to_bytes(model.states.names, [self._names[i] for i in kept], table[kept], transitions)

    def text_of(self, corpus: Corpus) -> str:
        """In CRFsuite's text format, with the attributes that the model knows."""
        encoded = encode_flat(self._model.vocabulary, corpus, float)
        places = positions(corpus.lengths)
        added = np.c_[places >= 0, places == 0, places == corpus.lengths.repeat(corpus.lengths) - 1]
        dense = np.zeros((len(places), 0)) if encoded.vectors is None else encoded.vectors
        matrix = hstack([csr_array(dense), encoded.matrix[:, dense.shape[1] :], csr_array(added)], "csr", float)
        used, codes = np.unique(matrix.indices, return_inverse=True)
        names = [_field(self._names[i], corpus) for i in used.tolist()]
        pairs = zip(map(names.__getitem__, codes.tolist()), matrix.data.tolist(), strict=True)
        fields = [name if value == 1 and name else f"{name}:{value!r}" for name, value in pairs]
        rows = zip(self._gold(corpus), matrix.indptr.tolist(), matrix.indptr[1:].tolist(), strict=False)
        lines = ["\t".join([_field(label, corpus), *fields[begin:end]]) + "\n" for label, begin, end in rows]
        return "".join("".join(each) + "\n" for each in corpus.split(lines) if each)

    def _gold(self, corpus: Corpus) -> list[str]:
        """In the export's scheme, where they are the model's labels."""
        if corpus.token_labels is None:
            return [UNKNOWN] * corpus.num_tokens
        states = self._model.states
        scheme = states.learnt_as
        own = set(states.labels)
        return flatten(
            schemes.convert(row, scheme.lower()) if scheme and own.issuperset(row) else row for row in corpus.labels
        )

    @cached_property
    def _names(self) -> list[str]:
        """Those that `jcrf inspect` shows, made distinct and fit for a file. Ready-made ones stay as they are."""
        vocabulary = self._model.vocabulary
        names = [name.replace("\0", " ") for name in vocabulary.names()]
        if vocabulary.templates != (GIVEN,):
            names = [_BREAKS_LINE.sub(" ", name) for name in names]
        return list(_distinct([*names, *_ADDED]))


def _refusal(reason: str) -> InputError:
    return InputError(f"CRFsuite cannot express the model: {reason}")


def _distinct(names: list[str]) -> Iterator[str]:
    """The names, with a number after each repeat.

    >>> list(_distinct(["a", "a", "a#2", "a"]))
    ['a', 'a#3', 'a#2', 'a#4']
    """
    given = set(names)
    uses = Counter[str]()
    for name in names:
        uses[name] += 1
        while uses[name] > 1 and f"{name}#{uses[name]}" in given:
            uses[name] += 1
        yield name if uses[name] == 1 else f"{name}#{uses[name]}"


def _field(name: str, corpus: Corpus) -> str:
    if _BREAKS_LINE.search(name):
        raise InputError(f"{corpus.source}: CRFsuite's text format cannot hold the tab or line break in {name!r}")
    return name.replace("\\", "\\\\").replace(":", "\\:")
