"""The training and belief propagation that the structures of `graph_crf` share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from jcrf import graph
from jcrf._errors import InputError, notices
from jcrf.data import Corpus
from jcrf.fitted._model import Model
from jcrf.fitted._weights import Named, count_active, extremes
from jcrf.kinds._job import Fitted, Job
from jcrf.models import graph_crf
from jcrf.models.graph_crf import Inputs, Params
from jcrf.training import Result
from jcrf.training._internal import tree_problem

MAX_ENTRIES = 2**29
"""In the tables of all the cliques of one graph."""
VARIABLES_AT_ONCE = 2**14
"""In prediction, where the graph falls into parts."""

Tables = dict[str, Any]
"""The weights of each template."""


class Labelled(NamedTuple):
    """A graph, or a part of one, to train on."""

    inputs: Inputs
    labels: Any
    counted: Any
    """The variables whose labels the loss is of. The others are only their neighbours."""
    fixed: Any = None
    """Any more arrays that the loss reads."""


def marginal_loss(tables: Tables, data: Labelled, iterations: int) -> jax.Array:
    labels = jnp.where(data.counted, data.labels, -1)
    return graph_crf.marginal_loss(Params(tables), data.inputs, labels, max_iterations=iterations, damping=0)


def pseudolikelihood_loss(tables: Tables, data: Labelled) -> jax.Array:
    log_probs = graph.log_conditionals(graph_crf.potentials(Params(tables), data.inputs), data.labels)
    own = jnp.take_along_axis(log_probs, jnp.maximum(data.labels, 0)[:, None], axis=1)[:, 0]
    return -jnp.where(data.counted & (data.labels >= 0), own, 0).sum()


def train(
    job: Job,
    loss: Callable[[Tables, Labelled], jax.Array],
    reach: int,
    data: Labelled,
    examples: np.ndarray,
    scale: Tables,
    model_of: Callable[[Tables], Model] | None,
    **settings: Any,
) -> Result:
    """From weights of 0. A variable's loss depends on those within `reach` cliques of it, and it is of one example."""
    check_unweighted(job.corpus)
    scale = {name: np.asarray(each, np.float32) for name, each in scale.items()}
    members, around = _containing(examples[:, None]), _neighbourhoods(data, reach)
    start, count = jax.tree.map(np.zeros_like, scale), members.shape[0]
    problem = tree_problem(loss, start, scale, count, lambda: data, lambda some: around(members[some].indices))
    rates = {**problem.learning_rates, "sgd": count / len(examples)}
    return job._solve(replace(problem, learning_rates=rates), model_of, **settings)


def fitted(result: Result, baseline: Tables, model_of: Callable[[Tables], Model]) -> Fitted:
    """Where the tables are all of a model's weights."""
    return Fitted(model_of(result.params), result, {"active_weights": count_active(result.params)}, model_of(baseline))


def _containing(members: np.ndarray, count: int = 0) -> csr_array:
    """For each number up to the greatest, the rows that contain it."""
    rows = np.repeat(np.arange(len(members)), members.shape[1])
    shape = max(count, members.max(initial=0) + 1), max(len(members), 1)
    return csr_array((np.ones(len(rows), bool), (members.ravel(), rows)), shape)


def _neighbourhoods(data: Labelled, reach: int) -> Callable[[np.ndarray], Labelled]:
    """Gives the part of the graph that decides the loss of some variables."""
    groups = data.inputs.cliques
    touching = {name: _containing(each.variables, len(data.labels)) for name, each in groups.items()}

    def around(own: np.ndarray) -> Labelled:
        kept = own
        for _ in range(reach):
            rows = {name: np.unique(each[kept].indices) for name, each in touching.items()}
            kept = np.unique(np.concatenate([kept, *(groups[name].variables[rows[name]].ravel() for name in rows)]))
        taken = {name: jax.tree.map(lambda array, at=at: array[at], groups[name]) for name, at in rows.items()}
        cliques = {name: replace(each, variables=kept.searchsorted(each.variables)) for name, each in taken.items()}
        inputs = _padded(Inputs(data.inputs.num_states[kept], cliques))
        return Labelled(inputs, _pad(data.labels[kept], -1), _pad(np.isin(kept, own)), data.fixed)

    return around


