"""A chain on the roles of tokens in their segments, as a `SemiChain`.

The chain's labels are numbered role * types + type. A transition between segments depends on whether each has one
token or several, so the semi-Markov chain has two labels for each type: the single segments first, then the longer.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jcrf.chain import Chain, SparseTransitions
from jcrf.semi_markov import SemiChain

SINGLE, BEGIN, INSIDE, END = range(4)


def semi_chain(roles: Chain, by_end: Float[Array, "rows time longest types"]) -> SemiChain:
    """The chain's distribution over segmentations, with more scores for the segments that end at each token."""
    rows, time, longest, types = by_end.shape
    assert not isinstance(roles.transitions, SparseTransitions) and roles.start is not None and roles.end is not None
    emissions = roles.emissions.reshape(rows, time, 4, types)
    single, begin, inside, end = jnp.unstack(emissions, axis=2)
    extra = jnp.arange(longest)
    last = jnp.minimum(jnp.arange(time)[:, None] + extra, time - 1)
    whole = by_end[:, last, extra]
    # Every token of a longer segment scores as inside it, and its two ends make up the difference.
    ends = (begin - inside)[:, :, None] + (end - inside)[:, last]

    transitions = roles.transitions.reshape(4, types, 4, types)
    closing = jnp.array([SINGLE, END])
    return SemiChain(
        emissions=jnp.concatenate([single, inside], -1),
        transitions=transitions[closing, :, :INSIDE].reshape(2 * types, 2 * types),
        durations=_durations(jnp.diagonal(transitions, axis1=1, axis2=3), longest),
        segments=jnp.concatenate([whole, whole + ends], -1),
        start=roles.start[: INSIDE * types],
        end=roles.end.reshape(4, types)[closing].ravel(),
        mask=roles.mask,
    )


def _durations(within: Float[Array, "4 4 types"], longest: int) -> Float[Array, "longest 2*types"]:
    """The sum of the transitions inside a segment of each length."""
    tokens = jnp.arange(1, longest + 1)[:, None]
    repeats = jnp.where(tokens > 3, jnp.maximum(tokens - 3, 1) * within[INSIDE, INSIDE], 0)
    longer = jnp.where(tokens == 2, within[BEGIN, END], within[BEGIN, INSIDE] + repeats + within[INSIDE, END])
    single = jnp.where(tokens == 1, jnp.zeros_like(longer), -jnp.inf)
    return jnp.concatenate([single, jnp.where(tokens == 1, -jnp.inf, longer)], -1)


def segmentation(
    labels: Int[Array | np.ndarray, "rows time"], types: int
) -> tuple[Int[Array, "rows time"], Bool[Array, "rows time"]]:
    """Each token's label in `semi_chain`, and whether it begins a segment."""
    role, kind = jnp.divmod(labels, types)
    return kind + types * (role != SINGLE), role <= BEGIN
