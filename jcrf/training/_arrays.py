"""The loss of a whole data set and the training loop, for inputs given as arrays."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy import sparse

from jcrf import _chain_loss
from jcrf._chain_loss import LIKELIHOOD, Data, Examples, KernelName, Trained, forbidden_token
from jcrf._errors import InputError, notices, suggestion
from jcrf.chain import SparseTransitions
from jcrf.features import Attributes
from jcrf.features._internal import Encoded
from jcrf.models import chain_crf, maxent
from jcrf.models.chain_crf import Params
from jcrf.schemes import Allowed
from jcrf.training._conditioning import precondition
from jcrf.training._loop import Result, Watchers
from jcrf.training._problem import Record
from jcrf.training._settings import Settings
from jcrf.training._solve import solve
from jcrf.training.chains import chain_problem

Inputs: TypeAlias = "Attributes | ArrayLike | sparse.sparray | sparse.spmatrix"


def fit(
    params: Params | maxent.Params,
    inputs: Inputs,
    labels: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    step_inputs: "Inputs | None" = None,
    weights: ArrayLike | None = None,
    constraints: Allowed | None = None,
    l1: float = 0.0,
    l2: float = 1.0,
    pairs: Literal["seen", "all"] = "all",
    transitions: Literal["seen", "all", "none"] = "all",
    boundaries: bool = True,
    bias: bool = False,
    kernel: KernelName = "auto",
    devices: int | None = None,
    on_step: Callable[[Record], None] | None = None,
    evaluate: Callable[[Any], float] | None = None,
    **settings: Any,
) -> Result:
    """Minimise `chain_crf.loss` + l1 |w|_1 + l2 |w|^2, starting from `params` and in their precision.

    Args:
        params: `chain_crf`'s, or `maxent`'s with a weight for each attribute and label. The result's are alike.
        inputs: `Attributes`, a dense array [..., T, D], or a SciPy sparse matrix with a row for each label.
        labels: [..., T]. A negative one is unknown.
        mask: [..., T], true where a token is kept.
        step_inputs: like `inputs`, for `params.step_weights`.
        weights: how much each sequence counts.
        constraints: the only steps, first labels and last labels, as from `schemes.allowed`.
        l1, l2: the penalties.
        pairs, transitions, boundaries, bias: which weights are trained, as in a config. The others must be 0, or they
            are trained too.
        kernel: `native`, the compiled kernel for CPUs, or `jax`. By default, the one that suits JAX's default device.
        devices: how many to use, or for `native` how many threads. By default, all that have enough to do.
        on_step: called with each line of the history.
        evaluate: a dev score, higher being better. The best parameters by it are returned.
        settings: `seed`, and a config's `train` keys for the optimiser: `optimizer` (a name, or a first-order optax
            transformation), `max_steps`, `tolerance`, `memory`, `batch_size`, `epochs`, `learning_rate`,
            `schedule`, `warmup_steps`, `clip_norm`, `average` and `patience`.

    Returns:
        The parameters, with the objective, the history and the reason for stopping.

    >>> result = fit(chain_crf.init(2, 2), np.eye(2), np.array([0, 1]), l2=0.1)
    >>> result.stop_reason, result.params.weights.argmax(1).tolist()
    ('converged', [0, 1])
    """
    known = Settings.model_fields
    unknown = [name for name in settings if name not in known]
    if unknown:
        raise TypeError(f"fit() has no argument {unknown[0]!r}; {suggestion(unknown[0], known)}")
    if pairs not in ("seen", "all") or transitions not in ("seen", "all", "none"):
        raise InputError(f"pairs is seen or all, and transitions seen, all or none; got {pairs!r} and {transitions!r}")
    chosen = Settings(l1=l1, l2=l2, **settings)
    trained = Trained(pairs, transitions, boundaries, bias)
    unused = [name for name in settings if name in chosen.unused]
    if unused:
        raise InputError(f"{unused[0]} has no effect with this optimizer; the default one is lbfgs")
    like_given: Callable[[Params], Any] = Params._make
    if isinstance(params, maxent.Params) and params.weights.ndim == 2:
        has_bias = params.bias is not None
        blank = chain_crf.init(0, params.weights.shape[1])
        trained = Trained(pairs, "none", boundaries=False, bias=has_bias)
        params = blank._replace(weights=params.weights, bias=blank.bias if params.bias is None else params.bias)

        def like_given(found: Params) -> maxent.Params:
            return maxent.Params(found.weights, found.bias if has_bias else None)

    if chosen.patience is not None and evaluate is None:
        raise InputError("patience needs `evaluate`, to give the dev score")
    params = _checked(params, constraints)
    examples = _examples(params, inputs, labels, mask, step_inputs, weights, constraints)
    preconditioned, coordinates = precondition(examples.inputs, trained.bias, l1, l2)
    problem = chain_problem(
        examples._replace(inputs=preconditioned),
        trained,
        start=params,
        coordinates=coordinates,
        kernel=kernel,
        devices=devices,
        batch_size=chosen.minibatch,
    )
    result = solve(problem, chosen, Watchers(on_step, evaluate and (lambda found: evaluate(like_given(found)))))
    return result._replace(params=like_given(jax.tree.map(lambda x: x.astype(problem.start.dtype), result.params)))


def packed_loss(
    params: Params,
    inputs: Inputs,
    labels: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    step_inputs: "Inputs | None" = None,
    weights: ArrayLike | None = None,
    constraints: Allowed | None = None,
    kernel: KernelName = "auto",
    devices: int | None = None,
) -> Callable[[Params], jax.Array]:
    """`chain_crf.loss` on this data set, as a much faster function of any parameters shaped like `params`.

    Args:
        params, inputs, labels, mask, step_inputs, weights, constraints, kernel, devices: As for `fit`.

    Returns:
        A function that works under `jit` and `grad`. It is a pytree that holds the data: pass it into a jitted
        function as an argument, since XLA is slow to compile large constants.

    >>> params = chain_crf.init(2, 2)
    >>> round(float(packed_loss(params, np.eye(2), np.array([0, 1]))(params)), 4)
    1.3863
    """
    examples = _examples(_checked(params, constraints), inputs, labels, mask, step_inputs, weights, constraints)
    support = _chain_loss.find_support(examples, Trained(bias=True))
    chosen = _chain_loss.choose_kernel(examples, support, LIKELIHOOD, kernel, devices)
    flat, unravel = ravel_pytree(jax.tree.map(lambda leaf: np.zeros(np.shape(leaf), np.int32), params))
    order = _chain_loss.replicate(chosen.mesh, support.flatten(unravel(jnp.arange(len(flat), dtype=np.int32))))
    like = jax.tree.map(lambda leaf: np.zeros((0, *np.shape(leaf)), examples.dtype), params)
    return jax.tree_util.Partial(_loss_of_params, chosen.whole(), order, like)


@jax.jit
def _loss_of_params(data: Data, order: jax.Array, like: Params, params: Params) -> jax.Array:
    for name, given, expected in zip(Params._fields, jax.tree.leaves(params), jax.tree.leaves(like), strict=True):
        if given.shape != expected.shape[1:]:
            raise InputError(f"params.{name} has shape {given.shape}, but the data was packed for {expected.shape[1:]}")
    flat = ravel_pytree(params)[0].astype(like.weights.dtype)
    return _chain_loss.loss(flat.at[order].get(unique_indices=True), data)


def _checked(params: object, constraints: object) -> Params:
    if isinstance(params, maxent.Params) and params.weights.ndim == 1:
        raise InputError(
            "params is for feature functions, which train with optax; for attributes, give init num_labels"
        )
    if not isinstance(params, Params):
        raise InputError(
            f"params must be chain_crf's, not {type(params).__module__}'s; train that model's loss with optax"
        )
    if isinstance(params.transitions, SparseTransitions):
        raise InputError("params.transitions must be a table; with SparseTransitions, train chain_crf.loss with optax")
    if constraints is not None and not (isinstance(constraints, tuple) and len(constraints) == 3):
        raise InputError("constraints must be (transitions, start, end), as from schemes.allowed")
    return params


def _examples(
    params: Params,
    inputs: Inputs,
    labels: ArrayLike,
    mask: ArrayLike | None,
    step_inputs: "Inputs | None",
    weights: ArrayLike | None,
    constraints: Allowed | None,
) -> Examples:
    labels = np.asarray(labels)
    num_attributes, k = params.weights.shape
    dtype = jax.dtypes.canonicalize_dtype(jnp.promote_types(params.weights.dtype, np.float32))
    if labels.ndim == 0 or labels.dtype.kind not in "iu":
        raise InputError(f"labels must be integers of shape (..., time), not {labels.dtype} of shape {labels.shape}")
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params)):
        raise InputError("params holds NaN or infinity; forbid steps with `constraints`")
    kept = np.ones(labels.shape, bool)
    for each in (mask, inputs.mask if isinstance(inputs, Attributes) else None):
        if each is not None:
            if not np.isin(each, (0, 1)).all():
                raise InputError("mask must be booleans or 0/1")
            kept &= _shaped("mask", np.asarray(each), labels.shape) != 0
    if not kept.any():
        raise InputError("there is nothing to train on: no token is kept")
    if labels[kept].max() >= k:
        raise InputError(f"labels holds {labels[kept].max()}, but params has {k} labels")
    known = np.unique(labels[kept & (labels >= 0)])
    if labels[kept].min() < 0 and len(known) == 1:
        notices.warning("the only label is %d, as a negative one means unknown; number the labels from 0", known[0])
    if (step_inputs is None) != (len(params.step_weights) == 0):
        raise InputError(
            f"step_inputs go with step_weights, and params.step_weights has shape {params.step_weights.shape}"
        )

    rows = _rows("inputs", inputs, kept, num_attributes, dtype)
    lengths = np.reshape(kept.sum(-1), -1)
    steps = None
    if step_inputs is not None:
        steps = sparse.csr_array(_rows("step_inputs", step_inputs, kept, len(params.step_weights), dtype))
    if sparse.issparse(rows):
        encoded = Encoded(lengths, rows, None, steps)
    else:
        encoded = Encoded(lengths, sparse.csr_array(rows.shape, dtype=dtype), rows, steps)
    weights = (
        np.ones(len(lengths)) if weights is None else _shaped("weights", np.asarray(weights, float), labels.shape[:-1])
    )
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("weights must be finite, and none negative")
    label_sets = np.vstack([np.eye(k, dtype=bool), np.ones(k, bool)])
    allowed = None if constraints is None else _checked_constraints(constraints, k)
    label_ids = np.where(labels[kept] < 0, k, labels[kept].astype(int))
    examples = Examples(encoded, label_ids, label_sets, weights.ravel(), allowed=allowed)
    token = None if allowed is None else forbidden_token(examples, allowed)
    if token is not None:
        raise InputError(f"labels{np.argwhere(kept)[token].tolist()} is forbidden there by `constraints`")
    return examples


def _checked_constraints(constraints: Allowed, k: int) -> Allowed:
    transitions, start, end = (np.asarray(each, bool) for each in constraints)
    return Allowed(
        _shaped("the allowed transitions", transitions, (k, k)),
        _shaped("the allowed start", start, (k,)),
        _shaped("the allowed end", end, (k,)),
    )


def _shaped(name: str, array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise InputError(f"{name} has shape {array.shape}, but the labels need {shape}") from None


def _rows(name: str, inputs: Inputs, kept: NDArray[np.bool_], num_attributes: int, dtype: DTypeLike) -> Any:
    """[kept tokens, attributes], sparse or dense."""
    if isinstance(inputs, Attributes):
        shape = (*kept.shape, np.shape(inputs.ids)[-1])
        ids, values = (_shaped(name, np.asarray(part), shape)[kept] for part in inputs[:2])
        used = values != 0
        if used.any() and not 0 <= ids[used].min() <= ids[used].max() < num_attributes:
            raise InputError(
                f"{name} holds ids from {ids[used].min()} to {ids[used].max()}, but params has {num_attributes}"
            )
        offsets = np.r_[0, used.sum(1).cumsum()]
        rows = sparse.csr_array((values[used].astype(dtype), ids[used], offsets), (len(ids), num_attributes))
    else:
        needed = (kept.size, num_attributes) if sparse.issparse(inputs) else (*kept.shape, num_attributes)
        if np.shape(inputs) != needed:
            raise InputError(f"{name} has shape {np.shape(inputs)}, but the labels and params need {needed}")
        rows = (
            sparse.csr_array(inputs, dtype=dtype)[kept.ravel()]
            if sparse.issparse(inputs)
            else np.asarray(inputs, dtype)[kept]
        )
    if not np.isfinite(rows.data if sparse.issparse(rows) else rows).all():
        raise InputError(f"{name} holds NaN or infinity at a token that is kept")
    return rows
