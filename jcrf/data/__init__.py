"""Files in, sequences of tokens out. Nothing here imports JAX."""

from jcrf.data._corpus import Corpus
from jcrf.data._read import read

__all__ = ["Corpus", "read"]
