"""A run's folder, and the care that nothing in it is lost."""

import json
import tempfile
from pathlib import Path
from typing import Any

import jax
import yaml

from jcrf import _files
from jcrf._config import Config, load
from jcrf._errors import InputError

_HEADER = "# The resolved config of this run. `jcrf run` on it repeats the run.\n"
_RESULTS = ("metrics.json", "checkpoint.jcrf", "predictions.txt", "report.html", "summary.md")


class Folder:
    """Of several processes, all read it and only the first writes."""

    def __init__(self, path: Path, resume: bool, force: bool) -> None:
        self.path, self.resume, self.force = path, resume, force
        self.checkpoint, self.model, self.writes = (
            path / "checkpoint.jcrf",
            path / "model.jcrf",
            jax.process_index() == 0,
        )
        if resume and force:
            raise InputError("--resume goes on with a run and --force starts it again; give one of them")
        if self.writes:
            with _files.writing(path):
                self._check_free()
                nearest = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
                tempfile.TemporaryFile(dir=nearest).close()

    def _check_free(self) -> None:
        if self.force:
            return
        config = self.path / "config.yaml"
        if config.is_file() and not config.read_bytes().startswith(_HEADER.encode()):
            raise InputError(f"{config}: is not a run's own, and would be overwritten; choose another folder")
        if self.resume and (config.is_file() or self.checkpoint.is_file()):
            return
        if self.finished() is not None or (self.model.exists() and not self.checkpoint.exists()):
            raise InputError(f"{self.path}: holds a finished run; choose another folder, or overwrite it with --force")
        if self.checkpoint.exists() or any(self.path.glob("run-*/config.yaml")):
            raise InputError(f"{self.path}: holds an unfinished run; go on with --resume, or start again with --force")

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

    def begin(self, config: Config) -> None:
        """From here on the folder is this run's. An old model stays until the new one replaces it."""
        if not self.writes:
            return
        with _files.writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            folders = [self.path, *self.path.glob("run-[0-9]*/")] if self.force else []
            for stale in [*self.path.glob(".*.partial"), *(each / name for each in folders for name in _RESULTS)]:
                stale.unlink(missing_ok=True)
        self.write("config.yaml", _HEADER + yaml.safe_dump(_plain(config), sort_keys=False, allow_unicode=True))

    def check_same_sweep(self, config: Config) -> None:
        """A sweep's runs are known by their numbers, which another grid would give to other settings."""
        path = self.path / "config.yaml"
        if self.resume and path.is_file() and list(load(path).sweep.items()) != list(_plain(config)["sweep"].items()):
            raise InputError(f"{self.path}: holds another sweep; choose another folder, or start again with --force")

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
        if self.writes and metrics["stop_reason"] != "interrupted":
            self.checkpoint.unlink(missing_ok=True)


def _plain(config: Config) -> dict[str, Any]:
    return config.model_dump(mode="json")


def to_json(value: Any, indent: int | None = None) -> str:
    """With null for NaN and infinity, which JSON lacks."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=indent)
