"""Where the sentences and tokens of scored files begin and end."""

import re
from dataclasses import replace
from itertools import accumulate

import numpy as np

from jcrf._errors import InputError, notices
from jcrf.data._corpus import Corpus, flatten, without_empty_sequences
from jcrf.data._sheet import Sheet
from jcrf.data.formats import _conll
from jcrf.data.spans._layers import with_inner_moved
from jcrf.schemes._internal import has_entities, spread

BOUNDARY = "-X-"


def without_boundaries(sheet: Sheet) -> Sheet:
    """As in conlleval, a line whose first field is `-X-` ends a sentence and is no token."""
    first_fields = next(iter(sheet.columns.values()))
    if BOUNDARY not in first_fields:
        return sheet
    rows = sheet.rows
    is_boundary = np.array([field == BOUNDARY for field in first_fields])
    edges = np.union1d(np.r_[rows.starts, rows.num_tokens], np.flatnonzero(is_boundary)[:, None] + [0, 1])
    pieces = Corpus(np.diff(edges), sheet.columns, source=rows.source, lines=rows.lines)
    kept = pieces.take(np.flatnonzero(~is_boundary[pieces.starts]))
    return replace(sheet, rows=replace(kept, columns={}), columns=kept.columns)


def _unspaced_words(corpus: Corpus) -> list[str]:
    return ["".join(word.split()) for word in corpus.columns["word"]]


def _on_common_sentences(found: Corpus, gold: Corpus) -> tuple[Corpus, Corpus]:
    """Where sentences were found in the same documents, and some differ, those are joined."""
    sides = found, gold
    if gold.origins is None or not all("word" in each.columns for each in sides):
        return sides
    words = [_unspaced_words(each) for each in sides]
    if "".join(words[0]) != "".join(words[1]):
        return sides
    ends = [np.cumsum(list(map(len, own)))[each.lengths.cumsum() - 1] for each, own in zip(sides, words, strict=True)]
    if np.array_equal(*ends):
        return sides

    def rejoined(corpus: Corpus, own_ends: np.ndarray) -> Corpus:
        lengths = np.diff(corpus.lengths.cumsum()[np.isin(own_ends, np.intersect1d(*ends))], prepend=0)
        new = Corpus(lengths, corpus.columns, token_labels=corpus.token_labels, source=corpus.source)
        return with_inner_moved(corpus, np.ones(corpus.num_tokens, int), new)

    return rejoined(found, ends[0]), rejoined(gold, ends[1])


def _on_common_tokens(found: Corpus, gold: Corpus) -> tuple[Corpus, Corpus]:
    """Where the same sentences have other words, both are cut wherever either is, which keeps the entities."""
    sides = found, gold
    if len(found) != len(gold) or not all("word" in each.columns for each in sides):
        return sides
    if found.columns["word"] == gold.columns["word"]:
        return sides
    words = [_unspaced_words(each) for each in sides]
    ours, theirs = (["".join(row) for row in side.split(each)] for side, each in zip(sides, words, strict=True))
    if words[0] == words[1] or ours != theirs or not all(flatten(words)):
        return sides
    ends = [np.cumsum(list(map(len, each))) for each in words]
    cuts = np.union1d(*ends)
    lengths = np.diff(np.searchsorted(cuts, list(accumulate(map(len, ours))), side="right"), prepend=0)
    names = {label for each in sides for label in each.token_labels or ()}
    inside = "M" if any(name[0] in "Mm" and name[1:2] in ("", "-") for name in names) else "I"

    def recut(corpus: Corpus, own_ends: np.ndarray) -> Corpus:
        sizes = np.diff(np.searchsorted(cuts, own_ends, side="right"), prepend=0)
        labels = corpus.token_labels or ()
        labels = spread(labels, sizes.tolist(), inside) if has_entities(names) else np.repeat(labels, sizes).tolist()
        return with_inner_moved(corpus, sizes, Corpus(lengths, token_labels=labels, source=corpus.source))

    message = "%s: its words are cut unlike those of %s, so accuracy is of the pieces that the two cuts leave"
    notices.warning(message, found.source, gold.source)
    return recut(found, ends[0]), recut(gold, ends[1])


def lined_up(found: Corpus, gold: Corpus) -> tuple[Corpus, Corpus]:
    """Both on the same sequences and tokens. Rows that stand alone in one take their sequences from the other."""
    found = without_empty_sequences(found)
    gold = without_empty_sequences(gold)
    if found.num_tokens == gold.num_tokens and len(found) != len(gold) and found.num_tokens in (len(found), len(gold)):
        lengths = min(found, gold, key=len).lengths
        found, gold = (replace(each, lengths=lengths, origins=None, inner_spans=None) for each in (found, gold))
    found, gold = _on_common_tokens(*_on_common_sentences(found, gold))
    shared = min(len(found), len(gold))
    differ = np.flatnonzero(found.lengths[:shared] != gold.lengths[:shared])
    if len(differ):
        ours, theirs = (f"{each.where(each.starts[differ[0]])} has {each.lengths[differ[0]]}" for each in (found, gold))
        raise InputError(f"the files do not line up: the sentence at {ours} tokens, but that at {theirs}")
    if len(found) != len(gold):
        raise InputError(f"{found.source} has {len(found)} sentences, but {gold.source} has {len(gold)}")
    if found.source != gold.source:
        _check_same_text(found, gold)
    return found, gold


def _check_same_text(found: Corpus, gold: Corpus) -> None:
    """A few tokens may have been normalised or escaped. Where most differ, a score would mean nothing."""
    # Further columns of a column file are known only by their places, and may be anything.
    names = [name for name in found.columns if name in gold.columns and not re.fullmatch(r"col\d+|misc", name)]
    pairs = [zip(_conll.fields(found.columns[name]), _conll.fields(gold.columns[name]), strict=True) for name in names]
    others = sorted({i for column in pairs for i, (ours, theirs) in enumerate(column) if ours != theirs})
    if others:
        if 2 * len(others) > found.num_tokens:
            raise InputError(
                f"{found.source} and {gold.source} are not of the same text, or not in the same order or encoding: "
                f"{len(others):,} of {found.num_tokens:,} tokens or rows differ, the first at {found.where(others[0])}"
            )
        message = "%d tokens or rows differ from the gold file's, the first at %s"
        notices.warning(message, len(others), found.where(others[0]))
