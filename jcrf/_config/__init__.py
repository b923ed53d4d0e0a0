"""The keys of a config, and how a file, a mapping and overrides become one checked `Config`."""

from jcrf._config._former import FORMER_DEFAULTS, stored_defaults, value_at
from jcrf._config._load import load, parse_overrides, updated
from jcrf._config._schema import PATH_KEYS, Amount, Config, Count, Data, Optimising, Positive, Split
