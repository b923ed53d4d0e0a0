"""Checks of the options that several commands have. Letter case does not matter in them."""

from collections.abc import Sequence

from jcrf._errors import InputError, suggestion


def scheme(given: str | None) -> str | None:
    if given is not None and given.lower() not in ("runs", "none"):
        raise InputError(f"--scheme is runs or none, not {given!r}; prefixes such as B- need no option")
    return given and given.lower()


def output_format(given: str | None, choices: Sequence[str]) -> str | None:
    if given is not None and given.lower() not in choices:
        raise InputError(f"unknown --output-format {given!r}; {suggestion(given, choices)}")
    return given and given.lower()
