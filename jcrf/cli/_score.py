"""`jcrf score`."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jcrf import metrics, schemes
from jcrf._errors import InputError, notices
from jcrf.data import _rows, _write
from jcrf.data._corpus import Corpus
from jcrf.data._datasets import locate
from jcrf.data._layout import Layout, gather_labels, settled, spelled_alike
from jcrf.data._read import read_whole
from jcrf.data._text import DEFAULT_ENCODING, Block, read_text, source_name

_PREDICTION = "prediction"
_RANKED = re.compile(r"(^|/)(\d\.\d+|\d(\.\d+)?e-\d+)$|/[01]$")


def score(path: Path | None, gold_path: Path | None, strict: bool, as_json: bool, encoding: str | None) -> str:
    found = _read(path, encoding, _PREDICTION)
    predicted = _column(found, -1)
    if gold_path is None:
        if found.token_labels is None or not found.columns:
            raise InputError(f"{found.where(0)}: has no column of gold labels beside the predictions; give --gold")
        gold = _column(found, -2)
        _check_is_gold(found)
    else:
        truth = _read(gold_path, encoding, *_rows.LABELS)
        _check_aligned(found, truth)
        gold = _column(truth, -1)
    scores = metrics.score(gold, predicted, strict=strict)
    if alike := spelled_alike(scores.by_label):
        notices.warning("the labels %s differ only in case, and count as different", ", ".join(alike[:6]))
    return json.dumps(scores.summary()) + "\n" if as_json else conlleval(scores)


def _read(path: Path | None, encoding: str | None, *headings: str) -> Corpus:
    """In the format that the extension names. A table's labels are under one of these headings."""
    path = path and locate(path)
    layout = settled(Layout(encoding=encoding or DEFAULT_ENCODING), source_name(path))
    corpus = _read_table(path, layout, headings) if layout.format in ("csv", "tsv") else None
    if corpus is None:
        corpus = read_whole(path, layout._replace(format="conll") if layout.format == "tsv" else layout, False)[1]
    if not corpus.num_tokens:
        raise InputError(f"{corpus.source}: holds no data")
    if corpus.token_labels is None and layout.format not in ("conll", "tsv"):
        raise InputError(f"{corpus.source}: has no labels")
    return corpus


def _read_table(path: Path | None, layout: Layout, headings: Sequence[str]) -> Corpus | None:
    """A row is a token, whose one input is its gold label, if it has one. None for a column file named `.tsv`."""
    block = Block(read_text(path, layout.encoding), source_name(path))
    named = (layout._replace(label=heading) for heading in headings)
    if (found := next((each for each in named if _rows.header_line(block.text, each) is not None), None)) is None:
        if layout.format == "tsv":
            return None
        raise InputError(f"{block.source}: has no header with a column named {' or '.join(headings)}")
    header, rows = _rows.read_rows(_rows.body(iter([block]), found), found)
    keys = [_rows.key(name) for name in header.names or ()]
    cells = {key: [_write.as_written(row.cells[i].strip()) for row in rows] for i, key in enumerate(keys)}
    gold = {key: cells[key] for key in _rows.LABELS if key in cells and key != found.label}
    lines = np.array([row.line for row in rows], int)
    corpus = Corpus(np.ones(len(rows), int), dict(list(gold.items())[:1]), source=block.source, lines=lines)
    labels = [label or None for label in cells[str(found.label)]]
    return replace(corpus, token_labels=gather_labels(labels, corpus, True))


def _column(corpus: Corpus, index: int) -> list[list[str]]:
    return corpus.split([*corpus.columns.values(), *filter(None, [corpus.token_labels])][index])


def _check_is_gold(found: Corpus) -> None:
    """The column before the last may hold words, another input, or what `jcrf tag --marginals` or `--top-k` added."""
    gold, predicted = set(list(found.columns.values())[-1]), set(found.token_labels or ())
    are_tags = all(schemes._parse(value)[0] and not _RANKED.search(value) for value in gold)
    could_be_chance = len(found.columns) > 1 and found.num_tokens < 5 and not any(map(_RANKED.search, gold))
    if not (gold & predicted or are_tags or could_be_chance):
        raise InputError(
            f"{found.where(0)}: its last two columns share no value, so one is not gold labels; give --gold"
        )


def _check_aligned(found: Corpus, gold: Corpus) -> None:
    shared = min(len(found), len(gold))
    if len(differ := np.flatnonzero(found.lengths[:shared] != gold.lengths[:shared])):
        ours, theirs = (f"{each.where(each.starts[differ[0]])} has {each.lengths[differ[0]]}" for each in (found, gold))
        raise InputError(f"the files do not line up: the sentence at {ours} tokens, but that at {theirs}")
    if len(found) != len(gold):
        raise InputError(f"{found.source} has {len(found)} sentences, but {gold.source} has {len(gold)}")
    if all(each.token_labels is not None and "word" in each.columns for each in (found, gold)):
        others = [i for i, (a, b) in enumerate(zip(found.columns["word"], gold.columns["word"], strict=True)) if a != b]
        if others:
            notices.warning(
                "%d tokens differ from the gold file's, the first at %s", len(others), found.where(others[0])
            )


def conlleval(scores: metrics.Scores) -> str:
    """The CoNLL scorer's layout. Labels with no scheme get only an accuracy."""
    tokens, accuracy = f"processed {scores.tokens.gold} tokens", f"accuracy: {100 * scores.accuracy:6.2f}%"
    if (entities := scores.entities) is None:
        return f"{tokens}.\n{accuracy}\n"
    lines = [
        f"{tokens} with {entities.gold} phrases; found: {entities.found} phrases; correct: {entities.correct}.",
        f"{accuracy}; {_ratios(entities)}",
        *(f"{name:>17}: {_ratios(counts)}  {counts.found}" for name, counts in scores.by_type.items()),
    ]
    return "\n".join(lines) + "\n"


def _ratios(counts: metrics.Counts) -> str:
    return (
        f"precision: {100 * counts.precision:6.2f}%; recall: {100 * counts.recall:6.2f}%; FB1: {100 * counts.f1:6.2f}"
    )
