"""The example of a general CRF with its own clique templates."""

import itertools

import numpy as np

from experiments import custom_structure
from jcrf import Tagger, graph
from jcrf.kinds import _kind
from jcrf.models import graph_crf


def test_its_templates_give_the_score_of_their_formula():
    picture = np.array([[[0.0], [1.0]], [[3.0], [7.0]]])
    weights = {
        "cell": np.array([[0.0, 0.5], [0.0, -1.0]]),
        "edge": np.array([2.0, -0.25]),
        "block": np.array([5.0, -7.0]),
    }
    model = graph_crf.potentials(graph_crf.Params(weights), custom_structure.picture_graph(picture, 2, blocks=True))
    x = picture.ravel()
    for y in itertools.product((0, 1), repeat=4):
        expected = np.dot(y, 0.5 * x - 1)
        expected += sum(2 - 0.25 * abs(x[u] - x[v]) for u, v in [(0, 1), (2, 3), (0, 2), (1, 3)] if y[u] == y[v])
        expected += 5 * (len(set(y)) == 1) - 7 * (y in [(0, 1, 1, 0), (1, 0, 0, 1)])
        assert float(graph.score(model, np.array(y))) == expected


def test_it_trains_in_a_sweep_from_its_yaml_and_removes_noise(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(_kind, "registered", {})
    custom_structure.main(tmp_path)
    assert "| model.blocks |" in capsys.readouterr().out
    assert set(Tagger.load(tmp_path / "run/run-2").params["weights"]) == {"cell", "edge", "block"}
    new = custom_structure.draw(count=6, size=12, seed=2)
    by_threshold = ((new["images"] > 0.5) == (new["labels"] == "blob")).mean()
    assert (np.array(Tagger.load(tmp_path / "run").tag(new["images"])) == new["labels"]).mean() > by_threshold + 0.08
