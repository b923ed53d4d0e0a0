"""CSV and TSV. The `csv` module splits them; this finds the separator, and the header under any title."""

import importlib.util
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from types import ModuleType
from typing import NamedTuple

import numpy as np

from jcrf._errors import InputError
from jcrf.data._advice import excerpt
from jcrf.data._cells import are_entity_tags, as_text, is_number
from jcrf.data._layout import Layout, input_names, names_for
from jcrf.data._lines import MAX_LINE, Block, File
from jcrf.data._names import CLASSES, LABELS, PREDICTION, SEQUENCE, TEXTS, WORDS, answer_columns, identifier, key
from jcrf.data._parts import Tagged
from jcrf.data._sheet import MAX_TITLE, Sheet, by_name, lone_rows
from jcrf.data.formats import _exports
from jcrf.data.spans._layers import stacked_labels

_DELIMITERS = {"csv": ",", "tsv": "\t"}
_QUOTED_CELL = re.compile(r'"(?:[^"]++|"")*+"')
_HARMLESS = re.compile(r"[+\-@=]+|[+\-@][^\W\d][\w '-]*")


def _own_csv() -> ModuleType:
    """A private instance of the module behind `csv`, with settings of its own.

    The default limit on a cell is shorter than many documents. It is a module's setting and not a reader's, so raising
    that of `csv` itself would change it for the whole process.
    """
    spec = importlib.util.find_spec("_csv")
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


csv = _own_csv()


class _Header(NamedTuple):
    line: int
    """Counted from 0; or -1 where the file has none."""
    delimiter: str
    names: list[str]


class _Style(NamedTuple):
    """How a table was written."""

    delimiter: str
    names: list[str]
    """Empty where there is no header, and in all sheets of a file but the first."""
    is_bare: bool
    """Whether each line is a row, whose cells are kept with their quotation marks, as most TSV files have them."""
    keys: tuple[str, ...] = ()
    """Those of the columns, in the file's order."""


def read(file: File, layout: Layout) -> Iterator[Sheet]:
    """The rows, as they arrive. Even a file with none gives one sheet."""
    csv.field_size_limit(MAX_LINE)
    blocks = file.blocks()
    header, body = _opening(blocks, layout)
    style = _Style(header.delimiter, header.names, layout.format == "tsv" and header.delimiter == "\t")
    names = header.names
    for rows, breaks in _rows(chain([body], blocks), style):
        if rows and header.line < 0:
            names = _by_place(next(iter(rows.items())), body.source, layout)
        elif rows and style.names and all(len(cells) == len(names) + 1 and cells[-1] for cells in rows.values()):
            names = _with_row_names(names, rows.values())
        yield _exports.plain(_sheet(body.source, names, rows, breaks, style, layout, header.line >= 0), layout)
        style = style._replace(names=[])


def _sheet(
    source: str,
    names: list[str],
    rows: dict[int, list[str]],
    breaks: list[int],
    style: _Style,
    layout: Layout,
    has_header: bool,
) -> Sheet:
    cells = [_fitted(row, len(names), style, f"{source}:{line}") for line, row in rows.items()]
    columns = [_unquoted(list(column), style) for column in zip(*cells, strict=True)] or [[] for _ in names]
    named = by_name(names, columns, source)
    return Sheet(
        str(layout.format),
        lone_rows(source, list(rows)),
        named,
        has_header=has_header,
        is_flat=True,
        has_decimal_commas=style.delimiter == ";",
        breaks=breaks,
        original=style._replace(names=names if style.names else [], keys=tuple(named)),
        original_rows=cells,
    )


def _with_row_names(names: list[str], rows: Iterable[list[str]]) -> list[str]:
    """R gives the column of its rows' names no heading."""
    firsts = [cells[0] for cells in rows]
    are_names = all(map(str.isdigit, firsts)) or (len(firsts) > 1 and key(names[0]) not in (*TEXTS, *WORDS))
    return ["", *names] if are_names and len(set(firsts)) == len(firsts) else names


