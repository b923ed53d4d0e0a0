"""A model's answers as columns of text, or as JSON objects."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from jcrf._errors import InputError
from jcrf.cli._input import Options
from jcrf.data import Grids, Nodes
from jcrf.data._internal import Json, JsonObject, flatten, stacked_labels
from jcrf.fitted import Answers, words
from jcrf.fitted._internal import texts_and_offsets
from jcrf.kinds._internal import kind_of
from jcrf.tagger import Explanation

MAX_EXPLAINED = 10_000
"""The most tokens in a sequence that is explained."""


def columns(answers: Answers, options: Options) -> dict[str, Sequence[str]]:
    """The columns to add, by their headings. Those of a second label come first, and the prediction is last."""
    second = _columns(answers.second, options) if answers.second else {}
    return {f"second_{name}": column for name, column in second.items()} | _columns(answers, options)


def _columns(answers: Answers, options: Options) -> dict[str, Sequence[str]]:
    extra: dict[str, Sequence[str]] = {}
    if options.top_k:
        candidates = answers.top_k(options.top_k)
        for rank in range(options.top_k):
            extra[f"rank{rank + 1}"] = flatten(
                _with_probability(*found[rank]) if rank < len(found) else ["_"] * len(found[0].labels)
                for found in candidates
            )
    if options.marginals:
        extra["probability"] = [f"{probability:.6f}" for probability in answers.token_confidence.tolist()]
    return extra | {"prediction": stacked_labels(answers.predicted)}


def _with_probability(labels: list[str], probability: float) -> Iterable[str]:
    return map({label: f"{label}/{probability:.4g}" for label in set(labels)}.__getitem__, labels)


def records(answers: Answers, options: Options) -> list[JsonObject]:
    """An object for each sequence, node or grid."""
    if isinstance(answers.corpus, Nodes):
        return _node_records(answers.corpus, answers, options)
    if isinstance(answers.corpus, Grids):
        return _grid_records(answers.corpus, answers, options)
    return _sequence_records(answers, options)


def _sequence_records(answers: Answers, options: Options) -> list[JsonObject]:
    corpus = answers.corpus
    fields: dict[str, Sequence[Json]] = {
        "text": texts_and_offsets(corpus)[0],
        "tokens": corpus.split(words(corpus)),
        "labels": answers.labels(),
    }
    if answers.model.tags() is not None and "entities" in answers.offers:
        fields["entities"] = [[entity._asdict() for entity in found] for found in answers.entities()]
    if kind_of(answers.model).nests:
        fields["stacked_labels"] = corpus.split(stacked_labels(answers.predicted))
    origins = corpus.origins or ()
    if any(origin.id is not None for origin in origins):
        fields = {"id": [origin.id for origin in origins], **fields}
    starts = [origin.start for origin in origins if origin.start is not None]
    if starts and len(starts) == len(corpus):
        fields["start"] = starts
        fields["end"] = [start + len(text) for start, text in zip(starts, fields["text"], strict=True)]
        for start, found in zip(starts, fields.get("entities", ()), strict=False):
            for entity in found:
                entity.update(start=start + entity["start"], end=start + entity["end"])
    if options.marginals:
        fields["marginals"] = answers.marginals()
    if options.top_k:
        fields["top_k"] = [[each._asdict() for each in found] for found in answers.top_k(options.top_k)]
    if options.explain:
        sentences = explained(answers, options.rival)
        fields["explanations"] = [[each and _explanation(each) for each in found] for _, _, found in sentences]
    if answers.second:
        second = _sequence_records(answers.second, options)
        fields["second_label"] = [{key: each[key] for key in each if key not in ("text", "tokens")} for each in second]
    return _by_row(fields)


def _node_records(nodes: Nodes, answers: Answers, options: Options) -> list[JsonObject]:
    marginals = {"marginals": flatten(answers.marginals())} if options.marginals else {}
    return _by_row({"id": nodes.ids, "label": answers.token_labels, **marginals})


def _grid_records(grids: Grids, answers: Answers, options: Options) -> list[JsonObject]:
    labels = answers.model.states.labels
    fields = {"labels": [cells.tolist() for cells in grids.fold(answers.token_labels)]}
    if options.marginals:
        tables = [table.transpose(2, 0, 1).tolist() for table in grids.fold(answers.label_marginals)]
        fields["marginals"] = [dict(zip(labels, table, strict=True)) for table in tables]
    return _by_row(fields)


def _by_row(fields: Mapping[str, Sequence[Json]]) -> list[JsonObject]:
    return [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]


def explained(
    answers: Answers, rival: str | None
) -> Iterator[tuple[Sequence[str], list[str], Iterable[Explanation | None]]]:
    """Each sequence's tokens and labels, and for each token an explanation, unless it can have no rival."""
    corpus = answers.corpus
    for i, (tokens, labels) in enumerate(zip(corpus.split(words(corpus)), answers.labels(), strict=True)):
        if len(tokens) > MAX_EXPLAINED:
            raise InputError(
                f"{corpus.where(corpus.starts[i])}: the sequence is past the limit of {MAX_EXPLAINED:,} tokens for "
                "--explain; separate the sentences"
            )
        yield tokens, labels, answers.explain(i, range(len(tokens)), rival)


def _explanation(found: Explanation) -> JsonObject:
    contributions = [part._asdict() for part in found.contributions]
    return {"rival": found.rival, "margin": found.margin, "contributions": contributions}
