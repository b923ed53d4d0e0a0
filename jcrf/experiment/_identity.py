"""What a run must share with a checkpoint, or with a finished run, to go on from it."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from jcrf._config import value_at
from jcrf._encoding import hashed
from jcrf._errors import InputError
from jcrf._migrations import FORMER_DEFAULTS, STORED_MODEL_KEYS
from jcrf._schema import PATH_KEYS, Config
from jcrf.data import Corpus
from jcrf.data._internal import JsonObject, locate
from jcrf.fitted._internal import sequence_hashes
from jcrf.kinds import Job

_ALWAYS = {
    "data": "split format columns encoding label text partial_labels",
    "features": "preset templates min_count pairs",
    "model": "kind transitions boundaries bias constraints constrain_training smoothing distribution structure "
    "second_label loss",
    "train": "optimizer l1 l2 max_steps tolerance memory batch_size epochs learning_rate schedule warmup_steps "
    "clip_norm patience precision devices",
}
"""The keys of checkpoint format 1. Any other counts only where it is set, so that a new key spoils no stored run."""
_NEVER = {*PATH_KEYS, "data.roles", "train.checkpoint_every", "train.kernel"}


def identity_of(job: Job, digest: str) -> JsonObject:
    """The settings and the data that decide a run's weights, by a name for messages.

    Args:
        job: The run.
        digest: That of its encoded training set. It stands for the paths too, which may change.
    """
    config = job.config
    identity: JsonObject = {"seed": job.seed}
    counted = {*config.changed(), *(f"model.{key}" for key in job.keys if key not in STORED_MODEL_KEYS)} - _NEVER
    plain = config.model_dump(mode="json")
    plain["model"] = STORED_MODEL_KEYS | plain["model"]
    counted |= {key for key, former in FORMER_DEFAULTS.items() if value_at(plain, key) != former}
    shuffle = plain["data"]["split"].pop("shuffle")  # `data.split` counts whole, as it was in format 1
    if "data.split.shuffle" in counted:
        identity["data.split.shuffle"] = shuffle
    for section, always in _ALWAYS.items():
        counted |= {f"{section}.{key}" for key in always.split()}
        for key, value in plain[section].items():
            if f"{section}.{key}" in counted:
                identity[f"{section}.{key}"] = value
    if config.train.patience:
        dev = job.sets.held_out["dev"]
        identity["the dev set"] = hashed((dev.columns, dev.token_labels))
    return identity | {"the training data": digest}


def inputs_of(job: Job) -> dict[str, str]:
    """A digest of everything that the run reads, but for its test set, by a name for messages.

    The identity has only what reaches the training set's attributes. Runs of the first release stored none of these.
    """
    train = job.cache("training digest", job.corpus, lambda: _of_corpus(job.corpus))
    digests = {"the training data": hashed(job.sets.share.gather(train))}
    if "dev" in job.sets.held_out:
        digests["the dev set"] = _of_corpus(job.sets.held_out["dev"])
    files = dict(_files_of(job.config))
    return digests | job.cache("file digests", files, lambda: {key: _of_files(path) for key, path in files.items()})


def _of_corpus(corpus: Corpus) -> str:
    return hashlib.sha256(sequence_hashes(corpus).tobytes()).hexdigest()


def _files_of(config: Config) -> Iterator[tuple[str, Path]]:
    features = config.features
    names = {f"features.{key}": getattr(features, key) for key in ("template_file", "word_vectors", "encoder")}
    names |= {f"features.gazetteers.{name}": source for name, source in features.gazetteers.items()}
    names |= {f"features.lexicons.{name}": source for name, source in features.lexicons.items()}
    for key, name in names.items():
        if isinstance(name, str):
            yield f"the content of {key}", locate(name)
    if config.train.init is not None:
        init = Path(config.train.init)
        yield "the model of train.init", init / "model.jcrf" if init.is_dir() else init


def _of_files(path: Path) -> str:
    """Of a file, or of those in a folder. A pipe cannot be read twice, and a name on the hub is no path."""
    digests = []
    try:
        for each in sorted(path.iterdir()) if path.is_dir() else [path]:
            if each.is_file():
                with each.open("rb") as file:
                    digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    return hashed(digests)
