"""The one way from files to a corpus: a format gives sheets, their columns get roles, and the roles give tokens."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from jcrf._errors import InputError
from jcrf.data import _names, _sources, formats
from jcrf.data._advice import Remarks, advised, excerpt, setting
from jcrf.data._build import build
from jcrf.data._corpus import UNKNOWN, Corpus, without_empty_sequences
from jcrf.data._layout import Layout, input_names
from jcrf.data._lines import File
from jcrf.data._parts import Part
from jcrf.data._sheet import Sheet, stacked
from jcrf.data.formats._looks import other_than_columns
from jcrf.data.roles._checks import checked_roles
from jcrf.data.roles._decide import decide
from jcrf.data.roles._precedent import Precedent, roles_of_files
from jcrf.data.roles._roles import Roles

_OPENING_LINES = 200
_OPENING_SIZE = 100_000
"""So many lines, or characters, show whether a file that cannot be read is meant as a column file."""


def read_files(
    paths: Sequence[Path], layout: Layout, labelled: bool = True, precedent: Precedent | None = None
) -> tuple[Corpus, Layout]:
    """All the sequences but the empty ones, and the settled layout.

    Args:
        paths: Those with the same columns get their roles together.
        layout: The user's settings.
        labelled: Whether every token must have a label.
        precedent: For a held-out set, that of the training set.
    """
    remarks = Remarks()
    with _sources.advice_for(paths):
        sheets = [_sheet_to_learn_from(path, layout) for path in paths]
        sheets = _with_same_layers([sheet for sheet in sheets if len(sheet)])
        if not sheets:
            raise InputError(f"{paths[0]}: holds no data")
        roles, settled = roles_of_files(sheets, layout, labelled, precedent)
        parts = [build(sheet, roles[sheet], layout, labelled, remarks).corpus for sheet in sheets]
    remarks.report()
    parts = [without_empty_sequences(part) for part in parts if part.num_tokens]
    if not parts:
        raise InputError(f"{paths[0]}: holds no data")
    if not (parts[0].columns or any(parts[0].attributes or ()) or parts[0].vectors is not None):
        raise InputError(f"{parts[0].source}: has labels but no input column or attributes; see data.columns")
    for part in parts:
        if layout.checks and "word" in part.columns and not any(part.columns["word"]):
            raise InputError(f"{part.where(0)}: the words are all empty")
    return _sources.joined(parts), settled


def read_sheet(sheet: Sheet, layout: Layout, labelled: bool) -> tuple[Part, Layout]:
    """The sequences of a lone sheet, and the settled layout."""
    roles = checked_roles(sheet, layout, labelled) if labelled else decide(sheet, layout, labelled)
    remarks = Remarks()
    part = build(sheet, roles, layout, labelled, remarks)
    remarks.report()
    return part, roles.settled(sheet, layout)


def _sheet_to_learn_from(path: Path, layout: Layout) -> Sheet:
    """Only brat may have an empty document. The sheet forgets the file's text, to save memory."""
    file = File(path, layout.encoding)
    name = formats.of(file, layout)
    sheet = _as_columns(file, layout) if name is None else stacked(list(formats.read(file, name, layout)))
    if not len(sheet) and name != "brat":
        raise InputError(f"{path}: holds no data")
    return replace(sheet, original=None, original_rows=())


def _with_same_layers(sheets: list[Sheet]) -> list[Sheet]:
    """INCEpTION exports only the layers that a document uses. In the others, its sentences are not annotated."""
    names = dict.fromkeys(name for sheet in sheets if sheet.format == "webanno" for name in sheet.columns)
    return [
        replace(sheet, columns={name: sheet.columns.get(name, [None] * len(sheet)) for name in names})
        if sheet.format == "webanno"
        else sheet
        for sheet in sheets
    ]


