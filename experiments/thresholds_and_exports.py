"""With the default templates: a threshold chosen on dev beside the best path, and CRFsuite's answers from the export.

The runs are kept in a folder, which may be named on the command line, and are not trained again.
"""

import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pycrfsuite

import jcrf
from experiments.tables import print_table
from jcrf import data, metrics, schemes
from jcrf.data._corpus import flatten
from jcrf.tagger._export import Export

DATA = {
    "wnut17": {
        "train": "dataset:wnut17/wnut17train.conll",
        "dev": "dataset:wnut17/emerging.dev.conll",
        "test": "dataset:wnut17/emerging.test.annotated",
    },
    "wikigold": {"train": "dataset:wikigold/train", "test": "dataset:wikigold/test", "split": {"dev": 0.1}},
    "chunking": {
        "train": "dataset:conll2000/train.txt",
        "test": "dataset:conll2000/test.txt",
        "columns": ["word", "pos", "label"],
        "split": {"dev": 0.1},
    },
}


def items_of(text):
    """CRFsuite's text format, as python-crfsuite takes it, read without jcrf."""

    def item(line):
        found = {}
        for field in line.split("\t")[1:]:
            escaped, value = re.fullmatch(r"((?:\\.|[^:])*):?(.*)", field).groups()
            name = re.sub(r"\\(.)", r"\1", escaped)
            found[name] = found.get(name, 0) + float(value or 1)
        return found

    return [list(map(item, sequence.split("\n"))) for sequence in text.split("\n\n")[:-1]]


def disagreement(tagger, corpus, folder):
    """For python-crfsuite and for the import: the sequences with other labels, and the largest gap in a marginal."""
    export, model, text = Export(tagger.model), folder / "export.crfsuite", folder / "attributes.txt"
    model.write_bytes(export.to_bytes())
    text.write_text(content := export.text_of(corpus), encoding="utf-8")
    theirs, labels, marginals = pycrfsuite.Tagger(), [], []
    theirs.open(str(model))
    for items in items_of(content):
        labels.append(theirs.tag(items))
        marginals += [[theirs.marginal(state, t) for state in tagger.states] for t in range(len(items))]
    imported = jcrf.Tagger.load(model).answers(data.read(text, format="crfsuite"))
    ours, states = tagger.answers(corpus), tagger.model.states

    def compared(labels, marginals):
        labels = [schemes.convert(row, states.scheme) for row in labels] if states.learnt_as else labels
        differing = sum(a != b for a, b in zip(labels, filter(None, ours.labels()), strict=True))
        return differing, np.abs(np.array(marginals) - ours._chains.marginals()).max()

    again = [list(token.values()) for token in flatten(imported.marginals())]
    return {"python-crfsuite": compared(labels, marginals), "imported": compared(imported.labels(), again)}


def main():
    thresholds, exports, folder = [], [], Path(sys.argv[1] if sys.argv[1:] else "runs/thresholds")
    for name, files in DATA.items():
        config = {"data": files}
        tagger, found = jcrf.run(config, folder / name, resume=True)
        test, plain = (
            data.read(files["test"], columns=files.get("columns")),
            replace(tagger.model, min_probability=None),
        )
        before, after = metrics.score(test.labels, jcrf.Tagger(plain).tag(test)).entities.f1, found["test"]["f1"]
        thresholds.append([name, found.get("min_probability", "none"), f"{100 * before:.2f}", f"{100 * after:.2f}"])
        cells = [(count, f"{gap:.0e}") for count, gap in disagreement(jcrf.Tagger(plain), test, folder).values()]
        exports.append([name, f"{len(test):,}", *flatten(cells)])
    print_table(["Data", "Threshold chosen", "Test F1, best path", "By default"], thresholds)
    print_table(
        ["Data", "Sentences", "python-crfsuite: differ", "Largest gap", "Imported: differ", "Largest gap"], exports
    )


if __name__ == "__main__":
    main()
