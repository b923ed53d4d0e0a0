"""A fitted model of any kind, and the answers that it gives. Importing this imports no JAX.

A kind needs `Model`, and `Answers` or `chain_answers`. The rest are parts of the built-in kinds that others may reuse.
"""

from jcrf.fitted._answers import Answers
from jcrf.fitted._chain_answers import ChainAnswers, DecodedAnswers, StepScores, chain_answers, with_boundaries
from jcrf.fitted._featurisers import FineTuned
from jcrf.fitted._inspection import Listing, Weights, extremes
from jcrf.fitted._linear_answers import LinearAnswers
from jcrf.fitted._log_linear import check_params, emissions_of, moves_of, params_for, pruned
from jcrf.fitted._model import Model
from jcrf.fitted._nested_answers import NestedAnswers
from jcrf.fitted._params import count_active
from jcrf.fitted._results import Candidate, Contribution, Entity, Explanation, words
from jcrf.fitted._roles import Roles, allowed_roles
from jcrf.fitted._segment_answers import SegmentAnswers
from jcrf.fitted._states import PairStates, States, check_labels

__all__ = [
    "Answers",
    "Candidate",
    "ChainAnswers",
    "Contribution",
    "DecodedAnswers",
    "Entity",
    "Explanation",
    "FineTuned",
    "LinearAnswers",
    "Listing",
    "Model",
    "NestedAnswers",
    "PairStates",
    "Roles",
    "SegmentAnswers",
    "States",
    "StepScores",
    "Weights",
    "allowed_roles",
    "chain_answers",
    "check_labels",
    "check_params",
    "count_active",
    "emissions_of",
    "extremes",
    "moves_of",
    "params_for",
    "pruned",
    "with_boundaries",
    "words",
]
