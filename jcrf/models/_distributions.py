"""The distributions p(x | y) of one token given its label, which naive Bayes and the HMM share.

Each is an exponential family: log p(x | y) = statistics(x) . weights[:, y] + bias[y]. So each has the same methods:

- `log_prob(inputs, mask)`: log p(x | y) for every label, `[..., labels]`;
- `statistics(inputs, mask)` and `linear_form()`: the two sides of that formula;
- `fit(inputs, posteriors, mask, smoothing)`: the estimate where a token counts `posteriors[..., y]` times for y;
- `sample(key, labels)`.

The arrays are `[attributes, labels]`. They are normalised when used, so a gradient step leaves a valid distribution.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jcrf._errors import InputError, suggestion
from jcrf._log_space import log, log_softmax, normalize
from jcrf.features import Attributes
from jcrf.models._counting import Table, count, frequencies, safe_scores, values_of, with_values
from jcrf.models._labels import masked
from jcrf.models._linear import Entries, Inputs, scores
from jcrf.models._unpadded import Independent

Mask = ArrayLike | None
Linear = tuple[Table, Float[Array, " labels"]]

_MAX_PRIOR_RATIO = 10
"""How many times a label's own variance that of its imagined tokens may be."""
_VARIANCE_FLOOR = 1e-9
"""The share of the imagined tokens' variance that is added even with no smoothing."""
_NEGLIGIBLE = 1e-14
"""The share of the whole data's variance below which a label has just one value."""


class Multinomial(NamedTuple):
    """Counts x, as draws from one urn, in a given order: p(x | y) = prod_i softmax(logits[:, y])_i ^ x_i."""

    logits: Table

    def statistics(self, inputs: Inputs, mask: Mask = None) -> Inputs:
        values = values_of(inputs, mask)
        return with_values(inputs, jnp.where(values < 0, jnp.nan, values))

    def linear_form(self) -> Linear:
        return log_softmax(self.logits, 0), jnp.zeros_like(self.logits, shape=self.logits.shape[1])

    def log_prob(self, inputs: Inputs, mask: Mask = None) -> Array:
        return safe_scores(self.linear_form()[0], self.statistics(inputs, mask))

    def fit(self, inputs: Inputs, posteriors: Array, mask: Mask, smoothing: ArrayLike) -> "Multinomial":
        counts = count(self.statistics(inputs, mask), posteriors, self.logits)
        return Multinomial(frequencies(counts, self.logits, smoothing, lambda x: x.sum(0)))

    def sample(self, key: Array, labels: Array, draws: int = 1) -> Array:
        return jax.random.multinomial(key, draws, jnp.exp(self.linear_form()[0]).T[labels])


