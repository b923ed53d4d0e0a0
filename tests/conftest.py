import gc
import io
import os
import signal
import sys
from pathlib import Path

import jax
import pytest

from jcrf.cli import main
from tests import compilation

# The tests run on the CPU, unless JAX_PLATFORMS names an accelerator. All the workers then share its memory.
jax.config.update("jax_platforms", os.environ.setdefault("JAX_PLATFORMS", "cpu"))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
compilation.make_quick()
gc.set_threshold(100_000)  # tracing makes many objects that live long, and each collection would walk them again
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs start with Ctrl-C ignored


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    """JAX's caches grow to millions of objects. Hide what a test leaves behind from later garbage collections.

    Folders share few compilations, so between them the caches are emptied, and their memory is used again.
    """
    if nextitem is not None and nextitem.path.parent != item.path.parent:
        jax.clear_caches()
        gc.unfreeze()
        gc.collect()
    gc.freeze()


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture
def on_cpu():
    """For what only a CPU runs, whatever the default device is."""
    with jax.default_device("cpu"):
        yield


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("JCRF_DATA"):
        pytest.skip("needs real data: set JCRF_DATA to the folder that holds it")
    return Path(os.environ["JCRF_DATA"]).resolve()


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Run `jcrf ...` in this process, in a temporary folder. Gives (exit status, standard output, standard error)."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", ["jcrf", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run
