"""CRFsuite's four online algorithms. Where it learns from one sequence at a time, a step here has a batch of them.

Each is a rule that gives the next weights from a batch's loss and gradient. The sequences of a batch would all correct
a common attribute at once, and overshoot, so each weight's step is damped by the usual size of its gradient.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jcrf._chain_loss import LIKELIHOOD, Criterion
from jcrf.training import Problem
from jcrf.training._internal import Loss, Record

STEPS_AN_EPOCH = 64
"""A step works on all the weights, so many more would be slow. Up to this many sequences, each is a batch."""


class State(NamedTuple):
    weights: Any
    memory: Any
    """What the rule keeps for each weight."""
    mean_square: Any
    """Of each weight's gradients."""
    steps: Any


@dataclass(frozen=True)
class Mistakes:
    """The cost of a step on the perceptron's gradient, which is summed over the sequences with wrong labels."""

    power: float | None
    """Each adds the number of its wrong labels to this power, and the best score less the gold one. With None, it
    adds only the share of its labels that are wrong.
    """

    def __call__(self, excess: Array, wrong: Array, length: Array) -> Array:
        return jnp.where(wrong > 0, wrong / length if self.power is None else excess + wrong**self.power, 0)


class Perceptron(NamedTuple):
    """The memory is the mean of the weights so far."""

    def update(self, state: State, cost: Array, gradient: Array, damping: Array) -> tuple[Array, Array]:
        return _with_mean(state, state.weights - gradient / damping)


class PassiveAggressive(NamedTuple):
    """The least change that would make the cost 0, within a `limit` or with some `slack`. Its memory is the same."""

    limit: float
    slack: float

    def update(self, state: State, cost: Array, gradient: Array, damping: Array) -> tuple[Array, Array]:
        norm = (gradient**2 / damping).sum()
        size = jnp.where(norm > 0, jnp.minimum(cost / (norm + self.slack), self.limit), 0)
        return _with_mean(state, state.weights - size * gradient / damping)


def _with_mean(state: State, weights: Array) -> tuple[Array, Array]:
    return weights, state.memory + (weights - state.memory) / (state.steps + 2)


class AROW(NamedTuple):
    """Each weight has a variance, which shrinks with use. The memory is the gain in its inverse."""

    variance: float
    gamma: float

    def update(self, state: State, cost: Array, gradient: Array, damping: Array) -> tuple[Array, Array]:
        direction = gradient / damping / (1 / self.variance + state.memory)
        size = cost / (self.gamma + (gradient * direction).sum())
        return state.weights - size * direction, state.memory + (gradient / damping) ** 2 / self.gamma


class SGD(NamedTuple):
    """Its rate falls as 1 / steps. `decay` is the curvature of a batch's share of each weight's penalty."""

    rate: float
    decay: Any

    def update(self, state: State, cost: Array, gradient: Array, damping: Array) -> tuple[Array, Array]:
        rate = 1 / (damping / self.rate + self.decay * state.steps)
        return (state.weights - rate * gradient) / (1 + rate * self.decay), state.memory


class Calibration(NamedTuple):
    """How SGD's first rate is sought."""

    eta: float
    rate: float
    samples: int
    candidates: int
    max_trials: int


class Algorithm(NamedTuple):
    rule: Any
    """For SGD, the `Calibration` that finds it."""
    criterion: Criterion = LIKELIHOOD
    is_averaged: bool = False


@partial(jax.jit, static_argnames="loss", donate_argnames="state")
def _step(loss: Loss, rule: Any, state: State, batch: Any, size: float) -> tuple[State, Array]:
    cost, gradient = jax.value_and_grad(loss)(state.weights, batch)
    mean_square = state.mean_square + (gradient**2 - state.mean_square) / (state.steps + 1)
    damping = jnp.sqrt(1 + mean_square * (1 - 1 / size))
    weights, memory = rule.update(state, cost, gradient, damping)
    return State(weights, memory, mean_square, state.steps + 1), cost


class Online:
    """An optimiser whose step is an epoch. The batches are drawn once, and each epoch shuffles them."""

    def __init__(self, problem: Problem, algorithm: Algorithm, l2: float) -> None:
        self._problem, self._algorithm, count = problem, algorithm, problem.num_examples
        self._l2 = l2 * problem.penalised**2
        batches = np.array_split(np.random.default_rng(0).permutation(count), min(count, STEPS_AN_EPOCH))
        self._batches, self._rule, self.place = list(map(problem.batches.take, batches)), algorithm.rule, problem.place

    def start(self) -> State:
        zeros = np.zeros_like(self._problem.start)
        return State(zeros, zeros, zeros, zeros.dtype.type(0))

    def _pass(self, rule: Any, state: State, order: Any) -> tuple[State, float]:
        """The state stays on the host between passes, so that a pass that fails can be repeated."""
        state, costs = self.place(jax.tree.map(np.array, state)), []
        for i in order:
            state, cost = _step(
                self._problem.loss, rule, state, self._batches[i], self._problem.num_examples / len(self._batches)
            )
            costs.append(cost)
        state, share = jax.device_get(state), len(costs) / len(self._batches)
        return state, float(np.sum(jax.device_get(costs), dtype=float) + share * self._l2 @ state.weights**2)

    def _calibrated(self, search: Calibration) -> SGD:
        """From `eta`, up and then down, for as long as a pass over the sample gains by it."""
        count = len(self._batches)
        sample = range(min(-(-search.samples * count // self._problem.num_examples), count))
        decay, costs = self.place((2 * self._l2 / count).astype(self._problem.start.dtype)), dict[float, float]()
        for factor, first in ((search.rate, 0), (1 / search.rate, 1)):
            for rate in (search.eta * factor**i for i in range(first, search.candidates)):
                if len(costs) == search.max_trials:
                    break
                cost = self._pass(SGD(rate, decay), self.start(), sample)[1]
                costs[rate] = cost if np.isfinite(cost) else np.inf
                if costs[rate] > min(costs.values()):
                    break
        return SGD(min(costs, key=costs.__getitem__), decay)

    def step(self, state: State, history: list[Record]) -> tuple[State, Record]:
        if isinstance(self._rule, Calibration):
            self._rule = self._calibrated(self._rule)
        order = np.random.default_rng(len(history)).permutation(len(self._batches))
        following, cost = self._pass(self._rule, state, order)
        if not np.isfinite(cost):
            before = history[-1]["objective"] if history else cost
            return state, {"step": len(history) + 1, "objective": before, "failure": "not_finite"}
        return following, {"step": len(history) + 1, "objective": cost}

    def should_evaluate(self, history: list[Record]) -> bool:
        return True

    def weights(self, state: State, history: list[Record]) -> np.ndarray:
        return np.asarray(state.memory if self._algorithm.is_averaged else state.weights)

    def objective(self, weights: np.ndarray, record: Record) -> float:
        return float(record["objective"])
