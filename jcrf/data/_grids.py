"""Grids of cells, such as images, from arrays or from a NumPy archive."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jcrf._errors import InputError
from jcrf.data._corpus import MAX_LENGTH, UNKNOWN, Corpus
from jcrf.data._lines import source_name
from jcrf.data.formats import _npz


@dataclass(frozen=True, eq=False, repr=False)
class Grids(Corpus):
    """Grids, such as images. A sequence is a grid's cells, row by row, and a cell's vector is its channels."""

    shapes: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), int))
    """[grids, 2]: height and width."""
    SEQUENCE_FIELDS = (*Corpus.SEQUENCE_FIELDS, "shapes")

    def where(self, token: int) -> str:
        grid = int(np.searchsorted(self.starts, token, side="right")) - 1
        row, column = divmod(token - self.starts[grid], self.shapes[grid, 1])
        return f"{self.source}, grid {grid}, row {row}, column {column}"

    def fold(self, values: ArrayLike) -> list[np.ndarray]:
        """Put one value a cell into the shapes of the grids.

        Args:
            values: [cells, ...], for all the grids end to end.

        Returns:
            [height, width, ...] for each grid.
        """
        parts = np.split(np.asarray(values), self.starts[1:])
        return [part.reshape(*shape, *part.shape[1:]) for part, shape in zip(parts, self.shapes, strict=False)]


def read(path: Path | None, labelled: bool) -> Grids:
    """From an npz file, or with no path from standard input."""
    return from_arrays(_npz.load(path, ("images", "labels", "shapes")), source_name(path), labelled)


def from_arrays(arrays: Mapping[str, np.ndarray], source: str, labelled: bool) -> Grids:
    """`images` is [grids, height, width, channels]; or, beside `shapes`, the cells of all grids end to end."""
    if "images" not in arrays or (labelled and "labels" not in arrays):
        raise InputError(f"{source}: has no array {'labels' if 'images' in arrays else 'images'!r}")
    images = arrays["images"]
    flat = "shapes" in arrays
    rank = 1 if flat else 3
    wanted = "cells" if flat else "grids, height, width"
    if images.dtype.kind not in "biuf" or images.ndim not in (rank, rank + 1) or not images.size:
        raise InputError(
            f"{source}: 'images' must hold numbers, as [{wanted}] or [{wanted}, channels], "
            f"not {images.dtype} of shape {images.shape}"
        )
    cells = images.shape[:rank]
    shapes = arrays["shapes"] if flat else np.tile(cells[1:], (cells[0], 1))
    if shapes.dtype.kind not in "iu" or shapes.shape[1:] != (2,) or shapes.min(initial=1) < 1:
        raise InputError(f"{source}: 'shapes' must hold each grid's height and width, as positive integers [grids, 2]")
    sizes = shapes.prod(1, dtype=float)
    if sizes.sum() != np.prod(cells):
        raise InputError(f"{source}: 'shapes' gives {sizes.sum():,.0f} cells, but 'images' has {cells[0]:,}")
    if sizes.max() > MAX_LENGTH:
        raise InputError(f"{source}, grid {sizes.argmax()}: is past the limit of {MAX_LENGTH:,} cells; cut it up")
    precision = np.float64 if images.dtype == np.float64 else np.float32  # values may lie far from 0
    vectors = images.reshape(np.prod(cells), -1).astype(precision)
    grids = Grids(sizes.astype(int), vectors=vectors, source=source, shapes=shapes.astype(int))
    finite = np.isfinite(vectors).all(1)
    if not finite.all():
        raise InputError(f"{grids.where(int(finite.argmin()))}: holds NaN or infinity")
    return replace(grids, token_labels=_labels(arrays["labels"], cells, source)) if "labels" in arrays else grids


def _labels(labels: np.ndarray, cells: tuple[int, ...], source: str) -> list[str]:
    if labels.dtype.kind not in "USbiu" or labels.shape != cells:
        raise InputError(
            f"{source}: 'labels' must hold a string or an integer for each cell, in the shape {cells}, "
            f"not {labels.dtype} of shape {labels.shape}"
        )
    values, codes = np.unique(labels.ravel(), return_inverse=True)
    names = [name or UNKNOWN for name in _npz.strings_in(values, source)]
    if values.dtype.kind == "i":
        names = [UNKNOWN if value < 0 else name for value, name in zip(values, names, strict=True)]
    return list(map(names.__getitem__, codes.tolist()))


def from_images(images: Iterable[ArrayLike]) -> Grids:
    """Each is [height, width] or [height, width, channels]."""
    try:
        arrays = [np.asarray(image) for image in images]
    except (TypeError, ValueError):
        raise InputError("the images must be a list of arrays, each [height, width, channels]") from None
    for i, array in enumerate(arrays):
        if array.ndim not in (2, 3) or array.shape[2:] != arrays[0].shape[2:] or not array.size:
            raise InputError(
                f"images[{i}] has shape {array.shape}; each must be [height, width], or [height, width, channels] "
                "with as many channels as the first"
            )
    if not arrays:
        return Grids(np.zeros(0, int))
    cells = np.concatenate([array.reshape(-1, *array.shape[2:]) for array in arrays])
    shapes = np.array([array.shape[:2] for array in arrays])
    return from_arrays({"images": cells, "shapes": shapes}, "the images", labelled=False)
