"""One way in for every format."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from jcrf._errors import InputError
from jcrf.data import _blocks, _conll, _datasets, _loaders
from jcrf.data._corpus import Corpus
from jcrf.data._layout import Layout, settled
from jcrf.data._text import DEFAULT_ENCODING, Block, read_pieces, read_text, source_name


def read(
    path: str | Path, format: str | None = None, columns: Sequence[str] | None = None, encoding: str = DEFAULT_ENCODING
) -> Corpus:
    """Read a labelled file."""
    return read_labelled(path, Layout(format, None if columns is None else tuple(columns), encoding))[0]


def read_labelled(source: str | Path, layout: Layout) -> tuple[Corpus, Layout]:
    if str(source) in _loaders.LOADERS:
        return _loaders.LOADERS[str(source)](layout)
    path = _datasets.locate(source)
    block = Block(read_text(path, layout.encoding), str(path))
    corpus, layout = _conll.parse(block, settled(layout, str(path)), labelled=True)
    if not corpus.num_tokens:
        raise InputError(f"{path}: holds no data")
    return corpus, layout


def stream(path: Path | None, layout: Layout) -> Iterator[tuple[Block | None, Corpus]]:
    """The file, or standard input, a block at a time. Labels are optional, and a block may hold no sequences."""
    layout = settled(layout, source_name(path))
    for block in _blocks.regroup(read_pieces(path, layout.encoding), _blocks.at_blank_line_or_document):
        corpus, layout = _conll.parse(block, layout, labelled=False)
        yield block, corpus
