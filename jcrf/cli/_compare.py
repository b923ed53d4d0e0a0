"""`jcrf compare`: whether one tagger is better than another on the same test set."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jcrf import _bootstrap, schemes
from jcrf._errors import InputError, notices
from jcrf.cli._choices import Unit
from jcrf.data import Corpus
from jcrf.data._internal import Layout, excerpt, read_scored, read_text, stacked_labels
from jcrf.fitted import words
from jcrf.schemes._internal import as_tags
from jcrf.tagger._internal import scorable

_SAME_SET = "both must be of the same test set, in the same order"
_SHOWN = 10
"""The changed sequences that are printed."""


class Difference(NamedTuple):
    """The scores of A and of B, and B's less A's with its 95% interval."""

    a: float
    b: float
    difference: float
    interval: list[float]
    p_value: float


class Change(NamedTuple):
    """A sequence that A and B label differently."""

    place: str
    tokens: list[str]
    gold: list[str]
    a: list[str]
    b: list[str]
    gain: int
    """How many fewer of its entities or labels B misses or makes up."""


class Comparison(NamedTuple):
    measure: str
    """`f1`, or `accuracy` where there are no entities."""
    unit: str
    """What the bootstrap resampled."""
    num_units: int
    overall: Difference
    by_type: dict[str, Difference]
    changed: list[Change]
    """The greatest change first."""


class _Side(NamedTuple):
    found: Corpus
    gold: Corpus
    scheme: str | None = None


def compare(a: Path, b: Path, gold: Path | None, layout: Layout, scheme: str | None, by: Unit | None) -> Comparison:
    """Compare two taggers by the paired bootstrap.

    Args:
        a: A run's folder, or a tagged file.
        b: Another, of the same test set.
        gold: The file with the gold labels, unless they are beside the predictions.
        layout: That of the gold labels.
        scheme: `runs` or `none`, if the labels have no prefixes.
        by: What to resample. By default, documents where there are enough of them.
    """
    first = _read(a, gold, layout)
    second = _read(b, gold, layout)
    _check_same_data(first.gold, second.gold)
    _check_same_tokens(first, second)
    predicted_labels = {label for side in (first, second) for label in side.found.token_labels or ()}
    kept = _scorable(first.gold, predicted_labels)
    truth = first.gold.take(kept)
    systems = [first.found.take(kept), second.found.take(kept)]
    scheme = scheme or first.scheme or second.scheme
    if not as_tags({*predicted_labels, *(truth.token_labels or ())}, scheme):
        scheme = "none"

    unit, units = _units([truth, second.gold.take(kept)], by)
    wanted = _bootstrap.items_of(truth.labels, scheme, truth.inner_spans)
    found = [_bootstrap.items_of(each.labels, scheme, each.inner_spans) for each in systems]
    before, after = _bootstrap.estimates(wanted, found, units)
    errors_of_a, errors_of_b = (np.bincount([i for i, _ in wanted ^ each], minlength=len(truth)) for each in found)
    return Comparison(
        measure="accuracy" if scheme == "none" else "f1",
        unit=unit,
        num_units=int(units.max()) + 1,
        overall=_difference(before[None], after[None]),
        by_type={name: _difference(before[name], after[name]) for name in before if name is not None},
        changed=_changes(truth, systems[0], systems[1], (errors_of_a - errors_of_b).tolist()),
    )


def _scorable(gold: Corpus, predicted_labels: set[str]) -> np.ndarray:
    """The indices of the sequences whose gold labels are all known."""
    kept = np.array(scorable(gold, list(predicted_labels), partial=True), int)
    if not kept.size:
        raise InputError(f"{gold.source}: has no sequence whose gold labels are all known")
    if len(kept) < len(gold):
        notices.warning("%d sequences with unknown or partial gold labels are left out", len(gold) - len(kept))
    return kept


def _read(path: Path, gold: Path | None, layout: Layout) -> _Side:
    file = path / "predictions.txt" if path.is_dir() else path
    if path.is_dir() and not (file.is_file() and (path / "metrics.json").is_file()):
        raise InputError(f"{path}: holds no finished run with a dev or test set; of a sweep, name one run's folder")
    found, truth = read_scored(file, Layout() if path.is_dir() else layout, (gold, layout) if gold else None)
    if gold and stacked_labels(found) == stacked_labels(truth):
        message = "%s: has exactly the labels of %s, and so scores 100; is it the gold file, and not a tagged one?"
        notices.warning(message, path, gold)
    if not path.is_dir():
        return _Side(found, truth)
    try:
        metrics = json.loads(read_text(path / "metrics.json", "utf-8"))
        scores = metrics.get("test") or metrics["dev"]
        scheme = "none" if scores["f1"] is None else "runs" if "sequence_accuracy" in scores else None
        sizes = np.array(scores.get("document_sizes", []), int)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{path / 'metrics.json'}: does not hold a run's scores on a dev or test set") from None
    documents = np.repeat(np.arange(len(sizes)), sizes) if sizes.sum() == len(truth) else truth.documents
    return _Side(found, replace(truth, documents=documents), scheme)


def _check_same_data(ours: Corpus, theirs: Corpus) -> None:
    if len(ours) != len(theirs):
        raise InputError(
            f"{ours.source} has {len(ours):,} sequences, but {theirs.source} has {len(theirs):,}; {_SAME_SET}"
        )
    for i, (a, b) in enumerate(zip(ours.labels, theirs.labels, strict=True)):
        if a != b and not _spell_the_same_entities(a, b):
            places = " and ".join(each.where(each.starts[i]) for each in (ours, theirs))
            raise InputError(f"the sequences at {places} have different gold labels; {_SAME_SET}")


def _spell_the_same_entities(a: list[str], b: list[str]) -> bool:
    """A run writes the gold labels in its model's scheme."""
    return len(a) == len(b) and schemes.convert(a, "bio") == schemes.convert(b, "bio")


