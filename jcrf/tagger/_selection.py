"""What to label next: the sequences of which a model is least sure."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from jcrf.data import Corpus
from jcrf.data._internal import joined
from jcrf.fitted import Answers


def uncertainty(answers: Answers) -> np.ndarray:
    """Of each sequence: its tokens' mean entropy. Labelling is paid by the token, so length earns no place."""
    lengths = answers.corpus.lengths
    table = answers.label_marginals
    entropies = -(table * np.log(np.where(table > 0, table, 1))).sum(1)
    totals = np.bincount(np.repeat(np.arange(len(lengths)), lengths), entropies, len(lengths))
    return totals / np.maximum(lengths, 1)


def least_sure(blocks: Iterable[Answers], count: int) -> Corpus:
    """The `count` most uncertain distinct sequences, in that order, with no labels. Only those are kept in memory."""
    kept: dict[tuple[object, ...], tuple[float, Corpus]] = {}
    for answers in blocks:
        corpus = replace(answers.corpus, token_labels=None, inner_spans=None)
        scores = uncertainty(answers)
        floor = min(score for score, _ in kept.values()) if len(kept) == count else -1
        wanted = len(kept) + count
        order = np.argsort(-scores, kind="stable")
        for i in order[(scores[order] > floor) & (corpus.lengths[order] > 0)]:
            one = corpus.take(np.array([i]))
            inputs = *map(tuple, one.columns.values()), None if one.vectors is None else one.vectors.tobytes()
            kept.setdefault(inputs, (scores[i], one))
            if len(kept) == wanted:
                break
        kept = dict(sorted(kept.items(), key=lambda item: -item[1][0])[:count])
    return joined([one for _, one in kept.values()]) if kept else Corpus(np.zeros(0, int))