def _by_place(first: tuple[int, list[str]], source: str, layout: Layout) -> list[str]:
    line, cells = first
    names = names_for(len(cells), layout.columns or (), False, f"{source}:{line}")
    if "label" in names and key(cells[names.index("label")].strip('"')) in CLASSES:
        raise InputError(f"{source}:{line}: {excerpt(cells)} is a header; name its columns in data.text and data.label")
    return ["" if name == "_" else name for name in names]


def _rows(blocks: Iterable[Block], style: _Style) -> Iterator[tuple[dict[int, list[str]], list[int]]]:
    """As each block ends: its rows that are not empty, by their lines; and the indices of those after an empty one."""
    block = Block("", "")
    first_line = 0
    last_line = 0

    def lines() -> Iterator[str]:
        nonlocal block, first_line, last_line
        blanks = " \t\n".replace(style.delimiter, "")  # the strict reader refuses these after a closing quotation mark
        for block in blocks:
            first_line = first_line or block.first_line
            last_line = block.first_line + block.text.count("\n", 0, -1)
            for line in io.StringIO(block.text):
                yield line.rstrip(blanks) + "\n" if not style.is_bare and line.rstrip().endswith('"') else line

    dialect = {"quoting": csv.QUOTE_NONE} if style.is_bare else {"skipinitialspace": True, "strict": True}
    reader = csv.reader(lines(), delimiter=style.delimiter, **dialect)
    rows: dict[int, list[str]] = {}
    breaks: list[int] = []
    num_read = 0
    has_yielded = False
    try:
        for cells in reader:
            if not "".join(_unquoted(cells, style)).strip():
                breaks.append(len(rows))
            elif not _repeats_header(cells, style.names):
                rows[first_line + num_read] = cells
            num_read = reader.line_num
            if rows and first_line + num_read > last_line:
                yield rows, [row for row in breaks if row < len(rows)]
                breaks = [0] if len(rows) in breaks else []
                rows = {}
                has_yielded = True
    except csv.Error as error:
        cause = f"is past the limit of {MAX_LINE:,} characters" if "limit" in str(error) else "is not closed properly"
        where = f"{block.source}:{first_line + num_read}"
        raise InputError(f'{where}: a quoted cell {cause} ({error}); inside one, write " as ""') from None
    if rows or not has_yielded:
        yield rows, breaks


def _unquoted(cells: list[str], style: _Style) -> list[str]:
    if not style.is_bare or '"' not in "".join(cells):
        return cells
    return [cell[1:-1].replace('""', '"') if _QUOTED_CELL.fullmatch(cell) else cell for cell in cells]


def _repeats_header(cells: list[str], names: list[str]) -> bool:
    """As it does where files were joined end to end. The first cell may then begin with a byte order mark."""
    is_alike = len(names) > 1 and cells[1 : len(names)] == names[1:]
    return is_alike and key(cells[0].strip('\ufeff"')) == key(names[0].strip('"'))


def _fitted(cells: list[str], width: int, style: _Style, where: str) -> list[str]:
    if len(cells) < width or "".join(_unquoted(cells[width:], style)).strip():
        cause = f"is a quotation mark or a {style.delimiter!r} missing or astray?"
        if style.is_bare and any(cell.startswith('"') for cell in cells):
            cause = "if quoted cells hold tabs or line breaks, set data.format=csv; the cells are"
        raise InputError(
            f"{where}: has {len(cells)} cells, but the table has {width} columns; {cause} {excerpt(cells)}"
        )
    return cells[:width]


def _opening(blocks: Iterator[Block], layout: Layout) -> tuple[_Header, Block]:
    """Take blocks until the header is among them. Returns it, and the text under it."""
    goes_by_place = layout.columns is not None and layout.label is None and layout.text is None
    text = ""
    source = ""
    for block in blocks:
        text += block.text
        source = block.source
        if goes_by_place or text.count("\n") >= MAX_TITLE or _header_by_names(text, layout):
            break
    header = _header_by_names(text, layout)
    if goes_by_place and not (header and _has_inputs(header, layout)):
        return _Header(-1, _delimiter_without_header(text, layout), []), Block(text, source)
    header = header or _widest(list(_candidates(text, layout)))
    if any(map(is_number, header.names)) and not _known(header, layout)[0]:
        raise InputError(
            f"{source}:{header.line + 1}: found no header, but {excerpt(header.names)}; "
            "name the columns in order in data.columns"
        )
    return header, Block("".join(text.split("\n", header.line + 1)[header.line + 1 :]), source, header.line + 2)


