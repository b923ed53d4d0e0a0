"""Column files: a token a line, and a blank line between sentences."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jcrf._errors import InputError
from jcrf._native.tagging import split_fields
from jcrf.data._cells import are_entity_tags
from jcrf.data._corpus import Corpus, Origin, flatten
from jcrf.data._layout import Layout, input_names
from jcrf.data._lines import Block, File
from jcrf.data._names import LABELS, SEQUENCE, TAGS, WORDS, answer_columns, first_of, key
from jcrf.data._parts import Tagged
from jcrf.data._sheet import MAX_TITLE, Sheet, by_name, by_number, sentences_of
from jcrf.data.spans._layers import stacked_labels

_TO_SENTENCE_END = re.compile(r".*^[ \t]*(?:(?i:-DOCSTART-)(?:[ \t][^\n]*)?)?\n", re.DOTALL | re.MULTILINE)
_DOCUMENT = re.compile(r"^[ \t]*-DOCSTART-(?![^ \t\n]).*", re.MULTILINE | re.IGNORECASE)
_REMARK = re.compile(r"\s*#[ \t]+(?:id[ \t]+\S+[ \t]+\S+=|[\w.-]+[ \t]*=[ \t]*\S)|\s*#[ \t]*\w*id[ \t]*[=:][ \t]*\S")
_QUOTED = re.compile(r'".+"')
_OPENING_SIZE = 100_000
_BREAKS = " \t\n\r\0"
_BREAKS_FIELD = re.compile(f"[{_BREAKS}]")
_MISREAD_FIRST = re.compile(r"^(?=-DOCSTART-\t|\ufeff)", re.MULTILINE | re.IGNORECASE)


class _Original(NamedTuple):
    block: Block
    header_line: int | None = None
    """Its index in the block, if there is a header."""


def read(file: File, layout: Layout) -> Iterator[Sheet]:
    for block in file.sequences(_TO_SENTENCE_END, _DOCUMENT if layout.keeps_documents else None):
        yield parse(block, layout)


def parse(block: Block, layout: Layout) -> Sheet:
    """The block's tokens, without its comments, its title and the lines that mark documents."""
    text, markers = _without_markers(block.text)
    cells, widths = _fields(text)
    blanks = np.flatnonzero(widths == 0)
    comments = _comments(text, widths) if layout.comments else set()
    if layout.comments and block.first_line == 1:
        comments |= _title(text)
    if comments:
        text = "\n".join("" if i in comments else line for i, line in enumerate(text.split("\n")))
        cells, widths = _fields(text)
    rows = np.flatnonzero(widths)
    widths = widths[rows]
    if (widths != widths[:1]).any() or widths.max(initial=0) > len(layout.columns or cells):
        cells, widths = _at_tabs(text, rows, layout) or (cells, widths)
    width = int(np.bincount(widths, minlength=1).argmax())
    is_ragged = widths != width
    if is_ragged.any():
        row = rows[is_ragged.argmax()]
        line = text.split("\n")[row].strip()[:80]
        raise InputError(
            f"{block.where(row)}: has {widths[is_ragged.argmax()]} columns where most lines have {width}: {line!r}"
        )
    cells = _unquoted(cells, width)
    if block.first_line > 1 or not _is_header(cells, width, layout):
        columns = by_number(cells[place::width] for place in range(width))
        return Sheet(
            "conll", sentences_of(block, rows, blanks, markers), columns, has_header=False, original=_Original(block)
        )
    sentences = sentences_of(block, rows[1:], blanks, markers)
    named = by_name(cells[:width], (cells[width + place :: width] for place in range(width)), block.source)
    for name, column in named.items():
        match = SEQUENCE.fullmatch(name)
        if len(sentences) == 1 and match and match["sure"] and len(set(column)) > 1:
            raise InputError(f"{block.source}: is a table with the column {name!r}; read it as the format tsv")
    return Sheet("conll", sentences, named, original=_Original(block, rows[0]))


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
    above = _hashed_above_sentences(text)
    if not above:
        return set()
    tokens = np.flatnonzero(np.isin(np.arange(len(widths)), list(above), invert=True) & (widths > 0))
    usual = np.bincount(widths[tokens], minlength=1).argmax()
    sentences = (np.diff(tokens, prepend=-2) > 1).sum()
    suspects = {i for i in above if usual and widths[i] != usual and not re.fullmatch(r"#\w+", above[i])}
    if usual > 1 and len(set(above.values())) >= sentences > 1:  # each sentence has one of its own
        suspects = {i for i in above if widths[i] != usual or above[i].split()[0] == "#"}
    if suspects:
        lines = text.replace("\t", " ").split("\n")
        labels = {lines[i].rstrip(" ").rpartition(" ")[2] for i in tokens.tolist()}
        suspects = {i for i in suspects if lines[i].rstrip(" ").rpartition(" ")[2] not in labels}
    return suspects | {i for i in above if _REMARK.match(above[i])}


