import numpy as np
import pytest
from numpy.testing import assert_allclose

from jcrf import InputError
from jcrf.data._uai import read_uai, read_uai_evidence

MODEL = "MARKOV\n2\n2 3\n2\n1 0\n2 1 0\n\n2\n0.5 0\n\n6\n1 2\n3 4\n5 6\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file.uai").write_bytes(text.encode())
        return tmp_path / "file.uai"

    return save


@pytest.mark.parametrize(
    "text",
    [MODEL, "\ufeff" + MODEL.replace("\n", " \r\n"), " ".join(MODEL.lower().split()), MODEL.replace("MARKOV", "BAYES")],
)
def test_the_last_variable_of_a_scope_changes_fastest(saved, text):
    num_states, scopes, tables = read_uai(saved(text))
    assert num_states.tolist() == [2, 3] and scopes == [[0], [1, 0]]
    assert_allclose(tables[0], [np.log(0.5), -np.inf])
    assert_allclose(np.exp(tables[1]), [[1, 2], [3, 4], [5, 6]])


def test_potentials_beyond_the_range_of_a_double_keep_their_logs(saved):
    assert_allclose(
        read_uai(saved(MODEL.replace("0.5 0", "1e-400 1E+400"))).log_potentials[0], np.log(10) * np.array([-400, 400])
    )


def test_a_file_cut_off_after_any_word_is_refused(saved):
    words = MODEL.split()
    for count in range(len(words)):
        with pytest.raises(InputError, match=r"file.uai:1: the file is (cut off|empty)"):
            read_uai(saved(" ".join(words[:count])))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("MARKOV", "MAR", ":1: a UAI model starts with MARKOV or BAYES, not 'MAR'"),
        ("2 3", "2 0", ":3: the number of states of variable 1 must be a whole number of 1 or more"),
        ("2 3", "2 9999999999", ":3: 2 variables of up to 9,999,999,999 states exceed"),
        ("2 1 0", "2 2 0", ":6: a variable of factor 1 must be a whole number from 0 to 1, not '2'"),
        ("2 1 0", "2 1 1", ":6: factor 1 names a variable twice"),
        ("\n6\n", "\n4\n", r":11: the table of factor 1 has size 4, but its variables \[1, 0\] need 6"),
        ("3 4", "3 -4", ":13: the table of factor 1 holds '-4'"),
        ("3 4", "nan 4", ":13: the table of factor 1 holds 'nan'"),
        ("0.5", "0,5", ":9: the table of factor 0 holds '0,5'"),
        ("5 6\n", "5 6\n7", ":15: '7' follows the last of the 2 tables"),
        ("MARKOV\n2", "MARKOV\n99999999999", "must be a whole number"),
    ],
)
def test_an_inconsistent_model_is_refused_by_line(saved, old, new, message):
    with pytest.raises(InputError, match=message):
        read_uai(saved(MODEL.replace(old, new)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0", [-1, -1]),
        ("1 1 2\n", [-1, 2]),
        ("1\n1 2\n", [-1, 2]),
        ("1\r\n2 1 2 0 1\r\n", [1, 2]),
        ("1\n0\n", [-1, -1]),
    ],
)
def test_evidence_in_the_newer_and_the_older_form(saved, text, expected):
    assert read_uai_evidence(saved(text), np.array([2, 3])).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("1 0", "cut off"),
        ("2 0 1 1", "cut off: it ends where the state of variable 1"),
        ("1 2 0", "observed variable 1 of 1 must be a whole number from 0 to 1, not '2'"),
        ("1 0 2", "the state of variable 0 must be a whole number from 0 to 1, not '2'"),
        ("1 0 -1", "not '-1'"),
        ("2 0 0 0 1", "observed as both 0 and 1"),
        ("1 0 0 1 1", "'1' follows the 1 observations"),
        ("2\n1 0 0\n1 1 1\n", "one case"),
    ],
)
def test_wrong_evidence_is_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_uai_evidence(saved(text), np.array([2, 3]))


def test_comments_are_passed_over(tmp_path):
    (tmp_path / "a.uai").write_text("BAYES # a net\n1\n2\n1\n1 0  # rain 3\n\n2\n0.25 0.75 #\n")
    np.testing.assert_allclose(np.exp(read_uai(tmp_path / "a.uai").log_potentials[0]), [0.25, 0.75])
