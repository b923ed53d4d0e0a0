"""Values that are worked out once. There is no lock: two threads may both work one out, and either result serves."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Generic, TypeVar, TypeVarTuple
from weakref import WeakKeyDictionary

Owner = TypeVar("Owner")
Value = TypeVar("Value")
Arguments = TypeVarTuple("Arguments")


class cached_property(Generic[Value]):
    """As that of `functools`, which in Python 3.11 has one lock for all instances, so that threads would take turns."""

    def __init__(self, function: Callable[..., Value]) -> None:
        self._function = function
        self.__doc__ = function.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._function.__name__] = self._function(instance)
        return value


def cached_while_alive(function: Callable[[Owner, *Arguments], Value]) -> Callable[[Owner, *Arguments], Value]:
    """As `functools.cache`, but a result goes when the first argument does. So it must not refer to that."""
    results: WeakKeyDictionary[Owner, dict[Hashable, Value]] = WeakKeyDictionary()

    @wraps(function)
    def cached(owner: Owner, *arguments: *Arguments) -> Value:
        try:
            return results[owner][arguments]
        except KeyError:
            pass
        value = results.setdefault(owner, {})[arguments] = function(owner, *arguments)
        return value

    return cached
