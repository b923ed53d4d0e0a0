"""The transformer, in two variants: BERT's (Devlin et al. 2019) and ModernBERT's (Warner et al. 2024).

BERT adds learnt positions to the embeddings, and normalises after each residual sum. RoBERTa, XLM-R, CamemBERT,
DistilBERT and ELECTRA do the same. ModernBERT rotates queries and keys by their positions, normalises before each
block, gates its feed-forward block, and lets most layers attend only to nearby pieces.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from jcrf._errors import InputError
from jcrf._migrations import encoder_fields

Params = dict[str, Any]
"""Nested dicts of arrays, and under `layers` a list. Which keys it has depends on the architecture."""
Layers = Sequence[int] | Literal["all"]
Pooling = Literal["first", "mean"]
States = Float[Array, "pieces width"]
Heads = Float[Array, "rows heads length size"]
Seeds = UInt32[Array, "3 2"] | None
"""A seed for each dropout in one layer. None turns dropout off."""

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": lambda x: x * (1 + jax.lax.erf(x * 0.5**0.5)) / 2,
    "gelu_new": jax.nn.gelu,
    "gelu_pytorch_tanh": jax.nn.gelu,
    "relu": jax.nn.relu,
}
QUERIES_AT_ONCE = 512
"""Longer rows attend a block of queries at a time, so that memory grows with the length and not its square."""


@jax.tree_util.register_static
@dataclass(frozen=True)
class Encoder:
    """All of an encoder but its weights, from `load`. It is static under `jit`.

    A fine-tuned model's file holds these fields by name.
    """

    name: str
    revision: str | None
    """The commit on the hub. A folder has none."""
    checksum: str
    """SHA-256, of the published config, tokeniser and weights."""
    width: int
    window: int
    """The most pieces that it reads at once."""
    heads: int = field(repr=False)
    activation: str = field(repr=False)
    epsilon: float = field(repr=False)
    """Added to the variance in layer normalisation."""
    dropout: float = field(repr=False)
    attention_dropout: float = field(repr=False)
    num_pieces: int = field(repr=False)
    tokenizer: str = field(repr=False)
    """As JSON."""
    reading: int = field(default=1, repr=False)
    """As `features.encoder_reading`."""
    variant: Literal["bert", "modernbert"] = field(default="bert", repr=False)
    # The rest are ModernBERT's.
    embedding_dropout: float = field(default=0.0, repr=False)
    global_every: int = field(default=1, repr=False)
    """Layers 0, n, 2n, ... attend to the whole window, and the others are local."""
    local_radius: int = field(default=0, repr=False)
    """How many pieces a local layer sees on either side."""
    global_base: float = field(default=0.0, repr=False)
    """The base of the rotary positions' wavelengths."""
    local_base: float = field(default=0.0, repr=False)

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(encoder_fields(state))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Pieces:
    """Sentences as an encoder reads them, from `tokenize`.

    It is a pytree. Each array has the sentences first, so `jax.tree.map` can slice or shard it.
    """

    ids: np.ndarray | Array
    """[sentences, windows, pieces]."""
    positions: np.ndarray | Array
    """Like `ids`: the place in the window. It is 0 in the padding."""
    words: np.ndarray | Array
    """Like `ids`: the word whose vector the piece goes into, or -1."""
    mask: np.ndarray | Array
    """[sentences, words], true at real words."""


def apply(
    encoder: Encoder,
    params: Params,
    pieces: Pieces,
    *,
    layers: Layers = (-1,),
    pooling: Pooling = "first",
    key: Array | None = None,
) -> Float[Array, "sentences words width"]:
    """Run the encoder, and pool its pieces' states into a vector for each word.

    Args:
        encoder: From `load`.
        params: Its weights.
        pieces: From `tokenize`.
        layers: Those whose mean is taken, or `"all"`. 0 is the embeddings, and -1 the last.
        pooling: A word's first piece, or the mean of its pieces. A word that spans windows has a first piece in each.
        key: Turns dropout on.

    Returns:
        The vectors, in the precision of `params`. They are 0 in the padding.
    """
    num_states = len(params["layers"]) + 1
    chosen = _chosen(layers, num_states)
    if pooling not in ("first", "mean"):
        raise InputError(f"pooling must be 'first' or 'mean', not {pooling!r}")
    seeds = [None] * num_states if key is None else jax.random.bits(key, (num_states, 3, 2), jnp.uint32)
    states = [_embed(encoder, params["embeddings"], pieces, seeds[0])]
    for i, layer in enumerate(params["layers"][: max(chosen)]):
        if encoder.variant == "bert":
            state = _bert_layer(encoder, layer, states[-1], pieces.positions, seeds[i + 1])
        else:
            is_local = i % encoder.global_every > 0
            state = _modernbert_layer(encoder, layer, states[-1], pieces.positions, seeds[i + 1], is_local)
        states.append(state)
    vectors: Array = _pool([states[i] for i in chosen], pieces, pooling)
    return vectors


