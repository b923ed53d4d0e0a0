"""What the report says of whole entities: kinds of mistake, new names against known ones, and thresholds."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jcrf.data import Corpus
from jcrf.experiment import _report_charts as charts
from jcrf.fitted import Answers, Model, words
from jcrf.metrics import Counts
from jcrf.schemes import Span
from jcrf.tagger._internal import by_threshold, spans_of

_EXAMPLES = 5
FAULTS = ("missed", "spurious", "wrong type", "wrong boundary")


class Named(NamedTuple):
    text: str
    type: str


Pair = tuple[Span | None, Span | None]
"""A gold entity and a predicted one."""


def faults_in(gold: list[Span], found: list[Span]) -> Iterator[tuple[str, Pair]]:
    """One for each gold entity that is not right, and one for each prediction that overlaps none."""
    gold_at, found_at = ({t: span for span in side for t in range(span.begin, span.end)} for side in (gold, found))
    for span in gold:
        rival = next((found_at[t] for t in range(span.begin, span.end) if t in found_at), None)
        if rival is None:
            yield "missed", (span, None)
        elif rival != span:
            yield "wrong type" if rival[:2] == span[:2] else "wrong boundary", (span, rival)
    for span in found:
        if not any(t in gold_at for t in range(span.begin, span.end)):
            yield "spurious", (None, span)


def _named(tokens: list[str], span: Span, model: Model) -> Named:
    return Named(("" if model.by_characters else " ").join(tokens[span.begin : span.end]), span.type)


def mistakes(answers: Answers, sequences: list[int], train: Corpus | None) -> dict[str, Any]:
    """Each fault's count and commonest cases; and scores on the texts that are entities in training, and on others."""
    corpus, model = answers.corpus, answers.model
    tokens, gold, predicted = corpus.split(words(corpus)), corpus.labels, answers.labels()
    known, cases, tallies = _texts(train, model), {fault: Counter[Any]() for fault in FAULTS}, np.zeros((2, 3), int)
    for i in sequences:
        wanted, found = spans_of(gold[i], model), spans_of(predicted[i], model)
        for fault, pair in faults_in(wanted, found):
            cases[fault][tuple(span and _named(tokens[i], span, model) for span in pair)] += 1
        for column, spans in enumerate((wanted, found, {*wanted} & {*found})):
            for span in spans:
                tallies[int(_named(tokens[i], span, model).text not in known), column] += 1
    novelty = dict(zip(("Seen in training", "Unseen"), map(Counts._make, tallies.tolist()), strict=True))
    return {
        "faults": {fault: (each.total(), each.most_common(_EXAMPLES)) for fault, each in cases.items()},
        "novelty": novelty if known else None,
    }


def _texts(train: Corpus | None, model: Model) -> set[str]:
    if train is None or not train.columns:
        return set()
    rows = zip(train.split(words(train)), train.labels, strict=True)
    return {_named(tokens, span, model).text for tokens, labels in rows for span in spans_of(labels, model)}


def trade_off(answers: Answers) -> dict[str, Any]:
    """Precision against recall, at the thresholds that leave any entity."""
    rows = {p: counts for p, counts in by_threshold(answers, list(range(len(answers.corpus)))).items() if counts.found}
    if not rows:
        return {}
    shares = {name: 100 * np.array([getattr(each, name) for each in rows.values()]) for name in ("recall", "precision")}
    x, y = (charts.linear(f"{name}, %", values.min(), values.max()) for name, values in shares.items())
    return {"thresholds": rows, "trade_off": charts.chart(x, y, *shares.values())}
