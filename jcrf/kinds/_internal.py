"""What jcrf's other packages may use, beside the public names."""

from jcrf.kinds._job import Cache
from jcrf.kinds._kind import BUILT_IN, FOR_OVERLAPS, Choice
from jcrf.kinds._lookup import check_optimizer_keys, find, kind_for, kind_of
