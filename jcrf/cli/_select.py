"""`jcrf select`: the sequences that are most worth labelling, with the model's guesses to correct."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path

from jcrf._errors import InputError, notices
from jcrf.cli import _answers, _input
from jcrf.cli._terminal import show, show_records
from jcrf.data._internal import SEQUENCES, JsonObject, Part, Tagged, field_for, stacked_labels, written
from jcrf.fitted import Answers
from jcrf.fitted._internal import texts_and_offsets
from jcrf.schemes import Span
from jcrf.tagger._internal import least_sure, spans_of


def select(model: Path, path: Path | None, count: int, options: _input.Options) -> None:
    """Print the `count` sequences of which the model is least sure. With no path they come from standard input."""
    tagger = _input.opened(model, options)
    if tagger.kind.form is not SEQUENCES or not tagger.vocabulary.columns:
        raise InputError("select is for a model that reads text, a sentence or an example at a time")
    parts = _input.parts(tagger, [path] if path else [], options)
    chosen = least_sure((tagger.answers(part.corpus) for _, part in parts), count)
    if len(chosen) < count:
        notices.warning("the different sequences in the input number only %d", len(chosen))
    answers = tagger.answers(chosen)
    is_class = list(chosen.columns) == ["text"] and chosen.num_tokens == len(chosen)
    output = options.output_format or ("doccano" if chosen.texts or is_class else "conll")
    if output == "doccano":
        show_records(
            {"text": text, "label": [label for *_, label in spans] if is_class else _in_utf16(text, spans)}
            for text, spans in _guesses(answers, is_class)
        )
    elif output == "label-studio":
        tasks = [_task(text, spans, is_class) for text, spans in _guesses(answers, is_class)]
        show(json.dumps(tasks, ensure_ascii=False, indent=1) + "\n")
    else:
        columns = {"prediction": stacked_labels(answers.predicted)}
        field = field_for(tagger.model.layout, tagger.labels)
        records = partial(_answers.records, answers, options)
        show(written(Tagged(Part(chosen), columns, records, field, format=output)))


def _guesses(answers: Answers, is_class: bool) -> Iterator[tuple[str, list[tuple[int, int, str]]]]:
    """Each text, and the characters of its entities, or else of each token with its label."""
    corpus = answers.corpus
    model = answers.model
    texts, offsets = texts_and_offsets(corpus)
    if is_class or model.tags() is None:
        guesses = [[Span(t, t + 1, label) for t, label in enumerate(labels)] for labels in answers.labels()]
    else:
        guesses = spans_of(answers.predicted, model)
    for text, places, spans in zip(texts, corpus.split(offsets.tolist()), guesses, strict=True):
        yield text, [(places[span.begin][0], places[span.end - 1][1], span.type) for span in spans]


def _in_utf16(text: str, spans: list[tuple[int, int, str]]) -> list[tuple[int, int, str]]:
    """doccano counts UTF-16 units, of which an emoji has two."""
    units = [0, *accumulate(1 + (character > "\uffff") for character in text)]
    return [(units[start], units[end], label) for start, end, label in spans]


def _task(text: str, spans: list[tuple[int, int, str]], is_class: bool) -> JsonObject:
    """A task of Label Studio, with the guesses as its prediction."""
    values = [
        {"choices": [label]} if is_class else {"start": start, "end": end, "text": text[start:end], "labels": [label]}
        for start, end, label in spans
    ]
    common = {"from_name": "label", "to_name": "text", "type": "choices" if is_class else "labels"}
    return {"data": {"text": text}, "predictions": [{"result": [common | {"value": value} for value in values]}]}