def _hashed_above_sentences(text: str) -> dict[int, str]:
    """The lines that begin with `#`, and follow a blank line, a header or another of them, by their indices."""
    above = {}
    line = 0
    counted = 0
    last_end = -1
    end = 0
    while (mark := text.find("#", end)) >= 0:
        begin = text.rfind("\n", 0, mark) + 1
        end = text.find("\n", mark) + 1 or len(text)
        previous = text[text.rfind("\n", 0, begin - 1) + 1 : begin] if begin else ""
        is_under_header = begin == len(previous) and _REMARK.match(text, begin, end) is not None
        follows = begin == last_end or not previous.strip(" \t\n") or is_under_header
        if follows and not text[begin:mark].strip(" \t"):
            line += text.count("\n", counted, begin)
            counted = begin
            last_end = end
            above[line] = text[mark:end].rstrip(" \t\n")
    return above


def _title(text: str) -> set[int]:
    """The lines above a header: one that begins with a usual name for the words, and ends with a heading of labels."""
    lines = [line.split() for line in text[:_OPENING_SIZE].split("\n", 2 * MAX_TITLE)[: 2 * MAX_TITLE]]
    for i, names in enumerate(lines[:MAX_TITLE]):
        if len(names) > 1 and key(names[0]) in WORDS:
            last_fields = [fields[-1] for fields in lines[i:] if fields]
            if key(names[-1]) in (*TAGS, "prediction") or _heads_entity_tags(last_fields):
                return set(range(i))
    return set()


def _heads_entity_tags(column: Sequence[str]) -> bool:
    """Whether all but the first cell are entity tags."""
    return are_entity_tags(column[1:]) and not are_entity_tags(column)


def _at_tabs(text: str, rows: np.ndarray, layout: Layout) -> tuple[list[str], np.ndarray] | None:
    """The fields and the widths, if tabs alone cut the lines evenly. A token may then hold spaces, or be empty."""
    lines = text.split("\n")
    cells = [lines[row].rstrip(" \t").split("\t") for row in rows.tolist()]
    widths = np.array(list(map(len, cells)))
    fields = [cell.strip(" ") for row in cells for cell in row]
    is_unbroken = rows[-1] - rows[0] < len(rows)
    are_texts = is_unbroken and layout.columns is None and 2 * sum(" " in field for field in fields) > len(rows)
    return (fields, widths) if np.median(widths) > 1 and not are_texts else None


def _unquoted(fields: list[str], width: int) -> list[str]:
    """R and spreadsheets may put quotation marks around all text, which shows in the labels' column."""
    if width < 2 or not all(_QUOTED.fullmatch(fields[i]) for i in range(width - 1, len(fields), width)):
        return fields
    return [re.sub(r'["\\]"', '"', field[1:-1]) if _QUOTED.fullmatch(field) else field for field in fields]


