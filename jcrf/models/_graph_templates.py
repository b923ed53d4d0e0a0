"""Clique templates: the ways in which one set of weights gives a table to each of many cliques.

A template is static under `jit` and compares by value, so define its functions once, not for each graph.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree

from jcrf._errors import InputError
from jcrf.models._linear import scores


@dataclass(frozen=True)
class _WithStates:
    states: tuple[int, ...]

    def __post_init__(self) -> None:
        if np.ndim(self.states) != 1 or not len(self.states) or min(self.states) < 1:
            raise InputError(f"states must give each variable's number of states, as (2,) or (2, 3), not {self.states}")
        object.__setattr__(self, "states", tuple(map(int, self.states)))


@dataclass(frozen=True)
class Linear(_WithStates):
    """A weight for each feature and each labelling of the clique: table[y_c] = x_c . weights[:, y_c].

    Attributes:
        states: the number of states of each of the clique's variables.
        num_features: D. The features are dense `[F, D]`, or `Attributes`. With none, the weights are the table.
        symmetric: for pairs with no direction. The table is averaged with its transpose.
    """

    num_features: int | None = None
    symmetric: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.symmetric and self.states != self.states[:1] * 2:
            raise InputError(f"a symmetric template is for two variables with the same states, not {self.states}")

    def init(self, key: PRNGKeyArray) -> Array:
        return jnp.zeros(self.states if self.num_features is None else (self.num_features, *self.states))

    def log_potentials(self, weights: Array, features: PyTree) -> Array:
        if (features is None) != (self.num_features is None):
            raise InputError("a Linear template takes features if it has num_features, and only then")
        if self.symmetric:
            weights = (weights + jnp.swapaxes(weights, -1, -2)) / 2
        return weights[None] if features is None else scores(weights, features)


@dataclass(frozen=True)
class FeatureFunction(_WithStates):
    """A weight for each of your feature functions: table[y_c] = weights . function(x_c, y_c).

    Attributes:
        states: the number of states of each of the clique's variables.
        function: from one clique's features and its labels `[arity]` to `[num_features]`, in JAX.
        num_features: how many values the function returns.
    """

    function: Callable[[PyTree, Array], ArrayLike]
    num_features: int

    def init(self, key: PRNGKeyArray) -> Array:
        return jnp.zeros(self.num_features)

    def log_potentials(self, weights: Array, features: PyTree) -> Array:
        labellings = np.indices(self.states, np.int32).reshape(-1, math.prod(self.states)).T

        def entry(clique: PyTree, labels: Array) -> Array:
            values = jnp.asarray(self.function(clique, labels))
            if values.shape != (self.num_features,):
                raise InputError(f"the feature function must return [{self.num_features}], not {list(values.shape)}")
            return (weights * values).sum()

        return _for_each(
            lambda x: jax.vmap(entry, (None, 0))(x, jnp.asarray(labellings)).reshape(self.states), features
        )


@dataclass(frozen=True)
class Potential(_WithStates):
    """Any differentiable function as the log-potential: table = function(weights, x_c).

    Attributes:
        states: the number of states of each of the clique's variables, which is the table's shape.
        function: from the weights and one clique's features to its table, in JAX.
        init: from a random key to the first weights, which may be any pytree.
    """

    function: Callable[[PyTree, PyTree], Array]
    init: Callable[[PRNGKeyArray], PyTree]

    def log_potentials(self, weights: PyTree, features: PyTree) -> Array:
        return _for_each(lambda x: self.function(weights, x), features)


CliqueTemplate = Linear | FeatureFunction | Potential


def _for_each(table: Callable[[PyTree], Array], features: PyTree) -> Array:
    """Each clique's table; or, with no features, the one that they share."""
    return table(None)[None] if features is None else jax.vmap(table)(features)
