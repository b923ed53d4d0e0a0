"""Training: the optimisers, stopping and checkpoints, for any loss on any pytree.

`fit` and `packed_loss` train linear-chain CRFs on arrays. The modules `chains`, `generative`, `graphs` and
`fine_tuning` hold the training of the built-in kinds, for other kinds to reuse.
"""

from jcrf.training._arrays import fit, packed_loss
from jcrf.training._loop import Result
from jcrf.training._minibatch import planned_batches
from jcrf.training._problem import Batches, Problem
from jcrf.training._pytrees import pytree_problem

__all__ = ["Batches", "Problem", "Result", "fit", "packed_loss", "planned_batches", "pytree_problem"]
