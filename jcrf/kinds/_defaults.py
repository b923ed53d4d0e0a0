"""Defaults that depend on the data, from which a kind's `defaults` can be made."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from jcrf._encoding import by_characters, has_plain_transitions
from jcrf.data._internal import Sets

if TYPE_CHECKING:
    from jcrf._schema import Config

_PENALTIES: dict[str | None, tuple[float, float]] = {"words": (0, 0.1), "characters": (0.01, 0.01), "text": (0, 0.01)}
"""l1 and l2, chosen on held-out data by `experiments/presets.py`. Other features get CRFsuite's 0 and 1."""


def feature_defaults(config: Config, sets: Sets) -> dict[str, Any]:
    """The preset that suits the data, and the penalties that suit the preset.

    Args:
        config: As the user gave it.
        sets: The data.

    Returns:
        Values by their dotted keys. Those that the config has stay as they are.
    """
    columns = list(sets.train.columns)
    preset: str | None = config.features.preset
    if columns and config.leaves_features_open:
        preset = "text" if columns[0] == "text" else "characters" if by_characters(sets) else "words"
    l1, l2 = _PENALTIES.get(preset, (0, 1))
    train = config.train
    if train.l2 is not None or train.minibatch:
        l1 = 0
    return {
        "features.preset": preset,
        "train.l1": l1 if train.l1 is None else train.l1,
        "train.l2": l2 if train.l2 is None else train.l2,
    }


def chain_defaults(config: Config, sets: Sets, bias: bool = False) -> dict[str, Any]:
    """As `feature_defaults`, and for a kind with the keys `transitions` and `bias`, those too.

    Args:
        config: As the user gave it.
        sets: The data.
        bias: The default of that key.
    """
    keys = config.model.own_keys()
    transitions = keys["transitions"] or ("all" if has_plain_transitions(config, sets) else "none")
    own = {"model.transitions": transitions, "model.bias": bias if keys["bias"] is None else keys["bias"]}
    return feature_defaults(config, sets) | own
