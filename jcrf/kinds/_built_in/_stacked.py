"""Skip-chain and factorial CRFs: linear chains, and one more template that joins pairs of their labels.

score(x, y) = sum over chains c of scale_c * score_c(x, y_c) + sum over pairs (u, v) of table[y_u, y_v]

The chains are trained first, on the fast path. A chain is nearly always right on its own training data, where the table
would have nothing to mend. So the table and scales are trained on the scores of chains that did not see that data.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jcrf.data import Corpus, Form, number, positions
from jcrf.fitted import (
    Answers,
    DecodedAnswers,
    Listing,
    Model,
    Weights,
    count_active,
    emissions_of,
    moves_of,
    with_boundaries,
    words,
)
from jcrf.kinds import Fitted, InputError, Job, Kind, TrainingSet
from jcrf.kinds._built_in import _graphs
from jcrf.kinds._built_in._graphs import Floats, Ints, Tables, notices
from jcrf.kinds._built_in._log_linear import train_chain, trained_weights
from jcrf.models.graph_crf import Cliques, Inputs, Linear
from jcrf.training.chains import LIKELIHOOD, Examples
from jcrf.training.graphs import LabelledGraph

FOLDS = 5
HELD_OUT_TOKENS = 25_000
"""Folds are held out in turn until they hold this many tokens. None holds many more."""
ITERATIONS = 5
"""Of belief propagation. They only find the pairs' messages, as the chains are then solved exactly."""


def stacked(
    fit: Callable[[Job], Fitted],
    chain_jobs: Callable[[Job], list[Job]],
    keys: type,
    defaults: Callable[..., dict[str, Any]],
    form: Form,
) -> Kind:
    """A kind of this family. `chain_jobs` gives a stage for each of its chains."""

    def digest(job: Job) -> object:
        return [*(each.digest() for each in chain_jobs(job)), _documents(job.corpus).tolist()]

    return Kind(
        fit, answer, keys, form=form, reads=("features.pairs",), defaults=defaults, digest=digest, inspect=inspect
    )


def fit(job: Job, chain_jobs: list[Job]) -> Fitted:
    corpus = job.corpus
    structure = job.config.model.structure
    if len(corpus) < 2:
        raise InputError(f"{corpus.source}: {structure} needs two sentences or more")
    _graphs.check_unweighted(corpus)
    if chain_jobs[0].training_set().vocabulary.transitions is not None:
        raise InputError(f"features: {structure} takes no transition templates")

    folds = _folds(corpus)
    held_out = corpus.take(np.concatenate(folds))
    tokens = chain_jobs[0].training_set().inputs.tokens_of(np.concatenate(folds))
    labels = np.concatenate([each.token_states[tokens] for each in chain_jobs])
    names = "the chain", f"the chain of {job.config.model.second_layer}"
    scores = []
    stages = []
    for each, name in zip(chain_jobs, names, strict=False):
        scores.append(_held_out_scores(each, folds, name))
        notices.info("training %s on all the data", name)
        stages.append(_train_chain(each, each.training_set()))
    chains = [each.model for each in stages]

    def to_model(weights: Tables) -> Model:
        scales, table = map(np.asarray, _unpacked(weights))
        first, *second = (
            replace(chain, params={name: scale * array for name, array in chain.params.items()})
            for chain, scale in zip(chains, scales, strict=True)
        )
        params = first.params | {"pair": table}
        return replace(
            first, kind="graph_crf", structure=structure, params=params, second=second[0] if second else None
        )

    data = LabelledGraph(_inputs(scores, held_out), labels, constants=[each.params["transitions"] for each in chains])
    sentences = np.tile(np.repeat(np.arange(len(held_out)), held_out.lengths), len(chains))
    last_stage = replace(job, config=job.config.replace({"train.l1": 0, "train.l2": 1}))
    fitted = _graphs.train(last_stage, _loss, data, sentences, _scale(data, len(chains)), to_model, ITERATIONS + 1)
    model = fitted.model
    num_weights = sum(each.result.num_weights for each in stages) + model.params["pair"].size
    active = count_active([model.params, model.second and model.second.params])
    baseline = to_model({name: 0 * each for name, each in fitted.result.params.items()})
    return Fitted(model, fitted.result._replace(num_weights=num_weights), {"active_weights": active}, baseline)


