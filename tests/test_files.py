"""The files that hold models and checkpoints."""

import numpy as np

from jcrf import _files


def test_a_file_of_arrays_is_what_the_library_reads_and_copies_none():
    kinds = ["?", "u1", "i1", "u2", "i2", "f2", "u4", "i4", "f4", "u8", "i8", "f8"]
    arrays = {kind: np.arange(6).reshape(2, 3).astype(kind) for kind in kinds}
    arrays |= {"scalar": np.array(3.0), "empty": np.zeros((0, 2)), "turned": arrays["f4"].T, "big": np.ones(2, ">f4")}
    pieces = _files.to_pieces("checkpoint", 1, {"a": 1}, arrays)
    description, found = _files.read(b"".join(pieces), "checkpoint", 1)
    assert description == {"a": 1} and found.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array.astype(array.dtype.newbyteorder("=")), strict=True)
    assert any(np.shares_memory(np.frombuffer(piece, np.uint8), arrays["f8"]) for piece in pieces)
