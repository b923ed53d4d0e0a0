"""The vectors of a frozen encoder, and a cache of them on disk.

The cache is by sentence, so it serves any split of the same data, and a run that was stopped loses little.
"""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np
import platformdirs

from jcrf._errors import notices
from jcrf.encoders._rows import vectors_of
from jcrf.encoders._transformer import Encoder

Sentences = Sequence[Sequence[str]]
Advance = Callable[[int], object]
FROZEN: Any = {"layers": "all", "pooling": "mean"}
"""Stored models and the cache rely on these, so they never change."""
_SENTENCES_AT_ONCE = 2048


def cached_vectors(encoder: Encoder, params: Any, sentences: Sentences, advance: Advance) -> np.ndarray:
    """As `vectors_of` with the options of `FROZEN`."""
    folder = Path(os.environ.get("JCRF_CACHE") or platformdirs.user_cache_path("jcrf")).expanduser()
    path = folder / "vectors" / f"{encoder.checksum}.sqlite"
    try:
        _make_private(path)
        with closing(sqlite3.connect(path, timeout=60)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, numbers BLOB, checksum BLOB)")
            parts = [sentences[i : i + _SENTENCES_AT_ONCE] for i in range(0, len(sentences) or 1, _SENTENCES_AT_ONCE)]
            return np.concatenate([_through(cache, encoder, params, part, advance) for part in parts])
    except (OSError, sqlite3.Error) as error:
        if type(error) is sqlite3.DatabaseError:  # it is damaged, and not just locked or out of reach
            with suppress(OSError):
                path.unlink()
        notices.warning("%s: vectors cannot be cached there this time (%s); JCRF_CACHE moves the cache", path, error)
        return vectors_of(encoder, params, sentences, advance, **FROZEN)


def _make_private(path: Path) -> None:
    """A text can be recovered from its vectors, so only the owner may read them."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.parent.chmod(0o700)
    path.touch(0o600)
    path.chmod(0o600)


def _through(
    cache: sqlite3.Connection, encoder: Encoder, params: Any, sentences: Sentences, advance: Advance
) -> np.ndarray:
    # An accelerator multiplies float32 matrices with fewer digits, and how few depends on its kind.
    how = [encoder._reading, jax.local_devices()[0].device_kind, jax.default_matmul_precision.value]
    keys = [hashlib.sha256(json.dumps([how, list(words)]).encode()).digest() for words in sentences]
    numbers = {key: _stored(cache, key) for key in keys}
    new = {key: words for key, words in zip(keys, sentences, strict=True) if numbers[key] is None}
    lengths = [len(words) for words in new.values()]
    advance(sum(map(len, sentences)) - sum(lengths))
    found = np.split(vectors_of(encoder, params, [*new.values()], advance, **FROZEN), np.cumsum(lengths, dtype=int))
    computed = {key: vectors.tobytes() for key, vectors in zip(new, found, strict=False)}
    with cache:
        entries = [(key, each, _checksum(key, each)) for key, each in computed.items()]
        cache.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", entries)
    joined = b"".join(numbers[key] or computed.get(key, b"") for key in keys)
    return np.frombuffer(joined, np.float32).reshape(-1, encoder.width)


def _stored(cache: sqlite3.Connection, key: bytes) -> bytes | None:
    """None where the entry is missing or damaged."""
    query = "SELECT CAST(numbers AS BLOB), CAST(checksum AS BLOB) FROM entries WHERE key = ?"
    numbers, checksum = cache.execute(query, [key]).fetchone() or (None, None)
    return numbers if numbers is not None and checksum == _checksum(key, numbers) else None


def _checksum(key: bytes, numbers: bytes) -> bytes:
    return hashlib.sha256(key + numbers).digest()
