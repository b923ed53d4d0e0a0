"""Full-batch L-BFGS, which is OWL-QN where there is an L1 penalty."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from jcrf.optim import owlqn
from jcrf.training._loop import Record
from jcrf.training._settings import Settings

WINDOW = 10
"""Steps over which the objective's change is judged, and between dev scores."""

Loss = Callable[[Any, Any, bool], Any]
"""The loss of flat weights on some data. If its last argument is false it may give NaN in place of a slow answer."""


@partial(jax.jit, static_argnames=("loss", "memory", "guarded"), donate_argnames="state")
def lbfgs_step(state: Any, data: Any, scale: Any, l1: Any, l2: Any, loss: Loss, memory: int, guarded: bool) -> Any:
    """One iteration, line search and all. The optimiser sees weights / scale, in which the curvature is more even."""

    def smooth(point: Any) -> Any:
        weights = point * scale
        return loss(weights, data, guarded) + (l2 * weights**2).sum()

    point, inner = state
    optimizer = owlqn(0.0 if l1 is None else l1, memory)
    updates, inner = optimizer.update(inner.grad, inner, point, value=inner.value, grad=inner.grad, value_fn=smooth)
    return point + updates, inner


class LBFGS:
    def __init__(
        self,
        loss: Loss,
        data: Any,
        start: np.ndarray,
        settings: Settings,
        place: Callable[[Any], Any],
        penalised: np.ndarray,
        scale: np.ndarray,
    ) -> None:
        self._settings, self._start, self._scale, self.place = settings, start, scale.astype(start.dtype), place
        l1 = (settings.l1 * penalised * scale).astype(start.dtype) if settings.l1 else None
        self._arguments = (data, *place((self._scale, l1, (settings.l2 * penalised).astype(start.dtype))), loss)

    def start(self) -> Any:
        """Made on the host, where it needs no compilation."""
        inner = jax.eval_shape(owlqn(memory_size=self._settings.memory).init, self._start)
        inner = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), inner)
        return self.place((self._start / self._scale, inner._replace(value=inner.value + np.inf)))

    def step(self, state: Any, history: list[Record]) -> tuple[Any, Record]:
        """Step 0 only evaluates the start."""
        # A wild trial that the fast loss refuses only shortens the step. Pay for the guard if that keeps happening.
        guarded = bool(history) and (history[-1]["guarded"] or sum(each["refused"] for each in history[-WINDOW:]) > 2)
        state = lbfgs_step(state, *self._arguments, self._settings.memory, guarded)
        info = jax.device_get(state[1].info)
        if info.failed and info.not_finite and not guarded:
            state = lbfgs_step(state, *self._arguments, self._settings.memory, True)
            info, guarded = jax.device_get(state[1].info), True
        record = {
            "step": len(history),
            "objective": float(info.objective),
            "evaluations": int(info.evaluations),
            "refused": bool(info.not_finite),
            "guarded": guarded,
        }
        if info.failed:
            slight = max(self._settings.tolerance, 1000 * np.finfo(self._start.dtype).eps)
            rounding = history and 0 <= info.expected_decrease <= slight * _size(history)
            record["failure"] = "not_finite" if info.not_finite else "rounding" if rounding else "line_search_failed"
        return state, record

    def stop_reason(self, history: list[Record]) -> str | None:
        if not history:
            return None
        if failure := history[-1].get("failure"):
            if failure == "rounding":
                return "converged"
            if (
                len(history) == 1 or "failure" in history[-2]
            ):  # after one failure it tries again, with its memory cleared
                return failure
        elif len(history) > WINDOW:
            change = history[-1 - WINDOW]["objective"] - history[-1]["objective"]
            if change < self._settings.tolerance * _size(history):
                return "converged"
        limit = self._settings.max_steps
        return "max_steps" if len(history) > (1000 if limit is None else limit) else None

    def should_evaluate(self, history: list[Record]) -> bool:
        return len(history) > 1 and history[-1]["step"] % WINDOW == 0

    def weights(self, state: Any, history: list[Record]) -> np.ndarray:
        return np.asarray(state[0]) * self._scale

    def objective(self, weights: np.ndarray, record: Record) -> float:
        return float(record["objective"])


def _size(history: list[Record]) -> float:
    """What a change is relative to. The floor is for data that can be fitted perfectly."""
    return max(abs(history[-1]["objective"]), 1e-6 * abs(history[0]["objective"]))
