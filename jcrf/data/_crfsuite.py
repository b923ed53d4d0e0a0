"""CRFsuite's text format: a token a line, as its label and then tab-separated `name[:value]` attributes."""

import math
import re
from dataclasses import replace

import numpy as np

from jcrf._errors import InputError
from jcrf.data._corpus import Corpus
from jcrf.data._layout import Layout, excerpt, gather_labels, to_float, to_weight
from jcrf.data._text import Block

_NAME = re.compile(r"(?:\\[:\\]|[^:])*+")
_ESCAPE = re.compile(r"\\([:\\])")


def parse(block: Block, layout: Layout, labelled: bool) -> tuple[Corpus, Layout]:
    """A line `@weight:2` weighs its sequence. Unless the file must be `labelled`, the first field may be empty."""
    labels: list[str | None] = []
    attributes, lines, firsts, weights = [], [], [], []
    known: dict[str, tuple[str, float]] = {}
    weight, inside = 1.0, False
    for i, line in enumerate(block.text.split("\n")):
        if not (line := line.rstrip(" \t")):
            inside, weight = False, 1.0 if inside else weight
            continue
        label, *fields = line.split("\t")
        if label.startswith("@weight:") and not fields:
            weight = to_weight(label.removeprefix("@weight:"), block.where(i))
        else:
            if not fields and " " in label:
                raise InputError(f"{block.where(i)}: the label and attributes need tabs between them: {excerpt(line)}")
            if not inside:
                firsts.append(len(labels))
                weights.append(weight)
            inside = True
            labels.append(_ESCAPE.sub(r"\1", label.strip(" ")) or None)
            attributes.append(_attributes(fields, known, block.where(i)))
            lines.append(block.first_line + i)
        if inside:
            weights[-1] = weight
    if labelled and labels and not any(attributes):
        raise InputError(f"{block.source}: has no attributes; they follow the label, with tabs between")
    corpus = Corpus(
        lengths=np.diff(np.array(firsts, int), append=len(labels)),
        attributes=attributes,
        weights=None if set(weights) <= {1.0} else np.array(weights),
        source=block.source,
        lines=np.array(lines, int),
    )
    return replace(corpus, token_labels=gather_labels(labels, corpus, labelled)), layout


def _attributes(fields: list[str], known: dict[str, tuple[str, float]], where: str) -> dict[str, float]:
    """`known` parses each distinct field once, and lets all tokens share one copy of its name."""
    attributes: dict[str, float] = {}
    for field in filter(None, fields):
        name, value = known.get(field) or known.setdefault(field, _attribute(field, where))
        attributes[name] = attributes[name] + value if name in attributes else value
    return attributes


def _attribute(field: str, where: str) -> tuple[str, float]:
    if "\\" in field:
        end = _NAME.match(field).end()  # type: ignore[union-attr]
        name, colon, text = _ESCAPE.sub(r"\1", field[:end]), field[end : end + 1], field[end + 1 :]
    else:
        name, colon, text = field.partition(":")
    if not math.isfinite(value := to_float(text) if colon else 1.0):
        raise InputError(f"{where}: the value in {excerpt(field)} is not a number; write a colon in a name as \\:")
    return name, value
