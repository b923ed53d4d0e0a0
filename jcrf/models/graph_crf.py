"""The general conditional random field: any factor graph, with weights tied within clique templates.

score(x, y) = sum_t sum_{c in cliques of t} log_potential_t(weights_t, x_c, y_c)
p(y | x) = exp(score(x, y)) / Z(x)

In every loss a negative label is unknown. A label past its variable's last state is an error, or NaN if it is traced.

References:
    Sutton and McCallum, 2012. An introduction to conditional random fields.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypedDict, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

from jcrf import graph
from jcrf._arrays import AnyArray, is_concrete
from jcrf._errors import InputError
from jcrf._log_space import peak
from jcrf.chain._internal import cost_table
from jcrf.graph._internal import check_labels, float_type, log_evidence, score_difference, table_axes
from jcrf.models._graph_inputs import Cliques, Inputs, concatenate, pack, planned, zero_graph
from jcrf.models._graph_templates import FeatureFunction, Linear, Potential

__all__ = [
    "Cliques",
    "FeatureFunction",
    "Inputs",
    "Linear",
    "Params",
    "Potential",
    "bethe_loss",
    "concatenate",
    "hinge_loss",
    "init",
    "log_prob",
    "loss",
    "marginal_loss",
    "pack",
    "planned",
    "potentials",
    "pseudolikelihood_loss",
]

Labels = Int[ArrayLike, " variables"]
Method = Callable[[graph.FactorGraph], graph.Result]
Decoder = Callable[[graph.FactorGraph], Sequence[ArrayLike]]
Cost = Float[ArrayLike, "states states"] | None


class _Settings(TypedDict, total=False):
    max_iterations: int
    tolerance: float
    damping: float
    max_product: bool
    unroll: bool


class Params(NamedTuple):
    weights: dict[str, PyTree]
    """Each template's, under the name of its cliques."""


def init(inputs: Inputs, *, key: PRNGKeyArray | None = None) -> Params:
    """Weights for the templates of these inputs.

    Args:
        inputs: The variables and the cliques.
        key: For the `Potential` templates. By default it is that of seed 0.

    Returns:
        Zeros, but for a `Potential`, whose `init` gets a key of its own.
    """
    keys = jax.random.split(jax.random.key(0) if key is None else key, len(inputs.cliques))
    named = zip(sorted(inputs.cliques.items()), keys, strict=True)
    return Params({name: cliques.template.init(key) for (name, cliques), key in named})


def potentials(params: Params, inputs: Inputs) -> graph.FactorGraph:
    """The factor graph for these inputs.

    Args:
        params: The model.
        inputs: The variables and the cliques.

    Returns:
        A graph with a group of factors for each name, in sorted order.
    """
    skeleton = zero_graph(inputs)
    groups = []
    for (name, cliques), group in zip(sorted(inputs.cliques.items()), skeleton.factors, strict=True):
        if name not in params.weights:
            raise InputError(f"cliques[{name!r}]: params has weights only for {sorted(params.weights)}")
        features = cliques.features
        if group.mask is not None and len(group.mask):
            features = jax.tree.map(functools.partial(_cleared, mask=jnp.asarray(group.mask, bool)), features)
        try:
            tables = cliques.template.log_potentials(params.weights[name], features)
        except ValueError as error:
            raise InputError(f"cliques[{name!r}]: {error}") from error
        if tables.shape[1:] != cliques.template.states:
            raise InputError(f"cliques[{name!r}]: a table has shape {tables.shape[1:]}, not {cliques.template.states}")
        groups.append(graph.Factors(group.variables, tables, group.mask))
    return replace(skeleton, factors=tuple(groups))


def _cleared(features: ArrayLike, mask: Array) -> Array:
    """A real row in place of each masked one: a NaN would reach the gradient, and 0 may not suit a user's function."""
    rows = jnp.asarray(features)
    return jnp.where(mask.reshape(-1, *[1] * (rows.ndim - 1)), rows, jnp.nan_to_num(rows[mask.argmax()], nan=1))


