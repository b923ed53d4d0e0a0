"""Generated corpora for the tests of evaluation."""

import os
import signal
from pathlib import Path

import numpy as np

WORD = {"templates": ["word[0]"]}


def write(path, sentences):
    """Each sentence is a list of `word label` lines."""
    Path(path).write_text("".join("\n".join(lines) + "\n\n" for lines in sentences))
    return str(path)


def ambiguous(count, seed=0, share=0.35):
    """`May` is a name in this share of its uses, with no clue to which. Below a half, the best path misses them all."""
    rng = np.random.default_rng(seed)
    return [
        [f"w{rng.integers(30)} O", f"w{rng.integers(30)} O", "May B-PER" if rng.random() < share else "May O"]
        for _ in range(count)
    ]


def interrupt_at(count):
    """An `on_step` that presses Ctrl-C at its call of this number."""
    records = []

    def on_step(record):
        records.append(record)
        if len(records) == count:
            os.kill(os.getpid(), signal.SIGINT)

    return on_step
