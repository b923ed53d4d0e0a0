import gc
import pickle
from pathlib import Path

import pycrfsuite
import pytest
import sklearn_crfsuite

from jcrf import InputError, Tagger
from jcrf.sklearn import CRF
from tests.sklearn.samples import LABELS, feature_dicts

X, y = feature_dicts(0, 30)


@pytest.fixture(scope="module")
def theirs():
    return sklearn_crfsuite.CRF(max_iterations=5).fit(X, y, X, y)


def test_the_tagger_has_python_crfsuites_methods(theirs):
    ours, peer = CRF(model_filename=theirs.modelfile.name).tagger_, theirs.tagger_
    with pytest.raises(InputError, match="no current sequence"):
        ours.tag()
    assert ours.labels() == peer.labels()
    for xseq, labels in [*zip(X[:9], y[:9], strict=True), ([[], ["bias"]], ["A", "B"])]:
        items = pycrfsuite.ItemSequence(xseq)
        assert ours.tag(xseq) == ours.tag(items) == ours.tag(xseq=iter(xseq)) == ours.tag() == peer.tag(xseq)
        ours.set(xseq)
        assert ours.probability(labels) == pytest.approx(peer.probability(labels))
        assert [ours.marginal(each, 0) for each in LABELS] == pytest.approx([peer.marginal(each, 0) for each in LABELS])
    assert ours.tag([]) == peer.tag([]) == []
    ours.set([[], ["bias"]])
    info, known = ours.info(), peer.info()
    assert (info.labels, info.attributes) == (known.labels, known.attributes)
    assert info.state_features == pytest.approx(known.state_features, abs=1e-6)
    assert info.transitions == pytest.approx(known.transitions, abs=1e-6)
    with pytest.raises(TypeError, match="pickle the CRF itself"):
        pickle.dumps(ours)
    for call in (lambda: ours.marginal("A", 2), lambda: ours.marginal("Z", 0), lambda: ours.probability(["A"])):
        with pytest.raises(InputError):
            call()


def test_the_model_gives_a_taggers_answers_on_feature_dicts_or_on_attributes(theirs):
    crf = CRF(model_filename=theirs.modelfile.name)
    tagger, answers = crf.to_tagger(), crf.answers(X[:9])
    full = [[{"attributes": token} for token in pycrfsuite.ItemSequence(xseq).items()] for xseq in X[:9]]
    assert type(tagger) is Tagger
    assert tagger.tag(full) == [best.labels for (best,) in answers.top_k(1)] == theirs.predict(X[:9]).tolist()
    assert next(answers.explain(0, [0], None)).margin == pytest.approx(tagger.explain(full[0], 0).margin)
    assert answers.entities("runs")[0][0].tokens == tagger.answers(full).entities("runs")[0][0].tokens


def test_the_log_has_python_crfsuites_fields_and_the_model_file_is_crfsuites(theirs):
    assert CRF().modelfile.name is None
    crf, peer = CRF(max_iterations=5).fit(X, y, X, y), pycrfsuite.Tagger()
    log, path = crf.training_log_, Path(crf.modelfile.name)
    assert set(log.last_iteration) == set(theirs.training_log_.last_iteration)
    assert log.featgen_seconds > 0 and len(log.log) == 5
    for line in log.iterations:
        assert (line["linesearch_step"] == pytest.approx(1, abs=1e-3)) == (line["linesearch_trials"] == 1)
        assert float(line["item_accuracy"]) == line["item_accuracy_float"]
    peer.open(str(path))
    assert list(map(peer.tag, X)) == list(crf.predict(X)) == list(pickle.loads(pickle.dumps(crf)).predict(X))
    del crf
    gc.collect()
    assert not path.exists()