def log_prob(params: Params, inputs: Inputs, labels: Labels, *, method: Method | None = None) -> Float[Array, ""]:
    """log p(labels | inputs) = log Z(inputs, labels) - log Z(inputs). Unknown labels are summed out.

    Args:
        params: The model.
        inputs: The variables and the cliques.
        labels: One state for each variable; negative where it is unknown.
        method: A function of `jcrf.graph`, whose estimates of log Z then replace the exact ones.

    Returns:
        The log-probability; `-inf`, with gradient 0, if the labels are forbidden.

    >>> inputs = Inputs([2, 2, 2], {"pair": Cliques(Linear((2, 2)), [[0, 1], [1, 2], [2, 0]])})
    >>> round(float(jnp.exp(log_prob(init(inputs), inputs, [0, 1, -1]))), 3)
    0.25
    """
    model = _centred(potentials(params, inputs))
    labels = check_labels(model, labels, "labels")
    if method is None:
        plan = _plan(inputs, model)
        return _by_completeness(
            model,
            labels,
            lambda: _log_ratio(graph.score(model, jnp.maximum(labels, 0)), graph.exact(model, plan).log_partition),
            lambda: log_evidence(model, labels, plan),
        )

    if not callable(method):
        raise InputError(f"method must be a function, such as graph.belief_propagation, not {method!r}")
    log_partition = method(model).log_partition
    if log_partition is None:
        raise InputError("the likelihood needs a method that estimates log Z, which Gibbs sampling does not")

    def with_all_labels() -> Array:
        return graph.score(model, jnp.maximum(labels, 0))

    def with_some_labels() -> Array:
        return method(graph.condition(model, labels)).log_partition

    return _log_ratio(_by_completeness(model, labels, with_all_labels, with_some_labels), log_partition)


def _log_ratio(clamped: Array, log_partition: Array) -> Array:
    return jnp.where(clamped == -jnp.inf, -jnp.inf, clamped - log_partition)


def _by_completeness(
    model: graph.FactorGraph, labels: AnyArray, with_all: Callable[[], Array], with_some: Callable[[], Array]
) -> Array:
    complete = ((labels >= 0) | (model.num_states == 1)).all()
    if is_concrete(complete):
        return with_all() if complete else with_some()
    return jax.lax.cond(complete, with_all, with_some)


def _plan(inputs: Inputs, model: graph.FactorGraph) -> graph.Plan:
    if inputs.plan is None and not is_concrete(model.num_states, [(v, mask) for v, _, mask in model.factors]):
        raise InputError("the exact loss of traced inputs needs a plan: pass graph_crf.planned(inputs) to jit or vmap")
    return inputs.plan or graph.plan(model)


def _centred(model: graph.FactorGraph) -> graph.FactorGraph:
    """The same distribution with each table's peak at 0, so that large scores do not cancel in float32."""
    groups = []
    for variables, tables, mask in model.factors:
        groups.append(graph.Factors(variables, tables - peak(jnp.asarray(tables), table_axes(tables)), mask))
    return replace(model, factors=tuple(groups))


def loss(params: Params, inputs: Inputs, labels: Labels, *, method: Method | None = None) -> Float[Array, ""]:
    """-log p(labels | inputs), with no penalty.

    Args:
        params: The model.
        inputs: The variables and the cliques.
        labels: One state for each variable; negative where it is unknown.
        method: A function of `jcrf.graph`, whose estimates of log Z then replace the exact ones.

    Returns:
        The loss. A linear template's gradient is expected less observed counts.
    """
    return -log_prob(params, inputs, labels, method=method)


def bethe_loss(params: Params, inputs: Inputs, labels: Labels, **settings: Unpack[_Settings]) -> Float[Array, ""]:
    """`loss` with the Bethe estimate of log Z.

    The expected counts in its gradient are the beliefs. They are the value's true gradient only where belief
    propagation converges, so where it may not, train with Adam or the like: a line search can fail.

    Args:
        params: The model.
        inputs: The variables and the cliques.
        labels: One state for each variable; negative where it is unknown.
        settings: Those of `graph.belief_propagation`.

    Returns:
        The loss.
    """
    return loss(params, inputs, labels, method=functools.partial(graph.belief_propagation, **settings))


