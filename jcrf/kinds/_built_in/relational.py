"""The relational CRF: a label for each node of a network, with one symmetric table for all its links.

The model keeps the training `network`: each node's links, by its id. Their `scores` [nodes, labels] are evidence for
the new nodes that link to them, with -inf for all labels but a known one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jcrf.data import Nodes
from jcrf.features import Attributes
from jcrf.fitted import Answers, Listing, Model, Weights, emissions_of, params_for
from jcrf.kinds import NODES, Fitted, InputError, Job, Kind
from jcrf.kinds._built_in import _graphs
from jcrf.kinds._built_in._graphs import Tables, notices
from jcrf.models.graph_crf import Cliques, Inputs, Linear
from jcrf.training.graphs import LabelledGraph


def fit(job: Job) -> Fitted:
    nodes = job.corpus
    labels = job.token_states
    data = job.training_set()
    vocabulary = data.vocabulary
    k = len(job.states)
    if vocabulary.transitions is not None:
        raise InputError("features: relational takes no transition templates")
    _check_held_out(job)
    network = nodes.network
    links = _links(network, k, nodes.source)
    if not (labels[links.variables] >= 0).all(1).any():
        raise InputError(f"{nodes.source}: no link joins two labelled nodes; `links` must hold values of `id`")

    # There is a clique for each attribute of each node, so that a long text pads no other.
    entries = data.inputs.matrix.tocoo()
    present = Attributes(entries.col[:, None], entries.data[:, None], None)
    every = np.arange(len(nodes))
    cliques = {
        "attributes": Cliques(Linear((k,), len(vocabulary)), entries.row[:, None], present),
        "bias": Cliques(Linear((k,)), every[:, None]),
    }
    if vocabulary.num_dense:
        cliques["vector"] = Cliques(Linear((k,), vocabulary.num_dense), every[:, None], data.inputs.vectors)
    is_label = labels[:, None] == np.arange(k)

    def to_model(found: Tables) -> Model:
        tables = {"vector": np.zeros((0, k), np.float32), "link": np.zeros((k, k), np.float32)} | found
        tables["attributes"] = np.concatenate([tables.pop("vector"), tables["attributes"][vocabulary.num_dense :]])
        classifier = _without_links(job.model({"weights": tables}, vocabulary=vocabulary))
        clamped = np.where(is_label, np.float32(0), np.float32(-np.inf))
        scores = np.where(labels[:, None] < 0, emissions_of(classifier, nodes, data.inputs), clamped)
        in_order, ids = vocabulary.sorted()
        tables["attributes"] = tables["attributes"][ids]
        return job.model({"weights": tables, "network": network, "scores": scores}, vocabulary=in_order)

    def train(stage: Job, cliques: dict[str, Cliques]) -> Fitted:
        graph = LabelledGraph(Inputs(np.full(len(nodes), k), cliques), labels)
        scale = _graphs.ones(graph.inputs)
        if job.config.features.pairs == "seen":
            scale["attributes"] = abs(data.inputs.matrix).T @ is_label > 0
        scale["attributes"][: vocabulary.num_dense] = 0
        if data.inputs.vectors is not None and job.precondition:  # a column of large values needs small steps
            sizes = np.sqrt(np.square(data.inputs.vectors, dtype=float).mean(0))
            scale["vector"] /= np.maximum(sizes / 4, 1)[:, None]
        return _graphs.train(stage, _graphs.pseudolikelihood_loss, graph, every, scale, to_model)

    baseline = train(job.stage(), cliques).model
    return replace(train(job, cliques | {"link": links}), baseline=baseline)


def _check_held_out(job: Job) -> None:
    labelled = {name for name, label in zip(job.corpus.ids, job.token_states, strict=True) if label >= 0}
    held_out: Any
    for held_out in job.sets.held_out.values():
        for node, name in enumerate(held_out.ids):
            if name in labelled:
                raise InputError(f"{held_out.where(node)}: the id {name!r} has a label in training")


def answer(model: Model, nodes: Nodes) -> Answers:
    params = model.params
    k = len(model.states)
    source = nodes.source
    if not len(nodes):
        return Answers(model, nodes, np.zeros((0, k)))
    network = params["network"] | nodes.network
    link = params["weights"]["link"]
    index = {name: i for i, name in enumerate(network)}
    places = np.array([index[name] for name in nodes.ids])
    scores = np.pad(params["scores"], ((0, len(network) - len(params["scores"])), (0, 0)))
    known = np.isneginf(scores[places]).any(1)
    scores[places[~known]] = emissions_of(_without_links(model), nodes)[~known]
    if known.any():
        notices.warning("%s: %d nodes have the id of a training node, and keep its label", source, known.sum())
    lost = [to for links in nodes.links for to in links if to not in index]
    if lost and link.any():
        message = "%s: %d links are left out, as their ids (such as %r) are neither here nor in training"
        notices.warning(message, source, len(lost), lost[0])
    cliques = {
        "node": Cliques(_graphs.given_scores(k), np.arange(len(scores))[:, None], scores),
        "link": _links(network, k, source),
    }
    tables = {"node": np.float32(1), "link": link}
    inputs = Inputs(np.full(len(scores), k), cliques)
    return Answers(model, nodes, _graphs.propagate(tables, inputs, None, source)[places])


def _without_links(model: Model) -> Model:
    """The classifier that gives each node its own scores."""
    tables = model.params["weights"]
    k = len(model.states)
    params = params_for(model.vocabulary, k, np.float32, weights=tables["attributes"], bias=tables["bias"])
    return replace(model, kind="maxent", params=params, structure=None)


def _links(network: Mapping[str, Sequence[str]], k: int, source: str) -> Cliques:
    """One edge for two nodes, however often either names the other."""
    index = {name: i for i, name in enumerate(network)}
    pairs = [(index[name], index[to]) for name, links in network.items() for to in links if to in index and to != name]
    edges = np.unique(np.sort(np.array(pairs, np.int32).reshape(-1, 2), 1), axis=0)
    _graphs.check_size(len(edges), k, source)
    return Cliques(Linear((k, k), symmetric=True), edges)


def inspect(model: Model, count: int, chosen: Sequence[str]) -> list[Listing]:
    labels = model.states.labels
    lines = ["graph_crf, relational", f"network: {len(model.params['network']):,} nodes"]
    pairs = _graphs.pairs(model.params["weights"]["link"], labels, labels, count, chosen)
    return [Listing(lines, pairs), *Weights(_without_links(model)).listing(count, chosen)]


KIND = Kind(fit, answer, form=NODES, reads=("features.pairs",), inspect=inspect)
