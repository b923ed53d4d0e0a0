"""The form that naive Bayes, the HMM, maximum entropy and the chain CRF share: `chain_crf.Params`, as a dict."""

from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from jcrf._errors import InputError
from jcrf._native import tagging
from jcrf.data import Corpus
from jcrf.features import Vocabulary
from jcrf.features._internal import Encoded, scores_of
from jcrf.fitted._chain_answers import Moves
from jcrf.fitted._model import Model
from jcrf.fitted._states import Floats


def _shapes_for(vocabulary: Vocabulary, num_states: int, num_layers: int = 1) -> dict[str, tuple[int, ...]]:
    width = num_layers * num_states
    return {
        "weights": (len(vocabulary), width),
        "bias": (width,),
        "transitions": (width, num_states),
        "start": (width,),
        "end": (width,),
        "step_weights": (len(vocabulary.transitions or ()), width, num_states),
    }


def check_params(model: Model, num_layers: int = 1) -> None:
    """Refuse log-linear parameters that the decoders could not read. It suits `Kind.check`.

    Args:
        model: One from a file.
        num_layers: How many chains' parameters lie end to end along the first axis of states.
    """
    for name, shape in _shapes_for(model.vocabulary, len(model.states), num_layers).items():
        array = model.params.get(name) if isinstance(model.params, dict) else None
        if not isinstance(array, np.ndarray) or array.shape != shape or array.dtype not in (np.float32, np.float64):
            raise InputError(f"is a damaged model: {name} must be floats of the shape {shape}")


def params_for(vocabulary: Vocabulary, num_states: int, dtype: DTypeLike, **given: Floats) -> dict[str, Floats]:
    """Log-linear parameters that are 0 but for the given arrays.

    Args:
        vocabulary: The model's attributes.
        num_states: The model's number of states.
        dtype: That of the result.
        given: Some arrays by name. One that has fewer attributes or states is padded with zeros.

    Returns:
        The fields of `chain_crf.Params`.
    """
    params = {name: np.zeros(shape, dtype) for name, shape in _shapes_for(vocabulary, num_states).items()}
    for name, array in given.items():
        params[name][tuple(map(slice, array.shape))] = array
    return params


def moves_of(model: Model) -> Moves:
    """The scores of a log-linear model that do not depend on the tokens.

    Args:
        model: One whose parameters are the fields of `chain_crf.Params`.

    Returns:
        The transition, start and end scores, with no constraints.
    """
    return model.params["transitions"], model.params["start"], model.params["end"]


def emissions_of(model: Model, corpus: Corpus, encoded: Encoded | None = None) -> Floats:
    """A log-linear model's scores for each token.

    Args:
        model: One whose parameters are the fields of `chain_crf.Params`.
        corpus: The tokens.
        encoded: Their attributes, where the caller has them already.

    Returns:
        [tokens, states], with the bias.
    """
    weights = model.params["weights"]
    scores = encoded.times(weights) if encoded else scores_of(model.vocabulary, corpus, weights)
    return with_bias(model, corpus, np.ascontiguousarray(scores))


def with_bias(model: Model, corpus: Corpus, emissions: Floats) -> Floats:
    """The scores of the tokens' attributes, with the bias added in place."""
    token = tagging.add_bias(emissions, model.params["bias"])
    if token is not None:
        raise InputError(f"{corpus.where(token)}: its values are so large that the scores overflow")
    return emissions


def pruned(model: Model) -> Model:
    """Drop the attributes whose weights are all 0, and sort the others.

    Training numbers the attributes as it meets them, and a model file in that order would spell out the text.

    Args:
        model: One whose parameters are the fields of `chain_crf.Params`.

    Returns:
        A model with the same answers.
    """
    params = dict(model.params)
    vocabulary, ids = model.vocabulary.sorted(params["weights"].any(1))
    params["weights"] = params["weights"].take(ids, axis=0)
    if vocabulary.transitions is not None:
        transitions, ids = vocabulary.transitions.sorted(params["step_weights"].any((1, 2)))
        vocabulary = replace(vocabulary, transitions=transitions)
        params["step_weights"] = params["step_weights"].take(ids, axis=0)
    return replace(model, vocabulary=vocabulary, params=params)


def in_given_units(model: Model) -> Model:
    """A log-linear model with its standardisation folded into the weights, for programs that read only those.

    w (x - mean) / scale is (w / scale) x less a constant. Those terms may be large and cancel, so the result is in
    float64. A Gaussian model, which is standardised only on request, reads squares too and is left as it is.
    """
    dense = model.vocabulary.dense
    if not dense.means or model.vocabulary.squares or model.vocabulary.binary:
        return model
    means = np.tile(dense.means, len(dense.window))
    scales = np.tile(dense.scales, len(dense.window))
    params = {name: array.astype(float) for name, array in model.params.items()}
    params["weights"][: len(scales)] /= scales[:, None]
    params["bias"] -= means @ params["weights"][: len(scales)]
    return replace(model, params=params, vocabulary=replace(model.vocabulary, dense=dense.unscaled()))
