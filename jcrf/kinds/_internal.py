"""What jcrf's other packages may use, beside the public names."""

from jcrf.kinds._job import Reuse, check_ending, hashed
from jcrf.kinds._kind import kind_for, kind_of
