"""Full-batch L-BFGS, which is OWL-QN where there is an L1 penalty."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jcrf.optim import owlqn
from jcrf.training._loop import Record
from jcrf.training._problem import Loss, Problem
from jcrf.training._settings import Settings

WINDOW = 10
"""Steps over which the objective's change is judged, and between dev scores."""

_MULTIPLE = 1680
"""The optimiser's vectors are padded to a multiple of this, which most numbers of devices divide. It does not depend on
the devices at hand, so a checkpoint suits any."""


def _sliced(mesh: Mesh, tree: Any) -> Any:
    """Shardings that give each device a slice of the long vectors, and so a share of the work on them."""

    def sharding(leaf: Any) -> NamedSharding:
        is_long = leaf.ndim > 0 and leaf.shape[-1] >= _MULTIPLE and leaf.shape[-1] % mesh.size == 0
        return NamedSharding(
            mesh, PartitionSpec(*[None] * (leaf.ndim - 1), mesh.axis_names) if is_long else PartitionSpec()
        )

    return jax.tree.map(sharding, tree)


@partial(jax.jit, static_argnames=("loss", "size", "memory", "mesh"), donate_argnames="state")
def lbfgs_step(
    loss: Loss, state: Any, data: Any, scale: Any, l1: Any, l2: Any, size: int, memory: int, mesh: Mesh | None
) -> Any:
    """One iteration, line search and all. The optimiser sees weights / scale, in which the curvature is more even."""

    def smooth(point: Any) -> Any:
        weights = point * scale
        whole = weights if mesh is None else lax.with_sharding_constraint(weights, NamedSharding(mesh, PartitionSpec()))
        return loss(whole[:size], data) + (l2 * weights**2).sum()

    point, inner = state
    optimizer = owlqn(0.0 if l1 is None else l1, memory)
    updates, inner = optimizer.update(inner.grad, inner, point, value=inner.value, grad=inner.grad, value_fn=smooth)
    state = point + updates, inner
    return state if mesh is None else lax.with_sharding_constraint(state, _sliced(mesh, state))


class LBFGS:
    """In one process, the devices of the problem hold slices of the vectors. In several, each holds a copy."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        start, penalised, scale, mesh = problem.start, problem.penalised, problem.scale, problem.mesh

        def padded(vector: np.ndarray, fill: int = 0) -> np.ndarray:
            return np.pad(vector.astype(start.dtype), (0, -len(start) % _MULTIPLE), constant_values=fill)

        self._problem, self._slices = problem, mesh if mesh and mesh.size > 1 and jax.process_count() == 1 else None
        self._settings, self._size, self._start, self._scale = settings, len(start), padded(start), padded(scale, 1)
        l1 = padded(settings.l1 * penalised * scale) if settings.l1 else None
        vectors = self.place((self._scale, l1, padded(settings.l2 * penalised**2)))
        self._arguments = (problem.whole(), *vectors, len(start), settings.memory, self._slices)

    def place(self, state: Any) -> Any:
        return jax.device_put(state, _sliced(self._slices, state)) if self._slices else self._problem.place(state)

    def start(self) -> Any:
        """Made on the host, where it needs no compilation."""
        inner = jax.eval_shape(owlqn(memory_size=self._settings.memory).init, self._start)
        inner = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), inner)
        return self.place((self._start / self._scale, inner._replace(value=inner.value + np.inf)))

    def step(self, state: Any, history: list[Record]) -> tuple[Any, Record]:
        """Step 0 only evaluates the start."""
        state = lbfgs_step(self._problem.loss, state, *self._arguments)
        info = jax.device_get(state[1].info)
        record: Record = {
            "step": len(history),
            "objective": float(info.objective),
            "evaluations": int(info.evaluations),
        }
        if info.failed or (history and not info.expected_decrease):
            slight = max(self._settings.tolerance, 1000 * np.finfo(self._start.dtype).eps)
            rounding = history and 0 <= info.expected_decrease <= slight * _size(history)
            record["failure"] = "not_finite" if info.not_finite else "rounding" if rounding else "line_search_failed"
        if self.stop_reason([*history, record]) == "converged" and self._is_steep(state, [*history, record]):
            record["failure"] = "stalled"
        return state, record

    def _is_steep(self, state: Any, history: list[Record]) -> bool:
        """Whether moving one weight alone would surely gain far more than the tolerance.

        With values near 1, the loss curves by less than the number of tokens, which its first value is about.
        """
        curvature = max(self._problem.num_examples, abs(history[0]["objective"]))
        curvature = curvature + 2 * self._settings.l2 * self._problem.penalised**2
        gain = (np.square(self.slope(state), dtype=float) / (2 * curvature)).max(initial=0)
        return bool(gain > max(100 * self._settings.tolerance, 1e-3) * _size(history))

    def stop_reason(self, history: list[Record]) -> str | None:
        if not history:
            return None
        if failure := history[-1].get("failure"):
            if failure == "rounding":
                return "converged"
            # After one failure, it tries again with its memory cleared.
            if len(history) == 1 or failure == "stalled" or "failure" in history[-2]:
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
        return (np.asarray(state[0]) * self._scale)[: self._size]

    def slope(self, state: Any) -> np.ndarray:
        """The objective's shortest subgradient: at 0, the gradient less what the L1 penalty can cancel."""
        gradient, signs = (np.asarray(state[1].grad) / self._scale)[: self._size], np.sign(state[0])[: self._size]
        l1 = self._settings.l1 * self._problem.penalised
        return gradient + np.where(signs == 0, -gradient.clip(-l1, l1), l1 * signs) if self._settings.l1 else gradient

    def objective(self, weights: np.ndarray, record: Record) -> float:
        return float(record["objective"])


def _size(history: list[Record]) -> float:
    """What a change is relative to. The floor is for data that can be fitted perfectly."""
    return max(abs(history[-1]["objective"]), 1e-6 * abs(history[0]["objective"]))
