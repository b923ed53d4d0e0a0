import jax
import numpy as np
import pytest

from jcrf import InputError, Tagger, data, features, schemes
from jcrf._encoding._targets import targets_of
from jcrf.data._internal import from_sentences
from jcrf.models import chain_crf
from tests.paths import TRAIN

CORPUS = data.read(TRAIN)
WORDS = {"templates": ["word[0]", "word[-1]"]}


def labels_of(*sequences, constraints="auto", partial=True):
    labels = [sequence.split() for sequence in sequences]
    return targets_of(from_sentences(labels, labels), constraints, partial)


def test_iob1_trains_as_bio_and_answers_in_iob1():
    iob1 = [schemes.convert(labels, "iob1") for labels in CORPUS.labels]
    inside, outside = Tagger.fit(CORPUS), Tagger.fit(CORPUS.sentences, iob1)
    np.testing.assert_array_equal(inside.params.weights, outside.params.weights)
    assert outside.tag(CORPUS) == iob1
    assert not any(label.startswith("B-") for label in outside.tag([["Paris", "London", "Toyota", "Airbus"]])[0])


@pytest.mark.parametrize(
    ("sequences", "scheme"),
    [(["B-X I-X", "O"], "bio"), (["B-X I-X", "O I-X"], "bio"), (["B-X ? I-X", "? I-X O"], "bio"), (["B", "O"], None)],
)
def test_auto_applies_the_nearest_scheme_where_the_labels_are_tags(sequences, scheme):
    assert labels_of(*sequences).states.scheme == scheme


def test_partial_labels_are_sets_unless_turned_off():
    labels = labels_of("A B ? A|B C x|y")
    assert labels.states.names == ("A", "B", "C", "x|y")
    assert labels.sets[labels.ids[2:4]].tolist() == [[True] * 4, [True, True, False, False]]
    assert labels_of("A B ? A|B", partial=False).states.names == ("?", "A", "A|B", "B")


def test_a_set_of_labels_is_summed_out():
    config = {
        "features": {"templates": ["word[0]"], "pairs": "all"},
        "model": {"transitions": "none", "boundaries": False},
    }
    tagger = Tagger.fit([["a", "b", "c", "x", "x", "y"]], [["A", "B", "C", "A|B", "B|C", "?"]], config)
    assert tagger.tag([["x"]]) == [["B"]]
    assert list(tagger.marginals([["y"]])[0][0].values()) == pytest.approx([1 / 3] * 3, abs=1e-5)


def test_constrained_training_refuses_a_forbidden_label_by_line(tmp_path):
    (tmp_path / "t.txt").write_text("a B-X\nb I-X\n\nc O\nd I-X\n")
    with pytest.raises(InputError, match=r"t\.txt:5: bio forbids the label 'I-X'"):
        Tagger.fit(data.read(tmp_path / "t.txt"), config={"model": {"constraints": "bio", "constrain_training": True}})


@pytest.mark.parametrize("count", [300, 20_000])
def test_swapped_columns_are_named_at_once(count):
    with pytest.raises(InputError, match=f"has {count:,} different labels.*swapped"):
        Tagger.fit([["O"]] * count, [[f"word{i}"] for i in range(count)])


def test_too_many_weights_are_refused_before_they_are_made():
    words = [[f"w{i}" for i in range(4000)]]
    with pytest.raises(InputError, match="past the limit of 500,000,000"):
        Tagger.fit(words, words, {"features": {"templates": ["word[0]", "transition: word[0]"]}})


def test_l1_drops_attributes_from_the_model():
    sparse = Tagger.fit(CORPUS, config={"train": {"l1": 0.3}})
    assert sparse.params.weights.any(1).all() and len(sparse.vocabulary) < len(features.fit(CORPUS)) / 10
    assert sparse.tag([["in", "New", "York", "."]]) == [["O", "B-LOC", "I-LOC", "O"]]


