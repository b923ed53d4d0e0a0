"""The recursions of a linear chain, written for reading: one sequence, a Python loop, and the log domain.

score(y) = sum_t emissions[t, y_t] + sum_t transitions[y_t-1, y_t]

For start and end scores, add them to the first and the last row of the emissions. `jcrf.chain` gives the same answers
faster, for batches and masks too, and is tested against these.
"""

import jax.numpy as jnp
from jax.nn import logsumexp
from jaxtyping import Array, Float, Int

__all__ = ["backward", "forward", "marginals", "viterbi"]

Emissions = Float[Array, "time label"]
Transitions = Float[Array, "label label"]


def forward(emissions: Emissions, transitions: Transitions) -> Float[Array, "time label"]:
    """alpha[t, j] = emissions[t, j] + log sum_i exp(alpha[t-1, i] + transitions[i, j])."""
    alpha = [emissions[0]]
    for t in range(1, len(emissions)):
        alpha.append(emissions[t] + logsumexp(alpha[-1][:, None] + transitions, axis=0))
    return jnp.stack(alpha)


def backward(emissions: Emissions, transitions: Transitions) -> Float[Array, "time label"]:
    """beta[t-1, i] = log sum_j exp(transitions[i, j] + emissions[t, j] + beta[t, j])."""
    beta = [jnp.zeros_like(emissions[-1])]
    for t in reversed(range(1, len(emissions))):
        beta.append(logsumexp(transitions + emissions[t] + beta[-1], axis=1))
    return jnp.stack(beta[::-1])


def marginals(emissions: Emissions, transitions: Transitions) -> tuple[Array, Array]:
    """p(y_t = j) as `[T, K]`, and p(y_t = i, y_t+1 = j) as `[T-1, K, K]`."""
    alpha = forward(emissions, transitions)
    beta = backward(emissions, transitions)
    log_z = logsumexp(alpha[-1])
    singles = alpha + beta
    pairs = alpha[:-1, :, None] + transitions + (emissions + beta)[1:, None, :]
    return jnp.exp(singles - log_z), jnp.exp(pairs - log_z)


def viterbi(emissions: Emissions, transitions: Transitions) -> tuple[Int[Array, " time"], Float[Array, ""]]:
    """The best path and its score: delta[t, j] = emissions[t, j] + max_i (delta[t-1, i] + transitions[i, j])."""
    delta = emissions[0]
    pointers = []
    for t in range(1, len(emissions)):
        scores = delta[:, None] + transitions
        delta = emissions[t] + scores.max(axis=0)
        pointers.append(scores.argmax(axis=0))
    path = [delta.argmax()]
    for best_previous in reversed(pointers):
        path.append(best_previous[path[-1]])
    return jnp.stack(path[::-1]), delta.max()
