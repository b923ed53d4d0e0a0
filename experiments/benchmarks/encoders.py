"""Encoders beside `transformers` on PyTorch: `python -m experiments.benchmarks.encoders [encoding | step]`.

The peer's batches are sorted by length. A first call is timed apart, since jcrf compiles in it.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import jcrf
from experiments.benchmarks.timing import ratio, span, timed
from experiments.benchmarks.torch_device import finished
from experiments.benchmarks.transformers_peer import BATCH_SIZE, MINILM, Peer, by_length, wikigold
from experiments.tables import print_table
from jcrf import encoders
from jcrf.encoders._internal import vectors_of

ROUNDS = 3


def row(job, ours, theirs):
    """Each contender gives its own seconds, so that a training step is timed without the run around it."""
    (first, _), *rounds = [(ours(), theirs()) for _ in range(1 + ROUNDS)]
    own, peer = zip(*rounds, strict=True)
    return job, span(own), span(peer), ratio(peer, own, 2), f"{first:.1f}"


def encoding(name):
    sentences, peer, loaded = wikigold("test")[0], Peer(name).eval(), encoders.load(name)
    batches = by_length(peer.tokenizer, sentences, BATCH_SIZE)

    @torch.inference_mode()
    def theirs():
        found = (peer.vectors([sentences[i] for i in batch]) for batch in batches)
        rows = [each[kept] for vectors, mask in found for each, kept in zip(vectors, mask, strict=True)]
        return torch.cat([rows[i] for i in np.concatenate(batches).argsort()]).cpu().numpy()

    answers = {}

    def seconds(who, task):
        answers[who], taken = timed(task)
        return taken

    job = f"encoding {sum(map(len, sentences)):,} words, {name}"
    found = row(job, lambda: seconds(0, lambda: vectors_of(*loaded, sentences)), lambda: seconds(1, theirs))
    np.testing.assert_allclose(*answers.values(), atol=1e-3)
    return found


def step():
    """On every eleventh of the peer's batches. jcrf shuffles those sentences, as it always does."""
    sentences, labels = wikigold("train")
    peer = Peer(MINILM, sorted(set().union(*labels)))
    chosen = by_length(peer.tokenizer, sentences, BATCH_SIZE)[5::11]
    batches = [([sentences[i] for i in batch], [labels[i] for i in batch]) for batch in chosen]
    take_step, lines = peer.stepper(100), [[each for batch in batches for each in batch[i]] for i in (0, 1)]
    config = {"features": {"encoder": MINILM, "templates": []}, "train": {"fine_tune": True, "epochs": 1, "l2": 0}}

    def ours():
        history = []
        with tempfile.TemporaryDirectory() as folder:
            rows = (json.dumps({"tokens": words, "labels": gold}) for words, gold in zip(*lines, strict=True))
            (path := Path(folder, "train.jsonl")).write_text("\n".join(rows))
            jcrf.run(config | {"data": {"train": path}}, on_step=history.append)
        return history[-1]["seconds"]

    job = f"{len(batches)} steps of fine-tuning on {BATCH_SIZE} sentences, {MINILM}"
    return row(job, ours, lambda: timed(finished(lambda: [take_step(*batch) for batch in batches]))[1])


JOBS = {
    "encoding": [lambda: encoding(MINILM), lambda: encoding("FacebookAI/roberta-base")],
    "step": [step],
}

if __name__ == "__main__":
    header = ["job", "jcrf, seconds", "transformers", "speed-up", "jcrf's first call"]
    print_table(header, (job() for name in sys.argv[1:] or JOBS for job in JOBS[name]))
