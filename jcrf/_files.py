"""Files of arrays with a JSON description, which are written whole or not at all, and run no code when read."""

import hashlib
import io
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from jcrf import _scratch
from jcrf._errors import InputError
from jcrf._migrations import Arrays, Description, Migration

_MAX_HEADER = 1 << 24
_DTYPES = {"|b1": "BOOL", "|u1": "U8", "|i1": "I8"} | {
    f"<{kind}{size}": f"{kind.upper()}{8 * size}" for kind in "uif" for size in (2, 4, 8)
}


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's errors into a message that names the path."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}.partial")


def check_writable(path: Path) -> None:
    """One plain attempt. On Windows, `tempfile` would try again for hours."""
    with writing(path):
        _beside(path).touch()
        _beside(path).unlink()


def write_whole(path: Path, *pieces: bytes | memoryview | str) -> None:
    """Whatever happens, the path holds either its old content or the new."""
    partial = _beside(path)
    with writing(path):
        try:
            with partial.open("wb") as file:
                file.writelines(
                    each.encode(errors="backslashreplace") if isinstance(each, str) else each for each in pieces
                )
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def digest(arrays: Mapping[str, np.ndarray]) -> str:
    """The SHA-256 of the arrays' names, types, shapes and values."""
    total = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        total.update(f"{name} {array.dtype} {array.shape}".encode())
        flat = np.ascontiguousarray(array).ravel()
        for part in _scratch.spans(len(flat), len(flat)):
            total.update(flat[part].view(np.uint8).data)
    return total.hexdigest()


def to_pieces(
    kind: str, version: int, description: Description, arrays: Mapping[str, np.ndarray]
) -> list[bytes | memoryview]:
    """A safetensors file. That library would copy the arrays, and a checkpoint's can be most of the memory."""
    arrays = {name: np.asarray(array, array.dtype.newbyteorder("<"), order="C") for name, array in arrays.items()}
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    stamp = json.dumps({"kind": kind, "version": version, "sha256": digest(arrays)})
    entries: dict[str, Any] = {"__metadata__": {"jcrf": stamp}}
    contents = []
    end = 0
    for name in sorted(arrays, key=lambda name: (-arrays[name].itemsize, name)):  # so that each is aligned
        array = arrays[name]
        begin = end
        end = end + arrays[name].nbytes
        entries[name] = {"dtype": _DTYPES[array.dtype.str], "shape": array.shape, "data_offsets": [begin, end]}
        contents.append(array.ravel().view(np.uint8).data)
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    return [len(header).to_bytes(8, "little"), header, *contents]


def to_bytes(kind: str, version: int, description: Description, arrays: Mapping[str, np.ndarray]) -> bytes:
    return b"".join(to_pieces(kind, version, description, arrays))


def name_of(source: Path | bytes) -> str:
    return str(source) if isinstance(source, Path) else "the pickle"


def read(
    source: Path | bytes, kind: str, version: int, migrations: Mapping[int, Migration] | None = None
) -> tuple[Description, Arrays]:
    """The description and arrays of a file of this kind, brought up to this format version."""
    name = name_of(source)
    try:
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
            header = file.read(min(int.from_bytes(file.read(8), "little"), _MAX_HEADER))
            stamp = json.loads(json.loads(header)["__metadata__"]["jcrf"])
            if stamp["kind"] != kind:
                raise InputError(f"{name}: is a {stamp['kind']}, not a {kind}")
            if stamp["version"] > version:
                raise InputError(f"{name}: has format version {stamp['version']}, which needs a newer jcrf")
            file.seek(0)
            arrays = load(file.read())
        if digest(arrays) != stamp["sha256"]:
            raise InputError(f"{name}: is damaged: its content does not match its checksum")
        description = json.loads(arrays.pop("description").tobytes())
        for older in range(stamp["version"], version):
            description, arrays = (migrations or {})[older](description, arrays)
        return description, arrays
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror or error}") from None
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError):
        raise InputError(
            f"{name}: is not a whole jcrf {kind}: it is cut off, damaged or another kind of file"
        ) from None
