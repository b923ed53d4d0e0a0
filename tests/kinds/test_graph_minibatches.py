import jax
import numpy as np
import pytest

import jcrf
from jcrf.kinds._built_in import _graphs
from jcrf.models import graph_crf
from jcrf.models.graph_crf import Cliques, Inputs, Linear
from jcrf.training.graphs import LabelledGraph, graph_batches
from tests.kinds import samples


@pytest.mark.parametrize(
    ("loss", "reach"),
    [(_graphs.pseudolikelihood_loss, 1), (lambda tables, data: _graphs.marginal_loss(tables, data, 2), 3)],
)
def test_the_losses_of_a_graphs_parts_add_up_to_that_of_the_whole(loss, reach):
    rng, every = np.random.default_rng(0), np.arange(60)
    edges = np.r_[np.c_[every[:-1], every[1:]], [[0, 30], [10, 50]]]
    own = Cliques(Linear((3,), 2), every[:, None], rng.normal(size=(60, 2)))
    inputs = Inputs(np.full(60, 3), {"own": own, "link": Cliques(Linear((3, 3)), edges)})
    tables = jax.tree.map(lambda zeros: rng.normal(size=zeros.shape), graph_crf.init(inputs).weights)
    data, loss = LabelledGraph(inputs, rng.integers(-1, 3, 60)), jax.jit(loss)
    parts = list(map(graph_batches(data, every, reach).take, every.reshape(6, 10)))
    assert max((part.inputs.num_states > 1).sum() for part in parts) < 30
    assert sum(float(loss(tables, part)) for part in parts) == pytest.approx(float(loss(tables, data)), rel=1e-5)


def test_minibatches_on_a_network_head_for_the_objective_of_lbfgs_and_can_stop_early(tmp_path):
    samples.nodes(tmp_path / "train.csv", "n", 40)
    samples.nodes(tmp_path / "test.csv", "t", 8)
    config = samples.config("relational", tmp_path, "csv", train={"l2": 0.1})
    adagrad = {"train.optimizer": "adagrad", "train.batch_size": 16, "train.epochs": 100}
    whole, batches = jcrf.run(config).metrics, jcrf.run(config, overrides=adagrad).metrics
    assert (batches["stop_reason"], batches["steps"], batches["test"]["accuracy"]) == ("epochs", 300, 1)
    assert batches["objective"] == pytest.approx(whole["objective"], rel=0.02)
    early = jcrf.run(config, overrides=adagrad | {"train.patience": 2, "data.dev": tmp_path / "test.csv"}).metrics
    assert (early["stop_reason"], early["dev"]["accuracy"]) == ("early_stopping", 1)
