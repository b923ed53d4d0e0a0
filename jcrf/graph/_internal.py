"""What jcrf's other packages may use, beside the public names."""

from jcrf.graph._exact import log_evidence
from jcrf.graph._factor_graph import check_group, check_labels, float_type
from jcrf.graph._terms import score_difference, table_axes

__all__ = ["check_group", "check_labels", "float_type", "log_evidence", "score_difference", "table_axes"]
