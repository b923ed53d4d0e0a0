"""How to optimise: the `train` keys of a config that reach the optimisers."""

from dataclasses import dataclass
from math import inf
from typing import Any

from jcrf._errors import InputError, suggestion

LEARNING_RATES = {"adagrad": 1.5, "adam": 0.05, "sgd": 4.0}
SCHEDULES = ("constant", "linear", "cosine")


@dataclass(frozen=True)
class Settings:
    optimizer: Any = "lbfgs"
    """A name, or an optax transformation for minibatches."""
    l1: float = 0.0
    l2: float = 1.0
    max_steps: int | None = None
    """By default 1,000 for L-BFGS, and no limit but the epochs for minibatches."""
    tolerance: float = 1e-5
    memory: int = 10
    batch_size: int = 64
    epochs: int = 10
    learning_rate: float | None = None
    schedule: str = "linear"
    warmup_steps: int = 0
    clip_norm: float | None = None
    patience: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        names = ["lbfgs", *LEARNING_RATES]
        if isinstance(self.optimizer, str) and self.optimizer not in names:
            raise InputError(f"unknown optimizer {self.optimizer!r}; {suggestion(self.optimizer, names)}")
        if self.schedule not in SCHEDULES:
            raise InputError(f"unknown schedule {self.schedule!r}; {suggestion(self.schedule, SCHEDULES)}")
        for name, least in _LEAST.items():
            if (value := getattr(self, name)) is not None and not least <= value < inf:
                raise InputError(f"{name} must be a finite number, {least} or more, not {value}")
        if self.l1 > 0 and not self.full_batch:
            raise InputError("l1 needs the optimizer lbfgs: minibatch optimisers cannot bring weights to exactly 0")

    @property
    def full_batch(self) -> bool:
        return self.optimizer == "lbfgs"

    @property
    def unused(self) -> tuple[str, ...]:
        """The settings that this optimiser does not read."""
        rates = "learning_rate", "schedule", "warmup_steps"
        if self.full_batch:
            return *rates, "batch_size", "epochs", "clip_norm"
        return "tolerance", "memory", *(() if isinstance(self.optimizer, str) else rates)


_LEAST = {
    **dict.fromkeys(["l1", "l2", "max_steps", "tolerance", "learning_rate", "warmup_steps", "clip_norm", "seed"], 0),
    **dict.fromkeys(["memory", "batch_size", "epochs", "patience"], 1),
}
