"""`report.html`: one page that needs no network and runs no script."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import Any, NamedTuple

import jinja2
import numpy as np

from jcrf import _bootstrap
from jcrf._errors import printable
from jcrf.data import Corpus
from jcrf.experiment import _report_charts as charts
from jcrf.experiment import _report_entities as entities
from jcrf.experiment._report_charts import Cell, Chart, HeatMap
from jcrf.fitted import Answers, Model, Weights
from jcrf.kinds._internal import kind_of
from jcrf.schemes._internal import has_entities, parse_label
from jcrf.tagger._internal import scorable

_MOST_LABELS = 30
"""In a heat map, or with a list of features."""
_MOST_TOKENS, _MOST_SCORES, _MOST_LENGTH = 50_000, 1_200_000, 5_000
"""Of the sample whose probabilities are found: tokens, tokens x labels, and tokens in one sequence."""
_MISTAKES, _FEATURES, _BINS = 15, 8, 10


class Calibration(NamedTuple):
    chart: Chart
    bins: list[tuple[int, float, float]]
    """Tokens, their mean probability, and the share of them that is right."""
    error: float
    tokens: int
    is_sample: bool


class Mistake(NamedTuple):
    probability: float
    predicted: str
    gold: str
    before: str
    token: str
    after: str
    where: str


def render(
    source: str,
    metrics: Mapping[str, Any],
    history: Sequence[Mapping[str, Any]],
    model: Model | None = None,
    answers: Answers | None = None,
    partial_labels: bool = True,
    train: Corpus | None = None,
) -> str:
    """The page of a run on this training data. It has each section for which there is something to show.

    `metrics` is as in `metrics.json`. A model may add its weights. Its answers on the test set, or else the dev set,
    add the intervals, the calibration and the mistakes, and with the training set which entities were seen.
    """
    sets = {name: metrics[name] for name in ("test", "dev") if name in metrics}
    shown = next(iter(sets), None)
    confusion = {
        (gold, predicted): count
        for gold, row in (sets[shown].get("confusion", {}) if shown else {}).items()
        for predicted, count in row.items()
    }
    parts: dict[str, Any] = dict.fromkeys(["kind", "transitions", "features", "calibration", "mistakes"])
    parts |= {"intervals": {}, "faults": None, "trade_off": None}
    if model is not None:
        weights = kind_of(model).weights
        parts |= {"kind": model.kind} | (_weights(weights(model), confusion) if weights else {})
    if answers is not None and shown:
        parts |= _confidence(answers, partial_labels)
        sequences = scorable(answers.corpus, answers.model.states.labels, partial_labels)
        by_entity = sets[shown].get("f1") is not None
        parts |= _intervals(answers, sequences, by_entity)
        parts |= entities.mistakes(answers, sequences, train) if by_entity else {}
    return _template().render(
        parts,
        title=source.removeprefix("dataset:") if source.startswith("dataset:") else PurePath(source).name,
        metrics=metrics,
        sets=sets,
        shown=shown,
        curves=_curves(history, sets),
        types=sorted(sets[shown].get("by_type", {}).items(), key=lambda item: -item[1]["support"]) if shown else [],
        confusion=_confusion(confusion),
        confused=Counter({pair: n for pair, n in confusion.items() if pair[0] != pair[1]}).most_common(8),
        doubts=sorted(metrics.get("doubtful_labels", ()), key=lambda each: -each["probability"])[: 2 * _MISTAKES],
        WIDTH=charts.WIDTH,
        HEIGHT=charts.HEIGHT,
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"percent": lambda share: f"{100 * share:.2f}", "number": "{:,}".format}
    return environment.from_string((files(__package__) / "_report.html.jinja").read_text(encoding="utf-8"))


def _curves(history: Sequence[Mapping[str, Any]], sets: Mapping[str, Any]) -> list[Chart]:
    def of(key: str, name: str, scale: float = 1) -> Chart | None:
        return charts.curve(name, [(at["step"], scale * at[key]) for at in history if at.get(key) is not None])

    measure = "accuracy" if sets.get("dev", {}).get("f1") is None else "F1"
    found = [of("objective", "objective"), of("batch_objective", "batch objective")]
    found.append(of("dev", f"dev {measure}, %", 100))
    if found[0] and not any(found[1:]):  # the objective looks flat long before it is, but this does not
        points = [(at["step"], at["objective"]) for at in history if np.isfinite(at.get("objective") or np.nan)]
        least = min((value for _, value in points), default=0)
        found.append(charts.curve("excess over the best objective", [(x, y - least) for x, y in points if y > least]))
    return [chart for chart in found if chart]


def _intervals(answers: Answers, sequences: list[int], by_entity: bool) -> dict[str, Any]:
    """None where the units are too few, or are scored in part."""
    corpus, model = answers.corpus, answers.model
    documents = None if corpus.documents is None else corpus.documents[sequences]
    unit, units = _bootstrap.units_of(documents, len(sequences))
    is_whole = len(sequences) == len(corpus) or kind_of(model).form.scored(corpus) is corpus
    if len(sequences) < _bootstrap.ENOUGH_UNITS or not is_whole:
        return {}
    scheme = model.read_as if by_entity else "none"
    scored = corpus.take(np.array(sequences))
    predicted = answers.labels()
    gold = _bootstrap.items_of(scored.labels, scheme, scored.inner_spans)
    found = _bootstrap.items_of([predicted[i] for i in sequences], scheme)
    [estimates] = _bootstrap.estimates(gold, [found], units)
    return {"intervals": {name: each.interval for name, each in estimates.items()}, "unit": unit}


def _by_type(labels: Iterable[str]) -> list[str]:
    """B-X beside I-X."""
    names = sorted(labels)
    return sorted(names, key=lambda name: parse_label(name)[1]) if has_entities(names) else names


def _confusion(counts: Mapping[tuple[str, str], int]) -> HeatMap | None:
    totals, errors = Counter[str](), Counter[str]()
    for (gold, predicted), count in counts.items():
        totals[gold] += count
        for label in (gold, predicted):
            errors[label] += count * (gold != predicted)
    labels = _by_type(label for label, _ in errors.most_common(_MOST_LABELS))

    def cell(gold: str, predicted: str) -> Cell:
        count = counts.get((gold, predicted), 0)
        share, tone = count / max(totals[gold], 1), "for" if gold == predicted else "against"
        hint = f"{gold} predicted as {predicted}: {count:,} ({share:.1%})" if count else ""
        return Cell(f"{count // 1000}k" if count > 9999 else str(count or ""), hint, tone, share**0.5)

    return HeatMap(labels, [[cell(a, b) for b in labels] for a in labels], len(errors)) if counts else None


def _weights(weights: Weights, confusion: Mapping[tuple[str, str], int]) -> dict[str, Any]:
    """Of many labels, it shows the most frequent; with no scores, those whose features are strongest."""
    states, features, support = weights.model.states, weights.strongest(_FEATURES), Counter[str]()
    for (gold, _), count in confusion.items():
        support[gold] += count
    ranked = sorted(states.names, key=lambda label: (-support[label], -sum(weight for _, weight in features[label])))
    labels = _by_type(ranked[:_MOST_LABELS])
    return {
        "transitions": _transitions(weights, labels) if weights.model.params["transitions"].any() else None,
        "features": {label: features[label] for label in labels if features[label]},
        "num_labels": len(states),
        "states": states,
        "is_generative": weights.are_log_probabilities,
    }


def _transitions(weights: Weights, labels: list[str]) -> HeatMap:
    ids = [weights.model.states.names.index(label) for label in labels]
    table = weights.moves[0][np.ix_(ids, ids)]
    finite = table[np.isfinite(table)]
    centre = finite.mean() if weights.are_log_probabilities and len(finite) else 0
    scale = np.abs(finite - centre).max(initial=1e-9)

    def cell(before: str, label: str, weight: float) -> Cell:
        if weight == -np.inf:
            return Cell("", f"{before} → {label}: forbidden", "forbidden", 0)
        tone, text = "for" if weight > centre else "against", f"{weight:.1f}" if abs(weight) >= 0.05 else ""
        return Cell(text, f"{before} → {label}: {weight:+.3f}", tone, abs(weight - centre) / scale)

    rows = [[cell(a, b, table[i, j]) for j, b in enumerate(labels)] for i, a in enumerate(labels)]
    return HeatMap(labels, rows, len(weights.model.states))


def _confidence(answers: Answers, partial_labels: bool) -> dict[str, Any]:
    corpus, model = answers.corpus, answers.model
    scored = np.array(scorable(corpus, model.states.labels, partial_labels), int)
    order = np.random.default_rng(0).permutation(scored)
    most = min(_MOST_TOKENS, _MOST_SCORES // len(model.states))
    order = order[(corpus.lengths[order] > 0) & (corpus.lengths[order] <= min(most, _MOST_LENGTH))]
    if not len(chosen := np.sort(order[corpus.lengths[order].cumsum() <= most])):
        return {}
    answers = answers if len(chosen) == len(corpus) else answers.take(chosen)
    sample, labels, confidence = answers.corpus, answers.token_labels, answers.token_confidence
    right = np.array([a == b for a, b in zip(labels, sample.token_labels or (), strict=True)])
    wrong = np.flatnonzero(~right)[np.argsort(-confidence[~right], kind="stable")]
    sequences = np.searchsorted(sample.starts, wrong, side="right") - 1
    worst = np.sort(np.unique(sequences, return_index=True)[1])[:_MISTAKES]  # one from each sequence
    mistakes = [
        Mistake(
            confidence[t],
            labels[t],
            *_in_context(sample, i, t, model.by_characters),
            _where(corpus, chosen[i], t - sample.starts[i]),
        )
        for t, i in zip(wrong[worst], sequences[worst], strict=True)
    ]
    parts = {"calibration": _calibration(confidence, right, len(chosen) < len(scored)), "mistakes": mistakes}
    return parts | (entities.trade_off(answers) if "entities" in answers.offers and model.tags() else {})


def doubtful_labels(answers: Answers, partial_labels: bool) -> list[dict[str, Any]]:
    """Of a fold, which its model never saw: its surest mistakes, where the gold label may be what is wrong."""
    found = _confidence(answers.by_best_path(), partial_labels).get("mistakes", ())
    return [each._asdict() | {"probability": float(each.probability)} for each in found if each.probability > 0.5]


def _calibration(confidence: np.ndarray, right: np.ndarray, is_sample: bool) -> Calibration:
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    counts = np.bincount(bins)
    stated, observed = (np.bincount(bins, each)[counts > 0] / counts[counts > 0] for each in (confidence, right))
    counts = counts[counts > 0]
    axes = charts.linear("probability of the predicted label, %", 0, 100), charts.linear("right, %", 0, 100)
    return Calibration(
        charts.chart(*axes, 100 * stated, 100 * observed),
        list(zip(counts.tolist(), stated.tolist(), observed.tolist(), strict=True)),
        float(np.average(np.abs(stated - observed), weights=counts)),
        len(right),
        is_sample,
    )


def _in_context(corpus: Corpus, sequence: int, token: int, characters: bool) -> tuple[str, str, str, str]:
    """The gold label, and the text before, at and after the token. Where there is no text, gold labels stand for it."""
    gold = corpus.token_labels or ()
    shown = corpus.columns.get("word") or next(iter(corpus.columns.values()), gold)
    (gap, reach), first = ("", 14) if characters else (" ", 7), corpus.starts[sequence]
    last = first + corpus.lengths[sequence]
    begin, end = max(token - reach, first), min(token + reach + 1, last)
    before = "…" * int(begin > first) + "".join(_cut(each, 40) + gap for each in shown[begin:token])
    after = "".join(gap + _cut(each, 40) for each in shown[token + 1 : end]) + "…" * int(end < last)
    return gold[token], before, _cut(shown[token], 240), after


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _where(corpus: Corpus, sequence: int, position: int) -> str:
    if corpus.lines is None:
        return f"sequence {sequence}"
    return f"line {corpus.lines[corpus.starts[sequence] + position]}"
