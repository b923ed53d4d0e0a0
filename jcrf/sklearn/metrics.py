"""scikit-learn's metrics over all the tokens of some sequences. For scores of whole entities, see `jcrf.metrics`."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
from sklearn import metrics

from jcrf._errors import InputError
from jcrf.data._internal import as_lists, flatten

__all__ = [
    "flat_accuracy_score",
    "flat_classification_report",
    "flat_f1_score",
    "flat_fbeta_score",
    "flat_precision_score",
    "flat_recall_score",
    "sequence_accuracy_score",
]

Labels = Iterable[Iterable[str]]
"""The labels of each sequence."""
Scores = float | np.ndarray
"""One score, or with `average=None` one for each label."""


def flat_accuracy_score(y_true: Labels, y_pred: Labels) -> float:
    """The share of the tokens whose labels are right.

    >>> flat_accuracy_score([["B", "I"], ["O", "O"]], [["B", "O"], ["O", "O"]])
    0.75
    """
    return float(metrics.accuracy_score(*_flat(y_true, y_pred)))


def flat_precision_score(y_true: Labels, y_pred: Labels, **options: object) -> Scores:
    """`sklearn.metrics.precision_score` of the tokens.

    Args:
        y_true: The gold labels of each sequence.
        y_pred: The predicted ones.
        options: That function's own, such as `average` and `labels`.
    """
    return cast(Scores, metrics.precision_score(*_flat(y_true, y_pred), **options))


def flat_recall_score(y_true: Labels, y_pred: Labels, **options: object) -> Scores:
    """`sklearn.metrics.recall_score` of the tokens.

    Args:
        y_true: The gold labels of each sequence.
        y_pred: The predicted ones.
        options: That function's own, such as `average` and `labels`.
    """
    return cast(Scores, metrics.recall_score(*_flat(y_true, y_pred), **options))


def flat_f1_score(y_true: Labels, y_pred: Labels, **options: object) -> Scores:
    """`sklearn.metrics.f1_score` of the tokens.

    Args:
        y_true: The gold labels of each sequence.
        y_pred: The predicted ones.
        options: That function's own, such as `average` and `labels`.
    """
    return cast(Scores, metrics.f1_score(*_flat(y_true, y_pred), **options))


def flat_fbeta_score(y_true: Labels, y_pred: Labels, beta: float, **options: object) -> Scores:
    """`sklearn.metrics.fbeta_score` of the tokens.

    Args:
        y_true: The gold labels of each sequence.
        y_pred: The predicted ones.
        beta: How many times as much recall counts as precision.
        options: That function's own, such as `average` and `labels`.
    """
    return cast(Scores, metrics.fbeta_score(*_flat(y_true, y_pred), beta=beta, **options))


def flat_classification_report(
    y_true: Labels, y_pred: Labels, labels: Iterable[str] | None = None, **options: object
) -> str | dict[str, Any]:
    """`sklearn.metrics.classification_report` of the tokens.

    Args:
        y_true: The gold labels of each sequence.
        y_pred: The predicted ones.
        labels: Those to report on, in order. By default, all.
        options: That function's own, such as `digits`.

    Returns:
        A table as text, or with `output_dict=True` a dict.
    """
    report: str | dict[str, Any] = metrics.classification_report(*_flat(y_true, y_pred), labels=labels, **options)
    return report


def sequence_accuracy_score(y_true: Labels, y_pred: Labels) -> float:
    """The share of the sequences in which every label is right, or 0 where there are none.

    >>> sequence_accuracy_score([["B", "I"], ["O", "O"]], [["B", "O"], ["O", "O"]])
    0.5
    """
    gold, predicted = _paired(y_true, y_pred)
    return sum(a == b for a, b in zip(gold, predicted, strict=True)) / max(len(gold), 1)


def _paired(y_true: Labels, y_pred: Labels) -> tuple[list[list[str]], list[list[str]]]:
    gold = as_lists(y_true, "y_true")
    predicted = as_lists(y_pred, "y_pred")
    if len(gold) != len(predicted):
        raise InputError(f"y_true has {len(gold)} sequences, but y_pred has {len(predicted)}")
    return gold, predicted


def _flat(y_true: Labels, y_pred: Labels) -> tuple[list[str], list[str]]:
    gold, predicted = _paired(y_true, y_pred)
    for i, (a, b) in enumerate(zip(gold, predicted, strict=True)):
        if len(a) != len(b):
            raise InputError(f"y_true[{i}] has {len(a)} labels, but y_pred[{i}] has {len(b)}")
    return flatten(gold), flatten(predicted)
