"""What a run must share with a checkpoint, or with a finished run, to go on from it."""

from typing import Any

from jcrf._config import FORMER_DEFAULTS, PATH_KEYS, value_at
from jcrf.kinds import Job
from jcrf.kinds._internal import hashed

_ALWAYS = {
    "data": "split format columns encoding label text partial_labels",
    "features": "preset templates min_count pairs",
    "model": "kind transitions boundaries bias constraints constrain_training smoothing distribution structure "
    "second_label loss",
    "train": "optimizer l1 l2 max_steps tolerance memory batch_size epochs learning_rate schedule warmup_steps "
    "clip_norm patience precision devices",
}
"""The keys of checkpoint format 1. Any other counts only where it is set, so that a new key spoils no stored run."""


def identity_of(job: Job, digest: str) -> dict[str, Any]:
    """What the paths held is in the digest of the data."""
    config, identity = job._config, dict[str, Any](seed=job.seed)
    counted = {*config.changed(), *(f"model.{key}" for key in job.keys)} - {*PATH_KEYS, "train.checkpoint_every"}
    plain = config.model_dump(mode="json")
    counted |= {key for key, former in FORMER_DEFAULTS.items() if value_at(plain, key) != former}
    for section, always in _ALWAYS.items():
        values = plain[section]
        counted |= {f"{section}.{key}" for key in always.split()}
        identity |= {name: value for key, value in values.items() if (name := f"{section}.{key}") in counted}
    if config.train.patience:
        dev = job._sets.held_out["dev"]
        identity["the dev set"] = hashed((dev.columns, dev.token_labels))
    return identity | {"the training data": digest}
