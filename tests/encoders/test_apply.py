import json
import sys
from unittest.mock import Mock

import huggingface_hub.errors
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from jcrf import InputError, encoders
from jcrf.encoders._internal import load_with_reading, passages_of, vectors_of
from jcrf.encoders._transformer import QUERIES_AT_ONCE
from tests.encoders import tiny
from tests.encoders.tiny import SENTENCES

MEAN = {"layers": "all", "pooling": "mean"}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return encoders.load(tiny.write(tmp_path_factory.mktemp("bert")))


def vectors(encoder, params, sentences, **options):
    pieces = encoders.tokenize(encoder, sentences)
    padded = np.asarray(encoders.apply(encoder, params, pieces, **options))
    assert not padded[~pieces.mask].any()
    return padded[pieces.mask]


@pytest.mark.parametrize("name", [*tiny.ARCHITECTURES, "smallest"])
def test_equals_transformers_padded_or_not(name, tmp_path):
    loaded = encoders.load(tiny.SMALLEST if name == "smallest" else tiny.write(tmp_path, name))
    first, mean = np.load(tiny.REFERENCES)[name]
    np.testing.assert_allclose(vectors(*loaded, SENTENCES), first, atol=1e-4)
    np.testing.assert_allclose(vectors(*loaded, SENTENCES, **MEAN), mean, atol=1e-4)
    np.testing.assert_allclose(vectors(*loaded, SENTENCES[-1:]), first[-1:], atol=1e-4)


@pytest.mark.parametrize(("name", "line_end"), [("default", "\n"), ("cased", "\r\n"), ("added", "\n")])
def test_a_model_with_only_a_vocabulary_equals_transformers(name, line_end, tmp_path):
    loaded = encoders.load(tiny.write_with_vocabulary(tmp_path, tiny.VOCABULARY_SETTINGS[name], line_end))
    first, _ = np.load(tiny.REFERENCES)[f"vocabulary {name}"]
    np.testing.assert_allclose(vectors(*loaded, SENTENCES), first, atol=1e-4)


def test_a_vocabulary_is_refused_where_it_does_not_describe_the_tokenizer(tmp_path):
    with pytest.raises(InputError, match="alone does not describe a BertJapaneseTokenizer"):
        encoders.load(tiny.write_with_vocabulary(tmp_path, {"tokenizer_class": "BertJapaneseTokenizer"}))
    with pytest.raises(InputError, match=r"its vocab\.txt lacks <s>"):
        encoders.load(tiny.write_with_vocabulary(tmp_path, {"cls_token": {"content": "<s>"}}))


def test_a_cased_vocabulary_that_would_be_read_in_lower_case_is_noted(tmp_path, caplog):
    with (tiny.write_with_vocabulary(tmp_path, {}) / "vocab.txt").open("a") as file:
        file.write("The\n")
    encoders.load(tmp_path)
    assert "has a cased vocabulary" in caplog.text


def test_modernbert_equals_transformers_past_its_local_window_and_a_block_of_queries(tmp_path):
    loaded = encoders.load(tiny.write(tmp_path, "modernbert", size=tiny.LONG, **tiny.AS_SAVED_BY_VERSION_5))
    pieces = encoders.tokenize(loaded[0], [tiny.LONG_SENTENCE])
    assert QUERIES_AT_ONCE < pieces.positions.max() < tiny.LONG.window
    np.testing.assert_allclose(vectors(*loaded, [tiny.LONG_SENTENCE]), np.load(tiny.REFERENCES)["long"], atol=2e-4)


