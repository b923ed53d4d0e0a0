"""A general CRF's inputs, and the joining and padding that let graphs of different sizes share a compilation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import ArrayLike, Int, PyTree, Shaped

from jcrf import graph
from jcrf._arrays import AnyArray, as_array
from jcrf._errors import InputError
from jcrf.features import Attributes
from jcrf.graph._internal import check_group, check_labels
from jcrf.models._graph_templates import CliqueTemplate


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Cliques:
    """Where a template applies in one graph, and what it sees there.

    Attributes:
        template: a `Linear`, a `FeatureFunction` or a `Potential`.
        variables: `[F, arity]`.
        features: an array, `Attributes` or any pytree, with F first in each array; or `None`.
        mask: `[F]`. A clique with a false mask is deleted.
    """

    template: CliqueTemplate = field(metadata={"static": True})
    variables: Int[AnyArray, "cliques arity"]
    features: PyTree = None
    mask: Shaped[AnyArray, " cliques"] | None = None


class Inputs(NamedTuple):
    """One graph, or several that `concatenate` has joined.

    Attributes:
        num_states: `[V]`.
        cliques: by the name under which `Params` holds their template's weights.
        plan: for exact inference; see `planned`.
    """

    num_states: Int[AnyArray, " variables"]
    cliques: Mapping[str, Cliques]
    plan: graph.Plan | None = None


def zero_graph(inputs: Inputs) -> graph.FactorGraph:
    """The inputs' graph with tables of zeros, and a group for each name in sorted order, as JAX keeps a dict."""
    named = sorted(inputs.cliques.items())
    groups = []
    for _, cliques in named:
        states = cliques.template.states
        variables = as_array(cliques.variables)
        variables = variables if variables.size else np.zeros((0, len(states)), np.int32)
        groups.append(graph.Factors(variables, np.zeros((1, *states), np.float32), cliques.mask))
    result = graph.FactorGraph(inputs.num_states, groups)
    for (name, cliques), group in zip(named, result.factors, strict=True):
        check_group(group, result.num_states, f"cliques[{name!r}]")
        for shape in map(np.shape, jax.tree.leaves(cliques.features)):
            if shape[:1] != group.variables.shape[:1]:
                raise InputError(
                    f"cliques[{name!r}]: features must be arrays with a row for each of the {len(group.variables)} "
                    f"cliques, and one has shape {list(shape)}"
                )
    return result


def planned(inputs: Inputs, *, max_entries: int = 2**27) -> Inputs:
    """Plan exact inference, which is needed where the inputs are an argument of a jitted function.

    Args:
        inputs: Their structure must not be traced.
        max_entries: As in `graph.plan`.

    Returns:
        The inputs, with their `plan`.
    """
    return inputs._replace(plan=graph.plan(zero_graph(inputs), max_entries=max_entries))


def concatenate(examples: Sequence[Inputs]) -> Inputs:
    """One graph with the examples as its unconnected parts, so that its loss is the sum of theirs.

    Args:
        examples: All have the same names and templates, though one may have no cliques of some.

    Returns:
        The joined inputs. The variables keep their order, so concatenate the labels too.
    """
    if not len(examples):
        raise InputError("there are no examples")
    templates = [{name: cliques.template for name, cliques in example.cliques.items()} for example in examples]
    graphs = []
    for number, example in enumerate(examples):
        if templates[number] != templates[0]:
            raise InputError(f"example {number} has the templates {templates[number]}, and example 0 {templates[0]}")
        try:
            graphs.append(zero_graph(example))
        except InputError as error:
            raise InputError(f"example {number}: {error}") from None
    offsets = np.cumsum([0, *(len(part.num_states) for part in graphs[:-1])])
    joined = {}
    for index, name in enumerate(sorted(templates[0])):
        groups = [part.factors[index] for part in graphs]
        variables = [
            np.asarray(group.variables, np.int32) + offset for group, offset in zip(groups, offsets, strict=True)
        ]
        mask = np.concatenate([np.ones(len(v), bool) if m is None else np.asarray(m, bool) for v, _, m in groups])
        features = _concatenate_features([example.cliques[name].features for example in examples])
        joined[name] = Cliques(
            templates[0][name], np.concatenate(variables, dtype=np.int32), features, None if mask.all() else mask
        )
    return Inputs(np.concatenate([part.num_states for part in graphs], dtype=np.int32), joined)


def _concatenate_features(parts: list[PyTree]) -> PyTree:
    if isinstance(parts[0], Attributes):
        slots = max(part.ids.shape[-1] for part in parts)
        gaps = [((0, 0), (0, slots - part.ids.shape[-1])) for part in parts]
        parts = [
            Attributes(np.pad(p.ids, gap), np.pad(p.values, gap), p.mask) for p, gap in zip(parts, gaps, strict=True)
        ]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def pack(
    examples: Sequence[Inputs], labels: Sequence[Int[ArrayLike, " variables"]], batch_size: int = 1
) -> list[tuple[Inputs, np.ndarray]]:
    """Batches that are all padded to one shape, so that a jitted loss compiles once for all of them.

    Args:
        examples: As in `concatenate`.
        labels: Each example's.
        batch_size: How many consecutive examples a batch joins.

    Returns:
        The inputs and labels of each batch. The padding comes last, and changes no loss.
    """
    if batch_size < 1 or len(examples) != len(labels):
        raise InputError(
            f"pack needs a batch_size of 1 or more and labels for each example, not batch_size {batch_size}, "
            f"{len(examples)} examples and {len(labels)} arrays of labels"
        )
    whole = concatenate(examples)
    checked = [
        check_labels(graph.FactorGraph(example.num_states, []), part, f"labels[{number}]")
        for number, (example, part) in enumerate(zip(examples, labels, strict=True))
    ]
    all_labels = np.concatenate(checked, dtype=np.int32)

    def rows(counts: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Each batch's rows of the whole, and which are its own. Padding is real rows, so it is safe to compute on."""
        starts = np.cumsum([0, *counts])[:-1:batch_size]
        sizes = np.add.reduceat(counts, range(0, len(counts), batch_size))
        places = np.arange(sizes.max())
        return np.minimum(starts[:, None] + places, sum(counts) - 1), places < sizes[:, None]

    clique_rows = {name: rows([len(example.cliques[name].variables) for example in examples]) for name in whole.cliques}
    batches = []
    for batch, (variables, own) in enumerate(zip(*rows([len(part) for part in checked]), strict=True)):
        cliques = {
            name: _take(whole.cliques[name], indices[batch], kept[batch], variables[0])
            for name, (indices, kept) in clique_rows.items()
        }
        num_states = np.where(own, whole.num_states[variables], 1)
        batches.append((Inputs(num_states, cliques), np.where(own, all_labels[variables], -1)))
    return batches


def _take(cliques: Cliques, rows: np.ndarray, kept: np.ndarray, first_variable: int) -> Cliques:
    mask = kept if cliques.mask is None else kept & cliques.mask[rows]
    variables = np.where(mask[:, None], cliques.variables[rows] - int(first_variable), 0)
    return replace(cliques, variables=variables, features=jax.tree.map(lambda x: x[rows], cliques.features), mask=mask)
