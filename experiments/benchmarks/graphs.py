"""Belief propagation beside PGMax; a grid of a million variables; compile time against the number of factors.

PGMax 0.6.1 needs an older JAX, and so an environment of its own, whose interpreter the variable PGMAX_PYTHON names:

    python -m venv /tmp/pgmax
    /tmp/pgmax/bin/pip install jax==0.4.30 jaxlib==0.4.30 numba
    /tmp/pgmax/bin/pip install --no-deps pgmax==0.6.1
    PGMAX_PYTHON=/tmp/pgmax/bin/python python -m experiments.benchmarks.graphs

Each measurement runs in a worker process: this module again, with the worker's name and arguments.
"""

import functools
import json
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import jax
import numpy as np

from experiments.benchmarks.timing import race, ratio, span, timed
from experiments.tables import print_table

ITERATIONS, DAMPING, REPEATS = 50, 0.5, 5
SETTINGS = {"max_iterations": ITERATIONS, "damping": DAMPING, "tolerance": 0.0}


def problem(side, states):
    """Random emissions, and one random table for all edges."""
    rng = np.random.default_rng(0)
    emissions, table = rng.normal(size=(side, side, states)), rng.normal(0, 0.5, (states, states))
    return emissions.astype(np.float32), table.astype(np.float32)


def build_jcrf(emissions, table):
    from jcrf import graph

    model = jax.device_put(graph.from_grid(emissions, table))

    @jax.jit
    def run(model):
        result = graph.belief_propagation(model, **SETTINGS)
        return jax.numpy.where(result.iterations == ITERATIONS, result.marginals, np.nan)  # no stopping early

    return lambda: run(model)


def build_pgmax(emissions, table):
    from pgmax import fgraph, fgroup, infer, vgroup

    side, _, states = emissions.shape
    cells = vgroup.NDVarArray(num_states=states, shape=(side, side))
    pairs = [[cells[i, j], cells[i, j + 1]] for i in range(side) for j in range(side - 1)]
    pairs += [[cells[i, j], cells[i + 1, j]] for i in range(side - 1) for j in range(side)]
    model = fgraph.FactorGraph(variable_groups=cells)
    model.add_factors(fgroup.PairwiseFactorGroup(variables_for_factors=pairs, log_potential_matrix=table))
    bp = infer.build_inferer(model.bp_state, backend="bp")
    start = jax.device_put(bp.init(evidence_updates={cells: emissions}))

    @jax.jit
    def run(arrays):
        arrays = bp.run(arrays, num_iters=ITERATIONS, damping=DAMPING, temperature=1.0)
        return infer.get_marginals(bp.get_beliefs(arrays))[cells].reshape(-1, states)

    return lambda: run(start)


def serve(name, side, states, marginals_path):
    """Print the seconds to build and first run, then those of one more turn for each line of input."""
    build = {"jcrf": build_jcrf, "PGMax": build_pgmax}[name]
    build(*problem(2, 2))  # imports
    run, building = timed(lambda: build(*problem(int(side), int(states))))
    marginals, first = timed(run)
    np.save(marginals_path, marginals)
    print(building + first, flush=True)
    for _ in sys.stdin:
        print(race(run, rounds=1)[0].rounds[0], flush=True)


def scale(side):
    """Print the seconds to build, compile and run with the whole result, and the peak resident memory in MB."""
    from jcrf import graph

    emissions, table = problem(int(side), 2)
    model, building = timed(lambda: graph.from_grid(emissions, table))
    run = jax.jit(functools.partial(graph.belief_propagation, **SETTINGS))
    compiled, compiling = timed(lambda: run.lower(model).compile())
    ((result, _, running),) = race(lambda: compiled(model))
    assert np.isfinite(result.log_partition) and result.iterations == ITERATIONS
    print(json.dumps([building, compiling, running, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-6]))


def command(python, *arguments):
    return [python, "-m", __spec__.name, *map(str, arguments)]


def side_by_side(side, states):
    with ExitStack() as stack:
        folder, workers, first = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}, {}
        for name, python in {"jcrf": sys.executable, "PGMax": os.environ["PGMAX_PYTHON"]}.items():
            arguments = command(python, "serve", name, side, states, folder / name)
            workers[name] = stack.enter_context(
                subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            )
            first[name] = float(workers[name].stdout.readline())
        times = {name: [] for name in workers}
        for _ in range(REPEATS):
            for name, worker in workers.items():
                print(file=worker.stdin, flush=True)
                times[name].append(float(worker.stdout.readline()))
        difference = np.abs(np.load(folder / "jcrf.npy") - np.load(folder / "PGMax.npy")).max()
    assert difference < 1e-4, f"the marginals differ by {difference}"
    ours, theirs = times.values()
    return [
        f"{side} x {side}, {states}",
        *(span(seconds, 1, 1000) for seconds in (ours, theirs)),
        ratio(theirs, ours),
        *(f"{seconds:.1f}" for seconds in first.values()),
        f"{difference:.0e}",
    ]


def scaling_row(side):
    *seconds, running, megabytes = json.loads(subprocess.check_output(command(sys.executable, "scale", side)))
    return [
        f"{side} x {side}",
        f"{3 * side * side - 2 * side:,}",
        *(f"{s:.3f}" for s in seconds),
        span(running, 3),
        f"{megabytes:.0f}",
    ]


def main():
    if "PGMAX_PYTHON" not in os.environ:
        sys.exit(f"PGMAX_PYTHON is not set.\n\n{__doc__}")
    times = ["jcrf, ms", "PGMax, ms", "Ratio", "jcrf first call, s", "PGMax first call, s"]
    print_table(["Grid, states", *times, "Marginals differ by"], (side_by_side(*size) for size in [(100, 2), (64, 8)]))
    print_table(
        ["Binary grid", "Factors", "Build, s", "Compile, s", "Run, s", "Peak memory, MB"],
        map(scaling_row, [10, 100, 1000]),
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        {"serve": serve, "scale": scale}[sys.argv[1]](*sys.argv[2:])
    else:
        main()
