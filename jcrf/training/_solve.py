"""A problem, solved with the optimiser that the settings name."""

from functools import partial

import jax
import numpy as np
from jaxtyping import PyTree

from jcrf._errors import InputError, notices
from jcrf.training._lbfgs import LBFGS
from jcrf.training._loop import Result, Watchers, minimize
from jcrf.training._minibatch import Minibatch
from jcrf.training._problem import Metrics, Problem, Record, StepLoss
from jcrf.training._settings import Settings

_FAILURES = {
    "line_search_failed": "the line search found no better point",
    "stalled": "the objective stopped falling far from its optimum; try train.precision=float64",
    "not_finite": "the objective stopped being finite; lower train.learning_rate, or scale the values down",
    "interrupted": "it was interrupted",
}


def solve(problem: Problem, settings: Settings, watchers: Watchers) -> Result:
    """Run L-BFGS or a minibatch optimiser on the problem, until it stops."""
    if settings.minibatch is not None:
        return minimize(Minibatch(problem, settings), problem, settings.patience, watchers)
    return minimize(_LBFGSOfTree(problem, settings), problem, settings.patience, watchers)


def check_ending(result: Result, source: str) -> None:
    """Refuse a run that could not start, and tell of one that could not finish."""
    if not np.isfinite(result.objective):
        raise InputError(
            f"{source}: the objective is not finite even at the start; scale the values down, or check the loss"
        )
    if result.stop_reason in _FAILURES:
        notices.warning(
            "training stopped early, as %s; the best weights so far are kept", _FAILURES[result.stop_reason]
        )


class _LBFGSOfTree(LBFGS):
    """L-BFGS on any problem. A loss that has metrics is evaluated once more after each step, to record them."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem.flattened(), settings)
        self._tree_problem = problem
        self._has_metrics = problem.step_loss is not None

    def step(self, state: PyTree, history: list[Record]) -> tuple[PyTree, Record]:
        state, record = super().step(state, history)
        if self._has_metrics:
            problem = self._tree_problem
            weights = problem.place(problem.split(self.weights(state, history)))
            metrics = _metrics(problem.step_loss, weights, problem.batches.all())
            self._has_metrics = bool(metrics)
            if metrics:
                record["metrics"] = {name: float(value) for name, value in metrics.items()}
        return state, record


@partial(jax.jit, static_argnames="loss")
def _metrics(loss: StepLoss, weights: PyTree, batch: PyTree) -> Metrics:
    return loss(weights, batch, None)[1]
