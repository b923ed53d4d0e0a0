"""Data sets with a layout or a split of their own. Each gives the layout of a plain file with the same content."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from string import ascii_lowercase

import numpy as np

from jcrf._errors import InputError
from jcrf.data import _grids, _nodes
from jcrf.data._advice import excerpt
from jcrf.data._corpus import Corpus
from jcrf.data._datasets import PREFIX, downloads, fetch
from jcrf.data._layout import Layout
from jcrf.data._lines import Block, read_text
from jcrf.data._pipeline import read_files
from jcrf.data.formats import _npz, _segmented


def _block(name: str) -> Block:
    path = fetch(name)
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path}: holds no data; delete it, and it is downloaded again")
    return Block(text, str(path))


def _arrays(name: str, wanted: Sequence[str]) -> tuple[Path, dict[str, np.ndarray]]:
    path = fetch(name)
    arrays = _npz.load(path, wanted)
    missing = sorted(set(wanted) - set(arrays))
    if missing:
        raise InputError(f"{path}: has no array {missing[0]!r}")
    return path, arrays


def _as_table(layout: Layout) -> Layout:
    """The layout of a plain file of texts and their classes."""
    return Layout("tsv", ("text", "label"), layout.encoding, label="label", text="text")


def _as_npz(layout: Layout) -> Layout:
    """The layout of a plain file of vectors and their labels."""
    return Layout("npz", ("label",), layout.encoding)


def _wikigold(part: str, layout: Layout) -> tuple[Corpus, Layout]:
    """Every fifth document is for testing."""
    corpus, layout = read_files([fetch("wikigold/wikigold.conll.txt")], layout._replace(format="conll"))
    assert corpus.documents is not None
    return corpus.take(np.flatnonzero((corpus.documents % 5 == 4) == (part == "test"))), layout


def _texts(texts: list[str], labels: list[str], block: Block) -> Corpus:
    """An example for each line of the block."""
    lines = np.array(list(block.lines()))
    return Corpus(np.ones(len(texts), int), {"text": texts}, token_labels=labels, source=block.source, lines=lines)


def _trec(file: str, layout: Layout) -> tuple[Corpus, Layout]:
    """A line is `COARSE:fine question`, and the label is the coarse class."""
    block = _block(f"trec_qc/{file}")
    texts = []
    labels = []
    for number, line in block.lines().items():
        classes, _, text = line.strip().partition(" ")
        if ":" not in classes or not text:
            raise InputError(f"{block.source}:{number}: expected `COARSE:fine question`, not {excerpt(line)}")
        texts.append(text)
        labels.append(classes.partition(":")[0])
    return _texts(texts, labels, block), _as_table(layout)


def _ocr(size: str, part: str, layout: Layout) -> tuple[Corpus, Layout]:
    """The small task trains on fold 1 alone, and the large one tests on fold 0 alone."""
    path, arrays = _arrays("ocr/letters.npz", ("pixels", "labels", "lengths", "folds"))
    folds = arrays["folds"]
    if folds.shape != arrays["lengths"].shape or not np.isin(arrays["labels"], range(26)).all():
        raise InputError(f"{path}: needs a fold for each word, and labels from 0 for a to 25 for z")
    letters = np.array(list(ascii_lowercase))[arrays["labels"].astype(int)]
    corpus = _npz.from_arrays({**arrays, "vectors": arrays["pixels"], "labels": letters}, str(path))
    training = folds == 1 if size == "small" else folds != 0
    return corpus.take(np.flatnonzero(training == (part == "train"))), _as_npz(layout)


def _segmentation(part: str, layout: Layout) -> tuple[Corpus, Layout]:
    words, _ = read_files([fetch(f"uner_zh_gsdsimp/zh_gsdsimp-ud-{part}.iob2")], Layout())
    return _segmented.from_words(words), Layout("segmented", ("word", "label"), layout.encoding)


def _cora(part: str, layout: Layout) -> tuple[Corpus, Layout]:
    """Every third paper is for testing. The words have no names, so a text reads `w12 w407`, by their columns."""
    content = _block("cora/cora.content")
    cites = _block("cora/cora.cites")
    rows = [line.split() for line in content.lines().values()]
    links: dict[str, list[str]] = {row[0]: [] for row in rows}
    for number, row in zip(content.lines(), rows, strict=True):
        if len(row) != len(rows[0]) or len(row) < 3 or not set(row[1:-1]) <= {"0", "1"}:
            raise InputError(f"{content.source}:{number}: expected an id, a 0 or 1 for each word, and a class")
    for number, line in cites.lines().items():
        pair = line.split()
        if len(pair) != 2 or not all(name in links for name in pair):
            raise InputError(f"{cites.source}:{number}: expected the ids of two papers, not {excerpt(' '.join(pair))}")
        links[pair[1]].append(pair[0])
    texts = [" ".join(f"w{j}" for j, flag in enumerate(row[1:-1], 1) if flag == "1") for row in rows]
    papers = _texts(texts, [row[-1] for row in rows], content)
    nodes = _nodes.linked(papers, [row[0] for row in rows], [links[row[0]] for row in rows])
    chosen = np.flatnonzero((np.arange(len(rows)) % 3 == 2) == (part == "test"))
    return nodes.take(chosen), _as_table(layout)


def _snakes(part: str, layout: Layout) -> tuple[Corpus, Layout]:
    names = {"images": f"x_{part}", "labels": f"y_{part}", "shapes": f"shapes_{part}"}
    path, arrays = _arrays("snakes/snakes.npz", list(names.values()))
    grids = _grids.from_arrays({ours: arrays[theirs] for ours, theirs in names.items()}, str(path), labelled=True)
    return grids, _as_npz(layout)


def _horses(part: str, layout: Layout) -> tuple[Corpus, Layout]:
    """The first 200 pictures are for training."""
    path, arrays = _arrays("horses/horses32.npz", ("images", "masks"))
    grids = _grids.from_arrays({"images": arrays["images"], "labels": arrays["masks"]}, str(path), labelled=True)
    chosen = np.flatnonzero((np.arange(len(grids)) < 200) == (part == "train"))
    return grids.take(chosen), _as_npz(layout)


def _litbank(part: str, layout: Layout) -> tuple[Corpus, Layout]:
    """Every fifth novel is for testing."""
    paths = [fetch(name) for name in sorted(downloads()) if name.startswith(f"litbank/{part}/")]
    return read_files([path for path in paths if path.suffix == ".ann"], layout._replace(format="brat"))


def _ncbi_disease(file: str, layout: Layout) -> tuple[Corpus, Layout]:
    return read_files([fetch(f"ncbi_disease/NCBI{file}set_corpus.txt")], layout._replace(format="pubtator"))


_PARTS = ("train", "test")
_BY_NAME: dict[str, Callable[[Layout], tuple[Corpus, Layout]]] = {
    **{f"wikigold/{part}": partial(_wikigold, part) for part in _PARTS},
    **{f"litbank/{part}": partial(_litbank, part) for part in _PARTS},
    **{f"ncbi_disease/{part}": partial(_ncbi_disease, part) for part in _PARTS},
    "ncbi_disease/dev": partial(_ncbi_disease, "develop"),
    "trec_qc/train": partial(_trec, "train_5500.label"),
    "trec_qc/test": partial(_trec, "TREC_10.label"),
    **{f"ocr/{part}": partial(_ocr, "small", part) for part in _PARTS},
    **{f"ocr/{size}/{part}": partial(_ocr, size, part) for size in ("small", "large") for part in _PARTS},
    **{f"cora/{part}": partial(_cora, part) for part in _PARTS},
    **{f"snakes/{part}": partial(_snakes, part) for part in _PARTS},
    **{f"horses/{part}": partial(_horses, part) for part in _PARTS},
    **{f"uner_zh_gsdsimp/segmented/{part}": partial(_segmentation, part) for part in ("train", "dev", "test")},
}
LOADERS = {PREFIX + name: loader for name, loader in _BY_NAME.items()}
