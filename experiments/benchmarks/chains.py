"""The CRF layer beside pytorch-crf, dynamax and torch-struct: loss and gradient, and Viterbi, in float32.

Give shapes such as `32x128x9` (batch, length, labels) on the command line to run those instead of the usual ones.
dynamax takes no mask, so every position is kept; the others get that mask as an argument.
"""

import sys
import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch_struct
import torchcrf
from dynamax.hidden_markov_model import hmm_filter, hmm_posterior_mode

from experiments.benchmarks.timing import race, ratio, span
from experiments.benchmarks.torch_device import DEVICE, finished, on_host
from experiments.tables import print_table
from jcrf import chain, schemes

SHAPES = [*(f"32x128x{k}" for k in (5, 9, 17, 23, 32, 47, 77, 100)), "1x10000x16"]
PEERS = ["pytorch-crf", "dynamax", "torch-struct"]
STRUCT_LIMIT = 2e9
"""torch-struct multiplies pairs of [K, K] tables through a [K, K, K] one. It is left out past this many bytes."""


def to_chain(scores, mask):
    emissions, transitions, start, end = scores
    return chain.Chain(emissions, transitions, start=start, end=end, mask=mask)


def jcrf_tasks(scores, labels, mask):
    """The batched call, and the same under `vmap`, with BIO's forbidden transitions, and by the compiled kernel."""
    names = ["O", *(f"{prefix}-{kind}" for kind in range(len(scores[1])) for prefix in "BI")][: len(scores[1])]
    allowed = jax.tree.map(jnp.asarray, schemes.allowed(names, "bio"))
    valid_labels = jnp.where(labels % 2 == 0, jnp.maximum(labels - 1, 0), labels)  # each I becomes its B
    axes = chain.Chain(0, None, mask=0)

    def tasks(log_prob, viterbi, labels, *allowed):
        def loss(scores, labels, mask, *allowed):
            return -log_prob(chain.constrain(to_chain(scores, mask), *allowed), labels).sum()

        gradient = jax.jit(jax.value_and_grad(loss))
        decode = jax.jit(lambda scores, mask, *allowed: viterbi(chain.constrain(to_chain(scores, mask), *allowed)))
        return lambda: gradient(scores, labels, mask, *allowed), lambda: decode(scores, mask, *allowed)

    return {
        "jcrf": tasks(chain.log_prob, chain.viterbi, labels),
        "vmap": tasks(jax.vmap(chain.log_prob, (axes, 0)), jax.vmap(chain.viterbi, (axes,)), labels),
        "BIO": tasks(chain.log_prob, chain.viterbi, valid_labels, *allowed),
        "native": tasks(partial(chain.log_prob, method="native"), partial(chain.viterbi, method="native"), labels),
    }


def dynamax_tasks(scores, labels):
    def each(function, emissions, transitions, start, end):
        return jax.vmap(function, (None, None, 0))(jnp.exp(start), jnp.exp(transitions), emissions.at[:, -1].add(end))

    def loss(scores, labels):
        emissions, transitions, start, end = scores
        gold = jnp.take_along_axis(emissions, labels[..., None], -1).sum() + start[labels[:, 0]].sum()
        gold += transitions[labels[:, :-1], labels[:, 1:]].sum() + end[labels[:, -1]].sum()
        return each(hmm_filter, *scores).marginal_loglik.sum() - gold

    gradient = jax.jit(jax.value_and_grad(loss))
    decode = jax.jit(lambda scores: (each(hmm_posterior_mode, *scores),))
    return lambda: gradient(scores, labels), lambda: decode(scores)