def _chosen(layers: Layers, count: int) -> list[int]:
    if isinstance(layers, str) and layers == "all":
        return list(range(count))
    if not isinstance(layers, Sequence) or not layers or any(i not in range(-count, count) for i in layers):
        raise InputError(f"layers must be 'all', or a list of numbers from {-count} to {count - 1}, not {layers!r}")
    return [int(i) % count for i in layers]


# The parts are compiled apart, so that outside `jit` a new shape costs the compilation of one layer.
@jax.jit
def _embed(encoder: Encoder, params: Params, pieces: Pieces, seeds: Seeds) -> States:
    x = params["pieces"][pieces.ids.ravel()]
    if "positions" in params:
        x += params["positions"][pieces.positions.ravel()]
    x = _normalise(encoder, params["norm"], x)
    rate = encoder.dropout if encoder.variant == "bert" else encoder.embedding_dropout
    x = _dropout(x, rate, seeds, 0)
    if "projection" in params:  # ELECTRA's embeddings may be narrower than its layers
        x = _linear(params["projection"], x)
    return x


_KEEP_PRODUCTS = jax.checkpoint_policies.dots_saveable
"""For the backward pass. The rest is quicker to compute again than to keep."""


@jax.jit
@partial(jax.checkpoint, policy=_KEEP_PRODUCTS)
def _bert_layer(encoder: Encoder, params: Params, x: States, positions: Array, seeds: Seeds) -> States:
    x = x.astype(params["query"]["weight"].dtype)
    attended = _self_attention(encoder, params, x, positions, seeds)
    x = _normalise(encoder, params["attention_norm"], x + _dropout(attended, encoder.dropout, seeds, 1))
    hidden = ACTIVATIONS[encoder.activation](_linear(params["hidden"], x))
    output = _linear(params["output"], hidden)
    return _normalise(encoder, params["output_norm"], x + _dropout(output, encoder.dropout, seeds, 2))


@partial(jax.jit, static_argnums=5)
@partial(jax.checkpoint, policy=_KEEP_PRODUCTS, static_argnums=5)
def _modernbert_layer(
    encoder: Encoder, params: Params, x: States, positions: Array, seeds: Seeds, is_local: bool
) -> States:
    """The residual sum grows into the thousands, so it keeps the embeddings' precision where the layers have less."""
    dtype = params["query"]["weight"].dtype
    # The first layer has no norm of its own, as the embeddings have just been through one.
    normalised = _normalise(encoder, params["attention_norm"], x) if "attention_norm" in params else x
    base = encoder.local_base if is_local else encoder.global_base
    radius = encoder.local_radius if is_local else None
    attended = _self_attention(encoder, params, normalised.astype(dtype), positions, seeds, base, radius)
    x += _dropout(attended, encoder.attention_dropout, seeds, 1)

    normalised = _normalise(encoder, params["hidden_norm"], x).astype(dtype)
    hidden = ACTIVATIONS[encoder.activation](_linear(params["hidden"], normalised))
    hidden *= _linear(params["gate"], normalised)
    x += _linear(params["output"], _dropout(hidden, encoder.dropout, seeds, 2))
    return _normalise(encoder, params["output_norm"], x) if "output_norm" in params else x  # only the last has one


def _self_attention(
    encoder: Encoder,
    params: Params,
    x: States,
    positions: Array,
    seeds: Seeds,
    rotary_base: float | None = None,
    radius: int | None = None,
) -> States:
    """Within each window. Several may share a row: each begins at a position 0."""
    positions = jax.lax.collapse(positions, 0, -1)
    size = encoder.width // encoder.heads

    def heads(name: str) -> Heads:
        return _linear(params[name], x).reshape(*positions.shape, encoder.heads, size).swapaxes(1, 2)

    queries = heads("query") * size**-0.5
    keys = heads("key")
    if rotary_base is not None:
        queries = _rotate(queries, positions, rotary_base)
        keys = _rotate(keys, positions, rotary_base)
    windows = jnp.cumsum(positions == 0, -1)
    places = jnp.arange(positions.shape[1])
    attend = _attend if len(places) <= QUERIES_AT_ONCE else _attend_in_blocks
    attended = attend(
        _Placed(queries, windows, places),
        _Placed(keys, windows, places),
        heads("value"),
        radius,
        encoder.attention_dropout,
        seeds,
    )
    return _linear(params["attended"], attended.swapaxes(1, 2).reshape(x.shape))


