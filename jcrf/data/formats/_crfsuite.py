"""CRFsuite's text format: a token a line, as its label and then tab-separated `name[:value]` attributes."""

import math
import re
from collections.abc import Iterator

import numpy as np

from jcrf._errors import InputError, notices
from jcrf.data._advice import excerpt
from jcrf.data._cells import to_float
from jcrf.data._corpus import Corpus
from jcrf.data._layout import Layout
from jcrf.data._lines import TO_BLANK_LINE, Block, File
from jcrf.data._parts import Tagged
from jcrf.data._sheet import Sheet

_NAME = re.compile(r"(?:\\[:\\]|[^:])*+")
_ESCAPE = re.compile(r"\\([:\\])")
_LEADING_NUMBER = re.compile(r" *[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)


def read(file: File, layout: Layout) -> Iterator[Sheet]:
    return map(_parse, file.sequences(TO_BLANK_LINE))


def rewrite(tagged: Tagged) -> str:
    labels = [re.sub(r"([:\\])", r"\\\1", label) for label in tagged.columns["prediction"]]
    return tagged.rewritten_lines(lambda line, tokens: labels[tokens[0]] + "".join(line.partition("\t")[1:]))


def _parse(block: Block) -> Sheet:
    """A line `@weight:2` weighs its sequence. Where there is no label, the first field is empty."""
    labels: list[str] = []
    attributes = []
    lines = []
    firsts = []
    weights = []
    known = _Fields()
    weight = 1.0
    inside = False
    spaced = False
    for i, line in enumerate(block.text.split("\n")):
        if not line.strip(" \t"):
            if inside:
                weight = 1.0
            inside = False
            continue
        line = line.rstrip("\t")
        label, *fields = line.split("\t")
        if label.startswith("@weight:") and not fields:
            weight = to_float(label.removeprefix("@weight:"))
            if not 0 <= weight < math.inf:
                raise InputError(f"{block.where(i)}: the weight in {excerpt(label)} is not a number of 0 or more")
        else:
            if not fields and " " in label.rstrip(" "):
                raise InputError(f"{block.where(i)}: the label and attributes need tabs between them: {excerpt(line)}")
            if not inside:
                firsts.append(len(labels))
                weights.append(weight)
            inside = True
            labels.append(_ESCAPE.sub(r"\1", label.strip(" ")))
            attributes.append(known.attributes(fields, block.where(i)))
            lines.append(block.first_line + i)
            if fields and line[-1] == " " and not spaced:
                spaced = True
                notices.warning("%s: ends in a space, which as in CRFsuite belongs to the attribute", block.where(i))
        if inside:
            weights[-1] = weight
    known.note_odd_values()
    corpus = Corpus(
        lengths=np.diff(np.array(firsts, int), append=len(labels)),
        attributes=attributes,
        weights=None if set(weights) <= {1.0} else np.array(weights),
        source=block.source,
        lines=np.array(lines, int),
    )
    return Sheet("crfsuite", corpus, {"label": labels}, has_fixed_fields=True, original=block)


class _Fields:
    """Parses each distinct field once, which also lets all tokens share one copy of its name."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[str, float]] = {}
        self._odd: list[tuple[str, str]] = []

    def attributes(self, fields: list[str], where: str) -> dict[str, float]:
        attributes: dict[str, float] = {}
        known = self._known
        for field in filter(None, fields):
            name, value = known.get(field) or known.setdefault(field, self._parse(field, where))
            attributes[name] = attributes[name] + value if name in attributes else value
        return attributes

    def _parse(self, field: str, where: str) -> tuple[str, float]:
        """As in CRFsuite, an empty value is 1, and any other counts as the number with which it begins, or else 0."""
        if "\\" in field:
            end = len(_NAME.findall(field)[0])
            name = _ESCAPE.sub(r"\1", field[:end])
            text = field[end + 1 :]
        else:
            name, _, text = field.partition(":")
        value = to_float(text or "1")
        if math.isnan(value) and text.strip(" +-").lower() != "nan":
            self._odd.append((where, field))
            number = _LEADING_NUMBER.match(text.partition(":")[0] or "1")
            value = float(number[0]) if number else 0.0
        if not math.isfinite(value):
            raise InputError(f"{where}: the value in {excerpt(field)} is not a finite number")
        return name, value

    def note_odd_values(self) -> None:
        if self._odd:
            where, field = self._odd[0]
            notices.warning(
                "%s: the value in %s is not a number, so as in CRFsuite it is read as %s with the value %g (%d such "
                "attributes in all); write a colon in a name as \\:",
                *(where, excerpt(field), excerpt(self._known[field][0]), self._known[field][1], len(self._odd)),
            )
