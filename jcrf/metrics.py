"""Scores of predicted labels: by entity, as conlleval counts them, and by token."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from jcrf import schemes
from jcrf._errors import InputError, notices
from jcrf.data import Corpus
from jcrf.data._internal import JsonObject, flatten, with_layers
from jcrf.schemes._internal import as_tags, has_entities, nearest_scheme, parse_label, strict_spans

__all__ = ["Counts", "Scores", "score", "sequence_accuracy"]


class Counts(NamedTuple):
    """How many there are, how many were predicted, and how many of those are right. A ratio of nothing is 0."""

    gold: int
    found: int
    correct: int

    @property
    def precision(self) -> float:
        """The share of the predicted that are right."""
        return self.correct / max(self.found, 1)

    @property
    def recall(self) -> float:
        """The share of the gold that were found."""
        return self.correct / max(self.gold, 1)

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return 2 * self.correct / max(self.gold + self.found, 1)


class Scores(NamedTuple):
    """What `score` counts."""

    tokens: Counts
    by_label: dict[str, Counts]
    """Of tokens."""
    entities: Counts | None
    """None where the labels follow no tag scheme."""
    by_type: dict[str, Counts]
    """Of entities."""
    confusion: dict[tuple[str, str], int]
    """Tokens for each (gold, predicted) pair that occurs."""

    @property
    def accuracy(self) -> float:
        """The share of the tokens whose label is right."""
        return self.tokens.recall

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the labels that are gold or predicted anywhere."""
        return sum(counts.f1 for counts in self.by_label.values()) / max(len(self.by_label), 1)

    def summary(self) -> dict[str, float | None]:
        """The headline figures, as fractions. Precision, recall and F1 are of entities, and None with no scheme."""
        of_entities = {name: self.entities and getattr(self.entities, name) for name in ("precision", "recall", "f1")}
        return {"accuracy": self.accuracy, **of_entities, "macro_f1": self.macro_f1}

    def note_unprefixed(self, source: str, scheme: str | None) -> None:
        """Warn of the labels in this source that count as no entity."""
        bare = [label for label in self.by_label if not parse_label(label)[0]]
        if bare and self.entities is not None and scheme != "runs":
            message = "%s: labels with no prefix, such as B- or I-, are not counted as entities: %s"
            notices.warning(message, source, ", ".join(bare[:10]))

    def figures(self) -> JsonObject:
        """The summary, and under `by_type` the figures of each type of entity or, with no scheme, of each label."""
        by_type = {
            name: {"precision": counts.precision, "recall": counts.recall, "f1": counts.f1, "support": counts.gold}
            for name, counts in (self.by_type or self.by_label).items()
        }
        return {**self.summary(), "by_type": by_type}


