"""What jcrf's other packages may use, beside the public names."""

from jcrf.kinds._job import Reuse, check_ending, hashed
from jcrf.kinds._kind import kind_for, kind_of
from jcrf.kinds._likely import LikelyAnswers, check_probability, is_segmenter
from jcrf.kinds._log_linear import LinearAnswers, check_params, params_for, pruned, with_bias
from jcrf.kinds._results import Candidate, Contribution, Entity, Explanation, texts_and_offsets, words
from jcrf.kinds._sketch import Sketch, sequence_hashes
from jcrf.kinds._states import MAX_LABELS, alternatives, check_labels
from jcrf.kinds._storage import from_file, to_bytes, to_pieces, unpickle
from jcrf.kinds._units import in_given_units
from jcrf.kinds._weights import Weights
