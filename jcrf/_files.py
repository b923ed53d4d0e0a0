"""Files of arrays with a JSON description, which are written whole or not at all, and run no code when read."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from jcrf._errors import InputError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def write_whole(path: Path, content: bytes | str) -> None:
    """Whatever happens, the path holds either its old content or the new."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    with writing(path):
        try:
            with partial.open("wb") as file:
                file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def digest(arrays: Mapping[str, np.ndarray]) -> str:
    total = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        total.update(f"{name} {array.dtype} {array.shape}".encode())
        total.update(np.ascontiguousarray(array).ravel().view(np.uint8).data)
    return total.hexdigest()


def to_bytes(kind: str, version: int, description: Any, arrays: Mapping[str, np.ndarray]) -> bytes:
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    # One key, because safetensors writes several in an order that varies.
    return save(arrays, {"jcrf": json.dumps({"kind": kind, "version": version, "sha256": digest(arrays)})})


def read(path: Path, kind: str, version: int) -> tuple[Any, dict[str, np.ndarray]]:
    """The description and arrays of a file of this kind, in this format version."""
    try:
        path.open("rb").close()  # safetensors does not say why it cannot open a file
        with safe_open(path, "numpy") as file:
            stamp = json.loads((file.metadata() or {})["jcrf"])
            if stamp["kind"] != kind:
                raise InputError(f"{path}: is a {stamp['kind']}, not a {kind}")
            if stamp["version"] != version:
                raise InputError(f"{path}: has format version {stamp['version']}, which needs a newer jcrf")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if digest(arrays) != stamp["sha256"]:
            raise InputError(f"{path}: is damaged: its content does not match its checksum")
        return json.loads(arrays.pop("description").tobytes()), arrays
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError):
        raise InputError(
            f"{path}: is not a whole jcrf {kind}: it is cut off, damaged or another kind of file"
        ) from None
