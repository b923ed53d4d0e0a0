"""sklearn-crfsuite's estimator, metrics and scorers, on jcrf. It needs the `sklearn` extra."""

from jcrf.sklearn import metrics, scorers
from jcrf.sklearn._estimator import CRF

__all__ = ["CRF", "metrics", "scorers"]
