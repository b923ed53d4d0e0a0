"""Word vectors and lexicons, as configs name them."""

import numpy as np
import pytest

from jcrf import InputError, Tagger, features, run
from jcrf.features._internal import read_lexicon, read_word_vectors

SENTENCES, LABELS = [["lima", "cat"], ["dog", "Oslo"]], [["city", "pet"], ["pet", "city"]]
GLOVE = "lima 1 0.1\noslo 0.9 0\ncat 0 1\ndog -1e-1 1\nrome 1 0\nfox 0 1.1\n"


def written(tmp_path, text):
    (path := tmp_path / "file").write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    "text",
    [
        GLOVE,
        "6 2\n" + GLOVE.replace("\n", " \n"),
        "\ufeff\n" + GLOVE.replace("\n", "\r\n\r\n"),
        GLOVE.replace(" ", "\t").rstrip(),
        GLOVE.replace(" ", "  "),
    ],
)
def test_each_format_gives_the_same_vectors(tmp_path, text):
    words, table = read_word_vectors(written(tmp_path, text))
    assert words == ["lima", "oslo", "cat", "dog", "rome", "fox"]
    np.testing.assert_allclose(table, [[1, 0.1], [0.9, 0], [0, 1], [-0.1, 1], [1, 0], [0, 1.1]], rtol=1e-6)


def test_any_string_can_be_a_word(tmp_path):
    words = ["1990", ". . .", "\xa0", "#", "nan", "a\u2028b"]
    assert read_word_vectors(written(tmp_path, "".join(f"{word} 1 2\n" for word in words)))[0] == words


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has 0 vectors"),
        ("7 2\n" + GLOVE, "has 6 vectors, but its first line says 7"),
        (GLOVE + "cow 1\n", "file:7: should be a word and 2 finite numbers"),
        (GLOVE + "cow 1 2 3\n", "file:7: should be"),
        (GLOVE + "cow 1 nan\n", "file:7: should be"),
        ("cow,1,2\n", "file:1: should be a word and its numbers, with spaces between"),
        ("cow 0,5 1,5\n", "file:1: should be"),
        ("1 2\ncow \0\0\0?", "is not text"),
    ],
)
def test_damaged_vectors_are_refused_by_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_word_vectors(written(tmp_path, text))


@pytest.mark.parametrize("kind", ["chain_crf", "naive_bayes"])
def test_word_vectors_label_unseen_words_and_are_stored_in_the_model(tmp_path, kind):
    path = written(tmp_path, GLOVE)
    config = {"features": {"word_vectors": path, "templates": []}, "model": {"kind": kind}}
    Tagger.fit(SENTENCES, LABELS, config).save(tmp_path / "model")
    path.unlink()
    tagger = Tagger.load(tmp_path / "model")
    assert tagger.tag([["Rome"], ["fox"], []]) == [["city"], ["pet"], []]
    assert kind != "chain_crf" or not features.encode(tagger.vocabulary, [["unknown"]]).values.any()


def test_word_vectors_are_utf_8_whatever_the_encoding_of_the_data(tmp_path):
    (tmp_path / "train.txt").write_text("Zürich city\n\nbébé pet\n", "latin-1")
    path = written(tmp_path, "zürich 1 0\nmálaga 1 0\nbébé 0 1\nñu 0 1\n")
    data = {"train": tmp_path / "train.txt", "encoding": "latin-1"}
    config = {"data": data, "features": {"word_vectors": path, "templates": []}, "model": {"kind": "naive_bayes"}}
    assert run(config).model.tag([["Málaga"], ["ñu"]]) == [["city"], ["pet"]]
    path.write_text("lima 1 0\nñu 0 1\n", "latin-1")
    with pytest.raises(InputError, match="file:2: these bytes are not utf-8 text; word vectors must be"):
        run(config)


@pytest.mark.parametrize(
    "text",
    [
        "lima\t010\nrome\t011\n",
        "\ufefflima  010\r\n\r\nrome 011 \r\n",
        "010\tlima\t7\n011\trome\t12",
        "010 lima 7\n011 rome 1",
    ],
)
def test_each_form_of_a_lexicon_gives_the_same_entries(tmp_path, text):
    assert read_lexicon(written(tmp_path, text), "utf-8") == {"lima": "010", "rome": "011"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lima,010\n", "file:1: should be a word, a tab and a value"),
        ("010\tlima\t7\nrome\t011\n", "file:2: should be a path of bits"),
        ("lima 0\nlima 1\n", "file:2: gives 'lima' a second value"),
    ],
)
def test_a_damaged_lexicon_is_refused_by_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_lexicon(written(tmp_path, text), "utf-8")


def test_a_lexicon_is_a_template_function_that_is_stored_in_the_model(tmp_path):
    path = written(tmp_path, "000\tlima\t9\n001\toslo\t8\n0011\trome\t5\n10\tcat\t9\n101\tdog\t9\n100\tfox\t1\n")
    given = {"lexicons": {"brown": path}, "templates": ["prefix2(brown(word[0]))"]}
    Tagger.fit(SENTENCES, LABELS, {"features": given}).save(tmp_path / "model")
    with pytest.raises(InputError, match="'lower' is the name of a template function"):
        Tagger.fit(SENTENCES, LABELS, {"features": {"lexicons": {"lower": path}}})
    path.unlink()
    tagger = Tagger.load(tmp_path / "model")
    assert sorted(tagger.vocabulary.names()) == ["prefix2(brown(word[0]))=00", "prefix2(brown(word[0]))=10"]
    assert tagger.tag([["Rome"], ["fox"]]) == [["city"], ["pet"]]


def test_a_semi_markov_crf_takes_a_lexicon(tmp_path):
    given = {"lexicons": {"brown": written(tmp_path, "lima 0\nrome 0\nin 1\n")}, "templates": ["brown(word[0])"]}
    tagger = Tagger.fit([["in", "Lima"]], [["O", "B-LOC"]], {"model": {"kind": "semi_markov_crf"}, "features": given})
    assert tagger.tag([["in", "Rome"]]) == [["O", "B-LOC"]]
