"""`data.split`: dev sets, test sets and folds that are as unlike the training part as new data would be.

Sentences of one document share their names and their topic, so a model that has seen some of them does too well on the
others. Documents therefore stay whole. Where too few are marked, long runs of neighbouring sentences stand in for them.
"""

import numpy as np

from jcrf._errors import InputError
from jcrf._schema import Split
from jcrf.data import Corpus
from jcrf.data._internal import Grids

MANY_DOCUMENTS = 20
MAX_RUNS = 4
"""A part is drawn from several places, since a file may be sorted by its source or its genre."""
MIN_RUN_LENGTH = 25
"""Each end of a run cuts a document, so a small part has fewer runs."""


def split_corpus(corpus: Corpus, split: Split, seed: int) -> dict[str, Corpus]:
    """The part `train`, and those of `dev` and `test` that the split asks for.

    The test set is drawn first, so that it is the same for every fold and for the model that is trained on them all.
    """
    sampler = _Sampler(corpus, split, np.random.default_rng(seed))
    rest = np.arange(len(corpus))
    parts = {}
    if split.test:
        parts["test"] = sampler.share(rest, split.test, parts_left=2 if split.dev else 1)
        rest = np.setdiff1d(rest, parts["test"])
    if split.folds:
        parts["dev"] = sampler.fold(rest, split.fold, split.folds)
    elif split.dev:
        parts["dev"] = sampler.share(rest, split.dev, parts_left=1)
    parts["train"] = np.setdiff1d(rest, parts.get("dev", ()))
    return {name: corpus.take(np.sort(part)) for name, part in parts.items()}


class _Sampler:
    """Draws parts from a pool of a corpus's sequences. A group is a set of sequences that stay together."""

    def __init__(self, corpus: Corpus, split: Split, rng: np.random.Generator) -> None:
        self._corpus = corpus
        self._rng = rng
        self._has_neighbours = not (split.shuffle or isinstance(corpus, Grids) or corpus.lengths.max() == 1)
        groups = self._groups(MANY_DOCUMENTS if split.shuffle else 2)
        sizes = np.bincount(groups)
        self._num_groups = len(sizes)
        order = rng.permutation(self._num_groups)
        if self._num_groups < MANY_DOCUMENTS and np.ptp(sizes):  # the largest may be most of the data, so it trains
            order = order[np.argsort(order == sizes.argmax(), kind="stable")]
        self._ranks = np.argsort(order)[groups]

    def _groups(self, min_documents: int) -> np.ndarray:
        """The number of each sequence's group. Running text with no marks of documents is one group."""
        corpus = self._corpus
        if corpus.documents is not None:
            documents, groups = np.unique(corpus.documents, return_inverse=True)
            if len(documents) >= min_documents:
                return groups
        return np.zeros(len(corpus), int) if self._has_neighbours else np.arange(len(corpus))

    def share(self, pool: np.ndarray, share: float, parts_left: int) -> np.ndarray:
        """This share of the whole corpus, leaving enough of the pool for so many other parts."""
        ranks = np.unique(self._ranks[pool])
        if len(ranks) > 1:
            count = _count(share * self._num_groups, len(ranks) - parts_left)
            return pool[np.isin(self._ranks[pool], ranks[:count])]
        self._require(pool, 2)
        count = _count(share * len(self._corpus), len(pool) - parts_left)
        stretches = self._stretches(pool, count)
        runs = []
        for stretch, length in zip(stretches, _even_sizes(count, len(stretches)), strict=True):
            begin = self._rng.integers(len(stretch) - length + 1)
            runs.append(stretch[begin : begin + length])
        return np.concatenate(runs)

    def fold(self, pool: np.ndarray, fold: int, num_folds: int) -> np.ndarray:
        """One of the folds into which the pool is divided."""
        ranks = np.unique(self._ranks[pool])
        if len(ranks) >= num_folds:
            return pool[np.isin(self._ranks[pool], ranks[fold::num_folds])]
        self._require(pool, num_folds)
        runs = []
        for stretch in self._stretches(pool, len(pool) // num_folds):
            begin = self._rng.integers(len(stretch))  # so that another seed gives other folds
            runs.append(np.array_split(np.roll(stretch, -begin), num_folds)[fold])
        return np.concatenate(runs)

    def _stretches(self, pool: np.ndarray, part_size: int) -> list[np.ndarray]:
        """The pool in equal pieces, each of which gives a part one run."""
        ordered = pool if self._has_neighbours else self._rng.permutation(pool)
        return np.array_split(ordered, np.clip(part_size // MIN_RUN_LENGTH, 1, MAX_RUNS))

    def _require(self, pool: np.ndarray, size: int) -> None:
        corpus = self._corpus
        if len(pool) < size:
            hint = "; a blank line separates sentences" if len(corpus) == 1 else ""
            raise InputError(f"{corpus.source}: {len(corpus)} sequences are too few for data.split{hint}")


def _count(wanted: float, most: int) -> int:
    return max(min(round(wanted), most), 1)


def _even_sizes(total: int, count: int) -> list[int]:
    return [len(piece) for piece in np.array_split(np.arange(total), count)]
