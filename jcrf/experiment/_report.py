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
_MOST_TOKENS = 50_000
_MOST_SCORES = 1_200_000
_MOST_LENGTH = 5_000
"""Of the sample whose probabilities are found: tokens, tokens x labels, and tokens in one sequence."""
_NUM_MISTAKES = 15
_NUM_FEATURES = 8
_OPTIONAL_PARTS = (
    "kind", "transitions", "features", "calibration", "mistakes", "faults", "trade_off", "entity_calibration",
)  # fmt: skip

Json = Mapping[str, Any]
"""The content of `metrics.json`, or a line of `history.jsonl`."""
Parts = dict[str, object]
"""Values for the template, by their names there."""
Confusion = Mapping[tuple[str, str], int]


class Mistake(NamedTuple):
    """A token with a wrong label, in its context."""

    probability: float
    predicted: str
    gold: str
    before: str
    token: str
    after: str
    where: str


def render(
    source: str,
    metrics: Json,
    history: Sequence[Json],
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
    parts: Parts = dict.fromkeys(_OPTIONAL_PARTS)
    parts["intervals"] = {}
    if model is not None:
        weights = kind_of(model).weights
        parts |= {"kind": model.kind} | (_weights(weights(model), confusion) if weights else {})
    if answers is not None and shown:
        sequences = scorable(answers.corpus, answers.model.states.labels, partial_labels)
        parts |= _probabilities(answers, sequences)
        by_entity = sets[shown].get("f1") is not None
        parts |= _intervals(answers, sequences, by_entity)
        parts |= entities.mistakes(answers, sequences, train)._asdict() if by_entity else {}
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
        doubts=sorted(metrics.get("doubtful_labels", ()), key=lambda each: -each["probability"])[: 2 * _NUM_MISTAKES],
        CALIBRATED_FROM=entities.CALIBRATED_FROM,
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


def _curves(history: Sequence[Json], sets: Json) -> list[Chart]:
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


def _intervals(answers: Answers, sequences: list[int], by_entity: bool) -> Parts:
    """None where the units are too few, or are scored in part."""
    corpus = answers.corpus
    model = answers.model
    documents = None if corpus.documents is None else corpus.documents[sequences]
    unit, units = _bootstrap.units_of(documents, len(sequences))
    is_whole = len(sequences) == len(corpus) or kind_of(model).form.scored(corpus) is corpus
    if len(sequences) < _bootstrap.ENOUGH_UNITS or not is_whole:
        return {}
    scheme = model.read_as if by_entity else "none"
    wanted, predicted = (each.take(np.array(sequences)) for each in (corpus, answers.predicted))
    gold = _bootstrap.items_of(wanted.labels, scheme, wanted.inner_spans)
    found = _bootstrap.items_of(predicted.labels, scheme, predicted.inner_spans)
    [estimates] = _bootstrap.estimates(gold, [found], units)
    return {"intervals": {name: each.interval for name, each in estimates.items()}, "unit": unit}


def _by_type(labels: Iterable[str]) -> list[str]:
    """B-X beside I-X."""
    names = sorted(labels)
    return sorted(names, key=lambda name: parse_label(name)[1]) if has_entities(names) else names


def _confusion(counts: Confusion) -> HeatMap | None:
    totals = Counter[str]()
    errors = Counter[str]()
    for (gold, predicted), count in counts.items():
        totals[gold] += count
        for label in (gold, predicted):
            errors[label] += count * (gold != predicted)
    labels = _by_type(label for label, _ in errors.most_common(_MOST_LABELS))

    def cell(gold: str, predicted: str) -> Cell:
        count = counts.get((gold, predicted), 0)
        share = count / max(totals[gold], 1)
        tone = "for" if gold == predicted else "against"
        hint = f"{gold} predicted as {predicted}: {count:,} ({share:.1%})" if count else ""
        return Cell(f"{count // 1000}k" if count > 9999 else str(count or ""), hint, tone, share**0.5)

    return HeatMap(labels, [[cell(a, b) for b in labels] for a in labels], len(errors)) if counts else None


def _weights(weights: Weights, confusion: Confusion) -> Parts:
    """Of many labels, it shows the most frequent; with no scores, those whose features are strongest."""
    states = weights.model.states
    features = weights.strongest(_NUM_FEATURES)
    support = Counter[str]()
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
        tone = "for" if weight > centre else "against"
        text = f"{weight:.1f}" if abs(weight) >= 0.05 else ""
        return Cell(text, f"{before} → {label}: {weight:+.3f}", tone, abs(weight - centre) / scale)

    rows = [[cell(a, b, table[i, j]) for j, b in enumerate(labels)] for i, a in enumerate(labels)]
    return HeatMap(labels, rows, len(weights.model.states))


def _probabilities(answers: Answers, sequences: list[int]) -> Parts:
    """The sections that need probabilities, which on a large set are found for a sample of these sequences."""
    chosen, sample = _sample(answers, sequences)
    if not len(chosen):
        return {}
    parts: Parts = {
        "is_sample": len(chosen) < len(sequences),
        "calibration": charts.calibration(
            "probability of the predicted label", sample.token_confidence, _is_right(sample)
        ),
        "mistakes": _surest_mistakes(sample, answers.corpus, chosen),
    }
    if "entities" in sample.offers and answers.model.tags():
        parts["thresholds"], parts["trade_off"] = entities.trade_off(sample)
        parts["entity_calibration"] = entities.calibration(sample)
    return parts


def doubtful_labels(answers: Answers, partial_labels: bool) -> list[dict[str, object]]:
    """Of a fold, which its model never saw: its surest mistakes, where the gold label may be what is wrong."""
    sequences = scorable(answers.corpus, answers.model.states.labels, partial_labels)
    chosen, sample = _sample(answers.by_best_path(), sequences)
    found = _surest_mistakes(sample, answers.corpus, chosen) if len(chosen) else []
    return [mistake._asdict() for mistake in found if mistake.probability > 0.5]


def _sample(answers: Answers, sequences: list[int]) -> tuple[np.ndarray, Answers]:
    """As many of these sequences as the limits allow, drawn with a fixed seed; and the answers on those."""
    lengths = answers.corpus.lengths
    most_tokens = min(_MOST_TOKENS, _MOST_SCORES // len(answers.model.states))
    order = np.random.default_rng(0).permutation(np.array(sequences, int))
    order = order[(lengths[order] > 0) & (lengths[order] <= min(most_tokens, _MOST_LENGTH))]
    chosen = np.sort(order[lengths[order].cumsum() <= most_tokens])
    return chosen, answers.take(chosen) if 0 < len(chosen) < len(lengths) else answers


def _is_right(answers: Answers) -> np.ndarray:
    return np.array([a == b for a, b in zip(answers.token_labels, answers.corpus.token_labels or (), strict=True)])


def _surest_mistakes(sample: Answers, whole: Corpus, chosen: np.ndarray) -> list[Mistake]:
    """At most one from each sequence of the sample, which holds the `chosen` sequences of the whole corpus."""
    corpus = sample.corpus
    confidence = sample.token_confidence
    wrong = np.flatnonzero(~_is_right(sample))
    wrong = wrong[np.argsort(-confidence[wrong], kind="stable")]
    sequences = np.searchsorted(corpus.starts, wrong, side="right") - 1
    _, firsts = np.unique(sequences, return_index=True)
    worst = np.sort(firsts)[:_NUM_MISTAKES]
    return [
        Mistake(
            float(confidence[token]),
            sample.token_labels[token],
            *_in_context(corpus, sequence, token, sample.model.by_characters),
            _where(whole, chosen[sequence], token - corpus.starts[sequence]),
        )
        for token, sequence in zip(wrong[worst], sequences[worst], strict=True)
    ]


def _in_context(corpus: Corpus, sequence: int, token: int, by_characters: bool) -> tuple[str, str, str, str]:
    """The gold label, and the text before, at and after the token. Where there is no text, gold labels stand for it."""
    gold = corpus.token_labels or ()
    shown = corpus.columns.get("word") or next(iter(corpus.columns.values()), gold)
    gap = "" if by_characters else " "
    reach = 14 if by_characters else 7
    first = corpus.starts[sequence]
    stop = first + corpus.lengths[sequence]
    begin = max(token - reach, first)
    end = min(token + reach + 1, stop)
    before = "…" * int(begin > first) + "".join(_cut(each, 40) + gap for each in shown[begin:token])
    after = "".join(gap + _cut(each, 40) for each in shown[token + 1 : end]) + "…" * int(end < stop)
    return gold[token], before, _cut(shown[token], 240), after


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _where(corpus: Corpus, sequence: int, position: int) -> str:
    """The token's line, after its file's name where the corpus has several files."""
    if corpus.lines is None:
        return f"sequence {sequence}"
    line = f"line {corpus.lines[corpus.starts[sequence] + position]}"
    if corpus.origins is None or corpus.origins[0].file == corpus.origins[-1].file:
        return line
    return f"{PurePath(corpus.origins[sequence].file).name}, {line}"
