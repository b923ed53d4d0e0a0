"""`data.disjoint`: what is held out must not be trained on, through a pattern of files or through `train.init`."""

import os
from collections.abc import Sequence

import numpy as np

from jcrf import _config
from jcrf._errors import InputError, notices
from jcrf._schema import Config
from jcrf.data._internal import Sets, expanded
from jcrf.fitted import Model
from jcrf.fitted._internal import sequence_hashes

Files = str | tuple[str, ...]
FileId = tuple[int, int] | str


def with_disjoint_files(config: Config) -> Config:
    """The config, with the files of one set left out of the patterns of the others.

    A set keeps the files that it names outright. Its patterns lose those that the training set names outright, and
    those of the sets before it in the order test, dev, train. Sets that are written alike are meant to be the same.
    """
    data = config.data
    sources = {name: getattr(data, name) for name in ("test", "dev", "train") if getattr(data, name)}
    if not data.disjoint or len(sources) < 2:
        return config
    owners: dict[FileId, Files] = dict.fromkeys(_named_outright(data.train), data.train) if data.train else {}
    changes = {}
    for name, files in sources.items():
        outright = _named_outright(files)
        kept: list[str] = []
        left_out: list[str] = []
        for path in expanded(files):
            file = _file_id(path)
            owner = owners.setdefault(file, files)
            (kept if owner == files or file in outright else left_out).append(path)
        if not kept:
            raise InputError(f"data.{name}: matches only files of another set, such as {left_out[0]}")
        if left_out:
            more = f" and {len(left_out) - 1} more" if len(left_out) > 1 else ""
            notices.info("data.%s: leaves out %s%s, of another set", name, left_out[0], more)
            changes[f"data.{name}"] = kept
    return _config.updated(config, changes)


def _named_outright(files: Files) -> set[FileId]:
    names: Sequence[str] = [files] if isinstance(files, str) else files
    return {_file_id(name) for name in names if expanded(name) == [name]}


def _file_id(name: str) -> FileId:
    """The same for every link to a file. A name that is no file's is reported when it is read."""
    annotations = name.removesuffix(".txt") + ".ann"  # either of brat's two files names the document
    try:
        status = os.stat(annotations if os.path.isfile(annotations) else name)  # noqa: PTH113, PTH116
    except (OSError, ValueError):
        return name
    return status.st_dev, status.st_ino


def check_unseen(earlier: Model, config: Config, sets: Sets) -> None:
    """Refuse to score a model on sequences that the model of `train.init` was trained on.

    Those that the new training set has too are no evidence, since data repeats its short and common sequences.
    """
    if not config.data.disjoint or not sets.held_out:
        return
    if not earlier.trained_on:
        if config.data.split.holds_out:
            message = "%s: has no record of its training data; if that was %s, the held-out scores are too high"
            notices.warning(message, config.train.init, sets.train.source)
        return
    train = np.concatenate(sets.share.gather(sequence_hashes(sets.train)))
    for name, corpus in sets.held_out.items():
        hashes = np.setdiff1d(sequence_hashes(corpus), train)
        if any(sketch.overlaps(hashes) for sketch in earlier.trained_on):
            if name == "dev" and config.data.split.folds:
                advice = "cross-validate on data that the model has not seen, or without train.init"
            else:
                advice = (
                    f"give data.{name} a file that the model has not seen, or train both models with the same "
                    "data.split and seed"
                )
            raise InputError(
                f"train.init: {config.train.init} has seen the held-out {name} part of {corpus.source} in training, so "
                f"its score would be too high; {advice}"
            )
