"""What the optimisers are given: a loss, the weights to start from, and the data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, PyTree
from numpy.typing import NDArray

from jcrf._chain_loss import replicate

Vector = NDArray[Any]
"""All the weights, end to end, on the host."""
Metrics = dict[str, Array]
Record = dict[str, Any]
"""What one step did. The history of these is all that a run knows beside its optimiser's arrays."""


class Step(NamedTuple):
    """What a stochastic loss may know of a minibatch step."""

    key_data: NDArray[np.uint32]
    number: int


Loss = Callable[[PyTree, PyTree], Array]
"""`loss(weights, batch)`, summed over the batch. It is static under `jit`, so equal losses share a compilation."""
StepLoss = Callable[[PyTree, PyTree, Step | None], tuple[Array, Metrics]]
"""The same with auxiliary metrics. Given a step, it may be stochastic."""


@dataclass(frozen=True, eq=False)
class Batches:
    """A data set that lays out its own batches.

    Attributes:
        num_examples: How many examples there are to shuffle into minibatches.
        take: From the indices of some examples to their batch, which is any pytree of arrays.
        whole: Gives all the data as one batch, for L-BFGS. By default it is `take` of every example.
        mesh: The devices over which the batches are sharded. The weights are replicated on them.
        on_epoch: Called with each epoch's number, before any of its batches is taken.
    """

    num_examples: int
    take: Callable[[NDArray[np.intp]], PyTree]
    whole: Callable[[], PyTree] | None = None
    mesh: Mesh | None = None
    on_epoch: Callable[[int], None] = lambda epoch: None

    def all(self) -> PyTree:
        """All the data, as one batch."""
        return self.take(np.arange(self.num_examples)) if self.whole is None else self.whole()

    def paired_with(self, constants: PyTree) -> "Batches":
        """Batches that are pairs: these constants, and a batch as it was."""
        return replace(
            self,
            take=lambda examples: (constants, self.take(examples)),
            whole=lambda: (constants, self.all()),
        )


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise loss(w, data) + l1 |p w|_1 + l2 |p w|^2, where p is `penalised`. `pytree_problem` makes one.

    It holds no settings, so the runs of a sweep can share it.

    Attributes:
        loss: The deterministic loss.
        start: The weights to start from: a pytree of float arrays on the host.
        batches: The data.
        penalised: Like `start`, with a number or an array for each of its arrays.
        scale: Likewise. About 1 / sqrt(curvature), by which L-BFGS preconditions each weight.
        to_params: From weights to the parameters that the caller knows.
        learning_rates: The default for each minibatch optimiser.
        rates: Like `start`, with a multiple of the learning rate for each of its arrays.
        step_loss: Used in place of `loss` in a minibatch step, if it is given.
        jit: Whether to compile the loss and its gradient whole. If not, the loss compiles its own parts.
    """

    loss: Loss
    start: PyTree
    batches: Batches
    penalised: PyTree
    scale: PyTree
    to_params: Callable[[PyTree], PyTree] = lambda weights: weights
    learning_rates: Mapping[str, float] = field(default_factory=dict)
    rates: PyTree | None = None
    step_loss: StepLoss | None = None
    jit: bool = True

    @property
    def num_examples(self) -> int:
        return self.batches.num_examples

    @property
    def mesh(self) -> Mesh | None:
        return self.batches.mesh

    @property
    def device(self) -> jax.Device:
        """One of those that hold the weights."""
        return jax.local_devices()[0] if self.mesh is None else self.mesh.local_devices[0]

    def place(self, tree: PyTree) -> PyTree:
        """A copy of the tree on each device."""
        return jax.device_put(tree) if self.mesh is None else replicate(self.mesh, tree)

    def split(self, flat: Vector) -> PyTree:
        """The weights in this vector, as a pytree like `start`."""
        return _Shapes.of(self.start).split(flat)

    def unflatten(self, flat: Vector) -> PyTree:
        """The parameters whose weights are in this vector."""
        return self.to_params(self.split(flat))

    def flattened(self) -> "Problem":
        """The same problem with its weights in one vector, as L-BFGS needs them."""
        if all(isinstance(each, np.ndarray) and each.ndim == 1 for each in (self.start, self.penalised, self.scale)):
            return self
        shapes = _Shapes.of(self.start)
        return Problem(
            loss=_OfVector(self.loss, shapes),
            start=ravel(self.start),
            batches=self.batches,
            penalised=ravel(jax.tree.map(np.broadcast_to, self.penalised, shapes.as_tree())),
            scale=ravel(jax.tree.map(np.broadcast_to, self.scale, shapes.as_tree())),
            to_params=self.unflatten,
        )


def ravel(weights: PyTree) -> Vector:
    """The arrays of a pytree, end to end."""
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(weights)])


@dataclass(frozen=True)
class _Shapes:
    """The structure and shapes of a pytree. Unlike the closure of `ravel_pytree`, equal ones compare equal."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]

    @staticmethod
    def of(weights: PyTree) -> "_Shapes":
        leaves, structure = jax.tree.flatten(weights)
        return _Shapes(structure, tuple(np.shape(leaf) for leaf in leaves))

    def as_tree(self) -> PyTree:
        return self.structure.unflatten(self.shapes)

    def split(self, flat: Vector | Array) -> PyTree:
        ends = np.cumsum([prod(shape) for shape in self.shapes])[:-1]
        parts: Sequence[Vector | Array] = (
            np.split(flat, ends) if isinstance(flat, np.ndarray) else jnp.split(flat, ends)
        )
        return self.structure.unflatten([part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)])


@dataclass(frozen=True)
class _OfVector:
    loss: Loss
    shapes: _Shapes

    def __call__(self, flat: Array, batch: PyTree) -> Array:
        return self.loss(self.shapes.split(flat), batch)


@dataclass(frozen=True)
class _OfChange:
    loss: Loss

    def __call__(self, change: Array, batch: tuple[Array, PyTree]) -> Array:
        start, data = batch
        return self.loss(start + change, data)


def penalised_from_start(problem: Problem) -> Problem:
    """Restate a problem for the change in its weights, so that its penalties pull toward the start and not toward 0.

    Args:
        problem: One whose weights are one vector, as from `chain_problem`.

    Returns:
        A problem with the same loss and the same kind of result.
    """
    return replace(
        problem,
        loss=_OfChange(problem.loss),
        start=np.zeros_like(problem.start),
        batches=problem.batches.paired_with(problem.place(problem.start)),
        to_params=lambda change: problem.to_params(problem.start + change),
    )