def _train_chain(job: Job, data: TrainingSet) -> Fitted:
    def to_model(params: dict[str, Any]) -> Model:
        return replace(job.model(params, vocabulary=data.vocabulary), kind="chain_crf", structure=None, keys={})

    examples = Examples(data.inputs, data.targets.ids, data.targets.sets, data.weights)
    return train_chain(job, data, examples, trained_weights(job), LIKELIHOOD, to_model)


def _held_out_scores(job: Job, folds: list[Ints], name: str) -> Floats:
    """The scores of each fold's tokens, by a chain that was trained without that fold."""
    scores = []
    for count, fold in enumerate(folds, 1):
        notices.info("training %s without fold %d of %d", name, count, len(folds))
        others = job.training_set().take(np.setdiff1d(np.arange(len(job.corpus)), fold))
        scores.append(_scores(_train_chain(job, others).model, job.corpus.take(fold)))
    return np.concatenate(scores)


def answer(model: Model, corpus: Corpus) -> Answers:
    """Given the pairs' messages a chain is exact, so its labels obey the tag scheme. Its runners-up mean little."""
    chains = _chains(model)
    emissions = [emissions_of(chain, corpus) for chain in chains]
    if corpus.num_tokens and model.params["pair"].any():
        parts = _documents(corpus) if len(chains) == 1 else np.arange(len(corpus))
        runs = [corpus.take(run) for run in _graphs.batches(corpus, parts)]
        by_chain = zip(*(_messages(model, run) for run in runs if run.num_tokens), strict=True)
        emissions = [own + np.concatenate(messages) for own, messages in zip(emissions, by_chain, strict=True)]
    answers = DecodedAnswers(model, corpus, emissions[0], moves_of(model))
    if model.second is not None:
        answers.second = DecodedAnswers(model.second, corpus, emissions[1], moves_of(model.second))
    return answers


def _chains(model: Model) -> list[Model]:
    """One for a skip chain, and two for a factorial one. Their weights include the scales."""
    params = {name: array for name, array in model.params.items() if name != "pair"}
    first = replace(model, kind="chain_crf", params=params, structure=None, second=None)
    return [first] if model.second is None else [first, model.second]


def _messages(model: Model, corpus: Corpus) -> list[Floats]:
    """For each chain, the sum [tokens, states] of the log-messages that the pairs send to its tokens."""
    chains = _chains(model)
    table = model.params["pair"]
    scores = [_scores(chain, corpus) for chain in chains]
    inputs = _inputs(scores, corpus)
    tables = _tables([chain.params["transitions"] for chain in chains], np.ones(2, np.float32), table)
    beliefs = _graphs.propagate(tables, inputs, ITERATIONS, corpus.source, "pair")
    # A pair's belief is its potential times the product of what its two variables tell it.
    potential = np.exp(table.astype(float))
    told = beliefs / potential
    sent = np.log(told.sum(1) @ potential.T), np.log(told.sum(2) @ potential)
    messages = [np.zeros_like(each) for each in scores]
    ends = inputs.cliques["pair"].variables.T
    for total, variables, message in zip((messages[0], messages[-1]), ends, sent, strict=True):
        np.add.at(total, variables % corpus.num_tokens, message - message.max(1, keepdims=True))
    return messages


def _documents(corpus: Corpus) -> Ints:
    return np.zeros(len(corpus), int) if corpus.documents is None else corpus.documents


