"""Tiny data sets in which each structure's extra templates hold what its baseline cannot see."""

import csv

import numpy as np

MODEL = {"kind": "graph_crf"}


def config(structure, folder, extension, **sections):
    data = {name: folder / f"{name}.{extension}" for name in ("train", "test")}
    model = MODEL | {"structure": structure} | sections.pop("model", {})
    return {"data": data | sections.pop("data", {}), "model": model, "report": False, **sections}


def documents(first, count):
    """A name's first mention tells its type, and its second does not. No name is in two documents."""
    lines = []
    for i in range(first, first + count):
        cue, kind = ("in", "LOC") if i % 2 else ("mr", "PER")
        lines += [f"{cue} O", f"N{i} B-{kind}", "", "then O", f"N{i} B-{kind}", "", "-DOCSTART- O", ""]
    return "\n".join(lines)


def nodes(path, prefix, count, labelled=True):
    """Each links to two training nodes of its class. Only half have a telling word."""
    with path.open("w", newline="") as file:
        rows = [["id", "text", "links", "label"]]
        for i in range(count):
            label = "ab"[i % 2]
            rows.append(
                [f"{prefix}{i}", f"word{label}" if i % 4 < 2 else "the", f"n{(i + 2) % 40} n{(i + 4) % 40}", label]
            )
        csv.writer(file).writerows(rows if labelled else [row[:-1] for row in rows])


def stripes(seed, count):
    """Only the first two columns show which label a row has."""
    labels = np.random.default_rng(seed).integers(0, 2, (count, 3, 1)).repeat(6, 2)
    return np.where(np.arange(6) < 2, labels, 2), np.array([2, 10])[labels]
