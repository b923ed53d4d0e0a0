"""Data that is worked on in shards, and mapped from the disk, trains as it does in memory."""

import errno
import mmap
import os

import numpy as np
import pytest

import jcrf
from jcrf import _scratch
from tests.paths import QUICKSTART


@pytest.fixture
def shrink(monkeypatch):
    return lambda: [monkeypatch.setattr(_scratch, *each) for each in (("_LARGE", 64), ("_SHARD", 500))]


def test_shards_on_the_disk_give_the_run_in_memory(tmp_path, shrink):
    model, expected = jcrf.run(QUICKSTART, tmp_path / "memory", overrides={"report": False})
    shrink()
    mapped, found = jcrf.run(QUICKSTART, tmp_path / "disk", overrides={"report": False})
    assert all(found[key] == expected[key] for key in ("objective", "weights", "fingerprint", "test"))
    assert mapped.vocabulary.names() == model.vocabulary.names()


@pytest.mark.skipif(not hasattr(os, "posix_fallocate"), reason="arrays stay in memory on this system")
def test_an_array_outlives_its_memory_and_a_full_disk(shrink, monkeypatch):
    shrink()
    (array := _scratch.empty((5000,), int))[:] = np.arange(5000)
    _scratch.release()
    assert isinstance(array.base, mmap.mmap) and array.tolist() == list(range(5000))

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", full)
    assert _scratch.empty((5000,), int).base is None