def given_scores(num_states: int) -> graph_crf.Potential:
    """The template whose features are a variable's scores already, and whose one weight scales them."""
    return graph_crf.Potential((num_states,), jnp.multiply, _one)


def _one(key: jax.Array) -> jax.Array:
    return jnp.ones(())


def ones(inputs: Inputs) -> Tables:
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


def batches(corpus: Corpus, parts: np.ndarray) -> list[np.ndarray]:
    """Runs of sequences to predict together. Neighbours with the same number in `parts` stay together."""
    cuts, begun = [], 0
    for last in np.flatnonzero(np.diff(parts, append=np.inf)).tolist():
        if corpus.starts[last] + corpus.lengths[last] - begun >= 0.9 * VARIABLES_AT_ONCE:
            cuts.append(last + 1)
            begun = corpus.starts[last] + corpus.lengths[last]
    return [run for run in np.split(np.arange(len(corpus)), cuts) if len(run)]


def beliefs(
    tables: Tables, inputs: Inputs, iterations: int | None, source: str, template: str | None = None
) -> tuple[np.ndarray, bool]:
    """The marginals of the variables, or else of one template's cliques; and whether they converged.

    With `iterations` it repeats what `marginal_loss` does; otherwise it runs until it converges.
    """
    marginals, converged = jax.device_get(_propagate(tables, _padded(inputs), iterations, template))
    marginals = marginals[: len(inputs.num_states if template is None else inputs.cliques[template].variables)]
    if not np.isfinite(marginals).all():
        raise InputError(f"{source}: its values are so large that the scores overflow")
    return marginals, bool(converged)


def propagate(
    tables: Tables, inputs: Inputs, iterations: int | None, source: str, template: str | None = None
) -> np.ndarray:
    """The marginals of `beliefs`, with a warning if they should have converged and did not."""
    marginals, converged = beliefs(tables, inputs, iterations, source, template)
    if not iterations and not converged:
        notices.warning("%s: belief propagation did not converge everywhere, so some labels may be poor", source)
    return marginals


@partial(jax.jit, static_argnames=("iterations", "template"))
def _propagate(tables: Tables, inputs: Inputs, iterations: int | None, template: str | None) -> Any:
    settings: Any = (
        {"max_iterations": iterations, "damping": 0.0, "tolerance": 0.0} if iterations else {"tolerance": 1e-4}
    )
    result = graph.belief_propagation(graph_crf.potentials(Params(tables), inputs), **settings)
    if template is None:
        return result.marginals, result.converged
    return result.factor_marginals[sorted(inputs.cliques).index(template)], result.converged


def _pad(rows: np.ndarray, value: int = 0) -> np.ndarray:
    """To one of a few sizes, so that new inputs seldom need a new compilation."""
    gap = max(256, 1 << (len(rows) - 1).bit_length()) - len(rows)
    return np.pad(rows, [(0, gap)] + [(0, 0)] * (rows.ndim - 1), constant_values=value)


def _padded(inputs: Inputs) -> Inputs:
    cliques = {
        name: replace(jax.tree.map(_pad, each), mask=_pad(np.ones(len(each.variables), bool)))
        for name, each in inputs.cliques.items()
    }
    return Inputs(_pad(inputs.num_states, 1), cliques)


def pairs(
    table: np.ndarray, rows: Sequence[str], columns: Sequence[str], count: int, chosen: Sequence[str]
) -> Iterator[tuple[str, Named]]:
    """The highest and the lowest that touch a chosen label."""
    wanted = np.isin(rows, chosen)[:, None] | np.isin(columns, chosen) | (not chosen)
    symmetric = rows == columns and np.allclose(table, table.T)
    return extremes("pairs", table, np.triu(wanted) if symmetric else wanted, rows, "--", columns, count)
