"""A trained model with its features and labels: sentences in, labels out."""

from jcrf.fitted import Candidate, Contribution, Entity, Explanation
from jcrf.tagger._tagger import Tagger

__all__ = ["Candidate", "Contribution", "Entity", "Explanation", "Tagger"]
