"""The kind `semi_markov_crf` (Sarawagi and Cohen, 2004).

It is a chain CRF on the roles of tokens in their segments, with more weights for the attributes of whole segments.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from jcrf.features import encode_segments, main_column, segment_attributes
from jcrf.fitted import Model, Roles, SegmentAnswers, allowed_roles
from jcrf.kinds import Fitted, InputError, Job, Kind, Sets, chain_defaults
from jcrf.kinds._built_in._log_linear import CHAIN_KEYS, WeightKeys, train_chain, trained_weights
from jcrf.kinds._built_in._text_classes import CLASSES, with_classes
from jcrf.kinds._built_in.chain_crf import bias_template

if TYPE_CHECKING:
    from jcrf.kinds import Config

MAX_CANDIDATES = 100_000_000
"""The most tokens x `max_length`. Training takes about 100 bytes for each."""


@dataclass
class Keys(WeightKeys):
    max_length: int | None = None
    """The most tokens in a segment. Default: the longest training segment."""


def fit(job: Job) -> Fitted:
    from jcrf.training.chains import SEGMENT_LIKELIHOOD, Examples, Segments, forbidden_token

    corpus = job.corpus
    data = job.training_set()
    blank = job.model({}, vocabulary=data.vocabulary)
    roles = _roles(job, blank)
    longest = _longest(job, roles)
    allowed = allowed_roles(blank, roles.written)
    examples = Examples(data.inputs, roles.ids, np.eye(len(roles.written), dtype=bool), data.weights, allowed=allowed)
    token = forbidden_token(examples, allowed)
    if token is not None:
        raise InputError(
            f"{corpus.where(token)}: semi_markov_crf cannot spell segments as these labels do; write them as BIO"
        )

    # A candidate segment is a row: `token * longest + l` is the one of l + 1 tokens that ends at that token.
    known = segment_attributes(data.vocabulary, corpus, roles.sizes, job.config.features.min_count)
    ids = encode_segments(data.vocabulary, corpus, known, longest).reshape(corpus.num_tokens * longest, -1)
    lasts = np.flatnonzero(roles.sizes)
    gold_rows = lasts * longest + roles.sizes[lasts] - 1
    gold_types = roles.ids[lasts] % roles.num_types
    ids, class_of = with_classes(ids, gold_rows, gold_types, len(known))
    dtype = data.inputs.matrix.dtype
    offsets = np.append(0, (ids >= 0).sum(1).cumsum())
    num_attributes = len(known) + roles.num_types * CLASSES
    attributes = csr_array((np.ones(offsets[-1], dtype), ids[ids >= 0], offsets), (len(ids), num_attributes))
    gold = csr_array((np.ones(len(lasts), dtype), (gold_rows, gold_types)), (len(ids), roles.num_types))
    examples = examples._replace(segments=Segments(attributes, gold))
    fixed = {"written": roles.written.tolist(), "attributes": known.astype("<u8").tobytes().hex()}

    def to_model(params: dict[str, Any]) -> Model:
        """Each text's weights take in those of its class."""
        weights = params["step_weights"]
        folded = weights[: len(known)] + weights[class_of] * (class_of >= 0)[:, None]
        return replace(blank, params=params | fixed | {"step_weights": folded}, keys={"max_length": longest})

    return train_chain(job, data, examples, trained_weights(job), SEGMENT_LIKELIHOOD, to_model)


def _roles(job: Job, blank: Model) -> Roles:
    corpus = job.corpus
    tags = blank.tags()
    if tags is None:
        raise InputError(
            f"{corpus.source}: semi_markov_crf needs labels that spell segments, such as B-PER and I-PER; "
            "to have each run of one label as a segment, set data.scheme to runs"
        )
    if blank.vocabulary.transitions is not None:
        raise InputError("semi_markov_crf takes no transition templates")
    is_partial = job.targets.is_partial
    if is_partial.any():
        raise InputError(f"{corpus.where(int(is_partial.argmax()))}: semi_markov_crf takes no partial labels")
    return Roles.of(job.targets.ids, corpus.lengths, tags)


def _longest(job: Job, roles: Roles) -> int:
    """The most tokens that a segment may have."""
    corpus = job.corpus
    limit = job.keys["max_length"]
    size = int(roles.sizes.max())
    if limit is not None and size > limit:
        where = corpus.where(int(roles.sizes.argmax()) + 1 - size)
        raise InputError(f"{where}: a segment has {size} tokens, but model.max_length is {limit}")
    longest: int = limit or size
    if corpus.num_tokens * longest > MAX_CANDIDATES:
        raise InputError(
            f"{corpus.source}: {corpus.num_tokens:,} tokens, in segments of up to {longest:,}, are past the limit of "
            f"{MAX_CANDIDATES:,} candidates; chain_crf has none"
        )
    return longest


def defaults(config: Config, sets: Sets) -> dict[str, Any]:
    """A weight belongs to a role, so these templates are a segment's first and last tokens, and its neighbours."""
    found = chain_defaults(config, sets) | bias_template(config, sets)
    columns = list(sets.train.columns)
    edges = [f"lower({main_column(columns)}[{offset}])" for offset in (-1, 0, 1) if columns]
    given = found.get("features.templates") or config.features.templates or ()
    return found | {"features.templates": list(dict.fromkeys([*given, *edges])) or None}


KIND = Kind(
    fit,
    SegmentAnswers,
    Keys,
    reads=CHAIN_KEYS,
    defaults=defaults,
)
