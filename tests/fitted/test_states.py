"""The states that training is told of, where some labels are unknown or break their scheme."""

from itertools import product

import numpy as np
import pytest

from jcrf import Tagger, data, metrics, schemes
from jcrf._encoding._targets import targets_of
from jcrf.data._internal import from_sentences
from tests.paths import TEST, TRAIN


def targets(rows, constraints="auto", **options):
    rows = [row.split() for row in rows]
    return targets_of(from_sentences([["w"] * len(row) for row in rows], rows), constraints, True, **options)


def allowed_states(found):
    return [set(np.array(found.states.names)[row].tolist()) for row in found.sets[found.ids]]


@pytest.mark.parametrize(("own", "finer"), [("iob1", "bio"), ("iob1", "bioes"), ("bio", "bioes"), ("ioe2", "bmes")])
def test_beside_an_unknown_label_a_token_may_have_each_state_that_some_completion_gives_it(own, finer):
    names = ["O", "B-X", "I-X", "B-Y", "I-Y"]
    valid = {tuple(schemes.convert(labels, own)) for labels in product(names, repeat=4)}
    whole = sorted(map(" ".join, valid))
    for hidden, labels in product([1, 2], sorted(valid)[::7]):
        partial = [*labels[:hidden], "?", *labels[hidden + 1 :]]
        completions = [each for each in valid if all(a in ("?", b) for a, b in zip(partial, each, strict=True))]
        expected = [set(states) for states in zip(*(schemes.convert(each, finer) for each in completions), strict=True)]
        found = targets([" ".join(partial), *whole], "auto" if finer == "bio" else finer)
        assert found.states.scheme == own
        for i, states in enumerate(allowed_states(found)[:4]):
            most = {0: len(found.states), 1: 2}.get(abs(i - hidden), 1)
            assert expected[i] <= states and len(states) <= most


def test_alternatives_are_converted_too():
    found = targets(["I-X I-X|I-Y I-Y", "I-X B-X O I-Y"])
    assert allowed_states(found)[:3] == [{"B-X"}, {"I-X", "B-Y"}, {"B-Y", "I-Y"}]


@pytest.mark.parametrize("kind", ["chain_crf", "hmm"])
def test_one_unknown_label_in_iob1_changes_neither_the_scheme_nor_the_answers(kind):
    train = data.read(TRAIN)
    sentences = data.read(TEST).sentences
    labels = [schemes.convert(row, "iob1") for row in train.labels]
    config = {"model": {"kind": kind}}
    whole = Tagger.fit(train.sentences, labels, config)
    labels[0][labels[0].index("O")] = "?"
    partial = Tagger.fit(train.sentences, labels, config)
    assert partial.states == whole.states and partial.labels == whole.labels
    same = [ours == theirs for ours, theirs in zip(partial.tag(sentences), whole.tag(sentences), strict=True)]
    assert np.mean(same) > 0.95


@pytest.mark.parametrize(
    ("good", "slip", "scheme", "learnt"),
    [
        ("B-X I-X O", "O I-X I-X", "bio", "O B-X I-X"),
        ("B-X I-X O", "B-X E-X O", "bio", "B-X I-X O"),
        ("I-X B-X O I-X", "O B-X I-X", "iob1", "O B-X I-X"),
        ("B-X I-X L-X U-X", "B-X I-X O", "bioes", "B-X L-X O"),
        ("B M E S", "B B E", "bmes", "S B E"),
    ],
)
def test_a_slip_is_read_as_the_scorer_reads_it_and_the_constraints_stay(good, slip, scheme, learnt):
    found = targets([slip, good, good, good])
    assert found.states.scheme == scheme and found.states.allowed is not None
    assert allowed_states(found)[:3] == [{state} for state in learnt.split()]
    as_written = targets([slip, good, good, good], repair=False)
    assert as_written.states.scheme is None and allowed_states(as_written)[:3] == [{each} for each in slip.split()]


def test_one_unknown_label_costs_wikigold_nothing(data_dir):
    train, test = (data.read(f"dataset:wikigold/{part}") for part in ("train", "test"))
    labels = train.labels
    labels[0][0] = "?"
    found = Tagger.fit(train.sentences, labels).tag(test.sentences)
    assert metrics.score(test.labels, found).entities.f1 > 0.53
