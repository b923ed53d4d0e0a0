"""Tiny encoders with seeded weights, in the published form of each architecture, and sentences to try them on."""

import json
import string
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save_file

ARCHITECTURES = ("bert", "roberta", "xlm-roberta", "distilbert", "camembert", "electra", "modernbert")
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
LONG = TINY._replace(window=700, layers=4)
"""For ModernBERT: more pieces than attend at once, and a second global layer."""
LONG_SENTENCE = np.random.RandomState(0).choice(["in", "Lima", "met", "Bo"], 215).tolist()
AS_SAVED_BY_VERSION_5 = {
    "layer_types": ["full_attention", "sliding_attention"] * 2,
    "rope_parameters": {
        "full_attention": {"rope_type": "default", "rope_theta": 500.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
    },
    "attention_bias": True,
    "mlp_bias": True,
    "norm_bias": True,
}
_ROBERTAS = ("roberta", "xlm-roberta", "camembert")
_PREFIXES = {"xlm-roberta": "roberta", "camembert": "roberta", "modernbert": "model"}


def write(folder, architecture="bert", seed=0, size=TINY, **changes):
    width, inner, window, layers, heads = size
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer, num_pieces = _tokenizer(architecture)
    positions = window + 2 * (architecture in _ROBERTAS)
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
    if architecture == "modernbert":
        config |= {"norm_eps": 0.01, "local_attention": 8, "global_rope_theta": 900.0, "local_rope_theta": 30.0}
        config |= {"pad_token_id": 1}
        shapes = _modernbert_shapes(num_pieces, size, has_biases=changes.get("norm_bias", False))
    else:
        shapes = _shapes(architecture, num_pieces, positions, size)
    if architecture not in ("distilbert", "modernbert"):
        config |= {"type_vocab_size": 2, "layer_norm_eps": 0.01}
        config |= {"hidden_act": "gelu_new" if architecture == "xlm-roberta" else "gelu"}
    if architecture == "electra":  # with narrower embeddings
        config["embedding_size"] = narrow = width // 2
        shapes |= {name: (*shape[:-1], narrow) for name, shape in shapes.items() if name.startswith("embeddings")}
        shapes |= {"embeddings_project.weight": (width, narrow), "embeddings_project.bias": (width,)}
    random = np.random.RandomState(seed)  # its stream never changes
    prefix = _PREFIXES.get(architecture, architecture)
    weights = {
        f"{prefix}.{name}": random.normal(len(shape) == 1 and "weight" in name, 0.4, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config | changes))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def write_with_vocabulary(folder, settings, line_end="\n"):
    """A BERT that ships vocab.txt, and no tokenizer.json."""
    path = write(folder) / "tokenizer.json"
    pieces = list(json.loads(path.read_text())["model"]["vocab"])
    pieces[pieces.index("Z")] = "\u2028"
    pieces[pieces.index("Y")] = "[MASK]"
    (folder / "vocab.txt").write_bytes("".join(piece + line_end for piece in pieces[:-1]).encode())
    path.unlink()
    if settings:
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


VOCABULARY_SETTINGS = {
    "default": {},
    "cased": {"do_lower_case": False, "tokenizer_class": "BertTokenizer"},
    "added": {"do_lower_case": True, "added_tokens_decoder": {"112": {"content": "lima", "special": False}}},
}


def _modernbert_shapes(num_pieces, size, has_biases):
    width, inner, _, layers, _ = size
    parts = {"attn_norm": (width,), "attn.Wqkv": (3 * width, width), "attn.Wo": (width, width)}
    parts |= {"mlp_norm": (width,), "mlp.Wi": (2 * inner, width), "mlp.Wo": (width, inner)}
    modules = {f"layers.{i}.{part}": shape for i in range(layers) for part, shape in parts.items()}
    modules |= {"embeddings.norm": (width,), "final_norm": (width,)}
    del modules["layers.0.attn_norm"]
    shapes = {f"{name}.weight": shape for name, shape in modules.items()}
    shapes |= {f"{name}.bias": shape[:1] for name, shape in modules.items() if has_biases}
    return shapes | {"embeddings.tok_embeddings.weight": (num_pieces, width)}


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
    special = ["<s>", "<pad>", "</s>", "<unk>"] if architecture in _ROBERTAS else ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]
    normalizer = None
    if architecture in ("roberta", "modernbert"):
        pieces = [*special, *_LETTERS, *"ĠÃ¯", "Ġm", "in"]
        model = {"type": "BPE", "vocab": _numbered(pieces), "merges": ["Ġ m", "i n"]}
        splitter = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    elif architecture in ("xlm-roberta", "camembert"):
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
