"""Random chains for the tests."""

from dataclasses import replace

import numpy as np

from jcrf.chain import Chain, SparseTransitions


def listed_steps(k):
    """About three quarters of the steps, in no order."""
    steps = np.random.default_rng(0).permutation(np.argwhere(np.arange(k * k).reshape(k, k) % 4 != 2))
    return tuple(steps.T)


def as_sparse(c, steps=None):
    """The chain with only these steps; by default, those that `random_chain(listed=True)` allows."""
    k = c.emissions.shape[-1]
    previous, next = listed_steps(k) if steps is None else steps
    return replace(c, transitions=SparseTransitions(previous, next, c.transitions[..., previous, next], k))


def random_chain(
    rng, length, k, batch=(), *, shared=(), steps=None, listed=False, forbidden=0.0, scale=1.0, dtype=np.float64
):
    """A chain with NaN under a random mask. `shared` and `steps` are the batch axes of the two kinds of transitions."""

    def scores(*shape):
        return np.where(rng.random(shape) < forbidden, -np.inf, scale * rng.normal(size=shape)).astype(dtype)

    mask = rng.random((*batch, length)) < rng.choice([0.3, 0.7, 1.0])
    step_transitions = None if steps is None else scores(*steps, max(length - 1, 0), k, k)
    if steps == batch:
        step_transitions[~mask[..., 1:]] = np.nan
    emissions = np.where(mask[..., None], scores(*batch, length, k), dtype(np.nan))
    is_allowed = np.full((k, k), not listed)
    is_allowed[listed_steps(k)] = True
    return Chain(
        emissions,
        np.where(is_allowed, scores(*shared, k, k), dtype(-np.inf)),
        start=scores(*shared, k),
        end=scores(k),
        mask=mask,
        step_transitions=step_transitions,
    )
