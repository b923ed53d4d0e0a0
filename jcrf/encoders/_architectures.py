"""From each architecture's published config and weights to the fields of an `Encoder` and our `Params`."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from jcrf._errors import InputError
from jcrf.encoders._source import Json
from jcrf.encoders._transformer import ACTIVATIONS, Params

Weights = Callable[[str], np.ndarray]
"""A published array by its name, without the model's prefix. It raises KeyError for one that is missing."""


class Architecture(NamedTuple):
    fields: Callable[[Json], Json]
    """Those of an `Encoder` that the config gives. It raises InputError for what the transformer would get wrong."""
    params: Callable[[Json, Weights], Params]


def check_choice(key: str, value: object, choices: Collection[str]) -> None:
    if value not in list(choices):
        raise InputError(f"has the {key} {value!r}, and jcrf runs only {', '.join(choices)}")


def _weight_and_bias(weights: Weights, name: str, has_bias: bool = True) -> Params:
    """Of a norm, or of a linear map, whose matrix becomes [inputs, outputs]."""
    params = {"weight": weights(f"{name}.weight").T}
    if has_bias:
        params["bias"] = weights(f"{name}.bias")
    return params


# BERT, and those that differ from it only in names and embeddings.

_BERT_LAYER = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attended": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "hidden": "intermediate.dense",
    "output": "output.dense",
    "output_norm": "output.LayerNorm",
}
_DISTILBERT_LAYER = {
    "query": "attention.q_lin",
    "key": "attention.k_lin",
    "value": "attention.v_lin",
    "attended": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "hidden": "ffn.lin1",
    "output": "ffn.lin2",
    "output_norm": "output_layer_norm",
}
_DISTILBERT_KEYS = {
    "n_heads": "num_attention_heads",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}


def _bert_fields(config: Json) -> Json:
    activation = config.get("hidden_act", "gelu")
    check_choice("hidden_act", activation, ACTIVATIONS)
    check_choice("position_embedding_type", config.get("position_embedding_type", "absolute"), ["absolute"])
    return {
        "heads": config["num_attention_heads"],
        "activation": activation,
        "epsilon": config.get("layer_norm_eps", 1e-12),
        "dropout": config.get("hidden_dropout_prob", 0.1),
        "attention_dropout": config.get("attention_probs_dropout_prob", 0.1),
    }


def _distilbert_fields(config: Json) -> Json:
    return _bert_fields({_DISTILBERT_KEYS.get(key, key): value for key, value in config.items()})


def _distilbert_params(config: Json, weights: Weights) -> Params:
    return _embeddings_and_layers(weights, _DISTILBERT_LAYER, config["n_layers"])


def _bert_params(config: Json, weights: Weights) -> Params:
    params = _embeddings_and_layers(weights, _BERT_LAYER, config["num_hidden_layers"])
    embeddings = params["embeddings"]
    token_type = weights("embeddings.token_type_embeddings.weight")[0]  # all pieces have the first
    embeddings["positions"] = embeddings["positions"] + token_type
    return params


def _roberta_params(config: Json, weights: Weights) -> Params:
    """Positions count from after the id of the padding piece."""
    params = _bert_params(config, weights)
    embeddings = params["embeddings"]
    embeddings["positions"] = embeddings["positions"][config.get("pad_token_id", 1) + 1 :]
    return params


def _electra_params(config: Json, weights: Weights) -> Params:
    params = _bert_params(config, weights)
    embeddings = params["embeddings"]
    if embeddings["pieces"].shape[1] != config["hidden_size"]:
        embeddings["projection"] = _weight_and_bias(weights, "embeddings_project")
    return params


def _embeddings_and_layers(weights: Weights, names: dict[str, str], num_layers: int) -> Params:
    embeddings = {
        "pieces": weights("embeddings.word_embeddings.weight"),
        "positions": weights("embeddings.position_embeddings.weight"),
        "norm": _weight_and_bias(weights, "embeddings.LayerNorm"),
    }
    layers = [
        {ours: _weight_and_bias(weights, f"layer.{i}.{theirs}") for ours, theirs in names.items()}
        for i in range(num_layers)
    ]
    return {"embeddings": embeddings, "layers": layers}