class Bernoulli(NamedTuple):
    """Each attribute is present (its value is above 0) or absent: p(i is present | y) = sigmoid(logits[i, y])."""

    logits: Table

    def statistics(self, inputs: Inputs, mask: Mask = None) -> Inputs:
        values = values_of(inputs, mask)
        present = jnp.where(jnp.isnan(values), jnp.nan, values > 0)
        if not isinstance(inputs, Attributes):
            return with_values(inputs, present)
        ids, present = lax.sort((jnp.asarray(inputs.ids), present), num_keys=2)
        is_last_copy = jnp.diff(ids, append=ids[..., -1:] + 1) != 0  # an attribute that is named twice counts once
        return Attributes(ids, jnp.where(is_last_copy, present, 0), inputs.mask)

    def linear_form(self) -> Linear:
        return self.logits, jax.nn.log_sigmoid(-self.logits).sum(0)

    def log_prob(self, inputs: Inputs, mask: Mask = None) -> Array:
        present = self.statistics(inputs, mask)
        needed = self.logits == jnp.inf
        absent = jax.nn.log_sigmoid(jnp.where(needed, jnp.inf, -self.logits)).sum(0)
        total = safe_scores(jnp.where(needed, 0, self.logits), present) + absent
        return jnp.where(scores(needed.astype(total.dtype), present) < needed.sum(0), -jnp.inf, total)

    def fit(self, inputs: Inputs, posteriors: Array, mask: Mask, smoothing: ArrayLike) -> "Bernoulli":
        totals = posteriors.reshape(-1, posteriors.shape[-1]).sum(0)
        counts = count(self.statistics(inputs, mask), posteriors, self.logits)
        logits = log(counts + smoothing) - log(jnp.maximum(totals - counts, 0) + smoothing)
        return Bernoulli(jnp.where(jnp.isinf(self.logits) | (totals + smoothing == 0), self.logits, logits))

    def sample(self, key: Array, labels: Array) -> Array:
        return jax.random.bernoulli(key, jax.nn.sigmoid(self.logits).T[labels])


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Categorical:
    """Integer symbols: one a token, `[...]`, or, where `sizes` is a tuple, several independent ones, `[..., slots]`.

    `logits` has a row for each symbol, slot after slot; `sizes` defaults to all of them. A negative symbol is missing,
    and is summed out. With `unseen`, each slot's last symbol stands for all that training did not see: it takes any
    larger symbol, and `fit` gives it the count of the symbols that occurred once, as Good and Turing did.
    `Attributes` name rows of `logits` directly.
    """

    logits: Table
    sizes: tuple[int, ...] | None = field(default=None, metadata={"static": True})
    unseen: bool = field(default=False, metadata={"static": True})

    @property
    def slot_sizes(self) -> np.ndarray:
        """The number of symbols in each slot."""
        if self.sizes is not None and sum(self.sizes) != len(self.logits):
            raise InputError(f"logits has shape {self.logits.shape}, but sizes {self.sizes} need a row for each symbol")
        return np.array([len(self.logits)] if self.sizes is None else self.sizes)

    def _by_slot(self, table: Table, largest: bool = False) -> Table:
        """The sum, or the maximum, of each slot's rows, repeated for each of them."""
        sizes = self.slot_sizes
        if len(sizes) == 1:
            return table.max(0) if largest else table.sum(0)
        slots = np.repeat(np.arange(len(sizes)), sizes)
        reduce = jax.ops.segment_max if largest else jax.ops.segment_sum
        return reduce(table, slots, len(sizes), indices_are_sorted=True)[slots]

    def statistics(self, inputs: Inputs, mask: Mask = None) -> Inputs:
        if isinstance(inputs, Attributes | Entries):
            return with_values(inputs, values_of(inputs, mask))
        symbols = jnp.asarray(inputs)
        sizes = self.slot_sizes
        if jnp.issubdtype(symbols.dtype, jnp.inexact):
            raise InputError(f"categorical inputs must be integer symbols or Attributes, not {symbols.dtype}")
        if self.sizes is not None and symbols.shape[-1:] != sizes.shape:
            raise InputError(f"inputs have shape {symbols.shape}, but sizes {self.sizes} need (..., {len(sizes)})")
        symbols = (symbols[..., None] if self.sizes is None else symbols).astype(int)
        values = jnp.where((symbols < sizes) | self.unseen, symbols >= 0, jnp.nan)
        return Attributes(jnp.clip(symbols, 0, sizes - 1) + sizes.cumsum() - sizes, masked(values, mask), mask)

    def linear_form(self) -> Linear:
        logits = self.logits - self._by_slot(lax.stop_gradient(self.logits), largest=True)
        return logits - jnp.log(self._by_slot(jnp.exp(logits))), jnp.zeros_like(logits[0])

    def log_prob(self, inputs: Inputs, mask: Mask = None) -> Array:
        return safe_scores(self.linear_form()[0], self.statistics(inputs, mask))

    def fit(self, inputs: Inputs, posteriors: Array, mask: Mask, smoothing: ArrayLike) -> "Categorical":
        return self.from_counts(count(self.statistics(inputs, mask), posteriors, self.logits), smoothing)

    def from_counts(self, counts: Table, smoothing: ArrayLike) -> "Categorical":
        """The estimate from how often each label emits each symbol."""
        if self.unseen:
            last = jnp.zeros((len(counts), 1), bool).at[self.slot_sizes.cumsum() - 1].set(True)
            once = counts.sum(1, keepdims=True) < 1.5  # expected counts sum to 1 only up to rounding
            counts += last * self._by_slot(counts * (once & ~last))
        return replace(self, logits=frequencies(counts, self.logits, smoothing, self._by_slot))

    def sample(self, key: Array, labels: Array) -> Array:
        def draw(key: Array, table: Table) -> Array:
            each = jax.vmap(lambda p: jax.random.choice(key, len(p), labels.shape, p=p), 1)(table)
            return jnp.take_along_axis(each, labels[None], 0)[0]

        tables = jnp.split(jnp.exp(self.linear_form()[0]), self.slot_sizes.cumsum()[:-1])
        symbols = list(map(draw, jax.random.split(key, len(tables)), tables))
        return symbols[0] if self.sizes is None else jnp.stack(symbols, -1)


