"""Encoders and word vectors in configs, from training to a stored model."""

import json
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import jax
import numpy as np
import pytest

import jcrf
from jcrf import InputError, Tagger, chain, encoders, features
from jcrf.data._internal import from_sentences
from jcrf.encoders import _frozen
from jcrf.fitted import _featurisers
from tests.encoders import tiny

SENTENCES = [["Ada", "met", "Bo"], ["in", "Lima"], ["Bo", "in", "New", "York"], ["met", "Ada"], ["in", "", "Lima"]]
LABELS = [["B-P", "O", "B-P"], ["O", "B-L"], ["B-P", "O", "B-L", "I-L"], ["O", "B-P"], ["O", "O", "B-L"]]
TUNING = {"fine_tune": True, "batch_size": 6, "epochs": 150, "encoder_learning_rate": 0.01, "learning_rate": 0.1}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JCRF_CACHE", str(tmp_path / "cache"))
    lines = (json.dumps({"tokens": each, "labels": LABELS[i]}) for i, each in enumerate(SENTENCES))
    (tmp_path / "train.jsonl").write_text("\n".join(lines))
    _featurisers._published.cache_clear()
    return tiny.write(tmp_path / "bert")


@pytest.fixture
def encoded(monkeypatch):
    """The sentences that the encoder has been run on."""
    seen, encode = [], _frozen.vectors_of
    monkeypatch.setattr(_frozen, "vectors_of", lambda *given, **how: seen.extend(given[2]) or encode(*given, **how))
    return seen


def config(folder, templates=(), **train):
    return {"features": {"encoder": str(folder), "templates": templates}, "train": train}


def on_file(folder, **train):
    return config(folder, **train) | {"data": {"train": folder.parent / "train.jsonl"}, "report": False}


def test_frozen_vectors_are_the_standardised_mean_of_layers_and_pieces(folder):
    tagger = Tagger.fit(SENTENCES, LABELS, config(folder, l2=1e-3))
    encoder, params = encoders.load(folder)
    pieces = encoders.tokenize(encoder, SENTENCES)
    raw = np.asarray(encoders.apply(encoder, params, pieces, layers="all", pooling="mean"))[pieces.mask]
    found = features.encode(tagger.vocabulary, SENTENCES).values[pieces.mask]
    np.testing.assert_allclose(found, (raw - raw.mean(0)) / raw.std(0) * _featurisers.SPREAD, atol=1e-5)
    assert tagger.tag(SENTENCES) == LABELS


def in_documents(documents):
    return replace(from_sentences(SENTENCES, LABELS), documents=None if documents is None else np.array(documents))


def vectors_from(tagger, corpus):
    encoded = features.encode(tagger.vocabulary, corpus)
    return encoded.values[encoded.mask]


def test_a_frozen_encoder_reads_each_document_together_and_other_sentences_alone(cli, folder, tmp_path):
    Tagger.fit(in_documents([0, 0, 0, 1, 1]), config=config(folder, max_steps=2)).save(tmp_path / "model")
    tagger = Tagger.load(tmp_path / "model")
    assert "context: the sentences of a document are read together" in cli("inspect", "model")[1]
    whole = [SENTENCES[0] + SENTENCES[1], SENTENCES[2], SENTENCES[3] + SENTENCES[4]]
    found = vectors_from(tagger, in_documents([0, 0, 1, 2, 2]))
    np.testing.assert_allclose(found, vectors_from(tagger, whole), atol=1e-5)

    alone = np.vstack([vectors_from(tagger, [each]) for each in SENTENCES])
    assert np.abs(found - alone).max() > 0.01
    (tmp_path / "unmarked.txt").write_text("Ada O\nmet O\nBo O\n\nin O\nLima B-L\n")
    np.testing.assert_allclose(vectors_from(tagger, SENTENCES), alone, atol=1e-5)
    np.testing.assert_allclose(vectors_from(tagger, jcrf.data.read(tmp_path / "unmarked.txt")), alone[:5], atol=1e-5)

    found = vectors_from(tagger, tagger.split_sentences(["Ada met Lima. Ada met Bo."]))
    np.testing.assert_allclose(found, vectors_from(tagger, tagger.tokenize(["Ada met Lima. Ada met Bo."])), atol=1e-5)


def test_context_can_be_turned_off(folder):
    given = config(folder, max_steps=2)
    given["features"]["encoder_context"] = 0
    tagger = Tagger.fit(in_documents([0] * 5), config=given)
    np.testing.assert_allclose(vectors_from(tagger, in_documents([0] * 5)), vectors_from(tagger, SENTENCES), atol=1e-5)


