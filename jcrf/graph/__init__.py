"""Inference on any factor graph: log-potentials in, answers out.

Every function but `plan`, `integer_program`, `draw` and the edge lists works under `jit` and `vmap`. Wrong shapes raise
`InputError`. So do wrong indices, unless they are traced: those, and log-potentials of NaN or `+inf`, give NaN.
"""

from jcrf.graph._builders import chain_edges, from_chain, from_edges, from_grid, from_tables, grid_edges, potts_grid
from jcrf.graph._coloring import coloring
from jcrf.graph._drawing import draw
from jcrf.graph._exact import decode, exact, sample
from jcrf.graph._factor_graph import FactorGraph, Factors, Potts, condition
from jcrf.graph._gibbs import gibbs, gibbs_sample
from jcrf.graph._integer_program import Solution, integer_program
from jcrf.graph._local import local_search, log_conditionals
from jcrf.graph._mean_field import mean_field
from jcrf.graph._plan import Plan, plan
from jcrf.graph._propagation import belief_propagation, tree_reweighted
from jcrf.graph._terms import Result, score

__all__ = [
    "FactorGraph",
    "Factors",
    "Plan",
    "Potts",
    "Result",
    "Solution",
    "belief_propagation",
    "chain_edges",
    "coloring",
    "condition",
    "decode",
    "draw",
    "exact",
    "from_chain",
    "from_edges",
    "from_grid",
    "from_tables",
    "gibbs",
    "gibbs_sample",
    "grid_edges",
    "integer_program",
    "local_search",
    "log_conditionals",
    "mean_field",
    "plan",
    "potts_grid",
    "sample",
    "score",
    "tree_reweighted",
]
