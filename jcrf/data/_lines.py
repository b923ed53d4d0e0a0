"""Bytes to blocks of whole lines, with errors that name the line."""

import codecs
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from importlib import import_module
from io import BufferedIOBase
from itertools import chain
from pathlib import Path, PurePath
from typing import NamedTuple, cast

from jcrf._errors import InputError
from jcrf.data._corpus import MAX_LENGTH

DEFAULT_ENCODING = "utf-8-sig"
MAX_LINE = 100_000_000
"""The most characters in one line, or in one sequence or row of a stream."""
TO_BLANK_LINE = re.compile(r".*^[ \t]*\n", re.DOTALL | re.MULTILINE)

_READ_SIZE = 1 << 19
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_ARCHIVES = (".zip", ".7z", ".zst", ".tgz", ".xlsx")


class EncodingError(InputError):
    """Bytes that are not text. A reader whose encoding is set in another way gives its own advice on the `problem`."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        setting = "data.encoding to check or train, else --encoding"
        return f"{self.problem}; name the file's encoding ({setting}), such as cp1252 or utf-16"


class Block(NamedTuple):
    """Consecutive whole lines of a file. Lines end in a bare line feed."""

    text: str
    source: str
    first_line: int = 1

    def where(self, index: int) -> str:
        """The place of a line, counted from 0 in this block, for a message."""
        return f"{self.source}:{self.first_line + index}"

    def lines(self) -> dict[int, str]:
        """The lines that are not blank, by their numbers in the file."""
        return {number: line for number, line in enumerate(self.text.split("\n"), self.first_line) if line.strip()}


class File:
    """A file to be read once, as one block or as its lines arrive.

    Args:
        path: None means standard input.
        encoding: Any that Python knows.
        is_streamed: Whether blocks come as the lines arrive. Otherwise the first is the whole file.
        as_written: Whether line ends stay as they are, for offsets into the file.
    """

    def __init__(
        self, path: Path | None, encoding: str = DEFAULT_ENCODING, is_streamed: bool = False, as_written: bool = False
    ) -> None:
        self.path = path
        self.name = source_name(path)
        self._pieces = read_pieces(path, encoding, as_written)
        self.is_streamed = is_streamed

    @cached_property
    def opening(self) -> Block:
        """The first block, by which a format is known."""
        if not self.is_streamed:
            return Block("".join(piece.text for piece in self._pieces), self.name)
        texts = []
        for piece in self._pieces:
            texts.append(piece.text)
            if not piece.text.isspace():
                break
        return Block("".join(texts), self.name)

    def blocks(self) -> Iterator[Block]:
        """Whole lines, the opening first."""
        return chain([self.opening], self._pieces)

    def whole(self) -> Block:
        return Block("".join(block.text for block in self.blocks()), self.name)

    def sequences(self, to_last_end: re.Pattern[str], whole_from: re.Pattern[str] | None = None) -> Iterator[Block]:
        """Blocks that end where a sequence ends, each as soon as it is whole.

        Args:
            to_last_end: Matches a text up to the end of its last whole sequence.
            whole_from: The first block in which this is found takes in all the rest of the file.
        """
        blocks = _regrouped(self.blocks(), to_last_end) if self.is_streamed else self.blocks()
        for block in blocks:
            if whole_from and whole_from.search(block.text):
                block = block._replace(text=block.text + "".join(later.text for later in blocks))
            yield block


def source_name(path: Path | None) -> str:
    return "standard input" if path is None else str(path)


def extension(source: str) -> str:
    """In lower case, and without that of the compression.

    >>> extension("train.CSV.gz")
    '.csv'
    """
    path = PurePath(source.lower())
    return PurePath(path.stem).suffix if path.suffix in _COMPRESSIONS else path.suffix


def read_pieces(path: Path | None, encoding: str = DEFAULT_ENCODING, as_written: bool = False) -> Iterator[Block]:
    """Whole lines, as they arrive. `as_written` leaves their ends as they are, for offsets into the file."""
    source = source_name(path)
    line = 1
    try:
        "".encode(encoding)  # unlike `codecs`, this refuses codecs that are not for text, such as zlib
        with _opened(path) as stream:
            for text in _whole_lines(codecs.iterdecode(iter(partial(stream.read1, _READ_SIZE), b""), encoding)):
                if len(text) > MAX_LINE:
                    raise InputError(f"{source}:{line}: the line is past the limit of {MAX_LINE:,} characters")
                if "\r" in text and not as_written:
                    # Python's csv module on Windows ends lines in \r\r\n.
                    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
                if "\0" in text:
                    line += text.count("\n", 0, text.index("\0"))
                    raise InputError(f"{source}:{line}: holds a NUL, so it is not text, or its encoding is UTF-16")
                yield Block(text.removeprefix("\ufeff") if line == 1 else text, source, line)
                line += text.count("\n")
    except InputError:
        raise
    except LookupError:
        raise InputError(f"{source}: unknown encoding {encoding!r}") from None
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += len((error.object[: error.start] + b".").splitlines()) - 1
        name = encoding.removesuffix("-sig")
        raise EncodingError(f"{source}:{line}: these bytes are not {name} text") from None
    except Exception as error:  # each decompressor has errors of its own
        raise InputError(f"{source}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _opened(path: Path | None) -> AbstractContextManager[BufferedIOBase]:
    if path is None:
        return nullcontext(cast(BufferedIOBase, sys.stdin.buffer))
    suffix = path.suffix.lower()
    if suffix in _ARCHIVES:
        raise InputError(f"{path}: a {suffix} file is not read; unpack it, or save it as text or as gz, bz2 or xz")
    return import_module(_COMPRESSIONS[suffix]).open(path) if suffix in _COMPRESSIONS else path.open("rb")


def _whole_lines(texts: Iterable[str]) -> Iterator[str]:
    """Cut after the last line end of each text, but for a final `\\r`, which a line feed may yet follow."""
    held: list[str] = []
    size = 0
    for text in texts:
        end = text.rfind("\n") + 1 or text.rstrip("\r").rfind("\r") + 1
        if end or size + len(text) > MAX_LINE:
            yield "".join([*held, text[: end or None]])
            held = []
            size = 0
        held.append(text[end:])
        size += len(text) - end
    if size:
        yield "".join(held)


def read_text(path: Path | None, encoding: str = DEFAULT_ENCODING, as_written: bool = False) -> str:
    """The whole file."""
    return "".join(piece.text for piece in read_pieces(path, encoding, as_written))


def _regrouped(pieces: Iterable[Block], to_last_end: re.Pattern[str]) -> Iterator[Block]:
    """The same text, cut only where a sequence ends."""
    held: list[str] = []
    line = 1
    num_lines = 0
    size = 0
    for piece in pieces:
        match = to_last_end.match(piece.text)
        rest = piece.text[match.end() :] if match else piece.text
        if match:
            text = "".join([*held, match[0]])
            yield Block(text, piece.source, line)
            held = []
            line += text.count("\n")
            num_lines = 0
            size = 0
        held.append(rest)
        num_lines += rest.count("\n")
        size += len(rest)
        if num_lines > MAX_LENGTH or size > MAX_LINE:
            limit = f"{MAX_LENGTH:,} lines" if num_lines > MAX_LENGTH else f"{MAX_LINE:,} characters"
            raise InputError(
                f"{piece.source}:{line}: the sequence that starts here is past the limit of {limit}; "
                "separate the sentences with blank lines"
            )
    if size:
        yield Block("".join(held), piece.source, line)