def _check_same_tokens(*sides: _Side) -> None:
    """Of files that line up. A token is known by its word, or else by a table's first column."""
    corpora = [corpus for side in sides for corpus in (side.found, side.gold)]
    labels = [list(corpus.token_labels or ()) for corpus in corpora]
    first_with: dict[str, Corpus] = {}
    for ours in corpora:
        name = "word" if "word" in ours.columns else next(iter(ours.columns), None)
        if name is None or re.fullmatch(r"col\d+", name) or list(ours.columns[name]) in labels:
            continue
        theirs = first_with.setdefault(name, ours)
        for i, (a, b) in enumerate(zip(ours.columns[name], theirs.columns[name], strict=True)):
            if a != b and _without_spaces(a) != _without_spaces(b):
                tokens = f"{ours.where(i)} has the token {excerpt(a)}, but {theirs.where(i)} has {excerpt(b)}"
                raise InputError(f"{tokens}; {_SAME_SET}")


def _without_spaces(token: str) -> str:
    """A column file has underscores in their place."""
    return re.sub(r"[\s_]", "", token)


def _units(golds: list[Corpus], by: Unit | None) -> tuple[str, np.ndarray]:
    marked = [each.documents for each in golds if each.documents is not None and np.ptp(each.documents)]
    if by == Unit.DOCUMENTS and not marked:
        raise InputError(f"{golds[0].source}: marks no documents; -DOCSTART- lines do")
    documents = marked[0] if marked and by in (None, Unit.DOCUMENTS) else None
    unit, units = _bootstrap.units_of(documents, len(golds[0]), 2 if by else _bootstrap.ENOUGH_UNITS)
    if units.max() + 1 < _bootstrap.ENOUGH_UNITS:
        notices.warning("%d %s are too few to trust the interval or the p-value", units.max() + 1, unit)
    return unit, units


def _difference(a: _bootstrap.Estimate, b: _bootstrap.Estimate) -> Difference:
    gain = b.minus(a)
    return Difference(a.value, b.value, gain.value, gain.interval, gain.p_value)


def _changes(gold: Corpus, a: Corpus, b: Corpus, gains: list[int]) -> list[Change]:
    tokens = gold.split(words(gold))
    gold_labels, a_labels, b_labels = (each.split(stacked_labels(each)) for each in (gold, a, b))
    changes = [
        Change(gold.where(start), tokens[i], gold_labels[i], a_labels[i], b_labels[i], gains[i])
        for i, start in enumerate(gold.starts)
        if a_labels[i] != b_labels[i]
    ]
    return sorted(changes, key=lambda change: -abs(change.gain))


def as_json(comparison: Comparison) -> str:
    """One object, with every sequence that changed."""
    record = {
        "measure": comparison.measure,
        "unit": comparison.unit,
        "units": comparison.num_units,
        **comparison.overall._asdict(),
        "by_type": {name: row._asdict() for name, row in comparison.by_type.items()},
        "changed": [change._asdict() for change in comparison.changed],
    }
    return json.dumps(record, ensure_ascii=False) + "\n"


def as_text(comparison: Comparison) -> str:
    """A table of the scores, and then the greatest changes."""
    changed = comparison.changed
    better = sum(change.gain > 0 for change in changed)
    worse = sum(change.gain < 0 for change in changed)
    lines = [
        *_table(comparison),
        "",
        f"From {_bootstrap.DRAWS:,} draws of the {comparison.num_units:,} {comparison.unit}.",
        f"{len(changed):,} sequences changed: B is better in {better:,}, and worse in {worse:,}.",
    ]
    for change in changed[:_SHOWN]:
        lines += ["", f"{change.place} ({change.gain:+d}): {' '.join(change.tokens)[:200]}"]
        tokens = zip(change.tokens, change.gold, change.a, change.b, strict=True)
        lines += [f"  {token[:40]}: gold {gold}, A {a}, B {b}" for token, gold, a, b in tokens if a != b][:_SHOWN]
    if len(changed) > _SHOWN:
        lines += ["", "--json lists them all."]
    return "\n".join(lines) + "\n"


def _table(comparison: Comparison) -> list[str]:
    rows = {comparison.measure.replace("f1", "F1"): comparison.overall}
    rows |= {f"  {name}": row for name, row in comparison.by_type.items()}
    width = max(map(len, rows))
    lines = [f"{'':{width}}       A       B    B - A       95% interval  p-value"]
    for name, row in rows.items():
        a, b, gain, low, high = (100 * each for each in (row.a, row.b, row.difference, *row.interval))
        lines.append(f"{name:{width}} {a:7.2f} {b:7.2f} {gain:+8.2f} {low:+7.2f} to {high:+7.2f} {row.p_value:8.3f}")
    return lines
