"""The fully connected CRF with its N x N kernels written out, in NumPy."""

from functools import cache

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import load_sample_image

from jcrf import dense


@cache
def photograph():
    """36 x 54 pixels."""
    return np.array(load_sample_image("china.jpg")[::12, ::12])


def exact_kernel(features):
    points = features.reshape(-1, features.shape[-1])
    gaussian = np.exp(-cdist(points, points, "sqeuclidean") / 2)
    scale = gaussian.sum(1) ** -0.5
    return scale[:, None] * gaussian * scale


def lattice_matrix(kernel):
    """The matrix that the lattice multiplies by."""
    count = kernel.mask.size
    return np.asarray(dense.convolve(kernel, np.eye(count).reshape(*kernel.mask.shape, count))).reshape(count, count)


def mean_field(unaries, pairwise, iterations=5):
    """`pairwise` holds matrices and symmetric tables of rewards."""
    scores = unaries.reshape(-1, unaries.shape[-1])
    q = softmax(scores, 1)
    for _ in range(iterations):
        q = softmax(scores + sum(matrix @ q @ rewards for matrix, rewards in pairwise), 1)
    return q.reshape(unaries.shape)
