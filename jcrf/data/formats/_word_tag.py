"""A sentence a line, as `word/TAG` pairs, or with more fields, as `word|POS|TAG`."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from jcrf._errors import InputError
from jcrf.data._advice import excerpt
from jcrf.data._cells import are_entity_tags
from jcrf.data._corpus import Corpus, flatten
from jcrf.data._layout import Layout
from jcrf.data._lines import Block, File
from jcrf.data._parts import Tagged
from jcrf.data._sheet import Sheet, by_number
from jcrf.data.formats._conll import fields as as_fields

_TOKEN = re.compile(r"[^ \t]+")


def separator(tokens: Sequence[str]) -> str | None:
    """The mark that stands inside nearly all the tokens, if one does."""
    return next((mark for mark in "/|_" if 10 * sum(mark in each[1:-1] for each in tokens) > 8 * len(tokens)), None)


def read(file: File, layout: Layout) -> Iterator[Sheet]:
    return (_parse(block, layout) for block in file.blocks())


def _parse(block: Block, layout: Layout) -> Sheet:
    """Fields are cut from the end, so `1/2/CD` is a half. Words to tag may be bare."""
    lines = {number: _TOKEN.findall(line) for number, line in block.lines().items()}
    tokens = flatten(lines.values())
    lengths = np.array([len(line) for line in lines.values()], int)
    sentences = Corpus(lengths, source=block.source, lines=np.repeat(np.array([*lines], int), lengths))
    mark = separator(tokens)
    if mark is None:
        if _are_columns(block, list(lines.values())):
            raise InputError(
                f"{sentences.where(0)}: seems to hold a token a line, in columns; that is the format conll"
            )
        return Sheet("word_tag", sentences, by_number([tokens]), has_header=False, original=block)
    num_marks = max(min(token[1:].count(mark) for token in tokens), 1)
    if layout.columns:
        num_marks = min(num_marks, max(len(layout.columns) - 1, 1))
    rows = [token.rsplit(mark, num_marks) for token in tokens]
    for i, row in enumerate(rows):
        if len(row) <= num_marks or not all(row):
            raise InputError(f"{sentences.where(i)}: {excerpt(tokens[i])} is not a pair, as in word{mark}TAG")
    columns = by_number(map(list, zip(*rows, strict=True)))
    return Sheet("word_tag", sentences, columns, has_header=False, original=block)


def _are_columns(block: Block, rows: list[list[str]]) -> bool:
    """Whether the lines are all of one width, and have tabs between their fields or end in entity tags."""
    is_even = len(rows) > 1 and len(set(map(len, rows))) == 1 and len(rows[0]) > 1
    return is_even and ("\t" in block.text.strip() or are_entity_tags(row[-1] for row in rows))


def rewrite(tagged: Tagged) -> str:
    corpus = tagged.part.corpus
    columns = [*corpus.columns.values(), as_fields(tagged.columns["prediction"])]

    def pairs(line: str, tokens: range) -> str:
        mark = line.lstrip(" \t")[len(columns[0][tokens[0]]) :][:1].strip() or "/"
        return " ".join(mark.join(column[token] for column in columns) for token in tokens)

    return tagged.rewritten_lines(pairs)
