"""What jcrf's other packages may use, beside the public names."""

from jcrf.encoders._batches import Batches
from jcrf.encoders._frozen import FROZEN, cached_vectors
from jcrf.encoders._load import load_with_reading
from jcrf.encoders._rows import replicated, vectors_of