def score(
    gold: Sequence[Sequence[str]],
    predicted: Sequence[Sequence[str]],
    *,
    strict: bool = False,
    scheme: str | None = None,
    label_names: Collection[str] = (),
    inner_spans: tuple[Sequence[Sequence[schemes.Span]], Sequence[Sequence[schemes.Span]]] = ((), ()),
) -> Scores:
    """Compare label sequences.

    Args:
        gold: The right labels of each sequence.
        predicted: The labels to score.
        strict: Count only the entities that obey the scheme, as seqeval's strict mode does.
        scheme: One of `jcrf.schemes`, by default the gold labels' own; `runs`, where each run of one label but `O` is
            an entity; or `none`, for no entities. Without it, the labels here must show that they spell entities.
        label_names: All of a model's labels, where a few sequences may not show that they spell entities.
        inner_spans: The entities that labels cannot spell, as they overlap others: those of each gold sequence, and
            those of each predicted one. `Corpus.inner_spans` has them.

    Returns:
        The counts of tokens and of entities, in all and by their names.

    References:
        Tjong Kim Sang and Buchholz (2000), Introduction to the CoNLL-2000 shared task: chunking.

    >>> [score([["B-X", "I-X"]], [["I-X", "I-X"]], strict=strict).entities.f1 for strict in (False, True)]
    [1.0, 0.0]
    """
    _check_aligned(gold, predicted)
    if scheme not in ("runs", "none"):
        gold, gold_inner = _unstacked(gold)
        predicted, predicted_inner = _unstacked(predicted)
        inner_spans = gold_inner or inner_spans[0], predicted_inner or inner_spans[1]
    confusion = Counter(zip(flatten(gold), flatten(predicted), strict=True))
    by_label = _by_name(
        (truth for truth, _ in confusion.elements()),
        (guess for _, guess in confusion.elements()),
        (truth for truth, guess in confusion.elements() if truth == guess),
    )
    names = {*by_label, *label_names}
    if as_tags(names, scheme) is None and (scheme == "none" or not has_entities(label_names)):
        return Scores(_total(by_label), by_label, None, {}, dict(confusion))
    if strict and scheme != "runs":
        read = partial(strict_spans, scheme=scheme or nearest_scheme(gold, names))
    else:
        read = partial(schemes.spans, scheme=scheme if scheme == "runs" else None)
    truths = _entities(map(read, gold)) | _entities(inner_spans[0])
    guesses = _entities(map(read, predicted)) | _entities(inner_spans[1])
    by_type = _by_name(_types(truths), _types(guesses), _types(truths & guesses))
    return Scores(_total(by_label), by_label, _total(by_type), by_type, dict(confusion))


def sequence_accuracy(gold: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]]) -> float:
    """Score whole sequences, such as records.

    Args:
        gold: The right labels of each sequence.
        predicted: The labels to score.

    Returns:
        The share of the sequences in which every label is right.

    >>> sequence_accuracy([["author", "title"], ["title"]], [["author", "author"], ["title"]])
    0.5
    """
    _check_aligned(gold, predicted)
    return sum(list(truth) == list(guess) for truth, guess in zip(gold, predicted, strict=True)) / max(len(gold), 1)


def _unstacked(
    labels: Sequence[Sequence[str]],
) -> tuple[Sequence[Sequence[str]], Sequence[Sequence[schemes.Span]] | None]:
    """Tags such as `I-ORG^B-LOC`, as the labels of the outermost entities and the spans of the others."""
    flat = flatten(labels)
    if not any("^" in str(label) for label in set(flat)):
        return labels, None
    corpus = with_layers(Corpus(np.array(list(map(len, labels)), int)), [flat])
    return corpus.labels, corpus.inner_spans


def _check_aligned(gold: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]]) -> None:
    if len(gold) != len(predicted):
        raise InputError(f"there are {len(gold)} gold sequences but {len(predicted)} predicted ones")
    for i, (truth, guess) in enumerate(zip(gold, predicted, strict=True)):
        if isinstance(truth, str) or isinstance(guess, str):
            raise InputError(f"sequence {i} is a string; give a list of labels for each sequence")
        if len(truth) != len(guess):
            raise InputError(f"sequence {i} has {len(truth)} gold labels but {len(guess)} predicted ones")


def _entities(spans: Iterable[Iterable[schemes.Span]]) -> set[tuple[int, schemes.Span]]:
    """Each span, paired with the number of its sequence."""
    return {(i, span) for i, own in enumerate(spans) for span in own}


def _types(entities: Iterable[tuple[int, schemes.Span]]) -> list[str]:
    return [span.type for _, span in entities]


def _by_name(gold: Iterable[str], found: Iterable[str], correct: Iterable[str]) -> dict[str, Counts]:
    counters = [Counter(names) for names in (gold, found, correct)]
    return {name: Counts(*(counter[name] for counter in counters)) for name in sorted(counters[0] | counters[1])}


def _total(counts: dict[str, Counts]) -> Counts:
    return Counts(*(sum(each[i] for each in counts.values()) for i in range(3)))
