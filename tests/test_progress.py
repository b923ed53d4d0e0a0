"""Progress is a bar on a terminal, and an occasional notice elsewhere."""

import io
import sys

import pytest

from jcrf import _progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def bars(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    _progress._bars.cache_clear()
    yield _progress._bars
    _progress._bars.cache_clear()


def test_a_log_gets_a_notice_every_ten_seconds(monkeypatch, caplog):
    caplog.set_level("INFO", "jcrf")
    now = 0
    monkeypatch.setattr(_progress.time, "monotonic", lambda: now)
    with _progress.counting("encoding", 6000) as advance:
        for _ in range(6):
            now += 4
            advance(1000)
    assert caplog.messages == ["encoding: 3,000 of 6,000", "encoding: 6,000 of 6,000"]


def test_a_task_inside_another_shares_its_display_and_text_stays_text(monkeypatch, bars):
    terminal = Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    with _progress.showing("starting") as update:
        with _progress.counting("encoding", 10) as advance:
            advance(4)
            update("[bold]run\x1b]0;")
            bars().refresh()
        assert bars().live.is_started
    assert "encoding: 4 of 10" in terminal.getvalue() and r"[bold]run\x1b]0;" in terminal.getvalue()
    assert sys.stderr is terminal and not bars().tasks
