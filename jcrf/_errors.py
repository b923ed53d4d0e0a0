"""How the library tells users of their mistakes: one error, one logger for notices, and text that is safe to print."""

import difflib
import logging
import re
from collections.abc import Iterable
from numbers import Integral

notices = logging.getLogger("jcrf")

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(ValueError):
    """A mistake in a file, a config or an argument. The message says where it is and why; the command line exits 2."""


class ConfigError(InputError):
    """A config that cannot be used as it is. `key` is the dotted key to change."""

    def __init__(self, message: str, *, key: str = "") -> None:  # the default lets it be unpickled
        super().__init__(message)
        self.key = key


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    known = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(wrong.lower(), known, n=1)
    return f"did you mean {known[nearest[0]]!r}?" if nearest else f"choose from: {', '.join(known.values())}"


def check_count(name: str, value: object, least: int) -> int:
    """The argument of this name, which must be an integer of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}, but must be an integer of at least {least}")
    return int(value)


def printable(text: str) -> str:
    """The text with escapes in place of the characters that a terminal would obey."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
