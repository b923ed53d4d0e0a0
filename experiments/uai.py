"""Four problems of the UAI 2014 inference competition: the cost of exact inference, and each other method's error.

    JCRF_DATA=FOLDER python -m experiments.uai [exact | approximate]

FOLDER/uai holds each problem's .uai, .uai.evid and .uai.MAR. Each exact run has a process of its own, for its memory.
"""

import multiprocessing
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
import numpy as np

from experiments.tables import print_table
from jcrf import InputError, graph
from jcrf.data._uai import read_uai, read_uai_evidence

PROBLEMS = ["Promedus_24", "ObjectDetection_74", "Grids_12", "Segmentation_11"]


def load(name):
    """The graph, its evidence and the published marginals. In each of these problems all variables are of one size."""
    path = Path(os.environ["JCRF_DATA"]) / "uai" / name
    model = read_uai(path.with_suffix(".uai"))
    evidence = read_uai_evidence(path.with_suffix(".uai.evid"), model.num_states)
    published = np.array(path.with_suffix(".uai.MAR").read_text().split()[2:], float)
    return graph.from_tables(*model), evidence, published.reshape(len(evidence), -1)[:, 1:]


def exact_row(name):
    start = time.perf_counter()
    model, evidence, published = load(name)
    plan = graph.plan(model, evidence)
    result, (_, best) = jax.block_until_ready((graph.exact(model, plan), graph.decode(model, plan)))
    seconds, megabytes = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    error = np.abs(result.marginals - published).max()
    answers = f"{result.log_partition:.4f}", f"{best:.4f}", f"{error:.0e}"
    return name, len(evidence), plan.width, *answers, f"{seconds:.1f}", f"{megabytes:.0f}"


def approximate_rows(name):
    whole, evidence, published = load(name)
    plan, model = graph.plan(whole, evidence), graph.condition(whole, evidence)
    log_partition, best = graph.exact(whole, plan).log_partition, graph.decode(whole, plan)[1]

    def decoded(result):
        return graph.local_search(model, result.labels)

    def row(method, result, for_map=None):
        errors = np.abs(result.marginals - published).max(1)
        return (
            name,
            method,
            "" if result.log_partition is None else f"{result.log_partition - log_partition:+.3f}",
            f"{errors.mean():.4f}",
            f"{errors.max():.4f}",
            f"{max(best - decoded(for_map or result)[1], 0):.2f}",
            "yes" if result.converged else "no",
        )

    settings = {"max_iterations": 1000}
    max_product = graph.belief_propagation(model, max_product=True, **settings)
    yield row("bp", graph.belief_propagation(model, **settings), max_product)
    try:
        yield row("trw", *(graph.tree_reweighted(model, max_product=mode, **settings) for mode in (False, True)))
    except InputError:
        yield name, "trw", "not pairwise", "", "", "", ""
    result = graph.mean_field(model, **settings)
    if result.log_partition == -np.inf:
        result = graph.mean_field(model, start=jax.nn.one_hot(decoded(max_product)[0], model.max_states), **settings)
    yield row("mean_field", result)
    yield row("gibbs", graph.gibbs(jax.random.key(0), model))


def main(parts=("exact", "approximate")):
    if "exact" in parts:
        header = ["Problem", "Variables", "Width", "ln Z", "MAP score", "Marginals' error", "Seconds", "Peak MB"]
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            print_table(header, pool.map(exact_row, PROBLEMS))
    if "approximate" in parts:
        header = ["Problem", "Method", "ln Z error", "Marginals, mean", "Marginals, max", "MAP gap", "Converged"]
        print_table(header, (row for name in PROBLEMS for row in approximate_rows(name)))


if __name__ == "__main__":
    main(sys.argv[1:] or ("exact", "approximate"))
