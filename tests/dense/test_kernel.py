import logging
import re

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jcrf import InputError, dense
from tests.dense.exact import exact_kernel, lattice_matrix, photograph

COUNT = 400


def cloud(dimensions, seed=0):
    """Points that have a few dozen others within two widths."""
    return np.random.default_rng(seed).normal(size=(COUNT, dimensions)) * {1: 8, 2: 3, 3: 1.6, 5: 1}[dimensions]


@pytest.mark.parametrize(("dimensions", "most"), [(1, 0.055), (2, 0.105), (3, 0.15), (5, 0.26)])
def test_the_lattice_is_near_the_exact_kernel_and_nearer_than_to_one_of_another_width(dimensions, most):
    features = cloud(dimensions)
    found = lattice_matrix(dense.kernel(features))
    errors = [np.abs(found - exact_kernel(features / width)).sum(1).mean() for width in (1, 0.75, 1.25)]
    assert errors[0] < min(most, *errors[1:])
    assert found.min() >= 0


def test_far_points_do_not_meet_however_large_the_features_are():
    features = cloud(2)
    features[: COUNT // 2] += 1e9
    found = lattice_matrix(dense.kernel(features))
    assert not found[: COUNT // 2, COUNT // 2 :].any()
    assert np.abs(found - exact_kernel(features)).sum(1).mean() < 0.12


def test_a_masked_point_is_as_if_it_were_not_there():
    features = cloud(2)
    mask = np.arange(COUNT) % 4 > 0
    values = np.random.default_rng(1).normal(size=(COUNT, 3))
    expected = dense.convolve(dense.kernel(features[mask]), values[mask])
    features[~mask] = values[~mask] = np.nan
    found = dense.convolve(dense.kernel(features, mask=mask), values)
    assert_allclose(found[mask], expected, atol=1e-6)
    assert not found[~mask].any()
    assert not dense.convolve(dense.kernel(features, mask=np.zeros(COUNT)), values).any()


def test_lattices_of_any_size_share_a_compilation_and_a_batch():
    points = np.random.default_rng(0).random((30_000, 2))
    values = np.sin(20 * points)
    kernels = [dense.kernel(points * extent) for extent in (10, 100, 1000)]
    assert kernels[0].num_vertices < 5000 < kernels[1].num_vertices < 20_000 < kernels[2].num_vertices

    traces = []

    @jax.jit
    def run(kernel):
        traces.append(kernel)
        return dense.convolve(kernel, values)

    alone = [run(kernel) for kernel in kernels]
    assert len(traces) == 1
    together = jax.vmap(run)(jax.tree.map(lambda *parts: np.stack(parts), *kernels))  # on the largest size
    assert_allclose(together, alone, atol=1e-6)


def test_a_smaller_room_changes_no_answer():
    roomy = dense.kernel(cloud(2))
    count = int(roomy.num_vertices)
    assert_array_equal(lattice_matrix(dense.kernel(cloud(2), max_vertices=count)), lattice_matrix(roomy))
    with pytest.raises(InputError, match=f"max_vertices is {count - 1}, but the lattice .* has {count} vertices"):
        dense.kernel(cloud(2), max_vertices=count - 1)


def test_features_of_volumes_and_grey_images():
    volume = np.arange(24, dtype=np.uint8).reshape(2, 3, 4, 1)
    assert dense.bilateral_features(volume, (1, 2, 6), 2)[1, 2, 3].tolist() == [0.5, 1, 1, 11.5]
    assert dense.bilateral_features(volume[0, ..., 0], 1, 2)[2, 3].tolist() == [3, 2, 5.5]


def test_a_color_width_in_the_wrong_units_gets_a_notice(caplog):
    with caplog.at_level(logging.WARNING, "jcrf"):
        dense.bilateral_features(photograph(), 80, 13)
        dense.bilateral_features(photograph() / 255, 80, 13 / 255)
        assert not caplog.text
        dense.bilateral_features(photograph() / 255, 80, 13)
    assert "in the image's own units" in caplog.text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dense.kernel([[0.0, 1.0], [np.nan, 0.0]]), "features[1, 0] is nan, but must be finite"),
        (lambda: dense.kernel([[0.0, -np.inf]]), "features[0, 1] is -inf"),
        (lambda: dense.kernel([[1e30]]), "within 1e+12 of 0"),
        (lambda: dense.kernel(np.zeros(5)), "features has shape (5,), but needs (..., points, dimensions)"),
        (lambda: dense.kernel(np.zeros((0, 2))), "features has shape (0, 2)"),
        (lambda: dense.kernel(np.zeros((5, 187_500))), "the last axis must be the dimensions"),
        (lambda: dense.kernel([["a"]]), "features must hold real numbers"),
        (lambda: dense.kernel(np.zeros((3, 2)), mask=[1, 0]), "mask has shape (2,)"),
        (lambda: dense.kernel(np.zeros((2, 2)), mask=[1, 2]), "mask must be booleans or 0/1"),
        (lambda: jax.jit(dense.kernel)(np.zeros((3, 2))), "features is traced"),
        (lambda: dense.position_features(5, 3), "shape must be the sizes"),
        (lambda: dense.position_features((5, 0), 3), "shape[1] is 0"),
        (lambda: dense.position_features((5, 5), 0), "width is 0, but must be a positive number"),
        (lambda: dense.position_features((5, 5), (1, 2, 3)), "one for each of the 2 axes"),
        (lambda: dense.bilateral_features(np.zeros((3, 40, 50)), 80, 13), "move the channels to the last axis"),
        (lambda: dense.bilateral_features(np.zeros((4, 5, 3)), 80, np.nan), "color_width is nan"),
        (lambda: dense.convolve(dense.kernel(np.zeros((3, 2))), np.zeros(3)), "values has shape (3,)"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(InputError, match=re.escape(message)):
        call()
