"""What was read, in a few lines."""

import numpy as np

from jcrf.data._advice import excerpt
from jcrf.data._corpus import UNKNOWN, Corpus, number
from jcrf.data._layout import Layout
from jcrf.data._nodes import Nodes
from jcrf.schemes._internal import has_entities, joined, parse_label

_TOKENS_SHOWN = 8
_COLUMNS_SHOWN = 12


def counts(corpus: Corpus) -> str:
    """Of documents, sequences, tokens and entities.

    >>> counts(Corpus(np.array([2, 1]), token_labels=["B-X", "I-X", "I-X"]))
    '1 document, 2 sequences, 3 tokens, 2 entities'
    """
    num_documents = 1 if corpus.documents is None else len(np.unique(corpus.documents))
    parts = [_some(num_documents, "document"), _some(len(corpus), "sequence"), _some(corpus.num_tokens, "token")]
    names, codes = number(corpus.token_labels or ())
    if has_entities(set(names) - {UNKNOWN}):
        num_inner = sum(map(len, corpus.inner_spans or ()))
        overlaps = f" ({num_inner:,} in or across a longer one)" if num_inner else ""
        parts.append(_some(_count_entities(corpus, names, codes) + num_inner, "entity", "entities") + overlaps)
    elif set(names) - {UNKNOWN}:
        parts.append(_some(len(set(names) - {UNKNOWN}), "different label"))
    if UNKNOWN in names:
        parts.append(_some(int((codes == names.index(UNKNOWN)).sum()), "label") + f" {UNKNOWN}")
    if corpus.vectors is not None and np.isnan(corpus.vectors).any():
        parts.append(_some(int(np.isnan(corpus.vectors).sum()), "missing number"))
    return ", ".join(parts)


def _some(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def _count_entities(corpus: Corpus, names: list[str], codes: np.ndarray) -> int:
    """The tokens in entities, less the steps inside them."""
    is_inside = np.array([parse_label(name)[0] not in ("O", "") for name in names])
    steps = np.delete(codes[:-1].astype(np.int64) * len(names) + codes[1:], corpus.starts[1:] - 1)
    pairs = zip(*np.unique(steps, return_counts=True), strict=True)
    num_joined = sum(count for step, count in pairs if joined(names[step // len(names)], names[step % len(names)]))
    return int(is_inside[codes].sum() - num_joined)


def summary(name: str, corpus: Corpus, layout: Layout) -> str:
    """The format, the counts, each column's role, and the first tokens with their labels."""
    lines = [f"{name}: {corpus.source}, read as {layout.format}: {counts(corpus)}"]
    lines += [f"  {role + ':':9} {columns}" for role, columns in _columns_by_role(corpus, layout).items()]
    tokens = range(min(corpus.num_tokens, _TOKENS_SHOWN if "word" in corpus.columns else 2))
    return "\n".join([*lines, "  begins:   " + "  ".join(_token(corpus, token) for token in tokens)])


def _columns_by_role(corpus: Corpus, layout: Layout) -> dict[str, str]:
    groups: dict[str, list[str]] = {
        role: [] for role in ("input", "label", "sequence", "document", "weight", "skipped")
    }
    goes_by_place = [name for name, _ in layout.roles[:1]] == ["1"]
    for place, (name, role) in enumerate(layout.roles):
        title = f"column {name}" if goes_by_place else name
        if goes_by_place and role == "input" and layout.columns:
            title += f" ({layout.columns[place]})"
        elif name in (layout.numeric or ()):
            title += " (a number)"
        groups["skipped" if role == "skip" else role].append(title)
    if not layout.roles:
        groups["input"] += corpus.columns
    if corpus.attributes is not None:
        groups["input"].append("ready-made attributes")
    if corpus.vectors is not None and not layout.numeric:
        groups["input"].append(f"a vector of {corpus.vectors.shape[1]}")
    if isinstance(corpus, Nodes):
        groups["network"] = ["id", f"links ({sum(map(len, corpus.links)):,} in all)"]
    return {role: _listed(names) for role, names in groups.items() if names}


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _COLUMNS_SHOWN} more" if len(names) > _COLUMNS_SHOWN else ""
    return ", ".join(names[:_COLUMNS_SHOWN]) + more


def _token(corpus: Corpus, token: int) -> str:
    inputs = [column[token] for column in corpus.columns.values()]
    inputs = [cell if cell.isprintable() and len(cell) < 40 and " " not in cell else excerpt(cell) for cell in inputs]
    inputs += [] if corpus.vectors is None else [f"{value:g}" for value in corpus.vectors[token, :4].tolist()]
    inputs += [] if corpus.attributes is None else list(corpus.attributes[token])[:3]
    return "|".join(inputs) + ("" if corpus.token_labels is None else f"/{corpus.token_labels[token]}")
