"""Checks for an estimate that cannot be trusted. They need the values, so none is made under a JAX transformation."""

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, PyTree

from jcrf._arrays import is_concrete
from jcrf._errors import InputError, notices
from jcrf.models._distributions import Distribution, Gaussian

_COLLAPSED = 0.99
"""The share of all tokens in one state."""
_SAMPLE = 1000
"""Tokens, which are enough to see rounding in."""


def check_estimate(model: str, params: PyTree, inputs: object, mask: ArrayLike | None) -> None:
    if not is_concrete(params, mask):
        return
    if any(np.isnan(leaf).any() for leaf in jax.tree.leaves(params)):
        notices.warning(
            f"{model}: the estimate holds NaN. Look for NaN or infinity in the inputs, a negative count, "
            "or a label or symbol that is too large"
        )
    if isinstance(params.emissions, Gaussian) and isinstance(inputs, np.ndarray):
        _check_rounding(model, inputs, mask, params.emissions.means.dtype)


def _check_rounding(model: str, inputs: np.ndarray, mask: ArrayLike | None, dtype: np.dtype) -> None:
    """JAX narrows 64-bit inputs in silence. A Unix time in float32 is a multiple of 128."""
    if inputs.dtype.itemsize < 4 or inputs.dtype == dtype or dtype == np.float64:
        return
    is_kept = np.asarray(True if mask is None else mask, bool)[..., None]
    inputs, is_kept = np.broadcast_arrays(np.atleast_2d(inputs), is_kept)
    kept = np.flatnonzero(is_kept[..., 0])
    if not len(kept):
        return
    vectors = inputs[np.unravel_index(kept[:: 1 + len(kept) // _SAMPLE], inputs.shape[:-1])]
    with np.errstate(all="ignore"):
        narrowed = vectors.astype(jax.dtypes.canonicalize_dtype(inputs.dtype)).astype(dtype)
        lost = np.abs(narrowed - vectors).max(0) > 0.1 * (vectors - vectors[0]).std(0)
    lost &= (vectors != vectors[0]).any(0)
    if lost.any():
        raise InputError(
            f"{model}: 32 bits cannot hold the differences in inputs[..., {lost.argmax()}]; "
            "subtract its mean and rescale it first, or use jax.enable_x64"
        )


def check_states(emissions: Distribution, occupancies: Array, labels: ArrayLike | None) -> None:
    """With no label to hold them apart, Baum-Welch can end with one state in use, or with all of them alike."""
    if not is_concrete(emissions, occupancies, labels) or (labels is not None and np.any(np.asarray(labels) >= 0)):
        return
    occupancy = np.asarray(occupancies)[-1:].ravel()
    if len(occupancy) < 2:
        return
    advice = "init_gaussian(key, inputs, ...)" if isinstance(emissions, Gaussian) else "init(..., key=key)"
    if not occupancy.any():
        found = "the model forbids every sequence"
    elif occupancy.max() / occupancy.sum() >= _COLLAPSED:
        found = f"{occupancy.max() / occupancy.sum():.1%} of the tokens are in state {occupancy.argmax()}"
    elif all((table == table[:, :1]).all() for table in map(np.asarray, jax.tree.leaves(emissions))):
        found = "all states emit alike"
    else:
        return
    notices.warning(f"hmm: Baum-Welch has collapsed: {found}. Start from hmm.{advice}, and try several keys")
