"""A fitted estimator's model, and the views of it that scripts written for python-crfsuite reach for."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jcrf._errors import InputError
from jcrf._native.tagging import AttributeNames
from jcrf.features._internal import GIVEN
from jcrf.fitted import check_labels
from jcrf.fitted._internal import in_given_units, to_bytes
from jcrf.sklearn import _items
from jcrf.sklearn._items import ItemAnswers, Tokens
from jcrf.tagger import Tagger
from jcrf.tagger._internal import Export

Weights = dict[tuple[str, str], float]


class Fitted:
    """A tagger of ready-made attributes, with their names.

    Args:
        tagger: A log-linear model that has no templates of its own.
        path: The file that it came from, if any.
    """

    _file: "ModelFile | None" = None

    def __init__(self, tagger: Tagger, path: str | Path | None = None) -> None:
        vocabulary = tagger.vocabulary
        has_vectors = vocabulary.dimensions != len(vocabulary.dense.attributes)
        has_other_inputs = has_vectors or vocabulary.squares or vocabulary.binary or vocabulary.transitions
        if vocabulary.templates != (GIVEN,) or has_other_inputs or not tagger.kind.weights:
            raise InputError(f"{path}: is not a model of feature dicts; open it with jcrf.Tagger.load")
        self.tagger = Tagger(in_given_units(tagger.model)) if vocabulary.dimensions else tagger
        self.path = path

    @cached_property
    def names(self) -> list[str]:
        """Of the attributes, in the order of the weights' rows."""
        vocabulary = self.tagger.vocabulary
        sparse = [vocabulary.symbols[symbol - 1] for symbol in vocabulary.rows[:, 1].tolist()]
        return [*vocabulary.dense.attributes, *sparse]

    @cached_property
    def _lookup(self) -> AttributeNames:
        return AttributeNames(self.names)

    @cached_property
    def state_features(self) -> Weights:
        return self._named(self.names, self.tagger.model.params["weights"])

    @cached_property
    def transition_features(self) -> Weights:
        return self._named(self.tagger.labels, self.tagger.model.params["transitions"])

    @cached_property
    def size(self) -> int:
        """Of the model's file, in bytes."""
        if self.path is not None and Path(self.path).is_file():
            return Path(self.path).stat().st_size
        return len(to_bytes(self.tagger.model))

    @cached_property
    def crfsuite_tagger(self) -> "CRFsuiteTagger":
        return CRFsuiteTagger(self)

    def file(self, keep: bool) -> "ModelFile":
        if self._file is None:
            self._file = ModelFile(self.tagger, keep)
        return self._file

    def answers(self, sequences: Iterable[Tokens]) -> ItemAnswers:
        return ItemAnswers(self.tagger.model, _items.read(sequences, "X", self._lookup))

    def _named(self, sources: Sequence[str], table: np.ndarray) -> Weights:
        labels = self.tagger.labels
        rows, columns = table.nonzero()
        entries = zip(rows.tolist(), columns.tolist(), table[rows, columns].tolist(), strict=True)
        return {(sources[i], labels[j]): weight for i, j, weight in entries}


class ModelInfo(NamedTuple):
    """A model's contents, as `pycrfsuite.Tagger.info` gives them. The counts and ids are strings there too."""

    header: dict[str, str]
    labels: dict[str, str]
    attributes: dict[str, str]
    transitions: Weights
    state_features: Weights


class CRFsuiteTagger:
    """The methods of `pycrfsuite.Tagger`, for `CRF.tagger_`. Each thread has its own current sequence."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        self._labels = fitted.tagger.labels
        self._local = threading.local()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        raise TypeError("tagger_ cannot be pickled; pickle the CRF itself, or its to_tagger()")

    def labels(self) -> list[str]:
        """The model's labels."""
        return list(self._labels)

    def set(self, xseq: Tokens) -> None:
        """Make these feature dicts the current sequence."""
        self._local.answers = self._fitted.answers([xseq])

    def tag(self, xseq: Tokens | None = None) -> list[str]:
        """The most probable labels of the current sequence, which `xseq` replaces if it is given."""
        if xseq is not None:
            self.set(xseq)
        return list(self._current().token_labels)

    def marginal(self, y: str, pos: int) -> float:
        """The probability of the label `y` at the position `pos` of the current sequence."""
        check_labels([y], self._labels)
        table = self._current().label_marginals
        if not isinstance(pos, int | np.integer) or not 0 <= pos < len(table):
            raise InputError(f"pos must be the index of one of the sequence's {len(table)} tokens, not {pos!r}")
        return float(table[pos, self._labels.index(y)])

    def probability(self, yseq: Iterable[str]) -> float:
        """The probability of the labels `yseq`, for the current sequence."""
        answers = self._current()
        labels = list(yseq)
        length = answers.corpus.num_tokens
        if answers.model.states.spelling is not None:
            raise InputError("probability is for a model whose states are its labels; see CRF.answers(X).top_k")
        if len(labels) != length:
            raise InputError(f"the sequence has {length} tokens, but yseq has {len(labels)} labels")
        check_labels(labels, self._labels)
        if not length:
            return 1.0
        return answers.path_probability(0, np.array([self._labels.index(label) for label in labels]))

    def info(self) -> ModelInfo:
        """The model's labels, attributes and weights."""
        fitted = self._fitted
        return ModelInfo(
            header={"num_labels": str(len(self._labels)), "num_attrs": str(len(fitted.names))},
            labels={name: str(i) for i, name in enumerate(self._labels)},
            attributes={name: str(i) for i, name in enumerate(fitted.names)},
            transitions=dict(fitted.transition_features),
            state_features=dict(fitted.state_features),
        )

    def _current(self) -> ItemAnswers:
        answers: ItemAnswers | None = getattr(self._local, "answers", None)
        if answers is None:
            raise InputError("there is no current sequence: call set(xseq) or tag(xseq) first")
        return answers


class ModelFile:
    """The model in CRFsuite's format, in a temporary file that lasts as long as this does, unless it is kept."""

    def __init__(self, tagger: Tagger | None, keep: bool) -> None:
        self._tagger = tagger
        self._keep = keep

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
