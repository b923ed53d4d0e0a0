"""Bytes to blocks of whole lines, with errors that name the line."""

import bz2
import codecs
import gzip
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from jcrf._errors import InputError
from jcrf.data._corpus import MAX_LENGTH

DEFAULT_ENCODING = "utf-8-sig"
MAX_LINE = 100_000_000
"""The most characters in one line, or in one sequence or row of a stream."""
TO_BLANK_LINE = re.compile(r".*^[ \t]*\n", re.DOTALL | re.MULTILINE)

_READ_SIZE = 1 << 19
_MAX_RETURNS = 100
_RETURNS = re.compile(r"(?<!\r)\r++$", re.MULTILINE)
_FIRST_ENDS_IN_RETURN = re.compile(r"[^\r\n]*+\r")
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@dataclass(frozen=True)
class Block:
    """Consecutive whole lines of a file. Lines end in a bare line feed."""

    text: str
    source: str
    first_line: int = 1
    header: str = ""
    """The line that names the file's columns, where the format has one."""

    def where(self, index: int) -> str:
        """The place of a line, counted from 0 in this block, for a message."""
        return f"{self.source}:{self.first_line + index}"

    def lines(self) -> dict[int, str]:
        """The lines that are not blank, by their numbers in the file."""
        return {number: line for number, line in enumerate(self.text.split("\n"), self.first_line) if line.strip()}


def source_name(path: Path | None) -> str:
    return "standard input" if path is None else str(path)


def extension(source: str) -> str:
    """In lower case, and without that of the compression.

    >>> extension("train.CSV.gz")
    '.csv'
    """
    path = PurePath(source.lower())
    return PurePath(path.stem).suffix if path.suffix in _OPENERS else path.suffix


def read_pieces(
    path: Path | None,
    encoding: str = DEFAULT_ENCODING,
    bare_returns: bool = False,
    as_written: bool = False,
    encoding_advice: str = "name the file's encoding (data.encoding, or --encoding), such as cp1252 or utf-16",
) -> Iterator[Block]:
    """Whole lines, as they arrive. No path means standard input.

    A carriage return alone ends a line with `bare_returns`, or if it ends the first. Otherwise it is part of a text.
    `as_written` leaves them all in place, for offsets into the file.
    """
    source, line, pending, waiting = source_name(path), 1, [""], 0
    try:
        for text in _decoded(path, encoding, as_written):
            bare_returns = bare_returns or (line == 1 and bool(_FIRST_ENDS_IN_RETURN.match(text)))
            if bare_returns and not as_written:
                text = text.replace("\r", "\n")
            head, newline, tail = text.rpartition("\n")
            if newline:
                yield _checked(whole := "".join([*pending, head, newline]), source, line)
                line, pending, waiting = line + whole.count("\n"), [], 0
            pending.append(tail)
            if (waiting := waiting + len(tail)) > MAX_LINE:
                raise InputError(f"{source}:{line}: the line is past the limit of {MAX_LINE:,} characters")
        yield _checked("".join(pending), source, line)
    except LookupError:
        raise InputError(f"{source}: unknown encoding {encoding!r}") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{source}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += len((error.object[: error.start] + b".").splitlines()) - 1
        raise InputError(
            f"{source}:{line}: these bytes are not {encoding.removesuffix('-sig')} text; {encoding_advice}"
        ) from None


def _decoded(path: Path | None, encoding: str, as_written: bool) -> Iterator[str]:
    """The text as it arrives, without the carriage returns that stand before a line feed."""
    "".encode(encoding)  # unlike `codecs`, this refuses codecs that are not for text, such as zlib
    decoder, held = codecs.getincrementaldecoder(encoding)(), ""
    if (packed := PurePath(path or "").suffix.lower()) in (".zip", ".7z", ".zst", ".tgz", ".xlsx"):
        raise InputError(f"{path}: a {packed} file is not read; unpack it, or save it as text or as gz, bz2 or xz")
    opener = _OPENERS.get(packed, open)
    with nullcontext(sys.stdin.buffer) if path is None else opener(path, "rb") as stream:
        while data := stream.read1(_READ_SIZE):  # type: ignore[union-attr]
            text = held + decoder.decode(data)
            if as_written:
                yield text
                continue
            held = text[len(text.rstrip("\r")) :][:_MAX_RETURNS]  # a line feed may yet follow
            text = text.rstrip("\r").replace("\r\n", "\n") if "\r" in text else text
            yield _RETURNS.sub("", text) if "\r" in text else text
    yield decoder.decode(b"", final=True)


def _checked(text: str, source: str, first_line: int) -> Block:
    if (at := text.find("\0")) >= 0:
        line = first_line + text.count("\n", 0, at)
        raise InputError(f"{source}:{line}: holds a NUL character, so it is not text, or its encoding is UTF-16")
    return Block(text.removeprefix("\ufeff") if first_line == 1 else text, source, first_line)


def read_text(path: Path | None, encoding: str = DEFAULT_ENCODING, bare_returns: bool = False) -> str:
    """The whole file, with line feeds for line ends."""
    return "".join(piece.text for piece in read_pieces(path, encoding, bare_returns))


def regroup(pieces: Iterable[Block], whole: re.Pattern[str]) -> Iterator[Block]:
    """Yield what is `whole` without waiting for more input, and refuse a sequence that does not end."""
    held: list[str] = []
    line, lines, size = 1, 0, 0
    for piece in pieces:
        end = match.end() if (match := whole.match(piece.text)) else 0
        if end:
            yield Block(text := "".join([*held, piece.text[:end]]), piece.source, line)
            held, line, lines, size = [], line + text.count("\n"), 0, 0
        held.append(rest := piece.text[end:])
        lines, size = lines + rest.count("\n"), size + len(rest)
        if lines > MAX_LENGTH or size > MAX_LINE:
            limit = f"{MAX_LENGTH:,} lines" if lines > MAX_LENGTH else f"{MAX_LINE:,} characters"
            raise InputError(
                f"{piece.source}:{line}: the sequence that starts here is past the limit of {limit}; "
                "separate the sentences with blank lines"
            )
    if size:
        yield Block("".join(held), piece.source, line)
