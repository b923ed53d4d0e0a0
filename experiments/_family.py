"""What the three studies of the model family share: the models' names and looks, and the way a plot is saved."""

from pathlib import Path

import matplotlib.pyplot as plt

ROOT = Path(__file__).parent.parent
NAMES = {"naive_bayes": "naive Bayes", "hmm": "HMM", "maxent": "maximum entropy", "chain_crf": "chain CRF"}
COLORS = {"naive_bayes": "#f0a35e", "hmm": "#c2490f", "maxent": "#7db4e3", "chain_crf": "#17548f"}
"""Warm for generative and cool for discriminative; light for one label and dark for a sequence."""


def panels(count):
    figure, axes = plt.subplots(1, count, figsize=(9, 3.4), layout="constrained")
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def curve(axes, kind, x, y):
    """One model's line, on a logarithmic x axis with a tick at each point."""
    axes.semilogx(x, y, "o--" if kind in ("naive_bayes", "hmm") else "s-", color=COLORS[kind], label=NAMES[kind])
    axes.set_xticks(x, [f"{each:,}" for each in x])
    axes.minorticks_off()


def save(figure, name):
    path = Path("docs/images") / f"{name}.png"
    figure.savefig(ROOT / path, dpi=90)
    print(f"\nThe plot is in {path}")
