"""YAML to plain values, within limits, with the line of each key."""

from typing import Any

import yaml

from jcrf._errors import InputError

MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 16
MAX_ALIASES = 20


def parse(text: str, source: str) -> tuple[Any, dict[str, int]]:
    """The value, and the line of each dotted key."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{source}: is over {MAX_CHARACTERS:,} characters long, which is too long for a config")
    try:
        _check_size(text, source)
        lines = _lines(yaml.compose(text, yaml.SafeLoader), source, "")
        return yaml.safe_load(text), lines
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "; put quotes around a template" if "got '['" in str(error.problem) else ""
        raise InputError(f"{source}:{line}: is not valid YAML: {error.problem}{hint}") from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:  # the last three come from a bad `!!tag`
        raise InputError(f"{source}: is not valid YAML: {' '.join(str(error).split())}") from None


def _check_size(text: str, source: str) -> None:
    depth = aliases = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > MAX_DEPTH or aliases > MAX_ALIASES:
            limit = f"nests more than {MAX_DEPTH} deep" if depth > MAX_DEPTH else f"has over {MAX_ALIASES} aliases"
            raise InputError(f"{source}:{event.start_mark.line + 1 if event.start_mark else 1}: {limit}")


def _lines(node: Any, source: str, prefix: str) -> dict[str, int]:
    lines: dict[str, int] = {}
    for key, value in node.value if isinstance(node, yaml.MappingNode) and prefix.count(".") < 3 else ():
        name = f"{prefix}{key.value}"
        line = key.start_mark.line + 1
        if name in lines:
            raise InputError(f"{source}:{line}: {name} is given twice, here and on line {lines[name]}")
        lines |= {name: line} | _lines(value, source, f"{name}.")
    return lines
