"""A model's scores on the dev and test sets, as `metrics.json` holds them."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

from jcrf._errors import notices
from jcrf._schema import Config
from jcrf.data import Corpus
from jcrf.data._internal import flatten
from jcrf.fitted import Answers, Model
from jcrf.kinds._internal import kind_of
from jcrf.metrics import Scores, sequence_accuracy
from jcrf.schemes import convert
from jcrf.schemes._internal import obeys, scheme_obeyed, steps_in
from jcrf.tagger._internal import scorable, score


def scores_of(config: Config, answers: Mapping[str, Answers], baseline: Mapping[str, Answers] | None) -> dict[str, Any]:
    """By the name of each set. A baseline's, and those of a second layer of labels, go under keys of their own."""

    def of_layer(column: str | None) -> dict[str, Any]:
        found = {}
        simpler = {}
        for name, each in answers.items():
            gold, model, scores, more = _scored(each, column, config.data.partial_labels)
            _note_oddities(gold, model, scores)
            if scores.tokens.gold:
                found[name] = summarise(scores) | more | _documents(gold)
            if scores.tokens.gold and baseline:
                simpler[name] = _scored(baseline[name], column, config.data.partial_labels)[2].summary()
        return found if baseline is None else found | {"baseline": simpler}

    second = config.model.second_layer
    return of_layer(None) | ({"second_label": {"name": second, **of_layer(second)}} if second else {})


def _scored(answers: Answers, column: str | None, partial: bool) -> tuple[Corpus, Model, Scores, dict[str, float]]:
    """Of the first layer of labels, or of the second, whose gold labels are in this column."""
    gold = kind_of(answers.model).form.scored(answers.corpus)
    if column is not None and answers.second is not None:
        gold = replace(gold, token_labels=gold.columns[column])
        answers = answers.second
    model = answers.model
    sequences = scorable(gold, model.states.labels, partial)
    more = {}
    if model.read_as == "runs":
        sides = ([side[i] for i in sequences] for side in (gold.labels, gold.split(answers.token_labels)))
        more["sequence_accuracy"] = sequence_accuracy(*sides)
    return gold, model, score(gold, answers, sequences), more


def _documents(gold: Corpus) -> dict[str, list[int]]:
    """How many sequences each has, for `jcrf compare`, since `predictions.txt` does not mark them."""
    numbers = () if gold.documents is None else gold.documents[gold.lengths > 0].tolist()
    sizes = [len(list(run)) for _, run in groupby(numbers)]
    return {"document_sizes": sizes} if 1 < len(sizes) < len(gold) else {}


def _note_oddities(gold: Corpus, model: Model, scores: Scores) -> None:
    states = model.states
    scores.note_unprefixed(gold.source, model.read_as)
    if scores.tokens.gold < gold.num_tokens:
        count = len(gold) - len(scorable(gold, states.labels, partial=True))
        notices.warning("%s: sequences with partial labels are not scored (%d in all)", gold.source, count)
    unseen = [name for name, counts in scores.by_label.items() if counts.gold and name not in states.labels]
    if unseen:
        notices.warning("%s: labels that the model lacks count as errors: %s", gold.source, ", ".join(unseen[:10]))


def in_scheme_of(model: Model, gold: Corpus) -> Corpus:
    """A held-out set with its entities spelled as the model spells them, so that a right answer has the gold labels."""
    scheme = model.states.scheme
    if scheme is None:
        return gold
    steps = set(steps_in(gold.labels))
    theirs = scheme_obeyed(steps)
    if theirs is None or obeys(steps, scheme):
        return gold
    message = "%s: its labels are %s, but the model's are %s, so they are converted for scoring"
    notices.warning(message, gold.source, theirs, scheme)
    return replace(gold, token_labels=flatten(convert(labels, scheme) for labels in gold.labels))


def summarise(scores: Scores) -> dict[str, Any]:
    confusion: dict[str, dict[str, int]] = {}
    for (gold, predicted), count in sorted(scores.confusion.items()):
        confusion.setdefault(gold, {})[predicted] = count
    return scores.figures() | {"confusion": confusion}
