"""What jcrf's other packages may use, beside the public names."""

from jcrf.experiment._sweep import check
