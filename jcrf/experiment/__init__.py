"""Experiments: a config in, a model and its scores out."""

from jcrf.experiment._run import Run
from jcrf.experiment._sweep import run

__all__ = ["Run", "run"]