def torch_tasks(scores, labels, mask):
    """pytorch-crf in its own time-major layout, and torch-struct."""
    emissions, transitions, start, end = weights = [torch.tensor(x, device=DEVICE, requires_grad=True) for x in scores]
    labels, mask = torch.tensor(labels, device=DEVICE), torch.tensor(mask, device=DEVICE)
    layer = torchcrf.CRF(len(start)).to(DEVICE)
    layer.load_state_dict({"transitions": transitions, "start_transitions": start, "end_transitions": end})
    by_time = [x.transpose(0, 1).contiguous() for x in (emissions.detach(), labels, mask)]
    layer_weights = [by_time[0].requires_grad_(), layer.transitions, layer.start_transitions, layer.end_transitions]

    def layer_gradient():
        loss = -layer(*by_time)
        first, *rest = torch.autograd.grad(loss, layer_weights)
        return loss.detach(), [first.transpose(0, 1), *rest]

    def edges():
        """[batch, T-1, next, previous]"""
        potentials = emissions[:, 1:, :, None] + transitions.T
        potentials[:, 0] += (emissions[:, 0] + start)[:, None, :]
        potentials[:, -1] += end[:, None]
        return potentials

    def struct_gradient():
        gold = emissions.gather(2, labels[..., None]).sum() + transitions[labels[:, :-1], labels[:, 1:]].sum()
        gold += start[labels[:, 0]].sum() + end[labels[:, -1]].sum()
        loss = torch_struct.LinearChainCRF(edges(), mask.sum(1)).partition.sum() - gold
        return loss.detach(), list(torch.autograd.grad(loss, weights))

    def struct_decode():
        used = torch_struct.LinearChainCRF(edges(), mask.sum(1)).argmax.detach()
        return (torch.cat([used[:, :1].sum(2), used.sum(3)], 1).argmax(-1),)

    tasks = {"pytorch-crf": (layer_gradient, torch.no_grad()(lambda: (layer.decode(by_time[0], by_time[2]),)))}
    if 2 * emissions.numel() * len(start) ** 2 < STRUCT_LIMIT:
        tasks["torch-struct"] = struct_gradient, struct_decode
    return {name: tuple(map(finished, pair)) for name, pair in tasks.items()}


def example(shape):
    """The scores, labels and mask."""
    batch, length, k = map(int, shape.split("x"))
    rng = np.random.default_rng(0)
    scores = [rng.normal(size=size).astype(np.float32) for size in [(batch, length, k), (k, k), k, k]]
    return scores, rng.integers(k, size=(batch, length)), np.ones((batch, length), bool)


def measure(shape):
    given = example(shape)
    arrays = jax.tree.map(jnp.asarray, given)
    tasks = jcrf_tasks(*arrays) | {"dynamax": dynamax_tasks(*arrays[:2])} | torch_tasks(*given)
    del tasks["native"]  # it has a benchmark of its own
    losses, paths = (dict(zip(tasks, race(*each, turn=0.2), strict=True)) for each in zip(*tasks.values(), strict=True))

    for name in tasks.keys() - {"BIO"}:
        for found, ours in zip(*(jax.tree.leaves(on_host(losses[x].answer)) for x in (name, "jcrf")), strict=True):
            error = np.abs(np.asarray(found) - ours).max() / np.abs(ours).max()
            assert error < 2e-2, f"{name}'s loss or gradient differs by {error}"  # float32 drifts over 10,000 steps
        same = np.mean(np.asarray(on_host(paths[name].answer)[0]) == paths["jcrf"].answer[0])
        assert same > 0.995, f"{name}'s path agrees at only {same} of the positions"
    assert np.isfinite(losses["BIO"].answer[0])
    return losses, paths


def row(shape, results):
    _, first, seconds = results["jcrf"]
    others = [
        ratio(results[name].rounds, seconds) if name in results else "too large" for name in [*PEERS, "vmap", "BIO"]
    ]
    return shape.replace("x", ", "), span(seconds, 2, 1000), *others, f"{first:.1f} / {results['dynamax'].first:.1f}"


def main(shapes=SHAPES):
    warnings.filterwarnings("ignore", message=".*arg_constraints.*")  # torch-struct's, on every call
    measured = {shape: measure(shape) for shape in shapes}
    for i, task in enumerate(["Loss and gradient", "Viterbi"]):
        header = [task, "jcrf, ms", *PEERS, "jcrf, vmap", "jcrf, BIO", "First call, s: jcrf / dynamax"]
        print_table(header, (row(shape, results[i]) for shape, results in measured.items()))


if __name__ == "__main__":
    main(sys.argv[1:] or SHAPES)
