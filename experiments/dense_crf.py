"""A fully connected CRF refines the segmentation of the Weizmann horses: `python -m experiments.dense_crf [PICTURE]`.

A small network labels each pixel alone, from its colour, its position and the colours of the picture's middle and
border. The CRF then refines its answer: with fixed rewards, with rewards that are learnt, and with the network trained
through it too. The picture, `horses.png` by default, shows the first test images before and after.
"""

import sys
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure

from experiments.tables import print_table
from jcrf import data, dense

SIDE = 32
HIDDEN = 32
BATCH = 8
STEPS = 600


class Pictures(NamedTuple):
    images: np.ndarray
    features: np.ndarray
    edges: dense.Kernel
    """One for each picture, stacked."""
    labels: np.ndarray


def load(part):
    corpus = data.read(f"dataset:horses/{part}")
    images = np.reshape(corpus.vectors, (-1, SIDE, SIDE, 3))
    labels = np.unique(corpus.token_labels, return_inverse=True)[1].reshape(-1, SIDE, SIDE)
    colors = images / 64 - 2
    middle = colors[:, 12:20, 8:24].mean((1, 2), keepdims=True)
    border = colors[:, :, [0, -1]].mean((1, 2), keepdims=True)
    positions = np.broadcast_to(dense.position_features((SIDE, SIDE), 8) - 2, (*labels.shape, 2))
    features = np.concatenate([colors, positions, np.abs(colors - middle), np.abs(colors - border)], -1)
    kernels = [dense.kernel(dense.bilateral_features(image, 8, 13)) for image in images]
    return Pictures(images, features, jax.tree.map(lambda *parts: np.stack(parts), *kernels), labels)


def init_network(key, num_features):
    return {
        "hidden": jax.random.normal(key, (num_features, HIDDEN)) / np.sqrt(num_features),
        "bias": jnp.zeros(HIDDEN),
        "output": jnp.zeros((HIDDEN, 2)),
    }


@jax.jit
@partial(jax.vmap, in_axes=(None, 0))
def log_marginals(model, picture):
    network = model["network"]
    unaries = jax.nn.gelu(picture.features @ network["hidden"] + network["bias"]) @ network["output"]
    if "rewards" not in model:
        return jax.nn.log_softmax(unaries)
    smooth = dense.kernel(dense.position_features((SIDE, SIDE), 1))
    return dense.log_mean_field(unaries, [(smooth, model["rewards"][0]), (picture.edges, model["rewards"][1])])


def cross_entropy(model, pictures):
    return -jnp.take_along_axis(log_marginals(model, pictures), pictures.labels[..., None], -1).mean()


def train(model, names, pictures):
    """Adam on the named parts of the model."""
    optimizer = optax.adam(optax.cosine_decay_schedule(0.03, STEPS))

    @jax.jit
    def step(learnt, state, batch):
        gradient = jax.grad(lambda learnt: cross_entropy(model | learnt, batch))(learnt)
        updates, state = optimizer.update(gradient, state)
        return optax.apply_updates(learnt, updates), state

    learnt = {name: model[name] for name in names}
    state = optimizer.init(learnt)
    for chosen in np.random.default_rng(0).integers(len(pictures.labels), size=(STEPS, BATCH)):
        learnt, state = step(learnt, state, jax.tree.map(lambda array, chosen=chosen: array[chosen], pictures))
    return model | learnt


def scores(model, pictures):
    found = np.asarray(log_marginals(model, pictures).argmax(-1))
    overlap = (found & pictures.labels).sum() / (found | pictures.labels).sum()
    rewards = ", ".join(f"{reward:.2f}" for reward in model.get("rewards", []))
    return rewards, f"{100 * (found == pictures.labels).mean():.1f}", f"{100 * overlap:.1f}"


def draw(path, before, after, pictures, count=8):
    rows = {
        "image": pictures.images / 255,
        "network alone": log_marginals(before, pictures).argmax(-1),
        "with the CRF": log_marginals(after, pictures).argmax(-1),
        "truth": pictures.labels,
    }
    figure = Figure(figsize=(1.3 * count, 1.3 * len(rows)), layout="constrained")
    for axes, (name, images) in zip(figure.subplots(len(rows), count), rows.items(), strict=True):
        axes[0].set_ylabel(name)
        for each, image in zip(axes, images[:count], strict=True):
            each.imshow(image, cmap="gray")
            each.set(xticks=[], yticks=[])
    figure.savefig(path, dpi=100)


def main(path="horses.png"):
    training = load("train")
    test = load("test")
    alone = train({"network": init_network(jax.random.key(0), training.features.shape[-1])}, ["network"], training)
    fixed = alone | {"rewards": jnp.array([3.0, 10.0])}
    learnt = train(alone | {"rewards": jnp.ones(2)}, ["rewards"], training)
    joint = train(learnt, ["network", "rewards"], training)
    models = {
        "the network alone": alone,
        "the network alone, trained twice as long": train(alone, ["network"], training),
        "the CRF, with the rewards that suit large photographs": fixed,
        "the CRF, with learnt rewards": learnt,
        "the network trained through the CRF": joint,
    }
    header = ["Model", "Rewards: smoothness, edges", "Test accuracy", "Horses' intersection over union"]
    print_table(header, ([name, *scores(model, test)] for name, model in models.items()))
    draw(path, alone, joint, test)


if __name__ == "__main__":
    main(*sys.argv[1:])
