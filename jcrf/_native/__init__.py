"""The compiled extension: a faster way, on a CPU, to numbers that plain JAX functions define. It imports no JAX."""

from importlib import import_module
from types import ModuleType

try:
    _portable = import_module("jcrf._native._portable")
except ModuleNotFoundError:
    raise ImportError(
        "jcrf was imported from a clone in which nothing is compiled; run `pip install -e .` there, or leave its folder"
    ) from None

INSTRUCTION_SETS: list[str] = _portable.instruction_sets()
"""Those that the extension was built for and that this CPU has, the widest first."""


def built_for(instruction_set: str) -> ModuleType:
    """The extension, as compiled for one of `INSTRUCTION_SETS`."""
    return import_module(f"jcrf._native._{instruction_set}")


extension = built_for(INSTRUCTION_SETS[0])