def test_sharded_weights_are_the_same_weights(bert, tmp_path):
    whole = tiny.write(tmp_path) / "model.safetensors"
    weights = load_file(whole)
    whole.unlink()
    shard_of = {name: f"model-{i % 2 + 1:05}-of-00002.safetensors" for i, name in enumerate(weights)}
    for shard in set(shard_of.values()):
        save_file({name: array for name, array in weights.items() if shard_of[name] == shard}, tmp_path / shard)
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": shard_of}))
    jax.tree.map(np.testing.assert_array_equal, encoders.load(tmp_path)[1], bert[1])

    (tmp_path / "model-00002-of-00002.safetensors").unlink()
    with pytest.raises(InputError, match="has no model-00002-of-00002"):
        encoders.load(tmp_path)
    for file in ("../model.safetensors", "pytorch_model.bin"):
        index.write_text(json.dumps({"weight_map": {"a": file}}))
        with pytest.raises(InputError, match="no safetensors file beside it"):
            encoders.load(tmp_path)


def test_passages_keep_to_one_document_and_to_the_context(bert):
    sentences = [list("abc"), list("de"), list("f"), list("g" * 9), [], list("h"), list("i"), list("j"), list("k")]
    documents = np.array([0, 0, 0, 0, 1, 1, -1, -1, 1])
    found = passages_of(bert[0], sentences, documents, 7)  # one piece a letter, and two markers
    assert [list(each) for each in found] == [[0, 1], [2], [3], [4, 5], [6], [7], [8]]
    assert len(passages_of(bert[0], sentences, documents, 0)) == len(sentences)
    assert len(passages_of(bert[0], [["a"]] * 31, np.zeros(31), 512)) == 2  # the window holds 30


def test_gradient_under_jit_equals_finite_differences(bert, x64):
    encoder, pieces, random = bert[0], encoders.tokenize(bert[0], SENTENCES), np.random.default_rng(0)
    params = jax.tree.map(lambda leaf: np.asarray(leaf, float), bert[1])
    direction = jax.tree.map(lambda leaf: random.normal(size=leaf.shape), params)

    @jax.jit
    @jax.value_and_grad
    def along(step, encoder):
        moved = jax.tree.map(lambda leaf, change: leaf + step * change, params, direction)
        return jnp.sin(encoders.apply(encoder, moved, pieces)).sum()

    slope = (along(1e-6, encoder)[0] - along(-1e-6, encoder)[0]) / 2e-6
    np.testing.assert_allclose(along(0.0, encoder)[1], slope, rtol=1e-6)


def test_a_key_turns_on_dropout_which_keeps_the_mean(bert):
    def embedded(seed):
        return vectors(*bert, SENTENCES, layers=[0], key=jax.random.key(seed))

    plain, dropped = vectors(*bert, SENTENCES, layers=[0]), np.stack([embedded(seed) for seed in range(30)])
    assert (dropped == 0).mean() == pytest.approx(0.1, abs=0.02)
    np.testing.assert_allclose(dropped, np.where(dropped, plain / 0.9, 0), rtol=1e-4)
    np.testing.assert_array_equal(embedded(0), dropped[0])


def test_bfloat16_is_near_float32(bert):
    rough = vectors(bert[0], jax.tree.map(lambda leaf: leaf.astype(jnp.bfloat16), bert[1]), SENTENCES)
    assert rough.dtype == jnp.bfloat16
    np.testing.assert_allclose(rough.astype(np.float32), vectors(*bert, SENTENCES), atol=0.2)


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES[:3])
def test_every_word_is_read_once_from_its_first_piece_and_in_context(architecture, tmp_path):
    encoder, random = encoders.load(tiny.write(tmp_path, architecture))[0], np.random.default_rng(0)
    words = ["", " ", "\u200b", "\ud800", "\x00", "[SEP]", "</s>", "a b", "in", "Lima", "abcdefg", "x" * 700]
    sentences = [random.choice(np.array(words, object), length).tolist() for length in [0, 1, *range(2, 200, 7)]]
    pieces, alone = encoders.tokenize(encoder, sentences), encoders.tokenize(encoder, [[word] for word in words])
    assert pieces.ids.shape[-1] == encoder.window == tiny.WINDOW
    for sentence, ids, positions, owners in zip(sentences, pieces.ids, pieces.positions, pieces.words, strict=True):
        for i, word in enumerate(sentence):
            windows, places = np.nonzero(owners == i)
            assert len(places) == (alone.words[words.index(word)] == 0).sum()
            assert len(set(windows)) == 1 or len(places) > 7  # the overlap
            assert ids[windows[0], places[0]] == alone.ids[words.index(word), 0, 1]
            assert i == 0 or positions[windows[0], places[0]] > 1 or len(places) > 6