def test_each_sentence_is_encoded_once_across_runs_and_splits(folder, encoded):
    given = on_file(folder, max_steps=2)
    jcrf.run(given | {"data": given["data"] | {"split": {"folds": 2}}, "sweep": {"data.split.fold": [0, 1]}})
    jcrf.run(given)
    assert sorted(encoded) == sorted(SENTENCES)
    jcrf.run(on_file(tiny.write(folder, seed=1), max_steps=2))
    assert len(encoded) == 10


def test_a_damaged_cache_costs_only_time(folder, caplog):
    first = Tagger.fit(SENTENCES, LABELS, config(folder, max_steps=2))
    next((folder.parent / "cache/vectors").iterdir()).write_text("damaged" * 100)
    again = Tagger.fit(SENTENCES, LABELS, config(folder, max_steps=2))
    np.testing.assert_allclose(again.params.weights, first.params.weights, atol=1e-5)
    assert "vectors cannot be cached" in caplog.text
    caplog.clear()
    Tagger.fit(SENTENCES, LABELS, config(folder, max_steps=2))
    assert "vectors cannot be cached" not in caplog.text


def test_an_entry_with_changed_bytes_is_computed_again(folder, encoded):
    loaded = encoders.load(folder)
    first = _frozen.cached_vectors(*loaded, SENTENCES, int)
    [path] = (folder.parent / "cache/vectors").iterdir()
    path.write_bytes(path.read_bytes().replace(first[3].tobytes(), bytes(64)))  # that of "in", in the second sentence
    for _ in range(2):
        np.testing.assert_allclose(_frozen.cached_vectors(*loaded, SENTENCES, int), first, atol=1e-6)
    assert encoded == [*SENTENCES, SENTENCES[1]]


def test_vectors_of_another_precision_are_not_taken_from_the_cache(folder, encoded, monkeypatch):
    loaded = encoders.load(folder)
    _frozen.cached_vectors(*loaded, SENTENCES, int)
    with jax.default_matmul_precision("highest"):
        _frozen.cached_vectors(*loaded, SENTENCES, int)
    accelerator = Mock(
        local_devices=lambda: [Mock(device_kind="NVIDIA H100")], default_matmul_precision=jax.default_matmul_precision
    )
    monkeypatch.setattr(_frozen, "jax", accelerator)
    _frozen.cached_vectors(*loaded, SENTENCES, int)
    assert encoded == SENTENCES * 3


def test_only_its_owner_can_read_the_cache(folder):
    encoder, params = encoders.load(folder)
    path = folder.parent / f"cache/vectors/{encoder.checksum}.sqlite"
    for _ in ("a new one", "one that was open to all"):
        _frozen.cached_vectors(encoder, params, SENTENCES, int)
        assert [each.stat().st_mode & 0o777 for each in (path.parent, path)] == [0o700, 0o600]
        path.parent.chmod(0o755)
        path.chmod(0o644)


@pytest.mark.parametrize("train", [{"l2": 1e-3}, TUNING | {"epochs": 40}], ids=["frozen", "fine-tuned"])
def test_a_class_that_shows_only_at_the_end_of_a_long_text_is_learnt(folder, tmp_path, train):
    texts = [["a " * 60 + ending * 20] for ending in ("b ", "c ")]
    Tagger.fit(texts, [["B"], ["C"]], config(folder, **train)).save(tmp_path / "model")
    assert Tagger.load(tmp_path / "model").tag(texts) == [["B"], ["C"]]


@pytest.mark.parametrize("name", ["frozen", "fine_tuned"])
def test_a_model_of_format_version_2_still_reads_sentences_alone_and_the_start_of_a_long_word(name, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1] / "stored/2")
    vocabulary = Tagger.load(f"{name}.jcrf").vocabulary
    whole, start = features.encode(vocabulary, [["a b c d e f g " * 5], ["a b c d e f g"]]).values
    np.testing.assert_allclose(whole, start, atol=1e-5)
    together, alone = (features.encode(vocabulary, in_documents(each)).values for each in ([0] * 5, None))
    np.testing.assert_array_equal(together, alone)


