"""Tiny encoders with seeded weights, in the published form of each architecture, and sentences to try them on."""

import json
import string
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save_file

ARCHITECTURES = ("bert", "roberta", "xlm-roberta", "distilbert")
SMALLEST = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [["Ada", "met", "Bo", "in", "Lima", "."], ["naïve", "e-mail"], ["Hi"]]
REFERENCES = Path(__file__).with_name("references.npz")
"""What `transformers` gives, as `experiments/encoder_references.py` found."""
WIDTH, INNER, WINDOW = 16, 24, 32
_LETTERS = string.ascii_letters + ".-"


class Size(NamedTuple):
    width: int
    inner: int
    window: int
    layers: int
    heads: int


TINY = Size(WIDTH, INNER, WINDOW, layers=2, heads=2)


def write(folder, architecture="bert", seed=0, size=TINY, **changes):
    width, inner, window, layers, heads = size
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer, num_pieces = _tokenizer(architecture)
    positions = window + 2 * ("roberta" in architecture)
    config = {"model_type": architecture, "vocab_size": num_pieces, "max_position_embeddings": positions}
    if architecture == "distilbert":
        config |= {"dim": width, "hidden_dim": inner, "n_layers": layers, "n_heads": heads, "activation": "relu"}
    else:
        config |= {
            "hidden_size": width,
            "intermediate_size": inner,
            "num_hidden_layers": layers,
            "num_attention_heads": heads,
        }
        config |= {"type_vocab_size": 2, "layer_norm_eps": 0.01}
        config |= {"hidden_act": "gelu_new" if architecture == "xlm-roberta" else "gelu"}
    random = np.random.RandomState(seed)  # its stream never changes
    weights = {
        f"{architecture.removeprefix('xlm-')}.{name}": random.normal(len(shape) == 1 and "weight" in name, 0.4, shape)
        for name, shape in _shapes(architecture, num_pieces, positions, size).items()
    }
    save_file({name: array.astype(np.float32) for name, array in weights.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config | changes))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def _shapes(architecture, num_pieces, positions, size):
    width, inner, _, layers, _ = size
    shapes = {"embeddings.word_embeddings.weight": (num_pieces, width)}
    shapes["embeddings.position_embeddings.weight"] = positions, width
    if architecture == "distilbert":
        stack, parts = "transformer", [f"attention.{name}_lin" for name in ("q", "k", "v", "out")]
        parts += ["ffn.lin1", "ffn.lin2", "sa_layer_norm", "output_layer_norm"]
    else:
        shapes["embeddings.token_type_embeddings.weight"] = 2, width
        stack, parts = "encoder", [f"attention.{name}" for name in ("self.query", "self.key", "self.value")]
        parts += ["attention.output.dense", "intermediate.dense", "output.dense"]
        parts += ["attention.output.LayerNorm", "output.LayerNorm"]
    sizes = [(width, width)] * 4 + [(inner, width), (width, inner), (width,), (width,)]
    pairs = {
        f"{stack}.layer.{i}.{part}": shape for i in range(layers) for part, shape in zip(parts, sizes, strict=True)
    }
    for name, shape in (pairs | {"embeddings.LayerNorm": (width,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes


def _tokenizer(architecture):
    """Mostly one piece a letter."""
    special = ["<s>", "<pad>", "</s>", "<unk>"] if "roberta" in architecture else ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]
    normalizer = None
    if architecture == "roberta":
        pieces = [*special, *_LETTERS, *"ĠÃ¯", "Ġm", "in"]
        model = {"type": "BPE", "vocab": _numbered(pieces), "merges": ["Ġ m", "i n"]}
        splitter = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    elif architecture == "xlm-roberta":
        pieces = [*special, *_LETTERS, "▁", "▁m", "in"]
        model = {"type": "Unigram", "unk_id": 3, "vocab": [[piece, -1.0] for piece in pieces]}
        marks = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
        splitter = {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, marks]}
    else:
        pieces = [*special, *_LETTERS, *(f"##{letter}" for letter in _LETTERS), "in"]
        model = {"type": "WordPiece", "vocab": _numbered(pieces), "unk_token": "[UNK]"}
        model |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 1000}
        normalizer = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True, "lowercase": False}
        normalizer["strip_accents"] = None
        splitter = {"type": "BertPreTokenizer"}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": i, "content": piece, **flags} for i, piece in enumerate(special)],
        "normalizer": normalizer,
        "pre_tokenizer": splitter,
        "post_processor": {"type": "BertProcessing", "cls": [special[0], 0], "sep": [special[2], 2]},
        "model": model,
    }
    return tokenizer, len(pieces)


def _numbered(pieces):
    return {piece: i for i, piece in enumerate(pieces)}
