"""The relational CRF: a label for each node of a network, with one symmetric table for all its links.

The model keeps the training `network`: each node's links, by its id. Their `scores` [nodes, labels] are evidence for
the new nodes that link to them, with -inf for all labels but a known one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jcrf._errors import InputError, notices
from jcrf.data._internal import NODES
from jcrf.features import Attributes
from jcrf.fitted._answers import Answers
from jcrf.fitted._log_linear import emissions_of, params_for
from jcrf.fitted._model import Model
from jcrf.fitted._weights import Listing, Weights
from jcrf.kinds import _graphs
from jcrf.kinds._job import Fitted, Job, digest, hashed
from jcrf.kinds._kind import Kind
from jcrf.models.graph_crf import Cliques, Inputs, Linear


def fit(job: Job) -> Fitted:
    nodes: Any = job.corpus
    labels, encoded, k, network = job._known_states(), job._numbers.inputs, len(job.states), _network(nodes)
    if job.vocabulary.transitions is not None:
        raise InputError("features: relational takes no transition templates")
    known = {name for name, label in zip(nodes.ids, labels, strict=True) if label >= 0}
    held_out: Any
    for held_out in job.sets.held_out.values():
        if shared := [i for i, name in enumerate(held_out.ids) if name in known]:
            raise InputError(f"{held_out.where(shared[0])}: the id {held_out.ids[shared[0]]!r} has a label in training")
    links = _links(network, k, nodes.source)
    if not (labels[links.variables] >= 0).all(1).any():
        raise InputError(f"{nodes.source}: no link joins two labelled nodes; `links` must hold values of `id`")

    entries, every, is_label = encoded.matrix.tocoo(), np.arange(len(nodes)), labels[:, None] == np.arange(k)
    present = Attributes(entries.col[:, None], entries.data[:, None], None)
    cliques = {  # a clique for each attribute of each node, so that a long text pads no other
        "attributes": Cliques(Linear((k,), len(job.vocabulary)), entries.row[:, None], present),
        "bias": Cliques(Linear((k,)), every[:, None]),
    }
    if dense := job.vocabulary.num_dense:
        cliques["vector"] = Cliques(Linear((k,), dense), every[:, None], encoded.vectors)

    def model_of(found: _graphs.Tables) -> Model:
        tables = {"vector": np.zeros((0, k), np.float32), "link": np.zeros((k, k), np.float32)} | found
        tables["attributes"] = np.concatenate([tables.pop("vector"), tables["attributes"][dense:]])
        own = emissions_of(_without_links(job.model({"weights": tables})), nodes, encoded)
        scores = np.where(labels[:, None] < 0, own, np.where(is_label, np.float32(0), np.float32(-np.inf)))
        vocabulary, ids = job.vocabulary.sorted()
        tables["attributes"] = tables["attributes"][ids]
        return job.model({"weights": tables, "network": network, "scores": scores}, vocabulary=vocabulary)

    def train(cliques: dict[str, Cliques], model_of: Any) -> Any:
        data = _graphs.Labelled(Inputs(np.full(len(nodes), k), cliques), labels, True)
        scale = _graphs.ones(data.inputs)
        if job.config.features.pairs == "seen":
            scale["attributes"] = abs(encoded.matrix).T @ is_label > 0
        scale["attributes"][:dense] = 0
        if encoded.vectors is not None and job._conditions:  # a column of large values needs small steps
            scale["vector"] /= np.maximum(np.sqrt(np.square(encoded.vectors, dtype=float).mean(0)) / 4, 1)[:, None]
        return _graphs.train(job, _graphs.pseudolikelihood_loss, 1, data, every, scale, model_of)

    alone = train(cliques, None).params
    result = train(cliques | {"link": links}, model_of)
    return _graphs.fitted(result, alone, model_of)


def answer(model: Model, nodes: Any) -> Answers:
    params, k, source = model.params, len(model.states), nodes.source
    if not len(nodes):
        return Answers(model, nodes, np.zeros((0, k)))
    network, link = params["network"] | _network(nodes), params["weights"]["link"]
    index = {name: i for i, name in enumerate(network)}
    places = np.array([index[name] for name in nodes.ids])
    scores = np.pad(params["scores"], ((0, len(network) - len(params["scores"])), (0, 0)))
    known = np.isneginf(scores[places]).any(1)
    scores[places[~known]] = emissions_of(_without_links(model), nodes)[~known]
    if known.any():
        notices.warning("%s: %d nodes have the id of a training node, and keep its label", source, known.sum())
    if link.any() and (lost := [to for links in nodes.links for to in links if to not in index]):
        message = "%s: %d links are left out, as their ids (such as %r) are neither here nor in training"
        notices.warning(message, source, len(lost), lost[0])
    cliques = {
        "node": Cliques(_graphs.given_scores(k), np.arange(len(scores))[:, None], scores),
        "link": _links(network, k, source),
    }
    tables, inputs = {"node": np.float32(1), "link": link}, Inputs(np.full(len(scores), k), cliques)
    return Answers(model, nodes, _graphs.propagate(tables, inputs, None, source)[places])


def _without_links(model: Model) -> Model:
    """The classifier that gives each node its own scores."""
    tables, k = model.params["weights"], len(model.states)
    params = params_for(model.vocabulary, k, np.float32, weights=tables["attributes"], bias=tables["bias"])
    return replace(model, kind="maxent", params=params, structure=None)


def _network(nodes: Any) -> dict[str, Sequence[str]]:
    return dict(zip(nodes.ids, nodes.links, strict=True))


def _links(network: Mapping[str, Sequence[str]], k: int, source: str) -> Cliques:
    """One edge for two nodes, however often either names the other."""
    index = {name: i for i, name in enumerate(network)}
    pairs = [(index[name], index[to]) for name, links in network.items() for to in links if to in index and to != name]
    edges = np.unique(np.sort(np.array(pairs, np.int32).reshape(-1, 2), 1), axis=0)
    _graphs.check_size(len(edges), k, source)
    return Cliques(Linear((k, k), symmetric=True), edges)


def _inspect(model: Model, count: int, chosen: Sequence[str]) -> list[Listing]:
    labels, lines = model.states.labels, ["graph_crf, relational", f"network: {len(model.params['network']):,} nodes"]
    pairs = _graphs.pairs(model.params["weights"]["link"], labels, labels, count, chosen)
    return [Listing(lines, dict(pairs)), *Weights(_without_links(model)).listing(count, chosen)]


KIND = Kind(
    fit,
    answer,
    form=NODES,
    _honours=("features.pairs",),
    _digest=lambda job: hashed((digest(job), _network(job.corpus))),
    inspect=_inspect,
)
