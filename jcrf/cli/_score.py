"""`jcrf score`."""

import json
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jcrf import metrics
from jcrf._errors import InputError, notices
from jcrf.data import Corpus
from jcrf.data._internal import UNKNOWN, Layout, flatten, read_scored, spelled_alike, with_inner_moved


class Source(NamedTuple):
    """A file to read labels from. No path means standard input."""

    path: Path | None
    encoding: str | None
    format: str | None


def layout(label: str | None, sequence: str | None, label_names: str | None) -> Layout:
    """What holds for both files. `label` names the gold labels' column, field or key."""
    names = [name.strip() for name in label_names.strip("[]").split(",")] if label_names else None
    return Layout.of(label=label, sequence=sequence, label_names=names)


def score(
    file: Source, gold_file: Source | None, given: Layout, strict: bool, scheme: str | None, as_json: bool
) -> str:
    """The scores, as conlleval prints them or as JSON.

    Args:
        file: Holds the predictions.
        gold_file: Holds the gold labels, unless they are beside the predictions.
        given: The settings that hold for both files.
        strict: Whether only the entities that obey the scheme count.
        scheme: As for `metrics.score`.
        as_json: Whether to give JSON.
    """

    def located(source: Source) -> tuple[Path | None, Layout]:
        return source.path, given._replace(format=source.format, encoding=source.encoding or given.encoding)

    found, truth = read_scored(*located(file), gold_file and located(gold_file))
    truth, found = _known(truth, found)
    gold = truth.labels
    predicted = found.labels
    if gold_file is not None:
        _note_strangers(flatten(predicted), set(flatten(gold)), truth.source)
    inner = truth.inner_spans or (), found.inner_spans or ()
    scores = metrics.score(gold, predicted, strict=strict, scheme=scheme, inner_spans=inner)
    scores.note_unprefixed(truth.source, scheme)
    alike = spelled_alike(scores.by_label)
    if alike:
        notices.warning("the labels %s differ only in case, and count as different", ", ".join(alike[:6]))
    figures = scores.figures()
    sequence_line = ""
    if scheme == "runs":
        share = metrics.sequence_accuracy(gold, predicted)
        figures["sequence_accuracy"] = share
        sequence_line = f"whole sequences: {100 * share:6.2f}% of {len(gold)}\n"
    return json.dumps(figures) + "\n" if as_json else conlleval(scores) + sequence_line


def _known(truth: Corpus, found: Corpus) -> tuple[Corpus, Corpus]:
    """Both, with only the tokens whose gold label is known."""
    written = set(truth.token_labels or ())
    answers = set(found.token_labels or ())
    known = written - {UNKNOWN}
    if known and all(map(str.isdigit, known)) and not any(map(str.isdigit, answers)):
        raise InputError(f"{truth.source}: the gold labels are numbers, unlike the predictions; give --label-names")
    if UNKNOWN not in written or UNKNOWN in answers:
        return truth, found
    is_known = np.array([label != UNKNOWN for label in truth.token_labels or ()])
    notices.warning("%d tokens whose gold label is unknown are not scored", (~is_known).sum())
    lengths = np.add.reduceat(is_known.astype(int), truth.starts)

    def kept(corpus: Corpus) -> Corpus:
        labels = list(compress(corpus.token_labels or (), is_known))
        return with_inner_moved(
            corpus, is_known.astype(int), Corpus(lengths, token_labels=labels, source=corpus.source)
        )

    return kept(truth), kept(found)


def _note_strangers(predicted: list[str], gold: set[str], source: str) -> None:
    strangers = [label for label in predicted if label not in gold]
    if 4 * len(strangers) > len(predicted):
        message = "%d predictions, such as %r, are labels that %s never has; see --label and --gold-encoding"
        notices.warning(message, len(strangers), strangers[0], source)


def conlleval(scores: metrics.Scores) -> str:
    """The CoNLL scorer's layout. Labels with no scheme get only an accuracy."""
    tokens = f"processed {scores.tokens.gold} tokens"
    accuracy = f"accuracy: {100 * scores.accuracy:6.2f}%"
    entities = scores.entities
    if entities is None:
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
