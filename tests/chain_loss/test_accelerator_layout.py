"""The plain JAX path, laid out for an accelerator and compiled on the CPU, is wide and fits its memory."""

import jax
import numpy as np
import pytest
from jax.extend import core
from scipy.sparse import csr_array

from jcrf import _chain_loss, data
from jcrf._chain_loss import LIKELIHOOD, Examples, Trained, _plain
from jcrf.features._internal import Encoded, Values, build, encode_flat, parse_crfpp

MOST_PASSES = 2
"""Of the one loop that has no fixed length. Only partial labels take the second."""


def traced(monkeypatch, memory, inputs, labels):
    monkeypatch.setattr(_plain, "memory_of", lambda device: memory)
    examples = Examples(inputs, labels, np.eye(labels.max() + 1, dtype=bool), np.ones(len(inputs.lengths)))
    support = _chain_loss.find_support(examples, Trained("seen"))
    whole = _chain_loss.choose_kernel(examples, support, LIKELIHOOD, "jax").whole()
    return jax.jit(jax.value_and_grad(_chain_loss.loss)).trace(np.zeros(len(support), np.float32), whole)


def temporary_bytes(function):
    return function.lower().compile().memory_analysis().temp_size_in_bytes


def steps_in_sequence(jaxpr):
    """With scores that do not underflow, each conditional takes its shortest branch."""
    total = 0
    for equation in jaxpr.eqns:
        inner = [steps_in_sequence(each) for each in core.jaxprs_in_params(equation.params)]
        if equation.primitive.name == "while":
            total += MOST_PASSES * max(inner)
        elif equation.primitive.name == "scan":
            total += equation.params["length"] * max(*inner, 1)
        else:
            total += min(inner, default=0)
    return total


def test_chunking_in_16_gb_takes_at_most_400_steps_in_sequence(monkeypatch, data_dir):
    corpus = data.read("dataset:conll2000/train.txt", columns=["word", "pos", "label"])
    templates, _ = parse_crfpp((data_dir / "crfpp/chunking/template").read_text(), "template", ["word", "pos"])
    inputs = encode_flat(build(Values(corpus, {}), templates, 1), corpus)
    assert inputs.matrix.shape == (211_727, 338_551)
    labels = np.unique(corpus.token_labels, return_inverse=True)[1]
    function = traced(monkeypatch, 12 << 30, inputs, labels)  # JAX takes three quarters of a GPU's memory
    assert str(function.jaxpr).count("while[") == 1
    assert 2 * corpus.lengths.max() - 2 <= steps_in_sequence(function.jaxpr.jaxpr) <= 400
    assert temporary_bytes(function) < 3 << 30


@pytest.mark.parametrize("sizes", [[200], [0, 0, 0, 0, 0, 0, 0, 1600]], ids=["even", "uneven"])
def test_many_attributes_make_the_blocks_narrower(monkeypatch, sizes):
    """As one block, this would gather 2 million rows of 64 numbers: 500 MB, several times."""
    rng, tokens = np.random.default_rng(0), 10_000
    offsets = np.r_[0, np.resize(sizes, tokens).cumsum()]
    matrix = csr_array((np.ones(offsets[-1], np.float32), rng.integers(500, size=offsets[-1]), offsets))
    function = traced(
        monkeypatch, 600_000_000, Encoded(np.full(tokens // 20, 20), matrix), rng.integers(64, size=tokens)
    )
    assert temporary_bytes(function) < 150e6
