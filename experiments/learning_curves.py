"""Each generative model beside its discriminative twin, as the training set grows."""

import numpy as np

import jcrf
from experiments._family import NAMES, curve, panels, save
from experiments.tables import print_table
from jcrf import data, metrics

SEEDS = range(3)


def study(panel, title, train, test, sizes, config, kinds, measure):
    """Mean test score of each kind, over random training sets. For one seed, each set holds the smaller ones."""
    orders = [np.random.default_rng(seed).permutation(len(train)) for seed in SEEDS]

    def score(kind, chosen):
        tagger = jcrf.Tagger.fit(train.take(chosen), config=config | {"model": config["model"] | {"kind": kind}})
        return 100 * metrics.score(test.labels, tagger.tag(test)).summary()[measure.lower()]

    scores = {kind: np.array([[score(kind, order[:size]) for size in sizes] for order in orders]) for kind in kinds}
    for kind, each in scores.items():
        curve(panel, kind, sizes, each.mean(0))
    panel.set(title=title, xlabel="Training sentences", ylabel=f"Test {measure}")
    panel.legend(frameon=False, loc="lower right")
    print_table(
        [f"{title}, {measure}", *(f"{size:,}" for size in sizes)],
        ([NAMES[kind], *(f"{x.mean():.1f} ± {x.std(ddof=1):.1f}" for x in each.T)] for kind, each in scores.items()),
    )


def main():
    figure, (left, right) = panels(2)
    questions = [data.read(f"dataset:trec_qc/{split}") for split in ("train", "test")]
    config = {"features": {"preset": "text", "pairs": "all"}, "model": {"smoothing": 1.0}, "train": {"l2": 0.05}}
    study(left, "Questions", *questions, [20, 80, 320, 1280, 5120], config, ["naive_bayes", "maxent"], "accuracy")

    columns = ["word", "pos", "label"]
    chunks = [data.read(f"dataset:conll2000/{split}.txt", columns=columns) for split in ("train", "test")]
    config = {
        "features": {"templates": ["word[0]", "pos[0]"]},
        "model": {"smoothing": 0.1, "constraints": "none"},
        "train": {"l2": 0.1},
    }
    study(right, "Chunking", *chunks, [5, 20, 80, 320, 1280], config, ["hmm", "chain_crf"], "F1")
    save(figure, "learning_curves")


if __name__ == "__main__":
    main()
