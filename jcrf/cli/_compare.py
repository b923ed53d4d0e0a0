"""`jcrf compare`: whether one tagger is better than another on the same test set."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jcrf import _bootstrap, schemes
from jcrf._errors import InputError, notices
from jcrf.data import Corpus
from jcrf.data._internal import Layout, excerpt, read_scored, read_text, stacked_labels
from jcrf.fitted import words
from jcrf.schemes._internal import as_tags
from jcrf.tagger._internal import scorable

_SAME_SET = "both must be of the same test set, in the same order"
_SHOWN = 10
"""The changed sequences that are printed."""


class _Side(NamedTuple):
    found: Corpus
    gold: Corpus
    scheme: str | None = None


def compare(a: Path, b: Path, gold: Path | None, layout: Layout, scheme: str | None, by: str | None) -> dict[str, Any]:
    """`layout` is that of the gold labels."""
    first, second = (_read(path, gold, layout) for path in (a, b))
    _check_same_data(first.gold, second.gold)
    _check_same_tokens(first, second)
    answers = {label for side in (first, second) for label in side.found.token_labels or ()}
    if not (kept := np.array(scorable(first.gold, list(answers), partial=True), int)).size:
        raise InputError(f"{first.gold.source}: has no sequence whose gold labels are all known")
    if len(kept) < len(first.gold):
        notices.warning("%d sequences with unknown or partial gold labels are left out", len(first.gold) - len(kept))
    truth, ours, theirs = (each.take(kept) for each in (first.gold, first.found, second.found))
    scheme = scheme or first.scheme or second.scheme
    scheme = scheme if as_tags({*answers, *(truth.token_labels or ())}, scheme) else "none"
    unit, units = _units([side.gold.take(kept) for side in (first, second)], by)
    wanted, *found = (_bootstrap.items_of(each.labels, scheme, each.inner_spans) for each in (truth, ours, theirs))
    before, after = _bootstrap.estimates(wanted, found, units)
    rows = {name: _difference(before[name], after[name]) for name in before}
    facts = {"measure": "accuracy" if scheme == "none" else "f1", "unit": unit, "units": int(units.max()) + 1}
    return facts | rows.pop(None) | {"by_type": rows, "changed": _changed(truth, ours, theirs, wanted, found)}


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


def _units(golds: list[Corpus], by: str | None) -> tuple[str, np.ndarray]:
    marked = [each.documents for each in golds if each.documents is not None and np.ptp(each.documents)]
    if by == "documents" and not marked:
        raise InputError(f"{golds[0].source}: marks no documents; -DOCSTART- lines do")
    documents = marked[0] if marked and by in (None, "documents") else None
    unit, units = _bootstrap.units_of(documents, len(golds[0]), 2 if by else _bootstrap.ENOUGH_UNITS)
    if units.max() + 1 < _bootstrap.ENOUGH_UNITS:
        notices.warning("%d %s are too few to trust the interval or the p-value", units.max() + 1, unit)
    return unit, units


def _difference(a: _bootstrap.Estimate, b: _bootstrap.Estimate) -> dict[str, Any]:
    gain = b.minus(a)
    return {"a": a.value, "b": b.value, "difference": gain.value, "interval": gain.interval, "p_value": gain.p_value}


def _changed(gold: Corpus, a: Corpus, b: Corpus, wanted: set, found: list[set]) -> list[dict[str, Any]]:
    """The greatest change first. `gain` is how many fewer of its entities or labels B misses or makes up."""
    before, after = (np.bincount([i for i, _ in wanted ^ each], minlength=len(gold)) for each in found)
    rows = zip(
        gold.split(words(gold)),
        *(each.split(stacked_labels(each)) for each in (gold, a, b)),
        (before - after).tolist(),
        strict=True,
    )
    changed = [
        {"place": gold.where(start), **dict(zip(("tokens", "gold", "a", "b", "gain"), row, strict=True))}
        for start, row in zip(gold.starts, rows, strict=True)
        if row[2] != row[3]
    ]
    return sorted(changed, key=lambda each: -abs(each["gain"]))


def as_json(result: dict[str, Any]) -> str:
    return json.dumps(result, ensure_ascii=False) + "\n"


def as_text(result: dict[str, Any]) -> str:
    rows = [(result["measure"].replace("f1", "F1"), result), *((f"  {k}", v) for k, v in result["by_type"].items())]
    width, changed = max(len(name) for name, _ in rows), result["changed"]
    lines = [f"{'':{width}}       A       B    B - A       95% interval  p-value"]
    for name, row in rows:
        a, b, gain, low, high = (100 * each for each in (row["a"], row["b"], row["difference"], *row["interval"]))
        lines.append(f"{name:{width}} {a:7.2f} {b:7.2f} {gain:+8.2f} {low:+7.2f} to {high:+7.2f} {row['p_value']:8.3f}")
    better, worse = (sum(sign * each["gain"] > 0 for each in changed) for sign in (1, -1))
    lines += ["", f"From {_bootstrap.DRAWS:,} draws of the {result['units']:,} {result['unit']}."]
    lines.append(f"{len(changed):,} sequences changed: B is better in {better:,}, and worse in {worse:,}.")
    for each in changed[:_SHOWN]:
        lines += ["", f"{each['place']} ({each['gain']:+d}): {' '.join(each['tokens'])[:200]}"]
        tokens = zip(*(each[key] for key in ("tokens", "gold", "a", "b")), strict=True)
        lines += [f"  {token[:40]}: gold {gold}, A {a}, B {b}" for token, gold, a, b in tokens if a != b][:_SHOWN]
    return "\n".join(lines + ["", "--json lists them all."] * (len(changed) > _SHOWN)) + "\n"
