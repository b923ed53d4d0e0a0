"""The kinds of model that a config can name, and how to add one. Importing this imports no JAX."""

from jcrf.fitted._answers import Answers
from jcrf.fitted._chain_answers import chain_answers
from jcrf.fitted._model import Model
from jcrf.fitted._states import States
from jcrf.kinds._job import Fitted, Job
from jcrf.kinds._kind import Kind, register

__all__ = ["Answers", "Fitted", "Job", "Kind", "Model", "States", "chain_answers", "register"]
