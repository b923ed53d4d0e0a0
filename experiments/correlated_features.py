"""What copies of one feature do to each model's probabilities: chunking from the word and n copies of its POS tag."""

from dataclasses import replace

import numpy as np

import jcrf
from experiments._family import NAMES, curve, panels, save
from experiments.tables import print_table
from jcrf import chain, data

COPIES, SENTENCES, BINS = [1, 2, 4, 8, 16], 1000, 10


def with_copies(corpus, copies):
    columns = {f"pos{i}": corpus.columns["pos"] for i in range(copies)}
    return replace(corpus, columns={"word": corpus.columns["word"], **columns})


def calibration(kind, train, test):
    """Accuracy, mean confidence and calibration error of each token's most probable label, in percent.

    The error is the gap between confidence and accuracy, averaged over tokens within bins of confidence.
    """
    config = {
        "features": {"templates": [f"{column}[0]" for column in train.columns]},
        "model": {"kind": kind, "smoothing": 0.1, "constraints": "none"},
        "train": {"l2": 0.1},
    }
    tagger = jcrf.Tagger.fit(train, config=config)
    paths = tagger.chain(test)
    probabilities = np.asarray(chain.marginals(paths))[paths.mask]
    confidence = probabilities.max(1)
    correct = np.array(tagger.labels)[probabilities.argmax(1)] == np.array(test.token_labels)
    gaps = np.bincount(np.minimum(confidence * BINS, BINS - 1).astype(int), confidence - correct)
    return 100 * np.array([correct.mean(), confidence.mean(), np.abs(gaps).sum() / len(correct)])


def main():
    columns = ["word", "pos", "label"]
    train, test = (data.read(f"dataset:conll2000/{split}.txt", columns=columns) for split in ("train", "test"))
    train = train.take(np.arange(SENTENCES))
    results = {
        kind: np.array([calibration(kind, with_copies(train, n), with_copies(test, n)) for n in COPIES])
        for kind in NAMES
    }
    print_table(
        ["Accuracy / confidence / error", *(f"{n} cop{'y' if n == 1 else 'ies'}" for n in COPIES)],
        ([NAMES[kind], *(" / ".join(f"{x:.1f}" for x in row) for row in rows)] for kind, rows in results.items()),
    )
    figure, axes = panels(2)
    for panel, column, title in zip(axes, (2, 0), ("Calibration error, %", "Token accuracy, %"), strict=True):
        for kind, rows in results.items():
            curve(panel, kind, COPIES, rows[:, column])
        panel.set(title=title, xlabel="Copies of the POS tag")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    save(figure, "correlated_features")


if __name__ == "__main__":
    main()
