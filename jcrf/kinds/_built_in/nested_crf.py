"""The kind `nested_crf`: a chain CRF for each layer of nested entities, counted from the inside.

The first layer has the entities that hold no other, the second those that hold only the first's, and so on. This is the
inside-out layering of Alex, Haddow and Grover (2007), with layers that are independent given the text.

The layers share their attributes and states. The parameters are those of `chain_crf.Params`, with the layers' end to
end along the first axis of states, so one look-up scores them all.
"""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from jcrf.data import Corpus
from jcrf.features import encode_flat
from jcrf.fitted import (
    DecodedAnswers,
    Listing,
    Model,
    NestedAnswers,
    StepScores,
    Weights,
    check_params,
    count_active,
    emissions_of,
)
from jcrf.kinds import Fitted, Job, Kind, Sets, Targets, chain_defaults
from jcrf.kinds._built_in._log_linear import CHAIN_KEYS, WeightKeys, train_chain, trained_weights
from jcrf.kinds._built_in.chain_crf import bias_template
from jcrf.schemes import Span

if TYPE_CHECKING:
    from jcrf.kinds import Config

Params = dict[str, NDArray[np.floating]]

MAX_LAYERS = 16
RARE_LAYER = 0.005
"""By default, a layer past the second is left out if it has a smaller share of the spans. It costs as much as any."""
_STATE_AXES = {"weights": 1, "bias": 0, "transitions": 0, "start": 0, "end": 0, "step_weights": 1}

notices = logging.getLogger("jcrf")


@dataclass
class Keys(WeightKeys):
    layers: int | None = field(default=None, metadata={"ge": 1, "le": MAX_LAYERS})
    """The most layers of entities to learn. Default: all, but for those past the second that are rare."""


def fit(job: Job) -> Fitted:
    """The innermost layer has the most entities, so it comes last, with the history, early stopping and checkpoints."""
    from jcrf.training.chains import LIKELIHOOD, Examples

    data = job.training_set()
    layers = _targets_by_layer(job)
    states = layers[0].states

    def train(stage: Job, targets: Targets, outer: list[Params]) -> Fitted:
        def to_model(params: Params) -> Model:
            return job.model(_joined([params, *outer]), states, data.vocabulary)

        examples = Examples(data.inputs, targets.ids, targets.sets, data.weights)
        return train_chain(stage, replace(data, targets=targets), examples, trained_weights(job), LIKELIHOOD, to_model)

    outer = []
    num_weights = 0
    for number, targets in enumerate(layers[1:], 2):
        notices.info("training layer %d of %d%s", number, len(layers), "; layer 1 comes last" * (number == 2))
        result = train(job.stage({"train.patience": None}), targets, []).result
        outer.append(result.params._asdict())
        num_weights += result.num_weights
    fitted = train(job, layers[0], outer)
    active = count_active(fitted.model.params)
    return replace(
        fitted,
        result=fitted.result._replace(num_weights=num_weights + fitted.result.num_weights),
        sizes=fitted.sizes | {"active_weights": active, "layers": len(layers)},
    )


def _targets_by_layer(job: Job) -> list[Targets]:
    """The layers' labels are read as one corpus, so that they get the same states."""
    corpus = job.corpus
    if corpus.inner_spans is None:
        return [job.targets]
    job.targets.known(corpus, "nested_crf")  # it refuses A|B, which is no span
    spans = corpus.spans
    heights = list(map(_heights, spans, corpus.lengths.tolist()))
    _note_crossing(corpus, spans, heights)
    num_layers = _count_layers(corpus.source, Counter(h for own in heights for h in own.values()), job.keys["layers"])

    labels = ["?" if label == "?" else "O" for label in corpus.token_labels] * num_layers
    for start, own in zip(corpus.starts.tolist(), heights, strict=True):
        for (begin, end, name), height in own.items():
            if height < num_layers:
                first = height * corpus.num_tokens + start
                suffix = f"-{name}" if name else ""
                labels[first + begin : first + end] = [f"B{suffix}", *[f"I{suffix}"] * (end - begin - 1)]
    lines = None if corpus.lines is None or corpus.origins is not None else np.tile(corpus.lines, num_layers)
    copies = Corpus(np.tile(corpus.lengths, num_layers), token_labels=labels, source=corpus.source, lines=lines)
    targets = job.stage(sets=job.sets._replace(train=copies)).targets
    return [targets._replace(ids=ids) for ids in np.split(targets.ids, num_layers)]


