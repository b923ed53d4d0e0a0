"""The one way back: tagged data in the format that is asked for."""

from collections.abc import Sequence

from jcrf._errors import InputError
from jcrf.data import formats
from jcrf.data._layout import Layout
from jcrf.data._parts import Tagged

_UPOS = {"ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN", "PUNCT", "SCONJ"}
_UPOS |= {"SYM", "VERB", "X"}


def field_for(trained: Layout, labels: Sequence[str]) -> str | None:
    """The field of CoNLL-U that holds a model's labels, if any does."""
    if trained.format == "conllu":
        return trained.label or ""
    return "upos" if _UPOS.issuperset(labels) else None


def written(tagged: Tagged) -> str:
    """Input that is already in the format keeps its other fields. By default, so do columns and a table's rows."""
    sheet = tagged.part.sheet
    asked = tagged.format
    if sheet is None:
        return formats.module("conll" if asked is None or asked == "same" else asked).write(tagged)
    own = formats.module(sheet.format)
    if asked is None:
        has_rows = sheet.format in ("csv", "tsv") and (tagged.part.rows is not None or not len(sheet))
        return own.rewrite(tagged) if has_rows or sheet.format == "conll" else formats.module("conll").write(tagged)
    if asked != "same" and formats.module(asked) is not own:
        return formats.module(asked).write(tagged)
    if not hasattr(own, "rewrite"):
        raise InputError(f"--output-format same: {sheet.format} is read, but not written; choose jsonl, conll or csv")
    return own.rewrite(tagged)
