"""How far a semi-Markov CRF should trust the texts of its training segments.

Every gold segment has such a text, so weights for texts alone would learn that nothing new is ever a segment. Texts
therefore share weights by class: their usual type, how often they were a segment, and how often they occurred and were
not. In training a candidate's class leaves the candidate out, so that a text seen once looks new.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from jcrf.features import TEXT

_COUNTS = (2, 4, 10)
_SHARES = (0.1, 0.3, 0.6, 0.9)
CLASSES = (len(_COUNTS) + 1) * (len(_SHARES) + 1)
"""For each type. They are numbered after the attributes."""


def with_classes(
    ids: NDArray[np.integer], gold: NDArray[np.integer], types: NDArray[np.integer], count: int
) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
    """The attributes [candidates, slots] to train on; and the class of each of the `count` attributes, or -1.

    `gold` lists the candidates that are segments, and `types` their types.
    """
    if ids.shape[1] <= TEXT:
        return ids, np.full(count, -1)
    rows = np.flatnonzero(ids[:, TEXT] >= 0)
    is_gold = np.bincount(gold, minlength=len(ids))
    texts = ids[rows, TEXT]
    is_known = ids[gold, TEXT] >= 0
    by_type = csr_array(
        (np.ones(is_known.sum()), (ids[gold, TEXT][is_known], types[is_known])), (count, types.max() + 1)
    )
    usual = by_type.toarray().argmax(1)
    segments = by_type.sum(1)
    occurrences = np.bincount(texts, minlength=count)

    def classes(
        usual: NDArray[np.integer], segments: NDArray[np.integer], occurrences: NDArray[np.integer]
    ) -> NDArray[np.integer]:
        shares = segments / occurrences.clip(1)
        grade = np.digitize(segments, _COUNTS) * (len(_SHARES) + 1) + np.digitize(shares, _SHARES)
        return np.where(segments > 0, count + usual * CLASSES + grade, -1)

    ids = np.pad(ids, ((0, 0), (0, 1)), constant_values=-1)
    ids[rows, -1] = classes(usual[texts], segments[texts] - is_gold[rows], occurrences[texts] - 1)
    ids[rows[segments[texts] == 1], TEXT] = -1
    return ids, classes(usual, segments, occurrences)
