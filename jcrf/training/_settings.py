"""How to optimise: a config's keys for that, and the little more that Python can give."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from pydantic import ValidationError, ValidatorFunctionWrapHandler, field_validator

from jcrf._errors import InputError
from jcrf._schema import Amount, Count, Optimising, Positive

if TYPE_CHECKING:
    import optax

Optimizer: TypeAlias = "str | optax.GradientTransformation | Callable[[Any], optax.GradientTransformation]"
"""A config's name for one; an optax transformation; or a function from the learning rate to that, as `optax.adamw`."""


class Settings(Optimising):
    l1: Amount = 0.0
    l2: Amount = 1.0
    memory: Positive = 10
    learning_rate: Amount | None = None
    clip_norm: Amount | None = None
    seed: Count = 0

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as failure:
            error = failure.errors()[0]
            problem = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
            named = f"{error['loc'][0]} {problem}, not {error['input']!r}" if error["loc"] else problem
            raise InputError(named) from None

    @field_validator("optimizer", mode="wrap")
    @classmethod
    def _or_one_of_optax(cls, value: Any, check: ValidatorFunctionWrapHandler) -> Any:
        if value == "own":
            raise ValueError("must be lbfgs, adam, adagrad, sgd or one of optax's")
        return check(value) if isinstance(value, str) else value