class _Placed(NamedTuple):
    """Queries or keys, with where they lie in their rows."""

    vectors: Heads
    windows: Int[Array, "rows length"]
    places: Int[Array, " length"]

    def cut(self, begin: Array, length: int) -> "_Placed":
        return _Placed(
            jax.lax.dynamic_slice_in_dim(self.vectors, begin, length, axis=2),
            jax.lax.dynamic_slice_in_dim(self.windows, begin, length, axis=1),
            jax.lax.dynamic_slice_in_dim(self.places, begin, length),
        )


def _attend(queries: _Placed, keys: _Placed, values: Heads, radius: int | None, dropout: float, seeds: Seeds) -> Heads:
    """softmax(q k) v, over the keys of the same window that are within the radius."""
    is_visible = queries.windows[:, None, :, None] == keys.windows[:, None, None, :]
    if radius is not None:
        is_visible &= abs(queries.places[:, None] - keys.places) <= radius
    scores = jnp.where(is_visible, queries.vectors @ keys.vectors.mT, -jnp.inf)
    weights = jax.nn.softmax(_at_least_float32(scores)).astype(values.dtype)
    return _dropout(weights, dropout, seeds, 0) @ values


def _attend_in_blocks(
    queries: _Placed, keys: _Placed, values: Heads, radius: int | None, dropout: float, seeds: Seeds
) -> Heads:
    """As `_attend`. A local layer reads only the keys near each block, so its time is linear in the length too."""
    length = len(queries.places)
    num_keys = length if radius is None else min(length, QUERIES_AT_ONCE + 2 * radius)

    @jax.checkpoint
    def block(attended: Heads, begin: Array) -> tuple[Heads, None]:
        first_key = jnp.clip(begin - (radius or 0), 0, length - num_keys)
        found = _attend(
            queries.cut(begin, QUERIES_AT_ONCE),
            keys.cut(first_key, num_keys),
            jax.lax.dynamic_slice_in_dim(values, first_key, num_keys, axis=2),
            radius,
            dropout,
            None if seeds is None else seeds + begin.astype(jnp.uint32),
        )
        return jax.lax.dynamic_update_slice_in_dim(attended, found, begin, axis=2), None

    begins = np.arange(0, length, QUERIES_AT_ONCE).clip(max=length - QUERIES_AT_ONCE)  # the last two may overlap
    return jax.lax.scan(block, jnp.zeros_like(values), begins)[0]


def _rotate(x: Heads, positions: Int[Array, "rows length"], base: float) -> Heads:
    """Rotary positions (Su et al. 2021): dimensions i and i + size / 2 turn by position / base^(2 i / size)."""
    size = x.shape[-1]
    frequencies = (base ** -(np.arange(0, size, 2) / size)).astype(jnp.promote_types(x.dtype, jnp.float32))
    angles = positions[:, None, :, None] * frequencies
    cos = jnp.cos(angles)
    sin = jnp.sin(angles)
    first, second = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1).astype(x.dtype)


@partial(jax.jit, static_argnames="pooling")
def _pool(states: list[States], pieces: Pieces, pooling: Pooling) -> Float[Array, "sentences words width"]:
    words = jax.lax.collapse(jnp.asarray(pieces.words), 1)
    mean = reduce(jnp.add, states) / len(states)
    mean = mean.reshape(*words.shape, mean.shape[-1])
    if pooling == "first":
        words = jnp.where(words != jnp.roll(words, 1, -1), words, -1)
    sum_by_word = jax.vmap(partial(jax.ops.segment_sum, num_segments=pieces.mask.shape[-1]))  # it leaves out the -1s
    counts = sum_by_word(jnp.ones_like(words), words)
    return sum_by_word(mean, words) / counts.clip(1)[..., None]


def _linear(params: Params, x: Array) -> Array:
    return _with_bias(params, x @ params["weight"])


def _normalise(encoder: Encoder, params: Params, x: Array) -> Array:
    wide = _at_least_float32(x)
    centred = wide - wide.mean(-1, keepdims=True)
    standard = centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + encoder.epsilon)
    return _with_bias(params, standard.astype(x.dtype) * params["weight"])


def _with_bias(params: Params, x: Array) -> Array:
    return x + params["bias"] if "bias" in params else x


def _dropout(x: Array, rate: float, seeds: Seeds, which: int) -> Array:
    """The bits are a hash of each index, with MurmurHash3's constants. On a CPU `jax.random` is 40% of a step."""
    if seeds is None or not rate:
        return x
    bits = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape) + seeds[which, 0]
    bits = (bits ^ bits >> 16) * jnp.uint32(0x85EBCA6B) ^ seeds[which, 1]
    bits = (bits ^ bits >> 13) * jnp.uint32(0xC2B2AE35)
    return jnp.where(bits >= jnp.uint32(rate * 2**32), x / (1 - rate), 0)


def _at_least_float32(x: Array) -> Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))
