"""A general CRF that jcrf lacks: it segments noisy pictures, with two clique templates of its own.

`python -m experiments.custom_structure` draws some pictures, trains in a sweep, and tags with the best model.
docs/kinds.md walks through it.
"""

import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import jcrf
from jcrf import graph, kinds
from jcrf.data import Grids
from jcrf.models import graph_crf
from jcrf.models.graph_crf import Cliques, FeatureFunction, Inputs, Linear
from jcrf.training.graphs import LabelledGraph, graph_batches

PROPAGATION = {"max_iterations": 5, "damping": 0.0}
"""The model is trained through these iterations, and so must predict with the same."""


@dataclass
class Keys:
    """What a config may say under `model`."""

    blocks: bool = True


def edge_features(contrast: jax.Array, labels: jax.Array) -> jax.Array:
    """Two neighbours agree; and they do so across a contrast."""
    return (labels[0] == labels[1]) * jnp.stack([1.0, contrast])


def block_features(nothing: None, labels: jax.Array) -> jax.Array:
    """All four cells of a 2 x 2 block agree; and they make a chequerboard."""
    diagonals_agree = (labels[0] == labels[3]) & (labels[1] == labels[2])
    return diagonals_agree * jnp.stack([labels[0] == labels[1], labels[0] != labels[1]])


def picture_graph(picture: np.ndarray, num_states: int, blocks: bool) -> Inputs:
    """The variables and cliques of one picture [height, width, channels]."""
    height, width, channels = picture.shape
    cells = np.arange(height * width)
    values = picture.reshape(-1, channels)
    with_bias = np.pad(values, [(0, 0), (0, 1)], constant_values=1)
    edges = np.concatenate(graph.grid_edges(height, width))
    contrast = np.linalg.norm(values[edges[:, 0]] - values[edges[:, 1]], axis=1)
    cliques = {
        "cell": Cliques(Linear((num_states,), channels + 1), cells[:, None], with_bias),
        "edge": Cliques(FeatureFunction((num_states,) * 2, edge_features, 2), edges, contrast),
    }
    if blocks:
        corners = cells.reshape(height, width)[:-1, :-1].reshape(-1, 1)
        squares = corners + np.array([0, 1, width, width + 1])
        cliques["block"] = Cliques(FeatureFunction((num_states,) * 4, block_features, 2), squares)
    return Inputs(np.full(len(cells), num_states), cliques)


def whole_graph(grids: Grids, num_states: int, blocks: bool) -> Inputs:
    """One graph for all the pictures. Its variables are their cells, in order."""
    pictures = grids.fold(grids.vectors)
    return graph_crf.concatenate([picture_graph(each, num_states, blocks) for each in pictures])


def loss(params: graph_crf.Params, batch: LabelledGraph) -> jax.Array:
    """The negative log of each label's belief, summed over the batch's pictures."""
    labels = jnp.where(batch.counted, batch.labels, -1)
    return graph_crf.marginal_loss(params, batch.inputs, labels, **PROPAGATION)


def fit(job: kinds.Job) -> kinds.Fitted:
    grids = job.corpus
    inputs = whole_graph(grids, len(job.states), job.keys["blocks"])
    picture_of_cell = np.repeat(np.arange(len(grids)), grids.lengths)
    batches = graph_batches(LabelledGraph(inputs, job.token_states), picture_of_cell)
    return job.minimize(loss, graph_crf.init(inputs), batches)


@jax.jit
def beliefs(params: graph_crf.Params, inputs: Inputs) -> jax.Array:
    return graph.belief_propagation(graph_crf.potentials(params, inputs), tolerance=0.0, **PROPAGATION).marginals


def answer(model: kinds.Model, grids: Grids) -> kinds.Answers:
    if not len(grids):
        return kinds.Answers(model, grids, np.zeros((0, len(model.states))))
    inputs = whole_graph(grids, len(model.states), model.keys["blocks"])
    return kinds.Answers(model, grids, beliefs(graph_crf.Params(**model.params), inputs))


KIND = kinds.Kind(fit, answer, Keys, form=kinds.GRIDS)


def draw(count: int, size: int, seed: int) -> dict[str, np.ndarray]:
    """Blobs under heavy noise, as the arrays of a file of grids."""
    random = np.random.default_rng(seed)
    smooth = sliding_window_view(random.normal(size=(count, size + 6, size + 6)), (7, 7), axis=(1, 2)).sum((-2, -1))
    images = (smooth > 0) + random.normal(0, 0.7, smooth.shape)
    return {"images": images.astype(np.float32), "labels": np.where(smooth > 0, "blob", "ground")}


def main(folder: Path) -> None:
    kinds.register("blobs", KIND)
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "pictures.npz", **draw(count=24, size=12, seed=0))
    config = shutil.copy(Path(__file__).with_suffix(".yaml"), folder)
    jcrf.run(config, folder / "run", resume=True)
    print((folder / "run/summary.md").read_text(encoding="utf-8"))

    new = draw(count=1, size=12, seed=1)
    [labels] = jcrf.Tagger.load(folder / "run").tag(new["images"])
    print("noisy          tagged         true")
    for rows in zip(new["images"][0] > 0.5, labels == "blob", new["labels"][0] == "blob", strict=True):
        print("   ".join("".join(np.where(row, "#", ".")) for row in rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary))
