"""The defaults that have changed since the first release. A stored run resumes with the settings that it began with."""

from collections.abc import Mapping

from pydantic import BaseModel

from jcrf._migrations import FORMER_DEFAULTS


def value_at(values: Mapping[str, object], key: str, default: object = None) -> object:
    """The value at a dotted key of nested mappings, any of whose own keys may be dotted too.

    >>> value_at({"data.split": {"dev": 0.1}}, "data.split.dev"), value_at({"data": {}}, "data.split.dev", 0)
    (0.1, 0)
    """
    if key in values:
        return values[key]
    for name, inner in values.items():
        if isinstance(inner, Mapping) and key.startswith(f"{name}."):
            return value_at(inner, key.removeprefix(f"{name}."), default)
    return default


def stored_defaults(config: BaseModel, stored: Mapping[str, object]) -> dict[str, object]:
    """For each changed default that the config leaves open, the value that a stored run had.

    Args:
        config: The config with which the run is being resumed.
        stored: The run's settings. Where they lack a key, the run had that key's former default.
    """
    given = config.model_dump(exclude_unset=True)
    missing = object()
    return {
        key: value_at(stored, key, former)
        for key, former in FORMER_DEFAULTS.items()
        if value_at(given, key, missing) is missing
    }
