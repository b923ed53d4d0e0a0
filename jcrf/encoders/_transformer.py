"""The transformer that BERT, RoBERTa, XLM-R and DistilBERT share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jcrf._errors import InputError

ACTIVATIONS: dict[str, Any] = {
    "gelu": lambda x: x * (1 + jax.lax.erf(x * 0.5**0.5)) / 2,
    "gelu_new": jax.nn.gelu,
    "gelu_pytorch_tanh": jax.nn.gelu,
    "relu": jax.nn.relu,
}


@jax.tree_util.register_static
@dataclass(frozen=True)
class Encoder:
    """All of an encoder but its weights. It is static under `jit`."""

    name: str
    revision: str | None
    """The commit on the hub. A folder has none."""
    checksum: str
    """SHA-256, of the published config, tokeniser and weights."""
    width: int
    window: int
    """The most pieces that it reads at once."""
    # A fine-tuned model's file holds the fields by name, so the private ones cannot be renamed either.
    _heads: int = field(repr=False)
    _activation: str = field(repr=False)
    _epsilon: float = field(repr=False)
    _dropout: float = field(repr=False)
    _attention_dropout: float = field(repr=False)
    _num_pieces: int = field(repr=False)
    _tokenizer: str = field(repr=False)
    """As JSON."""
    _reading: int = field(default=1, repr=False)
    """As `features.encoder_reading`. A model file that does not say has the first."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Pieces:
    """Sentences as an encoder reads them, from `tokenize`.

    It is a pytree. Each array has the sentences first, so `jax.tree.map` can slice or shard it.
    """

    _ids: Any
    """[sentences, windows, pieces]."""
    _positions: Any
    """Like `_ids`: the place in the window. It is 0 in the padding."""
    _words: Any
    """Like `_ids`: the word whose vector the piece goes into, or -1."""
    mask: Any
    """[sentences, words], true at real words."""


def apply(
    encoder: Encoder,
    params: Any,
    pieces: Pieces,
    *,
    layers: Sequence[int] | Literal["all"] = (-1,),
    pooling: Literal["first", "mean"] = "first",
    key: Array | None = None,
) -> Float[Array, "sentences words width"]:
    """A vector for each word, in the precision of `params`. It is 0 in the padding.

    Args:
        layers: those whose mean is taken. 0 is the embeddings, and -1 the last.
        pooling: a word's first piece, or the mean of its pieces. A word that spans windows has a first piece in each.
        key: turns dropout on.
    """
    count = len(params["layers"]) + 1
    chosen: Any = range(count) if isinstance(layers, str) and layers == "all" else layers
    if not isinstance(chosen, Sequence) or not chosen or any(i not in range(-count, count) for i in chosen):
        raise InputError(f"layers must be 'all', or a list of numbers from {-count} to {count - 1}, not {layers!r}")
    if pooling not in ("first", "mean"):
        raise InputError(f"pooling must be 'first' or 'mean', not {pooling!r}")
    seeds = [None] * count if key is None else jax.random.bits(key, (count, 3, 2), jnp.uint32)
    states = [_embed(encoder, params["embeddings"], pieces, seeds[0])]
    for i in range(max(i % count for i in chosen)):
        states.append(_layer(encoder, params["layers"][i], states[-1], pieces._positions, seeds[i + 1]))
    return _pool([states[i % count] for i in chosen], pieces, pooling)


# The parts are compiled apart, so that outside `jit` a new shape costs the compilation of one layer.
@jax.jit
def _embed(encoder: Encoder, params: Any, pieces: Pieces, seeds: Any) -> Float[Array, "pieces width"]:
    x = params["pieces"][pieces._ids.ravel()] + params["positions"][pieces._positions.ravel()]
    return _dropout(None if seeds is None else seeds[0], encoder._dropout, _normalise(encoder, params["norm"], x))


@jax.jit
@partial(jax.checkpoint, policy=jax.checkpoint_policies.dots_saveable)  # the rest is quicker to redo than to keep
def _layer(encoder: Encoder, params: Any, x: Float[Array, "pieces width"], positions: Array, seeds: Any) -> Array:
    x, seeds = x.astype(params["query"]["weight"].dtype), [None] * 3 if seeds is None else seeds
    attended = _linear(params["attended"], _attend(encoder, params, x, positions, seeds[0]))
    x = _normalise(encoder, params["attention_norm"], x + _dropout(seeds[1], encoder._dropout, attended))
    output = _linear(params["output"], ACTIVATIONS[encoder._activation](_linear(params["hidden"], x)))
    return _normalise(encoder, params["output_norm"], x + _dropout(seeds[2], encoder._dropout, output))


def _attend(encoder: Encoder, params: Any, x: Array, positions: Array, seed: Array | None) -> Array:
    """softmax(q k / sqrt(d)) v, within each window. Several may share a row: each begins at a position 0."""
    (rows, length), size = jax.lax.collapse(positions, 0, -1).shape, encoder.width // encoder._heads
    q, k, v = (
        _linear(params[name], x).reshape(rows, length, encoder._heads, size).swapaxes(1, 2)
        for name in ("query", "key", "value")
    )
    window = jnp.cumsum(positions == 0, -1).reshape(rows, 1, length)
    scores = jnp.where(window[..., None] == window[..., None, :], q * size**-0.5 @ k.mT, -jnp.inf)
    weights = jax.nn.softmax(_at_least_float32(scores)).astype(x.dtype)
    return (_dropout(seed, encoder._attention_dropout, weights) @ v).swapaxes(1, 2).reshape(x.shape)


@partial(jax.jit, static_argnames="pooling")
def _pool(states: list[Array], pieces: Pieces, pooling: str) -> Array:
    words = jax.lax.collapse(pieces._words, 1)
    x = (reduce(jnp.add, states) / len(states)).reshape(*words.shape, states[0].shape[-1])
    if pooling == "first":
        words = jnp.where(words != jnp.roll(words, 1, -1), words, -1)
    by_word = jax.vmap(partial(jax.ops.segment_sum, num_segments=pieces.mask.shape[-1]))  # it leaves out the -1s
    return by_word(x, words) / by_word(jnp.ones_like(words), words).clip(1)[..., None]


def _linear(params: Any, x: Array) -> Array:
    return x @ params["weight"] + params["bias"]


def _normalise(encoder: Encoder, params: Any, x: Array) -> Array:
    centred = (wide := _at_least_float32(x)) - wide.mean(-1, keepdims=True)
    standard = centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + encoder._epsilon)
    return standard.astype(x.dtype) * params["weight"] + params["bias"]


def _dropout(seed: Array | None, rate: float, x: Array) -> Array:
    """The bits are a hash of each index, with MurmurHash3's constants. On a CPU `jax.random` is 40% of a step."""
    if seed is None or not rate:
        return x
    bits = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape) + seed[0]
    bits = (bits ^ bits >> 16) * jnp.uint32(0x85EBCA6B) ^ seed[1]
    bits = (bits ^ bits >> 13) * jnp.uint32(0xC2B2AE35)
    return jnp.where(bits >= jnp.uint32(rate * 2**32), x / (1 - rate), 0)


def _at_least_float32(x: Array) -> Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))
