"""What a tagger answers with."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jcrf.data import Corpus


class Candidate(NamedTuple):
    """One way to label a sentence."""

    labels: list[str]
    probability: float


class Entity(NamedTuple):
    """The fields are those that `jcrf tag --jsonl` writes. A range leaves out its end."""

    text: str
    type: str
    start: int
    end: int
    """Its characters in the raw text or, where there was none, in the tokens joined by spaces."""
    tokens: tuple[int, int]
    """Its range among the sentence's tokens."""
    probability: float
    """Of exactly this span and type, so of its neighbours' not continuing it too."""


class Contribution(NamedTuple):
    """One term of the difference between two label sequences' scores."""

    position: int
    kind: str
    """`attribute`, `transition` (into this position), `bias`, `start` or `end`."""
    name: str
    score: float
    """Positive where it speaks for the prediction, and negative for the rival."""


class Explanation(NamedTuple):
    """The predicted labels against the best valid ones that have a rival label at one position."""

    position: int
    label: str
    rival: str
    margin: float
    """log p(labels) - log p(rival_labels), which is the sum of the contributions' scores."""
    contributions: list[Contribution]
    """Largest first. Those that are 0 are left out."""
    labels: list[str]
    rival_labels: list[str]


for _result in (Candidate, Entity, Contribution, Explanation):
    _result.__module__ = "jcrf.tagger"  # the public name, by which pickles know it


def words(corpus: Corpus) -> Sequence[str]:
    """What stands for each token in a result.

    Args:
        corpus: The tokens.

    Returns:
        Its `word` column, or else its first.
    """
    return corpus.columns.get("word") or next(iter(corpus.columns.values()), None) or ["_"] * corpus.num_tokens


def texts_and_offsets(corpus: Corpus) -> tuple[Sequence[str], NDArray[np.integer]]:
    """Each sequence's raw text, or else its tokens joined by spaces; and the tokens' characters [tokens, 2] in that."""
    if corpus.texts is not None and corpus.offsets is not None:
        return corpus.texts, corpus.offsets
    tokens = words(corpus)
    sizes = np.array([len(token) for token in tokens], int)
    before = np.r_[0, (sizes + 1).cumsum()]
    begins = before[:-1] - np.repeat(before[corpus.starts], corpus.lengths)
    return [" ".join(sentence) for sentence in corpus.split(tokens)], np.c_[begins, begins + sizes]
