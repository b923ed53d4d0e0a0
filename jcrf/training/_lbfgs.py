"""Full-batch L-BFGS, which is OWL-QN where there is an L1 penalty."""

from functools import partial
from typing import TypeVar

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, PyTree

from jcrf.optim import OWLQNInfo, OWLQNState, owlqn
from jcrf.optim._internal import NATIVE, PLAIN, Recursion, owlqn_with
from jcrf.training._problem import Loss, Problem, Record
from jcrf.training._settings import Settings

Tree = TypeVar("Tree")
Vector = Float[Array, " padded"]
State = tuple[Vector, OWLQNState]
"""The weights divided by the problem's scale, in which the curvature is more even; and the optimiser's own state."""

WINDOW = 10
"""Steps over which the objective's change is judged, and between dev scores."""

_DEFAULT_MAX_STEPS = 1000
_MULTIPLE = 1680
"""The optimiser's vectors are padded to a multiple of this, which most numbers of devices divide. It does not depend on
the devices at hand, so a checkpoint suits any."""


def _shardings(mesh: Mesh, tree: PyTree) -> PyTree:
    """They give each device a shard of the long vectors, and so a share of the work on them."""

    def sharding(leaf: Array) -> NamedSharding:
        if leaf.ndim == 0 or leaf.shape[-1] < _MULTIPLE or leaf.shape[-1] % mesh.size:
            return NamedSharding(mesh, PartitionSpec())
        leading = [None] * (leaf.ndim - 1)
        return NamedSharding(mesh, PartitionSpec(*leading, mesh.axis_names))

    return jax.tree.map(sharding, tree)


@partial(jax.jit, static_argnames=("loss", "size", "memory", "mesh", "recursion"), donate_argnames="state")
def lbfgs_step(
    loss: Loss,
    state: State,
    data: PyTree,
    scale: Vector,
    l1: Vector | None,
    l2: Vector,
    size: int,
    memory: int,
    mesh: Mesh | None,
    recursion: Recursion = PLAIN,
) -> State:
    """One iteration, with its line search. Past `size`, the vectors hold padding."""

    def smooth_part(point: Vector) -> Array:
        weights = point * scale
        whole = weights if mesh is None else lax.with_sharding_constraint(weights, NamedSharding(mesh, PartitionSpec()))
        value: Array = loss(whole[:size], data) + (l2 * weights**2).sum()
        return value

    point, old = state
    optimizer = owlqn_with(recursion, l1, memory)
    updates, new = optimizer.update(old.grad, old, point, value=old.value, grad=old.grad, value_fn=smooth_part)
    state = (point + updates, new)
    if mesh is not None:
        state = lax.with_sharding_constraint(state, _shardings(mesh, state))
    return state


