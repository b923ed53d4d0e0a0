"""Segments, second order and margin losses from a config. Models and gradients are held to enumeration."""

import itertools
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from jcrf import InputError, Tagger, features, schemes
from jcrf._encoding import _targets
from jcrf.data._internal import from_sentences
from jcrf.features._internal import encode_segments
from jcrf.kinds._built_in import _text_classes, semi_markov_crf

WORDS = [list(text) for text in ("abcab", "bca", "cabbc", "c", "abab", "ccab", "bcac")]
BIO = [
    [{"B": "B-X", "I": "I-X", "Y": "B-Y"}.get(x, x) for x in row]
    for row in ("BIOBI", "BII", "OBIBO", "Y", "BIBI", "YOBI", "BIIY")
]
NAMES, L2 = ["B-X", "B-Y", "I-X", "O"], 0.1


def fit(labels=BIO, train=(), features=(), **model):
    config = {"features": {"templates": ["word[0]"], "pairs": "all", **dict(features)}, "model": model}
    precise = {} if model.get("loss") in ("hinge", "perceptron") else {"tolerance": 1e-8}
    return Tagger.fit(WORDS, labels, config | {"train": {"l2": L2, **precise, **dict(train)}})


def reloaded(tagger, tmp_path):
    tagger.save(tmp_path / "model.jcrf")
    return Tagger.load(tmp_path / "model.jcrf")


def one_hot(words, tagger):
    """[tokens, attributes]"""
    ids, values, _ = features.encode(tagger.vocabulary, [words])
    return (np.eye(len(tagger.vocabulary))[ids[0]] * values[0, ..., None]).sum(1)


def chain_counts(x, path, k):
    """How often a path, which lists states for each token, uses each weight, in the order of `flat`."""
    y = np.array([np.isin(range(k), states) for states in path], float)
    return np.concatenate([(x.T @ y).ravel(), (y[:-1].T @ y[1:]).ravel(), y[0], y[-1]])


def flat(params, more=()):
    return np.concatenate([params[name].ravel() for name in ("weights", "transitions", "start", "end", *more)])


def assert_optimal(weights, counts, golds, costs=None):
    """The gradient of the objective is 0, by enumeration. `counts` has a row for each path of each sentence."""
    gradient = 2 * L2 * weights
    for i, (rows, gold) in enumerate(zip(counts, golds, strict=True)):
        gradient += softmax(rows @ weights + (costs[i] if costs else 0)) @ rows - rows[gold]
    assert_allclose(gradient, 0, atol=5e-3)


def assert_answers(tagger, words, labellings, scores):
    """The best labels, the marginals and the entities' probabilities are those of these scored labellings."""
    probabilities = softmax(scores)
    assert tagger.tag([words]) == [labellings[scores.argmax()]]
    for t, found in enumerate(tagger.marginals([words])[0]):
        assert found == pytest.approx(
            {x: probabilities[[y[t] == x for y in labellings]].sum() for x in found}, abs=1e-5
        )
    for entity in tagger.entities([words])[0]:
        holds = [(*entity.tokens, entity.type) in schemes.spans(y) for y in labellings]
        assert entity.probability == pytest.approx(probabilities[holds].sum(), abs=1e-5)


@cache
def every(length):
    return [list(labels) for labels in itertools.product(NAMES, repeat=length)]


def is_valid(labels):
    return schemes.convert(labels, "bio") == labels


def test_second_order_with_costs_reaches_the_optimum_and_answers_as_enumeration(monkeypatch, tmp_path):
    monkeypatch.setattr(_targets, "RARE_PAIR", 0.06)  # so that some pairs have no state
    tagger = reloaded(fit(order=2, loss="softmax_margin", cost={"B-X": {"O": 3}}), tmp_path)
    states, k = list(tagger.states), len(tagger.states)
    assert tagger.labels == tuple(NAMES) and "I-X after B-X" in states and "O after B-Y" not in states

    def counts(words):
        """A token uses the weights of its label, and those of its pair if that is a state."""
        named = ([[b, f"{b} after {a}"] for a, b in itertools.pairwise(["", *y])] for y in every(len(words)))
        paths = ([[states.index(name) for name in names if name in states] for names in path] for path in named)
        x = one_hot(words, tagger)
        return np.array([chain_counts(x, path, k) for path in paths])

    unfold = np.linalg.inv([[state.split()[0] == name or state == name for state in states] for name in states])
    params = {name: array @ unfold for name, array in tagger.model.params.items()}
    weights = flat(params | {"transitions": unfold.T @ params["transitions"]})
    price = {pair: 3 if pair == ("B-X", "O") else pair[0] != pair[1] for pair in itertools.product(NAMES, repeat=2)}
    costs = [
        np.array([sum(price[pair] for pair in zip(gold, y, strict=True)) for y in every(len(gold))]) for gold in BIO
    ]
    assert_optimal(weights, map(counts, WORDS), [every(len(y)).index(y) for y in BIO], costs)
    valid = [is_valid(y) for y in every(4)]
    assert_answers(
        tagger, list("bcab"), list(itertools.compress(every(4), valid)), counts(list("bcab"))[valid] @ weights
    )
    assert tagger.explain(list("bcab"), 2).margin > 0


