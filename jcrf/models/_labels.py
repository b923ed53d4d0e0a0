"""Labels as rows of indicators, and probabilities of one label at a time. A negative label is unknown."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jcrf._arrays import AnyArray
from jcrf._errors import InputError
from jcrf._log_space import log_softmax, logsumexp


def checked(labels: ArrayLike, positions: tuple[int, ...]) -> Array:
    """The labels, broadcast against the positions of the inputs. Only their batch axes may differ."""
    labels = jnp.asarray(labels)
    if not jnp.issubdtype(labels.dtype, jnp.integer):
        raise InputError(f"labels must be integers, not {labels.dtype}")
    if labels.ndim and positions and positions[-1] not in (1, labels.shape[-1]):
        raise InputError(f"labels has shape {labels.shape}, but the inputs have positions of shape {positions}")
    return jnp.broadcast_to(labels, jnp.broadcast_shapes(labels.shape, positions))


def masked(values: Float[Array, "*batch label"], mask: ArrayLike | None) -> Float[Array, "*batch label"]:
    """0 at the positions that the mask deletes, whatever they hold; NaN where it is neither 0 nor 1, as in a chain."""
    if mask is None:
        return values
    kept = jnp.asarray(mask)[..., None]
    return jnp.where(kept, values if kept.dtype == bool else jnp.where(kept == 1, values, jnp.nan), 0)


def one_hot(labels: Int[Array, " *batch"], num_labels: int, mask: ArrayLike | None) -> Float[Array, "*batch label"]:
    """All 0 for an unknown or masked label, and NaN for one that is too large."""
    labels = labels[..., None]
    return masked(jnp.where(labels < num_labels, labels == jnp.arange(num_labels), jnp.nan), mask)


def clamp(scores: Float[AnyArray, "*batch label"], labels: ArrayLike) -> Float[Array, "*batch label"]:
    """Forbid all but the given label, where it is known. One that is too large gives NaN."""
    *positions, num_labels = scores.shape
    given = checked(labels, tuple(positions))[..., None]
    allowed = (given < 0) | (given == jnp.arange(num_labels))
    return jnp.where(given < num_labels, jnp.where(allowed, scores, -jnp.inf), jnp.nan)


def log_total(scores: Float[Array, "*batch label"], mask: ArrayLike | None) -> Float[Array, " *batch"]:
    """log sum_y exp(scores[y]), and 0 under the mask. Where all is forbidden it is -inf, with gradient 0."""
    return masked(logsumexp(masked(scores, mask))[..., None], mask)[..., 0]


def log_conditional(scores: Float[Array, "*batch label"], labels: ArrayLike, mask: ArrayLike | None) -> Array:
    """log p(label) at each position alone: 0 where it is unknown or masked."""
    return log_total(clamp(log_softmax(scores), labels), mask)
