"""A tagger's probabilities, from `jcrf.chain`, in a few padded shapes so that it compiles only a few times."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jcrf import chain, schemes
from jcrf.data._corpus import Corpus
from jcrf.features._encode import Encoded
from jcrf.tagger._forward_backward import as_iob1
from jcrf.tagger._model import Model

_SCORES_AT_ONCE = 1 << 21


def to_chain(
    model: Model, emissions: np.ndarray, encoded: Encoded, sequences: np.ndarray, shape: tuple[int, int]
) -> chain.Chain:
    """The constrained chain of these sequences, padded to [sequences, time]."""
    tokens, k = encoded.tokens_of(sequences), len(model.labels)
    mask = np.arange(shape[1]) < np.pad(encoded.lengths[sequences], (0, shape[0] - len(sequences)))[:, None]

    def padded(rows: np.ndarray) -> np.ndarray:
        array = np.zeros((*shape, *rows.shape[1:]), rows.dtype)
        array[mask] = rows
        return array

    steps = None
    if encoded.steps is not None:
        steps = padded((encoded.steps[tokens] @ model.arrays.step_weights.reshape(-1, k * k)).reshape(-1, k, k))[:, 1:]
    transitions, start, end = model.moves
    return chain.Chain(padded(emissions[tokens]), transitions, start=start, end=end, mask=mask, step_transitions=steps)


def _each(
    function: Callable[[chain.Chain], Any], model: Model, encoded: Encoded, corpus: Corpus, copies: int = 1
) -> Iterator[tuple[int, Any]]:
    """Each sequence's index, and its part of the function's results, still padded. Empty ones are left out."""
    emissions, lengths = model.emissions(encoded, corpus), encoded.lengths
    widths = np.where(lengths > 1, 32 * 4 ** np.ceil(np.log2(np.maximum(lengths, 32) / 32) / 2), lengths).astype(int)
    for width in np.unique(widths[widths > 0]).tolist():
        sequences = np.flatnonzero(widths == width)
        most = max(_SCORES_AT_ONCE // (width * len(model.labels) ** 2 * copies), 1)
        size = 1 if len(sequences) <= 4 else min(most, 128)
        for begin in range(0, len(sequences), size):
            chosen = sequences[begin : begin + size]
            with jax.enable_x64(emissions.dtype == np.float64):
                results = jax.device_get(function(to_chain(model, emissions, encoded, chosen, (size, width))))
            for row, sequence in enumerate(chosen.tolist()):
                yield sequence, [result[row] for result in results]


def best_labels(model: Model, encoded: Encoded, corpus: Corpus) -> np.ndarray:
    labels = np.empty(corpus.num_tokens, int)
    for i, (path, _) in _each(chain.viterbi, model, encoded, corpus):
        labels[corpus.starts[i] :][: corpus.lengths[i]] = path[: corpus.lengths[i]]
    return labels


@jax.jit
def _marginals_and_pairs(c: chain.Chain) -> tuple[jax.Array, jax.Array]:
    return chain.marginals(c), chain.pair_marginals(c)


def marginals(model: Model, encoded: Encoded, corpus: Corpus) -> np.ndarray:
    """[tokens, labels], of the labels as the user's scheme spells them."""
    table, iob1 = np.empty((corpus.num_tokens, len(model.labels)), model.arrays.weights.dtype), model.scheme == "iob1"
    for i, parts in _each(_marginals_and_pairs if iob1 else lambda c: [chain.marginals(c)], model, encoded, corpus):
        single = parts[0]
        if not single[0].any():
            raise model.no_path(corpus, corpus.starts[i])
        if iob1:
            single = as_iob1(model, single, np.pad((parts[1] * model.iob1[1]).sum(1), ((1, 0), (0, 0))))
        table[corpus.starts[i] :][: corpus.lengths[i]] = single[: corpus.lengths[i]]
    return table


@jax.jit(static_argnums=1)
def _top_k(c: chain.Chain, k: int) -> tuple[jax.Array, jax.Array]:
    labels, _ = chain.top_k(c, k)
    return labels.swapaxes(0, 1), chain.log_prob(c, labels).T


def top_k(model: Model, encoded: Encoded, corpus: Corpus, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Label ids [k, tokens], which are -1 where there are fewer than k paths; and probabilities [k, sequences]."""
    labels, probabilities = np.empty((k, corpus.num_tokens), int), np.zeros((k, len(corpus)))
    probabilities[0] = 1  # an empty sequence has one path
    for i, (paths, log_probs) in _each(lambda c: _top_k(c, k), model, encoded, corpus, copies=k):
        if paths[0, 0] < 0:
            raise model.no_path(corpus, corpus.starts[i])
        labels[:, corpus.starts[i] :][:, : corpus.lengths[i]] = paths[:, : corpus.lengths[i]]
        probabilities[:, i] = np.where(paths[:, 0] < 0, 0, np.exp(log_probs))
    return labels, probabilities


def span_probabilities(
    model: Model, encoded: Encoded, corpus: Corpus, spans: list[list[schemes.Span]]
) -> list[list[float]]:
    """The total probability of the label sequences in which `schemes.spans` finds each span.

    The posterior is a Markov chain. It must enter the span by a step that does not join two labels, cross it by steps
    that do, and leave it by one that does not.
    """
    joined = np.array([[schemes._joined(before, label) for label in model.labels] for before in model.labels])
    types = np.array([kind if role not in ("O", "") else None for role, kind in map(schemes._parse, model.labels)])
    found: list[list[float]] = [[] for _ in spans]
    for i, (single, pairs) in _each(_marginals_and_pairs, model, encoded, corpus):
        following = pairs / np.maximum(pairs.sum(2, keepdims=True), np.finfo(pairs.dtype).tiny)
        for begin, end, kind in spans[i]:
            mass = ((pairs[begin - 1] * ~joined).sum(0) if begin else single[0]) * (types == kind)
            for t in range(begin, end - 1):
                mass = mass @ (following[t] * joined)
            if end < corpus.lengths[i]:
                mass = mass @ (following[end - 1] * ~joined)
            found[i].append(min(float(mass.sum()), 1.0))
    return found
