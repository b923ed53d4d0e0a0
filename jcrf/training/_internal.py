"""What jcrf's other packages may use, beside the public names."""

from jcrf._chain_loss import choose_devices
from jcrf.training._chain_problem import chain_problem
from jcrf.training._checkpoint import Checkpoints, changed_input, stored_identity
from jcrf.training._conditioning import conditioned
from jcrf.training._lbfgs import LBFGS
from jcrf.training._loop import Record, Watchers, minimize
from jcrf.training._minibatch import planned_batches
from jcrf.training._network import Group, network_problem
from jcrf.training._problem import Loss, Problem, from_start, summed_problem, tree_problem
from jcrf.training._settings import Settings
from jcrf.training._solve import solve
