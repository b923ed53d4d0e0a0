"""The compiled kernel equals the plain JAX path, over all its options."""

import os
import time
from itertools import cycle
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.sparse import csr_array

from jcrf import _chain_loss, _native
from jcrf._chain_loss import LIKELIHOOD, PERCEPTRON, SEGMENT_LIKELIHOOD, Criterion, Examples, Segments, Trained, _plain
from jcrf.features._internal import Encoded
from jcrf.schemes import Allowed
from jcrf.sklearn._online import Mistakes

CASES = {
    "plain": {"labels": 22},
    "one label": {"labels": 1},
    "many labels": {"labels": 70, "values": True, "pairs": "all"},
    "partial": {"labels": 9, "partial": True, "constrained": True, "weighted": True},
    "softmax margin": {"labels": 5, "costs": True, "dimensions": 4, "values": True},
    "hinge": {"labels": 11, "costs": True, "constrained": True, "criterion": PERCEPTRON, "values": True},
    "mistakes": {"labels": 4, "criterion": Criterion("perceptron", Mistakes(0.5)), "dimensions": 2},
    "second order": {"labels": 10, "children": 6, "constrained": True, "partial": True, "dimensions": 3},
    "steps": {"labels": 9, "steps": True, "partial": True, "values": True, "weighted": True},
    "steps of a perceptron": {"labels": 3, "steps": True, "criterion": PERCEPTRON, "dimensions": 2},
    "no transitions": {"labels": 6, "transitions": "none", "partial": True},
    "maximum entropy": {"labels": 40, "transitions": "none", "boundaries": False, "weighted": True},
    "long": {"labels": 3, "longest": 700, "partial": True},
    "segments": {"labels": 36, "segment_length": 5, "weighted": True},
    "segments of one token": {"labels": 8, "segment_length": 1},
}


def attributes(rng, rows, columns, has_values):
    """Skewed, so that some are frequent and most are rare. Some repeat, and some tokens have none."""
    offsets = np.r_[0, rng.choice([0, 2, 3, 9], rows).cumsum()]
    ids = (rng.zipf(1.2, offsets[-1]) - 1) % columns
    return csr_array((rng.normal(size=len(ids)) if has_values else np.ones(len(ids)), ids, offsets), (rows, columns))


def segments(rng, lengths, types, longest):
    """The tokens' roles, the steps that make segments, and the segments' attributes."""
    roles, rows, kinds = [], [], []
    for left in lengths.tolist():
        while left:
            size, kind = rng.integers(1, min(left, longest) + 1), rng.integers(types)
            roles += [role * types + kind for role in ([0] if size == 1 else [1, *[2] * (size - 2), 3])]
            rows.append((len(roles) - 1) * longest + size - 1)
            kinds.append(kind)
            left -= size
    role, kind = np.divmod(np.arange(4 * types), types)
    opens, closes = role < 2, role % 3 == 0
    steps = np.where(closes[:, None], opens, ~opens & (kind[:, None] == kind))
    gold = csr_array((np.ones(len(rows)), (rows, kinds)), (len(roles) * longest, types))
    return np.array(roles), Allowed(steps, opens, closes), Segments(attributes(rng, gold.shape[0], 30, False), gold)


def random_examples(rng, case):
    k, lengths = case["labels"], np.r_[0, 1, rng.integers(0, 12, 20), case.get("longest", 12)]
    count, dimensions = lengths.sum(), case.get("dimensions", 0)
    matrix = attributes(rng, count, 200, case.get("values"))
    matrix = csr_array((matrix.data, matrix.indices + dimensions, matrix.indptr), (count, 200 + dimensions))
    vectors = rng.normal(size=(count, dimensions)) if dimensions else None
    steps = attributes(rng, count, 20, case.get("values")) if case.get("steps") else None
    weights = rng.choice([0, 0.5, 1, 3], len(lengths)) if case.get("weighted") else np.ones(len(lengths))
    labels = rng.integers(k, size=count)
    examples = Examples(Encoded(lengths, matrix, vectors, steps), labels, np.eye(k, dtype=bool), weights)
    if longest := case.get("segment_length"):
        labels, allowed, of_segments = segments(rng, lengths, k // 4, longest)
        return examples._replace(labels=labels, allowed=allowed, segments=of_segments)
    if case.get("constrained"):
        allowed, (first, last) = Allowed(*(rng.random(shape) < 0.1 for shape in ((k, k), k, k))), examples.edges()
        allowed.transitions[labels[:-1][~last[:-1]], labels[~first]] = True
        allowed.start[labels[first]] = allowed.end[labels[last]] = True
        examples = examples._replace(allowed=allowed)
    if case.get("partial"):
        sets = np.vstack([np.eye(k, dtype=bool), np.eye(k, dtype=bool) | (rng.random((k, k)) < 0.5), np.ones(k, bool)])
        vague = np.where(rng.random(count) < 0.5, k + labels, 2 * k)
        examples = examples._replace(labels=np.where(rng.random(count) < 0.2, vague, labels), label_sets=sets)
    if children := case.get("children"):
        examples = examples._replace(parents=rng.integers(k - children, size=children))
    return examples._replace(costs=rng.random((k, k)) * (1 - np.eye(k)) if case.get("costs") else None)


def in_precision(examples, dtype):
    def cast(array):
        return None if array is None else array.astype(dtype)

    lengths, *arrays = examples.inputs
    of_segments = examples.segments and examples.segments._replace(matrix=cast(examples.segments.matrix))
    return examples._replace(inputs=Encoded(lengths, *map(cast, arrays)), segments=of_segments)


def prepared(name):
    case, rng = CASES[name], np.random.default_rng(list(CASES).index(name))
    examples = random_examples(rng, case)
    trained = Trained(case.get("pairs", "seen"), case.get("transitions", "all"), case.get("boundaries", True), True)
    support = _chain_loss.find_support(examples, trained)
    criterion = SEGMENT_LIKELIHOOD if examples.segments else case.get("criterion", LIKELIHOOD)
    return examples, support, criterion, rng.normal(size=len(support))


value_and_gradient = jax.jit(jax.value_and_grad(_chain_loss.loss))


def assert_close(found, expected, tolerance):
    for ours, theirs in zip(found, expected, strict=True):
        assert np.isfinite(theirs).all()
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * max(np.abs(theirs).max(), 1))


