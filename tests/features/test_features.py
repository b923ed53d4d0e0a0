import json
import pickle
from collections import Counter
from itertools import product

import numpy as np
import pytest

from jcrf import InputError, Tagger, _files, features, run
from jcrf.data import Corpus
from jcrf.data._lists import from_sentences
from jcrf.features import _flat
from jcrf.features._counting import build
from jcrf.features._storage import describe_vocabulary, restore_vocabulary
from jcrf.features._symbols import Values
from jcrf.features._template_files import parse_crfpp
from jcrf.features._templates import Template, Term, parse
from tests.paths import ROOT, TRAIN


def found(vocabulary, sentence):
    """Each token's attributes by name, with their values."""
    inputs, tokens = features.encode(vocabulary, [sentence]), []
    for ids, values in zip(inputs.ids[0], inputs.values[0], strict=True):
        tokens.append(Counter())
        for name, value in zip(vocabulary.names(ids[values != 0]), values[values != 0], strict=True):
            tokens[-1][name] += value
    return tokens


def spelled_out(sentence, windows):
    """The same, built from strings."""

    def word(i):
        return f"_B{i}" if i < 0 else f"_B+{i - len(sentence) + 1}" if i >= len(sentence) else sentence[i]

    return [
        [" ".join(f"word[{o}]" for o in window) + "=" + "|".join(word(t + o) for o in window) for window in windows]
        for t in range(len(sentence))
    ]


@pytest.mark.parametrize("min_count", [1, 3])
def test_attributes_equal_those_built_from_strings(min_count):
    rng = np.random.default_rng(min_count)
    windows = [(0,), (-3,), (2, -1), (-1, 0, 1), tuple(range(-7, 8))]  # the last wraps round 64 bits
    templates = [" ".join(f"word[{offset}]" for offset in window) for window in windows]
    train, test = ([[f"w{i}" for i in rng.zipf(1.5, rng.integers(0, 9))] for _ in range(n)] for n in (200, 40))
    counts = Counter(name for sentence in train for token in spelled_out(sentence, windows) for name in token)
    vocabulary = features.fit(train, templates, min_count=min_count)
    assert sorted(vocabulary.names()) == sorted(name for name, count in counts.items() if count >= min_count)
    for sentence in train[:20] + test:
        expected = [
            {name: 1 for name in token if counts[name] >= min_count} for token in spelled_out(sentence, windows)
        ]
        assert found(vocabulary, sentence) == expected


def test_ids_and_scores_do_not_depend_on_how_the_tokens_are_batched(monkeypatch):
    rng = np.random.default_rng(0)
    texts = ["bias", "word[-2]", "word[0] word[0]", "length(word[1]) repeats1(word[0])", "word[-1] word[0] word[40]"]
    templates = [parse(text, ["word"]) for text in texts]
    templates.append(Template(("digit=", ""), (Term("word", 2, (r'%t"2"',)),)))
    train, test = ([[f"w{i}" for i in rng.zipf(1.5, rng.choice([0, 1, 5, 70]))] for _ in range(n)] for n in (60, 30))
    vocabulary = build(Values(from_sentences(train), {}), templates)

    def matrix(sentences):
        return _flat.encode_flat(vocabulary, from_sentences(sentences)).matrix.toarray()

    expected = matrix(test)
    assert {*expected.sum(1)} > {len(templates)}
    np.testing.assert_array_equal(np.vstack([matrix([sentence]) for sentence in test]), expected)
    monkeypatch.setattr(_flat, "_TOKENS_AT_ONCE", 50)
    np.testing.assert_array_equal(matrix(test), expected)
    for num_labels, dtype in product([1, 3, 4, 8, 13], [np.float32, np.float64]):
        weights = rng.integers(-9, 9, (len(vocabulary), num_labels)).astype(dtype)
        np.testing.assert_array_equal(_flat.scores_of(vocabulary, from_sentences(test), weights), expected @ weights)


def test_a_long_sentence_has_the_attributes_built_from_strings():
    sentence = [f"w{i}" for i in np.random.default_rng(0).integers(0, 9, 100)]
    vocabulary = features.fit([sentence], ["word[-50] word[1]", "word[33]"])
    assert list(map(list, found(vocabulary, sentence))) == spelled_out(sentence, [(-50, 1), (33,)])


def test_attributes_are_numbered_as_stored_checkpoints_expect():
    """By template, and then by where their strings first occur, from the last term to the first."""
    names = features.fit([["c", "a"], ["b", "c", "b"]], ["word[0] word[1]", "ngrams1(word[0])", "word[-1]"]).names()
    values = [name.partition("=")[2] for name in names]
    assert values == ["a|_B+1", "b|_B+1", "b|c", "c|a", "c|b", "_B-1", "c", "b", "c", "a", "b"]


def test_a_vocabulary_that_has_been_used_can_be_pickled():
    vocabulary = features.fit([["a", "b"]])
    ids = features.encode(vocabulary, [["b"]]).ids
    np.testing.assert_array_equal(features.encode(pickle.loads(pickle.dumps(vocabulary)), [["b"]]).ids, ids)


