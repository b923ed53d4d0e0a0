"""The estimator."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from jcrf import _files
from jcrf._errors import InputError
from jcrf.features._internal import GIVEN
from jcrf.fitted import Answers
from jcrf.fitted._internal import from_file, in_given_units, to_bytes
from jcrf.sklearn import _items, _options, _training, metrics
from jcrf.sklearn._tagger import CRFsuiteTagger, ModelFile
from jcrf.tagger import Tagger

Weights = dict[tuple[str, str], float]


class CRF(BaseEstimator):
    """A linear-chain CRF with the arguments, defaults and attributes of `sklearn_crfsuite.CRF`.

    With lbfgs and l2sgd it minimises the sum of -log p(y | x) + c1 |w|_1 + c2 |w|^2, with no bias,
    boundary weights or constraints. The other algorithms correct the weights wherever the best labels are wrong.

    A token is a list of strings or a dict. In a dict, a string gives the attribute `key:value`, a number or a boolean
    is the value of `key`, a list or set gives `key:item` for each item, and a nested dict prefixes its keys.

    >>> crf = CRF(c2=0.1).fit([[{"word": "in"}, {"word": "Oslo", "title": True}]], [["O", "B-LOC"]])
    >>> crf.predict_single([{"word": "to"}, {"word": "Lima", "title": True}])
    ['O', 'B-LOC']

    Args:
        algorithm: "lbfgs" (the default), "l2sgd", "ap", "pa" or "arow". An option of another algorithm is refused.
        min_freq: An attribute-label pair needs absolute values that sum to this, and a transition this count.
        all_possible_states: Give weights to the pairs that training never saw. A `min_freq` above 0 undoes it.
        all_possible_transitions: The same for transitions.
        c1: The L1 penalty (default 0).
        c2: The L2 penalty (default 1).
        max_iterations: By default no limit for lbfgs, 1,000 epochs for l2sgd, and 100 for the others.
        num_memories: The steps that L-BFGS remembers (default 6).
        epsilon: Stop where |gradient| <= epsilon max(1, |w|) (default 1e-5). For ap, pa and arow, where the
            loss of a sequence is below it on average (default 0).
        period: The iterations over which `delta` is judged (default 10).
        delta: Stop at this relative change of the objective (default 1e-5; l2sgd 1e-6). Below 1e-7, lbfgs uses float64.
        linesearch: Has no effect but a notice, like `max_linesearch`: our one line search leads to the same optimum.
        calibration_eta: For l2sgd, the first rate to try (default 0.1). Up to `calibration_candidates` (10) larger ones
            and as many smaller follow, `calibration_rate` (2) apart, on `calibration_samples` (1,000) sequences, and
            `calibration_max_trials` (20) in all.
        pa_type: For pa, whether `c` (default 1) has no effect (0), limits a step (1, the default) or softens it (2).
        error_sensitive: For pa, whether the margin is the square root of the wrong labels' number (default), or 1.
        averaging: For pa, whether the model is the mean of the weights over training (default).
        variance: For arow, that of each weight at first (default 1). A larger `gamma` (1) makes it learn more slowly.
        verbose: Print a line for each iteration.
        model_filename: A model of CRFsuite's or ours to predict from. `fit` writes its own there, in our format.
        keep_tempfiles: Leave the file of `modelfile` when the estimator goes.
    """

    training_log_: _training.TrainingLog | None = None
    """After `fit`: its `iterations` have the loss, the norms and any dev scores."""
    _fitted: Any = None

    def __init__(
        self,
        algorithm: str | None = None,
        min_freq: float | None = None,
        all_possible_states: bool | None = None,
        all_possible_transitions: bool | None = None,
        c1: float | None = None,
        c2: float | None = None,
        max_iterations: int | None = None,
        num_memories: int | None = None,
        epsilon: float | None = None,
        period: int | None = None,
        delta: float | None = None,
        linesearch: str | None = None,
        max_linesearch: int | None = None,
        calibration_eta: float | None = None,
        calibration_rate: float | None = None,
        calibration_samples: int | None = None,
        calibration_candidates: int | None = None,
        calibration_max_trials: int | None = None,
        pa_type: int | None = None,
        c: float | None = None,
        error_sensitive: bool | None = None,
        averaging: bool | None = None,
        variance: float | None = None,
        gamma: float | None = None,
        verbose: bool = False,
        model_filename: str | Path | None = None,
        keep_tempfiles: bool = False,
        trainer_cls: type | None = None,
    ) -> None:
        self.algorithm, self.min_freq, self.c1, self.c2 = algorithm, min_freq, c1, c2
        self.all_possible_states, self.all_possible_transitions = all_possible_states, all_possible_transitions
        self.max_iterations, self.epsilon, self.period, self.delta = max_iterations, epsilon, period, delta
        self.num_memories, self.linesearch, self.max_linesearch = num_memories, linesearch, max_linesearch
        self.calibration_eta, self.calibration_rate = calibration_eta, calibration_rate
        self.calibration_samples, self.calibration_candidates = calibration_samples, calibration_candidates
        self.calibration_max_trials = calibration_max_trials
        self.pa_type, self.c, self.error_sensitive, self.averaging = pa_type, c, error_sensitive, averaging
        self.variance, self.gamma, self.verbose, self.trainer_cls = variance, gamma, verbose, trainer_cls
        self.model_filename, self.keep_tempfiles = model_filename, keep_tempfiles

    def fit(self, X: Iterable[Any], y: Iterable[Any], X_dev: Any = None, y_dev: Any = None) -> "CRF":
        """Train. A dev set is scored after each iteration, into `training_log_`, and does not change the model."""
        if (X_dev is None) != (y_dev is None):
            raise InputError("give both X_dev and y_dev, or neither")
        options, path = _options.read(self.get_params(deep=False)), self.model_filename
        if path is not None:
            _files.check_writable(Path(path))
        dev = None if X_dev is None else (X_dev, y_dev)
        model, self.training_log_ = _training.train((X, y), dev, options, self.verbose)
        self._fitted = _Fitted(Tagger(model))
        if path is not None:
            began = time.perf_counter()
            self._fitted.tagger.save(path)
            self.training_log_.storing_seconds = time.perf_counter() - began
        return self

    def predict(self, X: Iterable[Any]) -> np.ndarray:
        """The most probable labels of each sequence, in an array of objects."""
        return np.array(self._ready().answers(X).labels(), dtype=object)

    def predict_single(self, xseq: Iterable[Any]) -> list[str]:
        """The most probable labels of one sequence."""
        return self._ready().answers([xseq]).labels()[0]

    def predict_marginals(self, X: Iterable[Any]) -> np.ndarray:
        """For each token of each sequence, a dict of each label's probability, in an array of objects."""
        return np.array(self._ready().answers(X).marginals(), dtype=object)

    def predict_marginals_single(self, xseq: Iterable[Any]) -> list[dict[str, float]]:
        """For each token of one sequence, a dict of each label's probability."""
        return self._ready().answers([xseq]).marginals()[0]

    def score(self, X: Iterable[Any], y: Iterable[Any]) -> float:
        """The share of the tokens whose labels are right."""
        return metrics.flat_accuracy_score(y, self._ready().answers(X).labels())

    @property
    def tagger_(self) -> Tagger | None:
        """The model as a `jcrf.Tagger`, which also has python-crfsuite's `tag`, `set`, `marginal`, `probability`,
        `labels` and `info`. Before `fit` this and the rest are None.
        """
        return fitted.like_crfsuite if (fitted := self._known()) else None

    @property
    def modelfile(self) -> Any:
        """Its `name` is that of a temporary file with the model in CRFsuite's format, or before `fit` is None."""
        fitted = self._known()
        return ModelFile(None, keep=False) if fitted is None else fitted.file(self.keep_tempfiles)

    @property
    def classes_(self) -> list[str] | None:
        """The labels, in the order in which training met them."""
        return list(fitted.tagger.labels) if (fitted := self._known()) else None

    @property
    def attributes_(self) -> list[str] | None:
        """The attributes that have a weight other than 0, sorted."""
        return list(fitted.attributes) if (fitted := self._known()) else None

    @property
    def num_attributes_(self) -> int | None:
        """How many `attributes_` there are."""
        return len(fitted.tagger.vocabulary) if (fitted := self._known()) else None

    @property
    def state_features_(self) -> Weights | None:
        """`{(attribute, label): weight}`, without those that are 0."""
        return fitted.state_features if (fitted := self._known()) else None

    @property
    def transition_features_(self) -> Weights | None:
        """`{(label, next label): weight}`, without those that are 0."""
        return fitted.transition_features if (fitted := self._known()) else None

    @property
    def size_(self) -> int | None:
        """The bytes of the model's file."""
        return fitted.size if (fitted := self._known()) else None

    def __sklearn_is_fitted__(self) -> bool:
        return self._known() is not None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model itself, so it needs no file."""
        with suppress(InputError):  # the file may be one that `fit` is about to replace
            self._known()
        state, fitted, log = dict(super().__getstate__()), self._fitted, self.training_log_
        return state | {
            "_fitted": fitted and (to_bytes(fitted.tagger.model), fitted.path),
            "training_log_": log and log._plain(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if isinstance(fitted := state.get("_fitted"), tuple):
            self._fitted = _Fitted(Tagger(from_file(fitted[0])), fitted[1])
        if isinstance(log := state.get("training_log_"), dict):
            self.training_log_ = _training.TrainingLog._from_plain(log)

    def _known(self) -> "_Fitted | None":
        """The model that `fit` made, or else the one in the file that `model_filename` names now."""
        path = self.model_filename
        if self._fitted is None or self._fitted.path not in (None, path):
            self._fitted = _Fitted(Tagger.load(path), path) if path is not None and Path(path).exists() else None
        return self._fitted

    def _ready(self) -> "_Fitted":
        if (fitted := self._known()) is None:
            missing = "" if self.model_filename is None else f", and there is no file {self.model_filename}"
            raise NotFittedError(f"this CRF has no model: fit has not been called{missing}")
        return fitted


CRF.__module__ = "jcrf.sklearn"  # the name by which pickles know it
__test__ = {"CRF": CRF}


class _Fitted:
    """A tagger of ready-made attributes, and the views of it. Pickles of format version 1 name this class."""

    _file: ModelFile | None = None

    def __init__(self, tagger: Tagger, path: str | Path | None = None) -> None:
        vocabulary = tagger.vocabulary
        has_vectors = vocabulary.dimensions != len(vocabulary.dense.attributes)
        others = has_vectors or vocabulary.squares or vocabulary.binary or vocabulary.transitions
        if vocabulary.templates != (GIVEN,) or others or not tagger.kind.weights:
            raise InputError(f"{path}: is not a model of feature dicts; open it with jcrf.Tagger.load")
        self.tagger = Tagger(in_given_units(tagger.model)) if vocabulary.dimensions else tagger
        self.path = path

    @cached_property
    def attributes(self) -> dict[str, int]:
        vocabulary = self.tagger.vocabulary
        names = [vocabulary.symbols[symbol - 1] for symbol in vocabulary.rows[:, 1].tolist()]
        return {name: i for i, name in enumerate([*vocabulary.dense.attributes, *names])}

    @cached_property
    def state_features(self) -> Weights:
        return self._named(list(self.attributes), self.tagger.model.params["weights"])

    @cached_property
    def transition_features(self) -> Weights:
        return self._named(self.tagger.labels, self.tagger.model.params["transitions"])

    @cached_property
    def size(self) -> int:
        if self.path is not None and Path(self.path).is_file():
            return Path(self.path).stat().st_size
        return len(to_bytes(self.tagger.model))

    @cached_property
    def like_crfsuite(self) -> Tagger:
        return CRFsuiteTagger(self)

    def file(self, keep: bool) -> ModelFile:
        self._file = self._file or ModelFile(self.tagger, keep)
        return self._file

    def answers(self, sequences: Iterable[Any]) -> Answers:
        return _items.ItemAnswers(self.tagger.model, _items.read(sequences, "X", self.attributes))

    def _named(self, sources: Sequence[str], table: np.ndarray) -> Weights:
        (rows, columns), labels = table.nonzero(), self.tagger.labels
        entries = zip(rows.tolist(), columns.tolist(), table[rows, columns].tolist(), strict=True)
        return {(sources[i], labels[j]): weight for i, j, weight in entries}
