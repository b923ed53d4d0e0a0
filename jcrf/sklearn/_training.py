"""Training as CRFsuite does it: its choice of weights, its rules for stopping, and its log."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from math import ceil
from operator import eq
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from jcrf import metrics
from jcrf._chain_loss import LIKELIHOOD, Examples
from jcrf._errors import InputError
from jcrf._native.tagging import AttributeNames
from jcrf.data import Corpus
from jcrf.data._internal import as_lists, number
from jcrf.features import Vocabulary
from jcrf.features._internal import Encoded
from jcrf.fitted import Answers, LinearAnswers, Model, params_for, pruned
from jcrf.fitted._internal import MAX_LABELS
from jcrf.models.chain_crf import Params
from jcrf.sklearn import _items
from jcrf.sklearn._items import Tokens
from jcrf.sklearn._online import STEPS_AN_EPOCH, Online, State
from jcrf.sklearn._options import Options
from jcrf.sklearn.metrics import Labels
from jcrf.tagger._internal import model_of, vocabulary_of
from jcrf.training import Problem
from jcrf.training._internal import LBFGS, Record, Watchers, check_ending, minimize
from jcrf.training.chains import chain_problem, precondition

LabelledData = tuple[Iterable[Tokens], Labels]
Iteration = dict[str, Any]
"""One iteration's numbers, under python-crfsuite's names."""
OnIteration = Callable[[Iteration, np.ndarray], None]
"""It is given the weights too."""


class LabelScore(NamedTuple):
    """Of one label on the dev set: tokens that are right, predicted and gold."""

    match: int
    model: int
    ref: int
    precision: float
    recall: float
    f1: float


@dataclass
class TrainingLog:
    """What each iteration did, under python-crfsuite's names."""

    featgen_num_features: int
    iterations: list[Iteration] = field(default_factory=list)
    training_seconds: float = 0.0
    stop_reason: str = ""
    featgen_seconds: float = 0.0
    storing_seconds: float = 0.0
    featgen_percent: int = 100

    @property
    def log(self) -> list[str]:
        """The lines that `verbose` prints."""
        return [_spell(line) + "\n" for line in self.iterations]

    @property
    def last_iteration(self) -> Iteration | None:
        return self.iterations[-1] if self.iterations else None


def log_to_dict(log: TrainingLog) -> dict[str, Any]:
    """For a pickle, with none of our classes."""
    return vars(log) | {"iterations": _with_scores(log.iterations, tuple)}


def log_from_dict(plain: dict[str, Any]) -> TrainingLog:
    """The reverse of `log_to_dict`."""
    return replace(TrainingLog(**plain), iterations=_with_scores(plain["iterations"], LabelScore._make))


def _with_scores(lines: list[Iteration], convert: Callable[[Iterable[float]], object]) -> list[Iteration]:
    return [line | {"scores": {label: convert(each) for label, each in line["scores"].items()}} for line in lines]


def train(data: LabelledData, dev: LabelledData | None, options: Options, verbose: bool) -> tuple[Model, TrainingLog]:
    """Fit a model to the data. `dev` is scored for the log, and `verbose` prints that."""
    called = time.perf_counter()
    attributes = AttributeNames([])
    corpus, encoded = _labelled(data, "", attributes, options.dtype, grows=True)
    labels, label_ids = number(corpus.token_labels or ())
    if len(labels) > MAX_LABELS:
        raise InputError(f"y has {len(labels):,} different labels, past the limit of {MAX_LABELS:,}")
    held_out = None if dev is None else _labelled(dev, "_dev", attributes, options.dtype, grows=False)
    vocabulary = vocabulary_of(attributes.names())

    def as_model(params: Params) -> Model:
        return model_of(vocabulary, labels, np.asarray(params.weights), np.asarray(params.transitions))

    def on_iteration(line: Iteration, weights: np.ndarray) -> None:
        if held_out:
            line |= _dev_scores(LinearAnswers(as_model(problem.unflatten(weights)), *held_out))
        log.iterations.append(line)
        if verbose:
            print(_spell(line), flush=True)

    with jax.enable_x64(options.dtype == "float64"):
        problem = _problem(vocabulary, encoded, label_ids, len(labels), options)
        began = time.perf_counter()
        log = TrainingLog(len(problem.start), featgen_seconds=began - called)
        optimizer = (_LBFGS if options.online is None else _Online)(problem, options, on_iteration)
        result = minimize(optimizer, problem, None, Watchers())
    if result.stop_reason == "interrupted":
        raise KeyboardInterrupt
    check_ending(result, "X")
    log.training_seconds = time.perf_counter() - began
    log.stop_reason = result.stop_reason
    return pruned(as_model(result.params)), log


