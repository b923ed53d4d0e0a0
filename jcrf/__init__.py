"""Conditional random fields in JAX, as pure functions.

Names resolve on first use, so `import jcrf.chain` loads none of the application, and `jcrf --help` no JAX.
"""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

from jcrf import _migrations
from jcrf._errors import InputError
from jcrf._version import __version__ as __version__

if TYPE_CHECKING:
    from jcrf.experiment import Run, run
    from jcrf.tagger import Tagger

__all__ = ["InputError", "Run", "Tagger", "run"]

_migrations.redirect_moved_modules()

_HOMES = {"Run": "experiment", "run": "experiment", "Tagger": "tagger"}
_MODULES = [each.name for each in iter_modules(__path__) if each.name[0] != "_" and each.name != "sklearn"]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"jcrf.{name}")
    if name in _HOMES:
        return getattr(import_module(f"jcrf.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jcrf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES})
