from itertools import product

import pytest

from jcrf import InputError, metrics, schemes

LABELS = {
    "bio": "O B-X I-X B-Y I-Y",
    "iob1": "O B-X I-X B-Y I-Y",
    "bioes": "O B-X I-X E-X S-X S-Y",
    "bmes": "B M E S",
}


@pytest.mark.parametrize("scheme", LABELS)
def test_the_allowed_sequences_are_those_that_spell_their_own_entities(scheme):
    names = LABELS[scheme].split()
    transitions, start, end = schemes.allowed(names, scheme)
    for ids in (ids for length in (1, 2, 3, 4) for ids in product(range(len(names)), repeat=length)):
        labels = [names[i] for i in ids]
        valid = start[ids[0]] and end[ids[-1]] and transitions[ids[:-1], ids[1:]].all()
        assert valid == (schemes.convert(labels, scheme) == labels)
        assert valid == (schemes.spans(labels, scheme) == schemes.spans(labels))
        for other in LABELS:
            assert schemes.spans(schemes.convert(labels, other)) == schemes.spans(labels)


@pytest.mark.parametrize(
    ("labels", "scheme"),
    [
        ("B-X I-X O", "bio"),
        ("b-x i-x o", "bio"),
        ("I-X B-X", "iob1"),
        ("B-X E-X S-Y", "bioes"),
        ("B-X L-X U-Y", "bioes"),
        ("B M E S", "bmes"),
        ("B-X O I-X", None),
        ("NN S VB", None),
        ("O O", None),
    ],
)
def test_detect(labels, scheme):
    assert schemes.detect([labels.split()]) == scheme


def test_a_label_outside_the_scheme_is_named():
    with pytest.raises(InputError, match="'E-X' does not belong to the bio scheme"):
        schemes.allowed(["B-X", "E-X"], "bio")


@pytest.mark.parametrize(
    ("gold", "predicted", "lenient", "strict"),
    [
        ("B-X I-X", "I-X I-X", 1, 0),
        ("B-X E-X S-X", "B-X I-X S-X", 1, 2 / 3),
        ("B E B E", "B I I E", 0, 0),
        ("I-X I-X O I-X", "B-X I-X O I-X", 1, 2 / 3),
    ],
)
def test_lenient_and_strict_f1(gold, predicted, lenient, strict):
    found = [metrics.score([gold.split()], [predicted.split()], strict=each).entities.f1 for each in (False, True)]
    assert found == pytest.approx([lenient, strict])


def test_labels_with_no_scheme_get_token_scores_only():
    scores = metrics.score([["NN", "VB", "-LRB-", "NN"]], [["NN", "NN", "-LRB-", "NN"]])
    assert scores.summary() == {"accuracy": 0.75, "precision": None, "recall": None, "f1": None, "macro_f1": 0.6}
    assert scores.confusion["VB", "NN"] == 1


def test_types_split_at_the_first_hyphen_and_entities_end_with_the_sequence():
    scores = metrics.score([["B-creative-work"], ["I-creative-work"]], [["B-creative-work"], ["O"]])
    assert scores.by_type == {"creative-work": metrics.Counts(gold=2, found=1, correct=1)}


def test_unequal_lengths_are_refused():
    with pytest.raises(InputError, match="sequence 0 has 2 gold labels but 1"):
        metrics.score([["O", "O"]], [["O"]])
