"""Feature templates, in our syntax."""

import re
from collections.abc import Collection
from typing import NamedTuple

from jcrf._errors import InputError, suggestion
from jcrf.data._internal import excerpt
from jcrf.features import _expressions, _functions

MAX_OFFSET = 50
MAX_TERMS = 16
MAX_NESTING = 100

_CLOSING = re.compile(r"""\s*(?:,\s*("(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')\s*)?\)""")
_TERM = re.compile(rf"\s*((?:\w+\s*\(\s*)*)(\w+)\s*\[\s*([+-]?\d{{1,9}})\s*\]((?:{_CLOSING.pattern})*)\s*")
_PLACE = re.compile(r"@-?\d{1,9}")
_ON_TRANSITION = "transition:"


class Term(NamedTuple):
    """`suffix3(lower(word[-1]))` is Term("word", -1, ("lower", "suffix3"))."""

    column: str
    offset: int
    functions: tuple[str, ...] = ()


class Template(NamedTuple):
    """An attribute's name is the `pieces` with the terms' values between. Equal pieces mean shared attributes."""

    pieces: tuple[str, ...]
    terms: tuple[Term, ...]
    on_transition: bool = False
    copy: int = 0
    """Equal templates count once. This tells apart the lines that a CRF++ file repeats, each of which counts."""

    @property
    def is_bag(self) -> bool:
        return any(_functions.is_bag(name) for term in self.terms for name in term.functions)


def parse(text: str, columns: Collection[str], gazetteers: Collection[str] = ()) -> Template:
    """Parse one template, such as `word[-1] suffix3(word[0])`, `bias` or `transition: word[0]`."""
    where = f"template {excerpt(text)}"
    body = text.strip()
    on_transition = body.startswith(_ON_TRANSITION)
    body = body.removeprefix(_ON_TRANSITION).strip()
    if body == "bias":
        return Template(("bias",), (), on_transition)
    terms: list[Term] = []
    at = 0
    while at < len(body) or not terms:
        term, at = _parse_term(body, at, where)
        terms.append(term)
    pieces = (" ".join(map(_spell, terms)) + "=", *["|"] * (len(terms) - 1), "")
    return checked(Template(pieces, tuple(terms), on_transition), columns, gazetteers, where)


def _parse_term(body: str, at: int, where: str) -> tuple[Term, int]:
    """The term that begins at this index, and where it ends."""
    match = _TERM.match(body, at)
    if match:
        openings, column, offset, closings = match.group(1, 2, 3, 4)
        names = re.findall(r"\w+", openings)[::-1]
        expressions = _CLOSING.findall(closings)
        if len(names) == len(expressions):
            pairs = zip(names, expressions, strict=True)
            functions = tuple(f'{name}"{quoted[1:-1]}"' if quoted else name for name, quoted in pairs)
            return Term(column, int(offset), functions), match.end()
    raise InputError(
        f'{where}: cannot read {excerpt(body[at:])}; a term is like word[-1], suffix3(word[0]) or test(word[0], "ing$")'
    )


def _spell(term: Term) -> str:
    text = f"{term.column}[{term.offset}]"
    for name in term.functions:
        family, quote, expression = name.partition('"')
        text = f'{family}({text}, "{expression})' if quote else f"{name}({text})"
    return text


def checked(template: Template, columns: Collection[str], gazetteers: Collection[str], where: str) -> Template:
    """The template, unless it is past a limit or names a column or a function that is not there."""
    if len(template.terms) > MAX_TERMS:
        raise InputError(f"{where}: has more than {MAX_TERMS} terms")
    for column, offset, functions in template.terms:
        if column not in columns:
            raise InputError(
                f"{where}: there is no input column {column!r}; the data has: {', '.join(columns) or 'none'}"
            )
        if abs(offset) > MAX_OFFSET:
            raise InputError(f"{where}: the offset {offset} is past the limit of {MAX_OFFSET}")
        if len(functions) > MAX_NESTING:
            raise InputError(f"{where}: nests more than {MAX_NESTING} functions")
        for name in functions:
            _check_function(name, gazetteers, where)
    if template.is_bag:
        (_, offset, functions), *others = template.terms
        if others or offset or any(map(_functions.is_bag, functions[:-1])):
            raise InputError(f"{where}: n-grams stand alone, outermost and at offset 0, as in ngrams2(lower(text[0]))")
    return template


def _check_function(name: str, gazetteers: Collection[str], where: str) -> None:
    if _expressions.has_expression(name):
        try:
            _expressions.function(name)
        except re.error as error:
            raise InputError(f"{where}: cannot read the regular expression: {error.msg}") from None
    elif '"' in name or (name in ("test", "match") and name not in gazetteers):
        raise InputError(f'{where}: test and match, and they alone, take an expression, as in test(word[0], "ing$")')
    elif not (_functions.is_function(name) or name in gazetteers or _PLACE.fullmatch(name)):
        raise InputError(f"{where}: unknown function {name!r}; {suggestion(name, [*_functions.NAMES, *gazetteers])}")
