"""What jcrf's other packages may use, beside the public names."""

from jcrf.models._clusters import NUM_STARTS, clusterings
from jcrf.models._linear import Entries
from jcrf.models._unpadded import Independent, Unpadded, end_to_end

__all__ = ["NUM_STARTS", "Entries", "Independent", "Unpadded", "clusterings", "end_to_end"]