def _heights(spans: Sequence[Span], length: int) -> dict[Span, int]:
    """The layer of each span, from 0. Of two that cross, the shorter is left out.

    >>> list(_heights([Span(0, 3, "ORG"), Span(2, 3, "LOC"), Span(2, 4, "PER")], 4).items())
    [(Span(begin=0, end=3, type='ORG'), 1), (Span(begin=2, end=3, type='LOC'), 0)]
    """
    innermost: list[Span | None] = [None] * length
    parents = {}
    for span in sorted(spans, key=lambda span: (span.begin - span.end, span)):
        if innermost[span.begin] == innermost[span.end - 1]:
            parents[span] = innermost[span.begin]
            innermost[span.begin : span.end] = [span] * (span.end - span.begin)
    heights = dict.fromkeys(parents, 0)
    for span, parent in reversed(parents.items()):
        if parent is not None:
            heights[parent] = max(heights[parent], heights[span] + 1)
    return heights


def _note_crossing(corpus: Corpus, spans: list[list[Span]], heights: list[dict[Span, int]]) -> None:
    rows = zip(corpus.starts.tolist(), spans, heights, strict=True)
    tokens = [start + span.begin for start, own, kept in rows for span in own if span not in kept]
    if tokens:
        message = "%s: a span crosses a longer one, and is left out of training (%d in all)"
        notices.warning(message, corpus.where(tokens[0]), len(tokens))


def _count_layers(source: str, sizes: Counter[int], most: int | None) -> int:
    """How many to train, given the number of spans in each. No layer has more than the one inside it."""
    common = sum(size >= RARE_LAYER * sizes.total() for size in sizes.values())
    count = min(len(sizes), most or min(max(common, 2), MAX_LAYERS))
    num_left_out = sum(size for height, size in sizes.items() if height >= count)
    if num_left_out:
        message = "%s: its spans have %d layers; those outside layer %d are left out of training (%d in all)"
        notices.warning(f"{message}; see model.layers", source, len(sizes), count, num_left_out)
    return count


def _joined(layers: Sequence[Params]) -> Params:
    return {name: np.concatenate([layer[name] for layer in layers], axis) for name, axis in _STATE_AXES.items()}


def _layers_of(model: Model) -> list[Params]:
    """Views of each layer's parameters."""
    count = len(model.params["bias"]) // len(model.states)
    parts = {name: np.split(model.params[name], count, axis) for name, axis in _STATE_AXES.items()}
    return [{name: own[layer] for name, own in parts.items()} for layer in range(count)]


def check(model: Model) -> None:
    bias = model.params.get("bias", ()) if isinstance(model.params, dict) else ()
    check_params(model, num_layers=max(np.size(bias) // len(model.states), 1))


def answer(model: Model, corpus: Corpus) -> NestedAnswers:
    layers = _layers_of(model)
    encoded = None
    if model.vocabulary.transitions is not None:
        encoded = encode_flat(model.vocabulary, corpus, model.params["weights"].dtype)
    chains = []
    for params, emissions in zip(layers, np.split(emissions_of(model, corpus, encoded), len(layers), 1), strict=True):
        moves = params["transitions"], params["start"], params["end"]
        steps = None if encoded is None else StepScores(encoded.steps, np.ascontiguousarray(params["step_weights"]))
        chains.append(DecodedAnswers(model, corpus, np.ascontiguousarray(emissions), moves, steps))
    return NestedAnswers(chains)


def inspect(model: Model, count: int, chosen: Sequence[str]) -> list[Listing]:
    layers = _layers_of(model)
    return [
        listing._replace(lines=[f"layer {number} of {len(layers)}, counted from the inside", *listing.lines])
        for number, params in enumerate(layers, 1)
        for listing in Weights(replace(model, params=params)).listing(count, chosen)
    ]


def defaults(config: Config, sets: Sets) -> dict[str, Any]:
    """Nested entities are long, so states that mark their last tokens pay. That was chosen on held-out data."""
    found = chain_defaults(config, sets) | bias_template(config, sets)
    if sets.train.inner_spans is not None and config.model.constraints == config.data.scheme == "auto":
        found["model.constraints"] = "bioes"
    return found


def digest(job: Job) -> object:
    return job.digest(), [sorted(map(tuple, spans)) for spans in job.corpus.inner_spans or ()]


KIND = Kind(
    fit,
    answer,
    Keys,
    reads=CHAIN_KEYS,
    defaults=defaults,
    digest=digest,
    check=check,
    inspect=inspect,
    nests=True,
)