def _is_header(fields: list[str], width: int, layout: Layout) -> bool:
    """Whether the first line has a name for the words, and for another column a name that is none of its values."""
    names = [key(field) for field in fields[:width]]
    if width < 2 or first_of((*WORDS, "text"), names) is None:
        return False
    known = {*LABELS, "chunk", "pos", "upos", "prediction", key(layout.label or "")}
    known |= set(input_names(layout.columns or ())) - {"word"}
    headings = [i for i, name in enumerate(names) if name in known]
    heads_tags = any(_heads_entity_tags(fields[place::width]) for place in range(width))
    return heads_tags or (bool(headings) and all(fields[i::width].count(fields[i]) == 1 for i in headings))


def write(tagged: Tagged) -> str:
    return columns(tagged.part.corpus, list(tagged.columns.values()))


def columns(corpus: Corpus, extra: Sequence[Sequence[str]]) -> str:
    """A column file: the input columns, the gold labels if any, and the extra columns.

    A space inside a field, an empty field, and the token of a corpus with no text columns, are written as `_`.
    A comment gives the id of each document that has one.
    """
    inputs = list(corpus.columns.values()) or [["_"] * corpus.num_tokens]
    gold = [] if corpus.token_labels is None else [stacked_labels(corpus)]
    rows = list(map("\t".join, zip(*map(fields, [*inputs, *gold, *extra]), strict=True)))
    sentences = ["\n".join(lines) + "\n\n" if lines else "" for lines in corpus.split(rows)]
    for i, origin in enumerate(corpus.origins or ()):
        if origin.id is not None and sentences[i]:
            sentences[i] = id_comment(origin) + sentences[i]
    return _MISREAD_FIRST.sub("_", "".join(sentences))


def id_comment(origin: Origin) -> str:
    """The line that gives the id of a sentence's document."""
    return f"# id = {fields([str(origin.id)])[0]}\n"


def fields(values: Sequence[str]) -> Sequence[str]:
    """With `_` for an empty value, and for what would end a field."""
    if all(values) and not any(map("".join(values).__contains__, _BREAKS)):
        return values
    return [_BREAKS_FIELD.sub("_", value) or "_" for value in values]


def rewrite(tagged: Tagged) -> str:
    """The same lines. The new columns take the place of an earlier tagging's."""
    sheet = tagged.part.sheet
    assert sheet is not None and sheet.rows.lines is not None and isinstance(sheet.original, _Original)
    block, header_line = sheet.original
    text = block.text.removesuffix("\n") + "\n"
    rows = sheet.rows.lines - block.first_line
    added = list(map(fields, tagged.columns.values()))
    names = list(sheet.columns)
    num_stale = max(len(names) - (tagged.part.num_placed or len(names)), 0)
    if header_line is not None:
        rows = np.r_[header_line, rows]
        added = [[name, *column] for name, column in zip(tagged.columns, added, strict=True)]
        num_stale = len(answer_columns(names)) if names[-1] == "prediction" else 0
    if not (len(rows) and added):
        return text
    first = text.split("\n", rows[0] + 1)[rows[0]].strip(" \t")
    if num_stale or any(blank in text and f"{blank}\n" in text for blank in " \t"):
        lines = text.split("\n")
        for row in rows.tolist():
            lines[row] = lines[row].rsplit(None, num_stale)[0] if num_stale else lines[row].rstrip(" \t")
        text = "\n".join(lines)
    return appended(text, rows, added, " " if " " in first and "\t" not in first else "\t")


def appended(text: str, rows: np.ndarray, added: Sequence[Sequence[str]], separator: str) -> str:
    r"""With more fields on the lines of these ascending indices.

    The whole text becomes one `%` format, so that no string is built for each line.

    >>> appended("5%\n\nb\n", np.array([0, 2]), [["X", "Y"]], " ")
    '5% X\n\nb Y\n'
    """
    codes = np.frombuffer(text.replace("%", "%%").encode(errors="surrogatepass"), np.uint8).copy()
    codes[np.flatnonzero(codes == ord("\n"))[rows]] = 0xFF  # a byte that UTF-8 never uses
    form = codes.tobytes().replace(b"\xff", f"{f'{separator}%s' * len(added)}\n".encode())
    return form.decode(errors="surrogatepass") % tuple(flatten(zip(*added, strict=True)) if added[1:] else added[0])
