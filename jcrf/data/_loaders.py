"""Data sets with a layout or a split of their own. Each gives the layout of a plain file with the same content."""

from collections.abc import Callable
from functools import partial

import numpy as np

from jcrf.data import _conll
from jcrf.data._corpus import Corpus
from jcrf.data._datasets import PREFIX, fetch
from jcrf.data._layout import Layout
from jcrf.data._text import Block, read_text


def _block(name: str) -> Block:
    path = fetch(name)
    return Block(read_text(path), str(path))


def _wikigold(part: str, layout: Layout) -> tuple[Corpus, Layout]:
    """Every fifth document is for testing."""
    corpus, layout = _conll.parse(_block("wikigold/wikigold.conll.txt"), layout._replace(format="conll"), True)
    assert corpus.documents is not None
    return corpus.take(np.flatnonzero((corpus.documents % 5 == 4) == (part == "test"))), layout


LOADERS: dict[str, Callable[[Layout], tuple[Corpus, Layout]]] = {
    f"{PREFIX}wikigold/{part}": partial(_wikigold, part) for part in ("train", "test")
}