def test_a_corpus_whose_columns_do_not_fit_its_lengths_is_refused():
    with pytest.raises(InputError, match="has 3 tokens, but 2 values of 'word'"):
        features.encode(features.fit([["a"]]), Corpus(np.array([3]), {"word": ["a", "b"]}))


@pytest.mark.parametrize("rows", [[[0, 1], [0, 1]], [[0, 1], [0, 99]], [[0, 1], [1, 2]], [[0, -1]], [[0, 1, 1]], [0]])
def test_a_model_file_with_attributes_that_cannot_be_is_refused(rows, tmp_path):
    stored = ROOT / "tests/stored/2/lexicon.jcrf"
    description, arrays = _files.read(stored, "model", 2)
    (tmp_path / "m").write_bytes(_files.to_bytes("model", 2, description, arrays | {"attributes": np.array(rows)}))
    with pytest.raises(InputError, match="is not a model that this jcrf can tag with"):
        Tagger.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("function", "token", "value"),
    [
        ("lower", "ÉCOLE", "école"),
        ("prefix2", "a", "a"),
        ("suffix3", "walking", "ing"),
        ("shape", "Мир-24", "Xxx-dd"),
        ("short_shape", "東京タワー", "CK"),
        ("short_shape", "हिन्दी", "D"),
        ("category", "a1", "LlNd"),
        ("normalize", "Ａ１", "A1"),
        ("is_title", "Word", "True"),
    ],
)
def test_functions(function, token, value):
    assert features.fit([[token]], [f"{function}(word[0])"]).names() == [f"{function}(word[0])={value}"]


def test_repeats_stay_inside_a_sentence():
    vocabulary = features.fit([["a", "A"]], ["repeats1(lower(word[0]))"])
    ids = features.encode(vocabulary, [["b", "a", "A"], ["a", "b", "c"]]).ids.ravel()
    assert [name.endswith("True") for name in vocabulary.names(ids)] == [False, False, True, False, False, False]


def test_gazetteers_take_the_longest_match_whatever_the_case():
    sentence = ["new", "York", "Times", "in", "New", "York", "or", "Paris", "New"]
    vocabulary = features.fit(
        [sentence], ["names(word[0])"], gazetteers={"names": ["New York", "New York Times", "paris"]}
    )
    assert "".join(next(iter(token))[-1] for token in found(vocabulary, sentence)) == "BIEOBEOSO"


def test_ngrams_vectors_and_ready_made_attributes_go_side_by_side():
    token = {"text": "to be to", "vector": [0.5, -2.0], "attributes": {"a:b": -3.0}}
    vocabulary = features.fit([[token]], ["ngrams1(text[0])"])
    words = {"ngrams1(text[0])=to": 2, "ngrams1(text[0])=be": 1}
    assert found(vocabulary, [token]) == [{"vector[0]": 0.5, "vector[1]": -2, "a:b": -3, **words}]


def test_crfpp_templates_with_one_name_share_their_attributes():
    text = "# words nearby\n\nU01:%x[-1,0]\nU01:%x[1,0]\nU02:%x[0,0]/%x[0,2]\nB\nB03:%x[0,2]\n"
    templates, transitions = parse_crfpp(text, "template", ["word", "_", "pos", "label"])
    sentence = [("a", "N"), ("b", "V"), ("a", "N")]
    vocabulary = build(Values(from_sentences([sentence[:2]], columns=["word", "pos"]), {}), templates)
    assert transitions and vocabulary.transitions.names() == ["B03:V"]
    assert found(vocabulary, sentence)[:2] == [{"U01:_B-1": 1, "U01:b": 1, "U02:a/N": 1}, {"U01:a": 2, "U02:b/V": 1}]


def from_file(text, sentence):
    """The vocabulary of a template file, after storing it; and whether the file asks for plain transitions."""
    templates, transitions = parse_crfpp(text, "template", ["word", "label"])
    description, arrays = describe_vocabulary(build(Values(from_sentences([sentence]), {}), templates))
    return restore_vocabulary(json.loads(json.dumps(description)), arrays), transitions


def test_a_line_that_a_template_file_repeats_counts_twice():
    text = "U0:%x[0,0]\nU1:%x[0,0]\nU0:%x[0,0]\nB\nB\n"
    vocabulary, _ = from_file(text, ["a"])
    assert found(vocabulary, ["a"]) == [{"U0:a": 2, "U1:a": 1}]
    again = build(Values(from_sentences([["a"]]), {}), parse_crfpp(text, "template", ["word"])[0], base=vocabulary)
    assert found(again, ["a"]) == found(vocabulary, ["a"])
    assert found(features.fit([["a"]], ["word[0]", "word[0]"]), ["a"]) == [{"word[0]=a": 1}]


