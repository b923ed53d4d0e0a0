"""The part of a training set that one process holds, and how the processes agree on what depends on all of it."""

import io
import json
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")
Summand = TypeVar("Summand", int, np.ndarray)


class Share(NamedTuple):
    """Each method waits for the other processes, so all must make the same calls in the same order."""

    process: int = 0
    num_processes: int = 1
    exchange: Callable[[bytes], list[bytes]] = lambda message: [message]
    """From this process's message to every process's."""

    def gather(self, value: T) -> list[T]:
        """Every process's value: an array, or what JSON can hold. No pickle crosses the network."""
        if self == WHOLE:
            return [value]
        if not isinstance(value, np.ndarray):
            return [json.loads(each) for each in self.exchange(json.dumps(value).encode())]
        file = io.BytesIO()
        np.save(file, value, allow_pickle=False)
        return [np.load(io.BytesIO(each)) for each in self.exchange(file.getvalue())]

    def total(self, value: Summand) -> Summand:
        """The sum of every process's value."""
        return reduce(add, self.gather(value))

    def most(self, value: int) -> int:
        """The greatest of every process's value."""
        return max(self.gather(int(value)))


WHOLE = Share()
