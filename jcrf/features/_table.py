"""A stand-in for the lookup tables in a vocabulary that an earlier release pickled. Its pickle names this module."""

from typing import Self


class Table:
    """It takes any contents, and `Vocabulary.__setstate__` then drops it."""

    def __new__(cls, *_: object) -> Self:
        return super().__new__(cls)
