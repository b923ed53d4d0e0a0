"""The functions that a template may apply to a column."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

from jcrf.features import _expressions


class _Shapes(dict[int, str]):
    """A table for `str.translate` that fills itself in."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if category in ("Lo", "Lm"):  # a script without case: its initial tells kanji from kana, or Arabic from Thai
            self[code] = unicodedata.name(character, "L")[0]
        elif category[0] == "M":
            self[code] = ""
        else:
            self[code] = {"Lu": "X", "Lt": "X", "Ll": "x", "Nd": "d"}.get(category, character)
        return self[code]


_SHAPES = _Shapes()


@lru_cache(maxsize=1 << 14)
def shape(text: str) -> str:
    """The text with `X` for a capital, `x` for a small letter and `d` for a digit.

    >>> shape("McDonald's-24")
    "XxXxxxxx'x-dd"
    """
    return text.translate(_SHAPES)


@lru_cache(maxsize=1 << 14)
def _collapse(text: str) -> str:
    return "".join(character for character, _ in groupby(text))


OF_A_TOKEN: dict[str, Callable[[str], str]] = {
    "lower": str.lower,
    "shape": shape,
    "short_shape": lambda text: _collapse(shape(text)),
    "category": lambda text: "".join(dict.fromkeys(map(unicodedata.category, text))),
    "normalize": lambda text: unicodedata.normalize("NFKC", text),
    "length": lambda text: str(len(text)),
    "is_title": lambda text: str(text.istitle()),
    "is_upper": lambda text: str(text.isupper()),
    "is_digit": lambda text: str(text.isdigit()),
}
_NUMBERED = re.compile(r"(prefix|suffix|repeats|ngrams|char_ngrams)([1-9][0-9]?)")
NAMES = [*OF_A_TOKEN, "prefix3", "suffix3", "repeats1", "ngrams2", "char_ngrams3"]


@lru_cache(maxsize=1 << 10)
def numbered(name: str) -> tuple[str, int]:
    """`suffix3` is ("suffix", 3), and a name that takes no number has 0."""
    match = _NUMBERED.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, 0)


def is_function(name: str) -> bool:
    return name in OF_A_TOKEN or numbered(name)[1] > 0


def is_bag(name: str) -> bool:
    """Whether the function gives any number of attributes, where the others give one."""
    return numbered(name)[0] in ("ngrams", "char_ngrams")


@lru_cache(maxsize=1 << 10)
def of_a_token(name: str) -> Callable[[str], str] | None:
    """The function, unless its value depends on the token's neighbours too."""
    family, n = numbered(name)
    if family == "prefix":
        return itemgetter(slice(n))
    if family == "suffix":
        return itemgetter(slice(-n, None))
    return _expressions.function(name) if _expressions.has_expression(name) else OF_A_TOKEN.get(name)


def map_tokens(name: str, texts: Sequence[str]) -> list[str]:
    function = of_a_token(name)
    assert function is not None
    return list(map(function, texts))


def bag(name: str, text: str) -> list[str]:
    """The n-grams of the text's words, or of its characters.

    >>> bag("ngrams2", "to be  or"), bag("char_ngrams2", "abc")
    (['to be', 'be or'], ['ab', 'bc'])
    """
    family, n = numbered(name)
    if family == "char_ngrams":
        return [text[i : i + n] for i in range(len(text) - n + 1)]
    words = text.split()
    return [" ".join(words[i : i + n]) for i in range(len(words) - n + 1)]
