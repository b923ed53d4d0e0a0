"""Minibatch training with optax's optimisers, toward the same objective as L-BFGS."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import ceil, inf, isfinite
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PyTree
from numpy.typing import NDArray

from jcrf.training._problem import Loss, Metrics, Problem, Record, Step, StepLoss, Vector, ravel
from jcrf.training._settings import Optimizer, Settings

DEFAULT_LEARNING_RATE = 1e-3
"""For an optimiser that the problem has no default for."""
_STEPS_AT_ONCE = 16
"""On an accelerator, the steps that are queued before the host waits for their results."""


class State(NamedTuple):
    """Checkpoints hold these arrays in this order."""

    weights: PyTree
    optimizer: optax.OptState
    fallback: PyTree
    """The weights to return if training diverges: those from the end of the best epoch."""
    mean: PyTree | None
    """Of the weights after each step, where `train.average` asks for it."""


def _shuffled(seed: int, epoch: int, num_examples: int, batch_size: int) -> list[NDArray[np.intp]]:
    order = np.random.default_rng([seed, epoch]).permutation(num_examples)
    return np.split(order, range(batch_size, num_examples, batch_size))


def planned_batches(
    seed: int, num_examples: int, batch_size: int, epochs: int, max_steps: int | None
) -> Iterator[list[NDArray[np.intp]]]:
    """The minibatches that a run will take, so that a kind can choose their shapes beforehand.

    Args:
        seed: The config's.
        num_examples: The size of the training set.
        batch_size, epochs, max_steps: The config's `train` keys.

    Returns:
        For each epoch that the run may begin, the examples in each of its batches.
    """
    if max_steps is not None:
        epochs = min(epochs, ceil(max(max_steps, 1) / ceil(num_examples / batch_size)))
    return (_shuffled(seed, epoch, num_examples, batch_size) for epoch in range(epochs))


def _schedule(settings: Settings, peak: float, total_steps: int) -> optax.Schedule:
    warmup = settings.warmup_steps
    decays = {
        "constant": optax.constant_schedule(peak),
        "linear": optax.linear_schedule(peak, 0, max(total_steps - warmup, 1)),
        "cosine": optax.cosine_decay_schedule(peak, max(total_steps - warmup, 1)),
    }
    rise = optax.linear_schedule(peak / max(warmup, 1), peak, max(warmup - 1, 1))
    return jax.jit(optax.join_schedules([rise, decays[settings.schedule]], [warmup]))


@dataclass(frozen=True)
class _Rule:
    """How a gradient becomes an update. It is static under `jit`, and the learning rate is not."""

    optimizer: Optimizer
    clip_norm: float | None
    rates: tuple[float, ...]
    """A multiple of the learning rate for each array of the weights."""

    def at(self, learning_rate: float | Array) -> optax.GradientTransformationExtraArgs:
        if isinstance(self.optimizer, str):
            parts = [getattr(optax, self.optimizer)(learning_rate)]
        elif isinstance(self.optimizer, optax.GradientTransformation):
            parts = [self.optimizer]
        else:
            parts = [self.optimizer(learning_rate)]
        if self.clip_norm is not None:
            parts.insert(0, optax.clip_by_global_norm(self.clip_norm))
        if set(self.rates) - {1.0}:
            parts.append(optax.partition({repr(rate): optax.scale(rate) for rate in self.rates}, self._labels))
        return optax.chain(*parts)

    def _labels(self, weights: PyTree) -> PyTree:
        return jax.tree.unflatten(jax.tree.structure(weights), [repr(rate) for rate in self.rates])


@dataclass(frozen=True)
class _WithoutMetrics:
    loss: Loss

    def __call__(self, weights: PyTree, batch: PyTree, step: Step | None) -> tuple[Array, Metrics]:
        return self.loss(weights, batch), {}


def _penalty(l2: list[Array | None], weights: PyTree) -> Array | float:
    """`l2` has the coefficients of each array, or None in place of 0, which spares a pass over that array."""
    pairs = zip(l2, jax.tree.leaves(weights), strict=True)
    return sum((coefficient * array**2).sum() for coefficient, array in pairs if coefficient is not None)


def _objective(
    loss: StepLoss, weights: PyTree, batch: PyTree, l2: list[Array | None], share: float, step: Step | None
) -> tuple[tuple[Array, Metrics], PyTree]:
    """The batch's loss plus its share of the penalty, with the metrics; and the gradient."""

    def penalised(weights: PyTree) -> tuple[Array, Metrics]:
        value, metrics = loss(weights, batch, step)
        return value + share * _penalty(l2, weights), metrics

    return jax.value_and_grad(penalised, has_aux=True)(weights)


