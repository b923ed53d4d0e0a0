"""The `jcrf` command."""

from jcrf.cli._commands import main

__all__ = ["main"]
