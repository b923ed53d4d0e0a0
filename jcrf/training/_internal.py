"""What jcrf's other packages may use, beside the public names."""

from jcrf._chain_loss import choose_devices
from jcrf.training._checkpoint import Checkpoints, changed_input, stored_identity
from jcrf.training._lbfgs import LBFGS
from jcrf.training._loop import Watchers, minimize
from jcrf.training._problem import Loss, Record
from jcrf.training._pytrees import PerExample, array_batches
from jcrf.training._settings import Optimizer, Settings
from jcrf.training._solve import check_ending, solve
