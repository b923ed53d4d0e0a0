"""One way in for every format."""

from collections.abc import Sequence
from pathlib import Path

from jcrf._errors import InputError
from jcrf.data import _conll
from jcrf.data._corpus import Corpus
from jcrf.data._layout import Layout
from jcrf.data._text import DEFAULT_ENCODING, Block, read_text


def read(
    path: str | Path, format: str | None = None, columns: Sequence[str] | None = None, encoding: str = DEFAULT_ENCODING
) -> Corpus:
    """Read a labelled file."""
    return read_labelled(path, Layout(format, None if columns is None else tuple(columns), encoding))[0]


def read_labelled(path: str | Path, layout: Layout) -> tuple[Corpus, Layout]:
    block = Block(read_text(Path(path), layout.encoding), str(path))
    corpus, layout = _conll.parse(block, layout._replace(format="conll"), labelled=True)
    if not corpus.num_tokens:
        raise InputError(f"{path}: holds no data")
    return corpus, layout
