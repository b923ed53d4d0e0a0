"""From plain values to a `Config` with the keys of its kind, or to a message that names the key and the cause."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from inspect import signature
from typing import Any, get_type_hints

from pydantic import BaseModel, Field, SerializeAsAny, TypeAdapter, ValidationError, create_model
from pydantic_core import ErrorDetails

from jcrf._errors import ConfigError, suggestion
from jcrf._migrations import STORED_MODEL_KEYS
from jcrf._schema import Config, ModelSection
from jcrf.data._internal import excerpt
from jcrf.kinds._internal import BUILT_IN, Choice, find

_BRANCH = re.compile(r"str|constrained-(int|float)|float|(tuple|dict)\[.*")
"""In the location of an error, the parts that name a branch of a union."""
_BOUNDS = ("gt", "ge", "lt", "le")


def validated(raw: dict[str, Any], where: Callable[[str], str]) -> Config:
    """The config with these values. `where` gives the file and line of a dotted key."""
    choice = _choice_in(raw)
    try:
        section = model_section(find(choice).keys)
    except ConfigError as error:
        raise ConfigError(f"{where(error.key)}: {error.key}: {error}", key=error.key) from None
    given = raw.get("model")
    if isinstance(given, Mapping):
        idle = [
            key for key in given if key not in section.model_fields and (key, given[key]) in STORED_MODEL_KEYS.items()
        ]
        raw = raw | {"model": {key: value for key, value in given.items() if key not in idle}}
    try:
        return _config_with(section).model_validate(raw)
    except ValidationError as failure:
        error_details = _telling(failure.errors())
    location = [str(part) for part in error_details["loc"]]
    key = ".".join([part for i, part in enumerate(location) if i < 2 or not _BRANCH.fullmatch(part)][:3])
    if error_details["type"] == "extra_forbidden":
        raise ConfigError(f"{where(key)}: {_unknown_key(key, section, choice)}", key=key)
    raise ConfigError(f"{where(key)}: {key}: {_problem(error_details)}", key=key)


def _choice_in(raw: dict[str, Any]) -> Choice:
    """The kind that the values select. A sweep that varies it is checked as its first run, and later as each."""

    def value_at(section: str, key: str) -> Any:
        sweep = raw.get("sweep")
        swept = sweep.get(f"{section}.{key}") if isinstance(sweep, Mapping) else None
        if swept and isinstance(swept, list | tuple):
            return swept[0]
        values = raw.get(section)
        return values.get(key) if isinstance(values, Mapping) else None

    structure = value_at("model", "structure")
    try:
        fine_tune = TypeAdapter(bool).validate_python(value_at("train", "fine_tune") or False)
    except ValidationError:
        fine_tune = False  # the schema then names the mistake
    kind = str(value_at("model", "kind") or Choice().kind).lower()
    return Choice(kind, None if structure is None else str(structure).lower(), fine_tune)


@cache
def model_section(keys: type | None) -> type[ModelSection]:
    """The section `model` for a kind with these `keys`. A dataclass's field may have bounds in its metadata."""
    if keys is None:
        return ModelSection
    declared = {field.name: field for field in fields(keys)} if is_dataclass(keys) else {}
    definitions: dict[str, Any] = {}
    types = get_type_hints(keys, include_extras=True)
    for name, parameter in signature(keys).parameters.items():
        default = ... if parameter.default is parameter.empty else parameter.default
        bounds = {}
        if name in declared:
            bounds = {key: value for key, value in declared[name].metadata.items() if key in _BOUNDS}
            factory = declared[name].default_factory
            default = default if factory is MISSING else factory()
        definitions[name] = types[name], Field(default, **bounds) if bounds else default
    return create_model("ModelSection", __base__=ModelSection, **definitions)


@cache
def _config_with(section: Any) -> type[Config]:
    empty = Field(default_factory=dict, validate_default=True)
    return create_model("Config", __base__=Config, model=(SerializeAsAny[section], empty))  # type: ignore[misc]


def _telling(errors: list[ErrorDetails]) -> ErrorDetails:
    """A key that takes one value, or a list or table of them, fails as each, in that order."""
    first, second = (errors * 2)[:2]
    is_several = isinstance(first["input"], list) or len(second["loc"]) > len(first["loc"])
    return second if is_several and _BRANCH.fullmatch(str(first["loc"][-1])) else first


def _problem(error: ErrorDetails) -> str:
    problem = (
        error["msg"].removeprefix("Value error, ").replace("Input should", "should").replace("valid tuple", "list")
    )
    if error["type"] == "model_type":
        problem = "should be keys with values"
    return problem if isinstance(error["input"], dict) else f"{problem}; got {excerpt(error['input'])}"


def _unknown_key(key: str, section: type[ModelSection], choice: Choice) -> str:
    parent, _, name = key.rpartition(".")
    if parent == "model":
        owners = [str(each) for each in BUILT_IN if name in model_section(find(each).keys).model_fields]
        if owners:
            return f"{key}: has no effect on {choice}; it is for {', '.join(owners)}, which the config must then name"
    known = [*dotted_keys(Config), *dotted_keys(section, "model.")]
    misplaced = [each for each in known if each.rpartition(".")[2] == name]
    beside = [each.rpartition(".")[2] for each in known if each.rpartition(".")[0] == parent]
    hint = f"did you mean {misplaced[0]!r}?" if misplaced else suggestion(name, beside)
    return f"unknown key {key!r}; {hint}"


def dotted_keys(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """The keys of a section, and of the sections in it."""
    for name, field in section.model_fields.items():
        yield prefix + name
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from dotted_keys(field.annotation, f"{prefix}{name}.")
