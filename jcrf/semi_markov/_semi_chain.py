"""The `SemiChain` of log-potentials, and the map from a batch of them onto single sequences."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Shaped

from jcrf import chain
from jcrf._arrays import AnyArray
from jcrf._errors import InputError
from jcrf.chain import _internal as chains
from jcrf.chain._internal import Argument, Result


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class SemiChain:
    """Log-potentials of a distribution over ways to cut a sequence into labelled segments.

    A segment with the label k, which begins at t and has l + 1 tokens, scores

        durations[l, k] + segments[t, l, k] + the sum of its tokens' emissions[:, k],

    and the segments' labels score `start`, `transitions` and `end` as those of a `chain.Chain` do.

    Attributes:
        emissions: `[..., T, K]`.
        transitions: `[..., K, K]`, between segments, as `[previous, next]`. Two neighbours may have the same label.
        durations: `[..., L, K]`. No segment has more than L tokens.
        segments: `[..., T, L, K]`. The entries of segments that would run past the end have no effect.
        start, end: `[..., K]`, for the first and the last segment.
        mask: `[..., T]`, boolean or 0/1. A position where it is false is deleted, and counts in no segment's length.

    Batch axes broadcast, and `-inf` forbids. Like a `Chain`, it is a pytree whose constructor checks nothing.
    """

    emissions: Float[AnyArray, "*batch time label"]
    transitions: Float[AnyArray, "*batch label label"]
    durations: Float[AnyArray, "*batch length label"]
    _: KW_ONLY
    segments: Float[AnyArray, "*batch time length label"] | None = None
    start: Float[AnyArray, "*batch label"] | None = None
    end: Float[AnyArray, "*batch label"] | None = None
    mask: Shaped[ArrayLike, "*batch time"] | None = None


class Lattice(NamedTuple):
    """One sequence, in one precision. `emissions` are 0 at a deleted position."""

    emissions: Float[Array, "time label"]
    transitions: Float[Array, "label label"]
    durations: Float[Array, "length label"]
    segments: Float[Array, "time length label"] | None
    start: Float[Array, " label"]
    end: Float[Array, " label"]
    cuts: Float[Array, "time 2"]
    """For beginning a segment at each position, and for going on with one. They are 0 unless the cuts are given."""
    kept: Bool[Array, " time"]


def parts(s: SemiChain) -> tuple[chain.Chain, dict[str, Argument]]:
    """The fields that a `Chain` has too, and the others."""
    if not isinstance(s, SemiChain):
        raise TypeError(f"expected a jcrf.semi_markov.SemiChain, not {type(s).__name__}")
    if isinstance(s.transitions, chain.SparseTransitions):
        raise InputError("a SemiChain needs a table of transitions; give it transitions.to_dense()")
    plain = chain.Chain(s.emissions, s.transitions, start=s.start, end=s.end, mask=s.mask)
    length, k = chains.sizes(plain)
    shape = () if s.durations is None else jnp.asarray(s.durations).shape
    if len(shape) < 2 or shape[-2] == 0:
        raise InputError(f"durations has shape {shape}, but needs (..., the longest segment's length, {k})")
    others: dict[str, Argument] = {"durations": (jnp.asarray(s.durations), (shape[-2], k))}
    if s.segments is not None:
        others["segments"] = jnp.asarray(s.segments), (length, shape[-2], k)
    return plain, others


def each_sequence(function: Callable[..., Result], s: SemiChain, **others: Argument) -> Result:
    """Check the shapes, and call `function(lattice, *others)` for each sequence of the batch."""
    plain, own = parts(s)

    def one(links: chains.Lattice, durations: Array, *rest: Array) -> Result:
        segments = None
        if s.segments is not None:
            segments = rest[0]
            rest = rest[1:]
        emissions = links.positions.emissions
        cuts = jnp.zeros_like(emissions, shape=(len(emissions), 2))
        scores = emissions, links.transitions, durations, segments, links.start, links.end, cuts
        dtype = jnp.result_type(*jax.tree.leaves(scores))
        scores = jax.tree.map(lambda array: array.astype(dtype), scores)
        return function(Lattice._make([*scores, links.kept]), *rest)

    return chains.each_sequence(one, plain, **own, **others)
