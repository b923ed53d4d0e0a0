"""NumPy archives: `vectors` and `labels` for the tokens of all sequences, end to end, and their `lengths`."""

import io
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jcrf._errors import InputError
from jcrf.data._advice import excerpt
from jcrf.data._corpus import Corpus, check_finite
from jcrf.data._layout import Layout
from jcrf.data._lines import File, source_name
from jcrf.data._sheet import Sheet

MAX_BYTES = 16 << 30
"""The most that an archive's arrays may take once unpacked."""

_BLOCK_TOKENS = 1 << 15


def read(file: File, layout: Layout) -> Iterator[Sheet]:
    arrays = load(file.path, ("vectors", "labels", "lengths", "words", "weight", "weights"))
    corpus = from_arrays(arrays, file.name)
    cuts = np.flatnonzero(np.diff(corpus.starts // _BLOCK_TOKENS)) + 1
    for part in map(corpus.take, np.split(np.arange(len(corpus)), cuts)) if file.is_streamed else [corpus]:
        labels = {} if part.token_labels is None else {"label": part.token_labels}
        yield Sheet(
            "npz", replace(part, columns={}, token_labels=None), {**part.columns, **labels}, has_fixed_fields=True
        )


def load(path: Path | None, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Those of the named arrays that the archive holds. Nothing is unpickled."""
    source = source_name(path)
    try:
        with zipfile.ZipFile(path or io.BytesIO(sys.stdin.buffer.read())) as archive:
            members = {item.filename.lower().removesuffix(".npy"): item for item in archive.infolist()}
            members = {name: item for name, item in members.items() if name in names}
            if sum(item.file_size for item in members.values()) > MAX_BYTES:
                raise InputError(f"{source}: its arrays are past the limit of {MAX_BYTES >> 30} GiB")
            return {name: _array(archive, item, source) for name, item in members.items()}
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{source}: cannot be read: {error.strerror}") from None
    except Exception as error:  # zipfile, its decompressors and NumPy's header parser each have errors of their own
        raise InputError(f"{source}: is damaged, or is not an npz archive: {error}") from None


def _array(archive: zipfile.ZipFile, item: zipfile.ZipInfo, source: str) -> np.ndarray:
    with archive.open(item) as stream:
        try:
            array = np.lib.format.read_array(stream, allow_pickle=False)
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            raise InputError(
                f"{source}: {item.filename} holds Python objects, which are never loaded; "
                "save numbers or strings, with the sequences end to end"
            ) from None
        if stream.read(1):  # reading to the end also has zipfile test the checksum
            raise ValueError(f"{item.filename} is longer than its shape")
    return array


def from_arrays(arrays: Mapping[str, np.ndarray], source: str) -> Corpus:
    """The corpus that an archive's arrays hold, after a check of each one's type and shape."""

    def checked(name: str, kinds: str, shape: tuple[int | None, ...], wanted: str) -> np.ndarray:
        if name not in arrays:
            raise InputError(f"{source}: has no array {name!r}, of {wanted}")
        array = arrays[name]
        fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
        if array.dtype.kind not in kinds or not array.dtype.itemsize or not fits or 0 in array.shape[1:]:
            raise InputError(f"{source}: {name!r} must hold {wanted}, not {array.dtype} of shape {array.shape}")
        return array

    vectors = checked("vectors", "biuf", (None, None), "numbers, as [tokens, dimensions]")
    tokens = len(vectors)
    lengths = checked("lengths", "iu", (None,), "an integer for each sequence (all 1 for classification)")
    if ((lengths < 0) | (lengths > tokens)).any() or lengths.astype(int).sum() != tokens:
        raise InputError(f"{source}: 'lengths' must add up to the {tokens:,} vectors, with none negative")
    corpus = Corpus(lengths.astype(int), source=source)
    check_finite(vectors, corpus)
    corpus = replace(corpus, vectors=vectors.astype(np.float64 if vectors.itemsize > 4 else np.float32, copy=False))
    if "words" in arrays:
        words = checked("words", "US", (tokens,), f"{tokens:,} strings")
        corpus = replace(corpus, columns={"word": strings_in(words, source)})
    if "labels" in arrays:
        labels = strings_in(checked("labels", "USbiu", (tokens,), f"{tokens:,} strings or integers"), source)
        corpus = replace(corpus, token_labels=labels)
    for name in sorted({"weight", "weights"} & set(arrays)):
        weights = checked(name, "iuf", (len(corpus),), f"{len(corpus):,} numbers").astype(float)
        valid = np.isfinite(weights) & (weights >= 0)
        if not valid.all():
            raise InputError(f"{source}, sequence {valid.argmin()}: the weight is not a number of 0 or more")
        corpus = replace(corpus, weights=weights)
    return corpus


def strings_in(array: np.ndarray, source: str) -> list[str]:
    try:
        values = [value.decode() if isinstance(value, bytes) else str(value) for value in array.tolist()]
        "".join(values).encode()
    except (ValueError, SystemError) as error:
        raise InputError(f"{source}: holds a string that is not Unicode text: {excerpt(str(error))}") from None
    return values
