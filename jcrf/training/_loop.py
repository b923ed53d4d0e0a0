"""The loop that every optimiser runs in: history, early stopping, checkpoints and Ctrl-C."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from jcrf.training._checkpoint import Checkpoints

Record = dict[str, Any]
"""What one step did. The history of these is all that a run knows beside its optimiser's arrays."""


class Result(NamedTuple):
    params: Any
    objective: float
    """The loss plus the penalties, at `params`."""
    steps: int
    stop_reason: str
    """`converged`, `max_steps`, `epochs`, `early_stopping`, `interrupted`, `line_search_failed` or `not_finite`."""
    history: list[Record]
    num_weights: int


class Optimiser(Protocol):
    def start(self) -> Any: ...

    def place(self, state: Any) -> Any:
        """A state from the host, on the devices."""

    def step(self, state: Any, history: list[Record]) -> tuple[Any, Record]: ...

    def stop_reason(self, history: list[Record]) -> str | None: ...

    def should_evaluate(self, history: list[Record]) -> bool: ...

    def weights(self, state: Any, history: list[Record]) -> np.ndarray: ...

    def objective(self, weights: np.ndarray, record: Record) -> float: ...


class Watchers(NamedTuple):
    on_step: Callable[[Record], None] | None = None
    """Hears of every step, those of a checkpoint too."""
    evaluate: Callable[[Any], float] | None = None
    """The dev score of some parameters, for early stopping. Higher is better."""
    checkpoints: Checkpoints | None = None


def minimise(
    optimiser: Optimiser, to_params: Callable[[np.ndarray], Any], patience: int | None, watchers: Watchers
) -> Result:
    on_step, evaluate, checkpoints = watchers
    state, best, history = optimiser.start(), np.zeros(0), list[Record]()
    if checkpoints is not None and (restored := checkpoints.restore((state, best))):
        (state, best), history = restored
        state = optimiser.place(state)
    for record in history if on_step else ():
        on_step(record)  # type: ignore[misc]
    began = time.perf_counter() - (history[-1]["seconds"] if history else 0)

    def stop_reason() -> str | None:
        scores = [record["dev"] for record in history if "dev" in record] if history and "dev" in history[-1] else []
        if scores and patience is not None and len(scores) - 1 - np.argmax(scores) >= patience:
            return "early_stopping"
        return optimiser.stop_reason(history)

    with _patient_interrupt() as interrupted:
        while not (reason := stop_reason()):
            if history and interrupted.is_set():
                reason = "interrupted"
                break
            state, record = optimiser.step(state, history)
            history.append(record)
            if evaluate is not None and (optimiser.should_evaluate(history) or optimiser.stop_reason(history)):
                weights = optimiser.weights(state, history)
                record["dev"] = evaluate(to_params(weights))
                best = weights if _chosen(history) is record else best
            record["seconds"] = round(time.perf_counter() - began, 3)
            if checkpoints is not None and checkpoints.is_due(len(history)) and jax.process_index() == 0:
                checkpoints.save((state, best), history)
            if on_step is not None:
                on_step(record)
        if checkpoints is not None and reason == "interrupted" and jax.process_index() == 0:
            checkpoints.save((state, best), history)
    weights = best if len(best) else optimiser.weights(state, history)
    objective = optimiser.objective(weights, _chosen(history))
    return Result(to_params(weights), objective, history[-1]["step"], reason, history, len(weights))


def _chosen(history: list[Record]) -> Record:
    """The first step with the best dev score, or else the last step."""
    return max((record for record in history if "dev" in record), key=lambda record: record["dev"], default=history[-1])


@contextmanager
def _patient_interrupt() -> Iterator[threading.Event]:
    """Ctrl-C lets the step finish, as its input buffers are already given up. A second one does not wait."""
    asked = threading.Event()
    if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
        yield asked
        return

    def ask(*_: Any) -> None:
        asked.set()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, ask)
    try:
        yield asked
    finally:
        signal.signal(signal.SIGINT, previous)
