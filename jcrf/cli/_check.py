"""`jcrf check`: what a run would read."""

from jcrf import _config
from jcrf.cli._terminal import show
from jcrf.experiment._internal import check as check_runs


def check(file: str, overrides: list[str]) -> None:
    """Print the summary of a data file, or of a config's data, and refuse or note what training would."""
    source = file if file.lower().endswith((".yaml", ".yml")) else {"data": {"train": file}}
    config = _config.load(source, _config.parse_overrides(overrides))
    check_runs(config, lambda summary: show(summary + "\n"))
