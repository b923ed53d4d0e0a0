"""Training of linear-chain CRFs and their special cases, on all cores or devices.

Under that, the optimisers, stopping and checkpoints serve any loss.
"""

from jcrf.training._arrays import fit, packed_loss
from jcrf.training._loop import Result

__all__ = ["Result", "fit", "packed_loss"]
