"""Segmented text: a sentence a line, with spaces between its words."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from jcrf._errors import InputError
from jcrf.data._corpus import Corpus
from jcrf.data._layout import Layout
from jcrf.data._lines import File
from jcrf.data._parts import Tagged
from jcrf.data._sheet import Sheet
from jcrf.data.text._raw import from_lines
from jcrf.data.text._tokenizer import CHARACTERS
from jcrf.schemes._internal import joined


def read(file: File, layout: Layout) -> Iterator[Sheet]:
    """Text to tag is unsegmented where most of its lines hold no space."""
    for block in file.blocks():
        lines = block.lines()
        corpus = from_lines(list(lines.values()), list(lines), block.source, CHARACTERS)
        sentences = [line.split() for line in lines.values()]
        num_segmented = sum(len(words) > 1 for words in sentences)
        is_to_tag = file.is_streamed or layout.is_settled
        if sentences and not num_segmented and not is_to_tag:
            raise InputError(f"{corpus.where(0)}: is not segmented; put spaces between the words")
        columns = dict(corpus.columns)
        if not is_to_tag or 2 * num_segmented >= max(len(sentences), 1):
            columns["label"] = _labels(word for words in sentences for word in words)
        yield Sheet("segmented", replace(corpus, columns={}), columns, has_fixed_fields=True, original=block)


def rewrite(tagged: Tagged) -> str:
    assert tagged.part.sheet is not None
    characters = tagged.part.sheet.columns["word"]
    labels = tagged.columns["prediction"]

    def segmented(line: str, tokens: range) -> str:
        gaps = ["", *("" if joined(labels[left], labels[right]) else " " for left, right in pairwise(tokens))]
        return "".join(gap + characters[token] for gap, token in zip(gaps, tokens, strict=True))

    return tagged.rewritten_lines(segmented)


def from_words(words: Corpus) -> Corpus:
    """The same sentences, as characters labelled with their places in the words."""
    assert words.lines is not None
    texts = [" ".join(sentence) for sentence in words.split(words.columns["word"])]
    corpus = from_lines(texts, words.lines[words.starts].tolist(), words.source, CHARACTERS)
    lines = np.repeat(words.lines, [len("".join(word.split())) for word in words.columns["word"]])
    labels = _labels(" ".join(texts).split())
    corpus = replace(corpus, documents=words.documents, lacks_document=words.lacks_document)
    return replace(corpus, token_labels=labels, lines=lines)


def _labels(words: Iterable[str]) -> list[str]:
    return list("".join("S" if len(word) == 1 else f"B{'M' * (len(word) - 2)}E" for word in words))
