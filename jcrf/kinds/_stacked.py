"""Skip-chain and factorial CRFs: linear chains, and one more template that joins pairs of their labels.

score(x, y) = sum over chains c of scale_c * score_c(x, y_c) + sum over pairs (u, v) of table[y_u, y_v]

The chains are trained first, on the fast path. A chain is nearly always right on its own training data, where the table
would have nothing to mend. So the table and scales are trained on the scores of chains that did not see that data.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from jcrf._config import Config, updated
from jcrf._errors import InputError, notices
from jcrf.data import Corpus
from jcrf.data._internal import DOCUMENTS, Sets, number, positions
from jcrf.fitted._answers import Answers
from jcrf.fitted._chain_answers import ChainAnswers, with_boundaries
from jcrf.fitted._log_linear import emissions_of, moves_of
from jcrf.fitted._model import Model
from jcrf.fitted._results import words
from jcrf.fitted._weights import Listing, Weights, count_active
from jcrf.kinds import _chain_crf, _defaults, _graphs
from jcrf.kinds._job import Fitted, Job, digest, hashed
from jcrf.kinds._kind import Kind
from jcrf.models.graph_crf import Cliques, Inputs, Linear

FOLDS, HELD_OUT_TOKENS = 5, 25_000
"""Folds are held out in turn until they hold this many tokens. None holds many more."""
ITERATIONS = 5
"""Of belief propagation. They only find the pairs' messages, as the chains are then solved exactly."""


def fit(job: Job) -> Fitted:
    jobs, corpus, folds = job._once(_chain_jobs), job.corpus, _folds(job.corpus)
    tokens = jobs[0]._numbers.inputs.tokens_of(np.concatenate(folds))
    labels = np.concatenate([each._known_states()[tokens] for each in jobs])
    scores, fitted = [], []
    for each, name in zip(jobs, ("the chain", f"the chain of {job.config.model.second_label}"), strict=False):
        parts = []
        for count, fold in enumerate(folds, 1):
            notices.info("training %s without fold %d of %d", name, count, len(folds))
            chain = _chain_crf.fit(each.take(np.setdiff1d(np.arange(len(corpus)), fold))).model
            parts.append(_scores(chain, corpus.take(fold)))
        notices.info("training %s on all the data", name)
        scores.append(np.concatenate(parts))
        fitted.append(_chain_crf.fit(each))
    chains, held_out = [each.model for each in fitted], corpus.take(np.concatenate(folds))

    def model_of(weights: _graphs.Tables) -> Model:
        scales, table = map(np.asarray, _unpacked(weights))
        first, *second = (
            replace(chain, params={name: scale * array for name, array in chain.params.items()})
            for chain, scale in zip(chains, scales, strict=True)
        )
        kind, structure, params = job.config.model.kind, job.config.model.structure, first.params | {"pair": table}
        return replace(first, kind=kind, params=params, structure=structure, second=second[0] if second else None)

    data = _graphs.Labelled(_inputs(scores, held_out), labels, True, [each.params["transitions"] for each in chains])
    sentences = np.tile(np.repeat(np.arange(len(held_out)), held_out.lengths), len(chains))
    scale = _scale(data, len(chains))
    result = _graphs.train(job, _loss, ITERATIONS + 1, data, sentences, scale, model_of, l1=0, l2=1)
    model, baseline = model_of(result.params), model_of({name: 0 * each for name, each in result.params.items()})
    size = sum(each.result.num_weights for each in fitted) + model.params["pair"].size
    active = count_active([model.params, model.second and model.second.params])
    return Fitted(model, result._replace(num_weights=size), {"active_weights": active}, baseline)


class _Answers(ChainAnswers):
    """Given the pairs' messages a chain is exact, so its labels obey the tag scheme. Its runners-up mean little."""

    offers = ("entities",)


def answer(model: Model, corpus: Corpus) -> Answers:
    chains, messages = _chains(model), list[Any]([0, 0])
    if corpus.num_tokens and model.params["pair"].any():
        parts = _documents(corpus) if len(chains) == 1 else np.arange(len(corpus))
        runs = [corpus.take(run) for run in _graphs.batches(corpus, parts)]
        found = zip(*(_messages(model, run) for run in runs if run.num_tokens), strict=True)
        messages = list(map(np.concatenate, found))
    first, *second = (
        _Answers(chain, corpus, emissions_of(chain, corpus) + told, moves_of(chain))
        for chain, told in zip((model, *chains[1:]), messages, strict=False)
    )
    first.second = second[0] if second else None
    return first


