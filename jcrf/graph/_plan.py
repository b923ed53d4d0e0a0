"""Variable elimination written out as arrays, so that one compiled loop runs it whatever the size of the graph.

All tables lie end to end in one buffer: the variables' own, the factors', then the messages. An operation adds up a few
tables and sums one variable out of them. It finds their entries by strides, and it runs in chunks of equal size.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import ArrayLike, Int

from jcrf._arrays import AnyArray, is_concrete
from jcrf._errors import InputError
from jcrf.graph._factor_graph import FactorGraph, check, check_labels, table_shape
from jcrf.graph._ordering import find_ordering
from jcrf.graph._terms import is_clique

_MAX_INPUTS = 4
_CHUNK_OVERHEAD = 100  # one turn of the loop takes as long as this many table entries
_MAX_BUFFER = 2**31 - 2**20  # indices are 32-bit


class Operations(NamedTuple):
    """Operation n writes message n: out[y_scope] = log sum_{y_variable} exp sum_inputs table[y_scope, y_variable]."""

    variable: AnyArray  # [N]; V where the inputs are only added up
    states: AnyArray  # [N], of that variable
    scope: AnyArray  # [N, W]; V as padding
    radices: AnyArray  # [N, W], the states of the scope's variables; the first changes fastest
    output: AnyArray  # [N], where the message starts in the buffer
    offsets: AnyArray  # [N, M], where each input starts; padding reads the buffer's first entry, which is 0
    strides: AnyArray  # [N, W + 1, M]: how far each variable of the scope, and last the summed one, moves in each input
    sources: AnyArray  # [N, M], the operation that wrote each input, or N


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """How to run exact inference on graphs of one structure. Make it with `plan`; pass it through `jit` as an argument.

    Attributes:
        width: the most variables in one table, less one.
        entries: the size of all the tables together, to which time and memory are proportional.

    The other fields are for inference itself, and may change.
    """

    width: AnyArray | np.int32
    entries: AnyArray | np.int32
    operations: Operations
    chunks: AnyArray  # [S, 2]: an operation, and the first entry of its message that this chunk writes
    roots: AnyArray  # where the messages with no variables lie
    evidence: AnyArray
    num_states: AnyArray
    variables: tuple[AnyArray, ...]  # of each group of cliques; -1 for a masked factor
    shapes: tuple[tuple[int, ...], ...] = field(metadata={"static": True})
    chunk_size: int = field(metadata={"static": True})
    buffer_size: int = field(metadata={"static": True})


class _Table(NamedTuple):
    offset: int
    strides: dict[int, int]  # by variable; one with a single state has none
    source: int | None = None  # the operation that writes it


class _Step(NamedTuple):
    """One operation, before it is written out as arrays."""

    variable: int
    message: _Table
    inputs: list[_Table]


def plan(graph: FactorGraph, evidence: Int[ArrayLike, " variables"] | None = None, *, max_entries: int = 2**27) -> Plan:
    """Choose an order of elimination and work out its cost, on the host. The log-potentials play no part.

    The plan fits any graph with the same variables and the same factors on two or more of them.

    Args:
        graph: Its structure must not be traced.
        evidence: States to fix, negative where unobserved. Inference with the plan is then conditioned on them, as by
            `condition`, and the observed variables add nothing to the width.
        max_entries: The most that `Plan.entries` may be. The default needs about 1 GB in float32.

    Returns:
        The plan, for `exact`, `decode` and `sample`.

    Raises:
        InputError: if the graph is too wide.

    >>> from jcrf import graph
    >>> int(plan(graph.from_grid(np.zeros((5, 5, 2)), np.eye(2))).width)
    5
    """
    cliques = [group for group in check(graph).factors if is_clique(group)]
    if not is_concrete(graph.num_states, evidence, [(group.variables, group.mask) for group in cliques]):
        raise InputError("exact inference on a traced graph needs a plan: make it outside jit or vmap, and pass it in")
    num_states = np.asarray(graph.num_states)
    fixed = np.full(len(num_states), -1) if evidence is None else np.asarray(check_labels(graph, evidence, "evidence"))
    sizes = np.where(fixed < 0, num_states, 1)
    variables = [
        np.where(True if mask is None else np.asarray(mask, bool)[:, None], np.asarray(scopes, np.int32), -1)
        for scopes, _, mask in cliques
    ]
    pairs = [scopes[:, pair] for scopes in variables for pair in itertools.combinations(range(scopes.shape[1]), 2)]
    edges = np.concatenate([np.zeros((0, 2), np.int32), *pairs])
    edges = edges[((edges >= 0) & (sizes[edges] > 1)).all(1)]
    ordering = find_ordering(sizes.tolist(), edges, min(max_entries, _MAX_BUFFER // 4))

    shapes = table_shapes(graph)
    tables = _given_tables([np.arange(len(sizes))[:, None], *variables], shapes, sizes.tolist(), fixed.tolist())
    steps = list(_eliminate(tables, ordering.variables, sizes.tolist(), given_size(shapes)))
    operations = _to_arrays(steps, sizes)
    lengths = operations.radices.prod(1)
    chunk_size = min(
        (2**power for power in range(13)),
        key=lambda size: np.ceil(lengths / size).sum() * (_CHUNK_OVERHEAD + size * graph.max_states),
    )
    counts = -(-lengths // chunk_size)
    owners = np.repeat(np.arange(len(counts)), counts)
    starts = (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]) * chunk_size
    return Plan(
        width=np.int32(ordering.width),
        entries=np.int32(ordering.entries),
        operations=operations,
        chunks=np.stack([owners, starts], axis=1).astype(np.int32),
        roots=operations.output[(lengths == 1) & (operations.variable < len(sizes))],
        evidence=fixed.astype(np.int32),
        num_states=num_states,
        variables=tuple(variables),
        shapes=shapes,
        chunk_size=chunk_size,
        buffer_size=given_size(shapes) + int(lengths.sum()) + chunk_size,
    )


def table_shapes(graph: FactorGraph) -> tuple[tuple[int, ...], ...]:
    """The shapes at the start of the buffer, where each factor has a table of its own."""
    cliques = [
        (len(group.variables), *table_shape(group, graph.max_states)) for group in filter(is_clique, graph.factors)
    ]
    return (len(graph.num_states), graph.max_states), *cliques


def given_size(shapes: tuple[tuple[int, ...], ...]) -> int:
    """Where in the buffer the messages start."""
    return 1 + sum(math.prod(shape) for shape in shapes)


def _given_tables(
    groups: list[np.ndarray], shapes: tuple[tuple[int, ...], ...], sizes: list[int], fixed: list[int]
) -> Iterator[tuple[int, _Table]]:
    """Each factor's first variable, and its table with the observed variables held at their states."""
    for number, (scopes, (_, *shape)) in enumerate(zip(groups, shapes, strict=True)):
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        offsets = itertools.count(given_size(shapes[:number]), math.prod(shape))
        for scope, offset in zip(scopes.tolist(), offsets, strict=False):
            if scope[0] >= 0:
                axes = list(zip(scope, strides, strict=True))
                offset += sum(max(fixed[variable], 0) * stride for variable, stride in axes)
                yield scope[0], _Table(offset, {variable: stride for variable, stride in axes if sizes[variable] > 1})


