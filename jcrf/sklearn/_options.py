"""CRFsuite's training options, in our terms. One that we cannot honour is refused by name."""

from collections.abc import Mapping
from math import inf
from numbers import Real
from typing import Literal, NamedTuple

from jcrf._chain_loss import Criterion, Trained
from jcrf._errors import InputError, notices, suggestion
from jcrf.sklearn._online import AROW, Algorithm, Calibration, Mistakes, PassiveAggressive, Perceptron
from jcrf.training._internal import Settings

_ONLINE: dict[str, object] = {"max_iterations": 100, "epsilon": 0}
DEFAULTS: dict[str, dict[str, object]] = {
    "lbfgs": {
        "c1": 0,
        "c2": 1,
        "max_iterations": 2**31,
        "num_memories": 6,
        "epsilon": 1e-5,
        "period": 10,
        "delta": 1e-5,
        "linesearch": None,
        "max_linesearch": None,
    },
    "l2sgd": {
        "c2": 1,
        "max_iterations": 1000,
        "period": 10,
        "delta": 1e-6,
        "calibration_eta": 0.1,
        "calibration_rate": 2,
        "calibration_samples": 1000,
        "calibration_candidates": 10,
        "calibration_max_trials": 20,
    },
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


class _Values(dict[str, object]):
    """An algorithm's options. Those of the others read as the least that they may be."""

    def number(self, name: str, least: float = 0) -> float:
        value = self.get(name, least)
        if not isinstance(value, Real) or not least <= float(value) < inf:
            raise InputError(f"{name} must be a finite number from {least}, not {value!r}")
        return float(value)

    def whole(self, name: str, least: int = 0) -> int:
        value = self.get(name, least)
        if not isinstance(value, Real) or not least <= float(value) < inf or float(value) % 1:
            raise InputError(f"{name} must be a whole number from {least}, not {value!r}")
        return int(float(value))

    def positive(self, name: str) -> float:
        if not self.number(name):
            raise InputError(f"{name} must be above 0")
        return self.number(name)

    def flag(self, name: str) -> bool:
        if self.get(name) not in (None, False, True):
            raise InputError(f"{name} must be True or False, not {self[name]!r}")
        return bool(self.get(name))


def read(given: Mapping[str, object]) -> Options:
    """From the estimator's parameters, in which None stands for CRFsuite's default."""
    algorithm = "lbfgs" if given["algorithm"] is None else str(given["algorithm"]).lower()
    algorithm = _ALIASES.get(algorithm, algorithm)
    _refuse_what_we_lack(given, algorithm)
    defaults = _Values(DEFAULTS[algorithm], min_freq=0)
    values = _Values(defaults | {name: value for name, value in given.items() if value is not None})
    min_freq = max(values.number("min_freq", -inf), 0)

    def extent(name: str) -> Literal["all", "seen"]:
        """CRFsuite applies `min_freq` to the unseen pairs too, and that drops them all."""
        return "all" if values.flag(name) and not min_freq else "seen"

    trained = Trained(
        pairs=extent("all_possible_states"),
        transitions=extent("all_possible_transitions"),
        boundaries=False,
        bias=False,
        min_value=min_freq,
    )
    settings = Settings(
        l1=values.number("c1"),
        l2=values.number("c2"),
        max_steps=values.whole("max_iterations") or defaults.whole("max_iterations"),
        tolerance=values.number("delta"),
        memory=values.whole("num_memories", 1),
    )
    online = None if algorithm == "lbfgs" else _online(algorithm, values)
    dtype = "float64" if settings.tolerance < _FLOAT32_DELTA and online is None else "float32"
    return Options(trained, settings, values.number("epsilon"), values.whole("period"), dtype, online)


def _online(algorithm: str, values: _Values) -> Algorithm:
    if algorithm == "ap":
        return Algorithm(Perceptron(), _mistakes(None), is_averaged=True)
    if algorithm == "arow":
        return Algorithm(AROW(values.positive("variance"), values.positive("gamma")), _mistakes(1))
    if algorithm == "l2sgd":
        calibration = Calibration(
            eta=values.positive("calibration_eta"),
            rate=values.positive("calibration_rate"),
            samples=values.whole("calibration_samples", 1),
            candidates=values.whole("calibration_candidates", 1),
            max_trials=values.whole("calibration_max_trials", 1),
        )
        return Algorithm(calibration)
    pa_type = values["pa_type"]
    if pa_type not in (0, 1, 2):
        raise InputError(f"pa_type must be 0, 1 or 2, not {pa_type!r}")
    rule = PassiveAggressive(
        limit=values.positive("c") if pa_type == 1 else inf,
        slack=0.5 / values.positive("c") if pa_type == 2 else 0.0,
    )
    return Algorithm(rule, _mistakes(0.5 if values.flag("error_sensitive") else 0), values.flag("averaging"))


def _mistakes(power: float | None) -> Criterion:
    return Criterion("perceptron", Mistakes(power))


def _refuse_what_we_lack(given: Mapping[str, object], algorithm: str) -> None:
    if algorithm not in DEFAULTS:
        raise InputError(f"unknown algorithm {given['algorithm']!r}; {suggestion(algorithm, DEFAULTS)}")
    for name, value in given.items():
        others = [repr(other) for other, options in DEFAULTS.items() if name in options]
        if value is not None and others and name not in DEFAULTS[algorithm]:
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
