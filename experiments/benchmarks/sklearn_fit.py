"""`jcrf.sklearn.CRF` beside `sklearn_crfsuite.CRF`, on the same feature dicts of CoNLL-2000 chunking.

Name `speed`, `algorithms` or `agreement` on the command line to run only that table.
"""

import argparse
import time
from functools import partial

import jax
import numpy as np
import sklearn_crfsuite

from experiments.benchmarks.timing import race, ratio, span, timed
from experiments.tables import print_table
from jcrf import data, metrics
from jcrf.data._corpus import flatten
from jcrf.sklearn import CRF

WORDS = [(-2,), (-1,), (0,), (1,), (2,), (-1, 0), (0, 1)]
TAGS = [(-2,), (-1,), (0,), (1,), (2,), (-2, -1), (-1, 0), (0, 1), (1, 2), (-2, -1, 0), (-1, 0, 1), (0, 1, 2)]
WINDOWS = {f"{'wp'[column]}{list(at)}": (column, at) for column, each in enumerate([WORDS, TAGS]) for at in each}


def windows(sentence):
    """The 19 attributes of CRF++'s chunking template."""
    padded = [("_B-2",) * 2, ("_B-1",) * 2, *sentence, ("_B+1",) * 2, ("_B+2",) * 2]
    return [
        {key: "/".join(padded[t + i][column] for i in at) for key, (column, at) in WINDOWS.items()}
        for t in range(2, len(padded) - 2)
    ]


def shapes(sentence):
    """Strings, numbers and booleans, as most scripts have them."""
    tokens = [{"bias": 1.0, "end3": word[-3:], "end2": word[-2:], "digit": word.isdigit()} for word, _ in sentence]
    for t, token in enumerate(tokens):
        for i in range(max(t - 1, 0), min(t + 2, len(tokens))):
            word, tag = sentence[i]
            found = {"lower": word.lower(), "title": word.istitle(), "upper": word.isupper(), "pos": tag}
            token |= {f"{i - t}:{key}": value for key, value in found.items()}
    return tokens


SETUPS = {
    "chunking template, defaults": (windows, {}),
    "word shapes, c1 = c2 = 0.1, 100 iterations": (
        shapes,
        {"c1": 0.1, "c2": 0.1, "max_iterations": 100, "all_possible_transitions": True},
    ),
}
ALGORITHMS = ["l2sgd", "ap", "pa", "arow"]
"""`lbfgs` is the default, and so is in the first table."""
ESTIMATORS = {"sklearn-crfsuite": sklearn_crfsuite.CRF, "jcrf": CRF}
CONVERGED = {"delta": 1e-12, "epsilon": 1e-9}


def read(name, featurise, count):
    corpus = data.read(f"dataset:conll2000/{name}.txt", columns=["word", "pos", "label"])
    return [featurise(sentence) for sentence in corpus.sentences[:count]], corpus.labels[:count]


def objective(crf):
    return crf.training_log_.last_iteration["loss"]


def fits(options, train, repeats):
    """For the peer and then for jcrf, which compiles each time: a model, its seconds, and those of all its threads."""

    def fit(estimator):
        jax.clear_caches()
        began, (crf, seconds) = time.process_time(), timed(partial(estimator(**options).fit, *train))
        return crf, seconds, time.process_time() - began

    rounds = [[fit(estimator) for estimator in ESTIMATORS.values()] for _ in range(repeats)]
    return [(runs[0][0], [run[1] for run in runs], [run[2] for run in runs]) for runs in zip(*rounds, strict=True)]


def f1(crf, X, y):
    return f"{100 * metrics.score(y, crf.predict(X)).entities.f1:.2f}"


def all_together(crf, X):
    return crf.predict(X)


def one_by_one(crf, X):
    return list(map(crf.predict_single, X))


def predicting(way, models, X):
    return [each.rounds for each in race(*(partial(way, crf, X) for crf in models), rounds=5)]


def speed_rows(count, repeats):
    for name, (featurise, options) in SETUPS.items():
        train, (X, y) = read("train", featurise, count), read("test", featurise, count)
        models, fitting, _ = zip(*fits(options, train, repeats), strict=True)
        times = [fitting, *(predicting(way, models, X) for way in (all_together, one_by_one))]
        for i, (estimator, crf) in enumerate(zip(ESTIMATORS, models, strict=True)):
            cells = flatten((span(each[i], 2), ratio(*each, 2) if i else "") for each in times)
            yield name, estimator, *cells, len(crf.training_log_.iterations), f"{objective(crf):.2f}", f1(crf, X, y)


def algorithm_rows(count, repeats, algorithms):
    """With their defaults."""
    train, (X, y) = read("train", windows, count), read("test", windows, count)
    for algorithm in algorithms:
        for name, (crf, seconds, cpu) in zip(ESTIMATORS, fits({"algorithm": algorithm}, train, repeats), strict=True):
            yield algorithm, name, span(seconds, 0), span(cpu, 0), len(crf.training_log_.iterations), f1(crf, X, y)


def agreement_rows(count):
    for featurise in (windows, shapes):
        train, (X, _) = read("train", featurise, count), read("test", featurise, count)
        theirs, ours = (kind(**CONVERGED).fit(*train) for kind in ESTIMATORS.values())
        imported = CRF(model_filename=theirs.modelfile.name)
        tables = [
            np.array([[token[label] for label in theirs.classes_] for token in flatten(crf.predict_marginals(X))])
            for crf in (theirs, ours, imported)
        ]
        gap, labels = abs(objective(ours) / objective(theirs) - 1), np.array(flatten(theirs.predict(X)))
        for name, crf, table in (("trained", ours, tables[1]), ("imported", imported, tables[2])):
            objectives = (f"{objective(theirs):.4f}", f"{objective(ours):.4f}", f"{gap:.0e}") if crf is ours else "---"
            differing = (labels != flatten(crf.predict(X))).sum()
            yield featurise.__name__, name, *objectives, f"{np.abs(table - tables[0]).max():.0e}", differing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=["speed", "algorithms", "agreement"])
    parser.add_argument("--sentences", type=int, help="use only the first ones")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--algorithms", nargs="+", choices=ALGORITHMS, default=ALGORITHMS)
    arguments = parser.parse_args()
    if arguments.table in (None, "speed"):
        times = flatten((f"{name}, s", "Speed-up") for name in ("fit", "predict", "predict_single"))
        header = ["Set-up", "Estimator", *times, "Iterations", "Objective", "Test F1"]
        print_table(header, speed_rows(arguments.sentences, arguments.repeats))
    if arguments.table in (None, "algorithms"):
        header = ["Algorithm", "Estimator", "fit, s", "CPU s", "Iterations", "Test F1"]
        print_table(header, algorithm_rows(arguments.sentences, arguments.repeats, arguments.algorithms))
    if arguments.table in (None, "agreement"):
        header = ["Features", "Model", "CRFsuite's objective", "Ours", "Relative gap"]
        print_table([*header, "Largest gap in a marginal", "Labels that differ"], agreement_rows(arguments.sentences))


if __name__ == "__main__":
    main()
