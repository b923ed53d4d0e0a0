"""The four models on the same data: chunking and NER, each with two attributes a token and with many."""

import numpy as np

import jcrf
from experiments._family import COLORS, NAMES, ROOT, panels, save
from experiments.tables import print_table

TASKS = {
    "Chunking": ("conll2000", "word and POS", ["word[0]", "pos[0]"]),
    "NER": ("wikigold", "word and shape", ["word[0]", "short_shape(word[0])"]),
}


def f1(dataset, kind, templates=None):
    """Test F1 of the kind's config, with its own features or with these. The CRF takes maximum entropy's config."""
    overrides = {"model.kind": kind}
    if templates:
        overrides |= {"features.preset": None, "features.template_file": None, "features.templates": templates}
        overrides |= {"model.smoothing": 0.1, "train.l2": 0.1}
    config = ROOT / "configs" / f"{dataset}_{'maxent' if kind == 'chain_crf' else kind}.yaml"
    return 100 * jcrf.run(config, overrides=overrides).metrics["test"]["f1"]


def main():
    (figure, axes), rows = panels(len(TASKS)), []
    for panel, (task, (dataset, few, templates)) in zip(axes, TASKS.items(), strict=True):
        groups = [few, "many overlapping"]
        scores = np.array([[f1(dataset, kind, each) for kind in NAMES] for each in (templates, None)])
        rows += [[task, group, *(f"{x:.1f}" for x in row)] for group, row in zip(groups, scores, strict=True)]
        for i, kind in enumerate(NAMES):
            bars = panel.bar(np.arange(2) + (i - 1.5) * 0.21, scores[:, i], 0.2, color=COLORS[kind], label=NAMES[kind])
            panel.bar_label(bars, fmt="%.1f", fontsize=9)
        panel.set(title=task, ylabel="Test F1", ylim=(0, 103), xticks=range(2), xticklabels=groups, xlabel="Attributes")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    print_table(["Task", "Attributes", *NAMES.values()], rows)
    save(figure, "four_models")


if __name__ == "__main__":
    main()
