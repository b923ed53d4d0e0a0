"""CoNLL-U and its relatives: numbered tokens, named fields, and `#` comments."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from jcrf._errors import InputError
from jcrf.data._advice import excerpt
from jcrf.data._cells import are_entity_tags
from jcrf.data._corpus import Corpus, positions
from jcrf.data._layout import Layout
from jcrf.data._lines import TO_BLANK_LINE, Block, File, extension
from jcrf.data._names import ANSWER, key
from jcrf.data._parts import Tagged
from jcrf.data._sheet import Sheet, by_name, sentences_of
from jcrf.data.formats._conll import fields as as_fields
from jcrf.data.formats._conll import id_comment
from jcrf.data.spans._layers import stacked_labels

_UNIVERSAL = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_IOB2 = ("id", "form", "tag", "col3", "col4")
_BAR = "\\p"
"""Stands for `|` inside a value of MISC."""
_MAX_MISC_KEYS = 100
_DECLARATION = re.compile(r"^[ \t]*#[ \t]*global\.columns[ \t]*=(.*)", re.MULTILINE | re.IGNORECASE)
_DOCUMENT = re.compile(r"^[ \t]*#[ \t]*newdoc\b", re.MULTILINE | re.IGNORECASE)
_NO_TOKEN = re.compile(r"\d+[-.]\d+\s")
"""The number of a multi-word token or of an empty node."""


def read(file: File, layout: Layout) -> Iterator[Sheet]:
    declared: list[str] = []
    for block in file.sequences(TO_BLANK_LINE, _DOCUMENT if layout.keeps_documents else None):
        match = _DECLARATION.search(block.text)
        declared = match[1].lower().split() if match else declared
        yield _parse(block, declared, layout)


def _parse(block: Block, declared: Sequence[str], layout: Layout) -> Sheet:
    """Each key of MISC is a column too."""
    lines = [line.strip(" \t") for line in block.text.split("\n")]
    tokens = [i for i, line in enumerate(lines) if line and line[0] != "#" and not _NO_TOKEN.match(line)]
    blanks = [i for i, line in enumerate(lines) if not line]
    markers = [i for i, line in enumerate(lines) if _DOCUMENT.match(line)]
    sentences = sentences_of(block, tokens, blanks, markers)
    rows = [_split(lines[i]) for i in tokens]
    if not rows:
        return Sheet("conllu", sentences, {}, has_fixed_fields=True, original=block)
    fields = declared or _usual_fields(Counter(map(len, rows)).most_common(1)[0][0], block.source, layout)
    for i, row in enumerate(rows):
        if len(row) != len(fields) or not all(row):
            problem = f"has {len(row)} fields, not {len(fields)}" if all(row) else "has an empty field; write _ for it"
            raise InputError(f"{sentences.where(i)}: {problem}: {excerpt(chr(9).join(row))}")
    columns = by_name(fields, map(list, zip(*rows, strict=True)), block.source)
    if "id" in columns:
        _check_numbers(columns["id"], sentences)
    keys = {name: cells for name, cells in _keys_of(columns.get("misc", ())).items() if name not in columns}
    columns |= keys
    return Sheet(
        "conllu",
        sentences,
        columns,
        label_choices=tuple([name for name in ("tag", "label", "upos") if name in fields][:1]),
        has_fixed_fields=True,
        parts={"misc": list(keys)},
        original=block,
        original_rows=rows,
    )


def _split(line: str) -> list[str]:
    if "\t" not in line:
        return list(filter(None, line.split(" ")))
    return [field.strip(" ") or field for field in line.split("\t")] if " " in line else line.split("\t")


def _usual_fields(width: int, source: str, layout: Layout) -> Sequence[str]:
    if layout.columns and "_" in layout.columns and len(layout.columns) <= width != len(_UNIVERSAL):
        return ("id", *(f"column {i + 1}" for i in range(1, width)))
    if width <= len(_IOB2) and extension(source) != ".conllu":
        return _IOB2[: max(width, 2)]
    return _UNIVERSAL


def _check_numbers(numbers: Sequence[str], sentences: Corpus) -> None:
    for i, (number, due) in enumerate(zip(numbers, (positions(sentences.lengths) + 1).tolist(), strict=True)):
        if number != str(due):
            cause = "is a blank line missing?" if number == "1" else "is a line missing, or is data.format conll?"
            raise InputError(f"{sentences.where(i)}: the token is numbered {excerpt(number)}, not {due}; {cause}")


def _keys_of(misc: Sequence[str]) -> dict[str, list[str]]:
    """A token that lacks a key has `O` among entity tags, and otherwise `_`."""
    values: dict[str, dict[str, str]] = {}
    for cell in dict.fromkeys(misc):
        for name, _, value in (part.partition("=") for part in cell.split("|")):
            if name and value and (key(name) in values or len(values) < _MAX_MISC_KEYS):
                values.setdefault(key(name), {})[cell] = value.replace(_BAR, "|")
    absent = {name: "O" if are_entity_tags(own.values()) else "_" for name, own in values.items()}
    return {name: [own.get(cell, absent[name]) for cell in misc] for name, own in values.items()}


def rewrite(tagged: Tagged) -> str:
    """Labels that have no field of their own go in MISC, as do the probabilities."""
    sheet = tagged.part.sheet
    label = tagged.part.label
    assert sheet is not None and sheet.rows.lines is not None
    block = sheet.original
    assert isinstance(block, Block)
    lines = block.text.removesuffix("\n").split("\n")
    in_misc = sheet.parts.get("misc", ())
    fields = [name for name in sheet.columns if name not in in_misc]
    extra = dict(tagged.columns)
    own_key = label or tagged.field
    has_field = tagged.field is not None or "misc" not in fields or "tag" in fields
    if has_field and "misc" in fields and own_key and own_key not in fields:
        extra[own_key] = extra.pop("prediction")
    labels = as_fields(extra.pop("prediction")) if has_field and "prediction" in extra else None
    if extra and fields and "misc" not in fields:
        raise InputError(f"{block.source}: has no field MISC for the {next(iter(extra))}; write another format")
    for i, (cells, line) in enumerate(zip(sheet.original_rows, sheet.rows.lines.tolist(), strict=True)):
        row = dict(zip(fields, cells, strict=True))
        if "misc" in row:
            row["misc"] = _misc(row["misc"], {name: column[i] for name, column in extra.items()})
        if labels is not None:
            row[label or ""] = labels[i]
        lines[line - block.first_line] = "\t".join(row.values())
    return "\n".join(lines) + "\n"


def _misc(old: str, values: Mapping[str, str]) -> str:
    """The new values take the place of those under the same keys, and of an earlier tagging's."""
    parts = {part: part.partition("=")[0] for part in old.split("|") if part != "_"}
    kept = [part for part, name in parts.items() if not ANSWER.fullmatch(key(name)) and key(name) not in values]
    spellings = {key(name): name for name in parts.values()}
    added = [
        f"{spellings.get(name, name.capitalize())}={as_fields([value])[0].replace('|', _BAR)}"
        for name, value in values.items()
    ]
    return "|".join(kept + added) or "_"


def write(tagged: Tagged) -> str:
    """MISC has the gold label and the prediction, which is also in its own field if there is one."""
    corpus = tagged.part.corpus
    gold = {} if corpus.token_labels is None else {"gold": stacked_labels(corpus)}
    extra = {**gold, **tagged.columns}
    fields = {
        **corpus.columns,
        "id": list(map(str, positions(corpus.lengths) + 1)),
        "form": corpus.columns.get("word") or next(iter(corpus.columns.values()), None),
        str(tagged.field): extra["prediction"],
        "misc": [_misc("_", dict(zip(extra, values, strict=True))) for values in zip(*extra.values(), strict=True)],
    }
    columns = [as_fields(fields.get(name) or ["_"] * corpus.num_tokens) for name in _UNIVERSAL]
    sentences = corpus.split(list(map("\t".join, zip(*columns, strict=True))))
    comments = [f"# text = {' '.join(text.split())}\n" for text in corpus.texts or ()] or [""] * len(corpus)
    for i, origin in enumerate(corpus.origins or ()):
        if origin.id is not None:
            comments[i] = id_comment(origin) + comments[i]
    return "".join(above + "\n".join(rows) + "\n\n" for above, rows in zip(comments, sentences, strict=True) if rows)
