"""What jcrf's other packages may use, beside the public names."""

from jcrf.graph._exact import log_evidence
from jcrf.graph._factor_graph import as_array, check_group, check_labels, float_type, is_concrete
from jcrf.graph._terms import score_difference, table_axes
