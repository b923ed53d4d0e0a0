"""sklearn-crfsuite's estimator, metrics and scorers, on jcrf. It needs the `sklearn` extra."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError("jcrf.sklearn needs scikit-learn: install it, or jcrf's extra [sklearn]", name="sklearn")

from jcrf.sklearn import metrics, scorers
from jcrf.sklearn._estimator import CRF

__all__ = ["CRF", "metrics", "scorers"]
