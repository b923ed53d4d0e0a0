"""The loop that every optimiser runs in: history, early stopping, checkpoints and Ctrl-C."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import PyTree

from jcrf import _scratch
from jcrf.training._checkpoint import Checkpoints
from jcrf.training._problem import Problem, Record, Vector


class Result(NamedTuple):
    """The end of a training run."""

    params: Any
    objective: float
    """The loss plus the penalties, at `params`."""
    steps: int
    stop_reason: str
    """`converged`, `max_steps`, `epochs`, `early_stopping` or `interrupted`; or, where it could go no further,
    `stalled`, `line_search_failed` or `not_finite`.
    """
    history: list[Record]
    num_weights: int


class Optimiser(Protocol):
    """What the loop asks of an optimiser. Its state is a pytree of arrays, which a checkpoint can hold."""

    def start(self) -> PyTree: ...

    def place(self, state: PyTree) -> PyTree:
        """A state from the host, on the devices."""

    def step(self, state: PyTree, history: list[Record]) -> tuple[PyTree, Record]: ...

    def stop_reason(self, history: list[Record]) -> str | None: ...

    def should_evaluate(self, history: list[Record]) -> bool: ...

    def weights(self, state: PyTree, history: list[Record]) -> Vector: ...

    def objective(self, weights: Vector, record: Record) -> float: ...


@runtime_checkable
class Queueing(Protocol):
    """An optimiser that can queue several steps on an accelerator, which then never waits for the host between them."""

    steps_at_once: int

    def steps(self, state: PyTree, history: list[Record], most: int) -> tuple[PyTree, list[Record]]:
        """Only the last of them may be one to evaluate or to stop at."""


class Watchers(NamedTuple):
    """Those who follow a run."""

    on_step: Callable[[Record], None] | None = None
    """Hears of every step, those of a checkpoint too."""
    evaluate: Callable[[Any], float] | None = None
    """The dev score of some parameters, for early stopping. Higher is better."""
    checkpoints: Checkpoints | None = None


def minimize(optimiser: Optimiser, problem: Problem, patience: int | None, watchers: Watchers) -> Result:
    """Step until the optimiser, early stopping or the user ends the run."""
    on_step, evaluate, checkpoints = watchers
    state = optimiser.start()
    best: Vector = np.zeros(0)  # the weights with the best dev score, once there is one
    history: list[Record] = []
    restored = None if checkpoints is None else checkpoints.restore(state)
    if restored is not None:
        state, best, history = restored
        state = optimiser.place(state)
        del restored
    _scratch.release()  # what only the set-up read
    if on_step is not None:
        for record in history:
            on_step(record)
    began = time.perf_counter() - (history[-1]["seconds"] if history else 0)
    saver = checkpoints if jax.process_index() == 0 else None

    with _patient_interrupt() as interrupted:
        while True:
            reason = "early_stopping" if _is_out_of_patience(history, patience) else optimiser.stop_reason(history)
            if reason is None and history and _anywhere(interrupted.is_set()):
                reason = "interrupted"
            if reason is not None:
                break
            state, records = _steps(optimiser, state, history, checkpoints)
            history += records
            if evaluate is not None and (optimiser.should_evaluate(history) or optimiser.stop_reason(history)):
                weights = optimiser.weights(state, history)
                history[-1]["dev"] = evaluate(problem.unflatten(weights))
                best = weights if _chosen(history) is history[-1] else best
            for record in records:
                record["seconds"] = round(time.perf_counter() - began, 3)
            if saver is not None and saver.is_due(len(history)):
                saver.save(state, best, history)
            if on_step is not None:
                for record in records:
                    on_step(record)
        if saver is not None and reason == "interrupted":
            saver.save(state, best, history)

    weights = best if len(best) else optimiser.weights(state, history)
    del state  # which is some twenty times the weights, and would add to the peak of unflattening
    _scratch.release()
    objective = optimiser.objective(weights, _chosen(history))
    return Result(problem.unflatten(weights), objective, history[-1]["step"], reason, history, len(weights))


def _is_out_of_patience(history: list[Record], patience: int | None) -> bool:
    if patience is None or not history or "dev" not in history[-1]:
        return False
    scores = [record["dev"] for record in history if "dev" in record]
    return len(scores) - 1 - int(np.argmax(scores)) >= patience


def _steps(
    optimiser: Optimiser, state: PyTree, history: list[Record], checkpoints: Checkpoints | None
) -> tuple[PyTree, list[Record]]:
    """One step; or as many as the optimiser queues at once, up to the next checkpoint."""
    if not isinstance(optimiser, Queueing) or optimiser.steps_at_once == 1:
        state, record = optimiser.step(state, history)
        return state, [record]
    most = optimiser.steps_at_once
    if checkpoints is not None and checkpoints.every_steps:
        most = min(most, checkpoints.every_steps - len(history) % checkpoints.every_steps)
    return optimiser.steps(state, history, most)


def _chosen(history: list[Record]) -> Record:
    """The first step with the best dev score, or else the last step."""
    return max((record for record in history if "dev" in record), key=lambda record: record["dev"], default=history[-1])


def _anywhere(flag: bool) -> bool:
    """All the processes must stop at the same step."""
    return bool(multihost_utils.process_allgather(np.int32(flag)).any()) if jax.process_count() > 1 else flag


@contextmanager
def _patient_interrupt() -> Iterator[threading.Event]:
    """Ctrl-C lets the step finish, as its input buffers are already given up. A second one does not wait.

    SIGTERM does the same, in a program that has made it raise `KeyboardInterrupt`.
    """
    asked = threading.Event()
    previous: dict[int, Any] = {}

    def ask(number: int, _: Any) -> None:
        asked.set()
        if number == signal.SIGINT:
            signal.signal(number, previous[number])

    if threading.current_thread() is threading.main_thread():
        if callable(signal.getsignal(signal.SIGINT)):
            previous[signal.SIGINT] = signal.signal(signal.SIGINT, ask)
        if signal.getsignal(signal.SIGTERM) is signal.default_int_handler:
            previous[signal.SIGTERM] = signal.signal(signal.SIGTERM, ask)
    try:
        yield asked
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
