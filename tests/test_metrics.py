"""Scores by entity and by token, beside seqeval's."""

import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval import scheme as peer_schemes
from seqeval.metrics import classification_report

from jcrf import InputError, metrics, schemes

SCHEMES = ["bio", "iob1", "bioes", "bmes", "ioe1", "ioe2"]
PEERS = {
    "IOB1": ("iob1", "BI"),
    "IOB2": ("bio", "BI"),
    "IOE1": ("ioe1", "IE"),
    "IOE2": ("ioe2", "IE"),
    "IOBES": ("bioes", "BIES"),
    "BILOU": ("bioes", "BILU"),
}


@pytest.mark.parametrize(
    ("gold", "predicted", "lenient", "strict"),
    [
        ("B-X I-X", "I-X I-X", 1, 0),
        ("B-X E-X S-X", "B-X I-X S-X", 1, 2 / 3),
        ("B E B E", "B I I E", 0, 0),
        ("I-X I-X O I-X", "B-X I-X O I-X", 1, 1 / 2),
    ],
)
def test_lenient_and_strict_f1(gold, predicted, lenient, strict):
    found = [metrics.score([gold.split()], [predicted.split()], strict=each).entities.f1 for each in (False, True)]
    assert found == pytest.approx([lenient, strict])


@pytest.mark.parametrize("peer", PEERS)
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_scores_equal_seqevals(peer, data):
    scheme, prefixes = PEERS[peer]
    label = st.sampled_from(["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in ("X", "Y-Z"))])
    rows = data.draw(st.lists(st.lists(st.tuples(label, label, st.booleans()), min_size=3), min_size=3, max_size=6))
    gold = [[truth for truth, _, _ in row] for row in rows]
    predicted = [[guess if is_noise else truth for truth, guess, is_noise in row] for row in rows]
    for strict in (True, False):
        sides, options = [gold, predicted], {"mode": "strict", "scheme": getattr(peer_schemes, peer)} if strict else {}
        if not strict:  # seqeval's lenient mode does not know L and U
            sides = [[[x.replace("L-", "E-").replace("U-", "S-") for x in row] for row in side] for side in sides]
        by_type = metrics.score(gold, predicted, strict=strict, scheme=scheme).by_type
        ours = {name: (each.precision, each.recall, each.f1, each.gold) for name, each in by_type.items()}
        with warnings.catch_warnings(action="ignore"):
            report = classification_report(*sides, output_dict=True, zero_division=0, **options)
        assert ours == {name: pytest.approx(tuple(row.values())) for name, row in report.items() if "avg" not in name}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_strict_scores_find_the_scheme_of_gold_labels_with_a_slip(scheme):
    rows = ["B-X I-X B-X O B-Y", "B-X O B-Y I-Y I-Y B-Y I-Y", "O B-X I-X O"]
    gold = [schemes.convert(row.split(), scheme) for row in rows]
    assert metrics.score(gold, gold, strict=True).entities == (7, 7, 7)
    gold.append(["O", "X"])
    assert metrics.score(gold, gold, strict=True).entities == (7, 7, 7)


def test_predictions_settle_a_scheme_that_the_gold_labels_leave_open():
    gold = [["I-X", "I-X", "O", "I-Y"]]
    assert metrics.score(gold, [["I-X", "E-X", "I-X", "I-Y"]], strict=True).entities == (2, 3, 2)


@pytest.mark.parametrize(
    "names",
    [
        "sports politics e-commerce",
        "e-commerce m-commerce",
        "O name e-mail",
        "S M L",
        "S M L O",
        "B M",
        "A B AB O",
        "B-cell T-cell",
        "S-ADV NP-SBJ S",
        "O",
    ],
)
def test_labels_that_only_look_like_tags_spell_no_entities(names):
    assert metrics.score([names.split()], [names.split()]).entities is None


@pytest.mark.parametrize(
    "names", ["B-X", "S-X", "E-X O", "B I", "I O", "B M E S", "B-X O ORG", "B-X I-X [CLS] [SEP] X"]
)
def test_a_few_tags_spell_entities_even_among_strays(names):
    assert metrics.score([names.split()], [names.split()]).entities.f1 == 1


def test_a_small_test_set_is_scored_like_its_model():
    assert metrics.score([["S", "S"]], [["S", "S"]], label_names=list("BMES")).entities == (2, 2, 2)
    assert metrics.score([["O"]], [["O"]], label_names=["O", "B-X"]).entities == (0, 0, 0)
    assert metrics.score([["B-cell"]], [["B-cell"]], label_names=["B-cell", "T-cell"]).entities is None
    assert metrics.score([["B-X"]], [["B-X"]], scheme="none").entities is None


@pytest.mark.parametrize("strict", [False, True])
def test_runs_of_one_label_are_entities_when_asked(strict):
    gold = [["author", "author", "O", "e-mail", "title"], ["title"]]
    predicted = [["author", "O", "O", "e-mail", "title"], ["title"]]
    assert schemes.spans(gold[0], "runs") == [(0, 2, "author"), (3, 4, "e-mail"), (4, 5, "title")]
    by_type = metrics.score(gold, predicted, scheme="runs", strict=strict).by_type
    assert by_type == {"author": (1, 1, 0), "e-mail": (1, 1, 1), "title": (2, 2, 2)}
    assert metrics.sequence_accuracy(gold, predicted) == 0.5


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
