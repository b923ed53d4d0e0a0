"""From a file or a mapping, with dotted overrides, to a `Config` whose paths are absolute."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any

from jcrf._config import _yaml
from jcrf._config._validation import validated
from jcrf._errors import InputError
from jcrf._schema import NAMED_PATH_KEYS, PATH_KEYS, Config
from jcrf.data._internal import PREFIX, excerpt, read_text

Source = str | os.PathLike[str] | Mapping[str, Any] | Config | None


def load(source: Source, overrides: Mapping[str, Any] | None = None) -> Config:
    """Paths in a file are relative to it. Those in a mapping or in the overrides are relative to the working folder."""
    overrides = overrides or {}
    name = "the config"
    folder = Path.cwd()
    lines: dict[str, int] = {}
    if isinstance(source, str | os.PathLike):
        name = str(source)
        folder = Path(source).absolute().parent
        source, lines = _yaml.parse(read_text(Path(source)), name)
    raw = source.model_dump(exclude_unset=True) if isinstance(source, Config) else {} if source is None else source
    if not isinstance(raw, Mapping):
        raise InputError(f"{name}: must be keys with values, as in `data: {{train: FILE}}`, not {excerpt(raw)}")

    def where(key: str) -> str:
        if any(f"{key}.".startswith(f"{given}.") or given.startswith(f"{key}.") for given in overrides):
            return "the overrides"
        known = [line for given, line in lines.items() if f"{key}.".startswith(f"{given}.")]
        return f"{name}:{max(known)}" if known else name

    merged: dict[str, Any] = {}
    for values, base in ((raw, folder), (overrides, Path.cwd())):
        for key, value in values.items():
            _put(merged, str(key), _anchored(str(key), value, base), where)
    return validated(merged, where)


def updated(config: Config, changes: Mapping[str, Any], where: str = "the config") -> Config:
    """The config with new values at these dotted keys."""
    raw = config.model_dump(exclude_unset=True)
    for key, value in changes.items():
        _put(raw, key, value, lambda _: where)
    return validated(raw, lambda _: where)


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """`train.l2=0.5` and the like. A value is YAML, but for a path, which is taken as typed."""
    overrides = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not equals or not key:
            advice = "write KEY=VALUE, as in train.l2=0.5 or data.test=FILE"
            if os.path.isfile(argument):  # noqa: PTH113
                advice += "; to train on several files, put their pattern in quotes"
            raise InputError(f"cannot read the override {argument!r}; {advice}")
        is_path = key in PATH_KEYS and key not in NAMED_PATH_KEYS and text not in ("", "null")
        is_path = is_path and not (text.startswith("[") and text.endswith("]"))
        overrides[key] = text if is_path else _yaml.parse(text, f"the override {key}")[0]
    return overrides


def _put(raw: dict[str, Any], key: str, value: Any, where: Callable[[str], str]) -> None:
    *sections, last = key.split(".", 1 if key.startswith("sweep.") else -1)  # a sweep's own keys are dotted
    for section in sections:
        inner = raw.get(section) or {}
        if not isinstance(inner, Mapping):
            raise InputError(f"{where(key)}: {key}: {section} has no keys of its own")
        raw[section] = dict(inner)
        raw = raw[section]
    is_section = isinstance(value, Mapping) and isinstance(raw.get(last), Mapping) and not sections and last != "sweep"
    raw[last] = {**raw[last], **value} if is_section else value


def _anchored(key: str, value: Any, folder: Path) -> Any:
    if isinstance(value, Mapping) and key.count(".") < 3:
        return {name: _anchored(f"{key}.{name}", inner, folder) for name, inner in value.items()}
    if key.startswith("sweep.") and isinstance(value, list | tuple):
        return [_anchored(key.removeprefix("sweep."), each, folder) for each in value]
    is_path = key in PATH_KEYS or key.rpartition(".")[0] in NAMED_PATH_KEYS
    if key == "features.encoder" and isinstance(value, str | PurePath) and value:  # or else it is a name on the hub
        is_path = os.path.isdir(folder / os.path.expanduser(value))  # noqa: PTH111, PTH112 - these never raise
    if key in ("data.train", "data.dev", "data.test") and isinstance(value, list | tuple):
        return [_anchored(key, each, folder) for each in value]
    if is_path and isinstance(value, str | PurePath) and not str(value).startswith(PREFIX):
        return os.path.normpath(folder / os.path.expanduser(value))  # noqa: PTH111 - Path's raises on an unknown user
    return value
