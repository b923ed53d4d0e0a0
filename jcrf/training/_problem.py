"""What the optimisers are given: a loss of one flat vector of weights, and its data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh

from jcrf._chain_loss import replicate
from jcrf._errors import InputError

Loss = Callable[[Any, Any], Any]
"""Of flat weights, on some data. It is static under `jit`, so equal losses share a compilation."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise loss(w, data) + l1 |penalised w|_1 + l2 |penalised w|^2. Runs with different settings can share one."""

    loss: Loss
    start: np.ndarray
    penalised: Any
    scale: np.ndarray
    """About 1 / sqrt(curvature): how boldly L-BFGS moves each weight."""
    unflatten: Callable[[np.ndarray], Any]
    num_examples: int
    whole: Callable[[], Any]
    """All the data."""
    batch: Callable[[np.ndarray], Any]
    """The data of these examples."""
    on_epoch: Callable[[int], None] = lambda epoch: None
    """Hears of each epoch before any of its batches is asked for."""
    learning_rates: Mapping[str, float] = field(default_factory=lambda: {"adagrad": 1.0, "adam": 0.05, "sgd": 0.1})
    mesh: Mesh | None = None
    in_parts: Callable[[np.ndarray], Any] = lambda flat: flat
    """For minibatches alone: the runs of the vector that the loss takes. `penalised` and `pace` then have a number for
    each, and None in place of a 0 spares a pass over it."""
    is_compiled_whole: bool = True
    """If not, the loss runs as the calls that it makes, which it compiles itself."""
    pace: Any = None
    """Each weight's learning rate, as a multiple of the settings'."""
    total: Callable[[Any, list[np.ndarray]], float] | None = None
    """The loss of these weights on these batches, where `loss` would add noise to it."""

    def place(self, tree: Any) -> Any:
        """A copy on each device."""
        return jax.device_put(tree) if self.mesh is None else replicate(self.mesh, tree)


@dataclass(frozen=True)
class _Shifted:
    loss: Loss

    def __call__(self, change: Any, data: Any) -> Any:
        return self.loss(data[0] + change, data[1])


def from_start(problem: Problem) -> Problem:
    """The same loss, of the change in the weights. So the penalties pull toward the start, and not toward 0."""
    start = problem.place(problem.start)
    return replace(
        problem,
        loss=_Shifted(problem.loss),
        start=np.zeros_like(problem.start),
        unflatten=lambda change: problem.unflatten(problem.start + change),
        whole=lambda: (start, problem.whole()),
        batch=lambda examples: (start, problem.batch(examples)),
    )


@dataclass(frozen=True)
class _FlatLoss:
    loss: Loss
    unravel: Callable[[Any], Any]
    size: int

    def __call__(self, flat: Any, data: Any) -> Any:
        places, inner = data
        full = jnp.zeros(self.size, flat.dtype).at[places].set(flat, unique_indices=True)
        return self.loss(self.unravel(full), inner)


def tree_problem(
    loss: Loss, start: Any, scale: Any, num_examples: int, whole: Callable[[], Any], batch: Callable[[np.ndarray], Any]
) -> Problem:
    """For `loss(params, data)`, of any pytree. `scale` is one like it; with 0 a weight stays 0."""
    if jax.process_count() > 1:
        raise InputError("this kind of model trains in one process")
    full, unravel = ravel_pytree(start)
    flat_scale = np.asarray(ravel_pytree(scale)[0])
    places, flat_loss = np.flatnonzero(flat_scale), _FlatLoss(loss, unravel, len(full))

    def unflatten(flat: np.ndarray) -> Any:
        return jax.device_get(unravel(jnp.asarray(np.bincount(places, flat, len(full)), flat.dtype)))

    return Problem(
        loss=flat_loss,
        start=np.asarray(full)[places],
        penalised=np.ones(len(places)),
        scale=flat_scale[places],
        unflatten=unflatten,
        num_examples=num_examples,
        whole=cache(lambda: jax.device_put((places, whole()))),
        batch=lambda examples: (places, batch(examples)),
    )


@dataclass(frozen=True)
class _Summed:
    loss: Callable[..., Any]

    def __call__(self, params: Any, batches: Any) -> Any:
        """One batch at a time, in the gradient too, so that memory does not grow with the data."""

        def of_batch(batch: Any) -> Any:
            weights, data = batch
            if jnp.shape(losses := self.loss(params, *data)) != weights.shape:
                raise InputError(f"the loss must give a value for each sequence, not the shape {jnp.shape(losses)}")
            return jnp.where(weights > 0, weights * losses, 0).sum()

        return jax.lax.map(jax.checkpoint(of_batch), batches).sum()


def summed_problem(loss: Callable[..., Any], start: Any, data: Any, weights: np.ndarray, batch_size: int) -> Problem:
    """For the weighted sum of `loss(params, *data)`, where the loss and each array have the examples first.

    Only the floats among the parameters are trained.
    """
    count, size, data = len(weights), min(batch_size, len(weights)), jax.device_get(data)
    if shapes := [np.shape(leaf) for leaf in jax.tree.leaves(data) if np.shape(leaf)[:1] != (count,)]:
        raise InputError(f"each array of the data needs the {count:,} sequences first, and one has shape {shapes[0]}")

    def batches(examples: np.ndarray) -> Any:
        rows = np.pad(examples, (0, -len(examples) % size), mode="edge").reshape(-1, size)
        is_real = np.arange(rows.size).reshape(rows.shape) < len(examples)
        return weights[rows] * is_real, jax.tree.map(lambda leaf: leaf[rows], data)

    leaves, tree = jax.tree.flatten(start)
    leaves = [np.asarray(leaf) if isinstance(leaf, jax.Array) else leaf for leaf in leaves]
    trained = {i: leaf for i, leaf in enumerate(leaves) if np.asarray(leaf).dtype.kind == "f"}
    if not trained:
        raise InputError("the parameters hold no array of floats, so there is nothing to train")

    def whole(found: dict[int, Any]) -> Any:
        return jax.tree.unflatten(tree, [found.get(i, leaf) for i, leaf in enumerate(leaves)])

    summed, ones = _Summed(lambda found, *rest: loss(whole(found), *rest)), jax.tree.map(np.ones_like, trained)
    problem = tree_problem(summed, trained, ones, count, lambda: batches(np.arange(count)), batches)
    rates = {"adagrad": 0.1, "adam": 0.01, "sgd": 0.1}
    return replace(problem, unflatten=lambda flat: whole(problem.unflatten(flat)), learning_rates=rates)
