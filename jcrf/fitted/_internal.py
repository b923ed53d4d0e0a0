"""What jcrf's other packages may use, beside the public names."""

from jcrf.fitted._likely import LikelyAnswers, check_probability, is_segmenter
from jcrf.fitted._log_linear import LinearAnswers, check_params, params_for, pruned, with_bias
from jcrf.fitted._results import texts_and_offsets, words
from jcrf.fitted._sketch import Sketch, sequence_hashes
from jcrf.fitted._states import MAX_LABELS, alternatives, check_labels
from jcrf.fitted._storage import from_file, model_from_parts, to_bytes, to_pieces
from jcrf.fitted._units import in_given_units
from jcrf.fitted._weights import Weights
