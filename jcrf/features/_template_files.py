"""The template files of CRF++, and Wapiti's pattern files, which extend them."""

import re
from collections import Counter
from collections.abc import Sequence

from jcrf._errors import InputError
from jcrf.data._internal import input_names
from jcrf.features._templates import Template, Term, checked

_QUOTED = r'"(?:\\.|[^"\\])*+"'
_MACRO = re.compile(rf"%([xXtTmM])\[\s*(@?)\s*([+-]?\d{{1,9}})\s*,\s*(\d{{1,9}})\s*(?:,\s*({_QUOTED})\s*)?\]")
_FORMS = 'a macro is %x[row,column], %t[row,column,"expression"] or %m[row,column,"expression"]'
_BEFORE_COMMENT = re.compile(rf"(?:{_MACRO.pattern}|[^#]|(?<=\S)#)*+")


def parse_crfpp(text: str, source: str, file_columns: Sequence[str]) -> tuple[list[Template], int]:
    """The templates of a file, and how many of its lines ask for plain transitions (`B` or `*` with no macro)."""
    templates = []
    copies = Counter[Template]()
    plain = 0
    for number, whole in enumerate(text.split("\n"), 1):
        line = next(_BEFORE_COMMENT.finditer(whole))[0].strip()
        if not line:
            continue
        where = f"{source}:{number}"
        pieces = tuple(_MACRO.split(line)[:: _MACRO.groups + 1])
        if line[0] not in "UuBb*":
            raise InputError(f"{where}: a template starts with U, B or *, and a comment with #: {line!r}")
        if any("%" in piece for piece in pieces):
            raise InputError(f"{where}: cannot read the macro in {line!r}; {_FORMS}")
        if len(pieces) == 1 and " " in line.partition(":")[0]:
            raise InputError(f"{where}: {line!r} is not a template; start a comment with #")
        terms = tuple(_term(macro, file_columns, where) for macro in _MACRO.finditer(line))
        for on_transition in {"u": [False], "b": [True], "*": [False, True]}[line[0].lower()]:
            if on_transition and not terms:
                plain += 1
            else:
                template = checked(Template(pieces, terms, on_transition), file_columns, (), where)
                templates.append(template._replace(copy=copies[template]))
                copies[template] += 1
    if not templates:
        raise InputError(f"{source}: holds no templates")
    return templates, plain


def _term(macro: re.Match[str], file_columns: Sequence[str], where: str) -> Term:
    letter = macro[1]
    absolute = macro[2]
    row = int(macro[3])
    column = int(macro[4])
    expression = macro[5]
    if (letter in "xX") != (expression is None):
        raise InputError(f"{where}: cannot read the macro {macro[0]!r}; {_FORMS}")
    inputs = input_names(file_columns)
    if column >= len(file_columns) or file_columns[column] not in inputs:
        known = ", ".join(f"{file_columns.index(name)} ({name})" for name in inputs) or "none"
        raise InputError(f"{where}: there is no input column {column}; the data has: {known}")
    functions = [f"@{row}"] if absolute else []
    functions += [f"%{letter.lower()}{expression}"] if expression else []
    functions += ["lower"] if letter.isupper() else []
    return Term(file_columns[column], 0 if absolute else row, tuple(functions))
