"""The one progress display, on standard error: bars on a terminal, and elsewhere a notice every ten seconds."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Protocol

from jcrf._errors import notices, printable

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_NOTICES = 10


class Update(Protocol):
    """Says what is going on now, and how much is done."""

    def __call__(self, text: str, done: int = 0) -> None: ...


def showing(text: str, total: int | None = None) -> AbstractContextManager[Update]:
    """Show the progress of a task while the context lasts. A task inside another gets a further line.

    Args:
        text: What a terminal shows until the first update.
        total: How much there is to do, if that is known.
    """
    stream = getattr(sys.stderr, "rich_proxied_file", sys.stderr)  # while a bar is shown, rich stands in for the stream
    return _bar(text, total) if stream and stream.isatty() else nullcontext(_occasional_notices())


@contextmanager
def counting(what: str, total: int) -> Iterator[Callable[[int], None]]:
    """As `showing`, for a task that counts. It gives a function to tell how many more are done."""
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        update(f"{what}: {done:,} of {total:,}", done)

    with showing(what, total) as update:
        yield advance


@cache
def _bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    console = Console(stderr=True, soft_wrap=True)  # a notice's paths and settings stay whole, to be copied
    return Progress(*columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False)


@contextmanager
def _bar(text: str, total: int | None) -> Iterator[Update]:
    bars = _bars()
    task = bars.add_task(text, total=total)
    bars.start()
    try:
        yield lambda text, done=0: bars.update(task, description=printable(text), completed=done)
    finally:
        if len(bars.tasks) == 1:
            bars.stop()
        bars.remove_task(task)


def _occasional_notices() -> Update:
    last = time.monotonic()

    def update(text: str, done: int = 0) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_NOTICES:
            last = time.monotonic()
            notices.info("%s", text)

    return update
