"""In a cluster: when each process may read only its share of the training files, and that reading."""

from collections import Counter
from pathlib import Path

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from jcrf._errors import InputError, notices
from jcrf._schema import Config, Data
from jcrf._share import WHOLE, Share
from jcrf.data._internal import Form, Sets, expanded
from jcrf.kinds import Kind
from jcrf.tagger._internal import read_sets


def share_for(kind: Kind, config: Config) -> Share:
    """Splits, minibatches and vectors' statistics need all the sequences in one place."""
    count = jax.process_count()
    features = config.features
    needs_all = config.data.split.holds_out or config.train.minibatch or features.encoder or features.word_vectors
    if count == 1 or needs_all or not kind.takes_shares(config) or len(expanded(config.data.train or "")) < count:
        return WHOLE
    are_alike = len(set(Counter(device.process_index for device in jax.devices()).values())) == 1
    return Share(jax.process_index(), count, _exchange) if are_alike else WHOLE


def _exchange(message: bytes) -> list[bytes]:
    sizes = process_allgather(np.int32(len(message)))
    padded = message.ljust(1 << max(int(sizes.max()).bit_length(), 10))  # so that few shapes are compiled
    rows = process_allgather(np.frombuffer(padded, np.uint8))
    return [row[:size].tobytes() for row, size in zip(rows, sizes, strict=True)]


def read_share(share: Share, data: Data, form: Form, labelled: bool) -> Sets:
    """The training files are sharded round-robin. Every process reads the dev and test sets."""
    if share == WHOLE:
        return read_sets(data, form, labelled)
    names = expanded(data.train or "")
    if len({*map(tuple, share.gather([Path(name).name for name in names]))}) > 1:
        raise InputError("data.train: the processes see different files; give each the same names")
    own = data.model_copy(update={"train": names[share.process :: share.num_processes]})
    sets = read_sets(own, form, labelled)
    is_text = sets.train.vectors is None and sets.train.attributes is None
    layouts = share.gather(is_text and repr(sets.layout))
    if all(layouts) and len(set(layouts)) == 1:
        return sets._replace(share=share)
    notices.warning("data.train: its files are not all columns of text in one layout, so every process reads them all")
    return read_sets(data, form, labelled)
