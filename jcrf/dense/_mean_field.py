"""Mean field for the fully connected CRF, with all the points updated at once."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jcrf._arrays import AnyArray, as_array, describe, is_concrete
from jcrf._errors import InputError, check_count
from jcrf._log_space import log_softmax, peak
from jcrf.dense._features import is_real
from jcrf.dense._kernel import Kernel, add_product, check_points, from_rows, to_rows

Unaries = Float[ArrayLike, "*points labels"]
Pairwise = Sequence[tuple[Kernel, Float[ArrayLike, " *labels"]]]


def mean_field(unaries: Unaries, pairwise: Pairwise, *, iterations: int = 5) -> Float[Array, "*points labels"]:
    """Approximate marginals of the CRF whose score is sum_i unaries[i, y_i] + sum_m sum_i<j k_mij reward_m[y_i, y_j].

    It starts from q = softmax(unaries), and each iteration sets q = softmax(unaries + sum_m k_m @ q @ reward_m). As in
    the reference, that product includes each point's own term. It is differentiable in the unaries and the rewards.

    Args:
        unaries: Each point's log-potentials, such as a network's logits. `-inf` forbids a label.
        pairwise: Pairs of a kernel and its reward: one number, for equal labels, or a `[K, K]` table. A pair of points
            has no direction, so a table counts as the mean of itself and its transpose.
        iterations: How many updates. It is static under `jit`.

    Returns:
        The probability of each label at each point, in at least float32. All are 0 where the unaries forbid every
        label, or a kernel's mask deletes the point.

    References:
        Krähenbühl and Koltun, 2011. Efficient inference in fully connected CRFs with Gaussian edge potentials.

    >>> from jcrf import dense
    >>> nearby = dense.kernel(dense.position_features([5], 2))
    >>> unaries = jnp.log(jnp.array([[0.9, 0.1], [0.9, 0.1], [0.4, 0.6], [0.9, 0.1], [0.9, 0.1]]))
    >>> mean_field(unaries, [(nearby, 3.0)]).argmax(-1).tolist()
    [0, 0, 0, 0, 0]
    """
    return _mean_field(*_checked(unaries, pairwise), check_count("iterations", iterations, 0))


def log_mean_field(unaries: Unaries, pairwise: Pairwise, *, iterations: int = 5) -> Float[Array, "*points labels"]:
    """The logarithm of `mean_field`, for a cross-entropy loss: it stays finite where a probability rounds to 0.

    Args:
        unaries: As in `mean_field`.
        pairwise: As in `mean_field`.
        iterations: As in `mean_field`.

    Returns:
        The log-probability of each label at each point; `-inf` where it is forbidden or the point is deleted.
    """
    return _log_mean_field(*_checked(unaries, pairwise), check_count("iterations", iterations, 0))


def _checked(unaries: Unaries, pairwise: Pairwise) -> tuple[AnyArray, list[Kernel], list[AnyArray]]:
    scores = as_array(unaries)
    if scores.ndim < 2 or not scores.size:
        raise InputError(f"unaries has shape {scores.shape}, but needs (..., points, labels), with none of them 0")
    if not is_real(scores):
        raise InputError(f"unaries must hold real numbers, not {describe(scores)}")
    kernels, rewards = _checked_pairs(pairwise, scores.shape)
    _check_unaries(scores, kernels)
    return scores, kernels, rewards


def _checked_pairs(pairwise: Pairwise, shape: tuple[int, ...]) -> tuple[list[Kernel], list[AnyArray]]:
    if not isinstance(pairwise, Sequence) or not all(
        isinstance(each, Sequence) and len(each) == 2 for each in pairwise
    ):
        raise InputError("pairwise must be a list of pairs, such as [(kernel, 3.0)], even for one kernel")
    kernels = [kernel for kernel, _ in pairwise]
    rewards = [as_array(reward) for _, reward in pairwise]
    k = shape[-1]
    for number, (kernel, reward) in enumerate(zip(kernels, rewards, strict=True)):
        check_points(kernel, f"the kernel of pairwise[{number}]", shape, "unaries")
        name = f"the reward of pairwise[{number}]"
        if not is_real(reward):
            raise InputError(f"{name} must be a number or a table of numbers, not {describe(reward)}")
        if reward.shape not in ((), (k, k)):
            raise InputError(f"{name} has shape {reward.shape}, but must be one number or have shape ({k}, {k})")
        if is_concrete(reward) and not np.isfinite(reward).all():
            raise InputError(f"{name} must be finite")
    return kernels, rewards


def _check_unaries(unaries: AnyArray, kernels: list[Kernel]) -> None:
    """One NaN would spread to every point, and hide where it came from."""
    if not is_concrete(unaries, kernels):
        return
    is_wrong = ~(np.asarray(unaries) < np.inf)
    if not is_wrong.any():
        return
    for kernel in kernels:
        is_wrong &= np.asarray(kernel.mask)[..., None]
    if is_wrong.any():
        index = np.argwhere(is_wrong)[0].tolist()
        raise InputError(f"unaries{index} is {np.asarray(unaries)[*index]}, but must be finite or -inf")


@partial(jax.jit, static_argnames="iterations")
def _mean_field(unaries: Array, kernels: list[Kernel], rewards: list[Array], iterations: int) -> Array:
    return jnp.exp(_log_mean_field(unaries, kernels, rewards, iterations))


@partial(jax.jit, static_argnames="iterations")
def _log_mean_field(unaries: Array, kernels: list[Kernel], rewards: list[Array], iterations: int) -> Array:
    shape = unaries.shape
    unaries = unaries.astype(jnp.promote_types(unaries.dtype, jnp.float32))
    for kernel in kernels:
        unaries = jnp.where(kernel.mask[..., None], unaries, -jnp.inf)
    unaries = to_rows(unaries)
    unaries -= peak(unaries)  # or a large offset would round the messages away
    rewards = [reward.astype(unaries.dtype) for reward in rewards]

    @jax.checkpoint  # a gradient then keeps one array for each iteration
    def update(logits: Array, _: None) -> tuple[Array, None]:
        weights = jnp.exp(logits - peak(logits))
        totals = weights.sum(1, keepdims=True)
        scales = 1 / jnp.where(totals == 0, 1, totals)  # so q = scales * weights
        logits = unaries
        for kernel, reward in zip(kernels, rewards, strict=True):
            if reward.ndim == 0:
                logits = add_product(logits, kernel, weights, scales * reward)
            else:
                rewarded = jnp.matmul(weights, (reward + reward.T) / 2, precision="highest")
                logits = add_product(logits, kernel, rewarded, scales)
        return logits, None

    logits, _ = lax.scan(update, unaries, length=iterations)
    return from_rows(log_softmax(logits), shape)
