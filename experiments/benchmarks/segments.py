"""`jcrf.semi_markov` beside torch-struct's `SemiMarkovCRF`, in float32; and alone on one long sequence.

python -m experiments.benchmarks.segments [peer | long]
"""

import resource
import subprocess
import sys
import warnings

import jax
import numpy as np

from experiments.benchmarks.timing import race, ratio, span
from experiments.tables import print_table
from jcrf import semi_markov

gradient = jax.jit(jax.value_and_grad(lambda s, labels, first: -semi_markov.log_prob(s, labels, first).sum()))


def example(batch, length, longest, k, segments):
    """Scores, and gold segments of two tokens each."""
    rng = np.random.default_rng(0)
    shapes = [(batch, length, k), (k, k), (longest, k)] + [(batch, length, longest, k)] * segments
    emissions, transitions, durations, *rest = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    s = semi_markov.SemiChain(emissions, transitions, durations, segments=rest[0] if rest else None)
    return s, rng.integers(k, size=(batch, length // 2)).repeat(2, 1), np.arange(length) % 2 == 0


def peer_gradient(s, labels):
    """torch-struct's scores are [batch, begin, tokens, label, previous label], and the first has any previous label."""
    import torch
    import torch_struct

    weights = [torch.tensor(x, requires_grad=True) for x in (s.emissions, s.transitions, s.durations, s.segments)]
    (emissions, transitions, durations, segments), labels = weights, torch.tensor(labels[:, ::2])
    (batch, length, longest, k), sums = segments.shape, torch.nn.functional.pad(emissions.cumsum(1), (0, 0, 1, 0))
    ends = (torch.arange(length)[:, None] + torch.arange(longest) + 1).clamp(max=length)
    whole = sums[:, ends] - sums[:, :-1, None] + durations + segments
    moves = torch.cat([torch.full((1, k, k), -np.log(k)), transitions.T.expand(length - 1, k, k)])
    edges = torch.cat([torch.full((batch, length, 1, k, k), -1e5), whole[..., None] + moves[:, None]], 2)
    gold = whole[:, ::2, 1].gather(2, labels[..., None]).sum() + transitions[labels[:, :-1], labels[:, 1:]].sum()
    loss = torch_struct.SemiMarkovCRF(edges).partition.sum() - gold
    return loss.item(), [each.numpy() for each in torch.autograd.grad(loss, weights)]


def peer():
    warnings.filterwarnings("ignore", message=".*arg_constraints.*")  # torch-struct's, on every call
    s, labels, first = example(16, 64, 8, 8, segments=True)
    ours, theirs = race(lambda: gradient(s, labels, first), lambda: peer_gradient(s, labels), rounds=2)
    for mine, other in zip(jax.tree.leaves(ours.answer), jax.tree.leaves(theirs.answer), strict=True):
        np.testing.assert_allclose(mine, other, rtol=1e-3, atol=1e-3)
    row = "16, 64, 8, 8", span(ours.rounds, 1, 1000), ratio(theirs.rounds, ours.rounds, 0), f"{ours.first:.1f}"
    print_table(["Loss and gradient", "jcrf, ms", "torch-struct", "First call, s"], [row])


def long():
    given = example(1, 100_000, 50, 10, segments=False)
    (((loss, _), compiling, seconds),) = race(lambda: gradient(*given))
    assert np.isfinite(loss)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    row = "1, 100000, 50, 10", span(seconds), f"{compiling:.1f}", f"{megabytes:.0f}"
    print_table(["Loss and gradient", "Seconds", "First call, s", "Peak MB of the process"], [row])


if __name__ == "__main__":
    for name in sys.argv[1:]:
        {"peer": peer, "long": long}[name]()
    for name in () if sys.argv[1:] else ("peer", "long"):  # each in a process of its own, for the peak of memory
        subprocess.run([sys.executable, "-m", __spec__.name, name], check=True)