# ModernBERT. Version 5 of `transformers` saves `layer_types` and `rope_parameters` in place of the earlier keys.


def _modernbert_fields(config: Json) -> Json:
    activation = config.get("hidden_activation", "gelu")
    check_choice("hidden_activation", activation, ACTIVATIONS)
    return {
        "variant": "modernbert",
        "window": config.get("max_position_embeddings", 8192),
        "heads": config["num_attention_heads"],
        "activation": activation,
        "epsilon": config.get("norm_eps", 1e-5),
        "dropout": config.get("mlp_dropout", 0.0),
        "attention_dropout": config.get("attention_dropout", 0.0),
        "embedding_dropout": config.get("embedding_dropout", 0.0),
        "global_every": _global_every(config),
        "local_radius": config.get("local_attention", 128) // 2,
        "global_base": _rotary_base(config, "full_attention", config.get("global_rope_theta", 160_000.0)),
        "local_base": _rotary_base(config, "sliding_attention", config.get("local_rope_theta", 10_000.0)),
    }


def _global_every(config: Json) -> int:
    if not config.get("layer_types"):
        return int(config.get("global_attn_every_n_layers", 3))
    is_global = [each == "full_attention" for each in config["layer_types"]]
    for every in range(1, len(is_global) + 1):
        if is_global == [i % every == 0 for i in range(len(is_global))]:
            return every
    raise InputError("has irregular layer_types, and jcrf runs only those in which every n-th layer is global")


def _rotary_base(config: Json, layer_type: str, default: float) -> float:
    by_type = config.get("rope_parameters") or {}
    rope = (by_type.get(layer_type) or {}) | (config.get("rope_scaling") or {})
    check_choice("rope_type", rope.get("rope_type", rope.get("type", "default")), ["default"])
    return float(rope.get("rope_theta", default))


def _modernbert_params(config: Json, weights: Weights) -> Params:
    def norm(name: str) -> Params:
        return _weight_and_bias(weights, name, config.get("norm_bias", False))

    def linear_maps(name: str, bias_key: str, *parts: str) -> Params:
        """One published matrix may hold several side by side."""
        whole = _weight_and_bias(weights, name, config.get(bias_key, False))
        split = {key: np.split(array, len(parts), axis=-1) for key, array in whole.items()}
        return {part: {key: arrays[i] for key, arrays in split.items()} for i, part in enumerate(parts)}

    layers = []
    for i in range(config["num_hidden_layers"]):
        layer = {"attention_norm": norm(f"layers.{i}.attn_norm")} if i else {}
        layer |= linear_maps(f"layers.{i}.attn.Wqkv", "attention_bias", "query", "key", "value")
        layer |= linear_maps(f"layers.{i}.attn.Wo", "attention_bias", "attended")
        layer["hidden_norm"] = norm(f"layers.{i}.mlp_norm")
        layer |= linear_maps(f"layers.{i}.mlp.Wi", "mlp_bias", "hidden", "gate")
        layer |= linear_maps(f"layers.{i}.mlp.Wo", "mlp_bias", "output")
        layers.append(layer)
    layers[-1]["output_norm"] = norm("final_norm")
    embeddings = {"pieces": weights("embeddings.tok_embeddings.weight"), "norm": norm("embeddings.norm")}
    return {"embeddings": embeddings, "layers": layers}


ARCHITECTURES = {
    "bert": Architecture(_bert_fields, _bert_params),
    "roberta": Architecture(_bert_fields, _roberta_params),
    "xlm-roberta": Architecture(_bert_fields, _roberta_params),
    "camembert": Architecture(_bert_fields, _roberta_params),
    "distilbert": Architecture(_distilbert_fields, _distilbert_params),
    "electra": Architecture(_bert_fields, _electra_params),
    "modernbert": Architecture(_modernbert_fields, _modernbert_params),
}
"""By the `model_type` of config.json."""
