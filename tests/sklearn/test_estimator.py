import pickle
import signal

import numpy as np
import pycrfsuite
import pytest
import sklearn_crfsuite
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from jcrf import InputError
from jcrf._native.tagging import AttributeNames
from jcrf.data._corpus import flatten, number
from jcrf.sklearn import CRF, _items, _options, _training, scorers
from tests.sklearn.samples import LABELS, feature_dicts

X, y = feature_dicts(0, 60)
X_test, y_test = feature_dicts(1, 12)
CONVERGED = {"delta": 1e-12, "epsilon": 1e-9}


@pytest.fixture(scope="module")
def crf():
    return CRF().fit(X, y)


def table(marginals):
    return np.array([[token[label] for label in LABELS] for token in flatten(marginals)])


def losses(model):
    return [line["loss"] for line in model.training_log_.iterations]


@pytest.mark.parametrize(
    "options", [{}, {"c1": 0.3, "c2": 0.05, "all_possible_states": True, "all_possible_transitions": True}]
)
def test_converges_to_crfsuites_model(options):
    ours, theirs = (kind(**options, **CONVERGED).fit(X, y) for kind in (CRF, sklearn_crfsuite.CRF))
    assert losses(ours)[-1] == pytest.approx(losses(theirs)[-1], rel=1e-6)
    assert table(ours.predict_marginals(X_test)) == pytest.approx(table(theirs.predict_marginals(X_test)), abs=1e-4)
    assert ours.predict(X_test).tolist() == theirs.predict(X_test).tolist()
    assert ours.score(X_test, y_test) == theirs.score(X_test, y_test)
    assert ours.state_features_ == pytest.approx(theirs.state_features_, abs=1e-3)
    assert ours.transition_features_ == pytest.approx(theirs.transition_features_, abs=1e-3)
    assert ours.classes_ == theirs.classes_
    assert sorted(ours.attributes_) == sorted(theirs.attributes_)
    assert ours.num_attributes_ == theirs.num_attributes_
    assert ours.training_log_.last_iteration["feature_norm"] == pytest.approx(
        theirs.training_log_.last_iteration["feature_norm"], rel=1e-4
    )


def test_has_the_same_arguments_and_defaults():
    assert CRF().get_params() == sklearn_crfsuite.CRF().get_params()


def count_weights(X, y, **options):
    """Without the compilation that a whole `fit` would cost."""
    attributes = AttributeNames([])
    encoded = _items.read(X, "X", attributes, grows=True).encoded(len(attributes), "float32")
    labels, ids = number(flatten(y))
    chosen = _options.read(CRF(**options).get_params())
    return len(_training._problem(_training.vocabulary_of(attributes.names()), encoded, ids, len(labels), chosen).start)


@pytest.mark.parametrize("min_freq", [None, 1, 3, 7.5])
@pytest.mark.parametrize("every", [False, True])
def test_has_the_weights_that_crfsuite_has(min_freq, every):
    options = {"min_freq": min_freq, "all_possible_states": every, "all_possible_transitions": every}
    theirs = sklearn_crfsuite.CRF(max_iterations=1, **options).fit(X, y)
    assert count_weights(X, y, **options) == theirs.training_log_.featgen_num_features


def test_a_pair_with_negative_values_keeps_its_weight():
    assert count_weights([[{"a": -2.0}], [{"a": 2.0}], [{"a": -0.5}]], [["x"], ["y"], ["z"]], min_freq=1) == 2


def named(sequences, known, grows):
    attributes = AttributeNames(known)
    encoded = _items.read(sequences, "X", attributes, grows).encoded(len(attributes), "float64")
    return [{name: row[i] for i, name in enumerate(attributes.names()) if row[i]} for row in encoded.matrix.toarray()]


def test_reads_tokens_as_python_crfsuite_does():
    dicts = [token for token in flatten(X) if isinstance(token, dict)]
    odd = [{"a": np.float32(0.5), np.str_("b"): np.str_("x"), "c": np.True_, b"d": -3}, ("p", "q"), {"r"}, {}]
    sequences = [dicts[:9], [], dicts[9:], odd]
    items = flatten(pycrfsuite.ItemSequence(sequence).items() for sequence in sequences)
    expected = [{name: value for name, value in token.items() if value} for token in items]
    assert named(sequences, [], True) == expected
    assert named(map(pycrfsuite.ItemSequence, sequences), [], True) == expected
    known = ["size", "next:words:the", "q"]
    assert named(sequences, known, False) == [{k: v for k, v in token.items() if k in known} for token in expected]