class LBFGS:
    """In one process, the devices of the problem hold shards of the vectors. In several, each holds a copy."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self._problem = problem
        self._settings = settings
        self._size = len(problem.start)
        is_sharded = problem.mesh is not None and problem.mesh.size > 1 and jax.process_count() == 1
        self._mesh = problem.mesh if is_sharded else None
        self._start = self._padded(problem.start)
        self._scale = self._padded(problem.scale, fill=1)
        l1 = self._padded(settings.l1 * problem.penalised * problem.scale) if settings.l1 else None
        l2 = self._padded(settings.l2 * problem.penalised**2)
        self._data = problem.batches.all()
        self._scale_and_penalties = self.place((self._scale, l1, l2))
        is_on_one_cpu = problem.device.platform == "cpu" and not is_sharded
        self._recursion = NATIVE if is_on_one_cpu and self._start.dtype in (np.float32, np.float64) else PLAIN

    def _padded(self, vector: np.ndarray, fill: int = 0) -> np.ndarray:
        return np.pad(vector.astype(self._problem.start.dtype), (0, -self._size % _MULTIPLE), constant_values=fill)

    def place(self, state: Tree) -> Tree:
        """Arrays from the host, on the devices."""
        placed: Tree
        if self._mesh is None:
            placed = self._problem.place(state)
        else:
            placed = jax.device_put(state, _shardings(self._mesh, state))
        return placed

    def start(self) -> State:
        """Made on the host, where it needs no compilation."""
        shapes = jax.eval_shape(owlqn(memory_size=self._settings.memory).init, self._start)
        zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        return self.place((self._start / self._scale, zeros._replace(value=zeros.value + np.inf)))

    def step(self, state: State, history: list[Record]) -> tuple[State, Record]:
        """Step 0 only evaluates the start."""
        state = lbfgs_step(
            self._problem.loss,
            state,
            self._data,
            *self._scale_and_penalties,
            size=self._size,
            memory=self._settings.memory,
            mesh=self._mesh,
            recursion=self._recursion,
        )
        info = jax.device_get(state[1].info)
        record: Record = {
            "step": len(history),
            "objective": float(info.objective),
            "evaluations": int(info.evaluations),
        }
        if info.failed or (history and not info.expected_decrease):
            record["failure"] = self._cause_of_failure(info, history)
        if self.stop_reason([*history, record]) == "converged" and self._is_steep(state, [*history, record]):
            record["failure"] = "stalled"
        return state, record

    def _cause_of_failure(self, info: OWLQNInfo, history: list[Record]) -> str:
        if info.not_finite:
            return "not_finite"
        negligible = max(self._settings.tolerance, 1000 * float(np.finfo(self._start.dtype).eps))
        if history and 0 <= info.expected_decrease <= negligible * _magnitude(history):
            return "rounding"
        return "line_search_failed"

    def _is_steep(self, state: State, history: list[Record]) -> bool:
        """Whether moving one weight alone would surely gain far more than the tolerance.

        With values near 1, the loss curves by less than the number of tokens, which its first value is about.
        """
        of_loss = max(self._problem.num_examples, abs(history[0]["objective"]))
        curvature = of_loss + 2 * self._settings.l2 * self._problem.penalised**2
        gain = (np.square(self.slope(state), dtype=float) / (2 * curvature)).max(initial=0)
        return bool(gain > max(100 * self._settings.tolerance, 1e-3) * _magnitude(history))

    def stop_reason(self, history: list[Record]) -> str | None:
        """Why to stop after these steps, or None to go on."""
        if not history:
            return None
        failure: str | None = history[-1].get("failure")
        if failure == "rounding":
            return "converged"
        if failure:
            # After one failure, it tries again with its memory cleared.
            if len(history) == 1 or failure == "stalled" or "failure" in history[-2]:
                return failure
        elif len(history) > WINDOW:
            change = history[-1 - WINDOW]["objective"] - history[-1]["objective"]
            if change < self._settings.tolerance * _magnitude(history):
                return "converged"
        limit = _DEFAULT_MAX_STEPS if self._settings.max_steps is None else self._settings.max_steps
        return "max_steps" if len(history) > limit else None

    def should_evaluate(self, history: list[Record]) -> bool:
        """Whether the last step is one to score on the dev set."""
        return len(history) > 1 and history[-1]["step"] % WINDOW == 0

    def weights(self, state: State, history: list[Record]) -> np.ndarray:
        """The problem's flat vector, on the host."""
        weights: np.ndarray = np.asarray(state[0]) * self._scale
        return weights[: self._size]

    def slope(self, state: State) -> np.ndarray:
        """The objective's shortest subgradient: at 0, the gradient less what the L1 penalty can cancel."""
        point, inner = state
        gradient: np.ndarray = (np.asarray(inner.grad) / self._scale)[: self._size]
        if self._settings.l1:
            signs = np.sign(point)[: self._size]
            l1 = self._settings.l1 * self._problem.penalised
            gradient = gradient + np.where(signs == 0, -gradient.clip(-l1, l1), l1 * signs)
        return gradient

    def objective(self, weights: np.ndarray, record: Record) -> float:
        """At the weights of this record's step."""
        return float(record["objective"])


def _magnitude(history: list[Record]) -> float:
    """What a change in the objective is relative to. The floor is for data that can be fitted perfectly."""
    return float(max(abs(history[-1]["objective"]), 1e-6 * abs(history[0]["objective"])))
