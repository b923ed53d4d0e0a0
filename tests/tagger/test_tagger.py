import pickle
import subprocess
import sys
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, replace
from functools import partial
from itertools import product

import jax
import numpy as np
import pytest

from jcrf import InputError, Tagger, _files, chain, data, features, schemes
from jcrf.fitted import LinearAnswers, Weights
from jcrf.fitted._log_linear import params_for
from jcrf.kinds import Kind, Model, States
from jcrf.kinds._kind import registered
from jcrf.models import chain_crf
from tests.paths import ROOT, TEST, TRAIN

SENTENCES = data.read(TEST).sentences


@pytest.fixture(scope="module")
def tagger():
    corpus = data.read(TRAIN)
    return Tagger.fit(corpus.sentences, corpus.labels)


def random_tagger(names, scheme, seed=0, scale=1.0, templates=("word[0]",)):
    vocabulary, rng = features.fit([list("abcda")], templates), np.random.default_rng(seed)
    blank = params_for(vocabulary, len(names), np.float32)
    params = {name: scale * rng.normal(size=each.shape).astype(np.float32) for name, each in blank.items()}
    allowed = scheme and schemes.allowed(names, learnt_as(names, scheme))
    return Tagger(Model("chain_crf", params, States(tuple(names), scheme, allowed), vocabulary))


def learnt_as(names, scheme):
    return "bioes" if "S-X" in names else "bio" if scheme == "iob1" else scheme


def distribution(tagger, sentence):
    """By enumeration, from the public weights and features; keyed by the labels in the user's scheme."""
    params, vocabulary, scheme = tagger.params, tagger.vocabulary, tagger.model.states.scheme
    ids = features.encode(vocabulary, [sentence]).ids[0]
    step_ids = vocabulary.transitions and features.encode(vocabulary.transitions, [sentence]).ids[0]
    weights = {}
    for path in product(range(len(tagger.states)), repeat=len(sentence)):
        labels, score = [tagger.states[i] for i in path], params.start[path[0]] + params.end[path[-1]]
        for t, label in enumerate(path):
            score += params.weights[ids[t], label].sum() + params.bias[label]
            score += params.transitions[path[t - 1], label] if t else 0
            score += params.step_weights[step_ids[t], path[t - 1], label].sum() if t and vocabulary.transitions else 0
        if scheme is None or schemes.convert(labels, learnt_as(tagger.states, scheme)) == labels:
            weights[tuple(schemes.convert(labels, scheme) if scheme else labels)] = np.exp(float(score))
    return {labels: weight / sum(weights.values()) for labels, weight in weights.items()}


@pytest.mark.parametrize(
    ("names", "scheme", "templates"),
    [
        ("O B-X I-X B-Y I-Y", None, ["word[0]"]),
        ("O B-X I-X B-Y I-Y", "bio", ["word[0]"]),
        ("O B-X I-X B-Y I-Y", "iob1", ["word[0]"]),
        ("O B-X I-X E-X S-X", "bioes", ["word[0]"]),
        ("O B-X I-X E-X S-X S-Y", "bio", ["word[0]"]),
        ("O B-X I-X E-X S-X S-Y", "iob1", ["word[0]"]),
        ("O B-X I-X E-X S-X S-Y", "ioe2", ["word[0]"]),
        ("O B-X I-X B-Y I-Y", "bio", ["word[0]", "transition: word[0]"]),
    ],
)
def test_every_answer_equals_enumeration(names, scheme, templates):
    for seed, sentence in enumerate([list("abca"), list("dcb"), list("badc")]):
        tagger = random_tagger(names.split(), scheme, seed, templates=templates)
        truth = distribution(tagger, sentence)
        ranked = sorted(truth, key=truth.get, reverse=True)
        assert tagger.tag([sentence]) == [list(ranked[0])]
        assert tagger.top_k([sentence], 3) == [[(list(y), pytest.approx(truth[y], abs=1e-5)) for y in ranked[:3]]]
        for t, row in enumerate(tagger.marginals([sentence])[0]):
            assert row == pytest.approx({k: sum(p for y, p in truth.items() if y[t] == k) for k in row}, abs=1e-5)
        spans = Counter()
        for labels, probability in truth.items():
            spans.update(dict.fromkeys(schemes.spans(labels), probability))
        found = {(*entity.tokens, entity.type): entity.probability for entity in tagger.entities([sentence])[0]}
        assert found == pytest.approx({span: spans[span] for span in schemes.spans(ranked[0])}, abs=1e-5)


def test_the_probability_of_a_run_equals_enumeration():
    tagger, sentence = random_tagger(["O", "author", "e-mail"], None, seed=1), list("abbca")
    runs = Counter()
    for labels, probability in distribution(tagger, sentence).items():
        runs.update(dict.fromkeys(schemes.spans(labels, "runs"), probability))
    found = {(*each.tokens, each.type): each.probability for each in tagger.answers([sentence]).entities("runs")[0]}
    best = schemes.spans(tagger.tag([sentence])[0], "runs")
    assert best and found == pytest.approx({span: runs[span] for span in best}, abs=1e-5)
    with pytest.raises(InputError, match="scheme=runs"):
        tagger.entities([sentence])


