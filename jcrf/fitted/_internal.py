"""What jcrf's other packages may use, beside the public names."""

from jcrf.fitted._featurisers import Pretrained, featurisers_for
from jcrf.fitted._inspection import summary
from jcrf.fitted._likely import LikelyAnswers, check_probability, is_segmenter
from jcrf.fitted._log_linear import in_given_units, with_bias
from jcrf.fitted._params import arrays_in, plain
from jcrf.fitted._results import texts_and_offsets
from jcrf.fitted._sketch import Sketch, sequence_hashes
from jcrf.fitted._states import MAX_LABELS, WRITTEN_PREFIXES, Bools, Floats, Ints, spelling_by_name
from jcrf.fitted._storage import from_file, model_from_parts, to_bytes, to_pieces
