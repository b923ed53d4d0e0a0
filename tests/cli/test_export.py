from dataclasses import replace

import numpy as np
import pycrfsuite
import pytest

from experiments.thresholds_and_exports import disagreement, items_of
from jcrf import InputError, Tagger, schemes
from jcrf.fitted import PairStates
from jcrf.tagger._export import Export
from tests.fitted.test_explain import WORDS, random_tagger
from tests.paths import ROOT
from tests.sklearn.samples import feature_dicts
from tests.tagger.test_crfsuite import train

ODD = [["a|b", "c", "a", "b|c", "a:b\\", "", "a\tb", "a b", "a\0", "词" * 30], ["c"], [], WORDS]


@pytest.mark.parametrize("scheme", [None, "bio", "iob1"])
def test_crfsuite_and_the_import_answer_as_we_do_whatever_the_tokens_hold(scheme, tmp_path):
    for seed in range(3):
        tagger = random_tagger(ODD, scheme, ["word[0]", "word[-1] word[0]"], seed=seed)
        for differing, gap in disagreement(tagger, tagger.answers(ODD).corpus, tmp_path).values():
            assert differing == 0 and gap < 1e-5


@pytest.mark.parametrize("distribution", ["multinomial", "gaussian"])
def test_a_generative_models_scores_stay_in_crfsuites_range(distribution, tmp_path):
    rng = np.random.default_rng(0)
    X, y = [list(rng.poisson(5, (3, 60)).astype(float)) for _ in range(60)], rng.choice(["a", "b"], (60, 3)).tolist()
    tagger = Tagger.fit(X, y, {"model": {"kind": "hmm", "distribution": distribution}})
    for differing, gap in disagreement(tagger, tagger.answers(X[:5]).corpus, tmp_path).values():
        assert differing == 0 and gap < 1e-3


def test_crfsuites_own_model_comes_back_with_its_weights(tmp_path):
    path, before, after = train(tmp_path / "a", *feature_dicts(0, 30)), pycrfsuite.Tagger(), pycrfsuite.Tagger()
    (tmp_path / "b").write_bytes(Export(Tagger.load(path).model).to_bytes())
    before.open(str(path)), after.open(str(tmp_path / "b"))
    assert vars(before.info()) == vars(after.info())


def test_the_commands_give_crfsuite_a_model_and_its_input_in_the_learnt_scheme(cli, tmp_path):
    words, labels = ["Ana", "Bo", "ran"], ["I-X", "B-X", "O"]
    (tmp_path / "a.txt").write_text("Ana I-X\nBo B-X\nran O\n\n" * 3)
    Tagger.fit([words] * 3, [labels] * 3, {"model": {"kind": "hmm", "constraints": "auto"}}).save("m.jcrf")
    status, _, said = cli("export", "m.jcrf", "m.crfsuite")
    assert status == 0 and "gives BIO labels" in said
    text, theirs = cli("attributes", "m.jcrf", "a.txt")[1], pycrfsuite.Tagger()
    theirs.open("m.crfsuite")
    gold = [line.split("\t")[0] for line in text.split("\n")[:3]]
    assert gold == theirs.tag(items_of(text)[0]) == schemes.convert(labels, "bio")
    assert cli("attributes", "m.jcrf", "--text", stdin="Ana\n")[1].endswith("\t__BIAS__\t__BOS__\t__EOS__\n\n")
    assert cli("attributes", "m.jcrf")[:2] == (0, "")
    assert "take the place" in cli("export", "m.jcrf", "m.jcrf")[2] and Tagger.load("m.jcrf").labels
    assert "no CRFsuite model" in cli("export", "m.jcrf", "a.txt")[2] and "Ana" in (tmp_path / "a.txt").read_text()
    assert cli("export", "m.jcrf", "m.crfsuite")[0] == 0


@pytest.mark.parametrize(("name", "reason"), [("transitions", "transition templates"), ("skip_chain", "not of that")])
def test_what_crfsuite_cannot_express_is_refused(name, reason, cli, tmp_path):
    status, _, said = cli("export", ROOT / f"tests/stored/1/{name}.jcrf", "out")
    assert status == 2 and reason in said and not list(tmp_path.iterdir())


def test_a_second_order_chain_is_refused():
    model = random_tagger([WORDS]).model
    with pytest.raises(InputError, match=r"model\.order is 2"):
        Export(replace(model, states=PairStates.of(model.states, [[0, 1]])))
