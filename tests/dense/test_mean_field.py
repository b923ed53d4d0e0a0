import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

from jcrf import InputError, dense
from tests.dense import exact
from tests.oracles import directional_derivative, inner, random_like

K = 4
TABLE = np.random.default_rng(0).normal(size=(K, K))


@pytest.fixture(scope="module")
def picture():
    """Noisy unaries for the photograph, two sets of features and their kernels."""
    image = exact.photograph()
    rng = np.random.default_rng(0)
    blobs = gaussian_filter(rng.normal(size=(*image.shape[:2], K)), (4, 4, 0))
    unaries = (2 * blobs / blobs.std() + rng.normal(size=blobs.shape)).astype(np.float32)
    features = [dense.position_features(image.shape[:2], 2), dense.bilateral_features(image, 10, 20)]
    return unaries, features, [dense.kernel(each) for each in features]


def test_it_is_near_mean_field_with_exact_kernels(picture):
    unaries, features, (smooth, edges) = picture
    found = dense.mean_field(unaries, [(smooth, 2.0), (edges, 4.0)])
    matrices = map(exact.exact_kernel, features)
    expected = exact.mean_field(unaries, list(zip(matrices, [2 * np.eye(K), 4 * np.eye(K)], strict=True)))
    assert (found.argmax(-1) == expected.argmax(-1)).mean() > 0.98
    assert np.abs(found - expected).mean() < 0.01
    assert (unaries.argmax(-1) == expected.argmax(-1)).mean() < 0.85


def test_it_equals_pydensecrf(picture):
    """The points are moved off the faces of the simplices, where rounding decides which vertices a lattice has."""
    peer = pytest.importorskip("pydensecrf.densecrf")
    unaries, features, _ = picture

    def in_columns(array):
        return np.ascontiguousarray(array.reshape(-1, array.shape[-1]).T, np.float32)

    model = peer.DenseCRF(unaries[..., 0].size, K)
    model.setUnaryEnergy(in_columns(-unaries))
    model.addPairwiseEnergy(in_columns(features[0] + np.pi), compat=np.float32(-TABLE))
    model.addPairwiseEnergy(in_columns(features[1] + np.pi), compat=4)
    expected = np.array(model.inference(5)).T.reshape(unaries.shape)
    smooth, edges = (dense.kernel(each + np.pi) for each in features)
    assert_allclose(dense.mean_field(unaries, [(smooth, TABLE), (edges, 4.0)]), expected, atol=1e-4)


def test_a_huge_offset_and_sixteen_bits_change_nothing(picture):
    unaries, _, (smooth, edges) = picture
    eighths = np.round(8 * unaries) / 8
    pairwise = [(smooth, 2.0), (edges, 4.0)]
    expected = dense.mean_field(eighths, pairwise)
    assert_allclose(dense.mean_field(eighths + 1e6, pairwise), expected, atol=1e-6)
    narrow = dense.mean_field(eighths.astype(jnp.bfloat16), pairwise)
    assert narrow.dtype == np.float32
    assert_allclose(narrow, expected, atol=1e-6)


def small_problem():
    """A volume in which some labels are forbidden, one point has none, and one is deleted."""
    rng = np.random.default_rng(0)
    volume = rng.normal(size=(2, 3, 4, 1))
    mask = np.arange(24).reshape(2, 3, 4) != 5
    kernels = dense.kernel(dense.position_features((2, 3, 4), 1.5), mask=mask), dense.kernel(volume)
    unaries = np.where(rng.random((2, 3, 4, K)) < 0.15, -np.inf, rng.normal(size=(2, 3, 4, K)))
    unaries[0, 0, 0] = -np.inf
    unaries[~mask] = np.nan
    return unaries, kernels