def test_a_stored_model_tags_text_and_knows_its_encoder(cli, folder, monkeypatch):
    assert cli("train", "train.jsonl", "features.encoder=bert", "train.max_steps=20", "--out", "run")[0] == 0
    assert "Lima\tB-L" in cli("tag", "run", "--text", stdin="Ada met Bo in Lima\n")[1].replace(" ", "\t")
    assert encoders.load(folder)[0].checksum in cli("inspect", "run")[1]
    tagger, long = Tagger.load("run"), ["in", "Lima", "x" * 500, ""] * 30
    assert len(tagger.tag([long])[0]) == 120
    assert tagger.top_k(SENTENCES)[0][0].labels == tagger.tag(SENTENCES)[0] == LABELS[0]
    assert (expected := tagger.marginals(SENTENCES)) == pickle.loads(pickle.dumps(tagger)).marginals(SENTENCES)

    _featurisers._published.cache_clear()
    shutil.move(folder, "copy")
    status, _, message = cli("tag", "run", "--text", stdin="Ada\n")
    assert status == 2 and "needs the encoder that it was trained with" in message
    tiny.write(folder, seed=1)
    with pytest.raises(InputError, match="its checksum differs"):
        tagger.tag(SENTENCES)
    monkeypatch.setenv("JCRF_ENCODER", "nowhere")
    with pytest.raises(InputError, match=r"JCRF_ENCODER names nowhere.*nowhere: is no folder$"):
        tagger.tag(SENTENCES)
    monkeypatch.setenv("JCRF_ENCODER", "copy")
    assert tagger.marginals(SENTENCES) == expected


def test_training_on_from_a_model_keeps_its_encoder(folder, tmp_path):
    Tagger.fit(SENTENCES, LABELS, config(folder, l2=1e-3)).save(path := tmp_path / "model")
    assert Tagger.fit(SENTENCES, LABELS, config(folder, init=path, max_steps=0)).tag(SENTENCES) == LABELS
    with pytest.raises(InputError, match="keeps its own encoder"):
        Tagger.fit(SENTENCES, LABELS, config(tiny.write(tmp_path / "other", seed=1), init=path))
    with pytest.raises(InputError, match="fine-tuning cannot start from a model"):
        Tagger.fit(SENTENCES, LABELS, {"train": {"init": path, "fine_tune": True}})


RICH = [*SENTENCES[:3], ["in", "Lima"] * 20], [["?", "O", "B-P"], *LABELS[1:3], ["O", "B-L"] * 20], [1, 2, 0.5, 3]


@pytest.fixture(scope="module")
def tuning(tmp_path_factory):
    """Configs that share one compilation, with all that a sequence can have: a partial label, windows, a weight."""
    folder = tmp_path_factory.mktemp("tuning")
    rows = (dict(zip(("tokens", "labels", "weight"), row, strict=True)) for row in zip(*RICH, strict=True))
    (folder / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "vectors").write_text("ada 1 2\nLima 3 1\nin 0 5\n")
    tiny.write(folder / "bert")

    def given(**train):
        found = on_file(folder / "bert", **TUNING | {"epochs": 5} | train)
        found["features"] |= {"templates": ["word[0]", "transition: word[0]"], "word_vectors": folder / "vectors"}
        return found

    return given


def test_the_objective_is_that_of_the_stored_model_which_needs_no_other_file(tuning, tmp_path, monkeypatch):
    (sentences, labels, weights), given = RICH, tuning(l2=0.5)
    metrics, before = jcrf.run(given, tmp_path / "run").metrics, encoders.load(given["features"]["encoder"])[1]
    monkeypatch.delattr(encoders._internal, "load_with_reading")
    model = Tagger.load(tmp_path / "run").model
    after = model.vocabulary.featurisers[1].params
    assert all(jax.tree.leaves(jax.tree.map(lambda old, new: (old != new).any(), before, after)))

    tagger = Tagger(replace(model, states=replace(model.states, allowed=None)))
    gold = features.encode_labels([*tagger.labels, "?"], labels)
    losses = -chain.log_prob(tagger.chain(sentences), np.where(gold == len(tagger.labels), -1, gold))
    params = tagger.params._replace(weights=np.delete(tagger.params.weights, slice(2, 2 + tiny.WIDTH), 0))
    penalty = 0.5 * sum((array**2).sum() for array in params)
    assert metrics["objective"] == pytest.approx(float(losses @ np.array(weights)) + penalty, rel=1e-4)


