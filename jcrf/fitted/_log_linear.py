"""The form that naive Bayes, the HMM, maximum entropy and the chain CRF share: `chain_crf.Params`, as a dict."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from jcrf._caching import cached_property, cached_while_alive
from jcrf._errors import InputError
from jcrf._native import tagging
from jcrf.data import Corpus
from jcrf.features import Vocabulary
from jcrf.features._internal import Encoded, encode_flat, scores_of
from jcrf.fitted._chain_answers import ChainAnswers, Moves, StepScores, constrained
from jcrf.fitted._model import Model
from jcrf.fitted._results import Contribution


def _shapes_for(vocabulary: Vocabulary, k: int) -> dict[str, tuple[int, ...]]:
    return {
        "weights": (len(vocabulary), k),
        "bias": (k,),
        "transitions": (k, k),
        "start": (k,),
        "end": (k,),
        "step_weights": (len(vocabulary.transitions or ()), k, k),
    }


def check_params(model: Model) -> None:
    """Those from a file, before the decoders read them."""
    for name, shape in _shapes_for(model.vocabulary, len(model.states)).items():
        array = model.params.get(name) if isinstance(model.params, dict) else None
        if not isinstance(array, np.ndarray) or array.shape != shape or array.dtype not in (np.float32, np.float64):
            raise InputError(f"is a damaged model: {name} must be floats of the shape {shape}")


def params_for(vocabulary: Vocabulary, k: int, dtype: Any, **given: np.ndarray) -> dict[str, np.ndarray]:
    """The given arrays, and zeros for the other arrays, attributes and states."""
    params = {name: np.zeros(shape, dtype) for name, shape in _shapes_for(vocabulary, k).items()}
    for name, array in given.items():
        params[name][tuple(map(slice, array.shape))] = array
    return params


def moves_of(model: Model) -> Moves:
    return model.params["transitions"], model.params["start"], model.params["end"]


@cached_while_alive
def _compiled_moves(model: Model) -> tagging.Moves:
    return tagging.Moves(*constrained(model, moves_of(model)))


def emissions_of(model: Model, corpus: Corpus, encoded: Encoded | None = None) -> np.ndarray:
    """[tokens, states]. A caller may have the corpus `encoded` already."""
    weights = model.params["weights"]
    scores = encoded.times(weights) if encoded else scores_of(model.vocabulary, corpus, weights)
    return with_bias(model, corpus, np.ascontiguousarray(scores))


def with_bias(model: Model, corpus: Corpus, emissions: np.ndarray) -> np.ndarray:
    """The scores of the tokens' attributes, with the bias added in place."""
    token = tagging.add_bias(emissions, model.params["bias"])
    if token is not None:
        raise InputError(f"{corpus.where(token)}: its values are so large that the scores overflow")
    return emissions


class LinearAnswers(ChainAnswers):
    """They can say which attributes decided a label."""

    offers = (*ChainAnswers.offers, "explain")

    def __init__(self, model: Model, corpus: Corpus, encoded: Encoded | None = None) -> None:
        self.model = model
        self.corpus = corpus
        self._given = encoded
        steps = None
        if model.vocabulary.transitions is not None:
            self._given = self._encoded
            steps = StepScores(self._given.steps, model.params["step_weights"])
        super().__init__(model, corpus, self._score_tokens(), moves_of(model), steps)

    def _score_tokens(self) -> np.ndarray:
        return emissions_of(self.model, self.corpus, self._given)

    def _compile_moves(self) -> tagging.Moves:
        return _compiled_moves(self.model)

    @cached_property
    def _encoded(self) -> Encoded:
        return self._given or encode_flat(self.model.vocabulary, self.corpus, self.model.params["weights"].dtype)

    def _contributions(self, first: int, ours: np.ndarray, theirs: np.ndarray) -> Iterable[Contribution]:
        return _contributions(self.model, self._encoded, first, ours, theirs)


def _row(matrix: Any, t: int) -> tuple[np.ndarray, np.ndarray]:
    """A token's distinct attributes, and their values."""
    entries = slice(*matrix.indptr[t : t + 2])
    ids, inverse = np.unique(matrix.indices[entries], return_inverse=True)
    return ids, np.bincount(inverse, matrix.data[entries], len(ids))


def _contributions(
    model: Model, encoded: Encoded, first: int, ours: np.ndarray, theirs: np.ndarray
) -> Iterator[Contribution]:
    """Every term of score(ours) - score(theirs) that does not cancel, for the sequence that begins at `first`."""
    params, names, differs = model.params, model.states.names, ours != theirs
    for t in np.flatnonzero(differs).tolist():
        a, b = ours[t], theirs[t]
        ids, values = _row(encoded.matrix, first + t)
        if encoded.vectors is not None:
            ids, values = np.r_[np.arange(encoded.vectors.shape[1]), ids], np.r_[encoded.vectors[first + t], values]
        scores = values * (params["weights"][ids, a].astype(float) - params["weights"][ids, b])
        for name, score in zip(model.vocabulary.names(ids), scores.tolist(), strict=True):
            yield Contribution(t, "attribute", name, score)
        if encoded.gaps is not None and encoded.gaps[first + t].any():
            summed_out = encoded.gaps[first + t] @ encoded.gap_weights(params["weights"])
            yield Contribution(t, "bias", "missing numbers", float(summed_out[a] - summed_out[b]))
        for kind, applies in (("bias", True), ("start", t == 0), ("end", t == len(ours) - 1)):
            if applies:
                weights = params[kind]
                yield Contribution(t, kind, f"{names[a]}, not {names[b]}", float(weights[a]) - float(weights[b]))
    moves = params["transitions"]
    for t in (np.flatnonzero(differs[1:] | differs[:-1]) + 1).tolist():
        (p, a), (q, b) = ours[t - 1 : t + 1], theirs[t - 1 : t + 1]
        step = f"{names[p]} -> {names[a]}, not {names[q]} -> {names[b]}"
        yield Contribution(t, "transition", step, float(moves[p, a]) - float(moves[q, b]))
        if encoded.steps is not None and model.vocabulary.transitions is not None:
            ids, values = _row(encoded.steps, first + t)
            scores = values * (params["step_weights"][ids, p, a].astype(float) - params["step_weights"][ids, q, b])
            for name, score in zip(model.vocabulary.transitions.names(ids), scores.tolist(), strict=True):
                yield Contribution(t, "transition", f"{step}, with {name}", score)


def pruned(model: Model) -> Model:
    """Without the attributes whose weights are all 0, and with the others sorted.

    Training numbers the attributes as it meets them, and a model file in that order would spell out the text.
    """
    params = dict(model.params)
    vocabulary, ids = model.vocabulary.sorted(params["weights"].any(1))
    params["weights"] = params["weights"].take(ids, axis=0)
    if vocabulary.transitions is not None:
        transitions, ids = vocabulary.transitions.sorted(params["step_weights"].any((1, 2)))
        vocabulary = replace(vocabulary, transitions=transitions)
        params["step_weights"] = params["step_weights"].take(ids, axis=0)
    return replace(model, vocabulary=vocabulary, params=params)
