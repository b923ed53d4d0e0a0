from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from jcrf import InputError, Tagger, features, schemes
from jcrf.fitted import params_for
from jcrf.kinds import Model, States
from jcrf.kinds._internal import kind_of

LABELS = ("B-X", "I-X", "B-Y", "I-Y", "O")
TEMPLATES = ["bias", "word[0]", "word[-1]", "ngrams1(word[0])"]
WORDS = ["in in", "New", "York", "today"]


def random_tagger(sentences, scheme="bio", templates=TEMPLATES, labels=LABELS, seed=0):
    """Every kind of weight is random, and nothing is trained or compiled."""
    vocabulary, rng = features.fit(sentences, templates), np.random.default_rng(seed)
    params = {name: rng.normal(size=each.shape) for name, each in params_for(vocabulary, len(labels), float).items()}
    return Tagger(
        Model("chain_crf", params, States(labels, scheme, scheme and schemes.allowed(labels, "bio")), vocabulary)
    )


def every_score(tagger, sentence):
    """Of each valid sequence, as the user's scheme spells it."""
    c, scores = tagger.chain([sentence]), {}
    steps = c.transitions + (
        np.zeros((len(sentence) - 1, 1, 1)) if c.step_transitions is None else c.step_transitions[0]
    )
    for path in map(list, product(range(len(LABELS)), repeat=len(sentence))):
        score = c.start[path[0]] + c.emissions[0, range(len(path)), path].sum() + c.end[path[-1]]
        if (score := score + steps[range(len(steps)), path[:-1], path[1:]].sum()) > -np.inf:
            labels = [LABELS[i] for i in path]
            scores[tuple(schemes.convert(labels, "iob1") if tagger.model.states.scheme == "iob1" else labels)] = score
    return scores


@pytest.mark.parametrize("scheme", [None, "bio", "iob1"])
@pytest.mark.parametrize(("length", "steps"), [(1, False), (4, False), (4, True)])
def test_contributions_add_up_to_the_margin_over_the_best_rival(scheme, length, steps):
    sentence = [{"word": word, "vector": [i - 1.5, 0.25]} for i, word in enumerate(WORDS[:length])]
    tagger = random_tagger([sentence], scheme, TEMPLATES + ["transition: word[0]"] * steps)
    scores = every_score(tagger, sentence)
    best = max(scores, key=scores.get)
    for position, rival in product(range(length), [None, *LABELS]):
        rivals = [path for path in scores if path[position] != best[position] and rival in (None, path[position])]
        if not rivals:
            with pytest.raises(
                InputError, match="is the predicted" if rival == best[position] else "no valid sequence"
            ):
                tagger.explain(sentence, position, rival)
            continue
        found, other = tagger.explain(sentence, position, rival), max(rivals, key=scores.get)
        assert (found.labels, found.rival_labels) == (list(best), list(other))
        assert (found.position, found.label, found.rival) == (position, best[position], other[position])
        assert found.margin == pytest.approx(scores[best] - scores[other], abs=1e-12)
        assert sum(part.score for part in found.contributions) == pytest.approx(found.margin, abs=1e-12)


def test_each_contribution_is_named_and_the_largest_is_first():
    vocabulary = features.fit([["a", "b"]], ["word[0]"])
    transitions = np.array([[0, 0.5], [0, 0]])
    params = params_for(
        vocabulary, 2, float, weights=np.diag([9.0, 2]), bias=np.array([0.25, 0]), transitions=transitions
    )
    found = Tagger(Model("chain_crf", params, States(("P", "Q")), vocabulary)).explain(["a", "b"], -1)
    assert found[:4] == (1, "Q", "P", 2.25)
    assert found.contributions == [
        (1, "attribute", "word[0]=b", 2),
        (1, "transition", "P -> Q, not P -> P", 0.5),
        (1, "bias", "Q, not P", -0.25),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((WORDS, 4), "4 tokens, not 4"),
        ((WORDS, 1.0), "not 1.0"),
        (([], 0), "0 tokens"),
        (("New York", 0), "not one string"),
        ((WORDS, 0, "b-x"), "did you mean 'B-X'"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        random_tagger([WORDS]).explain(*arguments)


@pytest.mark.parametrize(("kind", "sign"), [("chain_crf", 1), ("chain_crf", -1), ("hmm", 1)])
@pytest.mark.parametrize("size", [2, 500])
def test_the_strongest_features_are_those_of_a_full_sort(kind, sign, size):
    model = replace(random_tagger([list(map(str, range(size)))], templates=["word[0]"]).model, kind=kind)
    weights = model.params["weights"] - (kind == "hmm") * model.params["weights"].mean(1, keepdims=True)
    for label, column in zip(LABELS, weights.T, strict=True):
        ranked = sorted(zip(model.vocabulary.names(), column, strict=True), key=lambda pair: -sign * pair[1])
        assert kind_of(model).weights(model).strongest(3, sign)[label] == [
            pair for pair in ranked[:3] if sign * pair[1] > 0
        ]
