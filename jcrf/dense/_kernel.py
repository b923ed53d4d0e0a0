"""A Gaussian kernel on any features, and its product with values at the points: splat, blur and slice."""

import math
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real, Shaped

from jcrf._arrays import anywhere, take
from jcrf._errors import InputError, check_count
from jcrf.dense import _lattice
from jcrf.dense._features import on_host

_MAX_FEATURE = 1e12
"""Past this, float64 no longer places a point within its simplex."""
_MAX_LINKS = 2**31
"""The most entries in a kernel's table of neighbours: 8 GB."""
_CHUNK = 512
"""How many points are splatted at a time, so that their weighted values stay in the cache."""
_PARTS = (2, 6, 16, 40)
"""The filter is compiled for a kernel's whole room, and for that divided by each of these."""
_SMALL_LATTICE = 4096
"""It is not compiled for a part with fewer vertices than this."""

Rows = Float[Array, "rows channels"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Kernel:
    """What `kernel` returns. It is a pytree whose shapes depend only on those of the features.

    So kernels of one size share a compilation, and can be stacked for `vmap` with `jax.tree.map`.

    Attributes:
        mask: True where a point is kept. It has the shape of the points.
        corners: The vertices of the lattice that surround each point. Rows after the last point are padding.
        weights: The point's share in each, with the kernel's normalisation.
        neighbors: Each vertex's two neighbours along each axis. Vertex 0 stands for none, and is padding.
        num_vertices: How many vertices are in use, besides vertex 0.
    """

    mask: Bool[Array, " *points"]
    corners: Int[Array, "rows corners"]
    weights: Float[Array, "rows corners"]
    neighbors: Int[Array, "axes 2 vertices"]
    num_vertices: Int[Array, ""]


def kernel(
    features: Real[ArrayLike, "*points dimensions"],
    *,
    mask: Shaped[ArrayLike, " *points"] | None = None,
    max_vertices: int | None = None,
) -> Kernel:
    """Prepare the kernel k_ij = g_ij / sqrt(sum_m g_im * sum_m g_jm), where g_ij = exp(-|f_i - f_j|^2 / 2).

    The Gaussian is approximated on a permutohedral lattice. This runs on the host, so the features cannot be traced.

    Args:
        features: D numbers for each point, divided by the kernel's width. The axes before the last are the points'.
        mask: True where a point is kept. The features of the others have no effect.
        max_vertices: The room to leave for the lattice's vertices, at 8 (D + 1) bytes each. The default, D + 1 for each
            point, is enough for any features. Less saves memory on a large volume.

    Returns:
        The kernel, for `mean_field` and `convolve`.

    Raises:
        InputError: if a feature is not finite, or the lattice has more than `max_vertices`.

    References:
        Adams, Baek and Davis, 2010. Fast high-dimensional filtering using the permutohedral lattice.
    """
    points = on_host("features", features)
    if points.ndim < 2 or not points.size:
        raise InputError(f"features has shape {points.shape}, but needs (..., points, dimensions), with none of them 0")
    kept = _checked_mask(mask, points.shape[:-1])
    _check_finite(points, kept)
    size = points.shape[-1] + 1
    capacity = size * kept.size if max_vertices is None else check_count("max_vertices", max_vertices, 1)
    if 2 * size * capacity > _MAX_LINKS:
        raise InputError(
            f"features of shape {points.shape}, with room for {capacity:,} vertices, need a lattice of over 8 GB; "
            "the last axis must be the dimensions, and max_vertices sets the room"
        )

    lattice = _lattice.build(points[kept])
    count = lattice.neighbors.shape[-1] - 1
    if count > capacity:
        raise InputError(f"max_vertices is {capacity:,}, but the lattice of these features has {count:,} vertices")
    rows = np.flatnonzero(kept)
    corners = np.zeros((kept.size + _padding(kept.size), size), np.int32)
    corners[rows] = lattice.corners
    weights = np.zeros(corners.shape)
    weights[rows] = lattice.weights / np.sqrt(_lattice.row_sums(lattice))[:, None]
    neighbors = np.zeros((size, 2, capacity + 1), np.int32)
    neighbors[..., : count + 1] = lattice.neighbors
    return Kernel(*jax.device_put([kept, corners, weights, neighbors, np.int32(count)]))


def _checked_mask(mask: ArrayLike | None, shape: tuple[int, ...]) -> Bool[np.ndarray, " *points"]:
    if mask is None:
        return np.ones(shape, bool)
    flags = on_host("mask", mask)
    if flags.shape != shape:
        raise InputError(f"mask has shape {flags.shape}, but the features are for points of shape {shape}")
    if not np.isin(flags, (0, 1)).all():
        raise InputError("mask must be booleans or 0/1")
    return flags.astype(bool)


def _check_finite(features: np.ndarray, kept: np.ndarray) -> None:
    is_wrong = ~(np.abs(features) <= _MAX_FEATURE) & kept[..., None]
    if is_wrong.any():
        index = np.argwhere(is_wrong)[0].tolist()
        raise InputError(f"features{index} is {features[*index]}, but must be finite, and within {_MAX_FEATURE:g} of 0")


def check_points(kernel: Kernel, kernel_name: str, shape: tuple[int, ...], name: str) -> None:
    """Refuse an array of this shape unless it has a row for each of the kernel's points."""
    if not isinstance(kernel, Kernel):
        raise InputError(f"{kernel_name} is of type {type(kernel).__name__}, but must come from dense.kernel(features)")
    if kernel.num_vertices.ndim:
        raise InputError(f"{kernel_name} is a stack of kernels; map over it with jax.vmap")
    points = kernel.mask.shape
    if shape[:-1] != points or not shape[-1]:
        needed = ", ".join(map(str, points))
        raise InputError(
            f"{name} has shape {shape}, but {kernel_name} is for points of shape {points}, and so needs ({needed}, K); "
            "for a batch use jax.vmap"
        )


@jax.jit
def convolve(kernel: Kernel, values: Float[ArrayLike, "*points channels"]) -> Float[Array, "*points channels"]:
    """The product of the kernel with values at its points: sum_j k_ij values_j, in which j includes i.

    Args:
        kernel: From `kernel`.
        values: Any numbers for each point.

    Returns:
        The sums, which are 0 at a deleted point.

    >>> two_pairs = kernel([[0.0], [0.0], [50.0], [50.0]])
    >>> convolve(two_pairs, jnp.array([[1.0], [3.0], [0.0], [8.0]])).round(3).ravel().tolist()
    [2.0, 2.0, 4.0, 4.0]
    """
    values = jnp.asarray(values)
    check_points(kernel, "the kernel", values.shape, "values")
    values = jnp.where(kernel.mask[..., None], values.astype(jnp.promote_types(values.dtype, jnp.float32)), 0)
    rows = to_rows(values)
    return from_rows(add_product(jnp.zeros_like(rows), kernel, rows, jnp.ones_like(rows[:, :1])), values.shape)


def _padding(count: int) -> int:
    return -count % _CHUNK


def to_rows(values: Float[Array, "*points channels"]) -> Rows:
    """A row for each point, and then zeros up to a whole number of chunks."""
    rows = values.reshape(-1, values.shape[-1])
    return jnp.pad(rows, ((0, _padding(len(rows))), (0, 0)))


def from_rows(rows: Rows, shape: tuple[int, ...]) -> Float[Array, "*points channels"]:
    return rows[: math.prod(shape[:-1])].reshape(shape)


def add_product(total: Rows, kernel: Kernel, values: Rows, scales: Float[Array, "rows 1"]) -> Rows:
    """total + kernel @ (scales * values), for values that are finite in every row.

    The scales and the sum are part of it because that spares two passes over arrays as large as the values.

    Most lattices use a small part of their room. So that they neither pay for the rest nor compile again, the filter is
    compiled for a few sizes, and the smallest that fits is chosen when it runs.
    """

    def with_room_for(size: int) -> Rows:
        weights = kernel.weights.astype(values.dtype)
        vertices = _splat(kernel.corners, weights, values, scales, size)
        vertices, _ = lax.scan(_blur, vertices, kernel.neighbors[..., :size])
        return total + _slice(kernel.corners, weights, vertices)

    room = kernel.neighbors.shape[-1]
    sizes = [room, *(room // part for part in _PARTS if room // part >= _SMALL_LATTICE)]
    choice = sum(~anywhere(kernel.num_vertices >= size) for size in sizes[1:])
    return lax.switch(choice, [partial(with_room_for, size) for size in sizes])


def _splat(corners: Array, weights: Array, values: Rows, scales: Array, size: int) -> Float[Array, "vertices channels"]:
    """Share out each point's values among the corners of its simplex."""

    def add(vertices: Array, chunk: list[Array]) -> tuple[Array, None]:
        targets, shares, rows, scale = chunk
        updates = (shares * scale)[:, :, None] * rows[:, None]
        return vertices.at[targets].add(updates, mode="promise_in_bounds", wrap_negative_indices=False), None

    chunks = [rows.reshape(-1, _CHUNK, rows.shape[1]) for rows in (corners, weights, values, scales)]
    return lax.scan(add, jnp.zeros_like(values, shape=(size, values.shape[1])), chunks)[0]


def _blur(vertices: Array, neighbors: Int[Array, "2 vertices"]) -> tuple[Array, None]:
    """Convolve with (1/2, 1, 1/2) along one axis of the lattice."""
    lower, upper = neighbors
    return vertices + (take(vertices, lower) + take(vertices, upper)) / 2, None


def _slice(corners: Array, weights: Array, vertices: Array) -> Rows:
    """Interpolate between the corners of each point's simplex. XLA fuses a sum that is written out with its gathers."""
    terms = [take(vertices, corners[:, corner]) * weights[:, corner, None] for corner in range(corners.shape[1])]
    return sum(terms[1:], terms[0])
