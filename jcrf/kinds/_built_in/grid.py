"""The grid CRF: a label for each cell, with templates for a cell and for its edges to the right and below.

Its `colours` [colours, channels] are the palette, or else each channel's least and greatest value in training.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from jcrf import graph
from jcrf.data import Grids
from jcrf.fitted import Answers, Listing, Model
from jcrf.kinds import GRIDS, Fitted, InputError, Job, Kind, Sets
from jcrf.kinds._built_in import _graphs, _grid_features
from jcrf.kinds._built_in._graphs import Floats, Tables, notices
from jcrf.models import graph_crf
from jcrf.models.graph_crf import Cliques, Inputs, Linear
from jcrf.training.graphs import LabelledGraph

if TYPE_CHECKING:
    from jcrf.kinds import Config

FEW_COLOURS = 16
"""Up to so many, `palette` is the default."""
MAX_COLOURS = 64
ITERATIONS = 10
"""Of belief propagation, under the marginal loss."""
_SMALL_ERROR = 0.02
"""The most that the pseudolikelihood may get wrong in training, and still be the default loss."""

_EDGES = ("horizontal", "vertical")
_LOSSES: dict[str, Callable[..., Any]] = {
    "marginal": partial(_graphs.marginal_loss, iterations=ITERATIONS),
    "pseudolikelihood": _graphs.pseudolikelihood_loss,
}


@dataclass
class Keys:
    loss: Literal["pseudolikelihood", "marginal"] | None = None
    """How [a grid](structures.md#grid) is trained. Default: by the preset and the data."""


def fit(job: Job) -> Fitted:
    grids = job.corpus
    preset = job.config.features.preset
    cells = grids.vectors
    colours = np.stack([cells.min(0), cells.max(0)]) if preset == "photo" else _palette(cells, MAX_COLOURS)
    if colours is None:
        raise InputError(f"{grids.source}: has over {MAX_COLOURS} colours, too many for features.preset palette")
    fixed = {"preset": preset, "colours": colours}
    inputs = _inputs(fixed, _images(fixed, grids), len(job.states), grids.source, edges=True)
    held_out: Any
    for held_out in job.sets.held_out.values():
        _images(fixed, held_out)  # refuse them before training
    data = LabelledGraph(inputs, job.token_states)
    cells_only = data._replace(inputs=inputs._replace(cliques={"cell": inputs.cliques["cell"]}))
    grid_of_cell = np.repeat(np.arange(len(grids)), grids.lengths)

    def to_model(loss: str, tables: Tables) -> Model:
        return job.model({"weights": tables, "loss": loss, **fixed})

    def train(stage: Job, loss: str, data: LabelledGraph) -> Fitted:
        scale = _graphs.ones(data.inputs)
        return _graphs.train(stage, _LOSSES[loss], data, grid_of_cell, scale, partial(to_model, loss))

    loss = job.keys["loss"]
    baseline = train(job.stage(), loss or "pseudolikelihood", cells_only).result.params
    if loss is None:
        trial = train(job.stage(), "pseudolikelihood", data).result.params
        loss = _chosen_loss(_error(trial, data, grids.source), _error(baseline, cells_only, grids.source))
    return replace(train(job, loss, data), baseline=to_model(loss, baseline))


def _error(tables: Tables, data: LabelledGraph, source: str) -> float:
    """The share of the labelled cells that belief propagation gets wrong."""
    marginals, _ = _graphs.beliefs(tables, data.inputs, None, source)
    return float((marginals.argmax(1) != data.labels)[data.labels >= 0].mean())


def _chosen_loss(error: float, baseline_error: float) -> str:
    """The marginal loss, unless the pseudolikelihood, which is many times faster, leaves it little to gain.

    Args:
        error: On the training grids, of the model that the pseudolikelihood gives. It is high where that loss overrates
            the edges, as it does wherever a cell's label nearly follows from its neighbours' but theirs are uncertain.
        baseline_error: That of the model without edges.
    """
    loss = "pseudolikelihood" if error <= min(_SMALL_ERROR, baseline_error / 4) else "marginal"
    notices.info("the pseudolikelihood gets %.1f%% of the training cells wrong, so model.loss is %s", 100 * error, loss)
    return loss


def answer(model: Model, grids: Grids) -> Answers:
    params = model.params
    k = len(model.states)
    images = _images(params, grids)
    parts = [np.zeros((0, k), np.float32)]
    iterations = ITERATIONS if params["loss"] == "marginal" else None
    for run in _graphs.batches(grids, np.arange(len(grids))):
        inputs = _inputs(params, [images[i] for i in run], k, grids.source, _EDGES[0] in params["weights"])
        parts.append(_graphs.propagate(params["weights"], inputs, iterations, grids.source))
    return Answers(model, grids, np.concatenate(parts))


def _images(params: dict[str, Any], grids: Grids) -> list[Floats]:
    """As the preset takes them."""
    colours = params["colours"]
    cells = grids.vectors
    if cells is None:
        return []
    if cells.shape[1] != colours.shape[1]:
        raise InputError(f"{grids.source}: has {cells.shape[1]} channels a cell, and the model reads {len(colours.T)}")
    if params["preset"] == "photo":
        low, high = colours
        scaled = (cells - low) / np.where(high > low, high - low, 1)
        far_outside = abs(scaled - 0.5) > 2
        given, trained = (f"{each.min():g} to {each.max():g}" for each in (cells, colours))
        mismatch = f"{grids.source}: its values run from {given}, but in training from {trained}"
        if far_outside.mean() > 0.1:
            raise InputError(f"{mismatch}; give them in the same unit")
        if far_outside.any() or 0 < np.ptp(scaled) < 0.01:  # a few outliers, or a nearly blank picture, may be right
            notices.warning("%s", mismatch)
        return grids.fold(scaled)
    coarser = min(cells.dtype, colours.dtype, key=lambda dtype: dtype.itemsize)
    cells = cells.astype(coarser)
    matches = np.stack([(cells == colour).all(1) for colour in colours.astype(coarser)], 1)
    if not matches.any(1).all():
        cell = int(matches.any(1).argmin())
        raise InputError(f"{grids.where(cell)}: the colour {cells[cell].tolist()} is not in the training palette")
    return grids.fold(matches.astype(np.float32))


def _inputs(params: dict[str, Any], images: list[Floats], k: int, source: str, edges: bool) -> Inputs:
    _graphs.check_size(2 * sum(image[..., 0].size for image in images), k * k, source)
    examples = []
    for image in images:
        cells, of_pairs = (_grid_features.photo if params["preset"] == "photo" else _grid_features.palette)(image)
        cliques = {"cell": Cliques(Linear((k,), cells.shape[1]), np.arange(len(cells))[:, None], cells)}
        for name, pairs in zip(_EDGES, graph.grid_edges(*image.shape[:2]) if edges else (), strict=False):
            features = of_pairs(pairs)
            cliques[name] = Cliques(Linear((k, k), features.shape[1]), pairs, features)
        examples.append(Inputs(np.full(len(cells), k), cliques))
    return graph_crf.concatenate(examples)


def _palette(cells: Any, most: int) -> Floats | None:
    """The distinct colours, if there are so few."""
    found: list[Floats] = []
    while len(cells) and len(found) < most:
        found.append(cells[0])
        cells = cells[(cells != cells[0]).any(1)]
    return None if len(cells) else np.array(found)


def defaults(config: Config, sets: Sets) -> dict[str, Any]:
    preset = config.features.preset or ("photo" if _palette(sets.train.vectors, FEW_COLOURS) is None else "palette")
    if preset not in ("palette", "photo"):
        raise InputError(f"features.preset: the structure grid takes palette or photo, not {preset}")
    return {
        "features.preset": preset,
        "features.pairs": "all",
        "model.loss": config.model.own_keys()["loss"] or ("marginal" if preset == "photo" else None),  # `fit` chooses
        "train.l1": config.train.l1 or 0,
        "train.l2": 1 if config.train.l2 is None else config.train.l2,
    }


def inspect(model: Model, count: int, chosen: Sequence[str]) -> list[Listing]:
    sizes = [f"{name}: {len(each)} features, {each.size:,} weights" for name, each in model.params["weights"].items()]
    return [Listing(["graph_crf, grid", f"labels:  {' '.join(model.states.labels)}", *sizes], {})]


KIND = Kind(
    fit, answer, Keys, form=GRIDS, reads=("features.preset", "features.pairs"), defaults=defaults, inspect=inspect
)
