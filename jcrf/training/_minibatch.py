"""Minibatch training with optax's optimisers, toward the same objective as L-BFGS."""

from collections.abc import Iterator
from functools import partial
from math import ceil, inf, isfinite
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jcrf.training._loop import Record
from jcrf.training._problem import Loss, Problem
from jcrf.training._settings import Settings

_STEPS_AT_ONCE = 16
"""On an accelerator, the steps that are queued before the host waits for their results."""


def _shuffled(seed: int, epoch: int, num_examples: int, batch_size: int) -> list[np.ndarray]:
    order = np.random.default_rng([seed, epoch]).permutation(num_examples)
    return np.split(order, range(batch_size, num_examples, batch_size))


def planned_batches(
    seed: int, num_examples: int, batch_size: int, epochs: int, max_steps: int | None
) -> Iterator[list[np.ndarray]]:
    """For each epoch that a run with these settings may begin, the examples in each of its batches."""
    if max_steps is not None:
        epochs = min(epochs, ceil(max(max_steps, 1) / ceil(num_examples / batch_size)))
    return (_shuffled(seed, epoch, num_examples, batch_size) for epoch in range(epochs))


def _transformation(optimizer: Any, rate: Any) -> optax.GradientTransformation:
    return getattr(optax, optimizer)(rate) if isinstance(optimizer, str) else optimizer


def _schedule(settings: Settings, peak: float, total: int) -> optax.Schedule:
    warmup = settings.warmup_steps
    decays = {
        "constant": optax.constant_schedule(peak),
        "linear": optax.linear_schedule(peak, 0, max(total - warmup, 1)),
        "cosine": optax.cosine_decay_schedule(peak, max(total - warmup, 1)),
    }
    rise = optax.linear_schedule(peak / max(warmup, 1), peak, max(warmup - 1, 1))
    return jax.jit(optax.join_schedules([rise, decays[settings.schedule]], [warmup]))


def _penalty(l2: Any, weights: Any) -> Any:
    terms = jax.tree.map(lambda part, each: None if each is None else (each * part**2).sum(), weights, l2)
    return sum(jax.tree.leaves(terms))


def _objective(loss: Loss, weights: Any, batch: Any, l2: Any, share: Any) -> tuple[Any, Any]:
    """The batch's loss and its share of the penalty, and the gradient of that."""
    return jax.value_and_grad(lambda weights: loss(weights, batch) + share * _penalty(l2, weights))(weights)


batch_objective = jax.jit(_objective, static_argnames="loss")


@partial(jax.jit, static_argnames=("optimizer", "clip_norm"), donate_argnames=("weights", "inner"))
def _descend(
    weights: Any, inner: Any, gradient: Any, size: Any, rate: Any, optimizer: Any, clip_norm: Any, pace: Any = None
) -> Any:
    """The mean gradient is clipped by one factor, where optax's clipping would copy it."""
    factor = 1 / size
    if clip_norm is not None:
        factor = jnp.minimum(factor, clip_norm / jnp.sqrt(optax.tree.vdot(gradient, gradient)))
    updates, inner = _transformation(optimizer, rate).update(optax.tree.scale(factor, gradient), inner, weights)
    weights = optax.apply_updates(weights, updates if pace is None else jax.tree.map(jnp.multiply, updates, pace))
    return weights, inner, jnp.isfinite(optax.tree.sum(weights))


@jax.jit
def _averaged(mean: Any, weights: Any, steps: Any) -> Any:
    return jax.tree.map(lambda old, new: old + (new - old) / steps, mean, weights)


