import json
import os
import re
import signal

import numpy as np
import pytest

import jcrf
from jcrf import Tagger
from jcrf.data import _nodes
from jcrf.data._layout import Layout
from tests.kinds import samples


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    samples.nodes(folder / "train.csv", "n", 40)
    samples.nodes(folder / "test.csv", "t", 8)
    with (folder / "train.csv").open("a") as file:
        file.write("cites,the,later,b\ntwin,the,,a\nopen,wordb,n1 n3,?\n")
    config = samples.config("relational", folder, "csv", train={"l2": 0.1}, report=True)
    return folder, config, jcrf.run(config, folder / "run")


def test_training_labels_are_evidence_for_new_nodes(network):
    folder, _, (_, metrics) = network
    assert (metrics["baseline"]["test"]["accuracy"], metrics["test"]["accuracy"]) == (0.75, 1)
    assert (folder / "run/predictions.txt").read_text().startswith("t0\ta\ta\n")
    assert re.search(r"Test baseline.{0,40}75\.00", (folder / "run/report.html").read_text(), re.DOTALL)
    tagger = Tagger.load(folder / "run")
    table, bias = tagger.params["weights"]["link"], tagger.params["weights"]["bias"]
    odds = np.exp(bias + (table + table.T)[[0, 0, 1]].sum(0) / 2)
    [found] = tagger.marginals([{"id": "x", "text": "unseen", "links": ["n0", "n2", "n2", "n1", "x"]}])
    np.testing.assert_allclose(list(found.values()), odds / odds.sum(), atol=1e-3)


def test_links_count_whichever_end_names_them(network, caplog):
    links = {"later": [], "via_unlabelled": ["open"], "via_new": ["new"], "new": ["n0", "n2"], "n1": ["nowhere"]}
    nodes = [{"id": name, "links": each, "text": "worda" if name == "n1" else "the"} for name, each in links.items()]
    assert network[2].model.tag(nodes) == ["b", "b", "a", "a", "b"]
    assert "1 nodes have the id of a training node" in caplog.text and "such as 'nowhere'" in caplog.text
    assert network[2].model.tag([]) == []


def test_the_command_tags_a_table_of_nodes(network, cli, tmp_path):
    run = network[0] / "run"
    samples.nodes(tmp_path / "new.csv", "t", 4, labelled=False)
    lines = cli("tag", run, "new.csv", "--marginals")[1].splitlines()
    assert lines[0] == "id,text,links,probability,prediction" and [line[-1] for line in lines[1:]] == list("abab")
    assert json.loads(cli("tag", run, "--jsonl", stdin="id,links,text\nx,n1,the\n")[1]) == {"id": "x", "label": "b"}
    assert cli("tag", run, stdin="id,links,text\n") == (0, "id,links,text,prediction\n", "")
    assert "worda" in cli("inspect", run, "--label", "a")[1]


def test_an_interrupted_run_resumes_from_its_own_config_bit_for_bit(network, cli, tmp_path):
    folder, config, _ = network
    cut = jcrf.run(config, "cut", on_step=lambda record: record["step"] == 3 and os.kill(os.getpid(), signal.SIGINT))
    assert (cut.metrics["stop_reason"], cut.metrics["steps"]) == ("interrupted", 3)
    for _ in range(2):  # the second time it has finished
        status, out, _ = cli("run", folder / "run/config.yaml", "--out", "cut", "--resume")
        assert status == 0 and "test: accuracy 100.00" in out and "test baseline: accuracy 75.00" in out
        assert (tmp_path / "cut/model.jcrf").read_bytes() == (folder / "run/model.jcrf").read_bytes()


def test_a_sweep_over_nodes_with_numbers_saves_its_best_model(tmp_path):
    rows = [f"{i};{(i + 2) % 20} {(i + 4) % 20};{i % 2},5;{'ab'[i % 2]}" for i in range(20)]
    (tmp_path / "train.csv").write_text("\n".join(["ID;Links;size;class", *rows]))
    sections = {"data": {"test": None, "split": {"dev": 0.2}}, "sweep": {"train.l2": [0.1]}}
    jcrf.run(samples.config("relational", tmp_path, "csv", **sections), tmp_path / "run")
    nodes = [{"id": "x", "vector": [0.5]}, {"id": "y", "vector": [1.5]}]
    assert Tagger.load(tmp_path / "run").tag(nodes) == ["a", "b"]


def test_a_test_node_with_a_training_label_is_refused(network):
    with pytest.raises(jcrf.InputError, match=r"train\.csv:2: the id 'n0' has a label in training"):
        jcrf.run(network[1], overrides={"data.test": network[0] / "train.csv"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,text,label\n1,a,x", "needs one column named 'links'"),
        ("id,links,text,label\n1,,a,x\n1,,b,y", "a.csv:3: the id '1' is also that of .*a.csv:2"),
        ("id,links,text,label\na b,,a,x", "a.csv:2: the id 'a b' is empty, or has a space"),
        ("id,links,text,label\n", "holds no data"),
    ],
)
def test_a_damaged_table_is_refused(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(jcrf.InputError, match=message):
        _nodes.read(tmp_path / "a.csv", Layout(), labelled=True)