def test_the_updates_are_those_of_the_formula_and_what_is_forbidden_has_probability_zero(x64):
    unaries, (smooth, other) = small_problem()
    found = np.asarray(dense.mean_field(unaries, [(smooth, 1.5), (other, TABLE)], iterations=3))
    assert not found[~np.isfinite(unaries)].any()

    kept = np.isfinite(unaries).any(-1)
    matrices = [exact.lattice_matrix(kernel)[np.ix_(kept.ravel(), kept.ravel())] for kernel in (smooth, other)]
    rewards = [1.5 * np.eye(K), (TABLE + TABLE.T) / 2]
    assert_allclose(found[kept], exact.mean_field(unaries[kept], list(zip(matrices, rewards, strict=True)), 3))


def test_first_and_second_derivatives_equal_finite_differences(x64):
    unaries, (smooth, other) = small_problem()
    weights = np.random.default_rng(1).normal(size=unaries.shape)

    def loss(point):
        scores, reward, table = point
        log_q = dense.log_mean_field(scores, [(smooth, reward), (other, table)])
        return (weights * jnp.where(log_q == -jnp.inf, 0, log_q + jnp.exp(log_q))).sum()

    along = jax.jit(lambda point, direction: jax.jvp(jax.value_and_grad(loss), [point], [direction]))
    point = unaries, np.array(1.5), TABLE
    for seed in range(4):
        direction = jax.tree.map(np.array, random_like(point, seed))
        (_, gradient), (slope, curvature) = along(point, direction)
        expected = directional_derivative(lambda x, d=direction: along(x, d)[0], point, direction)
        assert_allclose([slope, inner(gradient, direction)], expected[0], rtol=1e-6, equal_nan=False)
        jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-6, equal_nan=False), curvature, expected[1])
    assert not gradient[0][~np.isfinite(unaries)].any()


def test_with_no_kernel_or_no_iteration_it_is_a_softmax():
    unaries = np.random.default_rng(0).normal(size=(3, K))
    kernel = dense.kernel(np.zeros((3, 1)))
    for found in dense.mean_field(unaries, []), dense.mean_field(unaries, [(kernel, 5.0)], iterations=0):
        assert_allclose(found, softmax(unaries, 1), atol=1e-6)


def test_it_lowers_for_gpu_and_tpu():
    unaries, (smooth, _) = small_problem()
    gradient = jax.jit(jax.grad(lambda unaries: dense.mean_field(unaries, [(smooth, TABLE)])[1, 1, 1, 0]))
    text = jax.export.export(gradient, platforms=["cuda", "tpu"])(unaries).mlir_module()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)


ZEROS = np.zeros((2, 3, K))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda k: dense.mean_field(ZEROS.T, [(k, 1)]), "(4, 3, 2), but the kernel of pairwise[0] is for points of"),
        (lambda k: dense.mean_field(ZEROS[None], [(k, 1)]), "and so needs (2, 3, K); for a batch use jax.vmap"),
        (lambda k: dense.mean_field(np.zeros(3), [(k, 1)]), "unaries has shape (3,)"),
        (lambda k: dense.mean_field(ZEROS + np.nan, [(k, 1)]), "unaries[0, 0, 0] is nan"),
        (lambda k: dense.mean_field(ZEROS, (k, 1)), "pairwise must be a list of pairs"),
        (lambda k: dense.mean_field(ZEROS, k), "pairwise must be a list of pairs"),
        (lambda k: dense.mean_field(ZEROS, [(1, k)]), "is of type int, but must come from dense.kernel"),
        (lambda k: dense.mean_field(ZEROS, [(k, 1), (k, np.ones(K))]), "the reward of pairwise[1] has shape (4,)"),
        (lambda k: dense.mean_field(ZEROS, [(k, None)]), "must be a number or a table of numbers"),
        (lambda k: dense.mean_field(ZEROS.astype(str), [(k, 1)]), "unaries must hold real numbers"),
        (lambda k: dense.mean_field(ZEROS, [(k, np.inf)]), "must be finite"),
        (lambda k: dense.mean_field(ZEROS, [(k, 1)], iterations=-1), "iterations is -1"),
        (lambda k: dense.mean_field(ZEROS, [(jax.tree.map(lambda x: np.stack([x]), k), 1)]), "a stack of kernels"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(InputError, match=re.escape(message)):
        call(dense.kernel(dense.position_features((2, 3), 1)))
