"""The estimator."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from jcrf import _files
from jcrf._errors import InputError
from jcrf.fitted import Answers
from jcrf.fitted._internal import from_file, to_bytes
from jcrf.sklearn import _options, _training, metrics
from jcrf.sklearn._items import Tokens
from jcrf.sklearn._tagger import CRFsuiteTagger, Fitted, ModelFile, Weights
from jcrf.sklearn.metrics import Labels
from jcrf.tagger import Tagger

_Fitted = Fitted  # the name in pickles of format version 1


class CRF(BaseEstimator):  # type: ignore[misc]  # scikit-learn has no types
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
        trainer_cls: Refused, as it is a trainer of python-crfsuite's.
    """

    training_log_: _training.TrainingLog | None = None
    """After `fit`: its `iterations` have the loss, the norms and any dev scores."""
    _fitted: Fitted | None = None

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
        self.algorithm = algorithm
        self.min_freq = min_freq
        self.all_possible_states = all_possible_states
        self.all_possible_transitions = all_possible_transitions
        self.c1 = c1
        self.c2 = c2
        self.max_iterations = max_iterations
        self.num_memories = num_memories
        self.epsilon = epsilon
        self.period = period
        self.delta = delta
        self.linesearch = linesearch
        self.max_linesearch = max_linesearch
        self.calibration_eta = calibration_eta
        self.calibration_rate = calibration_rate
        self.calibration_samples = calibration_samples
        self.calibration_candidates = calibration_candidates
        self.calibration_max_trials = calibration_max_trials
        self.pa_type = pa_type
        self.c = c
        self.error_sensitive = error_sensitive
        self.averaging = averaging
        self.variance = variance
        self.gamma = gamma
        self.verbose = verbose
        self.model_filename = model_filename
        self.keep_tempfiles = keep_tempfiles
        self.trainer_cls = trainer_cls

    def fit(
        self, X: Iterable[Tokens], y: Labels, X_dev: Iterable[Tokens] | None = None, y_dev: Labels | None = None
    ) -> Self:
        """Train a new model.

        Args:
            X: The sequences, each with a feature dict for each token.
            y: The labels of each sequence, as strings.
            X_dev: Sequences to score after each iteration, into `training_log_`. They do not change the model.
            y_dev: Their labels.

        Returns:
            This estimator.
        """
        if (X_dev is None) != (y_dev is None):
            raise InputError("give both X_dev and y_dev, or neither")
        options = _options.read(self.get_params(deep=False))
        if self.model_filename is not None:
            _files.check_writable(Path(self.model_filename))
        dev = None if X_dev is None or y_dev is None else (X_dev, y_dev)
        model, self.training_log_ = _training.train((X, y), dev, options, self.verbose)
        self._fitted = Fitted(Tagger(model))
        if self.model_filename is not None:
            began = time.perf_counter()
            self._fitted.tagger.save(self.model_filename)
            self.training_log_.storing_seconds = time.perf_counter() - began
        return self

    def predict(self, X: Iterable[Tokens]) -> np.ndarray:
        """The most probable labels of each of the sequences `X`, in an array of objects."""
        return np.array(self.answers(X).labels(), dtype=object)

    def predict_single(self, xseq: Tokens) -> list[str]:
        """The most probable labels of the one sequence `xseq`."""
        return self.answers([xseq]).token_labels

    def predict_marginals(self, X: Iterable[Tokens]) -> np.ndarray:
        """For each token of each of the sequences `X`, a dict of each label's probability, in an array of objects."""
        return np.array(self.answers(X).marginals(), dtype=object)

    def predict_marginals_single(self, xseq: Tokens) -> list[dict[str, float]]:
        """For each token of the one sequence `xseq`, a dict of each label's probability."""
        return self.answers([xseq]).marginals()[0]

    def score(self, X: Iterable[Tokens], y: Labels) -> float:
        """The share of the tokens of `X` that get their labels in `y`."""
        return metrics.flat_accuracy_score(y, self.answers(X).labels())

    def answers(self, X: Iterable[Tokens]) -> Answers:
        """What sklearn-crfsuite does not offer: entities with their probabilities, the k best, and explanations.

        Args:
            X: The sequences, each with a feature dict for each token.

        Returns:
            The model's `jcrf.fitted.Answers` on them.
        """
        return self._require_model().answers(X)

    def to_tagger(self) -> Tagger:
        """The model as a `jcrf.Tagger`, whose tokens are `{"attributes": {name: value}}`, by `attributes_`'s names."""
        return self._require_model().tagger

    @property
    def tagger_(self) -> CRFsuiteTagger | None:
        """It has python-crfsuite's `tag`, `set`, `marginal`, `probability`, `labels` and `info`.

        Before `fit`, this and the other attributes that end in `_` are None.
        """
        fitted = self._find_model()
        return None if fitted is None else fitted.crfsuite_tagger

    @property
    def modelfile(self) -> ModelFile:
        """Its `name` is that of a temporary file with the model in CRFsuite's format, or before `fit` is None."""
        fitted = self._find_model()
        return ModelFile(None, keep=False) if fitted is None else fitted.file(self.keep_tempfiles)

    @property
    def classes_(self) -> list[str] | None:
        """The labels, in the order in which training met them."""
        fitted = self._find_model()
        return None if fitted is None else list(fitted.tagger.labels)

    @property
    def attributes_(self) -> list[str] | None:
        """The attributes that have a weight other than 0, sorted."""
        fitted = self._find_model()
        return None if fitted is None else list(fitted.names)

    @property
    def num_attributes_(self) -> int | None:
        """How many `attributes_` there are."""
        fitted = self._find_model()
        return None if fitted is None else len(fitted.tagger.vocabulary)

    @property
    def state_features_(self) -> Weights | None:
        """`{(attribute, label): weight}`, without those that are 0."""
        fitted = self._find_model()
        return None if fitted is None else fitted.state_features

    @property
    def transition_features_(self) -> Weights | None:
        """`{(label, next label): weight}`, without those that are 0."""
        fitted = self._find_model()
        return None if fitted is None else fitted.transition_features

    @property
    def size_(self) -> int | None:
        """The bytes of the model's file."""
        fitted = self._find_model()
        return None if fitted is None else fitted.size

    def __sklearn_is_fitted__(self) -> bool:
        return self._find_model() is not None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model itself, so it needs no file."""
        with suppress(InputError):  # the file may be one that `fit` is about to replace
            self._find_model()
        fitted = self._fitted
        log = self.training_log_
        return dict(super().__getstate__()) | {
            "_fitted": None if fitted is None else (to_bytes(fitted.tagger.model), fitted.path),
            "training_log_": None if log is None else _training.log_to_dict(log),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if isinstance(state.get("_fitted"), tuple):
            content, path = state["_fitted"]
            self._fitted = Fitted(Tagger(from_file(content)), path)
        if isinstance(state.get("training_log_"), dict):
            self.training_log_ = _training.log_from_dict(state["training_log_"])

    def _find_model(self) -> Fitted | None:
        """The model that `fit` made, or else the one in the file that `model_filename` names now."""
        path = self.model_filename
        if self._fitted is None or self._fitted.path not in (None, path):
            self._fitted = Fitted(Tagger.load(path), path) if path is not None and Path(path).exists() else None
        return self._fitted

    def _require_model(self) -> Fitted:
        fitted = self._find_model()
        if fitted is None:
            missing = "" if self.model_filename is None else f", and there is no file {self.model_filename}"
            raise NotFittedError(f"this CRF has no model: fit has not been called{missing}")
        return fitted


CRF.__module__ = "jcrf.sklearn"  # the name by which pickles know it
__test__ = {"CRF": CRF}  # or doctest would take it for another module's, and skip its example
