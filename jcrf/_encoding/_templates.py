"""The templates that a config names, and the files of words that they read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from jcrf._errors import InputError, notices
from jcrf.data._internal import Sets, excerpt, locate, read_text
from jcrf.features import preset
from jcrf.features._internal import Gazetteer, Lexicon, Template, is_function, parse, parse_crfpp, read_lexicon

if TYPE_CHECKING:
    from jcrf._schema import Config

_QUOTED = re.compile(r'\s*"((?:[^"]|"")*+)"[\s,;]*')


def by_characters(sets: Sets) -> bool:
    """Whether every training token is one character."""
    tokens = next(iter(sets.train.columns.values()), None)
    return tokens is not None and all(sets.share.gather(all(len(token) == 1 for token in tokens)))


def gazetteers(config: Config) -> dict[str, Gazetteer]:
    lists = {}
    for name, given in config.features.gazetteers.items():
        if is_function(name):
            raise InputError(f"features.gazetteers: {name!r} is the name of a template function")
        entries = _entries(locate(given), config.data.encoding) if isinstance(given, str) else given
        lists[name] = Gazetteer(entries)
        if not lists[name].entries:
            raise InputError(f"features.gazetteers.{name}: has no entries")
    return lists


def lexicons(config: Config) -> dict[str, Lexicon]:
    tables = {}
    for name, path in config.features.lexicons.items():
        if is_function(name) or name in config.features.gazetteers:
            raise InputError(f"features.lexicons: {name!r} is the name of a template function or a gazetteer")
        tables[name] = Lexicon(read_lexicon(locate(path), config.data.encoding))
        if not tables[name].entries:
            raise InputError(f"features.lexicons.{name}: has no entries")
    return tables


def _entries(path: Path, encoding: str) -> list[str]:
    """One a line. A row of several cells would match nothing, so a table is refused."""
    lines = read_text(path, encoding).split("\n")
    is_csv = path.suffix.lower() == ".csv"
    entries = []
    for number, line in enumerate(lines, 1):
        quoted = _QUOTED.fullmatch(line) if is_csv else None
        entry = quoted[1].replace('""', '"') if quoted else line.strip(" \t,;" if is_csv else None)
        if not quoted and any(separator in entry for separator in ("\t,;" if is_csv else "\t")):
            raise InputError(
                f"{path}:{number}: has several columns, but a gazetteer has one entry a line: {excerpt(line)}"
            )
        entries.append(entry)
    return entries


def templates(config: Config, sets: Sets, lists: Mapping[str, Gazetteer | Lexicon]) -> list[Template]:
    features = config.features
    columns = list(sets.train.columns)
    texts = [*(preset(features.preset, columns, lists) if features.preset else ()), *(features.templates or ())]
    try:
        found = [parse(text, columns, lists) for text in texts]
    except InputError as error:
        raise InputError(f"features.templates: {error}") from None
    return found + (_crfpp(config, sets)[0] if features.template_file else [])


def has_plain_transitions(config: Config, sets: Sets) -> bool:
    """As in CRF++, a file of templates must ask for them."""
    file = config.features.template_file
    if file is None:
        return True
    _, asked = _crfpp(config, sets)
    if asked > 1:
        notices.warning("%s: asks for plain transitions %d times; they are one table, and count once", file, asked)
    if not asked:
        notices.warning("%s: has no line with a bare B, so as in CRF++ there are no transitions", file)
    return asked > 0


def _crfpp(config: Config, sets: Sets) -> tuple[list[Template], int]:
    path = locate(str(config.features.template_file))
    columns = sets.layout.columns if sets.layout.format == "conll" and sets.layout.columns else sets.train.columns
    return parse_crfpp(read_text(path, config.data.encoding), str(path), list(columns))