@pytest.mark.parametrize("name", CASES)
def test_the_kernel_equals_plain_jax_at_ordinary_and_extreme_scores(x64, monkeypatch, name):
    examples, support, criterion, flat = prepared(name)
    plain = _chain_loss.choose_kernel(examples, support, criterion, "jax").whole()
    expected = {scale: value_and_gradient(flat * scale, plain) for scale in (1, 5, 30, 300, 1e4)}
    variants = [(1, "f8"), (2, "f4"), (5, "f8"), (1, "f4"), (2, "f8"), (5, "f4")]
    for instructions, (threads, dtype) in zip(cycle(_native.INSTRUCTION_SETS), variants):
        monkeypatch.setattr("jcrf._chain_loss._native.extension", _native.built_for(instructions))
        data = _chain_loss.choose_kernel(in_precision(examples, dtype), support, criterion, "native", threads).whole()
        for scale, answer in expected.items():
            tolerance = 1e-11 * scale if dtype == "f8" else 2e-6 * scale
            assert_close(value_and_gradient((flat * scale).astype(dtype), data), answer, tolerance)


@pytest.mark.parametrize("name", ["second order", "maximum entropy"])
@pytest.mark.parametrize("kernel", ["native", "jax"])
def test_minibatches_add_up_to_the_whole(x64, name, kernel):
    examples, support, criterion, flat = prepared(name)
    batches = np.array_split(np.random.default_rng(0).permutation(len(examples.weights)), 2)
    chosen = _chain_loss.choose_kernel(examples, support, criterion, kernel, batch_size=len(batches[0]))
    parts = [value_and_gradient(flat, chosen.batch(batch)) for batch in batches]
    whole = _chain_loss.choose_kernel(examples, support, criterion, "native").whole()
    assert_close(jax.tree.map(np.add, *parts), value_and_gradient(flat, whole), 1e-11)


def test_plain_jax_in_many_small_blocks_equals_the_kernel(x64, monkeypatch):
    monkeypatch.setattr(_plain, "_SHARE_OF_MEMORY", 2000)
    examples, support, criterion, flat = prepared("partial")
    plain, native = (
        _chain_loss.choose_kernel(examples, support, criterion, name).whole() for name in ("jax", "native")
    )
    assert len(plain.sharded[0].labels) > 2
    assert_close(value_and_gradient(flat, plain), value_and_gradient(flat, native), 1e-11)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_the_same_data_and_threads_give_the_same_bits(threads):
    examples, support, criterion, flat = prepared("plain")
    results = set()
    for _ in range(5):
        data = _chain_loss.choose_kernel(in_precision(examples, "f4"), support, criterion, "native", threads).whole()
        results.add(b"".join(np.asarray(each).tobytes() for each in value_and_gradient(flat.astype("f4"), data)))
    assert len(results) == 1


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_path_that_underflows_both_forward_and_backward_still_counts(x64, dtype):
    """No step joins the two labels. The second is hopeless at both ends, and wins by its many small gains between."""
    emissions = np.zeros((400, 2))
    emissions[:, 1] = 5
    emissions[[0, -1], 1] = -800
    inputs = Encoded(np.array([400]), csr_array((400, 2), dtype=dtype), emissions.astype(dtype))
    allowed = Allowed(np.eye(2, dtype=bool), np.ones(2, bool), np.ones(2, bool))
    examples = Examples(inputs, np.zeros(400, int), np.eye(2, dtype=bool), np.ones(1), allowed=allowed)
    support = _chain_loss.find_support(examples, Trained())
    params = support.unflatten(np.zeros(len(support), dtype))._replace(weights=np.eye(2, dtype=dtype))
    data = _chain_loss.choose_kernel(examples, support, LIKELIHOOD, "native").whole()
    assert value_and_gradient(support.flatten(params), data)[0] == pytest.approx(398 * 5 - 1600)


@pytest.mark.parametrize("name", ["plain", "hinge", "segments"])
def test_a_weight_that_is_not_finite_gives_a_loss_that_is_not(x64, name):
    examples, support, criterion, flat = prepared(name)
    data = _chain_loss.choose_kernel(examples, support, criterion, "native", 1).whole()
    for bad in (np.nan, np.inf):
        assert not np.isfinite(value_and_gradient(np.where(np.arange(len(flat)) < 50, bad, flat), data)[0])


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="the kernel moves threads only on Linux")
def test_a_thread_that_is_moved_to_a_free_core_is_not_pinned_there():
    examples, support, criterion, flat = prepared("plain")
    data = _chain_loss.choose_kernel(in_precision(examples, "f4"), support, criterion, "native", 2).whole()
    for _ in range(200):
        value_and_gradient(flat.astype("f4"), data)[0].block_until_ready()
    time.sleep(0.1)  # a thread may start after its call has returned
    threads = [int(path.name) for path in Path("/proc/self/task").iterdir()]
    assert {frozenset(os.sched_getaffinity(thread)) for thread in threads} == {frozenset(os.sched_getaffinity(0))}
