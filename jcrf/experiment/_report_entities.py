"""What the report says of whole entities: thresholds, calibration, kinds of mistake, and scores by group."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from jcrf.data import Corpus
from jcrf.experiment import _report_charts as charts
from jcrf.fitted import Answers, Model, words
from jcrf.metrics import Counts
from jcrf.schemes import Span
from jcrf.tagger._internal import by_threshold, spans_of

FAULTS = ("missed", "spurious", "wrong type", "wrong boundary")
CALIBRATED_FROM = 0.05
"""The least probability in the calibration. Less likely spans are so many that they would hide the others' error."""
_NUM_EXAMPLES = 5


class Named(NamedTuple):
    text: str
    type: str


Case = tuple[Named | None, Named | None]
"""A gold entity and a predicted one."""


class Mistakes(NamedTuple):
    """Three of the report's tables.

    Attributes:
        faults: For each of `FAULTS`, its count, and its commonest cases with theirs.
        novelty: Scores on the texts that are entities in the training set, and on the others.
        nesting: How many of the outermost gold entities are found, and of the inner ones, if there are any.
    """

    faults: dict[str, tuple[int, list[tuple[Case, int]]]]
    novelty: dict[str, Counts] | None
    nesting: dict[str, Counts] | None


def faults_in(gold: list[Span], found: list[Span]) -> Iterator[tuple[str, Span | None, Span | None]]:
    """A fault for each gold entity that is not found, and for each wrong prediction that overlaps no such entity.

    Entities that are right are set aside first, so that they do not explain a mistake inside or around them.

    >>> inner, outer = Span(2, 3, "LOC"), Span(0, 3, "ORG")
    >>> [fault for fault, _, _ in faults_in([outer, inner], [outer])]
    ['missed']
    """
    right = set(gold) & set(found)
    missing = [span for span in gold if span not in right]
    wrong = [span for span in found if span not in right]
    wrong_at = _by_token(wrong)
    for span in missing:
        rivals = [rival for t in range(span.begin, span.end) for rival in wrong_at.get(t, ())]
        same_tokens = [rival for rival in rivals if (rival.begin, rival.end) == (span.begin, span.end)]
        if same_tokens:
            yield "wrong type", span, same_tokens[0]
        elif rivals:
            yield "wrong boundary", span, rivals[0]
        else:
            yield "missed", span, None
    missing_at = _by_token(missing)
    for span in wrong:
        if missing_at.keys().isdisjoint(range(span.begin, span.end)):
            yield "spurious", None, span


def _by_token(spans: Iterable[Span]) -> dict[int, list[Span]]:
    holders = defaultdict(list)
    for span in spans:
        for token in range(span.begin, span.end):
            holders[token].append(span)
    return holders


def mistakes(answers: Answers, sequences: list[int], train: Corpus | None) -> Mistakes:
    """Of the sequences with these indices."""
    corpus = answers.corpus
    model = answers.model
    tokens = corpus.split(words(corpus))
    gold = spans_of(corpus, model)
    found = spans_of(answers.predicted, model)
    known = _entity_texts(train, model)
    cases = {fault: Counter[Case]() for fault in FAULTS}
    by_novelty = np.zeros((2, 3), int)
    by_depth = np.zeros((2, 3), int)
    for i in sequences:
        named = {span: _named(tokens[i], span, model) for span in (*gold[i], *found[i])}
        for fault, wanted, predicted in faults_in(gold[i], found[i]):
            cases[fault][wanted and named[wanted], predicted and named[predicted]] += 1
        inner = set(corpus.inner_spans[i] if corpus.inner_spans else ())
        for column, spans in enumerate((gold[i], found[i], set(gold[i]) & set(found[i]))):
            for span in spans:
                by_novelty[int(named[span].text not in known), column] += 1
                by_depth[int(span in inner), column] += 1
    return Mistakes(
        {fault: (each.total(), each.most_common(_NUM_EXAMPLES)) for fault, each in cases.items()},
        _rows(("Seen in training", "Unseen"), by_novelty) if known else None,
        _rows(("Outermost", "Inner"), by_depth) if by_depth[1].any() else None,
    )


def _rows(names: tuple[str, ...], counts: np.ndarray) -> dict[str, Counts]:
    return dict(zip(names, map(Counts._make, counts.tolist()), strict=True))


def _named(tokens: list[str], span: Span, model: Model) -> Named:
    return Named(("" if model.by_characters else " ").join(tokens[span.begin : span.end]), span.type)


def _entity_texts(train: Corpus | None, model: Model) -> set[str]:
    if train is None or not train.columns:
        return set()
    rows = zip(train.split(words(train)), spans_of(train, model), strict=True)
    return {_named(tokens, span, model).text for tokens, spans in rows for span in spans}


def trade_off(answers: Answers) -> tuple[dict[float, Counts], charts.Chart | None]:
    """The scores at each threshold that leaves any entity, and their chart of precision against recall."""
    every = by_threshold(answers, list(range(len(answers.corpus))))
    rows = {threshold: counts for threshold, counts in every.items() if counts.found}
    if not rows:
        return rows, None
    recall = 100 * np.array([counts.recall for counts in rows.values()])
    precision = 100 * np.array([counts.precision for counts in rows.values()])
    x = charts.linear("recall, %", recall.min(), recall.max())
    y = charts.linear("precision, %", precision.min(), precision.max())
    return rows, charts.chart(x, y, recall, precision)


def calibration(answers: Answers) -> charts.Calibration | None:
    """Of the entities that a threshold chooses among. None where there are none."""
    gold = map(set, spans_of(answers.corpus, answers.model))
    likely = answers.by_best_path().likely_entities(CALIBRATED_FROM)
    outcomes = [
        (entity.probability, Span(*entity.tokens, entity.type) in wanted)
        for entities, wanted in zip(likely, gold, strict=True)
        for entity in entities
    ]
    if not outcomes:
        return None
    probabilities, is_right = np.transpose(outcomes)
    return charts.calibration("probability of the entity", probabilities, is_right)
