"""The kind of a config or of a model. Each holds only a name, so it chooses no code to run."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from jcrf._errors import ConfigError, InputError
from jcrf.data._internal import GRIDS, NODES
from jcrf.fitted import Model
from jcrf.kinds import _kind
from jcrf.kinds._kind import BUILT_IN, OPTIONAL_KEYS, Choice, Kind

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from jcrf._schema import Config

_DATA_KEYS_OF_GRIDS = ("train", "dev", "test", "split", "format", "partial_labels")


def find(choice: Choice) -> Kind:
    """A kind's module is imported only now, so that a tagger waits for no other kind's."""
    if choice in BUILT_IN:
        kind: Kind = import_module(f"jcrf.kinds._built_in.{BUILT_IN[choice]}").KIND
        return kind
    variants = [each for each in BUILT_IN if each.kind == choice.kind]
    own = None if variants else _registered(choice.kind)
    if own is None and not variants:
        names = dict.fromkeys([*(each.kind for each in BUILT_IN), *_kind.registered, *_installed()])
        choices = ", ".join(map(repr, names))
        raise ConfigError(f"should be {choices}, or a kind that you register; got {choice.kind!r}", key="model.kind")
    if choice.fine_tune and not any(each.fine_tune for each in variants):
        raise ConfigError(f"is for the kind chain_crf, not {choice.kind}", key="train.fine_tune")
    structures = [each.structure for each in variants if each.structure]
    if structures:
        got = "" if choice.structure is None else f"; got {choice.structure!r}"
        raise ConfigError(f"{choice.kind} needs one of {', '.join(structures)}{got}", key="model.structure")
    if own is None or choice.structure is not None:
        raise ConfigError(f"is for the kind graph_crf, not {choice.kind}", key="model.structure")
    return own


def _registered(name: str) -> Kind | None:
    if name not in _kind.registered:
        entry = _installed().get(name)
        if entry is None:
            return None
        try:
            kind = entry.load()
        except (ImportError, AttributeError) as error:
            raise InputError(f"the kind {name} is installed as {entry.value}, which does not import: {error}") from None
        if not isinstance(kind, Kind):
            raise InputError(f"the kind {name} is installed as {entry.value}, which is not a jcrf.kinds.Kind")
        _kind.registered[name] = kind
    return _kind.registered[name]


def _installed() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points  # slow to import, and seldom needed

    return {entry.name.lower(): entry for entry in entry_points(group="jcrf.kinds")}


def kind_of(model: Model) -> Kind:
    """The kind that answers for a model."""
    try:
        return find(Choice(model.kind.lower(), model.structure))
    except ConfigError:
        name = model.kind if model.structure is None else f"{model.kind}, {model.structure}"
        advice = "install the package that has it, or call jcrf.kinds.register"
        raise InputError(f"the kind {name!r} is unknown; {advice}") from None


def kind_for(config: Config) -> Kind:
    """The kind that trains a config's model. The schema has checked its own keys, and this checks the others."""
    choice = Choice.of(config)
    kind = find(choice)
    for key in config.changed():
        if key not in kind.reads and not _is_read_by_all(key, kind):
            raise ConfigError(f"{key}: has no effect on {choice}; remove it", key=key)
        if key in ("features.encoder_context", "features.encoder_reading") and config.features.encoder is None:
            raise ConfigError(f"{key}: has no effect without features.encoder; remove it", key=key)
    return kind


def _is_read_by_all(key: str, kind: Kind) -> bool:
    """Whether the key applies to every kind of this one's form."""
    section, _, name = key.partition(".")
    if kind.form is GRIDS and section in ("data", "features"):
        return section == "data" and name in _DATA_KEYS_OF_GRIDS
    if key == "model.constraints":
        return kind.form not in (GRIDS, NODES)
    return key not in OPTIONAL_KEYS


def check_optimizer_keys(configs: Sequence[Config]) -> None:
    """Refuse a key that is given, but that the optimiser of none of these runs reads."""
    unused: list[set[str]] = []
    for config in configs:
        kind = find(Choice.of(config))
        optimizer = kind.optimizer_for(config)
        train = config.train.model_copy(update={"optimizer": optimizer})
        unused.append({f"train.{name}" for name in train.unused} - set(kind.reads))
    idle = set.intersection(*unused)
    for config in configs:
        for key in filter(idle.__contains__, config.changed()):
            others = "adam, adagrad or sgd" if optimizer == "lbfgs" else "lbfgs"
            raise InputError(f"{key}: has no effect with the optimizer {optimizer}; remove it, or use {others}")
