"""Preconditioning: a change of coordinates for attributes whose values are huge, tiny, or far from 0.

With a timestamp or a raw sensor reading, the loss is too ill-conditioned for any optimiser in float32. The change is
linear, and keeps the penalties a sum over the weights, so the objective and its optimum are the same:

- with a bias, which is not penalised, columns that lie far from 0 are centred, and the bias takes up the difference;
- with none, they and any constant column are rotated onto their principal axes, which leaves |w|^2 as it is;
- then each is divided by its size, and so is its penalty.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from jcrf import _scratch
from jcrf.features._internal import Encoded
from jcrf.models.chain_crf import Params

_LARGE = 4
_SMALL = 0.1
_FAR = 3
"""A root mean square, a greatest value, and a mean in standard deviations, past which a column is changed."""
_NOISE = 1e-13
"""What is left of a column by centring or rotation is only rounding, below this share of its terms."""


class Coordinates(NamedTuple):
    """x' = ((x - centre) @ rotation in the columns `mixed`, and else x) / sizes."""

    sizes: np.ndarray
    mixed: np.ndarray
    centre: np.ndarray
    rotation: np.ndarray

    def transform(self, params: Params) -> Params:
        """From the data's coordinates to these."""
        weights = np.array(params.weights, float)
        bias = params.bias + self.centre @ weights[self.mixed]
        weights[self.mixed] = self.rotation.T @ weights[self.mixed]
        return params._replace(weights=weights * self.sizes[:, None], bias=bias)

    def invert(self, params: Any) -> Params:
        """Back to the data's coordinates, in float64 where large terms must cancel."""
        weights = params.weights / self.sizes[:, None]
        weights[self.mixed] = self.rotation @ weights[self.mixed]
        dtype = np.float64 if len(self.mixed) else params.weights.dtype
        found = params._replace(weights=weights, bias=params.bias - self.centre @ weights[self.mixed])
        return Params(*(array.astype(dtype) for array in found))


def precondition(inputs: Encoded, has_bias: bool, l1: float, l2: float) -> tuple[Encoded, Coordinates | None]:
    """Rescale ill-conditioned features, by a change of coordinates that leaves the objective as it is.

    Args:
        inputs: The training set's.
        has_bias: Whether the model has an unpenalised bias.
        l1, l2: The penalties.

    Returns:
        The inputs in the new coordinates, and those coordinates; or, if they need none, the same inputs and None.
    """
    matrix = inputs.matrix
    count, width = matrix.shape
    if inputs.vectors is None and _scratch.is_all_ones(matrix):
        return inputs, None
    vectors = np.zeros((count, 0), matrix.dtype) if inputs.vectors is None else inputs.vectors
    present = np.bincount(matrix.indices, minlength=width)
    sizes = np.sqrt(np.bincount(matrix.indices, np.square(matrix.data, dtype=float), width) / np.maximum(present, 1))
    sizes[sizes <= _LARGE] = 1
    everywhere = [i for i in np.flatnonzero(present == count) if (np.diff(matrix[:, [i]].indptr) == 1).all()]
    full = np.r_[np.arange(vectors.shape[1]), everywhere].astype(int)
    columns = np.hstack([vectors, matrix[:, everywhere].toarray()])
    mean = columns.mean(0, float)
    spread = columns.std(0, float)
    top = np.maximum(columns.max(0), -columns.min(0))
    far = np.abs(mean) > _FAR * spread
    far &= (far & (spread > 0)).any() and (has_bias or not l1)
    changed = far | (np.hypot(mean, spread) > _LARGE) | ((top > 0) & (top < _SMALL))
    if not changed.any() and (sizes == 1).all():
        return inputs, None

    moved = columns[:, changed].astype(float)
    mixed = far[changed]
    centre = mean[far] * has_bias
    rotation = np.eye(far.sum())
    if far.any() and not has_bias:
        from scipy.linalg import lapack  # slow to import, and seldom needed

        # Jacobi's method, which finds the short axes precisely however long the others are.
        rotation = lapack.dgejsv(np.pad(moved[:, mixed], ((0, far.sum()), (0, 0))), joba=0, jobu=3, jobr=0)[2]
    turned = (moved[:, mixed] - centre) @ rotation
    moved[:, mixed] = turned * (np.abs(turned).max(0) > _NOISE * top[far] @ np.abs(rotation))
    curvature = np.square(moved).mean(0) + 8 * l2 / count
    sizes[full[changed]] = np.sqrt(np.where(curvature > 0, curvature, 1))
    columns[:, changed] = moved / sizes[full[changed]]

    values = (matrix.data / sizes[matrix.indices]).astype(matrix.dtype)
    place = vectors.shape[1]
    for i, column in zip(everywhere, columns[:, place:].T, strict=True):
        values[matrix.indices == i] = column
    inputs = inputs._replace(
        matrix=csr_array((values, matrix.indices, matrix.indptr), matrix.shape),
        vectors=None if inputs.vectors is None else columns[:, :place].astype(matrix.dtype),
    )
    return inputs, Coordinates(sizes, full[far], centre, rotation)
