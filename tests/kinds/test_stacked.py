import itertools
import json
import pickle

import numpy as np
import pytest

import jcrf
from jcrf import Tagger, data
from jcrf.data._lists import from_sentences
from jcrf.kinds._built_in import _graphs, _stacked
from tests.kinds import samples

FEATURES = {"templates": ["word[0]", "word[-1]"]}


@pytest.fixture(scope="module")
def skip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("skip")
    (folder / "train.txt").write_text(samples.documents(0, 20))
    (folder / "test.txt").write_text(samples.documents(20, 6))
    config = samples.config("skip_chain", folder, "txt", features=FEATURES, train={"l2": 0.1})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_stacked, "FOLDS", 2)  # each size of fold is a compilation
        return folder, config, jcrf.run(config, folder / "run")


@pytest.fixture(scope="module")
def factorial(tmp_path_factory):
    """A word shows its part of speech; whether it is a noun phrase shows only through that."""
    folder = tmp_path_factory.mktemp("factorial")
    for name, first in (("train", 0), ("test", 20)):
        lines = [f"a{i}s N B-NP\nb{i}d V O\n\nb{i}d V O\nb{i}d V O\n\n" for i in range(first, first + 20)]
        (folder / f"{name}.txt").write_text("".join(lines))
    sections = {"data": {"columns": ["word", "pos", "label"]}, "model": {"second_label": "pos"}}
    config = samples.config("factorial", folder, "txt", features={"templates": ["suffix1(word[0])"]}, **sections)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_stacked, "HELD_OUT_TOKENS", 40)
        patch.setattr(_stacked, "FOLDS", 2)
        return folder, jcrf.run(config, folder / "run")


def test_skip_edges_join_the_next_repeat_of_a_capitalised_word_in_one_document(tmp_path):
    (tmp_path / "a.txt").write_text("Al O\nof O\nÉva O\n\nof O\nAl O\nÉva O\nAl O\n\n-DOCSTART- O\n\nAl O\n", "utf-8")
    assert _stacked.skip_edges(data.read(tmp_path / "a.txt")).tolist() == [[0, 4], [4, 6], [2, 5]]


def test_skip_edges_carry_a_type_that_the_plain_chain_misses(skip):
    _, config, (_, metrics) = skip
    chain = jcrf.run(config | {"model": {}}).metrics["test"]
    assert metrics["baseline"]["test"].items() <= chain.items()
    assert (chain["f1"], metrics["test"]["f1"]) == (0.75, 1)


def enumerated(model, sentences, pairs):
    """Each variable's marginals, from the formula."""
    corpus, total = from_sentences(sentences), []
    scores = [_stacked._scores(chain, corpus) for chain in _stacked._chains(model)]
    labellings = np.array(list(itertools.product(*(range(each.shape[1]) for each in scores for _ in each))))
    for labels in labellings:
        score = sum(model.params["pair"][labels[u], labels[v]] for u, v in pairs)
        for chain, own, layer in zip(_stacked._chains(model), scores, labels.reshape(len(scores), -1), strict=True):
            steps = [pair for sentence in corpus.split(layer) for pair in itertools.pairwise(sentence)]
            score += own[np.arange(len(own)), layer].sum() + sum(chain.params["transitions"][pair] for pair in steps)
        total.append(np.exp(np.float64(score)))
    return [np.bincount(column, total) / sum(total) for column in labellings.T]


def test_on_a_tree_the_marginals_are_exact(skip, factorial):
    tagger, sentences = skip[2].model, [["in", "Zed"], ["then", "Zed"]]
    found = [list(token.values()) for sentence in tagger.marginals(sentences) for token in sentence]
    np.testing.assert_allclose(found, enumerated(tagger.model, sentences, [(1, 3)]), atol=1e-5)
    tagger = factorial[1].model
    [[pair]] = tagger.marginals([["cats"]])
    expected = enumerated(tagger.model, [["cats"]], [(0, 1)])
    np.testing.assert_allclose([list(layer.values()) for layer in pair], expected, atol=1e-5)


def test_a_saved_or_pickled_model_tags_alike_in_batches_of_any_size(skip, monkeypatch):
    folder, _, (tagger, _) = skip
    test = data.read(folder / "test.txt")
    monkeypatch.setattr(_graphs, "VARIABLES_AT_ONCE", 2)
    for copy in (Tagger.load(folder / "run"), pickle.loads(pickle.dumps(tagger))):
        assert copy.tag(test) == test.labels
    assert tagger.tag([]) == [] and tagger.tag([[], ["then"], []]) == [[], ["O"], []]


