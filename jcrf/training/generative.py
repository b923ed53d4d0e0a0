"""Naive Bayes and the HMM, estimated on a whole data set and returned as the weights of a chain CRF."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jcrf._errors import InputError
from jcrf._host import float64_on_cpu
from jcrf.features import Vocabulary
from jcrf.features._internal import Encoded
from jcrf.models import chain_crf, hmm, naive_bayes
from jcrf.models._internal import NUM_STARTS, Independent, Unpadded, clusterings, end_to_end
from jcrf.models.hmm import Params as HmmParams
from jcrf.training._emissions import Floats, Ints, adapted, as_weights, groups_of, varies

__all__ = ["Estimate", "Observations"]


TRIAL_STEPS = 20
MAX_STEPS = 500


class Estimate(NamedTuple):
    """A generative model in the log-linear form.

    Attributes:
        vocabulary: The one with which to encode its inputs.
        params: Its log-probabilities, as the weights of a chain CRF.
        log_likelihood, steps, converged: The course of Baum-Welch, where there were no labels at all.
    """

    vocabulary: Vocabulary
    params: chain_crf.Params
    log_likelihood: float = math.nan
    steps: int = 0
    converged: bool = False


class Observations:
    """A data set's inputs, in groups that are independent given the label. Its methods fit models to them.

    Args:
        vocabulary: The attributes.
        encoded: The inputs.
        num_labels: The number of labels or hidden states.
        smoothing, distribution: As the config's `model` keys.
        weights: [sequences]: how much each counts.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        encoded: Encoded,
        num_labels: int,
        *,
        smoothing: float = 1.0,
        distribution: str = "auto",
        weights: Floats | None = None,
    ) -> None:
        if not 0 < smoothing < np.inf:
            raise InputError(
                f"model.smoothing is {smoothing}, but must be above 0, or most new text would be impossible"
            )
        matrix = encoded.matrix[:, vocabulary.num_dense :]
        self._encoded = encoded
        self._num_labels = num_labels
        self._smoothing = smoothing
        self._vectors = np.zeros((matrix.shape[0], 0))
        if encoded.vectors is not None:
            self._vectors = encoded.vectors[:, : vocabulary.dimensions]
        self._vocabulary = adapted(vocabulary, self._vectors, distribution)
        self._weights = np.ones(len(encoded.lengths)) if weights is None else np.asarray(weights, float)
        self._token_weights = np.repeat(self._weights, encoded.lengths)
        self._groups = groups_of(self._vocabulary, matrix, self._vectors, distribution, num_labels)
        self._emissions: Any = Independent([group.distribution for group in self._groups], np.zeros(num_labels))
        self._inputs: Any = Unpadded([group.inputs for group in self._groups], end_to_end(encoded.lengths))

    def naive_bayes(self, labels: Ints) -> Estimate:
        """Naive Bayes, from each token's label. Those that are -1 are unknown, and are skipped."""
        self._check_labelled(labels, "naive_bayes")
        with float64_on_cpu():
            blank = naive_bayes.Params(jnp.zeros(self._num_labels), self._emissions)
            prior, emissions = naive_bayes.fit(
                blank, self._inputs, labels, weights=self._token_weights, smoothing=self._smoothing
            )
            return self._log_linear(emissions, bias=prior)

    def hmm(self, labels: Ints, max_steps: int | None = None, tolerance: float = 1e-5) -> Estimate:
        """An HMM that is counted on the known labels, and then takes steps of Baum-Welch if some are -1.

        It takes one unless `max_steps` says otherwise: later steps bend the labels to explain the tokens, which raises
        the likelihood and spoils the tagging. It ends sooner if the log-likelihood changes by less than the share
        `tolerance`.
        """
        self._check_labelled(labels, "hmm")
        steps = 0 if (labels >= 0).all() else 1 if max_steps is None else max_steps
        with float64_on_cpu():
            params = self._counted(labels)
            previous = -math.inf
            for _ in range(steps):
                following, total = self._baum_welch(params, labels)
                if self._has_converged(previous, total, tolerance):
                    break
                params = following
                previous = total
            return self._of_hmm(params)

    def hmm_without_labels(self, seed: int, max_steps: int | None = None, tolerance: float = 1e-5) -> Estimate:
        """Baum-Welch from several random starts. After a few steps of each, the likeliest goes on."""

        def advance(course: _Course, limit: int) -> _Course:
            while not course.converged and course.steps < limit:
                params, total = self._baum_welch(course.params, None)
                converged = self._has_converged(course.log_likelihood, total, tolerance)
                course = _Course(params, total, course.steps + 1, converged)
            return course

        limit = MAX_STEPS if max_steps is None else max_steps
        with float64_on_cpu():
            starts = (_Course(self._counted(labels)) for labels in self._random_labels(seed))
            trials = (advance(start, min(TRIAL_STEPS, limit)) for start in starts)
            best = advance(max(trials, key=lambda course: course.log_likelihood), limit)
            vocabulary, params, *_ = self._of_hmm(best.params)
        return Estimate(vocabulary, params, best.log_likelihood, best.steps, best.converged)

    def _check_labelled(self, labels: Ints, kind: str) -> None:
        if not self._token_weights[labels >= 0].any():
            raise InputError(f"model.kind {kind} needs at least one labelled token, with a weight above 0")

    def _random_labels(self, seed: int) -> Iterator[Ints]:
        """Vectors are clustered. Other tokens that are alike share a state that is drawn."""
        rng = np.random.default_rng(seed)
        vectors = self._encoded.vectors
        if vectors is not None:
            return clusterings(np.where(np.isnan(vectors), np.nanmean(vectors, 0), vectors), self._num_labels, rng)
        matrix = self._encoded.matrix
        return ((matrix @ rng.normal(size=(matrix.shape[1], self._num_labels))).argmax(1) for _ in range(NUM_STARTS))

    def _counted(self, labels: Ints) -> HmmParams:
        k = self._num_labels
        zeros: Any = np.zeros
        blank = HmmParams(zeros(k), zeros((k, k)), self._emissions)
        return hmm.fit(blank, self._inputs, labels, weights=self._weights, smoothing=self._smoothing)

    def _baum_welch(self, params: HmmParams, labels: Ints | None) -> tuple[HmmParams, float]:
        """The next parameters, and the log-likelihood of these."""
        following, (total,) = hmm.baum_welch(
            params, self._inputs, labels, weights=self._weights, smoothing=self._smoothing
        )
        return following, float(total)

    def _has_converged(self, previous: float, total: float, tolerance: float) -> bool:
        """A density depends on the units, so the change is relative to the log-likelihood of standardised numbers."""
        return bool(abs(total - previous) <= tolerance * abs(total + self._log_jacobian))

    @cached_property
    def _log_jacobian(self) -> float:
        if not self._vocabulary.squares:
            return 0.0
        varying = self._vectors[:, varies(self._vectors)]
        return float(self._token_weights @ ~np.isnan(varying) @ np.log(np.nanstd(varying, 0, float)))

    def _of_hmm(self, params: HmmParams) -> Estimate:
        return self._log_linear(params.emissions, start=params.start, transitions=np.asarray(params.transitions))

    def _log_linear(self, emissions: Any, **given: ArrayLike) -> Estimate:
        k = self._num_labels
        shapes = [(len(self._vocabulary), k), (k,), (k, k), (k,), (k,), (0, k, k)]
        arrays = dict(zip(chain_crf.Params._fields, map(np.zeros, shapes), strict=True))
        for name, array in given.items():
            arrays[name][:] = array
        for group, fitted in zip(self._groups, emissions.groups, strict=True):
            arrays["weights"][group.ids], bias = as_weights(fitted)
            arrays["bias"] += bias
        # A Gaussian's large terms must cancel.
        dtype = np.float64 if self._vocabulary.squares else self._encoded.matrix.dtype
        return Estimate(self._vocabulary, chain_crf.Params._make(array.astype(dtype) for array in arrays.values()))


class _Course(NamedTuple):
    """How far Baum-Welch has come from one start."""

    params: HmmParams
    log_likelihood: float = -math.inf
    steps: int = 0
    converged: bool = False
