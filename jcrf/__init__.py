"""Conditional random fields in JAX, as pure functions.

Names resolve on first use, so `import jcrf.chain` loads none of the application, and `jcrf --help` no JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jcrf._errors import InputError

if TYPE_CHECKING:
    from jcrf.experiment import Run, run
    from jcrf.tagger import Tagger

__version__ = "0.1.0"
__all__ = ["InputError", "Run", "Tagger", "run"]

_HOMES = {"Run": "experiment", "run": "experiment", "Tagger": "tagger"}
_MODULES = (
    "chain",
    "data",
    "features",
    "graph",
    "metrics",
    "models",
    "optim",
    "schemes",
    "structures",
    "tagger",
    "training",
)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"jcrf.{name}")
    if name in _HOMES:
        return getattr(import_module(f"jcrf.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jcrf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES})
