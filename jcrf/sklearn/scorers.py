"""Values for the `scoring` argument of `cross_val_score`, `GridSearchCV` and their like."""

from sklearn.metrics import make_scorer

from jcrf.sklearn.metrics import flat_accuracy_score, sequence_accuracy_score

__all__ = ["flat_accuracy", "sequence_accuracy"]

flat_accuracy = make_scorer(flat_accuracy_score)
sequence_accuracy = make_scorer(sequence_accuracy_score)