class Gaussian(NamedTuple):
    """Real vectors with independent dimensions: x_i | y ~ N(means[i, y], exp(log_variances[i, y])).

    In `fit`, smoothing is a number of imagined tokens for each label. They have the whole data's variance, or ten times
    the label's own where that is less, so a narrow label stays narrow however far away the others lie. A billionth of
    their variance is added too, so that a label with one value keeps a density. No variance is below 1e-14 of the whole
    data's, and a dimension that never varies gets the variance 1.
    """

    means: Table
    log_variances: Table

    def _vectors(self, inputs: Inputs, mask: Mask) -> Array:
        if self.means.ndim != 2 or self.log_variances.shape != self.means.shape:
            shapes = self.means.shape, self.log_variances.shape
            raise InputError(
                f"means and log_variances must both be [dimensions, labels], not {shapes[0]} and {shapes[1]}"
            )
        if isinstance(inputs, Attributes):
            return scores(jnp.eye(len(self.means)), inputs, mask)
        vectors = values_of(inputs, mask)
        if vectors.shape[-1:] != self.means.shape[:1]:
            raise InputError(f"inputs have shape {vectors.shape}, but means have shape {self.means.shape}")
        return vectors.astype(jnp.result_type(vectors, self.means))

    def statistics(self, inputs: Inputs, mask: Mask = None) -> Array:
        vectors = self._vectors(inputs, mask)
        return jnp.concatenate([vectors, vectors**2], -1)

    def linear_form(self) -> Linear:
        precisions = jnp.exp(-self.log_variances)
        bias = -(self.means**2 * precisions + self.log_variances + jnp.log(2 * jnp.pi)).sum(0) / 2
        return jnp.concatenate([self.means * precisions, -precisions / 2]), bias

    def log_prob(self, inputs: Inputs, mask: Mask = None) -> Array:
        vectors = self._vectors(inputs, mask)

        def of_label(label: Gaussian) -> Array:  # not `linear_form`, whose terms cancel where the means are large
            squares = ((vectors - label.means) * jnp.exp(-label.log_variances / 2)) ** 2
            return -(squares + label.log_variances + jnp.log(2 * jnp.pi)).sum(-1) / 2

        return jnp.moveaxis(lax.map(of_label, jax.tree.map(jnp.transpose, self)), 0, -1)

    def fit(self, inputs: Inputs, posteriors: Array, mask: Mask, smoothing: ArrayLike) -> "Gaussian":
        dimensions, num_labels = self.means.shape
        vectors = jnp.broadcast_to(self._vectors(inputs, mask), (*posteriors.shape[:-1], dimensions))
        vectors = vectors.reshape(-1, dimensions)
        posteriors = posteriors.reshape(-1, num_labels)
        weights = posteriors.sum(1)
        vectors = jnp.where(weights[:, None] == 0, vectors[weights.argmax()], vectors)
        unit = lax.stop_gradient(jnp.ptp(vectors, 0))  # in which no square overflows, and none underflows
        unit = jnp.where(unit == 0, 1, unit)

        def moments(weights: Array) -> tuple[Array, Array]:
            shares = normalize(weights)
            origin = vectors[shares.argmax()]  # makes the mean of a constant dimension exact
            deviations = (vectors - origin) / unit
            mean = jnp.dot(shares, deviations, precision="highest")
            return origin + mean * unit, jnp.dot(shares, (deviations - mean) ** 2, precision="highest")

        means, variances = (each.T for each in lax.map(moments, posteriors.T))
        overall = moments(weights)[1][:, None]
        return self.from_moments(posteriors.sum(0), means, variances, overall, unit[:, None], smoothing)

    def from_moments(
        self, totals: Array, means: Table, variances: Table, overall: Array, unit: Array, smoothing: ArrayLike
    ) -> "Gaussian":
        """The estimate from each label's count, mean and variance. The variances are in squares of the unit."""
        prior = _prior_variances(totals > 0, means / unit, variances, overall)
        tokens = jnp.where(totals == 0, 1, totals + smoothing)
        variances = (totals * variances + smoothing * prior) / tokens + _VARIANCE_FLOOR * prior
        variances = jnp.maximum(variances, _NEGLIGIBLE * overall)
        new = Gaussian(means, jnp.where(overall == 0, 0, log(variances) + 2 * jnp.log(unit)))
        return jax.tree.map(partial(jnp.where, totals == 0), self, new)

    def sample(self, key: Array, labels: Array) -> Array:
        means = self.means.T[labels]
        return means + jnp.exp(self.log_variances / 2).T[labels] * jax.random.normal(key, means.shape, means.dtype)