def test_modernbert_is_fine_tuned_on_the_context_that_it_tags_with(tmp_path):
    given = config(tiny.write(tmp_path, "modernbert"), **TUNING | {"epochs": 5, "l2": 0})
    rows = ["".join(map("{} {}\n".format, *pair)) for pair in zip(SENTENCES[:4], LABELS, strict=False)]
    (tmp_path / "train.txt").write_text("\n".join([*rows[:2], "-DOCSTART- O\n", *rows[2:]]))
    corpus = jcrf.data.read(tmp_path / "train.txt")
    run = jcrf.run(
        given | {"data": {"train": tmp_path / "train.txt"}, "model": {"constraints": "none"}, "report": False}
    )
    run.model.save(tmp_path / "model")
    tagger = Tagger.load(tmp_path / "model")
    gold = features.encode_labels(tagger.labels, corpus.labels)
    in_context, alone = (-float(chain.log_prob(tagger.chain(each), gold).sum()) for each in (corpus, SENTENCES[:4]))
    assert run.metrics["objective"] == pytest.approx(in_context, rel=1e-4)
    assert alone != pytest.approx(in_context, rel=1e-2)


def test_each_part_has_its_own_learning_rate(tuning):
    """Adam's first step is the rate. The encoder has no gradient until the second, when the head has moved."""
    one, two = (jcrf.run(tuning(schedule="constant", warmup_steps=0, max_steps=steps)).model for steps in (1, 2))
    assert np.abs(one.params.weights).max() == pytest.approx(0.1, rel=1e-3)
    old, new = (each.vocabulary.featurisers[1].params["layers"][0]["hidden"]["weight"] for each in (one, two))
    assert np.abs(new - old).max() == pytest.approx(0.01 * (0.1 / 0.19) / np.sqrt(1 / 1.999), rel=1e-3)


def test_an_interrupted_run_goes_on_to_the_same_model(tuning, tmp_path):
    given = tuning(checkpoint_every=1, patience=5)
    given["data"]["dev"] = given["data"]["train"]

    def stop(record):
        if record["step"] == 1:
            raise OSError("the power is cut")

    with pytest.raises(OSError, match="power"):
        jcrf.run(given, tmp_path / "cut", on_step=stop)
    jcrf.run(tmp_path / "cut/config.yaml", tmp_path / "cut", resume=True)
    jcrf.run(given, tmp_path / "whole")
    assert (tmp_path / "cut/model.jcrf").read_bytes() == (tmp_path / "whole/model.jcrf").read_bytes()
    cut, whole = (
        [json.loads(line)["objective"] for line in (tmp_path / each / "history.jsonl").read_text().splitlines()]
        for each in ("cut", "whole")
    )
    assert cut == whole and len(cut) == 5


def test_fine_tuning_learns_in_bfloat16_on_all_of_an_accelerators_devices(folder):
    """Two CPU devices stand in for them."""
    script = f"""
import jax, jcrf
jax.config.update("jax_num_cpu_devices", 2)
jax.default_backend = lambda: "gpu"
from jcrf.training import fine_tuning
call, seen = fine_tuning.Loss.__call__, set()
def watched(self, params, batch, *, key=None):
    if key is None:
        def note(sharding):
            seen.add((self.precision.dtype.name, len(sharding.device_set), sharding.is_fully_replicated))
        jax.debug.inspect_array_sharding(batch.pieces.ids, callback=note)
    return call(self, params, batch, key=key)
fine_tuning.Loss.__call__ = watched
tagger = jcrf.Tagger.fit({[*SENTENCES, []]}, {[*LABELS, []]}, {config(folder, **TUNING)})
assert tagger.tag({SENTENCES}) == {LABELS}
with jax.transfer_guard_device_to_device("disallow_explicit"):  # the weights are on both devices already
    assert tagger.tag({SENTENCES}) == {LABELS}
assert seen == {{("bfloat16", 2, False)}}, seen
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": {}}, "needs features.encoder"),
        ({"model": {"kind": "maxent"}}, "is for the kind chain_crf, not maxent"),
        ({"model": {"boundaries": False}}, "model.boundaries: has no effect on fine-tuning"),
        ({"model": {"loss": "hinge"}}, "model.loss: has no effect on fine-tuning"),
        ({"train": {"fine_tune": True, "optimizer": "lbfgs"}}, "needs a minibatch optimizer"),
        ({"train": {"encoder_learning_rate": 1e-5}}, "no effect without train.fine_tune"),
    ],
)
def test_keys_that_do_not_fit_are_refused(folder, changes, message):
    with pytest.raises(InputError, match=message):
        Tagger.fit(SENTENCES, LABELS, config(folder, fine_tune=True) | changes)


def test_tokens_with_no_words_are_refused(folder):
    with pytest.raises(InputError, match="has no column of words"):
        Tagger.fit([np.eye(2)], [["a", "b"]], config(folder))


def test_without_the_extra_the_key_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    status, _, message = cli("train", "train.jsonl", f"features.encoder={tiny.SMALLEST}", "--out", "run")
    assert status == 2 and "[encoders]" in message
