"""From a config and its data to the numbers that a kind trains on."""

from jcrf._encoding._targets import Targets, alternatives
from jcrf._encoding._templates import by_characters, has_plain_transitions
from jcrf._encoding._training_set import Labelling, TrainingSet, encode, hashed

__all__ = [
    "Labelling",
    "Targets",
    "TrainingSet",
    "alternatives",
    "by_characters",
    "encode",
    "has_plain_transitions",
    "hashed",
]
