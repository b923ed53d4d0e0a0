"""How a file, a mapping and overrides become one checked `Config`, which has the keys of its kind."""

from jcrf._config._former import stored_defaults, value_at
from jcrf._config._load import Source, load, parse_overrides, updated

__all__ = ["Source", "load", "parse_overrides", "stored_defaults", "updated", "value_at"]
