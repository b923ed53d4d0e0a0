"""The kind `semi_markov_crf`: a chain CRF on the roles of tokens in their segments, and weights for whole segments."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from jcrf._errors import InputError
from jcrf.data._internal import Sets
from jcrf.features._internal import encode_segments, main_column, segment_attributes
from jcrf.fitted._model import Model
from jcrf.fitted._roles import NUM_ROLES, Roles, allowed_roles, find_roles
from jcrf.fitted._segment_answers import SegmentAnswers
from jcrf.kinds import _chain_crf
from jcrf.kinds._job import Fitted, Job
from jcrf.kinds._kind import Kind
from jcrf.kinds._text_classes import CLASSES, with_classes

if TYPE_CHECKING:
    from jcrf._config import Config

MAX_CANDIDATES = 100_000_000
"""The most tokens x `max_length`. Training takes about 100 bytes for each."""


class Keys(NamedTuple):
    max_length: int | None = None


def fit(job: Job) -> Fitted:
    from jcrf._chain_loss import SEGMENT_LIKELIHOOD, Examples, Segments, forbidden_token

    corpus, numbers, blank = job.corpus, job._numbers, job.model({})
    roles, longest = _roles(job, blank)
    k, allowed = len(roles.written) // NUM_ROLES, allowed_roles(blank, roles.written)
    examples = Examples(numbers.inputs, roles.ids, np.eye(NUM_ROLES * k, dtype=bool), numbers.weights, allowed=allowed)
    if (token := forbidden_token(examples, allowed)) is not None:
        raise InputError(
            f"{corpus.where(token)}: semi_markov_crf cannot spell segments as these labels do; write them as BIO"
        )

    known = segment_attributes(job.vocabulary, corpus, roles.sizes, job.config.features.min_count)
    ids = encode_segments(job.vocabulary, corpus, known, longest).reshape(corpus.num_tokens * longest, -1)
    lasts = np.flatnonzero(roles.sizes)
    rows, types = lasts * longest + roles.sizes[lasts] - 1, roles.ids[lasts] % k
    ids, class_of = with_classes(ids, rows, types, len(known))
    bounds, ones = np.r_[0, (ids >= 0).sum(1).cumsum()], partial(np.ones, dtype=numbers.inputs.matrix.dtype)
    matrix = csr_array((ones(bounds[-1]), ids[ids >= 0], bounds), (len(ids), len(known) + k * CLASSES))
    examples = examples._replace(segments=Segments(matrix, csr_array((ones(len(rows)), (rows, types)), (len(ids), k))))
    fixed = {"written": roles.written.tolist(), "attributes": known.astype("<u8").tobytes().hex()}

    def model_of(params: dict[str, Any]) -> Model:
        weights = params["step_weights"]
        folded = weights[: len(known)] + weights[class_of] * (class_of >= 0)[:, None]
        return replace(blank, params=params | fixed | {"step_weights": folded}, keys={"max_length": longest})

    return _chain_crf.minimize(job, examples, SEGMENT_LIKELIHOOD, model_of)


def _roles(job: Job, blank: Model) -> tuple[Roles, int]:
    """The tokens' roles, and the most tokens that a segment may have."""
    corpus, limit, is_partial = job.corpus, job.keys["max_length"], job._numbers.targets.ids >= len(job.states)
    if (tags := blank.tags()) is None:
        raise InputError(
            f"{corpus.source}: semi_markov_crf needs labels that spell segments, such as B-PER and I-PER; "
            "to have each run of one label as a segment, set data.scheme to runs"
        )
    if job.vocabulary.transitions is not None:
        raise InputError("semi_markov_crf takes no transition templates")
    if is_partial.any():
        raise InputError(f"{corpus.where(int(is_partial.argmax()))}: semi_markov_crf takes no partial labels")
    roles = find_roles(job._numbers.targets.ids, corpus.lengths, tags)
    size, last = int(roles.sizes.max()), int(roles.sizes.argmax())
    if limit is not None and size > limit:
        raise InputError(
            f"{corpus.where(last + 1 - size)}: a segment has {size} tokens, but model.max_length is {limit}"
        )
    if corpus.num_tokens * (longest := limit or size) > MAX_CANDIDATES:
        raise InputError(
            f"{corpus.source}: {corpus.num_tokens:,} tokens, in segments of up to {longest:,}, are past the limit of "
            f"{MAX_CANDIDATES:,} candidates; chain_crf has none"
        )
    return roles, longest


def _defaults_for(config: Config, sets: Sets) -> dict[str, Any]:
    """A weight belongs to a role, so these templates are a segment's first and last tokens, and its neighbours."""
    found, columns = _chain_crf.defaults_for(config, sets), list(sets.train.columns)
    edges = [f"lower({main_column(columns)}[{offset}])" for offset in (-1, 0, 1) if columns]
    given = found.get("features.templates") or config.features.templates or ()
    return found | {"features.templates": list(dict.fromkeys([*given, *edges])) or None}


KIND = Kind(
    fit,
    SegmentAnswers,
    Keys,
    _honours=(
        *(f"model.{key}" for key in ("constraints", "transitions", "boundaries", "bias")),
        "features.pairs",
        "train.precision",
        "train.devices",
        "train.kernel",
    ),
    _defaults=_defaults_for,
)
