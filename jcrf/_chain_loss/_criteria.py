"""What a sequence's scores are judged by."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from jaxtyping import Array

Name = Literal["likelihood", "perceptron", "segment_likelihood"]
"""In the order of `Criterion` in the C++."""


class Criterion(NamedTuple):
    """With costs in the scores, the likelihood is the softmax-margin loss, and the perceptron's loss is the hinge."""

    name: Name
    report: Callable[[Array, Array, Array], Array] | None = None
    """For the perceptron: a value to give in place of the loss, with the loss's own gradient. It is a function of each
    sequence's loss, number of wrong labels, and length."""


LIKELIHOOD = Criterion("likelihood")
PERCEPTRON = Criterion("perceptron")
SEGMENT_LIKELIHOOD = Criterion("segment_likelihood")