def test_an_entity_needs_its_neighbours_not_to_continue_it():
    uniform = random_tagger(["B-X", "I-X", "O"], "bio", scale=0)
    assert uniform.marginals([list("abc")])[0][0]["B-X"] == pytest.approx(0.615, abs=1e-3)
    assert uniform.entities([list("abc")])[0][0] == ("a", "X", 0, 1, (0, 1), pytest.approx(0.385, abs=1e-3))


@pytest.mark.parametrize("scheme", [None, "bio", "iob1"])
@pytest.mark.parametrize("scale", [1, 10, 1e4])
def test_the_marginals_equal_the_chain_ones_however_far_apart_the_scores(scheme, scale):
    tagger = random_tagger(["O", "B-X", "I-X", "B-Y", "I-Y"], scheme, scale=scale)
    answers = tagger.answers([list("ab"), [], list("dcbadcba"), list("c"), list("bca")])
    c = answers.chain()
    expected = np.array(chain.marginals(c))
    if scheme == "iob1":  # B stays only after a label of its own type
        pairs = np.pad(chain.pair_marginals(c), ((0, 0), (1, 0), (0, 0), (0, 0)))
        for b in (1, 3):
            moved = expected[..., b] - pairs[..., b : b + 2, b].sum(-1)
            expected[..., b : b + 2] += moved[..., None] * [-1, 1]
    np.testing.assert_allclose(answers.label_marginals, expected[c.mask], atol=1e-5)


def test_a_path_that_is_all_but_lost_and_then_wins_is_found():
    """Only B-X can open the long run of I-X, which the first half of the sentence is against."""
    tagger = random_tagger(["O", "I-X", "B-X"], "bio", scale=0)
    weights = np.array([[70, 0, -70], [-70, 10, -70], [0, 0, 0], [0, 0, 0]], np.float32)
    model = replace(tagger.model, params=tagger.model.params | {"weights": weights})
    model.states.allowed.transitions[:, 2] = False
    assert Tagger(model).marginals([list("c" + "a" * 12 + "b" * 19)])[0][6]["I-X"] == pytest.approx(1)


def test_the_chain_is_that_of_the_pure_functions(tagger):
    pure = chain_crf.potentials(tagger.params, features.encode(tagger.vocabulary, SENTENCES))
    pure, own = chain.constrain(pure, *schemes.allowed(tagger.labels, "bio")), tagger.chain(SENTENCES)
    np.testing.assert_allclose(chain.log_partition(own), chain.log_partition(pure), rtol=1e-5)
    assert [[tagger.labels[i] for i in row if i >= 0] for row in chain.viterbi(own)[0].tolist()] == tagger.tag(
        SENTENCES
    )


def test_empty_input_and_batch_mates(tagger):
    assert tagger.tag([]) == tagger.marginals([]) == tagger.entities([]) == tagger.top_k([]) == []
    assert tagger.tag([[]]) == tagger.marginals([[]]) == tagger.entities([[]]) == [[]]
    assert tagger.top_k([[]]) == [[([], 1.0)]]
    assert tagger.tag([[], *SENTENCES, []]) == [[], *(tagger.tag([sentence])[0] for sentence in SENTENCES), []]
    assert len(tagger.top_k([["Paris"]], 9)[0]) == 4


def test_new_lengths_do_not_compile_again(tagger, caplog):
    tagger.top_k([["a", "b"]])
    with jax.log_compiles():
        for length in range(2, 33):
            assert len(tagger.top_k([["a"] * length])[0][0].labels) == len(tagger.tag([["a"] * length])[0]) == length
    assert "Compiling" not in caplog.text


def test_raw_text_keeps_its_offsets(tagger):
    text = "She  reads the New York Times in New York."
    found = tagger.entities(tagger.tokenize([text]))[0]
    assert [(text[each.start : each.end], each.type) for each in found] == [
        ("New York Times", "ORG"),
        ("New York", "LOC"),
    ]


def test_no_valid_path_is_an_error():
    tagger = random_tagger(["B", "E", "M"], "bmes")
    for method in (tagger.tag, tagger.marginals, tagger.top_k):
        with pytest.raises(InputError, match=r"sequence 1, token 0: .* no valid bmes sequence"):
            method([["a", "b"], ["a"]])


def test_a_string_is_not_a_list_of_texts():
    with pytest.raises(InputError, match="list of strings"):
        Tagger.fit([["a"]], [["O"]], {"model": {"kind": "hmm"}}).tokenize("New York")


