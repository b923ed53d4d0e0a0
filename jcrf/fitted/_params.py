"""Parameters in the plain form that a model file holds: dicts with string keys and lists, of arrays and JSON's values.

Only the conversions from and to other pytrees import JAX.
"""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from jcrf._errors import InputError

Params: TypeAlias = Any
"""Its layout is the kind's own."""
_JSON_VALUES = (str, int, float, bool, type(None))


def arrays_in(params: Params) -> Iterator[NDArray[Any]]:
    """Each array in plain parameters."""
    if isinstance(params, np.ndarray):
        yield params
    elif isinstance(params, dict | list | tuple):
        for each in params.values() if isinstance(params, dict) else params:
            yield from arrays_in(each)


def count_active(params: Params) -> int:
    """Count the weights that are not 0.

    Args:
        params: Dicts and lists of arrays, as a `Model` has them.

    Returns:
        The total over all the arrays.
    """
    return sum(int(np.count_nonzero(array)) for array in arrays_in(params))


def plain(tree: Any, path: str = "params") -> Params:
    """Any pytree in the plain form. A node of another class becomes a dict of its children, and a function None."""
    if type(tree) in _JSON_VALUES:
        return tree
    if type(tree) in (list, tuple):
        return type(tree)(plain(child, f"{path}[{i}]") for i, child in enumerate(tree))
    if isinstance(tree, np.ndarray | np.generic) and tree.dtype.kind in "biuf":
        return np.asarray(tree)
    if type(tree) is dict and all(isinstance(key, str) for key in tree):
        return {key: plain(child, f"{path}[{key!r}]") for key, child in tree.items()}

    import jax
    import jax.numpy as jnp

    if not jax.tree_util.all_leaves([tree]):
        return {name: plain(child, f"{path}[{name!r}]") for name, child in _children(tree)[0].items()}
    if isinstance(tree, Mapping) and all(isinstance(key, str) for key in tree):
        return plain(dict(tree), path)
    if isinstance(tree, jax.Array):
        is_key = jnp.issubdtype(tree.dtype, jax.dtypes.prng_key)
        return plain(np.asarray(jax.random.key_data(tree) if is_key else tree), path)
    if isinstance(tree, np.ndarray) and jnp.issubdtype(tree.dtype, jnp.floating):  # bfloat16, which the file lacks
        return tree.astype(np.float32)
    if callable(tree):
        return None
    raise InputError(
        f"{path} is of the type {type(tree).__name__}, but a model file holds only pytrees of arrays of numbers, "
        "strings and numbers"
    )


def restructured(stored: Params, template: Any, path: str = "params") -> Any:
    """The inverse of `plain`: the template's structure and functions, with the stored arrays and values."""
    import jax
    import jax.numpy as jnp

    if not jax.tree_util.all_leaves([template]):
        children, structure = _children(template)
        found = dict(enumerate(stored)) if isinstance(stored, list | tuple) else stored or {}
        if not isinstance(found, dict) or {str(key) for key in found} != set(children):
            raise InputError(
                f"{path}: the template has {', '.join(children) or 'nothing'} here, and the model does not"
            )
        found = {str(key): value for key, value in found.items()}
        return structure.unflatten(
            [restructured(found[name], children[name], f"{path}[{name!r}]") for name in children]
        )
    if not hasattr(template, "dtype"):
        return template if callable(template) else stored
    if jnp.issubdtype(template.dtype, jax.dtypes.prng_key):
        stored = jax.random.wrap_key_data(stored)
    if np.shape(stored) != template.shape:
        raise InputError(f"{path}: has the shape {np.shape(stored)}, but the template's is {template.shape}")
    return stored


def _children(node: Any) -> tuple[dict[str, Any], Any]:
    """A pytree node's children by name, and the structure that joins them."""
    import jax

    pairs, structure = jax.tree_util.tree_flatten_with_path(node, is_leaf=lambda each: each is not node)
    return {jax.tree_util.keystr(path, simple=True): child for path, child in pairs}, structure