def _eliminate(tables: Iterator[tuple[int, _Table]], order: list[int], sizes: list[int], end: int) -> Iterator[_Step]:
    """Bucket elimination, on scopes alone."""
    position = {variable: index for index, variable in enumerate(order)}
    buckets: dict[int, list[_Table]] = {variable: [] for variable in order}
    for first, table in tables:
        buckets[min(table.strides, key=position.__getitem__, default=first)].append(table)
    numbers = itertools.count()

    def allocate(inputs: list[_Table], summed: int) -> _Table:
        nonlocal end
        strides = {}
        length = 1
        for variable in sorted({variable for table in inputs for variable in table.strides} - {summed}):
            strides[variable] = length
            length *= sizes[variable]
        end += length
        if end > _MAX_BUFFER:
            raise InputError(
                f"the graph is too large for exact inference: its tables need over {_MAX_BUFFER:,} entries"
            )
        return _Table(end - length, strides, next(numbers))

    for variable in order:
        # Every operation reads as many tables as the widest, so a full bucket is first merged, smallest tables first.
        heap = sorted((len(table.strides), table.offset, table) for table in buckets.pop(variable))
        while len(heap) > _MAX_INPUTS:
            inputs = [heapq.heappop(heap)[-1] for _ in range(min(_MAX_INPUTS, len(heap) - _MAX_INPUTS + 1))]
            merged = allocate(inputs, len(sizes))
            yield _Step(len(sizes), merged, inputs)
            heapq.heappush(heap, (len(merged.strides), merged.offset, merged))
        inputs = [entry[-1] for entry in heap]
        message = allocate(inputs, variable)
        yield _Step(variable, message, inputs)
        if message.strides:
            buckets[min(message.strides, key=position.__getitem__)].append(message)


def _to_arrays(operations: list[_Step], sizes: np.ndarray) -> Operations:
    width = max(1, *(len(message.strides) for _, message, _ in operations))
    fan_in = max(len(inputs) for _, _, inputs in operations)
    states = [*sizes.tolist(), 1]
    nothing = _Table(0, {})

    def row(variable: int, message: _Table, inputs: list[_Table]) -> dict[str, object]:
        scope = [*message.strides, *[len(sizes)] * (width - len(message.strides))]
        inputs = [*inputs, *[nothing] * (fan_in - len(inputs))]
        return {
            "variable": variable,
            "states": states[variable],
            "scope": scope,
            "radices": [states[axis] for axis in scope],
            "output": message.offset,
            "offsets": [table.offset for table in inputs],
            "strides": [[table.strides.get(axis, 0) for table in inputs] for axis in [*scope, variable]],
            "sources": [len(operations) if table.source is None else table.source for table in inputs],
        }

    rows = list(itertools.starmap(row, operations))
    return Operations(**{name: np.array([each[name] for each in rows], np.int32) for name in Operations._fields})