def _chains(model: Model) -> list[Model]:
    """One for a skip chain, and two for a factorial one. Their weights include the scales."""
    params = {name: array for name, array in model.params.items() if name != "pair"}
    first = replace(model, kind="chain_crf", params=params, structure=None, second=None)
    return [first] if model.second is None else [first, model.second]


def _messages(model: Model, corpus: Corpus) -> list[np.ndarray]:
    chains, table = _chains(model), model.params["pair"]
    scores = [_scores(chain, corpus) for chain in chains]
    inputs = _inputs(scores, corpus)
    tables = _tables([chain.params["transitions"] for chain in chains], np.ones(2, np.float32), table)
    beliefs = _graphs.propagate(tables, inputs, ITERATIONS, corpus.source, "pair")
    # A pair's belief is its potential times the product of what its two variables tell it.
    potential = np.exp(table.astype(float))
    told = beliefs / potential
    sent = np.log(told.sum(1) @ potential.T), np.log(told.sum(2) @ potential)
    messages, ends = [np.zeros_like(each) for each in scores], inputs.cliques["pair"].variables.T
    for total, variables, message in zip((messages[0], messages[-1]), ends, sent, strict=True):
        np.add.at(total, variables % corpus.num_tokens, message - message.max(1, keepdims=True))
    return messages


def _documents(corpus: Corpus) -> np.ndarray:
    return np.zeros(len(corpus), int) if corpus.documents is None else corpus.documents


def skip_edges(corpus: Corpus) -> np.ndarray:
    """From each capitalised word to its next occurrence in the document, which keeps their number linear."""
    distinct, codes = number(words(corpus))
    tokens = np.flatnonzero(np.array([word[:1].isupper() for word in distinct], bool)[codes])
    keys = np.repeat(_documents(corpus).astype(np.int64), corpus.lengths)[tokens] * len(distinct) + codes[tokens]
    order = np.argsort(keys, kind="stable")
    return np.stack([tokens[order][:-1], tokens[order][1:]], 1)[np.diff(keys[order]) == 0]


def _scores(chain: Model, corpus: Corpus) -> np.ndarray:
    """[tokens, labels]: all of a chain's score but its transitions."""
    return with_boundaries(emissions_of(chain, corpus), corpus, *moves_of(chain)[1:])


def _inputs(scores: Sequence[np.ndarray], corpus: Corpus) -> Inputs:
    """The variables are the first chain's tokens, and then the second's."""
    tokens, sizes = np.arange(corpus.num_tokens)[:, None], [each.shape[1] for each in scores]
    steps = tokens[positions(corpus.lengths) > 0] + [-1, 0]
    cliques = {}
    for i, size in enumerate(sizes):
        cliques[f"token{i}"] = Cliques(_graphs.given_scores(size), tokens + i * len(tokens), scores[i])
        cliques[f"next{i}"] = Cliques(Linear((size, size)), steps + i * len(tokens))
    pairs = skip_edges(corpus) if len(sizes) == 1 else tokens + np.array([0, len(tokens)])
    cliques["pair"] = Cliques(Linear((sizes[0], sizes[-1])), pairs)
    _graphs.check_size(len(pairs), sizes[0] * sizes[-1], corpus.source)
    return Inputs(np.repeat(sizes, len(tokens)), cliques)


def _tables(transitions: Sequence[Any], scales: Any, table: Any) -> _graphs.Tables:
    tables = {"pair": table}
    for i, each in enumerate(transitions):
        tables |= {f"token{i}": scales[i], f"next{i}": scales[i] * each}
    return tables


def _unpacked(weights: _graphs.Tables) -> tuple[Any, Any]:
    """The scales and the table. Within one chain a pair has no direction."""
    scales, table = jnp.exp(weights["log_scales"]), weights["pair"]
    return scales, (table + table.T) / 2 if len(scales) == 1 else table


def _loss(weights: _graphs.Tables, data: _graphs.Labelled) -> Any:
    return _graphs.marginal_loss(_tables(data.fixed, *_unpacked(weights)), data, ITERATIONS)


