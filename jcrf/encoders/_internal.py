"""What jcrf's other packages may use, beside the public names."""

from jcrf.encoders._batches import Batches
from jcrf.encoders._frozen import cached_vectors, frozen_vectors
from jcrf.encoders._load import load_with_reading
from jcrf.encoders._pieces import joined, passages_of
from jcrf.encoders._rows import replicated, vectors_of
from jcrf.encoders._transformer import Params

__all__ = [
    "Batches",
    "Params",
    "cached_vectors",
    "frozen_vectors",
    "joined",
    "load_with_reading",
    "passages_of",
    "replicated",
    "vectors_of",
]
