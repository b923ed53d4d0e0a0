"""`CRF.tagger_` and `CRF.modelfile`: what scripts written for python-crfsuite reach for."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from jcrf._errors import InputError
from jcrf.data import Corpus
from jcrf.fitted import Answers, LinearAnswers, check_labels
from jcrf.tagger import Tagger
from jcrf.tagger._internal import Export


class _Labels(tuple[str, ...]):
    """`labels` is a tuple in jcrf, and a method in python-crfsuite."""

    def __call__(self) -> list[str]:
        return list(self)

    def __reduce__(self) -> Any:
        return tuple, (tuple(self),)


class CRFsuiteTagger(Tagger):
    """A `jcrf.Tagger` with the methods of `pycrfsuite.Tagger` too. Each thread has its own current sequence."""

    def __init__(self, fitted: Any) -> None:
        super().__init__(fitted.tagger.model)
        self._fitted, self._local = fitted, threading.local()

    def __reduce__(self) -> Any:
        return Tagger, (None,), self.__getstate__()

    @property
    def labels(self) -> _Labels:
        return _Labels(super().labels)

    def answers(self, sentences: Any) -> Answers:
        """The tokens may be feature dicts too, and so they may for `top_k`, `entities` and `explain`."""
        if self.needs_attributes and not self.vocabulary.columns and _have_feature_dicts(sentences):
            return self._fitted.answers(sentences)
        return super().answers(sentences)

    def set(self, xseq: Iterable[Any]) -> None:
        """Make these feature dicts the current sequence."""
        self._local.answers = self._fitted.answers([xseq])

    def tag(self, sentences: Any = None, *, xseq: Any = None) -> list[Any]:
        """The labels of one sequence of feature dicts, by default the current one; or those of each sentence."""
        if isinstance(sentences, Iterable) and not isinstance(sentences, str | bytes | Mapping):
            sentences = [list(each) if isinstance(each, Iterator) else each for each in sentences]
        if isinstance(sentences, Corpus) or (isinstance(sentences, list) and _are_sentences(sentences)):
            return super().tag(sentences)
        if sentences is not None or xseq is not None:
            self.set(xseq if sentences is None else sentences)
        return self._current.labels()[0]

    def marginal(self, y: str, pos: int) -> float:
        """The probability of the label `y` at that position of the current sequence."""
        check_labels([y], self.labels)
        table = self._current.label_marginals
        if not isinstance(pos, int | np.integer) or not 0 <= pos < len(table):
            raise InputError(f"pos must be the index of one of the sequence's {len(table)} tokens, not {pos!r}")
        return float(table[pos, self.labels.index(y)])

    def probability(self, yseq: Iterable[str]) -> float:
        """The probability of these labels, for the current sequence."""
        answers, labels = self._current, list(yseq)
        if self.model.states.spelling is not None:
            raise InputError("probability is for a model whose states are its labels; see top_k")
        if len(labels) != (length := answers.corpus.num_tokens):
            raise InputError(f"the sequence has {length} tokens, but yseq has {len(labels)} labels")
        check_labels(labels, self.labels)
        if not length:
            return 1.0
        path = np.array([self.labels.index(label) for label in labels])
        return answers.path_probability(0, path)

    def info(self) -> SimpleNamespace:
        """The `header`, `labels`, `attributes`, `transitions` and `state_features`."""
        fitted = self._fitted
        return SimpleNamespace(
            header={"num_labels": str(len(self.labels)), "num_attrs": str(len(fitted.attributes))},
            labels={name: str(i) for i, name in enumerate(self.labels)},
            attributes={name: str(i) for name, i in fitted.attributes.items()},
            transitions=dict(fitted.transition_features),
            state_features=dict(fitted.state_features),
        )

    @property
    def _current(self) -> LinearAnswers:
        if not hasattr(self._local, "answers"):
            raise InputError("there is no current sequence: call set(xseq) or tag(xseq) first")
        return self._local.answers


def _have_feature_dicts(sentences: Any) -> bool:
    """A token of jcrf's has the key `attributes`."""
    rows = sentences if isinstance(sentences, list) else []
    first = next((row[0] for row in rows if isinstance(row, list) and row), None)
    return isinstance(first, Mapping) and "attributes" not in first


def _are_sentences(given: list[Any]) -> bool:
    """A token of python-crfsuite's is a dict or holds strings, where a sentence holds tokens."""
    for each in given:
        if isinstance(each, Mapping) or not isinstance(each, Iterable):
            return False
        for first in each:
            return not isinstance(first, str | bytes)
    return True


class ModelFile:
    """The model in CRFsuite's format, in a temporary file that lasts as long as this does, unless it is kept."""

    def __init__(self, tagger: Tagger | None, keep: bool) -> None:
        self._tagger, self._keep = tagger, keep

    @cached_property
    def name(self) -> str | None:
        """Only asking for it makes the file, since debuggers and notebooks read every attribute of an estimator."""
        if self._tagger is None:
            return None
        content = Export(self._tagger.model).to_bytes()
        with tempfile.NamedTemporaryFile(prefix="model", suffix=".crfsuite", delete=False) as file:
            file.write(content)
        if not self._keep:
            weakref.finalize(self, _remove, Path(file.name), os.getpid())
        return file.name


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # not a forked worker
        path.unlink(missing_ok=True)
