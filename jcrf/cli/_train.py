"""`jcrf run` and `jcrf train`: the process's devices, a progress bar, and a few lines of results."""

import ctypes
import gc
import os
import platform
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from jcrf import _config
from jcrf._errors import InputError
from jcrf._progress import console
from jcrf.cli._terminal import say, show

_HEARTBEAT_SECONDS = 30
_SLOW_STAGE_SECONDS = 0.05
_M_ARENA_MAX = -8
"""The number of that option of glibc's `mallopt`."""


class Cluster(NamedTuple):
    """The arguments of `jax.distributed.initialize`. It finds those that are None from the scheduler."""

    coordinator_address: str | None
    num_processes: int | None
    process_id: int | None


def train(
    source: Any, arguments: list[str], out: Path, resume: bool, force: bool, cluster: Cluster | None = None
) -> None:
    config: Any = _config.load(source, _config.parse_overrides(arguments))
    if config.data.train is None and "data.train" not in config.sweep:
        raise InputError(f"{source}: needs data.train: the file to train on")
    run = _import_the_trainer().run
    with _joined(cluster) as is_first, _sigterm_as_ctrl_c(), _thrift(), _progress(is_first) as on_step:
        metrics = run(config, out, resume=resume, force=force, on_step=on_step).metrics
    if is_first:
        show((out / "summary.md").read_text(encoding="utf-8") if config.sweep else _results(metrics, out))
        for line in _scores(metrics.get("final", {})):
            say(f"the saved model, trained on all the folds, {line}")
    if metrics["stop_reason"] == "interrupted":
        say("interrupted; go on with --resume")
        sys.exit(130)
    if metrics.get("failed"):
        sys.exit(1)


def _import_the_trainer() -> Any:
    """Modules live for ever, so the garbage collector's walks over them, now and at exit, would waste half a second."""
    gc.disable()
    module = import_module("jcrf.experiment")
    gc.freeze()
    gc.enable()
    return module


@contextmanager
def _thrift() -> Iterator[None]:
    """Reading and compiling each leave memory that glibc would keep, and that the next stage cannot use.

    So it is given back after each slow stage of a compilation: tracing, lowering and compiling. And all threads share
    one heap, or each that ever ran a step would keep a step's temporaries.
    """
    from jax import monitoring

    if platform.libc_ver()[0] != "glibc":
        yield
        return
    glibc = ctypes.CDLL(None)
    glibc.mallopt(_M_ARENA_MAX, 1)

    def give_back(event: str, duration_secs: float, **_: Any) -> None:
        if duration_secs > _SLOW_STAGE_SECONDS:
            glibc.malloc_trim(0)

    monitoring.register_event_duration_secs_listener(give_back)
    try:
        yield
    finally:
        monitoring.unregister_event_duration_listener(give_back)


@contextmanager
def _joined(cluster: Cluster | None) -> Iterator[bool]:
    """Gives whether this is the first process."""
    if cluster is None:
        yield True
        return
    address, count, own = cluster
    if address is not None and not (0 < int((re.fullmatch(r".+:([0-9]{1,5})", address) or "00")[1]) < 2**16):
        raise InputError(f"--coordinator needs HOST:PORT, as in localhost:29500, not {address!r}")
    if count is not None and own is not None and own >= count:
        raise InputError(f"--process-id counts from 0, so it must be less than --processes, which is {count}")
    import jax

    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM for itself
    try:
        jax.distributed.initialize(
            *cluster, heartbeat_timeout_seconds=_HEARTBEAT_SECONDS, coordinator_bind_address=_bind_address(cluster)
        )
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"cannot join the other processes: {error} Give --coordinator, --processes and --process-id"
        ) from None
    try:
        yield jax.process_index() == 0
    except KeyboardInterrupt:
        os._exit(130)
    except (InputError, ValueError, jax.errors.JaxRuntimeError) as error:
        mistake = isinstance(error, InputError)
        say(f"error: {error}" if mistake else f"error: another process may have ended: {str(error).splitlines()[0]}")
        os._exit(2 if mistake else 1)  # a normal exit would wait for the others, which are waiting for this one


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """That is how a cluster, a container or `timeout` ends a job, so it too saves a checkpoint first."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _bind_address(cluster: Cluster) -> str | None:
    """JAX would listen on every interface, even for processes that share a machine."""
    address = cluster.coordinator_address
    return address if address and address.startswith(("localhost:", "127.", "[::1]:")) else None


@contextmanager
def _progress(shown: bool) -> Iterator[Callable[[dict[str, Any]], None] | None]:
    """A bar on a terminal. In a log, a line every ten seconds."""
    if not shown:
        yield None
    elif sys.stderr and sys.stderr.isatty():
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
        with Progress(*columns, console=console(), transient=True, refresh_per_second=4) as bar:
            task = bar.add_task("reading and compiling", total=None)
            yield lambda record: bar.update(task, description=_describe(record))
    else:
        last = time.monotonic()

        def log(record: dict[str, Any]) -> None:
            nonlocal last
            if time.monotonic() - last >= 10:
                last = time.monotonic()
                say(_describe(record))

        yield log


def _describe(record: dict[str, Any]) -> str:
    names = ("epoch", "step", "objective", "batch_objective", "dev")
    return ", ".join(f"{name.replace('_', ' ')} {record[name]:.7g}" for name in names if name in record)


def _results(metrics: dict[str, Any], out: Path) -> str:
    objective = (
        "" if metrics["objective"] is None else f"objective {metrics['objective']:.2f} after {metrics['steps']} steps, "
    )
    lines = [
        f"{metrics['stop_reason']}: {objective}{metrics['active_weights']:,} active weights "
        f"of {metrics['weights']:,}, {metrics['seconds']:.1f} s"
    ]
    if "min_probability" in metrics:
        lines.append(
            f"the model tags the entities with a probability of {metrics['min_probability']:g} or more; "
            "for the best path, train with model.min_probability=none"
        )
    lines += _scores(metrics)
    if second := metrics.get("second_label"):
        lines += [f"{second['name']}, {line}" for line in _scores(second)]
    return "\n".join([*lines, f"saved in {out}", ""])


def _scores(metrics: dict[str, Any]) -> Iterator[str]:
    for name in ("dev", "test"):
        for title, scores in ((name, metrics.get(name)), (f"{name} baseline", metrics.get("baseline", {}).get(name))):
            if scores is not None:
                keys: tuple[str, ...] = (
                    ("accuracy", "macro_f1") if scores["f1"] is None else ("accuracy", "precision", "recall", "f1")
                )
                keys += tuple(key for key in ("cross_validated_f1", "sequence_accuracy") if key in scores)
                yield f"{title}: " + ", ".join(f"{key} {100 * scores[key]:.2f}" for key in keys)
