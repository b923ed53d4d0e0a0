"""An HMM with no labels at all: Baum-Welch from several starts, of which the likeliest goes on."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jcrf.features._internal import Encoded
from jcrf.models import hmm
from jcrf.models._internal import NUM_STARTS, clusterings

TRIAL_STEPS = 20
MAX_STEPS = 500


class Course(NamedTuple):
    """How far Baum-Welch has come from one start."""

    params: hmm.Params
    log_likelihood: float = -np.inf
    steps: int = 0
    converged: bool = False


def starts(encoded: Encoded, num_states: int, seed: int) -> Iterator[np.ndarray]:
    """A state for each token. Vectors are clustered; other tokens that are alike share a state that is drawn."""
    rng = np.random.default_rng(seed)
    if encoded.vectors is not None:
        filled = np.where(np.isnan(encoded.vectors), np.nanmean(encoded.vectors, 0), encoded.vectors)
        return clusterings(filled, num_states, rng)
    shape = encoded.matrix.shape[1], num_states
    return ((encoded.matrix @ rng.normal(size=shape)).argmax(1) for _ in range(NUM_STARTS))


def learn(
    params: hmm.Params,
    inputs: Any,
    labelings: Iterator[np.ndarray],
    max_steps: int | None,
    has_converged: Callable[[float, float], bool],
    **options: Any,
) -> Course:
    def advance(course: Course, steps: int) -> Course:
        while not course.converged and course.steps < steps:
            following, (total,) = hmm.baum_welch(course.params, inputs, **options)
            converged = has_converged(course.log_likelihood, float(total))
            course = Course(following, float(total), course.steps + 1, converged)
        return course

    limit = MAX_STEPS if max_steps is None else max_steps
    trials = (advance(Course(hmm.fit(params, inputs, each, **options)), min(TRIAL_STEPS, limit)) for each in labelings)
    return advance(max(trials, key=lambda course: course.log_likelihood), limit)
