"""The kinds of model that a config can name, and how to add one. Importing this imports no JAX."""

from typing import TYPE_CHECKING

from jcrf._encoding import Targets, TrainingSet
from jcrf._errors import InputError
from jcrf.data._internal import DOCUMENTS, GRIDS, NODES, SEQUENCES, Sets
from jcrf.fitted import Answers, Model, States, chain_answers
from jcrf.kinds._defaults import chain_defaults, feature_defaults
from jcrf.kinds._job import Fitted, Job
from jcrf.kinds._kind import Kind, register

if TYPE_CHECKING:
    from jcrf._schema import Config

__all__ = [
    "DOCUMENTS",
    "GRIDS",
    "NODES",
    "SEQUENCES",
    "Answers",
    "Config",
    "Fitted",
    "InputError",
    "Job",
    "Kind",
    "Model",
    "Sets",
    "States",
    "Targets",
    "TrainingSet",
    "chain_answers",
    "chain_defaults",
    "feature_defaults",
    "register",
]


def __getattr__(name: str) -> object:
    """`Config` needs pydantic, which a tagger should not wait for."""
    if name != "Config":
        raise AttributeError(f"module 'jcrf.kinds' has no attribute {name!r}")
    from jcrf._schema import Config

    return Config
