"""Loading a published encoder. Only JSON, text and safetensors are fetched, so no code or pickle is ever run."""

import hashlib
import re
from contextlib import ExitStack
from pathlib import Path

import jax
import numpy as np
from safetensors import SafetensorError, safe_open

from jcrf._errors import InputError
from jcrf.encoders._architectures import ARCHITECTURES, check_choice
from jcrf.encoders._source import Json, Source
from jcrf.encoders._tokenizer import read_tokenizer
from jcrf.encoders._transformer import Encoder, Params

_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"


def load(name: str | Path, revision: str | None = None) -> tuple[Encoder, Params]:
    """Load a pretrained encoder.

    Args:
        name: A folder, or a name on the Hugging Face hub.
        revision: A branch, tag or commit on the hub. By default, the main branch.

    Returns:
        The encoder's static description, and its weights as a pytree of float32.
    """
    return load_with_reading(str(name), revision, reading=2)


def load_with_reading(name: str, revision: str | None, reading: int) -> tuple[Encoder, Params]:
    """As `load`, for an encoder that reads words as `features.encoder_reading` says."""
    source = Source(name, revision).pinned()
    config_path = source.fetch_needed("config.json")
    config = source.read_json(config_path)
    fields = _fields(name, config)  # it may refuse, so it comes before the weights are fetched
    tokenizer = read_tokenizer(source, config, reading)
    shards = _fetch_weights(source)
    params = _read_params(name, config, shards)

    digests = [_digest(path) for path in (config_path, tokenizer.path, *shards)]
    if not tokenizer.is_as_published:
        digests.append(hashlib.sha256(tokenizer.json.encode()).digest())
    embeddings = params["embeddings"]
    if "positions" in embeddings:
        fields["window"] = len(embeddings["positions"])
    encoder = Encoder(
        name=name,
        revision=source.revision,
        checksum=hashlib.sha256(b"".join(digests)).hexdigest(),
        width=embeddings["projection" if "projection" in embeddings else "norm"]["weight"].shape[-1],
        num_pieces=len(embeddings["pieces"]),
        tokenizer=tokenizer.json,
        reading=reading,
        **fields,
    )
    if encoder.width % encoder.heads:
        raise InputError(f"{name}: its width {encoder.width} and its {encoder.heads} heads do not fit together")
    return encoder, jax.device_put(params)


def _fields(name: str, config: Json) -> Json:
    try:
        check_choice("model_type", config.get("model_type"), ARCHITECTURES)
        if config.get("is_decoder") or config.get("auto_map"):
            raise InputError("is a decoder or has code of its own, and jcrf runs only the standard encoders")
        return ARCHITECTURES[config["model_type"]].fields(config)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except KeyError as error:
        raise InputError(f"{name}: its config.json lacks {error}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{name}: its config.json has a value of the wrong type: {error}") from None


def _fetch_weights(source: Source) -> list[Path]:
    """The one file, or the shards that an index names."""
    whole = source.fetch(_WEIGHTS)
    if whole is not None:
        return [whole]
    index = source.fetch(_INDEX)
    if index is None:
        raise source.lacks(f"{_WEIGHTS}, whole or in shards, and jcrf reads no pickle such as pytorch_model.bin")
    shard_of = source.read_json(index).get("weight_map")
    if not isinstance(shard_of, dict) or not shard_of:
        raise InputError(f"{source.name}: its {_INDEX} has no weight_map")
    files = sorted(set(map(str, shard_of.values())))
    for file in files:
        if not re.fullmatch(r"[\w.-]+\.safetensors", file):
            raise InputError(f"{source.name}: its {_INDEX} names {file!r}, which is no safetensors file beside it")
    return [source.fetch_needed(file) for file in files]


def _read_params(name: str, config: Json, shards: list[Path]) -> Params:
    with ExitStack() as stack:
        places: dict[str, tuple[safe_open, str]] = {}
        for path in shards:
            try:
                file = stack.enter_context(safe_open(path, "numpy"))
            except (OSError, SafetensorError) as error:
                raise InputError(f"{name}: its {path.name} is cut off or damaged: {error}") from None
            published_names = file.keys()
            places |= {_without_prefix(published): (file, published) for published in published_names}

        def weights(key: str) -> np.ndarray:
            file, published = places[key]
            return np.asarray(file.get_tensor(published), np.float32)

        try:
            return ARCHITECTURES[config["model_type"]].params(config, weights)
        except KeyError as error:
            raise InputError(f"{name}: lacks {error}, which a {config['model_type']} encoder has") from None
        except (IndexError, SafetensorError, TypeError, ValueError) as error:
            raise InputError(f"{name}: its weights do not fit its config.json: {error}") from None


def _without_prefix(name: str) -> str:
    """A weight's name, whatever task the model was saved for, and however long ago."""
    name = re.sub(r"^((bert|distilbert|roberta|electra|model)\.)?((encoder|transformer)\.)?", "", name)
    return name.replace(".gamma", ".weight").replace(".beta", ".bias")


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