def _scale(data: _graphs.Labelled, num_chains: int) -> _graphs.Tables:
    """About 1 / sqrt(curvature), which grows with the number of cliques that a weight serves."""
    pairs, labels = data.inputs.cliques["pair"], data.labels
    counts, ends = np.zeros(pairs.template.states), labels[pairs.variables]
    np.add.at(counts, tuple(ends[(ends >= 0).all(1)].T), 1)
    return {"log_scales": np.full(num_chains, (2 + 0.2 * len(labels)) ** -0.5), "pair": (2 + 0.1 * counts) ** -0.5}


def _folds(corpus: Corpus) -> list[np.ndarray]:
    """Runs of sentences, so that a document's names are as new to the chain as they will be in use."""
    count = min(max(FOLDS, corpus.num_tokens // HELD_OUT_TOKENS), len(corpus))
    folds = np.array_split(np.arange(len(corpus)), count)[::-1]
    sizes = np.array([corpus.lengths[fold].sum() for fold in folds])
    return folds[: np.count_nonzero(sizes.cumsum() - sizes < 0.9 * HELD_OUT_TOKENS)][::-1]


def _layers(corpus: Corpus, second_label: str | None) -> list[Corpus]:
    """The corpus with each layer's labels. The second label is no longer an input."""
    if second_label is None:
        return [corpus]
    inputs = {name: column for name, column in corpus.columns.items() if name != second_label}
    if second_label not in corpus.columns or not (inputs or corpus.vectors is not None):
        raise InputError(
            f"{corpus.source}: model.second_label is {second_label!r}, which must be one of two or more columns beside "
            f"the label; they are: {', '.join(corpus.columns) or 'none'}. Name them in data.columns"
        )
    return [replace(corpus, columns=inputs), replace(corpus, columns=inputs, token_labels=corpus.columns[second_label])]


def _chain_jobs(job: Job) -> list[Job]:
    corpus, second, layout = job.corpus, job.config.model.second_label, job.sets.layout
    if second is None and not len(skip_edges(corpus)):
        raise InputError(f"{corpus.source}: no capitalised word is repeated in a document, so there is no skip edge")
    if len(corpus) < 2:
        raise InputError(f"{corpus.source}: {job.config.model.structure} needs two sentences or more")
    _graphs.check_unweighted(corpus)
    if second in (layout.columns or ()) and layout.format in ("conll", "jsonl"):  # so that tagging does not ask for it
        names = ["_" if name == second else name for name in layout.columns or ()]
        layout = layout._replace(columns=tuple(name for name in names if name != "_" or layout.format == "conll"))
    chain = updated(job.config, {"model.kind": "chain_crf", "model.structure": None, "model.second_label": None})
    configs = [chain, chain if chain.model.constraints == "none" else updated(chain, {"model.constraints": "auto"})]
    layers = zip(configs, _layers(corpus, second), strict=False)
    jobs = [Job(config, Sets(layer, {}, layout), _chain_crf.KIND.answer) for config, layer in layers]
    if jobs[0].vocabulary.transitions is not None:
        raise InputError(f"features: {job.config.model.structure} takes no transition templates")
    return jobs


def _defaults_for(config: Config, sets: Sets) -> dict[str, Any]:
    if config.model.structure == "factorial" and config.model.second_label is None:
        raise InputError("factorial needs model.second_label: the column to predict beside the label, such as pos")
    return _defaults.of_chains(config, sets._replace(train=_layers(sets.train, config.model.second_label)[0]))


def _inspect(model: Model, count: int, chosen: Sequence[str]) -> list[Listing]:
    chains = _chains(model)
    pairs = _graphs.pairs(model.params["pair"], chains[0].states.names, chains[-1].states.names, count, chosen)
    of_chains = [each for chain in chains for each in Weights(chain).listing(count, chosen)]
    return [Listing([f"graph_crf, {model.structure}"], dict(pairs)), *of_chains]


_OF_CHAINS = [f"model.{key}" for key in ("transitions", "boundaries", "bias", "constraints", "second_label")]
FACTORIAL = Kind(
    fit,
    answer,
    _honours=(*_OF_CHAINS, "features.pairs"),
    _defaults=_defaults_for,
    _digest=lambda job: hashed([*map(digest, job._once(_chain_jobs)), _documents(job.corpus).tolist()]),
    inspect=_inspect,
)
SKIP_CHAIN = replace(FACTORIAL, form=DOCUMENTS)
