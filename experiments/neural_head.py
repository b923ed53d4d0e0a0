"""A small convolutional encoder on CoNLL-2000 chunking, under a softmax and under a CRF head.

Both heads start from the same weights and see the same batches. The softmax is decoded twice, token by token and with
BIO's constraints, to show how much of the CRF's gain comes from valid sequences alone.
"""

import statistics
from collections import Counter
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from experiments.tables import print_table
from jcrf import chain, data, metrics, schemes

WIDTH, LAYERS, DROPOUT, BATCH, EPOCHS, SEEDS = 64, 2, 0.2, 32, 4, (0, 1, 2)
LENGTHS = (16, 24, 32, 48, 80)


class Sentences(NamedTuple):
    ids: np.ndarray
    """[sentence, position, 3]: the word, its suffix and its part of speech, in one vocabulary."""
    labels: np.ndarray
    mask: np.ndarray


class Task(NamedTuple):
    train: Sentences
    test: Sentences
    gold: list[list[str]]
    label_names: list[str]


def load():
    train, test = (data.read(f"dataset:conll2000/{name}.txt") for name in ("train", "test"))

    def attributes(corpus):
        words, tags = corpus.columns.values()
        return [(f"w={w.lower()}", f"s={w[-3:]}", f"t={tag}") for w, tag in zip(words, tags, strict=True)]

    counts = Counter(name for token in attributes(train) for name in token)
    index = {name: i for i, name in enumerate((name for name, count in counts.items() if count > 1), 1)}
    label_names = sorted(set(train.token_labels))

    def encode(corpus):
        mask = np.arange(LENGTHS[-1]) < corpus.lengths[:, None]
        ids, labels = np.zeros((*mask.shape, 3), np.int32), np.full(mask.shape, -1, np.int32)
        ids[mask] = [[index.get(name, 0) for name in token] for token in attributes(corpus)]
        labels[mask] = [label_names.index(name) if name in label_names else -1 for name in corpus.token_labels]
        return Sentences(ids, labels, mask)

    return Task(encode(train), encode(test), test.labels, label_names)


def init(key, task):
    k, keys = len(task.label_names), jax.random.split(key, LAYERS + 1)
    return {
        "embeddings": 0.1 * jax.random.normal(keys[0], (task.train.ids.max() + 1, WIDTH)),
        "layers": [(jax.random.normal(x, (3 * WIDTH, WIDTH)) / WIDTH**0.5 / 2, jnp.zeros(WIDTH)) for x in keys[1:]],
        "output": (jnp.zeros((WIDTH, k)), jnp.zeros(k)),
        "head": (jnp.zeros((k, k)), jnp.zeros(k), jnp.zeros(k)),
    }


def potentials(params, batch, key=None):
    """Residual convolutions of width 3 give the emissions. With a key, inputs are dropped at random."""
    ids = batch.ids if key is None else batch.ids * (jax.random.uniform(key, batch.ids.shape) > DROPOUT)
    hidden = params["embeddings"][ids].sum(-2)
    for kernel, bias in params["layers"]:
        padded = jnp.pad(hidden * batch.mask[..., None], ((0, 0), (1, 1), (0, 0)))
        hidden += jax.nn.relu(jnp.concatenate([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], -1) @ kernel + bias)
    (kernel, bias), (transitions, start, end) = params["output"], params["head"]
    return chain.Chain(hidden @ kernel + bias, transitions, start=start, end=end, mask=batch.mask)


def crf_loss(c, labels):
    return -chain.log_prob(c, labels).mean()


def softmax_loss(c, labels):
    losses = optax.softmax_cross_entropy_with_integer_labels(c.emissions, jnp.maximum(labels, 0))
    return jnp.where(c.mask & (labels >= 0), losses, 0).sum(1).mean()


def batches(sentences, rng):
    """One epoch, in batches of similar length that are cut to a few shapes."""
    lengths = sentences.mask.sum(1)
    order = np.argsort(lengths + rng.random(len(lengths)))
    for rows in rng.permutation(order[len(order) % BATCH :].reshape(-1, BATCH)):
        length = LENGTHS[np.searchsorted(LENGTHS, lengths[rows].max())]
        yield Sentences(*(x[rows, :length] for x in sentences))


def optimizer(steps):
    return optax.adam(optax.linear_schedule(1e-2, 0, steps))


@partial(jax.jit, static_argnums=(0, 1), donate_argnums=(2, 3))
def step(loss, steps, params, state, batch, key):
    key, drop = jax.random.split(key)
    gradient = jax.grad(lambda params: loss(potentials(params, batch, drop), batch.labels))(params)
    updates, state = optimizer(steps).update(gradient, state)
    return optax.apply_updates(params, updates), state, key


def train(task, loss, seed, epochs=EPOCHS):
    """The test set's chain, after training."""
    rng, (first, key) = np.random.default_rng(seed), jax.random.split(jax.random.key(seed))
    steps, params = epochs * (len(task.train.ids) // BATCH), init(first, task)
    state = optimizer(steps).init(params)
    for _ in range(epochs):
        for batch in batches(task.train, rng):
            params, state, key = step(loss, steps, params, state, batch, key)
    return jax.jit(potentials)(params, task.test)


def evaluate(task, c, constrained=True):
    """Chunk F1, and the share of sentences that break BIO, in percent. With no transitions, Viterbi is an argmax."""
    labels, _ = chain.viterbi(chain.constrain(c, *schemes.allowed(task.label_names, "bio")) if constrained else c)
    predicted = [[task.label_names[y] for y in row if y >= 0] for row in labels.tolist()]
    invalid = np.mean([row != schemes.convert(row, "bio") for row in predicted])
    return 100 * metrics.score(task.gold, predicted).entities.f1, 100 * invalid


def spread(values):
    return f"{statistics.mean(values):.2f} ± {statistics.stdev(values):.2f}"


def rows(task):
    for head, loss in ("softmax", softmax_loss), ("CRF", crf_loss):
        chains = [train(task, loss, seed) for seed in SEEDS]
        for decoding, constrained in ("free", False), ("BIO", True):
            yield head, decoding, *map(spread, zip(*(evaluate(task, c, constrained) for c in chains), strict=True))


def main():
    print_table(["Head", "Decoding", "Test F1", "Sentences that break BIO, %"], rows(load()))


if __name__ == "__main__":
    main()