class Minibatch:
    """Its state is the weights, optax's state, the weights to fall back on if it diverges, and their mean if wanted."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self._problem, self._count, self._settings = problem, problem.num_examples, settings
        self.place, self._start, dtype = problem.place, problem.in_parts(problem.start), problem.start.dtype
        self._l2 = self.place(jax.tree.map(lambda each: np.asarray(settings.l2 * each**2, dtype), problem.penalised))
        self._objective = batch_objective if problem.is_compiled_whole else _objective
        self._pace = self.place(problem.pace)
        self._per_epoch = ceil(self._count / settings.batch_size)
        self._total = min(settings.epochs * self._per_epoch, inf if settings.max_steps is None else settings.max_steps)
        self._epoch, self._batches = -1, list[np.ndarray]()
        peak = settings.learning_rate
        peak = problem.learning_rates.get(settings.optimizer, 1.0) if peak is None else peak
        self._schedule = _schedule(settings, peak, int(self._total))
        self._rates: list[float] = []
        self.steps_at_once = _STEPS_AT_ONCE if self._total and jax.default_backend() != "cpu" else 1

    def start(self) -> Any:
        inner = _transformation(self._settings.optimizer, 1.0).init(self._start)
        return self.place((self._start, inner, self._start, self._start if self._settings.average else None))

    def _batches_of(self, epoch: int) -> list[np.ndarray]:
        if self._epoch != epoch:
            self._epoch = epoch
            self._batches = _shuffled(self._settings.seed, self._epoch, self._count, self._settings.batch_size)
            steps = self._epoch * self._per_epoch + np.arange(self._per_epoch)
            self._rates = jax.device_get(self._schedule(steps)).tolist()
            self._problem.on_epoch(self._epoch)
        return self._batches

    def _evaluate(self, weights: Any, examples: np.ndarray) -> tuple[jax.Array, Any]:
        batch = self._problem.batch(examples)
        return self._objective(self._problem.loss, weights, batch, self._l2, len(examples) / self._count)

    def step(self, state: Any, history: list[Record]) -> tuple[Any, Record]:
        if not self._total:
            return state, {"step": 0}
        state, [record] = self.steps(state, history, 1)
        return state, record

    def steps(self, state: Any, history: list[Record], most: int) -> tuple[Any, list[Record]]:
        """Up to `most` steps of one epoch, with one wait for all their results. The records end at a failure."""
        weights, inner, fallback, mean = state
        settings = self._settings
        epoch, first_turn = divmod(len(history), self._per_epoch)
        batches = self._batches_of(epoch)
        count = int(min(most, self._per_epoch - first_turn, self._total - len(history)))
        size = float(min(settings.batch_size, self._count))
        outcomes = []
        before_last = None
        for turn in range(first_turn, first_turn + count):
            value, gradient = self._evaluate(weights, batches[turn])
            if turn == self._per_epoch - 1:
                before_last = jax.tree.map(jnp.copy, weights) if mean is None else mean
            weights, inner, is_finite = _descend(
                weights, inner, gradient, size, self._rates[turn], settings.optimizer, settings.clip_norm, self._pace
            )
            del gradient  # or it would lie beside the next one
            if mean is not None:
                mean = _averaged(mean, weights, epoch * self._per_epoch + turn + 1)
            outcomes.append((value, is_finite))

        records: list[Record] = []
        for step, (value, is_finite) in enumerate(jax.device_get(outcomes), len(history) + 1):
            records.append({"step": step, "epoch": epoch + 1, "batch_objective": float(value)})
            if not (is_finite and isfinite(value)):
                records[-1]["failure"] = "not_finite"
                return (weights, inner, fallback, mean), records
        if before_last is not None:
            *earlier, last = (each["batch_objective"] for each in history[len(history) - first_turn :] + records)
            records[-1]["objective"] = last + sum(earlier)
            best = min((each["objective"] for each in history if "objective" in each), default=inf)
            if records[-1]["objective"] < best:
                fallback = before_last
        return (weights, inner, fallback, mean), records

    def stop_reason(self, history: list[Record]) -> str | None:
        if history and "failure" in history[-1]:
            return "not_finite"
        if len(history) < max(self._total, 1):
            return None
        return "epochs" if self._total == self._settings.epochs * self._per_epoch else "max_steps"

    def should_evaluate(self, history: list[Record]) -> bool:
        return "objective" in history[-1]

    def weights(self, state: Any, history: list[Record]) -> np.ndarray:
        parts = jax.tree.leaves(state[2 if "failure" in history[-1] else 3 if self._settings.average else 0])
        return np.concatenate([np.ravel(part) for part in parts])

    def objective(self, weights: np.ndarray, record: Record) -> float:
        batches, placed = self._batches_of(record.get("epoch", 1) - 1), self.place(self._problem.in_parts(weights))
        if self._problem.total is not None:
            return self._problem.total(placed, batches) + float(_penalty(self._l2, placed))
        return sum(float(self._evaluate(placed, examples)[0]) for examples in batches)
