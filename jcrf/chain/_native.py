"""`method="native"`: the compiled kernel, as one JAX operation that gives each row's value and its gradient."""

from enum import IntEnum
from functools import partial
from typing import NamedTuple, NoReturn, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jcrf._errors import InputError
from jcrf._host import available_cores
from jcrf.chain._chain import Chain, arguments, batch_shape, sizes
from jcrf.chain._sparse import SparseTransitions


class Task(IntEnum):
    LOG_PARTITION = 0
    LOG_PROB = 1
    VITERBI = 2


class _Scores(NamedTuple):
    """Here and in `_Structure`, each array has all the batch axes, with size 1 where it is shared."""

    emissions: Array
    transitions: Array
    start: Array | None
    end: Array | None
    step_transitions: Array | None


class _Structure(NamedTuple):
    mask: Array | None
    sequence_ids: Array | None
    labels: Array | None


_Answer = tuple[Array, Array]
_Operands = tuple[_Scores, _Structure]


class _Request(NamedTuple):
    task: Task
    batch: tuple[int, ...]


def evaluate(task: Task, chain: Chain, labels: Array | None = None) -> tuple[Array, Array]:
    """Each row's value, and its best path, which is empty unless the task is Viterbi."""
    _check_platform()
    length, num_labels = sizes(chain)
    if isinstance(chain.transitions, SparseTransitions):
        raise InputError("method='native' needs a table of transitions; leave the method out for SparseTransitions")
    named = arguments(chain)
    if labels is not None:
        named["labels"] = jnp.clip(labels, -1, num_labels).astype(jnp.int32), (length,)
    batch = batch_shape(named)
    arrays = {name: jnp.array(array, ndmin=len(batch) + len(core)) for name, (array, core) in named.items()}
    if "mask" in arrays and arrays["mask"].dtype != bool:
        arrays["mask"] = jnp.where(arrays["mask"] == 1, 1, 2 * (arrays["mask"] != 0)).astype(jnp.uint8)
    if "sequence_ids" in arrays:
        arrays["sequence_ids"] = arrays["sequence_ids"].astype(int).view(jnp.uint32)
    scores = _Scores._make(map(arrays.get, _Scores._fields))
    dtype = jnp.result_type(jnp.float32, *jax.tree.leaves(scores))
    scores = jax.tree.map(lambda array: array.astype(dtype), scores)
    return _evaluate(_Request(task, batch), scores, _Structure(*map(arrays.get, _Structure._fields)))


def _check_platform() -> None:
    device = jax.config.jax_default_device or jax.default_backend()  # type: ignore[attr-defined]
    platform = device if isinstance(device, str) else device.platform
    if platform != "cpu":
        raise InputError(
            f"method='native' runs only on a CPU, and JAX's default device is a {platform}; "
            "leave the method out, or make the call under jax.default_device('cpu')"
        )


def _call(request: _Request, scores: _Scores, structure: _Structure, with_gradient: bool) -> list[Array]:
    """The values, the paths, and each row's derivatives by its scores. An empty array stands for None."""
    from jcrf._native import extension  # here, so that the default method needs nothing but JAX
    from jcrf._native.operations import operation

    task, batch = request
    dtype = scores.emissions.dtype
    path_shape = (*batch, scores.emissions.shape[-2]) if task == Task.VITERBI else (0,)
    results = [jax.ShapeDtypeStruct(batch, dtype), jax.ShapeDtypeStruct(path_shape, jnp.int32)]
    for array in scores:
        shape = (*batch, *array.shape[len(batch) :]) if with_gradient and array is not None else (0,)
        results.append(jax.ShapeDtypeStruct(shape, dtype))
    operands = [np.zeros(0, np.uint8) if array is None else array for array in (*scores, *structure)]
    kernel = jax.ffi.ffi_call(operation(extension, "chain_layer"), results, vmap_method="expand_dims")
    return list(kernel(*operands, task=np.int64(task), threads=np.int64(available_cores())))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _evaluate(request: _Request, scores: _Scores, structure: _Structure) -> tuple[Array, Array]:
    values, paths, *_ = _call(request, scores, structure, with_gradient=False)
    return values, paths


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _evaluate_with_gradient(request: _Request, scores: _Scores, structure: _Structure) -> list[Array]:
    return _call(request, scores, structure, with_gradient=True)


@_evaluate.defjvp
def _evaluate_jvp(request: _Request, primals: _Operands, tangents: _Operands) -> tuple[_Answer, _Answer]:
    values, paths, *gradient = _evaluate_with_gradient(request, *primals)
    change = jnp.zeros_like(values)
    for derivatives, tangent in zip(gradient, tangents[0], strict=True):
        if tangent is not None:
            used = jnp.where(derivatives == 0, 0, tangent)  # under the mask, a tangent may be NaN
            change += (derivatives * used).sum(range(values.ndim, tangent.ndim))
    no_change = cast(Array, np.zeros(paths.shape, jax.dtypes.float0))  # the tangent of integers
    return (values, paths), (change, no_change)


@_evaluate_with_gradient.defjvp
def _refuse_second_derivatives(request: _Request, primals: _Operands, tangents: _Operands) -> NoReturn:
    raise InputError("method='native' has first derivatives only; leave the method out for higher ones")
