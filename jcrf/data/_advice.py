"""What reading tells the user: remarks on what it left out, and refusals with the settings that would work."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from jcrf._errors import InputError, notices
from jcrf.data._names import key

Remark = Callable[[str], None]
"""Takes the description of an oddity at a place that it already knows."""


class Remarks(list[tuple[str, str]]):
    """The place and the description of each thing that was left out or changed."""

    def add(self, where: str, what: str) -> None:
        self.append((where, what))

    def at(self, where: str) -> Remark:
        return lambda what: self.add(where, what)

    def report(self) -> None:
        """Log one notice for each kind of remark, with its count and its first place."""
        firsts = {what: where for where, what in reversed(self)}
        for what, count in Counter(what for _, what in self).items():
            notices.warning("%s: %s (%d in all)", firsts[what], what, count)


def excerpt(value: object) -> str:
    """A value, quoted and cut short for a message."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def setting(name: str, value: bool | str | Sequence[str]) -> str:
    """A key of `data` with its value, as it is typed on the command line.

    >>> print(setting("columns", ["word", "label"]), setting("label", "my tag"))
    data.columns=[word,label] 'data.label=my tag'
    """
    if isinstance(value, bool):
        return f"data.{name}={str(value).lower()}"
    written = _scalar(value) if isinstance(value, str) else f"[{','.join(map(_scalar, value))}]"
    text = f"data.{name}={written}"
    return text if re.fullmatch(r"[\w.,=:\[\]-]+", text) else shlex.quote(text)


def role_setting(name: str, role: str) -> str:
    """The setting that gives one column a role."""
    if "." in name or "=" in name:  # these would end the key
        return shlex.quote(f"data.roles={{{_scalar(name)}: {role}}}")
    return setting(f"roles.{name}", role)


def _scalar(name: str) -> str:
    """In quotation marks where YAML would read it as something else."""
    is_plain = re.fullmatch(r"[^\W\d](?:[\w .-]*\w)?", name) and key(name) not in ("true", "false", "null", "no", "yes")
    return name if is_plain else json.dumps(name, ensure_ascii=False)


def refusal(problem: str, readings: Mapping[str, str]) -> InputError:
    """The error for a file that has several sensible readings, given the settings under a description of each."""
    if len(readings) == 1:
        return advised(problem, *readings.values())
    lines = [f"\n  {description}: {settings}" for description, settings in readings.items()]
    return InputError(f"{problem}. Choose a reading:{''.join(lines)}")


def advised(problem: str, *settings: str) -> InputError:
    """The error for a file that has one sensible reading, which needs these settings."""
    return InputError(f"{problem}; read it with {' '.join(settings)}")
