"""An encoder's published files. Only JSON and safetensors are fetched, so no code or pickle is ever run."""

import hashlib
import importlib
import json
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors import SafetensorError, safe_open

from jcrf._errors import InputError
from jcrf.encoders._transformer import ACTIVATIONS, Encoder

_ARCHITECTURES = ("bert", "roberta", "xlm-roberta", "distilbert")
_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_LAYER = {  # our name: BERT's, DistilBERT's
    "query": ("attention.self.query", "attention.q_lin"),
    "key": ("attention.self.key", "attention.k_lin"),
    "value": ("attention.self.value", "attention.v_lin"),
    "attended": ("attention.output.dense", "attention.out_lin"),
    "attention_norm": ("attention.output.LayerNorm", "sa_layer_norm"),
    "hidden": ("intermediate.dense", "ffn.lin1"),
    "output": ("output.dense", "ffn.lin2"),
    "output_norm": ("output.LayerNorm", "output_layer_norm"),
}
_DISTILBERT_KEYS = {
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}
_NORMALIZER_KEYS = {  # in tokenizer_config.json: in tokenizer.json
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
_GENERIC_TOKENIZERS = ("PreTrainedTokenizerFast", "TokenizersBackend")
"""The classes of `transformers` that take tokenizer.json as it is."""


def load(name: str | Path, revision: str | None = None) -> tuple[Encoder, Any]:
    """The encoder in this folder, or of this name on the Hugging Face hub; and its weights, as a pytree of float32."""
    return load_with_reading(str(name), revision, 2)


def load_with_reading(name: str, revision: str | None, reading: int) -> tuple[Encoder, Any]:
    """As `load`, for an encoder that reads words as `features.encoder_reading` says."""
    config_path = _fetch_needed(name, revision, _FILES[0])
    config = _config(name, config_path)
    revision = None if Path(name).is_dir() else config_path.parent.name
    paths = [config_path, *(_fetch_needed(name, revision, file) for file in _FILES[1:])]
    tokenizer = paths[1].read_text("utf-8", "replace")
    digests = list(map(_digest, paths))
    if reading > 1:
        configured = _configured(name, tokenizer, _fetch(name, revision, "tokenizer_config.json"))
        if configured != tokenizer:
            tokenizer = configured
            digests.append(hashlib.sha256(tokenizer.encode()).digest())
    try:
        params = _params(config, paths[2])
        window, width = params["embeddings"]["positions"].shape
        encoder = Encoder(
            name,
            revision,
            hashlib.sha256(b"".join(digests)).hexdigest(),
            width,
            window,
            config["num_attention_heads"],
            config["hidden_act"],
            config["layer_norm_eps"],
            config.get("hidden_dropout_prob", 0.1),
            config.get("attention_probs_dropout_prob", 0.1),
            len(params["embeddings"]["pieces"]),
            tokenizer,
            reading,
        )
    except KeyError as error:
        raise InputError(f"{name}: lacks {error}, which a {config['model_type']} encoder has") from None
    except (OSError, SafetensorError, TypeError, ValueError) as error:
        raise InputError(f"{name}: its model.safetensors is cut off or damaged: {error}") from None
    if width % encoder._heads:
        raise InputError(f"{name}: its width {width} and its {encoder._heads} heads do not fit together")
    return encoder, jax.device_put(params)


def needed(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        advice = "install the extra jcrf[encoders]: in a clone, pip install '.[encoders]'"
        raise InputError(f"an encoder needs {module}; {advice}") from None


def _fetch_needed(name: str, revision: str | None, file: str) -> Path:
    path = _fetch(name, revision, file)
    if path is None:
        raise InputError(f"{name}: has no {file}; an encoder needs {', '.join(_FILES)}, as `transformers` saves them")
    return path


def _fetch(name: str, revision: str | None, file: str) -> Path | None:
    """None where the encoder has no such file."""
    if Path(name).is_dir():
        path = Path(name, file)
        return path if path.is_file() else None
    if name.startswith((".", "~")) or Path(name).anchor or len(Path(name).parts) > 2:  # no name on the hub is so
        raise InputError(f"{name}: is no folder")
    hub = needed("huggingface_hub")
    try:
        if revision and hub.try_to_load_from_cache(name, file, revision=revision) is hub._CACHED_NO_EXIST:
            return None  # the hub has said so before, and may be out of reach now
        return Path(hub.hf_hub_download(name, file, revision=revision))
    except hub.errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # its errors, and those of its HTTP library, share no base
        # Some refusals come wrapped in an error that only says that the file is not in the cache either.
        refusal = error.__cause__ if isinstance(error.__cause__, hub.errors.HfHubHTTPError) else error
        reason = " ".join(str(refusal).split())
        raise InputError(f"{name}: is no folder, and cannot be fetched from the Hugging Face hub: {reason}") from None


def _configured(name: str, tokenizer: str, path: Path | None) -> str:
    """The JSON of a tokeniser, after what its tokenizer_config.json overrides in `transformers`."""
    if path is None:
        return tokenizer
    try:
        settings = dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{name}: its tokenizer_config.json cannot be read: {error}") from None
    try:
        described = dict(json.loads(tokenizer))
        normalizer = dict(described.get("normalizer") or {})
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: its tokenizer.json cannot be read: {error}") from None
    if normalizer.get("type") != "BertNormalizer" or settings.get("tokenizer_class") in _GENERIC_TOKENIZERS:
        return tokenizer
    overridden = normalizer | {
        ours: settings[theirs] for theirs, ours in _NORMALIZER_KEYS.items() if theirs in settings
    }
    return tokenizer if overridden == normalizer else json.dumps(described | {"normalizer": overridden})


def _config(name: str, path: Path) -> dict[str, Any]:
    """By BERT's names. What the transformer would get wrong is refused, before the weights are fetched."""
    try:
        given = {_DISTILBERT_KEYS.get(key, key): value for key, value in json.loads(path.read_bytes()).items()}
    except (AttributeError, OSError, ValueError) as error:
        raise InputError(f"{name}: its config.json cannot be read: {error}") from None
    config = {"hidden_act": "gelu", "layer_norm_eps": 1e-12, "position_embedding_type": "absolute"} | given
    known = {"model_type": _ARCHITECTURES, "hidden_act": (*ACTIVATIONS,), "position_embedding_type": ("absolute",)}
    for key, choices in known.items():
        if config.get(key) not in choices:
            raise InputError(f"{name}: has the {key} {config.get(key)!r}, and jcrf runs only {', '.join(choices)}")
    if config.get("is_decoder") or config.get("auto_map"):
        raise InputError(f"{name}: is a decoder or has code of its own, and jcrf runs only the standard encoders")
    return config


def _params(config: dict[str, Any], path: Path) -> Any:
    is_distilled = config["model_type"] == "distilbert"
    with safe_open(path, "numpy") as file:
        names = {_plain(name): name for name in file.keys()}  # noqa: SIM118 - it is no dict

        def array(name: str) -> np.ndarray:
            return file.get_tensor(names[name]).astype(np.float32, copy=False)

        def pair(name: str) -> dict[str, np.ndarray]:
            return {"weight": array(f"{name}.weight").T, "bias": array(f"{name}.bias")}

        # RoBERTa counts positions from after its padding piece. All pieces have the first token type.
        skipped = config.get("pad_token_id", 1) + 1 if "roberta" in config["model_type"] else 0
        token_type = 0 if is_distilled else array("embeddings.token_type_embeddings.weight")[0]
        embeddings = {
            "pieces": array("embeddings.word_embeddings.weight"),
            "positions": array("embeddings.position_embeddings.weight")[skipped:] + token_type,
            "norm": pair("embeddings.LayerNorm"),
        }
        layers = [
            {ours: pair(f"layer.{i}.{theirs[is_distilled]}") for ours, theirs in _LAYER.items()}
            for i in range(config["num_hidden_layers"])
        ]
    return {"embeddings": embeddings, "layers": layers}


def _plain(name: str) -> str:
    """A weight's name, whatever task the model was saved for, and however long ago."""
    name = re.sub(r"^((distil)?bert\.|roberta\.)?(encoder\.|transformer\.)?", "", name)
    return name.replace(".gamma", ".weight").replace(".beta", ".bias")


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
