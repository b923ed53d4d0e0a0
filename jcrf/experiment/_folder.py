"""A run's folder, and the care that nothing in it is lost, and that its files always tell of one run."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import jax
import yaml

from jcrf import _files
from jcrf._config import stored_defaults, updated
from jcrf._errors import InputError
from jcrf._schema import Config
from jcrf.training._internal import stored_identity

FINAL = "final"
"""The folder in which a cross-validated sweep trains on all the data."""

_HEADER = "# The resolved config of this run. `jcrf run` on it repeats the run.\n"
_RESULTS = ("metrics.json", "predictions.txt", "report.html", "summary.md")
_PROGRESS = ("checkpoint.jcrf", "history.jsonl")
_FILES = (*_RESULTS, *_PROGRESS, "model.jcrf", "previous.jcrf", "config.yaml")


class Folder:
    """Until `begin`, nothing in it changes. Of several processes, all read it and only the first writes.

    Args:
        path: It need not exist.
        resume, force: As for `jcrf.run`.
        sweep: For a run of a sweep, the sweep's folder and config.
    """

    def __init__(self, path: Path, resume: bool, force: bool, sweep: "tuple[Folder, Config] | None" = None) -> None:
        if resume and force:
            raise InputError("--resume goes on with a run and --force starts it again; give one of them")
        self.path = path
        self.resume = resume
        self.force = force
        self._sweep = sweep
        self.checkpoint = path / "checkpoint.jcrf"
        self.model = path / "model.jcrf"
        self.writes = jax.process_index() == 0
        self._has_begun = False

    @contextmanager
    def held(self) -> Iterator[None]:
        """No other run may use it meanwhile. The system frees the lock when a process ends, however it ends."""
        if not self.writes:
            yield
            return
        new = [each for each in (self.path, *self.path.parents) if not each.exists()]
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        with _files.writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise InputError(f"{self.path}: another run is using it now; wait, or choose another folder") from None
        try:
            self._check_free()
            yield
        finally:
            with suppress(OSError):
                Path(lock.lock_file).unlink()
            lock.release()
            for each in new:
                with suppress(OSError):  # it stays unless it is empty
                    each.rmdir()

    def _check_free(self) -> None:
        if self.force:
            return
        if not _belongs_to_a_run(self.path):
            ours = ("checkpoint.jcrf",) if self.resume else ()
            theirs = [name for name in _FILES if name not in ours and (self.path / name).exists()]
            if theirs:
                advice = "choose another folder, or give --force"
                raise InputError(f"{self.path / theirs[0]}: is not a run's own, and would be overwritten; {advice}")
        if self.resume:
            return
        if self.finished() is not None:
            raise InputError(f"{self.path}: holds a finished run; choose another folder, or overwrite it with --force")
        if self.model.exists() or self.checkpoint.exists() or self._runs():
            raise InputError(f"{self.path}: holds an unfinished run; go on with --resume, or start again with --force")

    @property
    def is_resuming(self) -> bool:
        """Whether a run that began here earlier is to go on."""
        return self.resume and (_belongs_to_a_run(self.path) or self.checkpoint.exists())

    def check_same_sweep(self, config: Config) -> None:
        """A sweep's runs are known by their numbers, which another grid would give to other settings."""
        if self.resume and _belongs_to_a_run(self.path):
            stored = self._stored().get("sweep") or {}
            ours = config.model_dump(mode="json")["sweep"]
            if list(stored.items()) != list(ours.items()):
                raise InputError(
                    f"{self.path}: holds another sweep; choose another folder, or start again with --force"
                )

    def as_begun(self, config: Config) -> Config:
        """The config to resume with: where a default has changed, it has the value with which the run began."""
        if not self.resume:
            return config
        if _belongs_to_a_run(self.path):
            stored = self._stored()
        elif self.checkpoint.exists():
            stored = stored_identity(self.checkpoint)
        elif self._sweep is not None:  # a run that its sweep had not reached
            return self._sweep[0].as_begun(config)
        else:
            return config
        return updated(config, stored_defaults(config, stored), str(self.path))

    def difference(self, config: Config) -> str:
        """The first key whose value is not that of the run that is here."""
        stored = self._stored()
        ours = config.model_dump(mode="json")
        for section in ("train", "model", "features", "data"):
            found = _first_difference(section, stored.get(section) or {}, ours[section])
            if found:
                return found
        return "the seed differs" if stored.get("seed") != config.seed else "a file that it reads has changed"

    def _stored(self) -> dict[str, Any]:
        try:
            return dict(yaml.safe_load((self.path / "config.yaml").read_bytes()))
        except (OSError, yaml.YAMLError, TypeError, ValueError):
            raise InputError(f"{self.path / 'config.yaml'}: is missing or damaged; start again with --force") from None

    def finished(self) -> dict[str, Any] | None:
        """The metrics of the run that ended here, if one did."""
        path = self.path / "metrics.json"
        if not path.is_file():
            return None
        try:
            metrics = json.loads(path.read_bytes())
            return None if metrics["stop_reason"] == "interrupted" else metrics
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path}: is not a run's own, and would be overwritten; choose another folder") from None

    def begin(self, config: Config, history: Sequence[Any] | None = None) -> None:
        """From here on the folder is this run's. An old model is `previous.jcrf` until the run has ended."""
        if not self.writes or self._has_begun:
            return
        self._has_begun = True
        if self._sweep is not None:
            self._sweep[0].begin(self._sweep[1])
        with _files.writing(self.path):
            _remove(self.path, _RESULTS if self.checkpoint.exists() and self.resume else (*_RESULTS, *_PROGRESS))
            for run in self._runs() if self.force else ():
                self.discard(run.name)
            start = config.train.init and Path(config.train.init).resolve()
            if self.model.exists() and start not in (self.path.resolve(), self.model.resolve()):
                self.model.replace(self.path / "previous.jcrf")
            self.path.mkdir(exist_ok=True)
        plain = config.model_dump(mode="json")
        if config.sweep and "kind" not in config.model.model_fields_set:
            del plain["model"]["kind"]  # each run's data chooses it
        self.write("config.yaml", _HEADER + yaml.safe_dump(plain, sort_keys=False, allow_unicode=True))
        if history is not None:
            self.write("history.jsonl", "".join(to_json(record) + "\n" for record in history))

    def _runs(self) -> list[Path]:
        return [path for path in (*self.path.glob("run-[0-9]*/"), self.path / FINAL) if _belongs_to_a_run(path)]

    def discard(self, name: str) -> None:
        """One run of a sweep. Whatever else was put in its folder stays."""
        if self.writes and _belongs_to_a_run(self.path / name):
            _remove(self.path / name, _FILES)
            with suppress(OSError):
                (self.path / name).rmdir()

    def write(self, name: str, content: str) -> None:
        if self.writes:
            _files.write_whole(self.path / name, content)

    def log(self, record: dict[str, Any]) -> None:
        if self.writes:
            with _files.writing(self.path / "history.jsonl"), (self.path / "history.jsonl").open("a") as file:
                file.write(to_json(record) + "\n")

    def finish(self, metrics: dict[str, Any]) -> None:
        """The metrics come last, as they mark the run as finished."""
        self.write("metrics.json", to_json(metrics, indent=2) + "\n")
        if metrics["stop_reason"] != "interrupted":
            self.tidy()

    def tidy(self) -> None:
        """Remove what only an unfinished run needs."""
        if self.writes:
            _remove(self.path, ["checkpoint.jcrf", "previous.jcrf"] if self.model.exists() else ["checkpoint.jcrf"])


def _first_difference(prefix: str, stored: dict[str, Any], ours: dict[str, Any]) -> str | None:
    """Keys that only one of the two has are of another release or kind, and tell nothing."""
    for key in filter(ours.__contains__, stored):
        if key == "split":
            found = _first_difference(f"{prefix}.{key}", stored[key], ours[key])
            if found:
                return found
        elif stored[key] != ours[key]:
            return f"{prefix}.{key} was {stored[key]!r}, and is now {ours[key]!r}"
    return None


def _belongs_to_a_run(folder: Path) -> bool:
    config = folder / "config.yaml"
    return config.is_file() and config.read_bytes().startswith(_HEADER.encode())


def _remove(folder: Path, names: Sequence[str]) -> None:
    for path in [*(folder / name for name in names), *folder.glob(".*.partial")]:
        path.unlink(missing_ok=True)


def to_json(value: Any, indent: int | None = None) -> str:
    """With null for NaN and infinity, which JSON lacks."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=indent)
