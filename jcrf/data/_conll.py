"""Column files: a token a line, and a blank line between sentences."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jcrf._errors import InputError, suggestion
from jcrf._native.tagging import split_fields
from jcrf.data._corpus import Corpus, default_columns
from jcrf.data._layout import (
    CLASSES,
    TAGS,
    WORDS,
    Layout,
    are_entity_tags,
    first_of,
    input_names,
    key,
    names_for,
    sentences_of,
    with_columns,
)
from jcrf.data._rows import MAX_TITLE, SEQUENCE_NAME, answer_columns, identifier
from jcrf.data._text import Block

TO_SENTENCE_END = re.compile(r".*^[ \t]*(?:(?i:-DOCSTART-)(?:[ \t][^\n]*)?)?\n", re.DOTALL | re.MULTILINE)

_DOCUMENT = re.compile(r"^[ \t]*-DOCSTART-(?![^ \t\n]).*", re.MULTILINE | re.IGNORECASE)
_HASHED = re.compile("#.*")
_REMARK = re.compile(r"\s*#[ \t]+(?:id[ \t]+\S+[ \t]+\S+=|[\w.-]+[ \t]*=[ \t]*\S)|\s*#[ \t]*\w*id[ \t]*[=:][ \t]*\S")
_RANKED = re.compile(r"(^|/)(\d\.\d+|\d(\.\d+)?e-\d+)$|/[01]$")
_LABELS = (*CLASSES, *TAGS, "gold")
_NUMBERING = re.compile(r"(?:(?:token|word)[_.-]?)?(?:id|index|idx|no|#)")


class Sheet(NamedTuple):
    """The fields of a column file, before they have their parts."""

    corpus: Corpus
    """The sentences, with no inputs."""
    columns: list[list[str]]
    header: list[str]
    header_line: int | None
    commented: bool


def parse(block: Block, layout: Layout, labelled: bool) -> tuple[Corpus, Layout]:
    """Unless it must be `labelled`, the file may leave out the label and weight columns."""
    return named(sheet(block, layout), layout, labelled)


def named(found: Sheet, layout: Layout, labelled: bool) -> tuple[Corpus, Layout]:
    corpus = found.corpus
    for name, column in zip(found.header, found.columns, strict=False):
        if len(corpus) == 1 and (match := SEQUENCE_NAME.fullmatch(key(name))) and match["sure"] and len({*column}) > 1:
            raise InputError(f"{corpus.source}: is a table with the column {name!r}; read it as the format tsv")
    names = _by_header(found.header, layout, corpus.source) if found.header else None
    if not corpus.num_tokens and not names:
        return replace(corpus, columns={name: [] for name in input_names(layout.columns or ["word"])}), layout
    if not found.header and not labelled and (stale := _stale_columns(found, layout)):
        names = (*(layout.columns or ()), *"_" * stale)
    names = names or _by_place(len(found.columns), layout, labelled, corpus.where(0))
    return with_columns(corpus, dict(zip(names, found.columns, strict=True))), layout._replace(columns=names)


def _stale_columns(found: Sheet, layout: Layout) -> int:
    """How many columns an earlier tagging put after the layout's: probabilities, and labels that are mostly right."""
    names = layout.columns or ()
    if "label" not in names or not (added := found.columns[len(names) :]):
        return 0
    gold = found.columns[names.index("label")]
    alike = 2 * sum(map(str.__eq__, gold, added[-1])) >= len(gold)
    return len(added) * (alike and all(is_ranked(column) for column in added[:-1]))


def is_ranked(column: Sequence[str]) -> bool:
    """Whether it is one that `--marginals` or `--top-k` adds."""
    return all(value == "_" or _RANKED.search(value) for value in set(column))


def sheet(block: Block, layout: Layout) -> Sheet:
    text, markers = _without_markers(block.text)
    fields, widths = _fields(text)
    blanks = np.flatnonzero(widths == 0)
    comments = _comments(text, widths) | _title(text if block.first_line == 1 else "") if layout.comments else set()
    if comments:
        text = "\n".join("" if i in comments else line for i, line in enumerate(text.split("\n")))
        fields, widths = _fields(text)
    rows = np.flatnonzero(widths)
    widths = widths[rows]
    if (widths != widths[:1]).any() or widths.max(initial=0) > len(layout.columns or fields):
        fields, widths = _at_tabs(text, rows, layout) or (fields, widths)
    width = int(np.bincount(widths, minlength=1).argmax())
    if (ragged := widths != width).any():
        row = rows[ragged.argmax()]
        line = text.split("\n")[row].strip()[:80]
        hint = ". If these are sentences, the format is another, such as segmented" if ragged.mean() > 0.5 else ""
        raise InputError(
            f"{block.where(row)}: has {widths[ragged.argmax()]} columns where most lines have {width}: {line!r}{hint}"
        )
    header = fields[:width] if block.first_line == 1 and _is_header(fields, width, layout) else []
    corpus = sentences_of(block, rows[bool(header) :], blanks, markers)
    columns = [fields[len(header) + i :: width] for i in range(width)]
    return Sheet(corpus, columns, header, int(rows[0]) if header else None, bool(comments))