def _candidates(text: str, layout: Layout) -> Iterator[_Header]:
    """Each of the first lines, as each delimiter cuts it."""
    usual = _DELIMITERS.get(str(layout.format), "\t")
    for index, line in enumerate(text.split("\n", MAX_TITLE)[:MAX_TITLE]):
        for delimiter in usual if usual == "\t" and usual in line else dict.fromkeys(f"{usual};\t,"):
            names: list[str] = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            while names and not names[-1].strip():
                names.pop()
            if names:
                yield _Header(index, delimiter, names)


def _filled_width(header: _Header) -> int:
    return sum(1 for name in header.names if name.strip())


def _widest(candidates: Sequence[_Header]) -> _Header:
    """The first of the widest; or if that holds numbers the line above it, as R gives its row names no heading."""
    widest = max(candidates, key=_filled_width, default=_Header(0, ",", []))
    above = [each for each in candidates if each.line == widest.line - 1 and each.delimiter == widest.delimiter]
    return above[0] if above and any(map(is_number, widest.names)) else widest


def _known(header: _Header, layout: Layout) -> tuple[float, int]:
    """How many roles its names show, and how many names it has. A title or a row of data may have a usual name too."""
    keys = set(map(key, header.names))
    given = (layout.label, layout.text, *(layout.sequence or ()), *(layout.numeric or ()), *(layout.columns or ()))
    asked = keys & {key(name) for name in given if name} - {*LABELS, *TEXTS, *WORDS}
    count = len(asked) + sum(not keys.isdisjoint(usual) for usual in (LABELS, (*TEXTS, *WORDS), [PREDICTION]))
    count += count > 0 and any(map(SEQUENCE.fullmatch, keys - {*TEXTS} - asked))
    has_classes = count > 1 and not keys.isdisjoint(CLASSES)
    return count + 0.5 * has_classes, sum(1 for name in keys if name and not is_number(name))


def _header_by_names(text: str, layout: Layout) -> _Header | None:
    """The first line with the most known names. Under two or more lines as wide, one such name is only a word."""
    candidates = list(_candidates(text, layout))
    best = max(candidates, key=lambda header: _known(header, layout), default=None)
    if best is None or not _known(best, layout)[0]:
        return None
    above = [each for each in candidates if each.line < best.line and each.delimiter == best.delimiter]
    alike = [each for each in above if _filled_width(each) >= max(len(best.names), 2)]
    return None if _known(best, layout)[0] == 1 and len(alike) > 1 else best


def _has_inputs(header: _Header, layout: Layout) -> bool:
    """In a file with no header, a later row may hold the word "text"."""
    keys = set(map(key, header.names))
    found = {*keys, *map(identifier, keys)}
    if keys & {*WORDS, *TEXTS}:
        found.add("word")
    wanted = set(map(key, input_names(layout.columns or ())))
    return wanted <= found and (header.line == 0 or layout.is_settled or not keys.isdisjoint(LABELS))


def _delimiter_without_header(text: str, layout: Layout) -> str:
    """The usual one, unless only semicolons cut the first rows evenly."""
    if layout.format == "tsv":
        return "\t"
    widths: dict[str, set[int]] = {",": set(), ";": set(), "\t": set()}
    for candidate in _candidates(text, layout):
        widths[candidate.delimiter].add(len(candidate.names))
    return next((delimiter for delimiter, own in widths.items() if own == {len(layout.columns or ())}), ",")


