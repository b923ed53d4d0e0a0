"""The training and belief propagation that the structures of `graph_crf` share."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from jcrf import graph
from jcrf.data import Corpus
from jcrf.fitted import Model, extremes
from jcrf.kinds import Fitted, InputError, Job
from jcrf.models import graph_crf
from jcrf.models.graph_crf import Inputs, Params
from jcrf.training.graphs import LabelledGraph, graph_batches, pad_graph

MAX_ENTRIES = 2**29
"""In the tables of all the cliques of one graph."""
VARIABLES_AT_ONCE = 2**14
"""In prediction, where the graph falls into parts."""

Tables = dict[str, Any]
"""The weights of each template."""
Ints = NDArray[np.integer]
Floats = NDArray[np.floating]

notices = logging.getLogger("jcrf")


def marginal_loss(tables: Tables, data: LabelledGraph, iterations: int) -> Array:
    """The negative log of each counted label's belief, after so many iterations of belief propagation."""
    labels = jnp.where(data.counted, data.labels, -1)
    return graph_crf.marginal_loss(Params(tables), data.inputs, labels, max_iterations=iterations, damping=0)


def pseudolikelihood_loss(tables: Tables, data: LabelledGraph) -> Array:
    """The negative log-probability of each counted label, given its neighbours' labels."""
    log_probs = graph.log_conditionals(graph_crf.potentials(Params(tables), data.inputs), data.labels)
    own = jnp.take_along_axis(log_probs, jnp.maximum(data.labels, 0)[:, None], axis=1)[:, 0]
    return -jnp.where(data.counted & (data.labels >= 0), own, 0).sum()


def train(
    job: Job,
    loss: Callable[[Tables, LabelledGraph], Array],
    data: LabelledGraph,
    examples: Ints,
    scale: Tables,
    to_model: Callable[[Tables], Model],
    reach: int = 1,
) -> Fitted:
    """Train tables of the shapes of `scale`, from 0. `examples` and `reach` are as for `graph_batches`."""
    check_unweighted(job.corpus)
    scale = {name: np.asarray(each, np.float32) for name, each in scale.items()}
    batches = graph_batches(data, examples, reach)
    learning_rates = {"adagrad": 1.0, "adam": 0.05, "sgd": batches.num_examples / len(examples)}
    start = jax.tree.map(np.zeros_like, scale)
    fitted = job.minimize(loss, start, batches, to_model=to_model, scale=scale, learning_rates=learning_rates)
    return replace(fitted, sizes={"active_weights": fitted.sizes["active_weights"]})


def given_scores(num_states: int) -> graph_crf.Potential:
    """The template whose features are a variable's scores already, and whose one weight scales them."""
    return graph_crf.Potential((num_states,), jnp.multiply, _one)


def _one(key: Array) -> Array:
    return jnp.ones(())


def ones(inputs: Inputs) -> Tables:
    """A 1 for each weight of the graph's templates."""
    return {name: np.ones(each.shape) for name, each in jax.eval_shape(graph_crf.init, inputs).weights.items()}


def check_unweighted(corpus: Corpus) -> None:
    if corpus.weights is not None and (corpus.weights != 1).any():
        raise InputError(f"{corpus.source}: has a weight for each example, which graph_crf cannot honour")


def check_size(cliques: int, entries: int, source: str) -> None:
    if cliques * entries > MAX_ENTRIES:
        raise InputError(
            f"{source}: {cliques:,} edges with {entries:,} pairs of labels each are past the limit of "
            f"{MAX_ENTRIES:,} entries in one graph; use fewer labels or less data"
        )


def batches(corpus: Corpus, parts: Ints) -> list[Ints]:
    """Runs of sequences to predict together. Neighbours with the same number in `parts` stay together."""
    ends = corpus.starts + corpus.lengths
    cuts = []
    begun = 0
    for last in np.flatnonzero(np.diff(parts, append=np.inf)).tolist():
        if ends[last] - begun >= 0.9 * VARIABLES_AT_ONCE:
            cuts.append(last + 1)
            begun = ends[last]
    return [run for run in np.split(np.arange(len(corpus)), cuts) if len(run)]


def beliefs(
    tables: Tables, inputs: Inputs, iterations: int | None, source: str, template: str | None = None
) -> tuple[Floats, bool]:
    """The marginals of the variables, or else of one template's cliques; and whether they converged.

    With `iterations` it repeats what `marginal_loss` does; otherwise it runs until it converges.
    """
    marginals, converged = jax.device_get(_propagate(tables, pad_graph(inputs), iterations, template))
    marginals = marginals[: len(inputs.num_states if template is None else inputs.cliques[template].variables)]
    if not np.isfinite(marginals).all():
        raise InputError(f"{source}: its values are so large that the scores overflow")
    return marginals, bool(converged)


def propagate(
    tables: Tables, inputs: Inputs, iterations: int | None, source: str, template: str | None = None
) -> Floats:
    """The marginals of `beliefs`, with a warning if they should have converged and did not."""
    marginals, converged = beliefs(tables, inputs, iterations, source, template)
    if not iterations and not converged:
        notices.warning("%s: belief propagation did not converge everywhere, so some labels may be poor", source)
    return marginals


@partial(jax.jit, static_argnames=("iterations", "template"))
def _propagate(tables: Tables, inputs: Inputs, iterations: int | None, template: str | None) -> tuple[Array, Array]:
    potentials = graph_crf.potentials(Params(tables), inputs)
    if iterations:
        result = graph.belief_propagation(potentials, max_iterations=iterations, damping=0.0, tolerance=0.0)
    else:
        result = graph.belief_propagation(potentials, tolerance=1e-4)
    if template is None:
        return result.marginals, result.converged
    return result.factor_marginals[sorted(inputs.cliques).index(template)], result.converged


def pairs(
    table: Floats, rows: Sequence[str], columns: Sequence[str], count: int, chosen: Sequence[str]
) -> dict[str, list[tuple[str, float]]]:
    """The highest and the lowest entries that touch a chosen label, for a `Listing`."""
    wanted = np.isin(rows, chosen)[:, None] | np.isin(columns, chosen) | (not chosen)
    is_symmetric = rows == columns and np.allclose(table, table.T)
    return extremes("pairs", table, np.triu(wanted) if is_symmetric else wanted, rows, "--", columns, count)
