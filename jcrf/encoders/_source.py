"""Where an encoder's published files are: a folder, or a repository on the Hugging Face hub."""

import importlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from jcrf._errors import InputError

Json = dict[str, Any]


@dataclass(frozen=True)
class Source:
    name: str
    revision: str | None

    def pinned(self) -> "Source":
        """At the commit that `revision` names now, so that all the files are of one commit. A folder has none."""
        config = self.fetch_needed("config.json")
        return replace(self, revision=None if Path(self.name).is_dir() else config.parent.name)

    def fetch(self, file: str) -> Path | None:
        """The file on this machine, or None where the encoder has no such file."""
        place = Path(self.name)
        if place.is_dir():
            return place / file if (place / file).is_file() else None
        if self.name.startswith((".", "~")) or place.anchor or len(place.parts) > 2:  # no name on the hub is so
            raise InputError(f"{self.name}: is no folder")
        return self._download(file)

    def fetch_needed(self, file: str) -> Path:
        path = self.fetch(file)
        if path is None:
            raise self.lacks(file)
        return path

    def lacks(self, files: str) -> InputError:
        return InputError(f"{self.name}: has no {files}; let `transformers` write a folder with `save_pretrained`")

    def read_json(self, path: Path | None) -> Json:
        """One of its files. One that it lacks is empty."""
        if path is None:
            return {}
        try:
            return dict(json.loads(path.read_bytes()))
        except (OSError, TypeError, ValueError) as error:
            raise InputError(f"{self.name}: its {path.name} cannot be read: {error}") from None

    def _download(self, file: str) -> Path | None:
        hub = import_extra("huggingface_hub")
        try:
            cached = self.revision and hub.try_to_load_from_cache(self.name, file, revision=self.revision)
            if cached is not None and not isinstance(cached, str):
                return None  # the hub has said before that there is no such file, and may be out of reach now
            return Path(hub.hf_hub_download(self.name, file, revision=self.revision))
        except hub.errors.RemoteEntryNotFoundError:
            return None
        except Exception as error:  # its errors, and those of its HTTP library, share no base
            # Some refusals come wrapped in an error that only says that the file is not in the cache either.
            refusal = error.__cause__ if isinstance(error.__cause__, hub.errors.HfHubHTTPError) else error
            reason = " ".join(str(refusal).split())
            raise InputError(
                f"{self.name}: is no folder, and cannot be fetched from the Hugging Face hub: {reason}"
            ) from None


def import_extra(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        advice = "install the extra jcrf[encoders], or run pip install huggingface_hub tokenizers"
        raise InputError(f"an encoder needs {module}; {advice}") from None
