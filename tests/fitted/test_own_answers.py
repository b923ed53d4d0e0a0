"""What a user's kind answers is checked, and obeys the tag scheme."""

from itertools import product

import numpy as np
import pytest

from jcrf import InputError, Tagger, chain, kinds, schemes
from jcrf.kinds import _kind

SENTENCES = [["a", "b", "c", "d"]]
LABELS = [["B-X", "I-X", "O", "B-X"]]


def tagger_with(answer, monkeypatch, constraints="bio"):
    kind = kinds.Kind(lambda job: job.fitted({"unused": np.zeros(1)}), answer)
    monkeypatch.setattr(_kind, "registered", {"mine": kind})
    return Tagger.fit(SENTENCES, LABELS, {"model": {"kind": "mine", "constraints": constraints}})


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("field", ["emissions", "transitions", "start", "end", "step_transitions"])
def test_a_score_that_is_nan_or_infinite_is_an_error(field, value, monkeypatch):
    shapes = {"emissions": (1, 4, 3), "transitions": (3, 3), "start": 3, "end": 3, "step_transitions": (1, 3, 3, 3)}
    scores = {name: np.zeros(shape) for name, shape in shapes.items()}
    scores[field].flat[-1] = value
    tagger = tagger_with(lambda model, corpus: kinds.chain_answers(model, corpus, chain.Chain(**scores)), monkeypatch)
    with pytest.raises(InputError, match=f"NaN or infinite, in {field}"):
        tagger.tag(SENTENCES)


def test_sparse_transitions_allow_only_their_steps(monkeypatch):
    in_turn = chain.SparseTransitions([0, 1, 2], [1, 2, 0], np.zeros(3), num_labels=3)
    scores = chain.Chain(np.tile([1.0, 0.0, 0.0], (1, 4, 1)), in_turn)
    tagger = tagger_with(lambda model, corpus: kinds.chain_answers(model, corpus, scores), monkeypatch)
    assert tagger.tag(SENTENCES) == LABELS


def test_nan_in_the_padding_has_no_effect(monkeypatch):
    emissions = np.tile([0.0, 0.0, 1.0], (2, 3, 1))
    steps = np.zeros((2, 2, 3, 3))
    emissions[1, 2] = steps[1, 1] = np.nan
    scores = chain.Chain(emissions, np.zeros((3, 3)), step_transitions=steps)
    tagger = tagger_with(lambda model, corpus: kinds.chain_answers(model, corpus, scores), monkeypatch)
    assert tagger.tag([list("abc"), list("ab")]) == [["O"] * 3, ["O"] * 2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mask": np.array([[1, 0, 1, 1]])}, "mask deletes a token"),
        ({"step_transitions": np.zeros((1, 4, 3, 3))}, r"step_transitions has the shape \(1, 4, 3, 3\)"),
        ({"emissions": np.zeros((1, 3, 3))}, "needs emissions"),
    ],
)
def test_a_chain_that_does_not_fit_the_corpus_is_an_error(changes, message, monkeypatch):
    scores = chain.Chain(**{"emissions": np.zeros((1, 4, 3)), "transitions": np.zeros((3, 3))} | changes)
    tagger = tagger_with(lambda model, corpus: kinds.chain_answers(model, corpus, scores), monkeypatch)
    with pytest.raises(InputError, match=message):
        tagger.tag(SENTENCES)


@pytest.mark.parametrize("constraints", ["bio", "bioes"])
def test_labels_from_marginals_are_the_valid_ones_with_the_most_probability(constraints, monkeypatch):
    def marginals(num_states):
        return np.random.default_rng(0).dirichlet(np.ones(num_states), 40)

    tagger = tagger_with(
        lambda model, corpus: kinds.Answers(model, corpus, marginals(len(model.states))), monkeypatch, constraints
    )
    states = tagger.states
    allowed = schemes.allowed(states, constraints)
    paths = [
        path
        for path in product(range(len(states)), repeat=4)
        if allowed.start[path[0]] and allowed.end[path[-1]] and allowed.transitions[path[:-1], path[1:]].all()
    ]
    for labels, table in zip(tagger.tag(SENTENCES * 10), np.split(marginals(len(states)), 10), strict=True):
        best = max(paths, key=lambda path: table[range(4), path].sum())
        assert labels == schemes.convert([states[state] for state in best], "bio")


def test_marginals_that_are_sure_of_a_forbidden_label_still_give_valid_labels(monkeypatch):
    tagger = tagger_with(lambda model, corpus: kinds.Answers(model, corpus, [[0, 1, 0]] * 2), monkeypatch)
    assert tagger.tag([["a", "b"]]) == [["B-X", "I-X"]]