def _without_markers(text: str) -> tuple[str, np.ndarray]:
    """Blank the lines that mark documents, and return their indices."""
    if "-docstart-" not in text.lower():
        return text, np.zeros(0, int)
    parts = _DOCUMENT.split(text)
    return "".join(parts), np.cumsum([part.count("\n") for part in parts[:-1]], dtype=int)


def _fields(text: str) -> tuple[list[str], np.ndarray]:
    """All of them, and how many each line has."""
    return split_fields(text.encode(errors="surrogatepass"))


def _comments(text: str, widths: np.ndarray) -> set[int]:
    """`#` is often a token. Such a line is a comment only above a sentence, and only where it is unlike a token."""
    above, line, at = dict[int, str](), 0, 0
    for match in _HASHED.finditer(text):
        line, at = line + text.count("\n", at, match.start()), match.start()
        is_first = not text[text.rfind("\n", 0, at) + 1 : at].strip(" \t")
        if is_first and (line == 0 or not widths[line - 1] or line - 1 in above):
            above[line] = match[0].rstrip(" \t")
    if not above:
        return set()
    tokens = np.flatnonzero(np.isin(np.arange(len(widths)), list(above), invert=True) & (widths > 0))
    usual, sentences = np.bincount(widths[tokens], minlength=1).argmax(), (np.diff(tokens, prepend=-2) > 1).sum()
    suspects = {i for i in above if usual and widths[i] != usual and not re.fullmatch(r"#\w+", above[i])}
    if usual > 1 and len(set(above.values())) >= sentences > 1:  # each sentence has one of its own
        suspects = {i for i in above if widths[i] != usual or above[i].split()[0] == "#"}
    if suspects:
        lines = text.replace("\t", " ").split("\n")
        labels = {lines[i].rstrip(" ").rpartition(" ")[2] for i in tokens.tolist()}
        suspects = {i for i in suspects if lines[i].rstrip(" ").rpartition(" ")[2] not in labels}
    return suspects | {i for i in above if _REMARK.match(above[i])}


def _title(text: str) -> set[int]:
    """The lines above a header that begins with a usual name for the words and ends with one for the labels."""
    for i, line in enumerate(text.split("\n", MAX_TITLE)[:MAX_TITLE]):
        names = line.lower().split()
        if len(names) > 1 and names[0] in WORDS and names[-1] in (*TAGS, "prediction"):
            return set(range(i))
    return set()


def _at_tabs(text: str, rows: np.ndarray, layout: Layout) -> tuple[list[str], np.ndarray] | None:
    """The fields and the widths, if tabs alone cut the lines evenly. A token may then hold spaces, or be empty."""
    lines = text.split("\n")
    cells = [lines[row].rstrip(" \t").split("\t") for row in rows.tolist()]
    widths = np.array(list(map(len, cells)))
    fields = [cell.strip(" ") for row in cells for cell in row]
    texts = rows[-1] - rows[0] < len(rows) and layout.columns is None and 2 * sum(" " in x for x in fields) > len(rows)
    return (fields, widths) if np.median(widths) > 1 and not texts else None


def _is_header(fields: list[str], width: int, layout: Layout) -> bool:
    """Whether the first line has a name for the words, and for another column a name that is none of its values."""
    names = [key(field) for field in fields[:width]]
    if layout.literal or width < 2 or first_of((*WORDS, "text"), names) is None:
        return False
    known = {*_LABELS, "chunk", "pos", "upos", "prediction", key(layout.label or "")}
    known |= set(input_names(layout.columns or ())) - {"word"}
    headings = [i for i, name in enumerate(names) if name in known]
    last = fields[width - 1 :: width]
    heads_tags = are_entity_tags(last[1:]) and not are_entity_tags(last)
    return heads_tags or (bool(headings) and all(fields[i::width].count(fields[i]) == 1 for i in headings))


def _by_header(header: list[str], layout: Layout, source: str) -> tuple[str, ...] | None:
    """The parts that the header's names give, unless the layout has other names for the columns."""
    keys = [key(name) for name in header]
    numbers = {name for name in keys if _NUMBERING.fullmatch(name) or SEQUENCE_NAME.fullmatch(name)}
    idle, word = {*answer_columns(keys), *numbers - {*(layout.columns or ())}}, first_of((*WORDS, "text"), keys)
    parts = {name: "word" if name == word else identifier(name) for name in keys if name not in idle}
    picked = set(layout.columns or ()) - {"label", "_"}
    spare = [name for name, part in parts.items() if part != "word" and part not in picked]
    label = key(layout.label) if layout.label else first_of(_LABELS, spare) or next(reversed(spare), None)
    if layout.label and layout.columns is None and label not in keys:
        raise InputError(f"{source}: has no column {layout.label!r}; {suggestion(layout.label, header)}")
    kept = {name: part for name, part in parts.items() if part in (picked or parts.values()) and part != "label"}
    names = tuple("label" if name == label else kept.get(name, "_") for name in keys)
    return names if picked - {"weight"} <= set(names) else None


def _by_place(width: int, layout: Layout, labelled: bool, where: str) -> tuple[str, ...]:
    if layout.columns is not None:
        return names_for(width, layout.columns, labelled, where)
    if labelled and width == 1:
        raise InputError(f"{where}: has one column; each line needs a token and a label, with spaces or a tab between")
    return (*default_columns(width - 1), "label") if width > 1 else ("word",)
