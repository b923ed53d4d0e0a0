"""Files in, sequences of tokens out. Nothing here imports JAX."""

from jcrf.data._corpus import Corpus
from jcrf.data._read import read
from jcrf.data._uai import read_uai, read_uai_evidence
from jcrf.data.text._raw import from_texts

__all__ = ["Corpus", "from_texts", "read", "read_uai", "read_uai_evidence"]
