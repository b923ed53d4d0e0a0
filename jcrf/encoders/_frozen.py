"""The vectors of a frozen encoder, and a cache of them on disk.

The cache is by sentence or passage, so it serves other splits of the same data, and a stopped run loses little.
"""

import hashlib
import json
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import jax
import numpy as np
import platformdirs

from jcrf._errors import notices
from jcrf.encoders._pieces import Sentences, lengths_of
from jcrf.encoders._rows import Advance, vectors_of
from jcrf.encoders._transformer import Encoder, Params

_SENTENCES_AT_ONCE = 2048


def frozen_vectors(encoder: Encoder, params: Params, sentences: Sentences, advance: Advance = int) -> np.ndarray:
    """[words, width]: the mean over all layers and a word's pieces. Stored models and the cache rely on that."""
    return vectors_of(encoder, params, sentences, advance, layers="all", pooling="mean")


def cached_vectors(encoder: Encoder, params: Params, sentences: Sentences, advance: Advance = int) -> np.ndarray:
    """As `frozen_vectors`, through the cache."""
    folder = Path(os.environ.get("JCRF_CACHE") or platformdirs.user_cache_path("jcrf")).expanduser()
    path = folder / "vectors" / f"{encoder.checksum}.sqlite"
    try:
        _make_private(path)
        with closing(sqlite3.connect(path, timeout=60)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, numbers BLOB, checksum BLOB)")
            begins = range(0, max(len(sentences), 1), _SENTENCES_AT_ONCE)
            parts = [sentences[begin : begin + _SENTENCES_AT_ONCE] for begin in begins]
            return np.concatenate([_through(cache, encoder, params, part, advance) for part in parts])
    except (OSError, sqlite3.Error) as error:
        if type(error) is sqlite3.DatabaseError:  # it is damaged, and not just locked or out of reach
            with suppress(OSError):
                path.unlink()
        notices.warning("%s: vectors cannot be cached there this time (%s); JCRF_CACHE moves the cache", path, error)
        return frozen_vectors(encoder, params, sentences, advance)


def _make_private(path: Path) -> None:
    """A text can be recovered from its vectors, so only the owner may read them."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.parent.chmod(0o700)
    path.touch(0o600)
    path.chmod(0o600)


def _through(
    cache: sqlite3.Connection, encoder: Encoder, params: Params, sentences: Sentences, advance: Advance
) -> np.ndarray:
    # An accelerator multiplies float32 matrices with fewer digits, and how few depends on its kind.
    how = [encoder.reading, jax.local_devices()[0].device_kind, jax.default_matmul_precision.value]
    keys = [hashlib.sha256(json.dumps([how, list(words)]).encode()).digest() for words in sentences]
    numbers = {}
    missing = {}
    for key, words in zip(keys, sentences, strict=True):
        stored = _stored(cache, key)
        if stored is None:
            missing[key] = words
        else:
            numbers[key] = stored

    new = list(missing.values())
    lengths = lengths_of(new)
    advance(int(lengths_of(sentences).sum() - lengths.sum()))
    by_sentence = np.split(frozen_vectors(encoder, params, new, advance), lengths.cumsum())[:-1]
    numbers |= {key: vectors.tobytes() for key, vectors in zip(missing, by_sentence, strict=True)}
    with cache:
        entries = [(key, numbers[key], _checksum(key, numbers[key])) for key in missing]
        cache.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", entries)
    return np.frombuffer(b"".join(numbers[key] for key in keys), np.float32).reshape(-1, encoder.width)


def _stored(cache: sqlite3.Connection, key: bytes) -> bytes | None:
    """None where the entry is missing or damaged."""
    query = "SELECT CAST(numbers AS BLOB), CAST(checksum AS BLOB) FROM entries WHERE key = ?"
    numbers, checksum = cache.execute(query, [key]).fetchone() or (None, None)
    return numbers if numbers is not None and checksum == _checksum(key, numbers) else None


def _checksum(key: bytes, numbers: bytes) -> bytes:
    return hashlib.sha256(key + numbers).digest()
