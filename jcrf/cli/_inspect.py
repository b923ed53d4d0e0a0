"""`jcrf inspect`, and the text of `jcrf tag --explain`. Numbers come first in a line, so they align in any script."""

from collections.abc import Iterable, Sequence
from math import fsum
from pathlib import Path

from jcrf._errors import printable
from jcrf.fitted import check_labels
from jcrf.tagger import Explanation, Tagger

_CONTRIBUTIONS = 5


def inspect(path: Path, count: int, chosen: Sequence[str]) -> str:
    """The `count` strongest weights of each list that the model's kind shows, for the `chosen` labels or for all."""
    tagger = Tagger.load(path)
    model = tagger.model
    check_labels(chosen, [*model.states.names, *(model.second.states.names if model.second else ())])
    parts = []
    for lines, lists in tagger.kind.inspect(model, count, chosen):
        for heading, found in lists.items():
            if found:
                lines += ["", heading, *(f"{weight:+10.4f}  {name}" for name, weight in found)]
        parts.append(_as_text(lines))
    return "\n".join(parts)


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
        rest = each.contributions[_CONTRIBUTIONS:]
        if rest:
            lines.append(f"{fsum(part.score for part in rest):+10.4f}  {len(rest)} more")
    return _as_text([*lines, ""])


def _as_text(lines: Sequence[str]) -> str:
    return "".join(printable(line).replace("\n", "\\n") + "\n" for line in lines)
