"""The likeliest labelling as an integer program, which SciPy's HiGHS solves by branch and cut.

Each state of a variable, and each entry of a factor's table, has an indicator. Those of a variable sum to 1, and those
of a factor sum to its variables'. Only the variables' own have to be declared whole numbers.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from jcrf._arrays import is_concrete
from jcrf._errors import InputError
from jcrf.graph._factor_graph import FactorGraph, check, table_shape, with_full_tables
from jcrf.graph._terms import to_terms

if TYPE_CHECKING:
    from scipy import sparse

MAX_ENTRIES = 10_000_000
"""Of all the factors' tables. The solver takes about a kilobyte for each."""
_SOLVED, _OUT_OF_TIME, _IMPOSSIBLE = range(3)  # the statuses of `optimize.milp`


class Solution(NamedTuple):
    """What `integer_program` found.

    Attributes:
        labels: `[V]`; all -1 if it found no allowed labelling.
        score: theirs, or `-inf`.
        proved: whether no labelling is better by more than 1e-6. With labels of -1, that none is allowed.
        bound: a score that no labelling exceeds.
    """

    labels: np.ndarray
    score: float
    proved: bool
    bound: float


def integer_program(graph: FactorGraph, *, time_limit: float | None = None) -> Solution:
    """The likeliest labelling (MAP) of a graph of any width.

    It runs on the host, so not under `jit`. The time depends on how much the factors conflict, and can be exponential.

    Args:
        graph: Any factor graph.
        time_limit: The most seconds to search for.

    Returns:
        The best labelling that it found, and whether that is proved best.

    >>> from jcrf import graph
    >>> frustrated = graph.from_edges(np.eye(3, 2), [[0, 1], [1, 2], [2, 0]], np.array([[0.0, 2.0], [2.0, 0.5]]))
    >>> labels, score, proved, _ = integer_program(frustrated)
    >>> labels.tolist(), score, proved
    ([0, 1, 1], 6.5, True)
    """
    from scipy import optimize  # slow to import, and seldom needed

    if not is_concrete(check(graph)):
        raise InputError("integer_program runs on the host, so it cannot be given a traced graph")
    if time_limit is not None and not time_limit > 0:
        raise InputError(f"time_limit must be a number of seconds above 0, not {time_limit!r}")
    size = sum(len(group.variables) * math.prod(table_shape(group, graph.max_states)) for group in graph.factors)
    if size > MAX_ENTRIES:
        raise InputError(f"the factors have {size:,} entries, past an integer program's limit of {MAX_ENTRIES:,}")
    unary, cliques, valid = jax.jit(to_terms)(with_full_tables(graph))
    if not valid:
        raise InputError("a log-potential is NaN or +inf")

    count, k = unary.shape
    scopes = [np.arange(count)[:, None]]
    tables = [np.asarray(unary, float)]
    for variables, table, mask in cliques:
        kept = slice(None) if mask is None else np.asarray(mask)
        scopes.append(np.asarray(variables)[kept])
        tables.append(np.broadcast_to(np.asarray(table, float), (len(variables), *table.shape[1:]))[kept])

    scores = np.concatenate([table.ravel() for table in tables])
    allowed = scores > -np.inf
    matrix = _constraints(scopes, tables)
    sums = np.arange(matrix.shape[0]) < count
    found = optimize.milp(
        -np.where(allowed, scores, 0),
        integrality=np.arange(len(scores)) < count * k,
        bounds=optimize.Bounds(0, allowed),
        constraints=optimize.LinearConstraint(matrix, sums, sums),
        options={"mip_rel_gap": 0, "time_limit": time_limit or np.inf},
    )
    if found.status not in (_SOLVED, _OUT_OF_TIME, _IMPOSSIBLE):
        raise InputError(f"the integer program could not be solved: {found.message}")
    if found.x is None:
        is_impossible = found.status == _IMPOSSIBLE
        return Solution(np.full(count, -1), -np.inf, is_impossible, -np.inf if is_impossible else np.inf)
    labels = found.x[: count * k].reshape(count, k).argmax(1)
    score = sum(
        table[np.arange(len(table)), *labels[scope].T].sum() for table, scope in zip(tables, scopes, strict=True)
    )
    return Solution(labels, float(score), found.status == _SOLVED, float(max(score, -found.mip_dual_bound)))


def _constraints(scopes: list[np.ndarray], tables: list[np.ndarray]) -> "sparse.csr_array":
    """The rows that sum a variable's indicators; then those of a factor's for one state, less the variable's own."""
    from scipy import sparse

    count, k = tables[0].shape
    groups = range(1, len(tables))
    of_variables = sparse.eye(count * k, format="csr")
    blocks = [[sparse.kron(sparse.eye(count), np.ones((1, k))), *(None for _ in groups)]]
    for number in groups:
        scope = scopes[number]
        shape = tables[number].shape[1:]
        for column, states, length in zip(scope.T, np.indices(shape), shape, strict=True):
            own = of_variables[(k * column[:, None] + np.arange(length)).ravel()]
            has_state = sparse.csr_array(states.ravel() == np.arange(length)[:, None])
            summed = sparse.kron(sparse.eye(len(scope)), has_state)
            blocks.append([-own, *(summed if other == number else None for other in groups)])
    return sparse.bmat(blocks, "csr", float)