def test_any_string_survives_saving_and_loading(tmp_path):
    odd = [":", "\\", "#", "😀", "\u3000", "\u2028", "", "a b", "\0", "\ud800", "?", "a|b"]
    config = {"features": {"templates": ["word[0]"]}, "data": {"partial_labels": False}, "train": {"l2": 0.01}}
    Tagger.fit([odd], [odd], config).save(tmp_path / "m")
    assert Tagger.load(tmp_path / "m").tag([odd]) == [odd]


def test_the_same_seed_gives_the_same_file(tagger, tmp_path):
    tagger.save(tmp_path / "a")
    Tagger.fit(data.read(TRAIN)).save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_pickles_threads_and_many_loads_agree_and_leave_no_files(tagger, tmp_path):
    tagger.save(tmp_path / "m")
    copies = [pickle.loads(pickle.dumps(tagger)), *(Tagger.load(tmp_path / "m") for _ in range(4))] * 3
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda each: (each.tag(SENTENCES), each.marginals(SENTENCES[:2])), copies))
    assert answers == [(tagger.tag(SENTENCES), tagger.marginals(SENTENCES[:2]))] * 15
    assert [path.name for path in tmp_path.iterdir()] == ["m"]
    with pytest.raises(FrozenInstanceError):
        tagger.model = None
    assert not tagger.params.weights.flags.writeable


def test_a_cut_or_corrupted_model_is_refused_or_unharmed(tagger, tmp_path):
    tagger.save(path := tmp_path / "m")
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for at in [*rng.integers(0, 1500, 60), *rng.integers(0, len(whole), 60)]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1 << rng.integers(8)]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                assert Tagger.load(path).tag(SENTENCES) == tagger.tag(SENTENCES)
            except InputError as error:
                assert str(path) in str(error)


@pytest.mark.parametrize("kind", ["chain_crf", "own"])
@pytest.mark.parametrize("name", ["weights", "bias", "transitions", "end"])
def test_a_model_whose_weights_do_not_fit_its_attributes_and_labels_is_refused(
    tagger, kind, name, tmp_path, monkeypatch
):
    monkeypatch.setitem(registered, "own", Kind(fit=None, answer=LinearAnswers, weights=Weights))
    params = tagger.model.params | {name: tagger.model.params[name][1:]}
    Tagger(replace(tagger.model, kind=kind, params=params)).save(tmp_path / "m")
    with pytest.raises(InputError, match=f"m: is a damaged model: {name} must be floats of the shape"):
        Tagger.load(tmp_path / "m")


def test_a_newer_format_is_refused(tagger, tmp_path):
    (tmp_path / "m").write_bytes(_files.to_bytes("model", 99, {}, {}))
    with pytest.raises(InputError, match="format version 99, which needs a newer jcrf"):
        Tagger.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("sentences", "message"),
    [("New York", "list of lists"), (["New York"], r"sentences\[0\] must be a list"), ([[("a", "b")]], "columns")],
)
def test_a_string_in_place_of_a_sentence_is_an_error(tagger, sentences, message):
    with pytest.raises(InputError, match=message):
        tagger.tag(sentences)


def test_scores_that_overflow_are_an_error(tagger):
    huge = tagger.model.params | {"weights": np.full_like(tagger.params.weights, 3e38)}
    with pytest.raises(InputError, match="overflow"):
        Tagger(replace(tagger.model, params=huge)).tag(SENTENCES)


FORKED = """
import multiprocessing, sys, jcrf
tagger, sentences = jcrf.Tagger.load(sys.argv[1]), [["Anna", "saw", "New", "York"]]
def answers(_):
    found = tagger.entities(sentences), tagger.top_k(sentences), tagger.marginals(sentences)
    return *found, tagger.explain(*sentences, 0)
first = answers(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(answers, range(2)) == [first] * 2 and first[0][0] and "jax" not in sys.modules
"""


@pytest.mark.parametrize("name", ["chain_crf", "transitions", "hmm"])
def test_no_answer_needs_jax_so_workers_can_fork(name):
    subprocess.run([sys.executable, "-c", FORKED, ROOT / f"tests/stored/1/{name}.jcrf"], check=True, timeout=60)


def test_too_many_candidates_for_a_long_sequence_are_refused(tagger):
    with pytest.raises(InputError, match=r"sequence 1, token 0: 1,000 candidates .* past the limit"):
        tagger.top_k([["a"], ["a"] * 10_001], 1000)


def test_memory_grows_with_the_length_and_no_faster(tagger):
    def peak(length):
        tracemalloc.start()
        answers = tagger.answers([["New", "York", "is", "big"] * (length // 4)])
        assert answers.entities()[0] and answers.top_k(3) and answers.marginals()
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    assert peak(1600)[0] < 4.4 * peak(400)[0]


def test_a_corpus_large_enough_for_threads_gets_the_answers_of_its_parts(tagger):
    copies = 20_000 // sum(map(len, SENTENCES))
    for answer in tagger.tag, tagger.marginals, tagger.entities, partial(tagger.entities, min_probability=0.1):
        assert answer([[], *SENTENCES] * copies) == answer([[], *SENTENCES]) * copies
