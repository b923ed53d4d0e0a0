"""A log-linear model for numbers in the data's own units, for programs that read its weights without its vocabulary."""

from dataclasses import replace

import numpy as np

from jcrf.fitted._model import Model


def in_given_units(model: Model) -> Model:
    """The same model, with its standardisation folded into the weights and the bias.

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