def test_second_order_takes_partial_labels_and_learns_what_the_first_cannot():
    labels = [list("AABBAABB"), list("AA?BAAB")]
    words, config = [["x"] * len(y) for y in labels], {"features": {"templates": ["bias"]}, "model": {"order": 2}}
    assert Tagger.fit(words, labels, config | {"train": {"l2": 0.01}}).tag([["x"] * 12]) == [list("AABB" * 3)]


@pytest.mark.parametrize("loss", ["hinge", "perceptron"])
def test_a_step_of_a_margin_loss_is_that_of_enumeration_and_averaging_takes_the_mean(loss):
    """The first step leaves ties, which the distinct weights of the sequences break."""
    train = {"optimizer": "sgd", "learning_rate": 0.7, "schedule": "constant", "l2": 0, "average": False}
    train["batch_size"] = len(WORDS)
    config = {
        "features": {"templates": ["word[0]"], "pairs": "all"},
        "model": {"loss": loss, "cost": 2.5 if loss == "hinge" else None},
    }
    shares = np.random.default_rng(0).random(len(WORDS))
    one, two, mean = (
        Tagger.fit(WORDS, BIO, config | {"train": train | more}, weights=shares)
        for more in ({"epochs": 1}, {"epochs": 2}, {"epochs": 2, "average": True})
    )
    weights, gradient = flat(one.model.params), 0
    for words, gold, share in zip(WORDS, BIO, shares, strict=True):
        x, labellings = one_hot(words, one), every(len(words))
        rows = np.array([chain_counts(x, [NAMES.index(label) for label in y], 4) for y in labellings])
        scores = rows @ weights + 2.5 * (loss == "hinge") * (np.array(labellings) != gold).sum(1)
        gradient += share * (rows[scores.argmax()] - rows[labellings.index(gold)])
    assert_allclose(flat(two.model.params), weights - 0.7 * gradient / len(WORDS), atol=1e-5)
    assert_allclose(flat(mean.model.params), (weights + flat(two.model.params)) / 2, atol=1e-6)


def test_on_small_data_a_perceptron_learns_from_one_sequence_at_a_time():
    fit_with = {"model": {"loss": "perceptron"}, "train": {"epochs": 2}, "features": {"templates": ["word[0]"]}}
    by_default = Tagger.fit(WORDS, BIO, fit_with)
    singly = Tagger.fit(WORDS, BIO, fit_with | {"train": {"epochs": 2, "batch_size": 1}})
    assert_allclose(flat(by_default.model.params), flat(singly.model.params))


@pytest.mark.parametrize("scheme", ["bio", "iob1"])
def test_the_semi_markov_crf_reaches_the_optimum_and_answers_as_enumeration(scheme, monkeypatch, tmp_path):
    if scheme == "bio":  # the classes of texts are not stored, so they could not be checked
        monkeypatch.setattr(semi_markov_crf, "with_classes", lambda ids, gold, types, count: (ids, np.full(count, -1)))
    listed = {"gazetteers": {"known": ["ab", "bca"]}, "templates": ["known(word[0])"]}
    tagger = reloaded(fit([schemes.convert(y, scheme) for y in BIO], features=listed, kind="semi_markov_crf"), tmp_path)
    params, types = tagger.model.params, ["X", "Y", ""]
    known = np.frombuffer(bytes.fromhex(params["attributes"]), "<u8")

    def possible(words):
        """Y has no I, and in IOB1 no B either; and no segment is longer than the longest in training."""
        pairs = [["B-Y", "I-X"], *([["B-Y", "B-Y"]] if scheme == "iob1" else [])]
        valid = (
            y for y in every(len(words)) if is_valid(y) and not any(list(x) in pairs for x in itertools.pairwise(y))
        )
        return [y for y in valid if all(end - begin <= 3 for begin, end, _ in schemes.spans(y))]

    def counts(words):
        x, ids = one_hot(words, tagger), encode_segments(tagger.vocabulary, from_sentences([words]), known, 3)
        rows = []
        for y in possible(words):
            tags, whole = schemes.convert(y, "bioes"), np.zeros((len(known) + 1, 3))
            for begin, end, kind in [*schemes.spans(y), *((t, t + 1, "") for t, label in enumerate(y) if label == "O")]:
                whole[ids[end - 1, end - begin - 1], types.index(kind)] += 1
            path = [3 * max("SBIE".find(tag[0]), 0) + types.index(tag[2:]) for tag in tags]
            rows.append(np.append(chain_counts(x, path, 12), whole[:-1]))
        return np.array(rows)

    weights = flat(params, ["step_weights"])
    if scheme == "bio":
        assert_optimal(weights, map(counts, WORDS), [possible(y).index(y) for y in BIO])
        assert len(known) == 3 + 3 + 4 + 1  # the lengths, their shapes, the texts ab, bca, b and c, and the gazetteer
        words = list("bcaab")
        assert_answers(tagger, words, possible(words), counts(words) @ weights)
        chances, spelled = np.exp(counts(words) @ weights), list(map(schemes.spans, possible(words)))
        exact = {span: chances @ [span in each for each in spelled] / chances.sum() for span in set().union(*spelled)}
        likely = {(*each.tokens, each.type): each.probability for each in tagger.entities([words], 0.001)[0]}
        assert max(exact, key=exact.get) in likely and likely == pytest.approx({x: exact[x] for x in likely}, abs=1e-5)
    assert tagger.tag([*WORDS, []]) == [*(schemes.convert(y, scheme) for y in BIO), []]
    assert [sum(each.values()) for each in tagger.marginals([list("abab")])[0]] == pytest.approx([1] * 4)


