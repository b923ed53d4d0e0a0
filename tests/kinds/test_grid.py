import json

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import jcrf
from jcrf import Tagger
from jcrf.data import _grids
from jcrf.kinds._built_in import _grid_features
from tests.kinds import samples


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grids")
    for seed, name in enumerate(("train", "test")):
        images, labels = samples.stripes(seed, 12)
        labels[0, 0, 0] = -1
        np.savez(folder / f"{name}.npz", images=images, labels=labels)
    return folder, jcrf.run(samples.config("grid", folder, "npz", train={"l2": 0.01}), folder / "run")


def test_edges_carry_a_label_beyond_a_cells_window(stripes):
    folder, (_, metrics) = stripes
    assert metrics["test"]["accuracy"] == 1 and metrics["baseline"]["test"]["accuracy"] < 0.85
    assert sum(each["support"] for each in metrics["test"]["by_type"].values()) == 12 * 18 - 1
    tagger = Tagger.load(folder / "run")
    assert tagger.labels == ("2", "10") and tagger.params["loss"] == "pseudolikelihood"
    images = [[[1, 1, 2, 2, 2]], [[0, 0, 2], [1, 1, 2]]]
    assert [each.tolist() for each in tagger.tag(images)] == [[["10"] * 5], [["2"] * 3, ["10"] * 3]]
    assert tagger.marginals(images)[1].argmax(2).tolist() == [[0] * 3, [1] * 3]
    assert tagger.tag([]) == []


def test_the_command_prints_a_grid_of_labels(stripes, cli):
    np.savez("new.npz", images=[0, 0, 2, 1, 1, 2, 1, 1], shapes=[[2, 3], [1, 2]])
    assert cli("tag", stripes[0] / "run", "new.npz") == (0, "2 2 2\n10 10 10\n\n10 10\n\n", "")
    last = json.loads(cli("tag", stripes[0] / "run", "new.npz", "--jsonl", "--marginals")[1].splitlines()[-1])
    assert last["labels"] == [["10", "10"]] and min(last["marginals"]["10"][0]) > 0.9
    assert "horizontal: 6 features, 24 weights" in cli("inspect", stripes[0] / "run")[1]


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([[[0, 7]]], r"grid 0, row 0, column 1: the colour \[7.0\] is not in the training palette"),
        ([np.zeros((2, 2, 3))], "has 3 channels a cell, and the model reads 1"),
        (np.zeros((2, 2)), r"images\[0\] has shape \(2,\)"),
        ([[[0, 1], [0]]], "must be a list of arrays"),
    ],
)
def test_an_image_that_the_model_cannot_read_is_refused(stripes, images, message):
    with pytest.raises(jcrf.InputError, match=message):
        stripes[1].model.tag(images)


def test_edges_smooth_noisy_photos_under_the_marginal_loss(tmp_path):
    random = np.random.default_rng(0)
    labels = np.broadcast_to(random.integers(0, 2, (40, 1, 1)), (40, 1, 12))
    np.savez(tmp_path / "train.npz", images=labels + random.normal(0, 1, labels.shape), labels=labels)
    sections = {"data": {"test": None, "split": {"test": 0.4}}, "train": {"max_steps": 20}}
    tagger, metrics = jcrf.run(samples.config("grid", tmp_path, "npz", **sections))
    assert (tagger.params["preset"], tagger.params["loss"]) == ("photo", "marginal")
    assert metrics["test"]["accuracy"] > max(0.85, metrics["baseline"]["test"]["accuracy"])


def test_the_default_loss_denoises_binary_grids_as_the_marginal_loss_does(tmp_path):
    random = np.random.default_rng(0)
    for name in ("train", "test"):
        labels = (gaussian_filter(random.normal(size=(10, 12, 12)), (0, 2, 2)) > 0).astype(int)
        np.savez(tmp_path / f"{name}.npz", images=labels ^ (random.random(labels.shape) < 0.25), labels=labels)

    def run(**model):
        return jcrf.run(samples.config("grid", tmp_path, "npz", model=model, train={"max_steps": 25}))

    tagger, default = run()
    assert (tagger.params["preset"], tagger.params["loss"]) == ("palette", "marginal")
    assert default["test"]["accuracy"] > run(loss="pseudolikelihood").metrics["test"]["accuracy"] + 0.02


def test_photos_far_from_zero_keep_their_detail_and_another_unit_is_refused(tmp_path):
    labels = np.random.default_rng(0).integers(0, 2, (20, 1, 12))
    images = 1e9 + labels + np.random.default_rng(1).normal(0, 0.1, labels.shape)
    np.savez(tmp_path / "train.npz", images=images, labels=labels)
    sections = {"data": {"test": None}, "model": {"loss": "pseudolikelihood"}, "train": {"max_steps": 20}}
    jcrf.run(samples.config("grid", tmp_path, "npz", **sections), tmp_path / "run")
    np.testing.assert_array_equal(Tagger.load(tmp_path / "run").tag(list(images)), labels.astype(str))
    with pytest.raises(jcrf.InputError, match="but in training from 1e"):
        Tagger.load(tmp_path / "run").tag(list(images / 255))


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 5, 3), (2, 2, 4)])
def test_photo_features_are_finite_for_any_shape(shape):
    cells, _ = _grid_features.photo(np.ones(shape))
    assert cells.shape == (shape[0] * shape[1], 4 * shape[2] + 9) and np.isfinite(cells).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": None}, "has no array 'labels'"),
        ({"images": np.zeros((2, 3))}, "'images' must hold numbers"),
        ({"labels": np.zeros((1, 3, 2), int)}, r"'labels' .* in the shape \(1, 2, 3\)"),
        ({"labels": np.zeros((1, 2, 3))}, "a string or an integer"),
        ({"images": np.full((1, 2, 3), np.inf)}, "grid 0, row 0, column 0: holds NaN"),
        ({"images": np.zeros(6), "shapes": [[2, 2]]}, "'shapes' gives 4 cells, but 'images' has 6"),
        ({"images": np.zeros(6), "shapes": [[-2, -3]]}, "positive integers"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, changes, message):
    arrays = {"images": np.zeros((1, 2, 3)), "labels": np.zeros((1, 2, 3), int)} | changes
    np.savez(tmp_path / "a.npz", **{name: array for name, array in arrays.items() if array is not None})
    with pytest.raises(jcrf.InputError, match=message):
        _grids.read(tmp_path / "a.npz", labelled=True)
