"""The compiled decoders, for each instruction set, against enumeration and the textbook."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from jcrf import _native, schemes
from jcrf.chain import textbook
from jcrf.fitted._results import Entity
from jcrf.schemes._internal import joined

TAGS = ["O", "B-X", "I-X", "B-Y", "I-Y"]
TYPE_OF = [-1, 0, 0, 1, 1]
JOINS = np.array([[joined(previous, tag) for tag in TAGS] for previous in TAGS])


@pytest.fixture(params=_native.INSTRUCTION_SETS)
def native(request):
    return _native.built_for(request.param)


def random_scores(rng, shape, scale):
    """Some are forbidden. The small parts are what large ones would round away."""
    scores = scale * rng.integers(-1, 2, shape) + rng.normal(size=shape)
    return np.where(rng.random(shape) < 0.1, -np.inf, scores)


class Enumerated:
    """Three sequences, of which the last has every path listed."""

    def __init__(self, native, seed, scale, with_steps):
        rng = np.random.default_rng(seed)
        lengths = np.array([2, 0, 1 + seed % 4])
        tokens = np.arange(2, lengths.sum())
        shapes = (lengths.sum(), 5), (5, 5), 5, 5, (lengths.sum(), 5, 5)
        emissions, transitions, start, end, tables = (random_scores(rng, shape, scale) for shape in shapes)
        every = np.arange(len(tables))
        steps = native.Steps(np.append(every, len(every)), every, np.ones(len(every)), tables) if with_steps else None
        self.chains = native.Chains(lengths, emissions, native.Moves(transitions, start, end), steps)

        moves = transitions + (tables if with_steps else np.zeros_like(tables))
        paths = np.array(list(product(range(5), repeat=len(tokens))))
        scores = emissions[tokens, paths].sum(1) + moves[tokens[1:], paths[:, :-1], paths[:, 1:]].sum(1)
        scores += start[paths[:, 0]] + end[paths[:, -1]]
        order = np.argsort(-scores)[: np.isfinite(scores).sum()]
        self.paths = paths[order]
        self.scores = scores[order]
        self.probabilities = np.exp(self.scores - logsumexp(self.scores))


@pytest.fixture(params=list(product([1, 1e4], [False, True])), ids=str)
def cases(native, request):
    found = [Enumerated(native, seed, *request.param) for seed in range(8)]
    assert all(len(case.paths) for case in found)
    return found


def test_the_best_path_and_the_marginals(cases):
    for case in cases:
        assert_array_equal(case.chains.best_path()[2:], case.paths[0])
        assert_allclose(case.chains.log_partitions()[1:], [0, logsumexp(case.scores)])
        one_hot = np.eye(5)[case.paths]
        assert_allclose(case.chains.marginals()[2:], np.tensordot(case.probabilities, one_hot, 1), atol=1e-10)
        one_hot[:, 0] = 0
        one_hot[:, 1:] *= JOINS[case.paths[:, :-1], case.paths[:, 1:], None]
        assert_allclose(case.chains.entered(JOINS)[2:], np.tensordot(case.probabilities, one_hot, 1), atol=1e-10)


@pytest.mark.parametrize("k", [1, 2, 40, 1000])
def test_the_k_best_paths(native, cases, k):
    for case in cases:
        paths, scores = native.Paths(case.chains, 2).k_best(k)
        assert_array_equal(paths, case.paths[:k])
        assert_allclose(scores, case.scores[:k])


def test_the_best_path_through_some_pairs(native, cases):
    rng = np.random.default_rng(0)
    for case in cases:
        paths = native.Paths(case.chains, 2)
        for t, share in product(range(case.paths.shape[1]), [0, 0.1, 0.5]):
            only = rng.random((5, 5)) < share
            matching = case.paths[only[case.paths[:, t - 1] if t else 0, case.paths[:, t]]]
            assert_array_equal(paths.best_through(t, only), matching[0] if len(matching) else None)


def of_the_last(found, length):
    entities = found.in_tokens(Entity, ["X", "Y"], ["word"] * (2 + length))[2]
    return {(*entity.tokens, entity.type): entity.probability for entity in entities}


def likeliest_apart(probabilities, least):
    kept = {}
    for span, probability in probabilities.most_common():
        if probability >= least and all(span[1] <= other[0] or other[1] <= span[0] for other in kept):
            kept[span] = probability
    return kept


def test_entities_and_their_probabilities(native, cases):
    spelling = native.Spelling(TYPE_OF, JOINS, [False, False])
    for case in cases:
        spans = [schemes.spans([TAGS[label] for label in path]) for path in case.paths]
        truth = Counter()
        for its_spans, probability in zip(spans, case.probabilities, strict=True):
            truth.update(dict.fromkeys(its_spans, probability))
        found = case.chains.entities_of(case.chains.best_path().clip(0), spelling)
        assert of_the_last(found, case.paths.shape[1]) == pytest.approx({span: truth[span] for span in spans[0]})
        for least in 0.001, 0.2, 0.6:
            found = case.chains.likely_entities(least, spelling)
            assert of_the_last(found, case.paths.shape[1]) == pytest.approx(likeliest_apart(truth, least))


def moves(native, transitions):
    return native.Moves(transitions, np.zeros(len(transitions)), np.zeros(len(transitions)))


@pytest.mark.parametrize("num_labels", [1, 4, 30])
def test_a_longer_chain_equals_the_textbook(native, num_labels):
    rng = np.random.default_rng(0)
    emissions = 3 * rng.normal(size=(70, num_labels)).astype(np.float32)
    transitions = 3 * rng.normal(size=(num_labels, num_labels)).astype(np.float32)
    chains = native.Chains(np.array([70]), emissions, moves(native, transitions), None)
    assert_allclose(chains.marginals(), textbook.marginals(emissions, transitions)[0], atol=2e-4)
    assert_array_equal(chains.best_path(), textbook.viterbi(emissions, transitions)[0])


def test_ties_go_to_the_lowest_label_and_no_valid_path_is_said_so(native):
    emissions = np.zeros((5, 3))
    emissions[3] = -np.inf
    chains = native.Chains(np.array([2, 2, 1]), emissions, moves(native, np.zeros((3, 3))), None)
    assert chains.best_path().tolist() == [0, 0, -1, -1, 0]
    assert chains.log_partitions() == pytest.approx([np.log(9), -np.inf, np.log(3)])
    assert len({*map(tuple, native.Paths(chains, 0).k_best(20)[0])}) == 9


@pytest.mark.parametrize(
    ("lengths", "dtype", "transitions"),
    [([3], float, (2, 2)), ([3, -1], float, (2, 2)), ([2], int, (2, 2)), ([2], float, (2, 3)), ([2], float, (3, 3))],
)
def test_arrays_that_do_not_fit_are_refused(native, lengths, dtype, transitions):
    with pytest.raises(ValueError, match=r"do not fit|out of range|must be floats"):
        native.Chains(np.array(lengths), np.zeros((2, 2), dtype), moves(native, np.zeros(transitions)), None)


def segmentations(begin, end, longest):
    """Each is a list of (first token, last token, label)."""
    if begin == end:
        yield []
    for last, label in product(range(begin, min(end, begin + longest)), range(2)):
        for rest in segmentations(last + 1, end, longest):
            yield [(begin, last, label), *rest]


@pytest.mark.parametrize("scale", [1, 1e4])
@pytest.mark.parametrize("length", [1, 3, 5])
def test_segments_equal_enumeration(native, length, scale):
    rng = np.random.default_rng(length)
    lengths = np.array([2, 0, length])
    size = lengths.sum()
    shapes = (2, 2), (size, 2), (size, 2), (3, 2)
    transitions, opening, closing, durations = (random_scores(rng, shape, scale) for shape in shapes)
    attributes = rng.integers(-1, 4, (size, 3, 2))
    weights = rng.normal(size=(4, 2))
    chains = native.SemiChains(lengths, transitions, opening, closing, durations, attributes, weights)

    def score(segments):
        labels = [label for _, _, label in segments]
        total = transitions[labels[:-1], labels[1:]].sum()
        for begin, last, label in segments:
            ids = attributes[last, last - begin]
            total += (opening[begin] + closing[last] + durations[last - begin] + weights[ids[ids >= 0]].sum(0))[label]
        return total

    every = sorted(segmentations(2, size, 3), key=score, reverse=True)
    scores = np.array(list(map(score, every)))
    begins, ends, repeats = np.zeros((3, size, 2))
    truth = Counter()
    for segments, probability in zip(every, np.exp(scores - logsumexp(scores)), strict=True):
        for i, (begin, last, label) in enumerate(segments):
            begins[begin, label] += probability
            ends[last, label] += probability
            repeats[begin, label] += probability * (i > 0 and segments[i - 1][2] == label)
            truth[begin - 2, last - 1, "XY"[label]] += probability

    best = [(label, t - begin) for begin, last, label in every[0] for t in range(begin, last + 1)]
    assert list(zip(*chains.best_segments(), strict=True))[2:] == best
    assert_allclose(np.array(chains.boundaries())[:, 2:], [begins[2:], ends[2:]], atol=1e-10)
    assert_allclose(chains.entered(np.eye(2, dtype=bool))[2:], repeats[2:], atol=1e-10)
    spelling = native.Spelling([0, 1], np.zeros((2, 2), bool), [False, False])
    spans = [(begin - 2, last - 1, "XY"[label]) for begin, last, label in every[0]]
    found = chains.best_entities(spelling)
    assert of_the_last(found, length) == pytest.approx({span: truth[span] for span in spans})
    found = chains.likely_entities(0.05, spelling)
    assert of_the_last(found, length) == pytest.approx(likeliest_apart(truth, 0.05))


@pytest.mark.parametrize("size", [0, 1, 5000])
def test_a_key_table_equals_a_dict(native, size):
    keys = np.random.default_rng(0).permutation(8000)[:size].astype(np.uint64) << np.uint64(40)
    asked = np.arange(8000, dtype=np.uint64) << np.uint64(40)
    index = {key: i for i, key in enumerate(keys.tolist())}
    assert native.KeyTable(keys).find(asked).tolist() == [index.get(key, -1) for key in asked.tolist()]
