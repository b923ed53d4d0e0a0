"""What the templates of a grid see. Each preset gives the features of the cells, and of any pairs of them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Features = tuple[Floats, Callable[[NDArray[np.integer]], Floats]]


def palette(colours: Floats) -> Features:
    """For one-hot colours [height, width, colours]: a cell sees those of 3 x 3 cells, and an edge those of its ends."""
    height, width, count = colours.shape
    padded = np.pad(colours, ((1, 1), (1, 1), (0, 0)))
    window = np.concatenate([padded[i : i + height, j : j + width] for i in range(3) for j in range(3)], -1)
    return window.reshape(height * width, -1), lambda pairs: colours.reshape(-1, count)[pairs].reshape(-1, 2 * count)


def photo(image: Floats) -> Features:
    """For channels from 0 to 1: a cell sees its colour, its place and how it stands out; an edge sees the contrast."""
    height, width, channels = image.shape
    colour = image.reshape(-1, channels)
    y, x = np.reshape(np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij"), (2, -1))
    outward = np.maximum(abs(x), 2 * abs(y))
    border = np.maximum(abs(x), abs(y)) > 0.85
    centre = outward <= max(0.4, outward.min())
    typical = np.median(colour[border], 0), np.median(colour[centre], 0), np.median(image, 1).repeat(width, 0)
    cells = [  # the factors bring them all to about the same size, so that one penalty suits them
        np.ones_like(x),
        4 * (colour - 0.5),
        8 * (colour - 0.5) ** 2,
        8 * (colour - np.roll(colour, 1, 1)),
        (colour - colour.mean(0)) / (colour.std(0) + 0.02),
        *(x, y, x * x, y * y, x * y),
        *(3 * np.linalg.norm(colour - each, axis=1) for each in typical),
    ]

    def edges(pairs: NDArray[np.integer]) -> Floats:
        contrast = np.linalg.norm(colour[pairs[:, 0]] - colour[pairs[:, 1]], axis=1, keepdims=True)
        return np.exp(-contrast * np.array([0, 3, 10, 30], np.float32))

    return np.column_stack(cells).astype(np.float32), edges
