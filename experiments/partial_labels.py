"""Training on CoNLL-2000 with most labels hidden: summing them out, against taking them for `O`.

The model is the encoder and CRF head of `neural_head`. Each token's label is hidden independently.
"""

import numpy as np

from experiments.neural_head import crf_loss, evaluate, load, spread, train
from experiments.tables import print_table

SEEDS = (0, 1)


def f1(task, share, replacement):
    def run(seed):
        hidden = np.random.default_rng(seed).random(task.train.labels.shape) < share
        sentences = task.train._replace(labels=np.where(hidden, np.int32(replacement), task.train.labels))
        return evaluate(task, train(task._replace(train=sentences), crf_loss, seed))[0]

    return spread([run(seed) for seed in SEEDS])


def main():
    task = load()
    outside = task.label_names.index("O")
    print_table(
        ["Labels hidden", "Test F1, summed out", "Test F1, taken for O"],
        ((f"{share:.0%}", f1(task, share, -1), f1(task, share, outside)) for share in (0.5, 0.9)),
    )


if __name__ == "__main__":
    main()
