"""Each tag scheme allows, reads and spells the same sequences."""

from itertools import product

import pytest

from jcrf import InputError, schemes

LABELS = {
    "bio": "O B-X I-X B-Y I-Y",
    "iob1": "O B-X I-X B-Y I-Y",
    "bioes": "O B-X I-X E-X S-X S-Y",
    "bmes": "B M E S",
    "ioe1": "O I-X E-X I-Y E-Y",
    "ioe2": "O I-X E-X I-Y E-Y",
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
        ("I-X E-X I-X O", "ioe1"),
        ("I-X E-X O E-Y", "ioe2"),
        ("S M L", None),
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
