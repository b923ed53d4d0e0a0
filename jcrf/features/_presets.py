"""Ready-made templates that suit any language and script."""

from collections.abc import Callable, Iterable, Sequence

from jcrf._errors import InputError, suggestion


def _window(term: str, offsets: Iterable[int], width: int = 1) -> list[str]:
    """The runs of `width` tokens that begin at the offsets. `term` has {} for its offset."""
    return [" ".join(term.format(offset + i) for i in range(width)) for offset in offsets]


def _words(word: str) -> list[str]:
    lower = f"lower({word}[{{}}])"
    short = f"short_shape({word}[{{}}])"
    return [
        f"{word}[0]",
        f"shape({word}[0])",
        *(f"{affix}{n}(lower({word}[0]))" for affix in ("prefix", "suffix") for n in range(1, 5)),
        *_window(lower, range(-2, 3)),
        *_window(short, range(-2, 3)),
        *_window(lower, (-1, 0), 2),
        *_window(short, (-1, 0), 2),
        *_window(short, (-1,), 3),
    ]


def _characters(word: str) -> list[str]:
    character = f"{word}[{{}}]"
    category = f"category({word}[{{}}])"
    return [
        *_window(character, range(-1, 2)),
        *_window(character, (-1, 0), 2),
        f"{word}[-1] {word}[1]",
        *_window(category, (-1,), 3),
        f"repeats1({word}[0])",
        f"repeats2({word}[0])",
    ]


def _text(text: str) -> list[str]:
    return [f"ngrams{n}(lower({text}[0]))" for n in (1, 2)]


_PRESETS: dict[str, Callable[[str], list[str]]] = {"words": _words, "characters": _characters, "text": _text}


def main_column(columns: Sequence[str]) -> str:
    """Find the column that holds the tokens.

    Args:
        columns: The names of the input columns.

    Returns:
        `word` or `text`, or else the first.
    """
    return next((column for column in columns if column in ("word", "text")), columns[0])


def preset(name: str = "words", columns: Sequence[str] = ("word",), gazetteers: Iterable[str] = ()) -> list[str]:
    """Ready-made templates.

    Args:
        name: `words`, `characters`, or `text` for classification.
        columns: The input columns. That named `word` or `text`, or else the first, holds the tokens. Each other
            adds a window of its own.
        gazetteers: The names of gazetteers, each of which adds a window.

    Returns:
        The templates, for `fit`.

    >>> preset("text", ["text"])
    ['ngrams1(lower(text[0]))', 'ngrams2(lower(text[0]))']
    """
    if name not in _PRESETS:
        raise InputError(f"unknown preset {name!r}; {suggestion(name, _PRESETS)}")
    if not columns:
        return ["bias"]
    main = main_column(columns)
    others = [f"{column}[{{}}]" for column in columns if column != main]
    if name == "text":
        return _text(main) + [term.format(0) for term in others]
    templates = ["bias", *_PRESETS[name](main)]
    for term in others:
        templates += _window(term, range(-2, 3)) + _window(term, range(-2, 2), 2) + _window(term, range(-2, 1), 3)
    for gazetteer in gazetteers:
        templates += _window(f"{gazetteer}({main}[{{}}])", range(-1, 2))
    return templates