def is_column_file(block: Block, layout: Layout) -> bool:
    """Whether a file that is named .tsv has what no table has: tags but no header, comments, or bare sentences."""
    text = block.text[:100_000].strip()
    lines = text.split("\n")
    rows = [line.split("\t") for line in lines[:2000] if line.strip() and line[0] != "#"]
    has_comments = any(line.startswith("#") and "\t" not in line.strip() for line in lines[1:2000])
    if has_comments and any(map(are_entity_tags, zip(*rows[1:], strict=False))):
        return True
    names_columns = (layout.label and not layout.label.isdigit()) or layout.text or layout.sequence is not None
    if names_columns or "word" not in (layout.columns or ["word"]):
        return False
    if any(map(are_entity_tags, zip(*rows, strict=False))):
        return True
    num_breaks = len(re.findall(r"\n[ \t]*\n", text))
    header = _header_by_names(text, layout)
    if header is None:
        return num_breaks > 0
    widths = {len(line.strip().split("\t")) for line in lines[: header.line + 1] if line.strip()}
    return header.line > 0 and num_breaks > 2 and len(widths) == 1  # "class" is no header among rows like its own


def write(tagged: Tagged) -> str:
    """A token a row."""
    corpus = tagged.part.corpus
    if not corpus.num_tokens:
        return ""
    numbers = np.repeat(tagged.before + (corpus.lengths > 0).cumsum(), corpus.lengths)
    columns: dict[str, Sequence[str]] = {"sequence": list(map(str, numbers)), **corpus.columns}
    ids = [origin.id for origin in corpus.origins or ()]
    if any(each is not None for each in ids):
        columns = {"document": np.repeat(list(map(str, ids)), corpus.lengths).tolist(), **columns}
    columns |= {} if corpus.token_labels is None else {"label": stacked_labels(corpus)}
    columns |= tagged.columns
    rows = [] if tagged.before else [list(columns)]
    rows += [list(map(_kept, row)) for row in zip(*columns.values(), strict=True)]
    return _text(rows, _DELIMITERS[str(tagged.format)], tagged.format == "tsv")


def rewrite(tagged: Tagged) -> str:
    """The rows in the file's order, with the new columns in place of an earlier tagging's."""
    corpus, sheet, rows, *_ = tagged.part
    assert sheet is not None
    style = sheet.original
    assert isinstance(style, _Style)
    keys = style.keys
    added: Mapping[str, Sequence[str]]
    if rows is None and len(sheet):
        records = tagged.added()
        added = {name: [json.dumps(each[name], ensure_ascii=False) for each in records] for name in records[0]}
    else:
        added = tagged.by_row() if len(sheet) else tagged.columns
    stale = set(map(keys.index, answer_columns(keys)))
    stays_bare = style.is_bare and tagged.format in ("same", "tsv")
    breaks = set(sheet.breaks) - {0} if "word" in corpus.columns else ()
    table = [[*_without(style.names, stale), *added]] if style.names else []
    for row, (cells, *answers) in enumerate(zip(sheet.original_rows, *added.values(), strict=True)):
        if row in breaks:
            table.append([])
        table.append([*_without(cells if stays_bare else _unquoted(cells, style), stale), *answers])
    if stays_bare:
        return "".join("\t".join(map(_kept_bare, cells)) + "\n" for cells in table)
    escape = _kept if tagged.format else as_text
    table = [list(map(escape, cells)) for cells in table]
    is_converted = tagged.format in _DELIMITERS and tagged.format != sheet.format
    delimiter = _DELIMITERS[str(tagged.format)] if is_converted else style.delimiter
    return _text(table, delimiter, is_converted and tagged.format == "tsv")


def _without(cells: list[str], places: set[int]) -> list[str]:
    return [cell for place, cell in enumerate(cells) if place not in places] if places else cells


def _kept(cell: str) -> str:
    """What no spreadsheet could run, such as `-` or `@name`, stays as the file had it."""
    return cell if _HARMLESS.fullmatch(cell) else as_text(cell)


def _kept_bare(cell: str) -> str:
    return f'"{_kept(cell[1:])}' if cell.startswith('"') else _kept(cell)


def _text(rows: Iterable[Sequence[str]], delimiter: str, has_row_a_line: bool) -> str:
    if has_row_a_line:
        rows = ([re.sub(r"[\t\n]", " ", cell) for cell in cells] for cells in rows)
    output = io.StringIO()
    csv.writer(output, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_MINIMAL).writerows(rows)
    return output.getvalue()
