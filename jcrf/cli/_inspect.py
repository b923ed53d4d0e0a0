"""`jcrf inspect`, and the text of `jcrf tag --explain`. Numbers come first in a line, so they align in any script."""

from collections.abc import Iterable, Iterator, Sequence
from math import fsum
from pathlib import Path

import numpy as np

from jcrf._errors import printable
from jcrf.tagger import Explanation, Tagger
from jcrf.tagger._explain import check_label, strongest
from jcrf.tagger._model import Model

_CONTRIBUTIONS = 5


def inspect(path: Path, count: int, chosen: Sequence[str]) -> str:
    return describe(Tagger.load(path)._model, count, chosen)


def describe(model: Model, count: int, chosen: Sequence[str]) -> str:
    for label in chosen:
        check_label(model, label)
    labels = list(dict.fromkeys(chosen or model.labels))
    sides = {"For": strongest(model, count), "Against": strongest(model, count, -1)}
    lists = {
        **_transitions(model, count, labels),
        **{f"{side} {label}": features[label] for label in labels for side, features in sides.items()},
    }
    lines = list(_summary(model))
    for heading, found in lists.items():
        lines += ["", heading, *(f"{weight:+10.4f}  {name}" for name, weight in found)] if found else []
    return join(lines)


def _summary(model: Model) -> Iterator[str]:
    vocabulary, active = model.vocabulary, sum(int(np.count_nonzero(array)) for array in model.arrays)
    attributes = len(vocabulary) + len(vocabulary.transitions or ())
    yield f"{model.kind}: {len(model.labels):,} labels, {attributes:,} attributes, {active:,} weights that are not 0"
    yield f"labels:  {' '.join(model.labels)}"
    if model.scheme is not None:
        yield f"scheme:  {model.scheme}" + (", whose weights are those of BIO" if model.scheme == "iob1" else "")
    columns = f", with the columns {' '.join(vocabulary.columns)}" if vocabulary.columns else ""
    if model.layout.format is not None:
        yield f"input:   {model.layout.format}{columns}"


def _transitions(model: Model, count: int, labels: Sequence[str]) -> dict[str, list[tuple[str, float]]]:
    """The highest and lowest of the steps that are allowed, have a weight, and touch one of these labels."""
    transitions, start, end = model.moves
    table = np.block([[transitions, end[:, None]], [start, np.zeros(1)]])
    touches = np.append(np.isin(model.labels, labels), False)
    rows, columns = np.nonzero(np.isfinite(table) & (table != 0) & (touches | touches[:, None]))
    order = np.argsort(-table[rows, columns], kind="stable")
    sources, targets = [*model.labels, "(start)"], [*model.labels, "(end)"]
    ends = {"Highest transitions": order[:count], "Lowest transitions": order[count:][::-1][:count]}
    return {
        heading: [(f"{sources[rows[i]]} -> {targets[columns[i]]}", table[rows[i], columns[i]]) for i in part]
        for heading, part in ends.items()
    }


def explanations(tokens: Sequence[str], labels: Sequence[str], found: Iterable[Explanation | None]) -> str:
    """A sentence: for each token, its margin over the rival and the largest parts of that."""
    lines = []
    for t, (token, label, each) in enumerate(zip(tokens, labels, found, strict=True)):
        if each is None:
            lines.append(f"{t} {token}: {label}")
            continue
        lines.append(f"{t} {token}: {label}, not {each.rival}, by {each.margin:.4f}")
        for position, kind, name, score in each.contributions[:_CONTRIBUTIONS]:
            place = "" if position == t else f" (at {position} {tokens[position]})"
            lines.append(f"{score:+10.4f}  {'' if kind == 'attribute' else kind + ' '}{name}{place}")
        if rest := each.contributions[_CONTRIBUTIONS:]:
            lines.append(f"{fsum(part.score for part in rest):+10.4f}  {len(rest)} more")
    return join([*lines, ""])


def join(lines: Sequence[str]) -> str:
    return "".join(printable(line).replace("\n", "\\n") + "\n" for line in lines)
