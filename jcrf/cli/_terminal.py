"""Results to standard output, and messages to standard error. What users wrote stays text on a terminal."""

import io
import json
import logging
import select
import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, redirect_stdout
from typing import TYPE_CHECKING, TextIO

from jcrf._errors import InputError, notices, printable

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _WholeWrites(io.RawIOBase):
    """A stream on which each write is whole or an error. The system may take only a part, as when a disk fills."""

    name = "<stdout>"

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._stream is not None and self._stream.isatty()

    def write(self, data: "ReadableBuffer") -> int:
        if self._stream is None:
            raise InputError("standard output: cannot be written: it is closed")
        # Past Python's buffer, which would keep what failed and try it again at exit.
        raw = getattr(self._stream.buffer, "raw", self._stream.buffer)
        rest = memoryview(data)
        size = len(rest)
        try:
            while rest:
                count = raw.write(rest)
                if count is None:  # a non-blocking pipe is full
                    select.select([], [raw], [])
                else:
                    rest = rest[count:]
        except BrokenPipeError:
            raise  # the reader has had enough, and the command ends quietly
        except OSError as error:
            raise InputError(f"standard output: cannot be written: {error.strerror}") from None
        return size


def checked_output() -> AbstractContextManager[object]:
    """Inside, all that goes to standard output is written at once and in full, or raises `InputError`."""
    return redirect_stdout(io.TextIOWrapper(_WholeWrites(sys.stdout), "utf-8", write_through=True))


def show(text: str) -> None:
    """In UTF-8, whatever the locale. Into a file or a pipe, tokens go exactly as they came."""
    sys.stdout.buffer.write((printable(text) if sys.stdout.isatty() else text).encode(errors="backslashreplace"))


def show_records(records: Iterable[Mapping[str, object]]) -> None:
    """As JSON Lines."""
    show("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))


def say(message: str) -> None:
    """Where standard error is closed, the message is lost, and nothing else is."""
    try:
        if sys.stderr is not None:
            print(printable(message), file=sys.stderr, flush=True)
    except OSError:
        sys.stderr = None


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say({logging.WARNING: "note: ", logging.ERROR: "error: "}.get(record.levelno, "") + record.getMessage())


_HANDLER = _Handler()


def show_notices() -> None:
    notices.addHandler(_HANDLER)
    notices.setLevel(logging.INFO)
