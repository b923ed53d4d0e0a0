"""Feature templates, in our syntax and in CRF++'s."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from jcrf._errors import InputError, suggestion
from jcrf.features import _functions

MAX_OFFSET = 50
MAX_TERMS = 16

_TERM = re.compile(r"\s*((?:\w+\s*\(\s*)*)(\w+)\s*\[\s*([+-]?\d{1,9})\s*\]((?:\s*\))*)\s*")
_MACRO = re.compile(r"%x\[\s*([+-]?\d{1,9})\s*,\s*(\d{1,9})\s*\]", re.IGNORECASE)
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

    @property
    def is_bag(self) -> bool:
        return any(_functions.is_bag(name) for term in self.terms for name in term.functions)


def parse(text: str, columns: Collection[str], gazetteers: Collection[str] = ()) -> Template:
    """Parse one template, such as `word[-1] suffix3(word[0])`, `bias` or `transition: word[0]`."""
    where, body = f"template {text!r}", text.strip()
    on_transition = body.startswith(_ON_TRANSITION)
    body = body.removeprefix(_ON_TRANSITION).strip()
    if body == "bias":
        return Template(("bias",), (), on_transition)
    terms, at = list[Term](), 0
    while at < len(body) or not terms:
        match = _TERM.match(body, at)
        if not match or match[1].count("(") != match[4].count(")"):
            raise InputError(f"{where}: cannot read {body[at:]!r}; a term is like word[-1] or suffix3(word[0])")
        terms.append(Term(match[2], int(match[3]), tuple(reversed(re.findall(r"\w+", match[1])))))
        at = match.end()
    pieces = (" ".join(map(_spell, terms)) + "=", *["|"] * (len(terms) - 1), "")
    return checked(Template(pieces, tuple(terms), on_transition), columns, gazetteers, where)


def _spell(term: Term) -> str:
    text = f"{term.column}[{term.offset}]"
    for name in term.functions:
        text = f"{name}({text})"
    return text


def checked(template: Template, columns: Collection[str], gazetteers: Collection[str], where: str) -> Template:
    if len(template.terms) > MAX_TERMS:
        raise InputError(f"{where}: has more than {MAX_TERMS} terms")
    for column, offset, functions in template.terms:
        if column not in columns:
            raise InputError(
                f"{where}: there is no input column {column!r}; the data has: {', '.join(columns) or 'none'}"
            )
        if abs(offset) > MAX_OFFSET:
            raise InputError(f"{where}: the offset {offset} is past the limit of {MAX_OFFSET}")
        for name in functions:
            if not (name in _functions.OF_A_TOKEN or name in gazetteers or _functions.numbered(name)[1]):
                raise InputError(
                    f"{where}: unknown function {name!r}; {suggestion(name, [*_functions.NAMES, *gazetteers])}"
                )
    if template.is_bag:
        (_, offset, functions), *others = template.terms
        if others or offset or any(map(_functions.is_bag, functions[:-1])):
            raise InputError(f"{where}: n-grams stand alone, outermost and at offset 0, as in ngrams2(lower(text[0]))")
    return template


def parse_crfpp(text: str, source: str, file_columns: Sequence[str]) -> tuple[list[Template], bool]:
    """The templates of a CRF++ file, and whether it asks for plain transitions (a `B` line with no macro)."""
    templates, transitions = [], False
    inputs = [name for name in file_columns if name not in ("_", "label", "weight")]
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        where, parts = f"{source}:{number}", _MACRO.split(line)
        pieces, on_transition = tuple(parts[::3]), line[0] in "Bb"
        if line[0] not in "UuBb":
            raise InputError(f"{where}: a template starts with U or B, and a comment with #: {line!r}")
        if any("%" in piece for piece in pieces):
            raise InputError(f"{where}: cannot read the macro in {line!r}; it is written %x[row,column]")
        if len(parts) == 1 and " " in line:
            raise InputError(f"{where}: {line!r} is not a template; start a comment with #")
        terms = []
        for row, column in zip(map(int, parts[1::3]), map(int, parts[2::3]), strict=True):
            if column >= len(file_columns) or file_columns[column] not in inputs:
                known = ", ".join(f"{file_columns.index(name)} ({name})" for name in inputs) or "none"
                raise InputError(f"{where}: there is no input column {column}; the data has: {known}")
            terms.append(Term(file_columns[column], row))
        if on_transition and not terms:
            transitions = True
        else:
            templates.append(checked(Template(pieces, tuple(terms), on_transition), inputs, (), where))
    if not templates:
        raise InputError(f"{source}: holds no templates")
    return templates, transitions
