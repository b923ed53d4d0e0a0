import numpy as np
import pytest
from sklearn_crfsuite import metrics as theirs

from jcrf import InputError
from jcrf.sklearn import metrics

GOLD = [["B", "I", "O"], ["O"], ["B", "O"]]
PREDICTED = np.array([["B", "O", "O"], ["O"], ["I", "B"]], dtype=object)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("flat_accuracy_score", {}),
        ("flat_precision_score", {"average": "macro"}),
        ("flat_recall_score", {"average": "micro", "labels": ["B", "I"]}),
        ("flat_f1_score", {"average": "weighted"}),
        ("flat_fbeta_score", {"average": "macro", "beta": 2}),
        ("flat_classification_report", {"labels": ["B", "I"], "digits": 3}),
        ("sequence_accuracy_score", {}),
    ],
)
def test_equals_sklearn_crfsuite(name, options):
    assert getattr(metrics, name)(GOLD, PREDICTED, **options) == getattr(theirs, name)(GOLD, PREDICTED, **options)


def test_sequences_of_one_length_still_count_whole():
    predicted = np.array([["B", "I"], ["O", "B"]], dtype=object)
    assert metrics.sequence_accuracy_score([["B", "I"], ["O", "O"]], predicted) == 0.5


@pytest.mark.parametrize(
    ("predicted", "message"),
    [(GOLD[:2], "y_pred has 2"), (GOLD[::-1], r"y_pred\[0\] has 2"), (["BIO", "O", "BO"], "must be a list")],
)
def test_labels_that_do_not_line_up_are_refused(predicted, message):
    with pytest.raises(InputError, match=message):
        metrics.flat_accuracy_score(GOLD, predicted)
