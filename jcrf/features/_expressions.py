"""Regular expressions as template functions. A function's name holds its expression, as in `test"^\\d+$"`.

`test` and `match` take Python's syntax, and `%t` and `%m` take Wapiti's.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache

_CLASSES: dict[str, Callable[[str], bool]] = {
    "a": str.isalpha,
    "l": str.islower,
    "u": str.isupper,
    "p": lambda character: unicodedata.category(character)[0] in "PS",
}
_PYTHON_ITEM = re.compile(r"\[\^?\]?(?:\\.|[^\]\\])*\]|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\[pP]\{[A-Z]|\\.")
_WAPITI_ITEM = re.compile(r"(\\.|[^*?\\])([*?]?)|.")
_WAPITI_CLASSES = {".": ".", r"\w": r"[^\W_]", r"\W": r"[\W_]", **{rf"\{name}": rf"\{name}" for name in "dDsS"}}


def has_expression(name: str) -> bool:
    return name.startswith(('test"', 'match"', '%t"', '%m"'))


@lru_cache(maxsize=1 << 10)
def function(name: str) -> Callable[[str], str]:
    r"""Raises `re.error` for an expression that cannot be read.

    >>> function(r'match"\u\l+"')("l'École"), function(r'%t"^\d\d*$"')("24")
    ('École', 'true')
    """
    family, _, expression = name[:-1].partition('"')
    translated = _from_wapiti(expression) if family[0] == "%" else _PYTHON_ITEM.sub(_with_classes, expression)
    if re.search(r"\[:[a-z]+:\]", translated):
        raise re.error(r"classes are written as \u and \d, not as [[:upper:]]")
    try:
        search = re.compile(translated, re.DOTALL).search
    except (OverflowError, RecursionError) as error:
        raise re.error(str(error)) from None
    if family in ("test", "%t"):
        return lambda text: "true" if search(text) else "false"

    def first_match(text: str) -> str:
        found = search(text)
        return found[0] if found else ""

    return first_match


@cache
def _class(letter: str) -> str:
    """In any script, which `re` cannot spell. A capital negates."""
    holds = "".join("1" if _CLASSES[letter.lower()](chr(code)) else "0" for code in range(0x32400))
    ranges = "".join(rf"\U{run.start():08x}-\U{run.end() - 1:08x}" for run in re.finditer("1+", holds))
    return f"[{'^' * letter.isupper()}{ranges}]"


def _with_classes(item: re.Match[str]) -> str:
    return _class(item[0][1]) if len(item[0]) == 2 and item[0][1] in "alupLUP" else item[0]


def _from_wapiti(expression: str) -> str:
    """Its `*` takes as few characters as it can, and all but `.`, `^`, `$`, `*` and `?` stand for themselves."""
    start = "^" * expression.startswith("^")

    def translate(item: re.Match[str]) -> str:
        if item[1] is None:
            raise re.error(f"nothing comes before {item[0]}; for the character itself, write \\{item[0]}")
        if item[0] == "$" and item.end() == len(item.string):
            return r"\Z"
        is_class = len(item[1]) == 2 and item[1][1] in "alupALUP"
        one = _class(item[1][1]) if is_class else _WAPITI_CLASSES.get(item[1], re.escape(item[1][-1]))
        return one + item[2].replace("*", "*?")

    return start + _WAPITI_ITEM.sub(translate, expression.removeprefix(start))