def skip_edges(corpus: Corpus) -> Ints:
    """From each capitalised word to its next occurrence in the document, which keeps their number linear."""
    distinct, codes = number(words(corpus))
    tokens = np.flatnonzero(np.array([word[:1].isupper() for word in distinct], bool)[codes])
    keys = np.repeat(_documents(corpus).astype(np.int64), corpus.lengths)[tokens] * len(distinct) + codes[tokens]
    order = np.argsort(keys, kind="stable")
    return np.stack([tokens[order][:-1], tokens[order][1:]], 1)[np.diff(keys[order]) == 0]


def _scores(chain: Model, corpus: Corpus) -> Floats:
    """[tokens, labels]: all of a chain's score but its transitions."""
    return with_boundaries(emissions_of(chain, corpus), corpus, *moves_of(chain)[1:])


def _inputs(scores: Sequence[Floats], corpus: Corpus) -> Inputs:
    """The variables are the first chain's tokens, and then the second's."""
    tokens = np.arange(corpus.num_tokens)[:, None]
    sizes = [each.shape[1] for each in scores]
    steps = tokens[positions(corpus.lengths) > 0] + [-1, 0]
    cliques = {}
    for i, size in enumerate(sizes):
        cliques[f"token{i}"] = Cliques(_graphs.given_scores(size), tokens + i * len(tokens), scores[i])
        cliques[f"next{i}"] = Cliques(Linear((size, size)), steps + i * len(tokens))
    pairs = skip_edges(corpus) if len(sizes) == 1 else tokens + np.array([0, len(tokens)])
    cliques["pair"] = Cliques(Linear((sizes[0], sizes[-1])), pairs)
    _graphs.check_size(len(pairs), sizes[0] * sizes[-1], corpus.source)
    return Inputs(np.repeat(sizes, len(tokens)), cliques)


def _tables(transitions: Sequence[Any], scales: Any, table: Any) -> Tables:
    tables = {"pair": table}
    for i, each in enumerate(transitions):
        tables |= {f"token{i}": scales[i], f"next{i}": scales[i] * each}
    return tables


def _unpacked(weights: Tables) -> tuple[Array, Array]:
    """The scales and the table. Within one chain a pair has no direction."""
    scales = jnp.exp(weights["log_scales"])
    table = weights["pair"]
    return scales, (table + table.T) / 2 if len(scales) == 1 else table


def _loss(weights: Tables, data: LabelledGraph) -> Array:
    return _graphs.marginal_loss(_tables(data.constants, *_unpacked(weights)), data, ITERATIONS)


def _scale(data: LabelledGraph, num_chains: int) -> Tables:
    """About 1 / sqrt(curvature), which grows with the number of cliques that a weight serves."""
    pairs = data.inputs.cliques["pair"]
    labels = data.labels
    counts = np.zeros(pairs.template.states)
    ends = labels[pairs.variables]
    np.add.at(counts, tuple(ends[(ends >= 0).all(1)].T), 1)
    return {"log_scales": np.full(num_chains, (2 + 0.2 * len(labels)) ** -0.5), "pair": (2 + 0.1 * counts) ** -0.5}


def _folds(corpus: Corpus) -> list[Ints]:
    """Runs of sentences, so that a document's names are as new to the chain as they will be in use."""
    count = min(max(FOLDS, corpus.num_tokens // HELD_OUT_TOKENS), len(corpus))
    folds: Sequence[Ints] = np.array_split(np.arange(len(corpus)), count)[::-1]
    sizes = np.array([corpus.lengths[fold].sum() for fold in folds])
    needed = int(np.count_nonzero(sizes.cumsum() - sizes < 0.9 * HELD_OUT_TOKENS))
    return list(reversed(folds[:needed]))


def inspect(model: Model, count: int, chosen: Sequence[str]) -> list[Listing]:
    chains = _chains(model)
    pairs = _graphs.pairs(model.params["pair"], chains[0].states.names, chains[-1].states.names, count, chosen)
    of_chains = [each for chain in chains for each in Weights(chain).listing(count, chosen)]
    return [Listing([f"graph_crf, {model.structure}"], pairs), *of_chains]