def _prior_variances(is_seen: Array, means: Table, variances: Table, overall: Array) -> Table:
    """The variance of each label's imagined tokens, in each dimension.

    A label with just one value has no variance of its own to go by. It takes the least that any label has, or less
    where another such label lies near.
    """
    varies = is_seen & (variances > _NEGLIGIBLE * overall)
    narrowest = jnp.min(variances, 1, where=varies, initial=jnp.inf, keepdims=True)

    is_point = is_seen & ~varies
    gaps = jnp.abs(means[:, :, None] - means[:, None, :])
    are_apart = is_point[:, None, :] & (gaps**2 > _NEGLIGIBLE * overall[..., None])
    to_midpoint = jnp.min((gaps / 2) ** 2, 2, where=are_apart, initial=jnp.inf)

    of_points = jnp.minimum(_MAX_PRIOR_RATIO * narrowest, to_midpoint)
    return jnp.minimum(overall, jnp.where(varies, _MAX_PRIOR_RATIO * variances, of_points))


Distribution = Multinomial | Bernoulli | Categorical | Gaussian


def checked_distribution(emissions: object) -> Distribution | Independent:
    if not isinstance(emissions, Distribution | Independent):
        raise InputError("params.emissions must be a distribution, such as Categorical(logits [symbols, labels])")
    return emissions


def initial(name: str, size: int | Sequence[int], num_labels: int, unseen: bool, key: Array | None) -> Distribution:
    """The distribution of that name: the same for every label, or, with a key, different at random."""
    names = "multinomial", "bernoulli", "categorical", "gaussian"
    if name not in names:
        raise InputError(f"unknown distribution {name!r}; {suggestion(name, names)}")
    if name != "categorical" and (unseen or np.ndim(size)):
        raise InputError(
            f"unseen, and a number of symbols for each slot, need the categorical distribution, not {name}"
        )
    sizes = tuple(int(each) + unseen for each in np.atleast_1d(size))
    shape = sum(sizes), num_labels
    table = jnp.zeros(shape) if key is None else jax.random.normal(key, shape)
    if name == "categorical":
        return Categorical(table, sizes if np.ndim(size) else None, unseen)
    if name == "gaussian":
        return Gaussian(table, jnp.zeros(shape))
    return Multinomial(table) if name == "multinomial" else Bernoulli(table)