batch_objective = jax.jit(_objective, static_argnames="loss")


@partial(jax.jit, static_argnames="rule", donate_argnames=("weights", "state"))
def _descend(
    weights: PyTree, state: optax.OptState, value: Array, gradient: PyTree, size: float, rate: float, rule: _Rule
) -> tuple[PyTree, optax.OptState, Array]:
    """One update by the mean gradient of a batch of this size, and whether the new weights are finite."""
    updates, state = rule.at(rate).update(optax.tree.scale(1 / size, gradient), state, weights, value=value / size)
    weights = optax.apply_updates(weights, updates)
    return weights, state, jnp.isfinite(optax.tree.sum(weights))


_update_mean = jax.jit(optax.incremental_update)


class Minibatch:
    """An `Optimiser` that shuffles the examples in each epoch. Its place in a run follows from the history's length."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self._problem = problem
        self._settings = settings
        self.place = problem.place
        self._loss = problem.step_loss or _WithoutMetrics(problem.loss)
        self._objective = batch_objective if problem.jit else _objective
        self._rule = _Rule(settings.optimizer, settings.clip_norm, tuple(jax.tree.leaves(problem.rates)))
        dtype = jax.tree.leaves(problem.start)[0].dtype
        self._l2 = self.place(
            [
                np.asarray(settings.l2 * each**2, dtype) if np.any(each) else None
                for each in jax.tree.leaves(problem.penalised)
            ]
        )

        self._steps_per_epoch = ceil(problem.num_examples / settings.batch_size)
        self._total_steps = settings.epochs * self._steps_per_epoch
        if settings.max_steps is not None:
            self._total_steps = min(self._total_steps, settings.max_steps)
        peak = settings.learning_rate
        if peak is None:
            peak = problem.learning_rates.get(str(settings.optimizer), DEFAULT_LEARNING_RATE)
        self._schedule = _schedule(settings, peak, self._total_steps)
        self.steps_at_once = _STEPS_AT_ONCE if self._total_steps and problem.device.platform != "cpu" else 1

        self._epoch = -1
        self._batches: list[NDArray[np.intp]] = []
        self._learning_rates: list[float] = []

    def start(self) -> State:
        start = self._problem.start
        state: State = self.place(
            State(start, self._rule.at(1.0).init(start), start, start if self._settings.average else None)
        )
        return state

    def _begin_epoch(self, epoch: int) -> None:
        if self._epoch == epoch:
            return
        self._epoch = epoch
        self._batches = _shuffled(self._settings.seed, epoch, self._problem.num_examples, self._settings.batch_size)
        steps = epoch * self._steps_per_epoch + np.arange(self._steps_per_epoch)
        self._learning_rates = jax.device_get(self._schedule(steps)).tolist()
        self._problem.batches.on_epoch(epoch)

    def _evaluate(
        self, weights: PyTree, examples: NDArray[np.intp], number: int
    ) -> tuple[tuple[Array, Metrics], PyTree]:
        """The random key does not depend on where a resumed run began."""
        step = None
        if self._problem.step_loss is not None:
            seeds = np.random.SeedSequence([self._settings.seed, self._epoch, examples[0]])
            step = Step(seeds.generate_state(2).astype(np.uint32), number)
        share = len(examples) / self._problem.num_examples
        return self._objective(self._loss, weights, self._problem.batches.take(examples), self._l2, share, step)

    def step(self, state: State, history: list[Record]) -> tuple[State, Record]:
        if not self._total_steps:
            return state, {"step": 0}
        state, [record] = self.steps(state, history, 1)
        return state, record

    def steps(self, state: State, history: list[Record], most: int) -> tuple[State, list[Record]]:
        """Up to `most` steps of one epoch, with one wait for all their results. The records end at a failure."""
        weights, inner, fallback, mean = state
        epoch, first_batch = divmod(len(history), self._steps_per_epoch)
        self._begin_epoch(epoch)
        count = min(most, self._steps_per_epoch - first_batch, self._total_steps - len(history))
        size = float(min(self._settings.batch_size, self._problem.num_examples))
        outcomes = []
        before_last_step = None
        for number, batch in enumerate(range(first_batch, first_batch + count), len(history)):
            (value, metrics), gradient = self._evaluate(weights, self._batches[batch], number)
            if batch == self._steps_per_epoch - 1:
                before_last_step = jax.tree.map(jnp.copy, weights) if mean is None else mean
            rate = self._learning_rates[batch]
            weights, inner, is_finite = _descend(weights, inner, value, gradient, size, rate, self._rule)
            del gradient  # or it would be in memory beside the next one
            if mean is not None:
                mean = _update_mean(weights, mean, 1 / (number + 1))
            outcomes.append((value, metrics, is_finite))

        records: list[Record] = []
        for number, (value, metrics, is_finite) in enumerate(jax.device_get(outcomes), len(history) + 1):
            record: Record = {"step": number, "epoch": epoch + 1, "batch_objective": float(value)}
            if metrics:
                record["metrics"] = {name: float(each) for name, each in metrics.items()}
            records.append(record)
            if not (is_finite and isfinite(value)):
                record["failure"] = "not_finite"
                return State(weights, inner, fallback, mean), records
        if before_last_step is not None:
            *earlier, last = (each["batch_objective"] for each in history[len(history) - first_batch :] + records)
            records[-1]["objective"] = last + sum(earlier)
            best = min((each["objective"] for each in history if "objective" in each), default=inf)
            if records[-1]["objective"] < best:
                fallback = before_last_step
        return State(weights, inner, fallback, mean), records

    def stop_reason(self, history: list[Record]) -> str | None:
        if history and "failure" in history[-1]:
            return "not_finite"
        if len(history) < max(self._total_steps, 1):
            return None
        return "epochs" if self._total_steps == self._settings.epochs * self._steps_per_epoch else "max_steps"

    def should_evaluate(self, history: list[Record]) -> bool:
        return "objective" in history[-1]

    def weights(self, state: State, history: list[Record]) -> Vector:
        if "failure" in history[-1]:
            return ravel(state.fallback)
        return ravel(state.weights if state.mean is None else state.mean)

    def objective(self, weights: Vector, record: Record) -> float:
        """Of the whole data, in the batches of the record's epoch, whose shapes are compiled already."""
        problem = self._problem
        self._begin_epoch(record.get("epoch", 1) - 1)
        placed = self.place(problem.split(weights))
        if problem.step_loss is None:  # the step is deterministic, so no other function need be compiled
            return sum(float(self._evaluate(placed, examples, 0)[0][0]) for examples in self._batches)
        loss = partial(_compiled_loss, problem.loss) if problem.jit else problem.loss
        losses = jax.device_get([loss(placed, problem.batches.take(examples)) for examples in self._batches])
        return sum(map(float, losses)) + float(_penalty(self._l2, placed))


@partial(jax.jit, static_argnames="loss")
def _compiled_loss(loss: Loss, weights: PyTree, batch: PyTree) -> Array:
    return loss(weights, batch)