def test_dicts_of_strings_are_read_alike_to_train_and_to_predict():
    strings = [{"a": "x", "b": "y:z"}, {}, {np.str_("a"): np.str_("new"), "b:y": "z"}]
    sequences = [strings, [{"a": "x", "n": 2}], [{"a": "x"}, ["ab"]], strings[::-1]]
    assert named(sequences, [], True) == named(sequences, ["n", "ab", "a:new", "b:y:z", "a:x"], False)
    assert named([strings], ["a:x"], False) == [{"a:x": 1}, {}, {}]


def test_names_get_the_ids_that_a_dict_would_give_them():
    rng = np.random.default_rng(0)
    letters = ["", "a", ":", "\0", "é", "词", "\ud83d", "\ude00", "😀", "long" * 9]
    names = ["".join(letters[i] for i in row) for row in rng.integers(len(letters), size=(5000, 4))]
    ids = {name: i for i, name in enumerate(dict.fromkeys(names))}
    attributes = AttributeNames([])
    assert _items.read([[names[:9], names[9:]]], "X", attributes, grows=True).ids.tolist() == list(map(ids.get, names))
    assert attributes.names() == list(ids)
    repeated = AttributeNames(["a", "a", "b"])
    assert _items.read([[["b", "c", "a"]]], "X", repeated).ids.tolist() == [2, 0]


def test_each_rule_stops_training_where_it_says(crf):
    def stops_at(**options):
        return len(CRF(**options).fit(X, y).training_log_.iterations)

    lines, curve = crf.training_log_.iterations, np.array(losses(crf))
    assert stops_at(max_iterations=3) == 3
    assert stops_at(epsilon=0.5) == next(at["num"] for at in lines if at["error_norm"] <= 0.5 * at["feature_norm"])
    assert stops_at(period=2, delta=0.01) == 3 + np.argmax(curve[:-2] - curve[2:] < 0.01 * curve[2:]) < len(lines)


def test_a_dev_set_is_scored_and_changes_nothing(crf, capsys):
    generators = [(iter(row) for row in rows) for rows in (X, y, X_test, y_test)]
    watched = CRF(verbose=True).fit(*generators)
    assert watched.state_features_ == crf.state_features_
    assert watched.training_log_.last_iteration["item_accuracy_float"] == crf.score(X_test, y_test)
    assert watched.training_log_.last_iteration["scores"]["A"].ref == flatten(y_test).count("A")
    assert capsys.readouterr().out.count("dev accuracy") == len(losses(crf))


def test_predicts_one_sequence_or_none(crf):
    assert crf.predict_single(X_test[0]) == crf.predict(iter(X_test))[0]
    assert crf.predict_single([]) == crf.predict_marginals_single([]) == crf.predict([]).tolist() == []
    assert crf.predict_single([{"never": "seen"}, {}])[0] in LABELS


def test_a_pickle_or_a_file_gives_the_same_model(crf, tmp_path):
    path = tmp_path / "model"
    saved = CRF(model_filename=path).fit(X, y)
    opened = CRF(model_filename=str(path))
    assert opened.size_ == crf.size_ == path.stat().st_size
    pickles = [pickle.dumps(each) for each in (crf, saved, CRF(model_filename=path))]
    path.unlink()
    for copy in [opened, *map(pickle.loads, pickles)]:
        assert copy.state_features_ == crf.state_features_
        assert copy.predict(X_test).tolist() == crf.predict(X_test).tolist()


def test_predicts_from_crfsuites_own_file(tmp_path):
    path = str(tmp_path / "model.crfsuite")
    theirs, ours = sklearn_crfsuite.CRF(c1=0.1, model_filename=path).fit(X, y), CRF(model_filename=path)
    assert ours.predict(X_test).tolist() == theirs.predict(X_test).tolist()
    assert table([ours.predict_marginals_single(X_test[0])]) == pytest.approx(
        table([theirs.predict_marginals_single(X_test[0])]), abs=1e-12
    )
    assert (ours.classes_, ours.attributes_, ours.size_) == (theirs.classes_, theirs.attributes_, theirs.size_)
    assert ours.state_features_ == pytest.approx(theirs.state_features_, abs=1e-6)


def test_a_clone_is_not_fitted(crf, tmp_path):
    fresh = clone(crf)
    assert fresh.classes_ is fresh.state_features_ is fresh.size_ is fresh.tagger_ is fresh.training_log_ is None
    with pytest.raises(NotFittedError, match="fit has not been called"):
        fresh.predict(X)
    with pytest.raises(NotFittedError, match=r"no file .*absent"):
        fresh.set_params(model_filename=tmp_path / "absent").predict(X)


