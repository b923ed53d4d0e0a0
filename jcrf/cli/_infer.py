"""`jcrf infer`: a UAI problem in, the UAI result format out."""

import math
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from jcrf import graph
from jcrf._errors import InputError, notices
from jcrf._host import float64_on_cpu
from jcrf.cli._choices import Method, Task
from jcrf.data import read_uai
from jcrf.data._internal import read_uai_cases

_QUICK_ENTRIES = 2**20
"""Exact inference of this size takes well under a second."""


class Settings(NamedTuple):
    """The limits of the methods."""

    iterations: int = 1000
    """The most for bp, trw and mean_field, and the samples in each chain for gibbs."""
    damping: float = 0.5
    seed: int = 0
    max_entries: int = 2**27
    """For exact inference."""
    time_limit: float = 600
    """The seconds that ilp has for each case."""


def infer(model: Path, evidence: Path | None, task: Task, method: Method, settings: Settings) -> str:
    """Solve a problem in float64. Notices tell whether ilp proved its answer, and if a method does not converge.

    Args:
        model: A UAI model file.
        evidence: A UAI evidence file, which may hold several cases.
        task: PR for log10 Z, MAR for each variable's marginals, and MAP or MPE for its state.
        method: That of inference.
        settings: Its limits.

    Returns:
        The task's name and the answer, a line each. For several cases, their number and then a line for each.
    """
    header = str(task)
    task = Task.MAP if task == Task.MPE else task
    _check_request(task, method, settings)
    problem = read_uai(model)
    sizes = problem.num_states
    cases = [np.full(len(sizes), -1)] if evidence is None else read_uai_cases(evidence, sizes)
    try:
        with float64_on_cpu():
            factor_graph = graph.from_tables(*problem)
            answers = [_solve(factor_graph, observed, task, method, settings) for observed in cases]
    except InputError as error:
        raise InputError(f"{model}: {error}") from None

    lines = [header, str(len(cases))] if len(cases) > 1 else [header]
    for number, (observed, answer) in enumerate(zip(cases, answers, strict=True), 1):
        if answer is None and np.any(observed >= 0):
            which = f" of case {number}" if len(cases) > 1 else ""
            raise InputError(f"{evidence}: the evidence{which} is impossible: {model} gives it the probability 0")
        if answer is None:
            raise InputError(f"{model}: the model is impossible: every labelling has a potential of 0")
        lines.append(_format(task, answer, sizes))
    return "".join(f"{line}\n" for line in lines)


def _check_request(task: Task, method: Method, settings: Settings) -> None:
    if task == Task.PR and method == Method.GIBBS:
        raise InputError("Gibbs sampling gives no estimate of Z; for the task PR use exact, bp, trw or mean_field")
    if method == Method.ILP and task != Task.MAP:
        raise InputError(f"ilp finds only the best labelling; give --task MAP, or for {task} another method")
    if not settings.time_limit > 0:
        raise InputError(f"the time limit must be a number of seconds above 0, not {settings.time_limit}")


def _solve(
    model: graph.FactorGraph, observed: np.ndarray, task: Task, method: Method, settings: Settings
) -> np.ndarray | None:
    """The answer for one case of evidence, or None where that is impossible."""
    if method == Method.EXACT:
        return _exact(model, graph.plan(model, observed, max_entries=settings.max_entries), task)
    if method == Method.ILP:
        return _integer_program(graph.condition(model, observed), settings.time_limit)
    if _ruled_out(model, observed):
        return None
    return _approximate(graph.condition(model, observed), task, method, settings)


def _exact(model: graph.FactorGraph, plan: graph.Plan, task: Task) -> np.ndarray | None:
    if task == Task.MAP:
        labels, score = graph.decode(model, plan)
        return None if score == -np.inf else np.asarray(labels)
    result = graph.exact(model, plan)
    return None if result.log_partition == -np.inf else _answer(result, task)


def _integer_program(model: graph.FactorGraph, time_limit: float) -> np.ndarray | None:
    labels, score, proved, bound = graph.integer_program(model, time_limit=time_limit)
    if score == -np.inf and not proved:
        raise InputError(f"ilp found no labelling in {time_limit:g} seconds; raise --time-limit")
    if score == -np.inf:
        return None
    verdict = "is proved best" if proved else f"is not proved best in {time_limit:g} seconds; none exceeds {bound:.6f}"
    notices.warning("the labelling scores %.6f, and %s", score, verdict)
    return labels


def _ruled_out(model: graph.FactorGraph, observed: np.ndarray) -> bool:
    """Whether the evidence is impossible: exactly where that is quick, and else as far as propagating zeros shows."""
    if all(np.isfinite(tables).all() for _, tables, _ in model.factors):
        return False
    try:
        plan = graph.plan(model, observed, max_entries=_QUICK_ENTRIES)
    except InputError:
        return bool(graph.belief_propagation(graph.condition(model, observed)).log_partition == -np.inf)
    return bool(graph.decode(model, plan)[1] == -np.inf)


def _approximate(model: graph.FactorGraph, task: Task, method: Method, settings: Settings) -> np.ndarray | None:
    iterations = settings.iterations
    if method == Method.GIBBS:
        result = graph.gibbs(jax.random.key(settings.seed), model, num_samples=iterations, burn_in=iterations // 5)
    elif method == Method.MEAN_FIELD:
        result = _mean_field(model, iterations)
    else:
        propagate = graph.belief_propagation if method == Method.BP else graph.tree_reweighted
        result = propagate(model, max_iterations=iterations, damping=settings.damping, max_product=task == Task.MAP)
        if result.log_partition == -np.inf:
            return None
    labels = graph.local_search(model, result.labels)[0] if task == Task.MAP else result.labels
    if np.any(labels < 0) or np.any(result.labels < 0):
        raise InputError(
            f"{method} found no labelling that avoids every potential of 0. The evidence may be impossible; "
            "if it is not, another method may find one"
        )
    if not result.converged:
        message = "%s did not converge in %d iterations (residual %.2g); try more iterations, or another method"
        notices.warning(message, method, result.iterations, result.residual)
    return np.asarray(labels) if task == Task.MAP else _answer(result, task)


def _mean_field(model: graph.FactorGraph, iterations: int) -> graph.Result:
    """From the usual start; if hard constraints defeat that, from a labelling that max-product finds."""
    result = graph.mean_field(model, max_iterations=iterations)
    if result.log_partition > -np.inf:
        return result
    labels, _ = graph.local_search(model, graph.belief_propagation(model, max_product=True).labels)
    return graph.mean_field(model, start=jax.nn.one_hot(labels, model.max_states), max_iterations=iterations)


def _answer(result: graph.Result, task: Task) -> np.ndarray:
    return np.asarray(result.log_partition if task == Task.PR else result.marginals)


def _format(task: Task, answer: np.ndarray, sizes: np.ndarray) -> str:
    if task == Task.PR:
        return f"{answer / math.log(10):.6f}"
    if task == Task.MAP:
        return " ".join(map(str, [len(sizes), *answer]))
    rows = (" ".join([str(size), *(f"{p:.6g}" for p in row[:size])]) for size, row in zip(sizes, answer, strict=True))
    return " ".join([str(len(sizes)), *rows])