def test_a_candidates_class_leaves_the_candidate_out():
    """Text 0 is a segment once. Text 1 is one twice, of the type 1, and occurs a third time."""
    ids = np.array([[2, 0], [2, 1], [2, 1], [2, 1], [2, -1]])
    trained, class_of = _text_classes.with_classes(ids, np.array([0, 1, 2]), np.array([0, 1, 1]), 3)
    first = 3 + _text_classes.CLASSES
    once_in_two, twice_in_two, twice_in_three = first + 2, first + 5 + 4, first + 5 + 3
    assert trained[:, 1:].tolist() == [[-1, -1], [1, once_in_two], [1, once_in_two], [1, twice_in_two], [-1, -1]]
    assert class_of.tolist() == [3 + 4, twice_in_three, -1]


def test_a_semi_markov_crf_takes_runs_of_a_label_and_tokens_with_no_text(tmp_path):
    labels = [["title", "title", "year"], ["title", "year", "year"]]
    tokens = [[{"attributes": {label: 1}} for label in row] for row in labels]
    tagger = Tagger.fit(tokens, labels, {"data": {"scheme": "runs"}, "model": SEMI})
    assert [(each.type, each.tokens) for each in tagger.entities(tokens)[0]] == [("title", (0, 2)), ("year", (2, 3))]
    assert tagger.tag([]) == [] and tagger.tag([[]]) == [[]]
    tagger.save(tmp_path / "model.jcrf")
    with pytest.raises(InputError, match="a model of the kind semi_markov_crf cannot be started from"):
        Tagger.fit(tokens, labels, {"train": {"init": tmp_path / "model.jcrf"}})


SEMI = {"kind": "semi_markov_crf"}
IOB1 = [["I-X", *["O"] * (len(row) - 1)] for row in WORDS]
PARTIAL = [*BIO[:-1], ["?", "O", "O", "O"]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (SEMI | {"max_length": 2}, "sequence 1, token 0: a segment has 3 tokens, but model.max_length is 2"),
        (SEMI | {"max_length": 10**8}, "past the limit"),
        (SEMI | {"labels": [[x.upper() + "N" for x in row] for row in WORDS]}, "needs labels that spell segments"),
        (SEMI | {"labels": PARTIAL}, "sequence 6, token 0: semi_markov_crf takes no partial labels"),
        (SEMI | {"loss": "hinge"}, "model.loss: has no effect on the kind semi_markov_crf"),
        ({"kind": "hmm", "order": 2}, "model.order: has no effect on the kind hmm"),
        ({"max_length": 3}, "it is for the kind semi_markov_crf"),
        ({"order": 3}, "model.order: should be less than or equal to 2"),
        ({"order": 2, "features": {"templates": ["bias", "transition: word[0]"]}}, "takes no transition templates"),
        ({"loss": "marginal"}, "model.loss: should be 'likelihood', 'softmax_margin', 'hinge' or 'perceptron'"),
        ({"loss": "hinge", "train": {"optimizer": "lbfgs"}}, "lbfgs needs a smooth loss"),
        ({"loss": "hinge", "labels": PARTIAL}, "has a partial label"),
        ({"loss": "hinge", "cost": {"B-Z": {"O": 2}}}, "model.cost: the data has no label 'B-Z'"),
        ({"loss": "hinge", "labels": IOB1, "cost": {"B-X": {"O": 2}}}, "'B-X' only parts two entities"),
        ({"loss": "hinge", "train": {"l1": 0.1}}, "train.l1: needs lbfgs and so a smooth loss"),
        ({"loss": "hinge", "cost": -1}, "model.cost: should be greater than or equal to 0"),
        ({"loss": "hinge", "cost": {"O": {"B-X": -1}}}, "model.cost.O: should be greater than or equal to 0; got -1"),
        ({"cost": 2}, "model.cost has an effect only where"),
    ],
)
def test_what_cannot_be_trained_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        fit(**given)
