"""Documents whose entities stand apart from their text, as a sheet with a row for each sentence."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from jcrf._errors import InputError
from jcrf.data._advice import Remarks
from jcrf.data._corpus import UNKNOWN, Corpus, Origin
from jcrf.data._sheet import Sheet
from jcrf.data.spans import _mentions
from jcrf.data.spans._mentions import Mention
from jcrf.data.text._sentences import sentence_ends
from jcrf.data.text._tokenizer import BASIC


class Document(NamedTuple):
    id: str
    text: str
    first_line: int
    """That of its text, in which each line is a sentence or several."""
    mentions: Sequence[tuple[str, Mention]]
    """Each with its place, for messages."""


def sheet_of(format: str, source: str, documents: Iterable[Document], remarks: Remarks) -> Sheet:
    """A row has a sentence's text, and its spans in characters of that."""
    texts = []
    spans = []
    lines = []
    numbers = []
    origins = []
    for number, document in enumerate(documents):
        line_ends = [match.end() for match in re.finditer(r"\r\n?|\n", document.text)]
        for begin, end, mentions in _sentences(document.text, line_ends, _checked(document, remarks)):
            texts.append(document.text[begin:end])
            spans.append([Mention(each.begin - begin, each.end - begin, each.type) for each in mentions])
            lines.append(document.first_line + bisect_right(line_ends, begin))
            numbers.append(number)
            origins.append(Origin(source, document.id, begin))
    rows = Corpus(
        np.ones(len(texts), int),
        documents=np.array(numbers, int),
        source=source,
        lines=np.array(lines, int),
        origins=origins,
    )
    columns: dict[str, Sequence[object]] = {"text": texts, "spans": spans}
    return Sheet(format, rows, columns, is_flat=True, is_typed=True, offsets="characters", remarks=remarks)


def _checked(document: Document, remarks: Remarks) -> list[Mention]:
    """In order, and without the spaces at their edges."""
    mentions = []
    for where, mention in document.mentions:
        _mentions.check(mention, document.text, where, remarks.at(where))
        covered = document.text[mention.begin : mention.end]
        if not covered.isspace():
            begin = mention.end - len(covered.lstrip())
            mentions.append(Mention(begin, begin + len(covered.strip()), mention.type))
        elif mention.type != UNKNOWN:
            raise InputError(f"{where}: the span {mention.begin}-{mention.end} holds no token")
    return sorted(mentions)


def _sentences(text: str, line_ends: list[int], mentions: list[Mention]) -> Iterable[tuple[int, int, list[Mention]]]:
    """No sentence ends inside an entity."""
    begins = [mention.begin for mention in mentions]
    reaches = [0, *accumulate((mention.end for mention in mentions), max)]
    ends = sorted({*line_ends, *sentence_ends(text, BASIC)})
    ends = [end for end in ends if reaches[bisect_right(begins, end - 1)] <= end]
    for begin, end in pairwise([0, *ends, len(text)]):
        sentence = text[begin:end]
        if sentence.strip():
            own = mentions[bisect_right(begins, begin - 1) : bisect_right(begins, end - 1)]
            yield end - len(sentence.lstrip()), begin + len(sentence.rstrip()), own
