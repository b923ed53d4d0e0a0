"""Entities as spans of tokens, and the layers of BIO labels that spell them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from jcrf import schemes
from jcrf.data._cells import are_entity_tags
from jcrf.data._corpus import UNKNOWN, Corpus, flatten
from jcrf.schemes import Span

_BETWEEN_LAYERS = re.compile(r"\^(?=[BI](?:-|$|\^)|O\^)")
_EMPTY_LAYERS = re.compile(r"(?:\^O)+$")


def outermost(spans: Iterable[Span], length: int) -> tuple[list[Span], list[Span]]:
    """Those that one layer of labels spells, the longest having the first claim to their tokens; and the others.

    >>> outermost([Span(2, 3, "LOC"), Span(0, 3, "ORG")], 4)
    ([Span(begin=0, end=3, type='ORG')], [Span(begin=2, end=3, type='LOC')])
    """
    taken = bytearray(length)
    outer = []
    inner = []
    for span in sorted(set(spans), key=lambda span: (span.begin - span.end, span)):
        if taken.find(1, span.begin, span.end) < 0:
            taken[span.begin : span.end] = b"\1" * (span.end - span.begin)
            outer.append(span)
        else:
            inner.append(span)
    return outer, inner


def spelled(spans: Sequence[Span], length: int) -> tuple[list[str], list[Span]]:
    """The BIO labels of the outermost spans, and the other spans. One of the type `?` makes its free tokens unknown.

    >>> spelled([Span(0, 3, "?"), Span(0, 2, "PER")], 4)
    (['B-PER', 'I-PER', '?', 'O'], [])
    """
    labels = ["O"] * length
    for begin, end, kind in spans:
        if kind == UNKNOWN:
            labels[begin:end] = [UNKNOWN] * (end - begin)
    outer, inner = outermost((span for span in spans if span.type != UNKNOWN), length)
    for begin, end, kind in outer:
        hyphen = "-" if kind else ""
        labels[begin:end] = [f"B{hyphen}{kind}", *[f"I{hyphen}{kind}"] * (end - begin - 1)]
    return labels, inner


def spans_in(labels: Sequence[str]) -> list[Span]:
    """The entities of one layer, and a span of the type `?` for each unknown label."""
    return [*schemes.spans(labels), *(Span(t, t + 1, UNKNOWN) for t, label in enumerate(labels) if label == UNKNOWN)]


def _outer_layer(corpus: Corpus, spans: Iterable[Sequence[Span]]) -> tuple[list[str], list[list[Span]]]:
    """`spelled` for each sequence: the labels end to end, and each sequence's other spans."""
    pairs = [spelled(own, length) for own, length in zip(spans, corpus.lengths.tolist(), strict=True)]
    return flatten(row for row, _ in pairs), [others for _, others in pairs]


def with_spans(corpus: Corpus, spans: Iterable[Sequence[Span]]) -> Corpus:
    """The corpus, labelled with each sequence's spans."""
    labels, inner = _outer_layer(corpus, spans)
    return replace(corpus, token_labels=labels, inner_spans=inner if any(inner) else None)


def with_layers(corpus: Corpus, layers: Sequence[Sequence[str]]) -> Corpus:
    """The corpus, labelled with the entities of several columns of tags. A lone column is kept as it is written."""
    layers = flatten(map(_unstacked, layers))
    filled = [layer for layer in layers if len(layers) == 1 or not {"O", "o"}.issuperset(layer)] or layers[:1]
    if len(filled) == 1:
        return replace(corpus, token_labels=filled[0])
    return with_spans(corpus, (flatten(map(spans_in, rows)) for rows in zip(*map(corpus.split, filled), strict=True)))


def stacked_labels(corpus: Corpus) -> Sequence[str]:
    """One column that spells all the spans, for a writer. A token inside several has a tag for each: `I-ORG^B-LOC`."""
    labels = corpus.token_labels or ()
    if corpus.inner_spans is None:
        return labels
    layers = [labels]
    rest = corpus.inner_spans
    while any(rest):
        layer, rest = _outer_layer(corpus, rest)
        layers.append(layer)
    return [_EMPTY_LAYERS.sub("", "^".join(tags)) for tags in zip(*layers, strict=True)]


def _unstacked(labels: Sequence[str]) -> list[Sequence[str]]:
    distinct = set(labels)
    tags = {label: _BETWEEN_LAYERS.split(label) for label in distinct if "^" in label}
    depth = max(map(len, tags.values()), default=1)
    if depth == 1 or not are_entity_tags(distinct):
        return [labels]
    padded = {label: [*tags.get(label, [label]), *["O"] * depth] for label in distinct}
    return [[padded[label][layer] for label in labels] for layer in range(depth)]


def with_inner_moved(old: Corpus, sizes: np.ndarray, new: Corpus) -> Corpus:
    """The new corpus with the inner spans of the old, each of whose tokens has become so many."""
    if old.inner_spans is None:
        return new
    edges = np.r_[0, sizes.cumsum()]
    moved: list[list[Span]] = [[] for _ in range(len(new))]
    for start, spans in zip(old.starts.tolist(), old.inner_spans, strict=True):
        for begin, end, kind in spans:
            sequence = int(np.searchsorted(new.starts, edges[start + begin], side="right")) - 1
            first, stop = (edges[[start + begin, start + end]] - new.starts[sequence]).tolist()
            moved[sequence].append(Span(first, stop, kind))
    return replace(new, inner_spans=moved)
