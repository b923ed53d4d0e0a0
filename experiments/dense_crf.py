"""A fully connected CRF refines the segmentation of the Weizmann horses: `python -m experiments.dense_crf [PICTURE]`.

A small convolutional network with a stride of 4 gives blurred masks, as such networks do. The CRF's rewards are then
learnt on pictures that the network has not seen. The picture, `horses.png` by default, shows the first test images.
"""

import sys
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from matplotlib.figure import Figure

from experiments.tables import print_table
from jcrf import data, dense

SIDE = 32
FOR_NETWORK = 160
"""How many of the 200 training pictures train the network. The others train the CRF."""
LAYERS = [(5, 16, 2), (16, 32, 2), (32, 32, 1), (32, 2, 1)]
"""Each convolution's channels in and out, and its stride."""
BATCH = 8


class Pictures(NamedTuple):
    images: np.ndarray
    edges: dense.Kernel
    """One for each picture, stacked."""
    labels: np.ndarray


class Crf(NamedTuple):
    scale: float
    """Of the network's logits."""
    smoothness: float
    edges: float


def load(part):
    corpus = data.read(f"dataset:horses/{part}")
    images = np.reshape(corpus.vectors, (-1, SIDE, SIDE, 3))
    labels = np.unique(corpus.token_labels, return_inverse=True)[1].reshape(-1, SIDE, SIDE)
    kernels = [dense.kernel(dense.bilateral_features(image, 4, 13)) for image in images]
    return Pictures(images, jax.tree.map(lambda *parts: np.stack(parts), *kernels), labels)


def take(tree, rows):
    return jax.tree.map(lambda array: array[rows], tree)


def init_network(key):
    keys = jax.random.split(key, len(LAYERS))
    return [
        (jax.random.normal(key, (3, 3, inputs, outputs)) / np.sqrt(9 * inputs), jnp.zeros(outputs))
        for key, (inputs, outputs, _) in zip(keys, LAYERS, strict=True)
    ]


@jax.jit
def logits(network, images):
    positions = np.broadcast_to(dense.position_features((SIDE, SIDE), 8) - 2, (*images.shape[:-1], 2))
    hidden = jnp.concatenate([(images - images.mean((1, 2), keepdims=True)) / 50, positions], -1)
    for (weights, bias), (_, _, stride) in zip(network, LAYERS, strict=True):
        axes = "NHWC", "HWIO", "NHWC"
        scores = lax.conv_general_dilated(hidden, weights, (stride, stride), "SAME", dimension_numbers=axes) + bias
        hidden = jax.nn.relu(scores)
    return jax.image.resize(scores, (*images.shape[:-1], 2), "bilinear")


@jax.jit
@partial(jax.vmap, in_axes=(None, 0, 0))
def refined(crf, unaries, edges):
    smooth = dense.kernel(dense.position_features((SIDE, SIDE), 1))
    return dense.log_mean_field(crf.scale * unaries, [(smooth, crf.smoothness), (edges, crf.edges)])


def train(predict, params, inputs, labels, learning_rate, steps):
    """Adam on the cross-entropy of `predict(params, *inputs)`."""
    optimizer = optax.adam(optax.cosine_decay_schedule(learning_rate, steps))

    def loss(params, inputs, labels):
        return optax.softmax_cross_entropy_with_integer_labels(predict(params, *inputs), labels).mean()

    @jax.jit
    def step(params, state, batch):
        updates, state = optimizer.update(jax.grad(loss)(params, *batch), state)
        return optax.apply_updates(params, updates), state

    state = optimizer.init(params)
    for rows in np.random.default_rng(0).integers(len(labels), size=(steps, BATCH)):
        params, state = step(params, state, take((inputs, labels), rows))
    return params


def scores(found, labels):
    return f"{100 * (found == labels).mean():.1f}", f"{100 * (found & labels).sum() / (found | labels).sum():.1f}"


def draw(path, rows, count=8):
    figure = Figure(figsize=(1.3 * count, 1.3 * len(rows)), layout="constrained")
    for axes, (name, images) in zip(figure.subplots(len(rows), count), rows.items(), strict=True):
        axes[0].set_ylabel(name)
        for each, image in zip(axes, images[:count], strict=True):
            each.imshow(image, cmap="gray")
            each.set(xticks=[], yticks=[])
    figure.savefig(path, dpi=100)


def main(path="horses.png"):
    training = load("train")
    first = take(training, slice(FOR_NETWORK))
    second = take(training, slice(FOR_NETWORK, None))
    network = train(logits, init_network(jax.random.key(0)), [first.images], first.labels, 0.005, 600)
    inputs = [np.asarray(logits(network, second.images)), second.edges]
    learnt = train(refined, Crf(*jnp.ones(3)), inputs, second.labels, 0.1, 200)

    test = load("test")
    unaries = logits(network, test.images)
    models = {"network alone": (1, 0, 0), "fixed rewards": (1, 3, 10), "learnt rewards": learnt}
    found = {name: refined(Crf(*np.float32(crf)), unaries, test.edges).argmax(-1) for name, crf in models.items()}
    print_table(
        ["Model", "Scale of the logits", "Smoothness", "Edges", "Test accuracy", "Horses' intersection over union"],
        ([name, *(f"{x:.2f}" for x in crf), *scores(found[name], test.labels)] for name, crf in models.items()),
    )
    draw(path, {"image": test.images / 255, **found, "truth": test.labels})


if __name__ == "__main__":
    main(*sys.argv[1:])