def _labelled(
    data: LabelledData, suffix: str, attributes: AttributeNames, dtype: str, grows: bool
) -> tuple[Corpus, Encoded]:
    """`suffix` completes the arguments' names, X and y, in messages."""
    X, y = data
    items = _items.read(X, f"X{suffix}", attributes, grows)
    corpus = items.corpus
    rows = as_lists(y, f"y{suffix}")
    labels: list[str] = []
    if len(rows) != len(corpus):
        raise InputError(f"X{suffix} has {len(corpus)} sequences, but y{suffix} has {len(rows)}")
    for i, (row, length) in enumerate(zip(rows, corpus.lengths.tolist(), strict=True)):
        if len(row) != length:
            raise InputError(f"X{suffix}[{i}] has {length} tokens, but y{suffix}[{i}] has {len(row)} labels")
        labels += map(partial(_items.text, role=f"a label in y{suffix}[{i}]"), row)
    if not labels:
        raise InputError(f"X{suffix} holds no tokens")
    return replace(corpus, token_labels=labels), items.encoded(len(attributes), dtype)


def _problem(vocabulary: Vocabulary, encoded: Encoded, label_ids: np.ndarray, k: int, options: Options) -> Problem:
    marked = _pairs_seen_as_zero(vocabulary, encoded, label_ids, k, options)
    encoded.matrix.eliminate_zeros()
    inputs = Encoded(encoded.lengths[encoded.lengths > 0], encoded.matrix)
    count = len(inputs.lengths)
    criterion = LIKELIHOOD if options.online is None else options.online.criterion
    coordinates = None
    if criterion is LIKELIHOOD:  # the others have no optimum, and would end elsewhere in other coordinates
        inputs, coordinates = precondition(inputs, False, options.settings.l1, options.settings.l2)
    problem = chain_problem(
        Examples(inputs, label_ids, np.eye(k, dtype=bool), np.ones(count)),
        options.trained,
        start=marked,
        batch_size=None if options.online is None else ceil(count / STEPS_AN_EPOCH),
        coordinates=coordinates,
        criterion=criterion,
    )
    return replace(problem, start=np.zeros_like(problem.start))


def _pairs_seen_as_zero(
    vocabulary: Vocabulary, encoded: Encoded, label_ids: np.ndarray, k: int, options: Options
) -> Params | None:
    """To CRFsuite a pair is seen even where its value is 0 or False. A problem keeps the pairs that its start marks."""
    matrix = encoded.matrix
    zeros = np.flatnonzero(matrix.data == 0)
    if not len(zeros) or options.trained.pairs != "seen" or options.trained.min_value:
        return None
    marks: PyTree = params_for(vocabulary, k, bool)
    tokens = np.searchsorted(matrix.indptr, zeros, side="right") - 1
    marks["weights"][matrix.indices[zeros], label_ids[tokens]] = True
    return Params(**marks)


