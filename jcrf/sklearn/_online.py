"""CRFsuite's four online algorithms. Where it learns from one sequence at a time, a step here has a batch of them.

Each is a rule that gives the next weights from a batch's loss and gradient. The sequences of a batch would all correct
a common attribute at once, and overshoot, so each weight's step is damped by the usual size of its gradient.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jcrf._chain_loss import LIKELIHOOD, Criterion
from jcrf.training import Problem
from jcrf.training._internal import Loss, Record

STEPS_AN_EPOCH = 64
"""A step works on all the weights, so many more would be slow. Up to this many sequences, each is a batch."""


class State(NamedTuple):
    weights: Array
    memory: Array
    """What the rule keeps for each weight."""
    mean_square: Array
    """Of each weight's gradients."""
    steps: Array


@dataclass(frozen=True)
class Mistakes:
    """The cost of a step on the perceptron's gradient, which is summed over the sequences with wrong labels."""

    power: float | None
    """Each adds the number of its wrong labels to this power, and the best score less the gold one. With None, it
    adds only the share of its labels that are wrong.
    """

    def __call__(self, excess: Array, wrong: Array, length: Array) -> Array:
        cost = wrong / length if self.power is None else excess + wrong**self.power
        return jnp.where(wrong > 0, cost, 0)


class Perceptron(NamedTuple):
    """The averaged perceptron (Collins, 2002). The memory is the mean of the weights so far."""

    def update(self, state: State, cost: Array, gradient: Array, damping: Array) -> tuple[Array, Array]:
        return _with_mean(state, state.weights - gradient / damping)


class PassiveAggressive(NamedTuple):
    """The least change that would make the cost 0, within a `limit` or with some `slack` (Crammer et al., 2006).

    The memory is the mean of the weights so far.
    """

    limit: float
    slack: float

    def update(self, state: State, cost: Array, gradient: Array, damping: Array) -> tuple[Array, Array]:
        norm = (gradient**2 / damping).sum()
        size = jnp.where(norm > 0, jnp.minimum(cost / (norm + self.slack), self.limit), 0)
        return _with_mean(state, state.weights - size * gradient / damping)


def _with_mean(state: State, weights: Array) -> tuple[Array, Array]:
    return weights, state.memory + (weights - state.memory) / (state.steps + 2)


class AROW(NamedTuple):
    """Adaptive regularisation of weights (Crammer, Kulesza and Dredze, 2009).

    Each weight has a variance, which shrinks with use. The memory is the gain in its inverse.
    """

    variance: float
    gamma: float

    def update(self, state: State, cost: Array, gradient: Array, damping: Array) -> tuple[Array, Array]:
        direction = gradient / damping / (1 / self.variance + state.memory)
        size = cost / (self.gamma + (gradient * direction).sum())
        return state.weights - size * direction, state.memory + (gradient / damping) ** 2 / self.gamma


class SGD(NamedTuple):
    """Its rate falls as 1 / steps. `decay` is the curvature of a batch's share of each weight's penalty."""

    rate: float
    decay: Array

    def update(self, state: State, cost: Array, gradient: Array, damping: Array) -> tuple[Array, Array]:
        rate = 1 / (damping / self.rate + self.decay * state.steps)
        return (state.weights - rate * gradient) / (1 + rate * self.decay), state.memory


Rule = Perceptron | PassiveAggressive | AROW | SGD
"""Its `update` gives the next weights and memory."""


class Calibration(NamedTuple):
    """How SGD's first learning rate is sought."""

    eta: float
    rate: float
    samples: int
    candidates: int
    max_trials: int


class Algorithm(NamedTuple):
    rule: Rule | Calibration
    """For SGD, the calibration that finds it."""
    criterion: Criterion = LIKELIHOOD
    is_averaged: bool = False


@partial(jax.jit, static_argnames="loss", donate_argnames="state")
def _step(loss: Loss, rule: Rule, state: State, batch: PyTree, batch_size: float) -> tuple[State, Array]:
    cost, gradient = jax.value_and_grad(loss)(state.weights, batch)
    mean_square = state.mean_square + (gradient**2 - state.mean_square) / (state.steps + 1)
    damping = jnp.sqrt(1 + mean_square * (1 - 1 / batch_size))
    weights, memory = rule.update(state, cost, gradient, damping)
    return State(weights, memory, mean_square, state.steps + 1), cost


class Online:
    """An optimiser whose step is an epoch. The batches are drawn once, and each epoch shuffles them."""

    def __init__(self, problem: Problem, algorithm: Algorithm, l2: float) -> None:
        self._problem = problem
        self._is_averaged = algorithm.is_averaged
        self._l2 = l2 * problem.penalised**2
        shuffled = np.random.default_rng(0).permutation(problem.num_examples)
        batches = np.array_split(shuffled, min(problem.num_examples, STEPS_AN_EPOCH))
        self._batches = [problem.batches.take(batch) for batch in batches]
        self._rule = self._calibrated(algorithm.rule) if isinstance(algorithm.rule, Calibration) else algorithm.rule

    def start(self) -> State:
        zeros = np.zeros_like(self._problem.start)
        return State(zeros, zeros, zeros, zeros.dtype.type(0))

    def place(self, state: State) -> State:
        placed: State = self._problem.place(state)
        return placed

    def step(self, state: State, history: list[Record]) -> tuple[State, Record]:
        order = np.random.default_rng(len(history)).permutation(len(self._batches))
        following, cost = self._pass(self._rule, state, order.tolist())
        if not np.isfinite(cost):
            before = history[-1]["objective"] if history else cost
            return state, {"step": len(history) + 1, "objective": before, "failure": "not_finite"}
        return following, {"step": len(history) + 1, "objective": cost}

    def should_evaluate(self, history: list[Record]) -> bool:
        return True

    def weights(self, state: State, history: list[Record]) -> np.ndarray:
        return np.asarray(state.memory if self._is_averaged else state.weights)

    def objective(self, weights: np.ndarray, record: Record) -> float:
        return float(record["objective"])

    def _pass(self, rule: Rule, state: State, batches: Iterable[int]) -> tuple[State, float]:
        """The state after these batches, and their cost with their share of the penalty.

        The state stays on the host between passes, so that a pass that fails can be undone.
        """
        batch_size = self._problem.num_examples / len(self._batches)
        state = self.place(jax.tree.map(np.array, state))
        costs = []
        for i in batches:
            state, cost = _step(self._problem.loss, rule, state, self._batches[i], batch_size)
            costs.append(cost)
        state = jax.device_get(state)
        share = len(costs) / len(self._batches)
        return state, float(np.sum(jax.device_get(costs), dtype=float) + share * self._l2 @ state.weights**2)

    def _calibrated(self, search: Calibration) -> SGD:
        """From `eta`, up and then down, for as long as a pass over the sample gains by it."""
        count = len(self._batches)
        sample = range(min(ceil(search.samples * count / self._problem.num_examples), count))
        decay = self._problem.place((2 * self._l2 / count).astype(self._problem.start.dtype))
        costs: dict[float, float] = {}
        for factor, first_power in ((search.rate, 0), (1 / search.rate, 1)):
            for power in range(first_power, search.candidates):
                if len(costs) == search.max_trials:
                    break
                rate = search.eta * factor**power
                _, cost = self._pass(SGD(rate, decay), self.start(), sample)
                costs[rate] = cost if np.isfinite(cost) else np.inf
                if costs[rate] > min(costs.values()):
                    break
        return SGD(min(costs, key=costs.__getitem__), decay)
