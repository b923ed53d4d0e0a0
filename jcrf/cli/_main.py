"""The entry point. A plain `jcrf tag` bypasses Typer, which takes longer to start than a tagger does."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from jcrf._errors import InputError
from jcrf.cli._terminal import checked_output, say, show_notices

_SWITCHES = ("--marginals", "--text", "--jsonl", "--explain", "--whitespace")


class PlainTag(NamedTuple):
    """A `jcrf tag` with paths and switches alone."""

    model: Path
    files: list[Path]
    switches: set[str]


def main() -> None:
    """Run the command line. A user's mistake gets one message, and the exit status 2."""
    show_notices()
    try:
        with checked_output():
            plain = plain_tag(sys.argv[1:])
            if plain:
                _tag(plain)
            from jcrf.cli._commands import app

            app(prog_name="jcrf")
    except InputError as error:
        say(f"error: {error}")
        sys.exit(2)


def plain_tag(words: Sequence[str]) -> PlainTag | None:
    """The command, if its words are `tag`, one or two readable paths, and switches."""
    paths = [word for word in words[1:] if word not in _SWITCHES]
    if not 1 <= len(paths) <= 2 or words[0] != "tag":
        return None
    if not all(os.access(path, os.R_OK) and not path.startswith("-") and Path(path).name != "-" for path in paths):
        return None
    model, *files = map(Path, paths)
    return PlainTag(model, files, set(words) & set(_SWITCHES))


def _tag(command: PlainTag) -> NoReturn:
    """Run it, and exit with the status that Typer would give."""
    try:
        from jcrf.cli._input import Options
        from jcrf.cli._tag import tag

        options = Options(
            marginals="--marginals" in command.switches,
            text="--text" in command.switches,
            jsonl="--jsonl" in command.switches,
            explain="--explain" in command.switches,
            whitespace="--whitespace" in command.switches,
        )
        tag(command.model, command.files, options)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        sys.exit(1)
    sys.exit(0)
