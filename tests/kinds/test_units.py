"""With the default settings, no answer depends on the unit or the origin of a numeric column."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jcrf
from jcrf import Tagger, chain, features, kinds
from jcrf.kinds import _kind
from jcrf.models import chain_crf
from jcrf.sklearn import CRF

SHAPE = 12, 16
RNG = np.random.default_rng(0)
STATES = (RNG.random(SHAPE) < 0.3).cumsum(1) % 2
TAGS = np.where(STATES == 0, "O", np.where(np.diff(STATES, prepend=0), "B-X", "I-X"))
COLUMNS = np.stack(
    [
        RNG.normal(STATES),  # a measurement
        RNG.random(SHAPE) < 0.3 + 0.3 * STATES,  # an indicator
        RNG.poisson(0.2 + 0.5 * STATES),  # a count that is mostly 0
        RNG.poisson(20 + 2 * STATES),  # whole numbers
        RNG.lognormal(STATES, 2),  # a long tail
        np.ones(SHAPE),  # a constant
    ],
    axis=-1,
)
WORDS = RNG.choice(["Ann", "Bo", "the", "ran"], SHAPE)


def in_other_units(seed):
    """Each column times a factor from 1e-9 to 1e9, and then moved by up to 1e5 of its old units."""
    rng = np.random.default_rng(seed)
    scales = 10 ** rng.uniform(-9, 9, COLUMNS.shape[-1])
    shifts = rng.choice([-1, 1], len(scales)) * 10 ** rng.uniform(0, 5, len(scales))
    return (COLUMNS + shifts) * scales


def probabilities(tagger, inputs):
    """Of every label at every token, end to end."""
    return np.array(leaves(tagger.marginals(inputs)))


def leaves(value):
    inner = value.values() if isinstance(value, dict) else value
    return [leaf for each in inner for leaf in leaves(each)] if isinstance(value, dict | list | tuple) else [value]


def write_table(path, header, rows):
    path.write_text("\n".join(",".join(map(str, row)) for row in [header, *rows]))
    return path


def from_table(folder, columns, config):
    rows = [[i, *columns[i, t].tolist(), TAGS[i, t]] for i, t in np.ndindex(SHAPE)]
    path = write_table(folder / "steps.csv", ["sequence", *"abcdef", "label"], rows)
    jcrf.run(config | {"data": {"train": path}}).model.save(folder / "model")
    return probabilities(Tagger.load(folder / "model"), columns)


def from_npz(folder, columns, config):
    path = folder / "steps.npz"
    np.savez(path, vectors=np.concatenate(columns), labels=TAGS.ravel(), lengths=[SHAPE[1]] * SHAPE[0])
    return probabilities(jcrf.run(config | {"data": {"train": path}}).model, columns)


def from_arrays(folder, columns, config):
    return probabilities(Tagger.fit(columns, TAGS.tolist(), config), columns)


def from_words(folder, columns, config):
    """With a second layer of labels, for the factorial CRF. Two sentences make only two folds, which is quick."""
    layers = {"tokens": WORDS, "pos": np.roll(TAGS, 1), "tags": TAGS, "vectors": columns}
    layers = {key: values.reshape(2, -1, *values.shape[2:]).tolist() for key, values in layers.items()}
    lines = [json.dumps({key: values[i] for key, values in layers.items()}) for i in range(2)]
    path = folder / "words.jsonl"
    path.write_text("\n".join(lines))
    data = {"train": path, "columns": ["word", "pos", "label"]}
    tagger = jcrf.run(config | {"data": data, "features": {"templates": ["word[0]"]}}).model
    return probabilities(tagger, jcrf.data.read(path, columns=data["columns"]))


def from_attributes(folder, columns, config):
    """Counts and indicators among ready-made attributes stay as they are, so this takes only the measurements."""
    sentences = [
        [{"attributes": {"a": row[0], "d": row[3], "e": row[4], word: 1}} for row, word in zip(*each, strict=True)]
        for each in zip(columns.tolist(), WORDS.tolist(), strict=True)
    ]
    Tagger.fit(sentences, TAGS.tolist(), config).save(folder / "model")
    return probabilities(Tagger.load(folder / "model"), sentences)


def from_nodes(folder, columns, config):
    vectors = np.concatenate(columns).tolist()
    rows = [[f"n{i}", f"n{max(i - 1, 0)}", *vectors[i], label] for i, label in enumerate(STATES.ravel())]
    path = write_table(folder / "nodes.csv", ["id", "links", *"abcdef", "label"], rows)
    nodes = [{"id": f"new{i}", "links": [f"n{i}"], "vector": vector} for i, vector in enumerate(vectors)]
    return probabilities(jcrf.run(config | {"data": {"train": path}}).model, nodes)


def from_grids(folder, columns, config):
    images = columns[..., :3].reshape(2, 6, 16, 3)
    np.savez(folder / "grids.npz", images=images, labels=STATES.reshape(2, 6, 16))
    return np.ravel(jcrf.run(config | {"data": {"train": folder / "grids.npz"}}).model.marginals(images))


def fit_own_kind(job):
    def loss(params, inputs, labels):
        return -chain.log_prob(chain_crf.potentials(chain_crf.Params(**params), inputs), labels)

    return job.minimize(loss, chain_crf.init(len(job.vocabulary), len(job.states))._asdict(), job.inputs, job.labels)


def answer_own_kind(model, corpus):
    inputs = features.encode(model.vocabulary, corpus)
    return kinds.chain_answers(model, corpus, chain_crf.potentials(chain_crf.Params(**model.params), inputs))


def of_kind(kind, **model):
    return {"model": {"kind": kind, **model}}


CASES = {
    "chain_crf": (from_table, {}),
    "a window": (from_npz, {"features": {"window": 1}}),
    "minibatches": (from_arrays, {"train": {"optimizer": "adam"}}),
    "maxent": (from_arrays, of_kind("maxent")),
    "naive_bayes": (from_table, of_kind("naive_bayes")),
    "hmm": (from_npz, of_kind("hmm")),
    "hmm with no labels": (from_table, of_kind("hmm", states=2)),
    "semi_markov_crf": (from_arrays, of_kind("semi_markov_crf")),
    "skip_chain": (from_words, of_kind("graph_crf", structure="skip_chain")),
    "factorial": (from_words, of_kind("graph_crf", structure="factorial", second_label="pos")),
    "relational": (from_nodes, of_kind("graph_crf", structure="relational")),
    "grid": (from_grids, of_kind("graph_crf", structure="grid", loss="pseudolikelihood")),
    "a user's kind": (from_arrays, of_kind("own")),
    "attributes": (from_attributes, {}),
    "attributes of a generative kind": (from_attributes, of_kind("naive_bayes")),
}


@pytest.mark.parametrize("name", CASES)
def test_scaling_and_shifting_the_columns_changes_no_prediction(name, tmp_path, monkeypatch):
    monkeypatch.setattr(_kind, "registered", {"own": kinds.Kind(fit_own_kind, answer_own_kind)})
    route, config = CASES[name]
    expected = route(tmp_path, COLUMNS, config)
    found = route(tmp_path, in_other_units(seed=list(CASES).index(name)), config)
    assert np.ptp(expected.reshape(2, -1), axis=0).max() > 0.3  # the answers are not the same for all inputs
    assert_allclose(found, expected, atol=5e-3, equal_nan=False)


def test_a_signal_in_microvolts_is_learnt_unless_standardising_is_off():
    rng = np.random.default_rng(1)
    states = (rng.random((24, 100)) < 0.05).cumsum(1) % 2
    volts = rng.normal(50e-6 * states, 15e-6)[..., None]
    labels = states.astype(str).tolist()

    def accuracy(config):
        tagger = Tagger.fit(volts[:12], labels[:12], config)
        return np.mean(np.equal(tagger.tag(volts[12:]), labels[12:]))

    best_possible = accuracy({"model": {"kind": "hmm"}})  # the data comes from such a model
    assert best_possible > 0.98
    assert accuracy({}) == pytest.approx(best_possible, abs=0.005)
    assert accuracy({"features": {"standardize": False}}) < 0.7


def test_indicators_and_sparse_counts_are_read_as_they_are():
    columns = COLUMNS[..., 1:3]
    tagger = Tagger.fit(columns * [5, 1000], TAGS.tolist())
    assert_allclose(features.encode(tagger.vocabulary, columns * [5, 1000]).values[..., :2], columns)


def test_an_ordinary_column_gets_its_mean_and_standard_deviation():
    column = COLUMNS[..., :1]
    tagger = Tagger.fit(column, TAGS.tolist())
    expected = (column - column.mean()) / column.std()
    assert_allclose(features.encode(tagger.vocabulary, column).values[..., :1], expected, atol=1e-6)


def test_a_model_that_goes_on_from_another_keeps_its_scaling(tmp_path):
    old = Tagger.fit(COLUMNS, TAGS.tolist())
    old.save(tmp_path / "old")
    new = Tagger.fit(COLUMNS[:2] * 3 + 1, TAGS[:2].tolist(), {"train": {"init": tmp_path / "old", "max_steps": 0}})
    assert_allclose(probabilities(new, COLUMNS), probabilities(old, COLUMNS), atol=1e-5)


def test_an_export_and_the_estimator_read_attributes_in_their_own_units(tmp_path, cli):
    volts = (1.5 + 1e-6 * COLUMNS[..., 0]).tolist()
    dicts = [[{"volts": value, "bias": 1} for value in each] for each in volts]
    sentences = [[{"attributes": token} for token in each] for each in dicts]
    model = {"kind": "maxent", "constraints": "none"}
    tagger = Tagger.fit(sentences, STATES.astype(str).tolist(), {"model": model})
    tagger.save(tmp_path / "model")
    expected = probabilities(tagger, sentences)

    found = CRF(model_filename=tmp_path / "model").predict_marginals(dicts)
    assert_allclose(leaves(found.tolist()), expected, atol=1e-5)

    assert cli("export", tmp_path / "model", tmp_path / "exported")[0] == 0
    with_bias = [[{"attributes": token | {"__BIAS__": 1}} for token in each] for each in dicts]
    assert_allclose(probabilities(Tagger.load(tmp_path / "exported"), with_bias), expected, atol=1e-5)
