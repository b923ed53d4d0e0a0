"""What structure saves: sparse transitions beside a table with `-inf`, and Potts factors beside full tables."""

import resource
from functools import partial

import jax
import numpy as np

from experiments.benchmarks.timing import race, ratio, span
from experiments.tables import print_table
from jcrf import chain, graph


def banded_chain(batch, length, num_labels):
    """Each label leads to itself and to the next two."""
    rng = np.random.default_rng(0)
    previous = np.repeat(np.arange(num_labels), 3)
    next = (previous + np.tile(np.arange(3), num_labels)) % num_labels
    transitions = chain.SparseTransitions(previous, next, rng.standard_normal(len(next), np.float32), num_labels)
    return jax.device_put(chain.Chain(rng.standard_normal((batch, length, num_labels), np.float32), transitions))


@jax.jit
@jax.value_and_grad
def log_z_and_gradient(c):
    return chain.log_partition(c).sum()


def many_labels():
    c = banded_chain(1, 200, 100_000)
    tasks = {
        "log Z and its gradient": partial(log_z_and_gradient, c),
        "marginals": partial(chain.marginals, c),
        "Viterbi": partial(chain.viterbi, c),
        "a sample": partial(chain.sample, jax.random.key(0), c),
    }
    rows = ([name, span(race(task, rounds=2)[0].rounds, 2)] for name, task in tasks.items())
    print_table(["1, 200, 100000, sparse", "Seconds"], rows)
    print(f"\nThe process has peaked at {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-6:.0f} MB")


def beside_a_table():
    sparse = banded_chain(4, 64, 1000)
    table = chain.Chain(sparse.emissions, sparse.transitions.to_dense())
    ours, theirs = race(partial(log_z_and_gradient, sparse), partial(log_z_and_gradient, table))
    np.testing.assert_allclose(ours.answer[0], theirs.answer[0], rtol=1e-5)
    np.testing.assert_allclose(ours.answer[1].emissions, theirs.answer[1].emissions, atol=1e-4)
    row = [
        "4, 64, 1000",
        span(ours.rounds, 1, 1000),
        span(theirs.rounds, 0, 1000),
        ratio(theirs.rounds, ours.rounds, 0),
    ]
    print_table(["Log Z and its gradient", "Sparse, ms", "Table, ms", "Speed-up"], [row])


def potts_beside_tables():
    rng = np.random.default_rng(0)
    emissions = jax.device_put(rng.standard_normal((375, 500, 21), np.float32))
    weights = jax.device_put([rng.random(shape, np.float32) for shape in [(375, 499), (374, 500)]])

    def with_tables(emissions, *weights):
        return graph.from_grid(emissions, *(each[..., None, None] * np.eye(21, dtype=np.float32) for each in weights))

    def compiled(build):
        def marginals(*scores):
            return graph.belief_propagation(build(*scores), max_iterations=5, tolerance=0.0).marginals

        return jax.jit(marginals).lower(emissions, *weights).compile()

    programs = {"Potts factors": compiled(graph.potts_grid), "full tables": compiled(with_tables)}
    results = race(*(partial(program, emissions, *weights) for program in programs.values()), rounds=1)
    np.testing.assert_allclose(results[0].answer, results[1].answer, atol=1e-5)
    rows = [
        [name, span(result.rounds, 2), f"{program.memory_analysis().temp_size_in_bytes / 1e6:,.0f}"]
        for (name, program), result in zip(programs.items(), results, strict=True)
    ]
    print_table(["Belief propagation, 375 x 500 x 21", "Five iterations, s", "Temporaries, MB"], rows)


if __name__ == "__main__":
    many_labels()  # first, since the peak of memory is the whole process's
    beside_a_table()
    potts_beside_tables()