def _as_columns(file: File, layout: Layout) -> Sheet:
    """A file of which nothing says the format is a column file, unless it looks like another."""
    lines = file.opening.text[:_OPENING_SIZE].split("\n", _OPENING_LINES)[:_OPENING_LINES]
    number, first = next(((number, line) for number, line in enumerate(lines, 1) if line.strip()), (1, ""))
    others = (
        f"The file begins {excerpt(first)}. The formats that data.format can name are {', '.join(formats.EXTENSIONS)}"
    )
    look = None if layout.columns else other_than_columns(file.opening)
    if look:
        problem = f"{file.name}:{number}: seems to hold {look.description}"
        if look.format is None:
            raise InputError(f"{problem}, which is not read. {others}")
        columns = [setting("columns", look.columns)] if look.columns else []
        raise advised(problem, setting("format", look.format), *columns)
    try:
        [sheet] = formats.read(file, "conll", layout)
    except InputError as error:
        widths = Counter(len(line.split()) for line in lines if line.strip())
        has_one_slip = widths.total() - max(widths.values(), default=0) <= 1 + widths.total() // 10
        raise error if has_one_slip else InputError(f"{error}. {others}") from None
    return sheet


def stream(path: Path | None, layout: Layout, is_whole: bool = False) -> Iterator[Part]:
    """A file to tag, or standard input: a block at a time, unless it `is_whole`.

    Labels are optional: the first tokens settle whether the parts have them. A part may hold no tokens, as where
    it is only blank lines, and then it lacks the inputs too.
    """
    file = File(path, layout.encoding, is_streamed=not is_whole)
    name = formats.of(file, layout) or "conll"
    if name in formats.ANNOTATED:
        layout = layout._replace(sequence=None, text=None)
    sheets = formats.read(file, name, layout)
    has_labels = None
    for sheet in sheets:
        if len(sheet) and (is_whole or _may_have_sequences(sheet, layout)):
            sheet = stacked([sheet, *sheets])
        if not len(sheet):
            yield Part(sheet.rows, sheet)
            continue
        if name == "conll" and has_labels is None:
            roles = _roles_to_tag(sheet, layout)
        else:  # a column file must keep to the columns with which it began
            roles = decide(sheet, layout, labelled=name == "conll" and bool(has_labels))
        num_placed = max(len(layout.columns or sheet.columns), roles.last_place(sheet))
        if name == "conll" or not layout.is_settled:
            layout = roles.settled(sheet, layout)
        remarks = Remarks()
        part = build(sheet, roles, layout, labelled=False, remarks=remarks)._replace(num_placed=num_placed)
        remarks.report()
        corpus = part.corpus
        if has_labels is None and corpus.num_tokens:
            has_labels = corpus.token_labels is not None
        if bool(has_labels) != (corpus.token_labels is not None):
            labels = [UNKNOWN] * corpus.num_tokens if has_labels else None
            part = part._replace(corpus=replace(corpus, token_labels=labels, inner_spans=None))
        yield part


def _roles_to_tag(sheet: Sheet, layout: Layout) -> Roles:
    """A column file of another width than in training is read as a test set is: it must come to the same inputs."""
    try:
        return decide(sheet, layout, labelled=False)
    except InputError:
        with suppress(InputError):
            roles = decide(sheet, Layout(checks=layout.checks), labelled=True)
            if list(roles.inputs) == input_names(layout.columns or ()):
                return roles
        raise


def _may_have_sequences(sheet: Sheet, layout: Layout) -> bool:
    """The rows of a sequence may lie anywhere in a table, so it is then read whole."""
    if not sheet.is_flat:
        return False
    wants_text = "text" in (layout.columns or ())
    words = _names.first_of(_names.WORDS, sheet.columns)
    if words and sheet.holds_lists(words):
        return False
    if layout.sequence or (words and not wants_text):
        return True
    if layout.sequence == () and "word" not in (layout.columns or ()):
        return False
    has_text = _names.first_of(_names.TEXTS, sheet.columns) is not None
    matches = (_names.SEQUENCE.fullmatch(name) for name in sheet.columns if name != "sentence")
    return any(match and (match["sure"] or not has_text) for match in matches)
