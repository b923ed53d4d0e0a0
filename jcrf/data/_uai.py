"""The model and evidence files of the UAI inference competitions."""

import itertools
import math
import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jcrf._errors import InputError
from jcrf.data._datasets import locate
from jcrf.data._lines import read_text

_INTEGER = re.compile(r"[0-9]{1,18}")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,9})?")
_MAX_ARITY = 30
_MAX_MARGINALS = 2**27  # variables times the most states: an array that every method makes


class UaiModel(NamedTuple):
    """A UAI model file. `jcrf.graph.from_tables(*model)` makes the graph."""

    num_states: np.ndarray
    """[variables]."""
    scopes: list[list[int]]
    """Each factor's variables."""
    log_potentials: list[np.ndarray]
    """Each factor's table as natural logs, with an axis for each of its variables. A zero has become `-inf`."""


class _Words:
    """A file as words, to be read in order. Line ends mean nothing in these formats, but errors name them.

    A comment runs from `#` to the end of its line.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = path
        self.text = re.sub("#.*", "", read_text(locate(path)))
        self.num_read = 0
        self.words = self.text.split()

    def error(self, message: str, back: int = 1) -> InputError:
        """An error at the word read last, or that many words back."""
        counts = itertools.accumulate(len(line.split()) for line in self.text.split("\n"))
        line = next((number for number, count in enumerate(counts, 1) if count > self.num_read - back), 1)
        return InputError(f"{self.path}:{line}: {message}")

    def take(self, count: int, what: str) -> list[str]:
        if self.num_read + count > len(self.words):
            self.num_read = len(self.words)
            raise self.error(
                f"the file is cut off: it ends where {what} should be" if self.num_read else "the file is empty"
            )
        self.num_read += count
        return self.words[self.num_read - count : self.num_read]

    def integer(self, what: str, least: int = 0, most: int | None = None) -> int:
        [word] = self.take(1, what)
        if not _INTEGER.fullmatch(word) or int(word) < least or (most is not None and int(word) > most):
            allowed = f"of {least} or more" if most is None else f"from {least} to {most}"
            raise self.error(f"{what} must be a whole number {allowed}, not {word[:40]!r}")
        return int(word)

    def log_potentials(self, count: int, what: str) -> np.ndarray:
        words = self.take(count, f"the {count:,} entries of {what}")
        logs = np.empty(count)
        for index, word in enumerate(words):
            if not _NUMBER.fullmatch(word) or (word[0] == "-" and Decimal(word)):
                message = f"{what} holds {word[:40]!r}; a potential is a number like 0.25, not negative and not a log"
                raise self.error(message, count - index)
            value = float(word)
            # Beyond the range of a double, the logarithm is still an ordinary number.
            logs[index] = math.log(value) if 1e-300 < value < math.inf else float(Decimal(word).ln())
        return logs

    def finish(self, after: str) -> None:
        if self.num_read < len(self.words):
            raise self.error(f"{self.words[self.num_read][:40]!r} follows {after}, where the file should end", 0)


def read_uai(path: str | Path) -> UaiModel:
    """Read a MARKOV or BAYES model. In a table, the last variable of the scope changes fastest.

    Args:
        path: The file, or `dataset:uai/FILE`.

    Returns:
        `num_states`, `scopes` and `log_potentials`, from which `jcrf.graph.from_tables(*model)` makes the graph.
    """
    words = _Words(path)
    [kind] = words.take(1, "MARKOV or BAYES")
    if kind.upper() not in ("MARKOV", "BAYES"):
        raise words.error(f"a UAI model starts with MARKOV or BAYES, not {kind[:40]!r}")
    count = words.integer("the number of variables", 1)
    sizes = [words.integer(f"the number of states of variable {variable}", 1) for variable in range(count)]
    if count * max(sizes) > _MAX_MARGINALS:
        raise words.error(f"{count:,} variables of up to {max(sizes):,} states exceed {_MAX_MARGINALS:,} marginals")
    scopes = []
    for factor in range(words.integer("the number of factors")):
        arity = words.integer(f"the number of variables of factor {factor}", 0, min(count, _MAX_ARITY))
        scopes.append([words.integer(f"a variable of factor {factor}", 0, count - 1) for _ in range(arity)])
        if len(set(scopes[-1])) < arity:
            raise words.error(f"factor {factor} names a variable twice: {scopes[-1]}")
    tables = []
    for factor, scope in enumerate(scopes):
        shape = [sizes[variable] for variable in scope]
        what = f"the table of factor {factor}"
        size = words.integer(f"the size of {what}")
        if size != math.prod(shape):
            raise words.error(f"{what} has size {size}, but its variables {scope} need {math.prod(shape)} entries")
        tables.append(words.log_potentials(size, what).reshape(shape))
    words.finish(f"the last of the {len(scopes)} tables")
    return UaiModel(np.array(sizes, np.int32), scopes, tables)


def read_uai_evidence(path: str | Path, num_states: np.ndarray) -> np.ndarray:
    """Read a count and that many (variable, state) pairs.

    The form of 2010, which starts with the number of cases on a line of its own, is read if that number is 1.

    Args:
        path: The file, or `dataset:uai/FILE`.
        num_states: Those of each variable of the model.

    Returns:
        Each variable's state, or -1 where it is unobserved.
    """
    cases = read_uai_cases(path, num_states)
    if len(cases) > 1:
        raise InputError(
            f"{path}: holds {len(cases)} cases of evidence, in the UAI form of 2010, where one case is needed; "
            "`jcrf infer` answers them all"
        )
    return cases[0]


def read_uai_cases(path: str | Path, num_states: np.ndarray) -> list[np.ndarray]:
    """Each case of an evidence file in either form."""
    words = _Words(path)
    count = words.integer("the number of cases", 1) if _has_cases(words) else 1
    cases = [_case(words, num_states) for _ in range(count)]
    words.finish(f"the {count} cases" if count > 1 else f"the {(cases[0] >= 0).sum()} observations of the one case")
    return cases


def _has_cases(words: _Words) -> bool:
    """Whether a first number, alone on its line, counts cases and not observations.

    Either each later line is a case, which is a count and that many pairs; or the cases' counts lead to the end of the
    file, and the first number as a count of pairs does not.
    """
    first, *lines = [line.split() for line in words.text.split("\n") if line.strip()] or [[]]
    if len(first) != 1 or not lines or not all(map(_INTEGER.fullmatch, first)):
        return False
    count = int(first[0])
    if not count:
        return False
    if all(line[0] == str(len(line) // 2) and len(line) % 2 for line in lines) and len(lines) <= count:
        return True
    end = 1
    remaining = count
    while remaining and end < len(words.words) and _INTEGER.fullmatch(words.words[end]):
        end += 1 + 2 * int(words.words[end])
        remaining -= 1
    fits_one_case = len(words.words) == 1 + 2 * count
    return not remaining and end == len(words.words) and not fits_one_case


def _case(words: _Words, num_states: np.ndarray) -> np.ndarray:
    evidence = np.full(len(num_states), -1, np.int32)
    count = words.integer("the number of observed variables")
    for number in range(1, count + 1):
        variable = words.integer(f"observed variable {number} of {count}", 0, len(num_states) - 1)
        state = words.integer(f"the state of variable {variable}", 0, num_states[variable] - 1)
        if evidence[variable] not in (-1, state):
            raise words.error(f"variable {variable} is observed as both {evidence[variable]} and {state}")
        evidence[variable] = state
    return evidence
