"""Random factor graphs, and their answers by enumeration in NumPy."""

import itertools
from typing import NamedTuple

import numpy as np

from jcrf import graph

SIZE = 7


class Truth(NamedTuple):
    labellings: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray
    log_partition: float
    marginals: np.ndarray
    factor_marginals: list


def enumerate_graph(g):
    labellings = np.array(list(itertools.product(*map(range, np.asarray(g.num_states)))))
    scores, kept = np.zeros(len(labellings)), []
    for number, (variables, tables, mask) in enumerate(g.factors):
        for row, scope in enumerate(np.asarray(variables)):
            if mask is None or mask[row]:
                kept.append((number, row, tuple(labellings[:, scope].T)))
                scores += np.asarray(tables)[row % len(tables)][kept[-1][2]]
    log_partition = np.logaddexp.reduce(scores)
    probabilities = np.exp(scores - log_partition) if log_partition > -np.inf else np.zeros(len(scores))
    marginals = np.array([np.bincount(column, probabilities, g.max_states) for column in labellings.T])
    factor_marginals = [np.zeros((len(variables), *tables.shape[1:])) for variables, tables, _ in g.factors]
    for number, row, entries in kept:
        np.add.at(factor_marginals[number][row], entries, probabilities)
    return Truth(labellings, scores, probabilities, log_partition, marginals, factor_marginals)


def assert_matches(result, truth, tolerance=1e-8):
    np.testing.assert_allclose(result.log_partition, truth.log_partition, atol=tolerance, rtol=tolerance)
    np.testing.assert_allclose(result.marginals, truth.marginals, atol=tolerance)
    for found, expected in zip(result.factor_marginals, truth.factor_marginals, strict=True):
        np.testing.assert_allclose(found, expected, atol=tolerance)


def random_graph(seed, *, tree=False, pairwise=False, forbidden=0.0, scale=1.0):
    """Seven variables of 1 to 3 states. The shapes are always the same, and what lies under the masks is rubbish."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(SIZE)
    triples = np.array([order[:3], rng.permutation(SIZE)[:3]])
    pairs = np.array([rng.permutation(SIZE)[:2] for _ in range(10)])
    pair_mask, triple_mask = rng.random(10) < 0.8, np.array([True, not tree])
    if tree:
        later = np.arange(1 if pairwise else 3, SIZE)
        rows = rng.permutation(10)[: len(later)]
        pairs[rows] = [rng.permutation([order[v], order[rng.integers(v)]]) for v in later]
        pair_mask = np.isin(np.arange(10), rows)

    def group(variables, count, mask):
        tables = rng.normal(0, scale, (count, *[3] * variables.shape[1]))
        tables[rng.random(tables.shape) < forbidden] = -np.inf
        if count > 1:
            tables[~mask] = np.nan
        return graph.Factors(np.where(mask[:, None], variables, -99), tables, mask)

    groups = [
        group(rng.integers(SIZE, size=(8, 1)), 8, rng.random(8) < 0.9),
        group(pairs[:6], 6, pair_mask[:6]),
        group(pairs[6:], 1, pair_mask[6:]),
    ]
    if not pairwise:
        groups.append(group(triples, 2, triple_mask))
    return graph.FactorGraph(rng.choice([1, 2, 3], SIZE, p=[0.1, 0.4, 0.5]), groups)


def tables_of(g):
    return [group.log_potentials for group in g.factors]


def with_tables(g, tables):
    groups = [group._replace(log_potentials=table) for group, table in zip(g.factors, tables, strict=True)]
    return graph.FactorGraph(g.num_states, groups)


def expected_counts(g, factor_marginals):
    """The gradient of log Z in each group's tables: a shared table collects the marginals of all its factors."""
    pairs = zip(tables_of(g), map(np.asarray, factor_marginals), strict=True)
    return [counts.sum(0, keepdims=True) if len(table) == 1 else counts for table, counts in pairs]