class _LBFGS(LBFGS):
    """From 0, until |gradient| <= epsilon max(1, |weights|), or `period` iterations have gained less than delta."""

    def __init__(self, problem: Problem, options: Options, on_iteration: OnIteration) -> None:
        super().__init__(problem, options.settings.model_copy(update={"tolerance": np.finfo(float).tiny}))
        self._options = options
        self._on_iteration = on_iteration
        self._last_weights = problem.start
        self._last_slope = problem.start

    def step(self, state: PyTree, history: list[Record]) -> tuple[PyTree, Record]:
        began = time.perf_counter()
        state, record = super().step(state, history)
        weights = self.weights(state, history)
        slope = self.slope(state)
        record["feature_norm"] = _norm(weights)
        record["error_norm"] = _norm(slope)
        if history and record.get("failure") != "not_finite":
            # The share of a whole step: what the slope promised for the move, over what it promised for the whole.
            promised = float((self._last_slope * (self._last_weights - weights)).sum())
            whole = float(state[1].info.expected_decrease)
            line = _line(record, weights, began)
            line["error_norm"] = record["error_norm"]
            line["linesearch_trials"] = record["evaluations"]
            line["linesearch_step"] = promised / whole if whole else 0.0
            self._on_iteration(line, weights)
        self._last_weights = weights
        self._last_slope = slope
        return state, record

    def stop_reason(self, history: list[Record]) -> str | None:
        last = history[-1] if history else {}
        if "error_norm" in last and np.isfinite(last["objective"]):
            is_flat = last["error_norm"] <= self._options.epsilon * max(1, last["feature_norm"])
            if is_flat or _has_levelled(history, self._options):
                return "converged"
        return super().stop_reason(history)


class _Online(Online):
    """Until the loss is below epsilon for each sequence, or `period` epochs have gained less than delta."""

    def __init__(self, problem: Problem, options: Options, on_iteration: OnIteration) -> None:
        assert options.online is not None
        super().__init__(problem, options.online, options.settings.l2)
        self._options = options
        self._on_iteration = on_iteration

    def step(self, state: State, history: list[Record]) -> tuple[State, Record]:
        began = time.perf_counter()
        state, record = super().step(state, history)
        if "failure" not in record:
            weights = self.weights(state, history)
            record["feature_norm"] = _norm(weights)
            self._on_iteration(_line(record, weights, began), weights)
        return state, record

    def stop_reason(self, history: list[Record]) -> str | None:
        if not history:
            return None
        if "failure" in history[-1]:
            return str(history[-1]["failure"])
        is_small = history[-1]["objective"] < self._options.epsilon * self._problem.num_examples
        if is_small or _has_levelled(history, self._options):
            return "converged"
        return "max_steps" if len(history) == self._options.settings.max_steps else None


def _norm(vector: np.ndarray) -> float:
    return float(np.sqrt(np.square(vector).sum()))


def _has_levelled(history: list[Record], options: Options) -> bool:
    if not 0 < options.period < len(history):
        return False
    last = history[-1]["objective"]
    return bool(history[-1 - options.period]["objective"] - last < options.settings.tolerance * last)


def _line(record: Record, weights: np.ndarray, began: float) -> Iteration:
    return {
        "num": record["step"],
        "loss": record["objective"],
        "feature_norm": record["feature_norm"],
        "active_features": int(np.count_nonzero(weights != 0)),
        "time": time.perf_counter() - began,
        "scores": {},
    }


def _dev_scores(answers: Answers) -> Iteration:
    gold = answers.corpus.labels
    predicted = answers.labels()
    scores = metrics.score(gold, predicted)
    counts = scores.by_label.values()
    whole = Fraction(sum(map(eq, gold, predicted)), len(gold))
    return {
        "scores": {
            label: LabelScore(each.correct, each.found, each.gold, each.precision, each.recall, each.f1)
            for label, each in scores.by_label.items()
        },
        "avg_precision": sum(each.precision for each in counts) / len(counts),
        "avg_recall": sum(each.recall for each in counts) / len(counts),
        "avg_f1": scores.macro_f1,
        "item_accuracy": Fraction(scores.tokens.correct, scores.tokens.gold),
        "item_accuracy_float": scores.accuracy,
        "instance_accuracy": whole,
        "instance_accuracy_float": float(whole),
    }


def _spell(line: Iteration) -> str:
    dev = ", dev accuracy {item_accuracy_float:.4f}, macro F1 {avg_f1:.4f}" if line["scores"] else ""
    return ("iteration {num}: loss {loss:.2f}, {active_features:,} active weights, {time:.2f} s" + dev).format_map(line)