@pytest.mark.parametrize(
    ("macro", "values"),
    [
        ("%X[ 0,0]", "élan c++ 24 #"),
        ("%x[@1,0]", "Élan Élan Élan Élan"),
        ("%X[@-3,0]", "c++ c++ c++ c++"),
        ("%x[@6,0]/%x[@-5,0]", "_x+2/_x-1 _x+2/_x-1 _x+2/_x-1 _x+2/_x-1"),
        (r'%t[0,0,"^\u\l*$"]', "true false false false"),
        (r'%t[1,0,"^\u"]', "true false false false"),
        (r'%t[-1,0,"^\W"]', "true false false false"),
        (r'%T[0,0,"C+"]', "false true false false"),
        (r'%t[0,0,"#"]  # a comment with %y', "false false false true"),
        (r'%M[0,0,".?.$"]', "an ++ 24 #"),
        (r'%m[0,0,"\p\p?"]', " ++  #"),
        (r'%m[0,0,"\A"]', " + 2 #"),
        (r'%m[0,0,"\d\d*"]', "  2 "),
    ],
)
def test_wapitis_macros(macro, values):
    sentence = ["Élan", "C++", "24", "#"]
    vocabulary, _ = from_file(f"u:{macro}", sentence)
    assert found(vocabulary, sentence) == [{f"u:{value}": 1} for value in values.split(" ")]


def test_a_star_line_is_for_labels_and_for_pairs_of_them():
    vocabulary, transitions = from_file("*\n*:w=%x[0,0]\n", ["a", "b"])
    assert transitions and vocabulary.names() == ["*", "*:w=a", "*:w=b"] and vocabulary.transitions.names() == ["*:w=b"]


@pytest.mark.parametrize(
    ("term", "value"),
    [
        (r'test(word[0], "^\u\l+\p\d{2}$")', "false"),
        (r'test(word[0], "^\u\l+\p\d{2}")', "true"),
        (r'test(lower(word[0]), "^(é|ß)")', "true"),
        (r'lower(match(word[0], "\A[^\d)]+"))', "élan-"),
        (r'match(word[0], "\"\)|\u0024")', '")'),
    ],
)
def test_regular_expressions_in_our_templates(term, value):
    assert features.fit([['Élan-24")']], [term]).names() == [f"{term}={value}"]


def test_a_vocabulary_that_grows_keeps_its_ids():
    old = features.fit([["a", "b"]], ["word[0]"])
    new = build(Values(from_sentences([["c", "a"]]), {}), [parse("word[0] word[1]", ["word"])], base=old)
    assert new.names()[:3] == [*old.names(), "word[0]=c"] and len(new) == 5
    assert found(new, ["a"]) == [{"word[0]=a": 1, "word[0] word[1]=a|_B+1": 1}]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("pos[0]", "no input column 'pos'; the data has: word"),
        ("label[0]", "no input column 'label'"),
        ("lowr(word[0])", "did you mean 'lower'"),
        ("lower(word[0]", "cannot read"),
        ("", "cannot read"),
        ('test(word[0], "(")', "cannot read the regular expression"),
        ('test(word[0], "[[:upper:]]")', "cannot read the regular expression"),
        (r'test(word[0], "\p{Lu}")', "cannot read the regular expression"),
        ("test(word[0])", "take an expression"),
        ('lower(word[0], "a")', "they alone"),
        pytest.param("lower(" * 3000 + "word[0]" + ")" * 3000, "nests more than 100", id="deep"),
        ("word[99]", "past the limit"),
        ("ngrams2(word[0]) word[1]", "stand alone"),
    ],
)
def test_bad_templates_are_named(template, message):
    with pytest.raises(InputError, match=message):
        features.fit([["a"]], [template])


@pytest.mark.parametrize(
    "line", ["U1:%x[0,1]", "U1:%x[0,7]", "U1:%x[0]", "X1:%x[0,0]", "Basic features", "u:%t[0,0]", 'u:%m[0,0,"a**"]']
)
def test_bad_crfpp_lines_are_named(line):
    with pytest.raises(InputError, match="template:2: "):
        parse_crfpp(f"B\n{line}", "template", ["word", "label"])


@pytest.mark.parametrize(("names", "labels"), [({"B": 1, "O": 0}, [["O"]]), (["O", "O"], [["O"]]), (["O"], ["O"])])
def test_label_ids_are_never_guessed(names, labels):
    with pytest.raises(InputError, match="must be a list"):
        features.encode_labels(names, labels)


def test_doubling_every_line_is_a_quarter_of_the_penalty(tmp_path, caplog):
    def objective(text, l2):
        (tmp_path / "template").write_text(text)
        config = {"data": {"train": TRAIN}, "features": {"template_file": tmp_path / "template"}}
        return run(config | {"model": {"kind": "maxent"}, "train": {"l2": l2}}).metrics["objective"]

    assert objective("U0:%x[0,0]\nB\n" * 2, 1) == pytest.approx(objective("U0:%x[0,0]\nB\n", 0.25), rel=1e-3)
    assert caplog.text.count("asks for plain transitions 2 times") == 1
