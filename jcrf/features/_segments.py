"""The attributes of whole segments: their length, text and shape, each other column, and the gazetteers that hold them.

Every run of tokens is a candidate, so no string is built for one. An attribute is a 64-bit hash that grows token by
token, and two share one with a chance of about 1e-19.
"""

from collections.abc import Iterator, Sequence
from hashlib import blake2b

import numpy as np

from jcrf._native.tagging import KeyTable
from jcrf.data import Corpus
from jcrf.data._internal import positions
from jcrf.features._gazetteer import Gazetteer
from jcrf.features._presets import main_column
from jcrf.features._symbols import Values, View
from jcrf.features._vocabulary import Vocabulary

TEXT = 1
"""In the result of `encode_segments`, the slot of a segment's text, where the tokens have any."""
_FACTOR = np.uint64(0x9E3779B97F4A7C15)


def _hashes(strings: Sequence[str]) -> np.ndarray:
    digests = (blake2b(string.encode(errors="surrogatepass"), digest_size=8).digest() for string in strings)
    return np.frombuffer(b"".join(digests), "<u8")


def _keys(vocabulary: Vocabulary, corpus: Corpus, longest: int) -> Iterator[np.ndarray]:
    """For each length, the attributes [tokens, slots] of the segment that ends at each token. 0 stands for none."""
    values = Values(corpus, {})
    depth = positions(corpus.lengths)
    gazetteers = {name: each for name, each in vocabulary.gazetteers.items() if isinstance(each, Gazetteer)}
    main = main_column(vocabulary.columns) if vocabulary.columns else ""
    views: list[View] = [(main, (name,)) for name in ("lower", "short_shape") if main]
    views += [(column, ()) for column in vocabulary.columns if column != main]
    hashed_views = [_hashes(strings)[codes] for strings, codes in map(values.__getitem__, views)]
    tokens = np.column_stack([np.ones(len(depth), np.uint64), *hashed_views])
    keys = np.broadcast_to(_hashes(["length", *map(ascii, views)]), tokens.shape)
    held = np.zeros((longest, len(depth), len(gazetteers)), np.uint64)
    for slot, (name, gazetteer) in enumerate(sorted(gazetteers.items())):
        begins, ends = gazetteer.matches(corpus.columns[main], corpus.lengths, longest).T
        held[ends - begins - 1, ends - 1, slot] = _hashes([f"gazetteer {name}"])
    for extra in range(longest):
        keys = (np.roll(keys, 1, axis=0) + tokens) * _FACTOR
        keys ^= keys >> np.uint64(29)
        yield np.hstack([keys, held[extra]]) * (depth >= extra)[:, None]


def segment_attributes(vocabulary: Vocabulary, corpus: Corpus, sizes: np.ndarray, min_count: int) -> np.ndarray:
    """Collect the attributes of a training set's segments.

    Args:
        vocabulary: Names the columns and the gazetteers.
        corpus: The training set.
        sizes: [tokens]: the length of the gold segment that ends at each token, or 0 where none does.
        min_count: An attribute that fewer segments have is left out.

    Returns:
        The attributes' keys, sorted, for `encode_segments`.
    """
    found = [keys[sizes == size].ravel() for size, keys in enumerate(_keys(vocabulary, corpus, sizes.max()), 1)]
    keys, counts = np.unique(np.concatenate(found), return_counts=True)
    return keys[(counts >= min_count) & (keys > 0)]


def encode_segments(vocabulary: Vocabulary, corpus: Corpus, known: np.ndarray, longest: int) -> np.ndarray:
    """Look up the attributes of every candidate segment.

    Args:
        vocabulary: Names the columns and the gazetteers.
        corpus: The tokens.
        known: From `segment_attributes`.
        longest: The most tokens in a segment.

    Returns:
        [last token, length - 1, slots]: each attribute's index among the `known`, or -1.
    """
    table = KeyTable(known)
    ids = [table.find(keys.ravel()).reshape(keys.shape) for keys in _keys(vocabulary, corpus, longest)]
    return np.stack(ids, 1)
