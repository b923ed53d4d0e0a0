"""`jcrf score`."""

import json
import re
from pathlib import Path

import numpy as np

from jcrf import metrics, schemes
from jcrf._errors import InputError, notices
from jcrf.data import _conll
from jcrf.data._corpus import Corpus
from jcrf.data._datasets import locate
from jcrf.data._layout import Layout
from jcrf.data._text import DEFAULT_ENCODING, Block, read_text, source_name

_RANKED = re.compile(r"(^|/)(\d\.\d+|\d(\.\d+)?e-\d+)$|/[01]$")


def score(path: Path | None, gold_path: Path | None, strict: bool, as_json: bool, encoding: str | None) -> str:
    found = _read(path, encoding)
    predicted = _column(found, -1)
    if gold_path is None:
        if found.token_labels is None:
            raise InputError(f"{found.where(0)}: has one column; add the gold labels before it, or give --gold")
        gold = _column(found, -2)
        _check_is_gold(found)
    else:
        truth = _read(gold_path, encoding)
        _check_aligned(found, truth)
        gold = _column(truth, -1)
    scores = metrics.score(gold, predicted, strict=strict)
    return json.dumps(scores.summary()) + "\n" if as_json else conlleval(scores)


def _read(path: Path | None, encoding: str | None) -> Corpus:
    path = path and locate(path)
    block = Block(read_text(path, encoding or DEFAULT_ENCODING), source_name(path))
    corpus, _ = _conll.parse(block, Layout("conll"), False)
    if not corpus.num_tokens:
        raise InputError(f"{block.source}: holds no data")
    return corpus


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
    if found.token_labels is not None and gold.token_labels is not None:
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