def test_a_warm_start_keeps_the_old_model_and_adds_attributes_and_labels(tmp_path):
    old = Tagger.fit(CORPUS)
    old.save(tmp_path / "old")
    new = [["on", "Xmas", "day"]], [["O", "B-DATE", "I-DATE"]]
    start, trained = (Tagger.fit(*new, {"train": {"init": tmp_path / "old", "max_steps": n}}) for n in (0, 5))
    assert start.labels == (*old.labels, "B-DATE", "I-DATE") and start.tag(CORPUS) == old.tag(CORPUS)
    np.testing.assert_allclose(start.params.weights[:, :-2], old.params.weights, rtol=1e-6)
    assert trained.tag(new[0]) == new[1] and "word[0]=Xmas" in trained.vocabulary.names()


def test_transition_attributes_learn_what_a_plain_chain_cannot():
    """The word says whether the label flips."""
    rng = np.random.default_rng(0)
    flips = rng.integers(0, 2, (30, 6))
    sentences, labels = np.array(["stay", "flip"])[flips].tolist(), np.array(["A", "B"])[flips.cumsum(1) % 2].tolist()
    tagger = Tagger.fit(sentences, labels, {"features": {"templates": ["word[-1] word[0]", "transition: word[0]"]}})
    assert tagger.tag(sentences) == labels


def test_vectors_and_attributes_share_one_model_in_float64(x64):
    rng = np.random.default_rng(0)
    sentences = [[{"word": word, "vector": rng.normal(size=3)} for word in words] for words in CORPUS.sentences]
    config = {"features": WORDS | {"pairs": "all"}, "train": {"precision": "float64", "tolerance": 1e-13}}
    tagger = Tagger.fit(sentences, CORPUS.labels, config)
    inputs, labels = features.encode(tagger.vocabulary, sentences), features.encode_labels(tagger.labels, CORPUS.labels)
    gradient = jax.grad(chain_crf.loss)(tagger.params, inputs, labels)
    assert tagger.params.weights.dtype == np.float64 and tagger.vocabulary.names([0]) == ["vector[0]"]
    np.testing.assert_allclose(gradient.weights, -2 * tagger.params.weights, atol=1e-5)


def test_gazetteers_name_words_that_training_never_saw(tmp_path):
    places = sorted(
        {word for word, label in zip(CORPUS.columns["word"], CORPUS.token_labels, strict=True) if "LOC" in label}
    )
    (tmp_path / "places.txt").write_text("\n".join([*places, "zzyzx"]))
    config = {"features": {"templates": ["bias", "places(word[0])"], "gazetteers": {"places": tmp_path / "places.txt"}}}
    Tagger.fit(CORPUS, config=config).save(tmp_path / "m")
    (tmp_path / "places.txt").unlink()
    assert Tagger.load(tmp_path / "m").tag([["go", "Zzyzx", "go", "Qqq"]]) == [["O", "B-LOC", "O", "O"]]


def test_a_gaussian_model_does_not_depend_on_where_its_data_is_centred():
    rng = np.random.default_rng(0)
    vectors, labels = rng.normal(size=(8, 5, 3)), rng.choice(["A", "B"], (8, 5)).tolist()
    near, far = (Tagger.fit(x, labels, {"model": {"kind": "hmm"}}).marginals(x)[0] for x in (vectors, vectors + 700))
    assert [row["A"] for row in far] == pytest.approx([row["A"] for row in near], abs=1e-3)


@pytest.mark.parametrize(
    ("good", "odd", "note"),
    [
        ("B-X I-X O", "O B:X O", ":2: the nearest scheme is bio, in which 'B:X' cannot follow 'O'"),
        ("B-X I-X O", "I-X O", ":1: the nearest scheme is bio, in which 'I-X' cannot follow the start"),
        ("B-X E-X S-X", "? O B-X", ":3: the nearest scheme is bioes, in which the end cannot follow 'B-X'"),
    ],
)
def test_the_first_label_that_breaks_the_scheme_is_named_with_its_file_and_line(tmp_path, caplog, good, odd, note):
    paths = [tmp_path / "good.txt", tmp_path / "odd.txt"]
    for path, labels, copies in zip(paths, (good, odd), (3, 1), strict=True):
        path.write_text(("".join(f"w {label}\n" for label in labels.split()) + "\n") * copies)
    targets_of(data.read(paths), "auto", True)
    assert caplog.messages[-1] == f"{paths[1]}{note}"
