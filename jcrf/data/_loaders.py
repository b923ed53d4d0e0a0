"""Data sets with a layout or a split of their own. Each gives the layout of a plain file with the same content."""

from collections.abc import Callable
from functools import partial
from string import ascii_lowercase

import numpy as np

from jcrf._errors import InputError
from jcrf.data import _conll, _conllu, _npz, _segmented
from jcrf.data._corpus import Corpus
from jcrf.data._datasets import PREFIX, fetch
from jcrf.data._layout import Layout, excerpt
from jcrf.data._text import Block, read_text


def _block(name: str) -> Block:
    path = fetch(name)
    if not (text := read_text(path)).strip():
        raise InputError(f"{path}: holds no data; delete it, and it is downloaded again")
    return Block(text, str(path))


def _wikigold(part: str, layout: Layout) -> tuple[Corpus, Layout]:
    """Every fifth document is for testing."""
    corpus, layout = _conll.parse(_block("wikigold/wikigold.conll.txt"), layout._replace(format="conll"), True)
    assert corpus.documents is not None
    return corpus.take(np.flatnonzero((corpus.documents % 5 == 4) == (part == "test"))), layout


def _trec(file: str, layout: Layout) -> tuple[Corpus, Layout]:
    """A line is `COARSE:fine question`, and the label is the coarse class."""
    block = _block(f"trec_qc/{file}")
    texts, labels, lines = [], [], []
    for i, line in enumerate(block.text.split("\n")):
        classes, _, text = line.strip().partition(" ")
        if classes and (":" not in classes or not text):
            raise InputError(f"{block.where(i)}: expected `COARSE:fine question`, not {excerpt(line)}")
        if classes:
            texts.append(text)
            labels.append(classes.partition(":")[0])
            lines.append(block.first_line + i)
    corpus = Corpus(np.ones(len(texts), int), {"text": texts}, labels, source=block.source, lines=np.array(lines))
    return corpus, Layout("tsv", ("text", "label"), layout.encoding, label="label", text="text")


def _ocr(size: str, part: str, layout: Layout) -> tuple[Corpus, Layout]:
    """The small task trains on fold 1 alone, and the large one tests on fold 0 alone."""
    path = fetch("ocr/letters.npz")
    arrays = _npz.load(path, ("pixels", "labels", "lengths", "folds"))
    if missing := sorted({"pixels", "labels", "lengths", "folds"} - set(arrays)):
        raise InputError(f"{path}: has no array {missing[0]!r}")
    folds = arrays["folds"]
    if folds.shape != arrays["lengths"].shape or not np.isin(arrays["labels"], range(26)).all():
        raise InputError(f"{path}: needs a fold for each word, and labels from 0 for a to 25 for z")
    letters = np.array(list(ascii_lowercase))[arrays["labels"].astype(int)]
    corpus = _npz.from_arrays({**arrays, "vectors": arrays["pixels"], "labels": letters}, str(path), labelled=True)
    training = folds == 1 if size == "small" else folds != 0
    return corpus.take(np.flatnonzero(training == (part == "train"))), Layout("npz", ("label",), layout.encoding)


def _segmentation(part: str, layout: Layout) -> tuple[Corpus, Layout]:
    words, _ = _conllu.parse(_block(f"uner_zh_gsdsimp/zh_gsdsimp-ud-{part}.iob2"), Layout("conllu"), True)
    return _segmented.from_words(words), Layout("segmented", ("word", "label"), layout.encoding)


_PARTS = ("train", "test")
_BY_NAME: dict[str, Callable[[Layout], tuple[Corpus, Layout]]] = {
    **{f"wikigold/{part}": partial(_wikigold, part) for part in _PARTS},
    "trec_qc/train": partial(_trec, "train_5500.label"),
    "trec_qc/test": partial(_trec, "TREC_10.label"),
    **{f"ocr/{part}": partial(_ocr, "small", part) for part in _PARTS},
    **{f"ocr/{size}/{part}": partial(_ocr, size, part) for size in ("small", "large") for part in _PARTS},
    **{f"uner_zh_gsdsimp/segmented/{part}": partial(_segmentation, part) for part in ("train", "dev", "test")},
}
LOADERS = {PREFIX + name: loader for name, loader in _BY_NAME.items()}
