import numpy as np
import pytest

import jcrf
from tests.paths import ROOT


def test_citations_lift_cora(data_dir):
    metrics = jcrf.run(ROOT / "configs/cora.yaml").metrics
    assert metrics["test"]["accuracy"] >= 0.86
    assert metrics["baseline"]["test"]["accuracy"] == pytest.approx(0.752, abs=0.01)


def test_snakes_need_their_edges(data_dir):
    metrics = jcrf.run(ROOT / "configs/snakes.yaml").metrics
    assert metrics["test"]["accuracy"] >= 0.99 and metrics["baseline"]["test"]["accuracy"] < 0.85


def test_the_first_200_horses_are_for_training(data_dir):
    train, test = (jcrf.data.read(f"dataset:horses/{part}") for part in ("train", "test"))
    assert (len(train), len(test), test.vectors.shape) == (200, 128, (128 * 32 * 32, 3))
    np.testing.assert_array_equal(test.fold(test.vectors)[0], np.load(data_dir / "horses/horses32.npz")["images"][200])
