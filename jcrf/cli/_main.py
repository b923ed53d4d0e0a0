"""The way in. A plain `jcrf tag` goes round Typer, which takes longer to start than a tagger does."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from jcrf._errors import InputError
from jcrf.cli._terminal import checked_output, say, show_notices

_SWITCHES = ("--marginals", "--text", "--jsonl", "--explain", "--whitespace")


def main() -> None:
    """Run the command line. A user's mistake gets one message, and the exit status 2."""
    show_notices()
    try:
        with checked_output():
            if plain := plain_tag(sys.argv[1:]):
                _tag(*plain)
            from jcrf.cli._commands import app

            app(prog_name="jcrf")
    except InputError as error:
        say(f"error: {error}")
        sys.exit(2)


def plain_tag(words: Sequence[str]) -> tuple[Path, Path | None, dict[str, Any]] | None:
    """The model, the file and the options, if the words are `tag`, readable paths and switches alone."""
    paths = [word for word in words[1:] if word not in _SWITCHES]
    if not 1 <= len(paths) <= 2 or words[0] != "tag":
        return None
    if not all(os.access(path, os.R_OK) and not path.startswith("-") and Path(path).name != "-" for path in paths):
        return None
    return Path(paths[0]), Path(paths[1]) if paths[1:] else None, {name[2:]: name in words for name in _SWITCHES}


def _tag(model: Path, file: Path | None, options: dict[str, Any]) -> NoReturn:
    """It ends as Typer would."""
    try:
        from jcrf.cli._tag import Options, tag

        tag(model, [file] if file else [], Options(**options))
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        sys.exit(1)
    sys.exit(0)
