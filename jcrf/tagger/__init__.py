"""A trained model with its features and labels: sentences in, labels out."""

from jcrf.tagger._results import Candidate, Entity
from jcrf.tagger._tagger import Tagger

__all__ = ["Candidate", "Entity", "Tagger"]
