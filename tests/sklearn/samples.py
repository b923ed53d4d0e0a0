"""Seeded feature dicts with every kind of value that python-crfsuite takes."""

import numpy as np

LABELS = ["?", "A|B", "A", "B"]


def feature_dicts(seed, count):
    rng, X, y = np.random.default_rng(seed), [], []
    for _ in range(count):
        ids = rng.integers(0, 2, rng.integers(1, 8)).cumsum() % len(LABELS)  # so some transitions never occur
        X.append([_token(rng, label) for label in ids.tolist()])
        y.append([LABELS[label] for label in ids])
    return X, y


def _token(rng, label):
    word = f"词:{3 * label + rng.integers(5)}"
    if rng.random() < 0.1:
        return ["bias", f"word:{word}", "twice", "twice"]
    token = {"bias": 1.0, "word": word, "upper": bool(label == 1 and rng.random() < 0.7), "size": label + rng.random()}
    if rng.random() < 0.2:
        token["next"] = {"words": [word, "the"], "kinds": {"x"}, "count": int(rng.integers(3)), "raw": b"bytes"}
    return token
