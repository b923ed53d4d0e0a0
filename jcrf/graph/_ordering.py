"""Choosing, on the host, the order in which to eliminate variables."""

import heapq
import itertools
import math
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jcrf._errors import InputError

Neighbours = dict[int, set[int]]

_FIRST_PART = 1000  # variables in the first part of a large graph that is tried alone
_MANY_NEIGHBOURS = 32  # with more, a variable's fill is taken to be the worst possible, and not counted
_ENTRIES_PER_TRY = 5000  # one more ordering takes about as long, for each variable, as this many table entries
_MAX_RESTARTS = 8
_HOPELESS_WIDTH = 200  # an ordering that gets this wide is left unfinished


class Ordering(NamedTuple):
    """An order of elimination and its cost. Orderings compare by cost."""

    entries: int  # in all the cliques' tables together
    width: int  # the most variables in a clique, less one
    variables: list[int]


def find_ordering(sizes: Sequence[int], edges: np.ndarray, max_entries: int) -> Ordering:
    """The cheapest of several orderings for the graph with these `[E, 2]` edges, if it is within the limit."""
    count = len(sizes)
    sources, targets = np.concatenate([edges, edges[:, ::-1]]).T
    targets = targets[np.argsort(sources, kind="stable")]
    degrees = np.bincount(sources, minlength=count)
    bounds = np.concatenate([[0], np.cumsum(degrees)])

    def adjacent(variable: int) -> list[int]:
        return targets[bounds[variable] : bounds[variable + 1]].tolist()

    # A graph is no cheaper than its parts, so a large, wide one is refused after a look at a corner of it.
    sweep = _breadth_first(np.argsort(degrees, kind="stable").tolist(), adjacent)
    part: list[int] = []
    while True:
        size = max(_FIRST_PART, 8 * len(part))
        part += itertools.islice(sweep, size - len(part) if 4 * size < count else count)
        inside = set(part)
        best = _cheapest({v: inside.intersection(adjacent(v)) for v in part}, sizes, max_entries)
        if best.entries > max_entries:
            subject = "it has" if len(part) == count else f"{len(part):,} of its {count:,} variables alone have"
            more = " or more" * (best.width >= _HOPELESS_WIDTH)
            raise InputError(
                f"the graph is too wide for exact inference: in the best ordering found, {subject} width "
                f"{best.width}{more} and tables of 10^{math.log10(best.entries):.1f} entries{more}, where max_entries "
                f"is {max_entries:,}. Use belief propagation, tree-reweighted belief propagation, mean field or "
                "Gibbs sampling"
            )
        if len(part) == count:
            return best


def _cheapest(neighbours: Neighbours, sizes: Sequence[int], max_entries: int) -> Ordering:
    """Min-fill suits most graphs and a sweep suits grids. Restarts run while they may save more than they take."""
    best = _min_fill(neighbours, sizes, lambda: 0.0)
    if best.width <= 2:
        return best
    best = _if_cheaper(list(reversed(neighbours)), neighbours, sizes, best)
    for seed in range(_MAX_RESTARTS):
        if not _ENTRIES_PER_TRY * len(neighbours) * (seed + 1) < best.entries < 100 * max_entries:
            break
        best = min(best, _min_fill(neighbours, sizes, random.Random(seed).random))
    return best


def _breadth_first(starts: Iterable[int], adjacent: Callable[[int], list[int]]) -> Iterator[int]:
    seen = set()
    for start in starts:
        queue = deque([] if start in seen else [start])
        seen.add(start)
        while queue:
            yield queue[0]
            found = sorted(set(adjacent(queue.popleft())) - seen)
            seen.update(found)
            queue.extend(found)


def _if_cheaper(order: list[int], neighbours: Neighbours, sizes: Sequence[int], rival: Ordering) -> Ordering:
    """This order with its cost, or the rival if that costs no more."""
    position = {variable: index for index, variable in enumerate(order)}
    later = {v: {u for u in neighbours[v] if position[u] > position[v]} for v in order}
    entries = width = 0
    for variable in order:
        separator = later.pop(variable)
        entries += sizes[variable] * math.prod(sizes[v] for v in separator)
        width = max(width, len(separator))
        if entries >= rival.entries:
            return rival
        if separator:
            parent = min(separator, key=position.__getitem__)
            later[parent] |= separator - {parent}
    return Ordering(entries, width, order)


def _min_fill(graph: Neighbours, sizes: Sequence[int], noise: Callable[[], float]) -> Ordering:
    """Always eliminate the variable that adds the fewest edges, and of those the one with the smallest table."""
    neighbours = {variable: set(around) for variable, around in graph.items()}

    def priority(variable: int) -> tuple[float, float, int]:
        around = neighbours[variable]
        pairs = len(around) * (len(around) - 1)
        if len(around) > _MANY_NEIGHBOURS:
            return pairs, math.inf, variable
        fill = pairs - sum(len(around & neighbours[other]) for other in around)
        return fill * (1 + noise() / 2), sizes[variable] * math.prod(sizes[other] for other in around), variable

    current = {variable: priority(variable) for variable in neighbours}
    heap = sorted(current.values())
    order = []
    entries = width = 0
    while current and width < _HOPELESS_WIDTH:
        entry = heapq.heappop(heap)
        variable = entry[-1]
        if current.get(variable) != entry:
            continue
        del current[variable]
        around = neighbours.pop(variable)
        order.append(variable)
        entries += sizes[variable] * math.prod(sizes[other] for other in around)
        width = max(width, len(around))
        changed = set(around)
        if len(around) <= _MANY_NEIGHBOURS:
            for first, second in itertools.combinations(around, 2):
                if second not in neighbours[first]:
                    changed |= neighbours[first] & neighbours[second]
        for other in around:
            neighbours[other] |= around
            neighbours[other] -= {other, variable}
        for other in changed - {variable}:
            current[other] = priority(other)
            heapq.heappush(heap, current[other])
    return Ordering(entries, width, order)