@pytest.mark.parametrize("scoring", [None, scorers.flat_accuracy, scorers.sequence_accuracy])
def test_grid_search_scores_as_it_does_with_crfsuite(scoring):
    split = [(np.arange(len(X)), len(X) + np.arange(len(X_test)))]
    ours, theirs = (
        GridSearchCV(kind(), {"c2": [1e3, 0.5]}, scoring=scoring, cv=split, refit=False).fit(X + X_test, y + y_test)
        for kind in (CRF, sklearn_crfsuite.CRF)
    )
    assert ours.best_params_ == {"c2": 0.5}
    assert ours.cv_results_["mean_test_score"].tolist() == theirs.cv_results_["mean_test_score"].tolist()


def test_ctrl_c_propagates_and_leaves_no_model(monkeypatch):
    monkeypatch.setattr(_training, "_spell", lambda _: signal.raise_signal(signal.SIGINT))
    model, previous = CRF(verbose=True), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert model.classes_ is None


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("algorithm", "l2gsd", "did you mean 'l2sgd'"),
        ("calibration_eta", 1, "belongs to the algorithm 'l2sgd', not 'lbfgs'"),
        ("averaging", False, "belongs to the algorithm 'pa', not 'lbfgs'"),
        ("trainer_cls", pycrfsuite.Trainer, "trainer_cls"),
        ("linesearch", "MoreThuent", "did you mean 'MoreThuente'"),
        ("c1", -1, "c1 must be"),
        ("c2", float("nan"), "c2 must be"),
        ("max_iterations", 2.5, "max_iterations must be a whole"),
        ("all_possible_states", "no", "all_possible_states must be"),
        ("model_filename", "no/such/folder/model", "cannot be written"),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_refused_by_name(name, value, message):
    with pytest.raises(InputError, match=message):
        CRF(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "ap"},
        {"algorithm": "pa", "c": 0.02},
        {"algorithm": "pa", "pa_type": 2, "c": 0.1, "averaging": False},
        {"algorithm": "arow", "variance": 0.5, "gamma": 2},
    ],
    ids=str,
)
def test_where_batches_and_their_order_do_not_matter_the_online_weights_are_crfsuites(options):
    one = [flatten(X[:6])], [flatten(y[:6])]
    ours, theirs = (kind(**options, max_iterations=3).fit(*one) for kind in (CRF, sklearn_crfsuite.CRF))
    assert losses(ours) == pytest.approx(losses(theirs), rel=1e-4)
    for name in ("state_features_", "transition_features_"):
        found, expected = getattr(ours, name), getattr(theirs, name)
        assert max(abs(found.get(key, 0) - expected.get(key, 0)) for key in found | expected) < 1e-4


def test_l2sgd_nears_the_optimum_of_lbfgs(crf):
    online = CRF("l2sgd", max_iterations=150, period=0, calibration_samples=20).fit(X, y)
    assert losses(online)[-1] == pytest.approx(losses(crf)[-1], rel=0.02)
    assert np.abs(table(online.predict_marginals(X_test)) - table(crf.predict_marginals(X_test))).max() < 0.03


def test_a_line_search_gets_a_notice(caplog):
    _options.read(CRF(linesearch="Backtracking").get_params())
    assert "linesearch has no effect" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "X holds no tokens"),
        ((X, y[1:]), "X has 60 sequences, but y has 59"),
        (([[{}, {}]], [["a"]]), r"X\[0\] has 2 tokens, but y\[0\] has 1"),
        (([[{}]], [[3]]), r"a label in y\[0\] must be a string, not 3"),
        (([[{}]], ["a"]), r"y\[0\] must be a list"),
        (([{"a": 1}], [["a"]]), r"X\[0\] must be a list"),
        (([["New"]], [["a"]]), r"X\[0\]\[0\]: a token is a dict"),
        (([[{}, {"a": None}]], [["a", "b"]]), r"X\[0\]\[1\]: 'a' is None"),
        (([[{"a": {"b": float("nan")}}]], [["a"]]), r"X\[0\]\[0\]: 'a:b' is nan"),
        (([[{"a": [0.5]}]], [["a"]]), "a feature in a list must be a string"),
        (([[{"a": np.ones(3)}]], [["a"]]), "'a' is an array"),
        (([[{1: 1}]], [["a"]]), "name must be a string"),
        (([[{}] * 5001], [list(map(str, range(5001)))]), "5,001 different labels"),
        ((X, y, X), "both X_dev and y_dev"),
        ((X, y, X, y[1:]), "X_dev has 60 sequences"),
    ],
)
def test_bad_data_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        CRF().fit(*arguments)