def hinge_loss(
    params: Params, inputs: Inputs, labels: Labels, cost: Cost = None, *, decode: Decoder | None = None
) -> Float[Array, ""]:
    """max_y (score(y) + sum_v cost[labels_v, y_v]) - score(labels).

    An unknown label has no cost, and takes its best value given the others.

    Args:
        params: The model.
        inputs: The variables and the cliques.
        labels: One state for each variable; negative where it is unknown.
        cost: The price of each mistake, as `[gold, other]`. By default a wrong label costs 1.
        decode: A function of a graph whose first result is a labelling, in place of `graph.decode`.

    Returns:
        The loss; `+inf`, with gradient 0, if the labels are forbidden.
    """
    model = _centred(potentials(params, inputs))
    known = jnp.asarray(check_labels(model, labels, "labels"))
    decode = decode or functools.partial(graph.decode, plan=_plan(inputs, model))
    costs = jnp.where(known[:, None] < 0, 0, cost_table(cost, model.max_states)[known]).astype(float_type(model))
    costly = replace(model, factors=(*model.factors, graph.Factors(np.arange(len(known))[:, None], costs)))

    def best(of: graph.FactorGraph) -> Array:
        return jnp.asarray(decode(jax.lax.stop_gradient(of))[0], known.dtype)

    gold = _by_completeness(model, known, lambda: jnp.maximum(known, 0), lambda: best(graph.condition(model, known)))
    rival = best(costly)
    margin = score_difference(costly, rival.clip(0), gold.clip(0))
    margin = jnp.where((rival < 0).any() | (margin < 0), 0, margin)  # an approximate decoder's may be the worse
    gold_cost = jnp.take_along_axis(costs, gold.clip(0)[:, None], 1).sum()
    is_forbidden = (gold < 0).any() | (graph.score(costly, gold.clip(0)) == -jnp.inf)
    loss = jnp.where(is_forbidden, jnp.inf, margin + gold_cost)
    return jnp.where((known >= model.num_states).any() | jnp.isnan(graph.score(model, 0 * known)), jnp.nan, loss)


def marginal_loss(
    params: Params, inputs: Inputs, labels: Labels, *, max_iterations: int = 10, damping: float = 0.5
) -> Float[Array, ""]:
    """-sum_v log belief_v(y_v) over the labelled variables, differentiated through this many iterations of propagation.

    It trains the approximation itself, so predict with the same iterations and damping.

    Args:
        params: The model.
        inputs: The variables and the cliques.
        labels: One state for each variable; negative where it is unknown.
        max_iterations: How many iterations of belief propagation run.
        damping: As in `graph.belief_propagation`.

    Returns:
        The loss.

    References:
        Domke, 2013. Learning graphical model parameters with approximate marginal inference.
    """
    model = potentials(params, inputs)
    result = graph.belief_propagation(model, max_iterations=max_iterations, damping=damping, unroll=True)
    return _cross_entropy(model, result.log_marginals, labels)


def pseudolikelihood_loss(params: Params, inputs: Inputs, labels: Labels) -> Float[Array, ""]:
    """-sum_v log p(y_v | the other labels, inputs), with no inference. Cliques with an unknown label are left out.

    Args:
        params: The model.
        inputs: The variables and the cliques.
        labels: One state for each variable; negative where it is unknown.

    Returns:
        The loss.

    References:
        Besag, 1975. Statistical analysis of non-lattice data.
    """
    model = potentials(params, inputs)
    return _cross_entropy(model, graph.log_conditionals(model, labels), labels)


def _cross_entropy(model: graph.FactorGraph, log_probs: Array, labels: Labels) -> Array:
    known = check_labels(model, labels, "labels")
    terms = jnp.where(known >= 0, jnp.take_along_axis(log_probs, jnp.maximum(known, 0)[:, None], axis=1)[:, 0], 0)
    total = jnp.where(known >= model.num_states, jnp.nan, terms).sum()
    return jnp.where(total == -jnp.inf, jnp.inf, -total)
