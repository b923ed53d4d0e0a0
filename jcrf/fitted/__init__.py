"""A fitted model of any kind, and the answers that it gives. Importing this imports no JAX."""

from jcrf.fitted._answers import Answers
from jcrf.fitted._chain_answers import chain_answers
from jcrf.fitted._model import Model
from jcrf.fitted._results import Candidate, Contribution, Entity, Explanation
from jcrf.fitted._states import States

__all__ = ["Answers", "Candidate", "Contribution", "Entity", "Explanation", "Model", "States", "chain_answers"]
