"""Conditional random fields in JAX, as pure functions."""

from jcrf._errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError"]
