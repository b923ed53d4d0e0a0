"""`jax.export` with a symbolic batch and length."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jcrf import chain
from tests.chain.random_chains import as_sparse, random_chain
from tests.oracles import enumerate_paths


@pytest.mark.parametrize("sparse", [False, True], ids=["table", "sparse"])
def test_one_export_serves_any_batch_and_length(sparse):
    rng = np.random.default_rng(0)
    transitions = random_chain(rng, 1, 3, listed=True, dtype=np.float32).transitions

    def answers(emissions, mask, labels):
        c = chain.Chain(emissions, transitions, mask=mask)
        c = as_sparse(c) if sparse else c
        return chain.log_prob(c, labels), chain.marginals(c), chain.viterbi(c)[0]

    shape = jax.export.symbolic_shape("batch, length")
    types = [((*shape, 3), jnp.float32), (shape, bool), (shape, jnp.int32)]
    exported = jax.export.export(jax.jit(answers))(*(jax.ShapeDtypeStruct(*each) for each in types))

    for batch, length in (1, 1), (3, 5):
        emissions = rng.normal(size=(batch, length, 3)).astype(np.float32)
        mask = np.arange(length) != np.arange(1, batch + 1)[:, None]
        labels = np.where(np.arange(length) % 3, -1, rng.integers(3, size=mask.shape)).astype(np.int32)
        log_probs, marginals, best = exported.call(emissions, mask, labels)
        for row in range(batch):
            paths = enumerate_paths(chain.Chain(emissions[row], transitions, mask=mask[row]))
            assert_allclose(log_probs[row], paths.log_prob(labels[row]), atol=1e-5)
            assert_allclose(marginals[row], paths.expect(paths.one_hot), atol=1e-5)
            assert_array_equal(best[row], paths.labels[paths.scores.argmax()])


def test_packed_rows_step_transitions_and_a_gradient_export_too():
    def answers(emissions, steps, labels):
        def of(emissions):
            return chain.Chain(emissions, jnp.eye(3), step_transitions=steps[:, 1:], sequence_ids=labels)

        gradient = jax.grad(lambda emissions: chain.log_prob(of(emissions), labels).sum())(emissions)
        return gradient, chain.marginals(of(emissions)), chain.viterbi(of(emissions))[0]

    shape = jax.export.symbolic_shape("batch, length")
    types = [((*shape, 3), jnp.float32), ((*shape, 3, 3), jnp.float32), (shape, jnp.int32)]
    exported = jax.export.export(jax.jit(answers))(*(jax.ShapeDtypeStruct(*each) for each in types))
    assert [result.shape for result in exported.out_avals] == [(*shape, 3), (*shape, 3), shape]
