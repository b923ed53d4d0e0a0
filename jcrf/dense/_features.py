"""The usual features of images and volumes, in units of the kernel's width."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import ArrayLike, Float, Real

from jcrf._arrays import AnyArray, describe, is_concrete
from jcrf._errors import InputError, check_count, notices

Widths = float | Sequence[float]

_MAX_CHANNELS = 16


def position_features(shape: Sequence[int], width: Widths) -> Float[np.ndarray, "*points dimensions"]:
    """The coordinates of a grid's cells, for a kernel that joins nearby cells.

    Args:
        shape: The grid's, such as an image's (rows, columns).
        width: The Gaussian's standard deviation, in cells: one number, or one for each axis of `shape`.

    Returns:
        Each cell's coordinates divided by the width, with the last axis first: (x, y) for an image.

    >>> position_features((2, 3), 2)[1, 2].tolist()
    [1.0, 0.5]
    """
    if np.ndim(shape) != 1 or not len(shape):
        raise InputError("shape must be the sizes of one or more axes, such as image.shape[:2]")
    sizes = [check_count(f"shape[{axis}]", size, 1) for axis, size in enumerate(shape)]
    coordinates = np.moveaxis(np.indices(sizes), 0, -1) / _widths("width", width, len(sizes), "axes")
    return coordinates[..., ::-1]


def bilateral_features(
    image: Real[ArrayLike, "*points channels"], width: Widths, color_width: Widths
) -> Float[np.ndarray, "*points dimensions"]:
    """Position and colour, for a kernel that joins nearby cells of like colour, and so stops at edges.

    Args:
        image: `[rows, columns, channels]`, or a volume with more axes before the channels. An array with only two axes
            is a grey image.
        width: The standard deviation in position, as in `position_features`.
        color_width: That in colour, in the image's own units: one number, or one for each channel.

    Returns:
        Each cell's `position_features`, and then its channels divided by `color_width`.

    >>> bilateral_features(np.full((2, 3, 3), 50), 2, 10)[1, 2].tolist()
    [1.0, 0.5, 5.0, 5.0, 5.0]
    """
    colors = on_host("image", image)
    if colors.ndim == 2:
        colors = colors[..., None]
    if colors.ndim < 3 or not colors.size or colors.shape[-1] > _MAX_CHANNELS:
        raise InputError(
            f"image has shape {np.shape(image)}, but needs (..., rows, columns, channels) with 1 to {_MAX_CHANNELS} "
            "channels; move the channels to the last axis, or for a grey volume give volume[..., None]"
        )
    color_widths = _widths("color_width", color_width, colors.shape[-1], "channels")
    if 0 < np.ptp(colors) <= 1 < color_widths.min():
        notices.warning(
            f"dense: the image's values lie within 1 of each other, so with a color_width of {color_width} "
            "all colours count as alike; give the width in the image's own units"
        )
    return np.concatenate([position_features(colors.shape[:-1], width), colors / color_widths], axis=-1)


def is_real(array: AnyArray) -> bool:
    """Whether it holds real numbers, of any type."""
    return np.can_cast(array.dtype, np.float64, "same_kind")


def on_host(name: str, values: ArrayLike | Widths) -> np.ndarray:
    """The values in NumPy's float64. The name is for the error."""
    if not is_concrete(values):
        raise InputError(
            f"{name} is traced, but a kernel is built on the host; "
            "build it outside jit, vmap and grad, and pass it in as an argument"
        )
    array = np.asarray(values)
    if not is_real(array):
        raise InputError(f"{name} must hold real numbers, not {describe(array)}")
    return array.astype(np.float64, copy=False)


def _widths(name: str, given: Widths, count: int, of_what: str) -> np.ndarray:
    widths = on_host(name, given)
    if widths.shape not in ((), (count,)) or not (widths > 0).all():
        raise InputError(
            f"{name} is {given!r}, but must be a positive number, or one for each of the {count} {of_what}"
        )
    return widths