def test_a_tagger_opens_any_kind_and_names_what_it_lacks(skip):
    test = data.read(skip[0] / "test.txt")
    assert Tagger.load(skip[0] / "run").tag(test) == test.labels
    with pytest.raises(jcrf.InputError, match="top_k does not apply to a model with the structure skip_chain"):
        skip[2].model.top_k(test)


def test_the_command_tags_a_document_whole(skip, cli):
    run, text = skip[0] / "run", "in\nZed\n\nthen\nZed\n\n-DOCSTART-\n\nmr\nZed\n\nthen\nZed\n"
    assert [line.split()[-1] for line in cli("tag", run, stdin=text)[1].split("\n") if "Zed" in line] == [
        *["B-LOC"] * 2,
        *["B-PER"] * 2,
    ]
    last = cli("tag", run, "--text", "--jsonl", stdin="in Zed\nthen Zed\n")[1].splitlines()[-1]
    assert [(each["text"], each["type"]) for each in json.loads(last)["entities"]] == [("Zed", "LOC")]
    assert cli("tag", run)[0] == 0
    assert cli("tag", run, "--top-k", 2) == (
        2,
        "",
        "error: --top-k does not apply to a model with the structure skip_chain\n",
    )
    assert "B-LOC -- B-LOC" in cli("inspect", run, "--top", 3)[1].split("Lowest pairs")[0]


def test_a_factorial_model_predicts_both_columns_from_the_words_alone(factorial, cli):
    folder, (tagger, metrics) = factorial
    second = metrics["second_label"]
    assert (second["name"], second["test"]["accuracy"], second["baseline"]["test"]["accuracy"]) == ("pos", 1, 1)
    assert tagger.tag([["cats", "purred"]]) == [[("B-NP", "N"), ("O", "V")]]
    (noun_phrase, outside), (noun, verb) = (0, 1), (0, 1)
    table = tagger.params["pair"]
    assert min(table[noun_phrase, noun], table[outside, verb]) > max(table[noun_phrase, verb], table[outside, noun])
    for given in ("cats", "cats V", "cats V O"):
        assert cli("tag", folder / "run", stdin=f"{given}\n")[1].split() == [*given.split(), "N", "B-NP"]
    assert json.loads(cli("tag", folder / "run", "--jsonl", stdin="cats\n")[1])["second_label"] == {"labels": ["N"]}
    assert (folder / "run/predictions.txt").read_text().startswith("a20s\tN\tN\tB-NP\tB-NP\n")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.structure": None}, "model.structure: graph_crf needs one of"),
        ({"model.structure": "factorial"}, "needs model.second_label"),
        ({"model.structure": "factorial", "model.second_label": "pos"}, "model.second_label is 'pos'.*they are: word"),
        ({"model.second_label": "pos"}, "second_label: has no effect .* it is for the structure factorial"),
        ({"model.loss": "marginal"}, "model.loss: has no effect on the structure"),
        ({"train.devices": 1}, "train.devices: has no effect on the structure skip_chain"),
        ({"train.patience": 2}, "train.patience needs a dev set"),
        ({"model.constrain_training": True}, "model.constrain_training: has no effect"),
        ({"model.structure": "grid"}, "features.templates: has no effect on the structure grid"),
        ({"model.structure": "relational", "model.boundaries": False}, "model.boundaries: has no effect"),
        ({"model.structure": "relational"}, "nodes come in a table"),
        ({"features.templates": ["word[0]", "transition: word[0]"]}, "takes no transition templates"),
        ({"features.preset": "photo"}, "unknown preset 'photo'"),
    ],
)
def test_a_key_that_a_structure_cannot_honour_is_refused_by_name(skip, overrides, message):
    with pytest.raises(jcrf.InputError, match=message):
        jcrf.run(skip[1], overrides=overrides)


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("a X\nb Y\n\na X\n", None, "no capitalised word is repeated"),
        ("A X\nA Y\n", None, "needs two sentences"),
        ("A X\nA Y\n\nA X|Y\n", None, r"a.txt:4: .* not A\|B"),
        ("A X 2\n\nA Y 1\n", ["word", "label", "weight"], "has a weight"),
    ],
)
def test_data_that_a_skip_chain_cannot_use_is_refused(tmp_path, text, columns, message):
    (tmp_path / "a.txt").write_text(text)
    model = samples.MODEL | {"structure": "skip_chain"}
    with pytest.raises(jcrf.InputError, match=message):
        jcrf.run({"data": {"train": tmp_path / "a.txt", "columns": columns}, "model": model})
