"""The permutohedral lattice, built on the host: which vertices surround each point, and which are neighbours.

Features with D dimensions are embedded in the plane of R^(D+1) whose coordinates sum to 0. The lattice's vertices are
the integer points of that plane whose coordinates all have the same remainder modulo D+1. They cut it into equal
simplices, and each has two neighbours along each of D+1 axes. Only the vertices around some point are kept.

References:
    Adams, Baek and Davis, 2010. Fast high-dimensional filtering using the permutohedral lattice.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt64


class Lattice(NamedTuple):
    """Vertices are numbered from 1, in order of first use. Number 0 stands for any vertex that is not kept."""

    corners: Int[np.ndarray, "points corners"]
    weights: Float[np.ndarray, "points corners"]
    """Each point's barycentric coordinates in its simplex."""
    neighbors: Int[np.ndarray, "axes 2 vertices"]


def build(features: Float[np.ndarray, "points dimensions"]) -> Lattice:
    """The lattice on which splatting, blurring and slicing approximate a Gaussian filter of deviation 1."""
    size = features.shape[1] + 1
    origins, ranks, weights = _enclosing_simplices(features @ _embedding(size - 1))

    # A vertex is known by a linear hash of its coordinates, so a step along an axis adds a constant to the hash.
    # At 64 bits, the chance that any two of a million vertices collide is under one in a million.
    multipliers = np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64)
    steps = multipliers.sum() - np.uint64(size) * multipliers
    # From each corner to the next is one step, along the axes in order of falling rank.
    moves = np.empty(ranks.shape, np.uint64)
    np.put_along_axis(moves, (size - ranks) % size, steps, axis=1)
    moves[:, 0] = origins.astype(np.uint64) @ multipliers
    hashes, inverse = np.unique(moves.cumsum(1).ravel(), return_inverse=True)

    numbers = _by_first_use(inverse, len(hashes))
    neighbors = np.zeros((size, 2, len(hashes) + 1), np.int32)
    for axis, step in enumerate(steps):
        lower, upper = _pairs(hashes, step)
        neighbors[axis, 0, numbers[upper]] = numbers[lower]
        neighbors[axis, 1, numbers[lower]] = numbers[upper]
    return Lattice(numbers[inverse].reshape(ranks.shape), weights, neighbors)


def row_sums(lattice: Lattice) -> Float[np.ndarray, " points"]:
    """The filter, applied to a value of 1 at each point."""
    values = np.bincount(lattice.corners.ravel(), lattice.weights.ravel(), lattice.neighbors.shape[-1])
    for lower, upper in lattice.neighbors:
        values = values + (values[lower] + values[upper]) / 2
    sums: np.ndarray = (values[lattice.corners] * lattice.weights).sum(1)
    return sums


def _embedding(dimensions: int) -> Float[np.ndarray, "dimensions dimensions+1"]:
    """Orthogonal rows that span the plane, as long as the deviation of the lattice's filter."""
    counts = np.arange(1, dimensions + 1)
    basis = np.tri(dimensions, dimensions + 1)
    basis[counts - 1, counts] = -counts
    deviation = (dimensions + 1) * np.sqrt(2 / 3)
    embedding: np.ndarray = deviation * basis / np.linalg.norm(basis, axis=1, keepdims=True)
    return embedding


def _enclosing_simplices(points: Float[np.ndarray, "points size"]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's simplex, and its barycentric coordinates there.

    A simplex is given by its origin, the corner whose coordinates are multiples of D+1, and by the ranks of the point's
    offsets from that origin, with 0 for the largest.
    """
    size = points.shape[1]
    scaled = points / size
    multiples = np.rint(scaled).astype(np.int64)
    ranks = np.empty_like(multiples)
    np.put_along_axis(ranks, np.argsort(multiples - scaled, axis=1, kind="stable"), np.arange(size), axis=1)
    # Rounding may have left the plane. Round the coordinates that were moved furthest the other way.
    corrections, ranks = np.divmod(ranks + multiples.sum(1, keepdims=True), size)
    multiples -= corrections

    rising = np.empty_like(scaled)
    np.put_along_axis(rising, size - 1 - ranks, scaled - multiples, axis=1)
    weights = np.diff(rising, axis=1, prepend=rising[:, -1:] - 1)
    return multiples * size, ranks, weights


def _by_first_use(uses: Int[np.ndarray, " uses"], count: int) -> Int[np.ndarray, " count"]:
    """New numbers from 1 up, with which nearby points read nearby memory."""
    first = np.full(count, len(uses))
    np.minimum.at(first, uses, np.arange(len(uses)))
    numbers = np.empty(count, np.int32)
    numbers[np.argsort(first)] = np.arange(1, count + 1)
    return numbers


def _pairs(hashes: UInt64[np.ndarray, " vertices"], step: np.uint64) -> tuple[np.ndarray, np.ndarray]:
    """The indices i and j of the sorted hashes for which hashes[i] + step is hashes[j]."""
    wanted = hashes + step
    places = np.searchsorted(hashes, wanted).clip(max=len(hashes) - 1)
    is_found = hashes[places] == wanted
    return np.flatnonzero(is_found), places[is_found]
