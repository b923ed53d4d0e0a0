"""Small losses in float32, on a graph so large that log Z and the scores have few digits to spare."""

import numpy as np
from numpy.testing import assert_allclose

from jcrf import chain, graph
from jcrf.models import graph_crf
from jcrf.models.graph_crf import Cliques, Inputs, Linear

SIZE = 5000
TRANSITIONS = np.float32([[-3.1, 4.3], [3.7, -2.2]])


def test_one_known_label_and_one_wrong_label_have_precise_losses():
    emissions = np.float32(np.random.default_rng(0).normal(size=(SIZE, 2)) + np.array([20, 0]))
    emissions[2000] = 0.25, 0
    cells = Cliques(Linear((2,), 2), np.arange(SIZE)[:, None], emissions)
    inputs = graph_crf.planned(
        Inputs(np.full(SIZE, 2), {"cell": cells, "next": Cliques(Linear((2, 2)), graph.chain_edges(SIZE))})
    )
    params = graph_crf.Params({"cell": np.eye(2, dtype=np.float32), "next": TRANSITIONS})
    is_middle = np.arange(SIZE) == 2000
    near = chain.Chain(emissions[1990:2010], TRANSITIONS)

    found = graph_crf.log_prob(params, inputs, np.where(is_middle, 0, -1))
    assert_allclose(found, np.log(chain.marginals(near)[10, 0]), atol=1e-4)
    assert_allclose(
        graph_crf.hinge_loss(params, inputs, np.zeros(SIZE, int), np.zeros((2, 2))), 8 + 6.2 - 0.25, atol=1e-4
    )