def test_a_long_sentence_equals_its_windows_read_apart(bert):
    words = list("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")  # one piece each, and 30 fit
    apart = vectors(*bert, [words[:30], words[-30:], []])
    np.testing.assert_allclose(vectors(*bert, [words]), np.vstack([apart[:26], apart[-26:]]), atol=1e-5)


def test_pieces_are_sliced_as_a_pytree(bert):
    pieces = encoders.tokenize(bert[0], SENTENCES)
    last = encoders.apply(*bert, jax.tree.map(lambda array: array[-1:], pieces))
    np.testing.assert_allclose(last, encoders.apply(*bert, pieces)[-1:], atol=1e-5)


@pytest.mark.parametrize("options", [MEAN, {}])
def test_packed_rows_give_the_same_vectors(bert, options):
    random = np.random.default_rng(1)
    sentences = [random.choice(["in", "Lima", "", "x" * 40], length).tolist() for length in random.integers(0, 30, 40)]
    done = []
    found = vectors_of(*bert, sentences, done.append, **options)
    assert sum(done) == sum(map(len, sentences))
    np.testing.assert_allclose(found, vectors(*bert, sentences, **options), atol=1e-5)


@pytest.mark.parametrize("count", [31, 100])
def test_a_text_longer_than_the_window_is_read_whole(bert, count):
    letters = np.random.default_rng(0).choice(list("abcdefgh"), count).tolist()  # one piece each, and 30 fit
    [text] = vectors_of(*bert, [[" ".join(letters)]], **MEAN)
    np.testing.assert_allclose(text, vectors(*bert, [letters], **MEAN).mean(0), atol=1e-5)


def test_the_first_reading_keeps_only_the_start_of_a_long_text(tmp_path):
    loaded = load_with_reading(str(tiny.write(tmp_path)), None, 1)
    whole, start = vectors_of(*loaded, [["a b c d e f g " * 5], ["a b c d e f g"]], **MEAN)
    np.testing.assert_allclose(whole, start, atol=1e-5)


@pytest.mark.parametrize(
    ("architecture", "settings", "read_as"),
    [  # as transformers 5.27.1 reads them
        ("bert", {"do_lower_case": True}, "ai"),
        ("distilbert", {"do_lower_case": True, "tokenizer_class": "DistilBertTokenizerFast"}, "ai"),
        ("bert", {"do_lower_case": False, "strip_accents": True}, "Ai"),
        ("bert", {"do_lower_case": False}, "Aï"),
        ("bert", {"do_lower_case": True, "tokenizer_class": "PreTrainedTokenizerFast"}, "Aï"),
        ("roberta", {"do_lower_case": True}, "Aï"),
    ],
)
def test_the_tokenizer_s_config_overrides_the_tokenizer(tmp_path, architecture, settings, read_as):
    plain, _ = encoders.load(tiny.write(tmp_path, architecture))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    configured, _ = encoders.load(tmp_path)
    found = encoders.tokenize(configured, [["Aï"]])
    np.testing.assert_array_equal(found.ids, encoders.tokenize(plain, [[read_as]]).ids)
    assert (configured.checksum == plain.checksum) == (read_as == "Aï")
    assert load_with_reading(str(tmp_path), None, 1)[0].checksum == plain.checksum


@pytest.mark.parametrize(
    ("error", "reason", "is_wrapped"),
    [
        ("GatedRepoError", "Cannot access gated repo for url x.\nAccess to it is restricted.", False),
        ("RepositoryNotFoundError", "Repository Not Found for url: x.\nPlease make sure of the `repo_id`.", False),
        ("HfHubHTTPError", "Forbidden: enable access to gated repositories in your token.", True),
    ],
)
def test_the_hub_s_reason_for_a_refusal_is_given(monkeypatch, error, reason, is_wrapped):
    refusal = getattr(huggingface_hub.errors, error)(f"401 Client Error.\n\n{reason}", response=Mock(headers={}))

    def download(*arguments, **options):
        if is_wrapped:
            raise huggingface_hub.errors.LocalEntryNotFoundError("It is not in the local cache.") from refusal
        raise refusal

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(InputError) as caught:
        encoders.load("someone/encoder")
    assert str(caught.value).endswith(reason.replace("\n", " "))


