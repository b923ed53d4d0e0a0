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
    return jax.device_put((s, rng.integers(k, size=(batch, length // 2)).repeat(2, 1), np.arange(length) % 2 == 0))


def peer_task(s, labels):
    """torch-struct's scores are [batch, begin, tokens, label, previous label], and the first has any previous label."""
    import torch
    import torch_struct

    from experiments.benchmarks.torch_device import DEVICE, finished

    scores = s.emissions, s.transitions, s.durations, s.segments
    weights = [torch.tensor(np.asarray(x), device=DEVICE, requires_grad=True) for x in scores]
    emissions, transitions, durations, segments = weights
    labels = torch.tensor(np.asarray(labels, int)[:, ::2], device=DEVICE)
    batch, length, longest, k = segments.shape
    ends = (torch.arange(length)[:, None] + torch.arange(longest) + 1).clamp(max=length).to(DEVICE)

    def loss_and_gradient():
        sums = torch.nn.functional.pad(emissions.cumsum(1), (0, 0, 1, 0))
        whole = sums[:, ends] - sums[:, :-1, None] + durations + segments
        moves = torch.cat([whole.new_full((1, k, k), -np.log(k)), transitions.T.expand(length - 1, k, k)])
        edges = torch.cat([whole.new_full((batch, length, 1, k, k), -1e5), whole[..., None] + moves[:, None]], 2)
        gold = whole[:, ::2, 1].gather(2, labels[..., None]).sum() + transitions[labels[:, :-1], labels[:, 1:]].sum()
        loss = torch_struct.SemiMarkovCRF(edges).partition.sum() - gold
        return loss, torch.autograd.grad(loss, weights)

    return finished(loss_and_gradient)


def peer():
    from experiments.benchmarks.torch_device import on_host

    warnings.filterwarnings("ignore", message=".*arg_constraints.*")  # torch-struct's, on every call
    s, labels, first = example(16, 64, 8, 8, segments=True)
    ours, theirs = race(lambda: gradient(s, labels, first), peer_task(s, labels), rounds=2)
    for mine, other in zip(jax.tree.leaves(ours.answer), jax.tree.leaves(on_host(theirs.answer)), strict=True):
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
