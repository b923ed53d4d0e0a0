"""CRFsuite's training options, in our terms. One that we cannot honour is refused by name."""

from collections.abc import Mapping
from math import inf
from numbers import Real
from typing import Any, NamedTuple

from jcrf._chain_loss import Criterion, Trained
from jcrf._errors import InputError, notices, suggestion
from jcrf.sklearn._online import AROW, Algorithm, Calibration, Mistakes, PassiveAggressive, Perceptron
from jcrf.training._internal import Settings

_CALIBRATION = {"eta": 0.1, "rate": 2, "samples": 1000, "candidates": 10, "max_trials": 20}
_ONLINE = {"max_iterations": 100, "epsilon": 0}
DEFAULTS: dict[str, dict[str, Any]] = {
    "lbfgs": {"c1": 0, "c2": 1, "max_iterations": 0, "num_memories": 6, "epsilon": 1e-5, "period": 10, "delta": 1e-5}
    | {"linesearch": None, "max_linesearch": None},
    "l2sgd": {"c2": 1, "max_iterations": 1000, "period": 10, "delta": 1e-6}
    | {f"calibration_{name}": value for name, value in _CALIBRATION.items()},
    "ap": _ONLINE,
    "pa": _ONLINE | {"pa_type": 1, "c": 1, "error_sensitive": True, "averaging": True},
    "arow": _ONLINE | {"variance": 1, "gamma": 1},
}
"""Each algorithm's options."""
_ALIASES = {"averaged-perceptron": "ap", "passive-aggressive": "pa"}
_LINE_SEARCHES = ("MoreThuente", "Backtracking", "StrongBacktracking")
_FLOAT32_DELTA = 1e-7
"""A smaller relative change of the objective is lost in float32's rounding."""


class Options(NamedTuple):
    trained: Trained
    settings: Settings
    epsilon: float
    period: int
    dtype: str
    online: Algorithm | None
    """None for L-BFGS."""


class _Values(dict[str, Any]):
    """An algorithm's options. Those of the others read as the least that they may be."""

    def number(self, name: str, least: float = 0, whole: bool = False) -> Any:
        value = self.get(name, least)
        if not isinstance(value, Real) or not least <= float(value) < inf or (whole and value % 1):
            raise InputError(f"{name} must be a {'whole' if whole else 'finite'} number from {least}, not {value!r}")
        return int(float(value)) if whole else float(value)

    def positive(self, name: str) -> float:
        if not self.number(name):
            raise InputError(f"{name} must be above 0")
        return self.number(name)

    def flag(self, name: str) -> bool:
        if self.get(name) not in (None, False, True):
            raise InputError(f"{name} must be True or False, not {self[name]!r}")
        return bool(self.get(name))


def read(given: Mapping[str, Any]) -> Options:
    """From the estimator's parameters, in which None stands for CRFsuite's default."""
    algorithm = "lbfgs" if given["algorithm"] is None else str(given["algorithm"]).lower()
    _refuse_what_we_lack(given, algorithm := _ALIASES.get(algorithm, algorithm))
    values = _Values({"min_freq": 0} | DEFAULTS[algorithm] | {name: x for name, x in given.items() if x is not None})
    min_freq, delta, number = max(values.number("min_freq", -inf), 0), values.number("delta"), values.number

    def extent(name: str) -> Any:
        """CRFsuite applies `min_freq` to the unseen pairs too, and that drops them all."""
        return "all" if values.flag(name) and not min_freq else "seen"

    trained = Trained(extent("all_possible_states"), extent("all_possible_transitions"), False, False, min_freq)
    settings = Settings(
        l1=number("c1"),
        l2=number("c2"),
        max_steps=number("max_iterations", whole=True) or DEFAULTS[algorithm]["max_iterations"] or 2**31,
        tolerance=delta,
        memory=number("num_memories", 1, whole=True),
    )
    online = None if algorithm == "lbfgs" else _online(algorithm, values)
    dtype = "float64" if delta < _FLOAT32_DELTA and online is None else "float32"
    return Options(trained, settings, number("epsilon"), number("period", whole=True), dtype, online)


def _online(algorithm: str, values: _Values) -> Algorithm:
    if algorithm == "ap":
        return Algorithm(Perceptron(), _mistakes(None), is_averaged=True)
    if algorithm == "arow":
        return Algorithm(AROW(values.positive("variance"), values.positive("gamma")), _mistakes(1))
    if algorithm == "l2sgd":
        counts = (values.number(f"calibration_{name}", 1, whole=True) for name in Calibration._fields[2:])
        return Algorithm(Calibration(values.positive("calibration_eta"), values.positive("calibration_rate"), *counts))
    if (kind := values["pa_type"]) not in (0, 1, 2):
        raise InputError(f"pa_type must be 0, 1 or 2, not {kind!r}")
    rule = PassiveAggressive(
        values.positive("c") if kind == 1 else inf, 0.5 / values.positive("c") if kind == 2 else 0.0
    )
    return Algorithm(rule, _mistakes(0.5 if values.flag("error_sensitive") else 0), values.flag("averaging"))


def _mistakes(power: float | None) -> Criterion:
    return Criterion("perceptron", Mistakes(power))


def _refuse_what_we_lack(given: Mapping[str, Any], algorithm: str) -> None:
    if algorithm not in DEFAULTS:
        raise InputError(f"unknown algorithm {given['algorithm']!r}; {suggestion(algorithm, DEFAULTS)}")
    for name in (name for name, value in given.items() if value is not None and name not in DEFAULTS[algorithm]):
        if others := [repr(other) for other, options in DEFAULTS.items() if name in options]:
            raise InputError(f"{name} belongs to the algorithm {' or '.join(others)}, not {algorithm!r}; leave it out")
    if given["trainer_cls"] is not None:
        raise InputError(
            "trainer_cls takes a python-crfsuite trainer, which jcrf cannot run; see verbose, training_log_"
        )
    if given["linesearch"] not in (None, *_LINE_SEARCHES):
        raise InputError(
            f"unknown linesearch {given['linesearch']!r}; {suggestion(str(given['linesearch']), _LINE_SEARCHES)}"
        )
    for name in ("linesearch", "max_linesearch"):
        if given[name] is not None:
            notices.warning("%s has no effect: jcrf has one line search, which leads to the same optimum", name)