@pytest.mark.parametrize(("sentences", "shape"), [([], (0, 0)), ([[], []], (2, 0))])
def test_nothing_to_read(bert, sentences, shape):
    assert encoders.apply(*bert, encoders.tokenize(bert[0], sentences)).shape == (*shape, tiny.WIDTH)
    assert vectors_of(*bert, sentences, **MEAN).shape == (0, tiny.WIDTH)


def test_old_names_and_half_precision_are_read(bert, tmp_path):
    path = tiny.write(tmp_path) / "model.safetensors"
    old = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): array.astype(jnp.bfloat16)
        for name, array in load_file(path).items()
    }
    save_file({name.removeprefix("bert."): array for name, array in old.items()}, path)
    np.testing.assert_allclose(vectors(*encoders.load(tmp_path), SENTENCES), vectors(*bert, SENTENCES), atol=0.1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mpnet"}, "has the model_type 'mpnet', and jcrf runs only bert, roberta"),
        ({"hidden_act": "silu"}, "has the hidden_act 'silu'"),
        ({"position_embedding_type": "relative_key"}, "'relative_key', and jcrf runs only absolute"),
        ({"is_decoder": True}, "is a decoder"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "has code of its own"),
        ({"num_hidden_layers": 3}, "lacks 'layer.2.attention.self.query.weight'"),
        ({"num_attention_heads": 3}, "do not fit together"),
        ({"architecture": "modernbert", "rope_scaling": {"rope_type": "yarn"}}, "has the rope_type 'yarn'"),
        ({"architecture": "modernbert", "layer_types": ["sliding_attention", "full_attention"]}, "irregular"),
    ],
)
def test_what_it_cannot_run_is_refused_by_name(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        encoders.load(tiny.write(tmp_path, **changes))


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_damaged_or_missing_file_is_named(tmp_path, file):
    path = tiny.write(tmp_path) / file
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"its {file}"):
        encoders.tokenize(encoders.load(tmp_path)[0], SENTENCES)
    path.unlink()
    with pytest.raises(InputError, match=f"has no {file}"):
        encoders.load(tmp_path)


def test_a_damaged_config_of_the_tokenizer_is_named(tmp_path):
    (tiny.write(tmp_path) / "tokenizer_config.json").write_text('{"do_lower')
    with pytest.raises(InputError, match=r"its tokenizer_config\.json cannot be read"):
        encoders.load(tmp_path)


def test_a_piece_with_no_embedding_is_refused(tmp_path):
    path = tiny.write(tmp_path) / "tokenizer.json"
    described = json.loads(path.read_text())
    described["model"]["vocab"]["Lima"] = len(described["model"]["vocab"])
    path.write_text(json.dumps(described))
    with pytest.raises(InputError, match="has pieces that its weights lack"):
        encoders.tokenize(encoders.load(tmp_path)[0], SENTENCES)


def test_wrong_arguments_are_named(bert, tmp_path):
    for sentences, message in [
        (["New York"], r"sentences\[0\] must be a list"),
        ([[], [3]], r"sentences\[1\]: a word"),
    ]:
        with pytest.raises(InputError, match=message):
            encoders.tokenize(bert[0], sentences)
    for options in ({"layers": [3]}, {"layers": "last"}, {"layers": []}, {"pooling": "max"}):
        with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
            vectors(*bert, SENTENCES, **options)
    with pytest.raises(InputError, match="is no folder"):
        encoders.load(tmp_path / "absent")


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match=r"needs huggingface_hub.*jcrf\[encoders\]"):
        encoders.load(tiny.SMALLEST)
