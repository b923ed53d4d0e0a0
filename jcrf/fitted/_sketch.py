"""A record of a training set that tells whether another set overlaps it, and from which no text can be read."""

import hashlib
from array import array
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jcrf._share import Share
from jcrf.data import Corpus

BITS_PER_SEQUENCE = 4
"""So few that about a fifth of all possible sequences seem to be in the set: a guess at one cannot be confirmed."""
MIN_BITS = 512
MIN_OVERLAP = 0.2
"""Any two samples of a language share some sentences."""
SIGNIFICANCE = 1e-3


class Sketch(NamedTuple):
    """A Bloom filter with one hash function."""

    bits: NDArray[np.uint8]
    """Packed, eight to a byte."""

    @staticmethod
    def of(corpus: Corpus, share: Share) -> "Sketch":
        """Of a training set, of which this process holds the corpus."""
        size = max(BITS_PER_SEQUENCE * share.total(len(corpus)), MIN_BITS)
        is_set = np.zeros(size + -size % 8, bool)
        is_set[sequence_hashes(corpus) % len(is_set)] = True
        return Sketch(np.bitwise_or.reduce(share.gather(np.packbits(is_set))))

    def overlaps(self, hashes: NDArray[np.uint64]) -> bool:
        """Whether a good part of these distinct `sequence_hashes` is in the set, by a one-sided binomial test."""
        from scipy.special import bdtrc

        is_set = np.unpackbits(self.bits)
        chance = is_set.mean()
        hits = int(is_set[hashes % len(is_set)].sum())
        if hits <= len(hashes) * (chance + MIN_OVERLAP * (1 - chance)):
            return False
        return bool(bdtrc(hits - 1, len(hashes), chance) < SIGNIFICANCE)


def sequence_hashes(corpus: Corpus) -> NDArray[np.uint64]:
    """[sequences]: 64 bits that depend on all of a sequence's inputs and labels."""
    digests = bytearray()
    for begin, end in pairwise(accumulate(corpus.lengths.tolist(), initial=0)):
        digests += hashlib.blake2b(b"\1".join(_contents(corpus, begin, end)), digest_size=8).digest()
    return np.frombuffer(digests, "<u8")


def _contents(corpus: Corpus, begin: int, end: int) -> Iterator[bytes]:
    for strings in (*corpus.columns.values(), corpus.token_labels or ()):
        yield "\0".join(strings[begin:end]).encode(errors="surrogatepass")
    if corpus.vectors is not None:
        yield corpus.vectors[begin:end].astype("<f8").tobytes()
    for attributes in (corpus.attributes or ())[begin:end]:
        yield "\0".join(attributes).encode(errors="surrogatepass")
        yield array("d", attributes.values()).tobytes()
