"""`jcrf tag`: a block of the input at a time, so memory is bounded and a pipe gets its answers at once."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jcrf import schemes
from jcrf.cli._terminal import show
from jcrf.data import _write
from jcrf.data._corpus import Corpus, flatten
from jcrf.data._layout import Layout, settled
from jcrf.data._read import stream
from jcrf.data._text import Block, read_pieces
from jcrf.tagger import Tagger
from jcrf.tagger._results import texts_and_offsets, words


class Options(NamedTuple):
    marginals: bool
    top_k: int | None
    text: bool
    jsonl: bool
    encoding: str | None
    format: str | None


def tag(model: Path, path: Path | None, options: Options) -> None:
    tagger = Tagger.load(model)
    layout = _layout(tagger, path, options)
    for block, corpus in _raw_lines(tagger, path, layout) if options.text else stream(path, layout):
        if options.jsonl:
            show("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in _records(tagger, corpus, options)))
        else:
            extra = _columns(tagger, corpus, options)
            show(_write.annotate(block, corpus, layout, list(extra.values()), list(extra)))


def _layout(tagger: Tagger, path: Path | None, options: Options) -> Layout:
    """That of training, unless the option or the file's extension names another format."""
    layout = tagger._model.layout
    by_extension = settled(Layout(), str(path)).format
    format = options.format or (by_extension if by_extension not in ("conll", "tsv") else None) or layout.format
    if format != layout.format:
        columns = (*tagger.vocabulary.columns, "label") if format == "conll" else None
        layout = Layout(format, columns, layout.encoding)
    return layout._replace(encoding=options.encoding or layout.encoding)


def _raw_lines(tagger: Tagger, path: Path | None, layout: Layout) -> Iterator[tuple[Block | None, Corpus]]:
    tagger.tokenize([])  # refuse a model that cannot take raw text before waiting for any
    for piece in read_pieces(path, layout.encoding):
        if piece.text:
            texts = piece.text.removesuffix("\n").split("\n")
            yield None, tagger._tokenize(texts, range(piece.first_line, piece.first_line + len(texts)), piece.source)


def _columns(tagger: Tagger, corpus: Corpus, options: Options) -> dict[str, Sequence[str]]:
    """The columns to add, by their headings. The prediction is last."""
    extra: dict[str, Sequence[str]] = {}
    corpus, encoded = tagger._encode(corpus if corpus.num_tokens else [])
    predicted = tagger._best(corpus, encoded)
    if options.top_k:
        candidates = tagger.top_k(corpus, options.top_k)
        for rank in range(options.top_k):
            extra[f"rank{rank + 1}"] = flatten(
                [f"{label}/{found[rank].probability:.4g}" for label in found[rank].labels]
                if rank < len(found)
                else ["_"] * len(found[0].labels)
                for found in candidates
            )
    if options.marginals:
        index, table = {label: i for i, label in enumerate(tagger.labels)}, tagger._marginals(corpus, encoded)
        chosen = table[np.arange(len(table)), [index[label] for label in predicted]] if predicted else table[:, 0]
        extra["probability"] = [f"{probability:.6f}" for probability in chosen.tolist()]
    return extra | {"prediction": predicted}


def _records(tagger: Tagger, corpus: Corpus, options: Options) -> list[dict[str, Any]]:
    if not len(corpus):
        return []
    fields: dict[str, Sequence[Any]] = {
        "text": texts_and_offsets(corpus)[0],
        "tokens": corpus.split(words(corpus)),
        "labels": tagger.tag(corpus),
    }
    if schemes._has_entities(tagger.labels):
        fields["entities"] = [[_entity(entity) for entity in found] for found in tagger.entities(corpus)]
    if options.marginals:
        fields["marginals"] = tagger.marginals(corpus)
    if options.top_k:
        fields["top_k"] = [[each._asdict() for each in found] for found in tagger.top_k(corpus, options.top_k)]
    return [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]


def _entity(entity: Any) -> dict[str, Any]:
    start, end = entity.offsets
    tokens = [entity.begin, entity.end]
    return {
        "text": entity.text,
        "type": entity.type,
        "start": start,
        "end": end,
        "tokens": tokens,
        "probability": entity.probability,
    }
