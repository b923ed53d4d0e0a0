"""What a model shows of itself, to `jcrf inspect` and to the report."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jcrf.fitted._chain_answers import constrained
from jcrf.fitted._log_linear import moves_of
from jcrf.fitted._model import Model, arrays_in

Named = list[tuple[str, float]]


class Listing(NamedTuple):
    """Some facts, and lists of named weights under their headings."""

    lines: list[str]
    lists: dict[str, Named]


def count_active(params: Any) -> int:
    """The entries of the arrays that are not 0."""
    return sum(int(np.count_nonzero(array)) for array in arrays_in(params))


def summary(model: Model, count: int = 0, chosen: Sequence[str] = ()) -> list[Listing]:
    """What any model can tell."""
    vocabulary, states = model.vocabulary, model.states
    attributes, active = len(vocabulary) + len(vocabulary.transitions or ()), count_active(model.params)
    lines = [
        f"{model.kind}: {len(states.labels):,} labels, {attributes:,} attributes, {active:,} weights that are not 0",
        f"labels:  {' '.join(states.labels)}",
    ]
    if states.scheme is not None:
        other = f", whose weights are those of {states.learnt_as}" if states.learnt_as else ""
        lines.append(f"scheme:  {states.scheme}{other}")
    if model.min_probability is not None:
        lines.append(f"answers: the entities with a probability of {model.min_probability:g} or more")
    if model.layout.format is not None:
        columns = f", with the columns {' '.join(vocabulary.columns)}" if vocabulary.columns else ""
        lines.append(f"input:   {model.layout.format}{columns}")
    lines += [f"vectors: {each}, {each.width} wide, checksum {each.checksum}" for each in vocabulary.featurisers]
    return [Listing([*lines, *(f"{key}: {value}" for key, value in model.keys.items())], {})]


class Weights(NamedTuple):
    """Those of a log-linear model."""

    model: Model
    are_log_probabilities: bool = False
    """If so, an attribute's are measured from their mean over the states."""

    @property
    def moves(self) -> Any:
        return constrained(self.model, moves_of(self.model))

    def strongest(self, count: int, sign: int = 1) -> dict[str, Named]:
        """For each state, the attributes that speak most for it, or with the sign -1 against it."""
        weights, names = self.model.params["weights"], self.model.vocabulary.names
        weights = sign * (weights - weights.mean(1, keepdims=True) if self.are_log_probabilities else weights)
        # What a sample of the rows reaches, the strongest reach too. That leaves few to sort.
        sample = np.sort(weights[::32], axis=0)
        floor = np.maximum(sample[-count] if len(sample) >= count else 0, np.finfo(weights.dtype).tiny)
        rows, states = np.divmod(np.flatnonzero(weights >= floor), weights.shape[1])
        order = np.lexsort((-weights[rows, states], states))
        each = np.split(rows[order], np.bincount(states, minlength=weights.shape[1]).cumsum()[:-1])
        return {
            state: list(zip(names(ids[:count]), (sign * weights[ids[:count], j]).tolist(), strict=True))
            for j, (state, ids) in enumerate(zip(self.model.states.names, each, strict=True))
        }

    def listing(self, count: int, chosen: Sequence[str]) -> list[Listing]:
        """Of the chosen states, or of all. It is empty if none of them is this model's."""
        states, (transitions, start, end) = self.model.states.names, self.moves
        if not (shown := [name for name in dict.fromkeys(chosen or states) if name in states]):
            return []
        table = np.block([[transitions, end[:, None]], [start, np.zeros(1)]])
        touches = np.append(np.isin(states, shown), False)
        wanted = np.isfinite(table) & (table != 0) & (touches | touches[:, None])
        lists = dict(extremes("transitions", table, wanted, [*states, "(start)"], "->", [*states, "(end)"], count))
        sides = {"For": self.strongest(count), "Against": self.strongest(count, -1)}
        lists |= {f"{side} {name}": features[name] for name in shown for side, features in sides.items()}
        return [Listing(summary(self.model)[0].lines, lists)]


def extremes(
    title: str, table: np.ndarray, wanted: Any, rows: Sequence[str], sign: str, columns: Sequence[str], count: int
) -> Iterator[tuple[str, Named]]:
    """The highest and the lowest of a table's wanted entries."""
    pairs = np.argwhere(wanted)[np.argsort(-table[wanted], kind="stable")]
    for side, part in (("Highest", pairs[:count]), ("Lowest", pairs[count:][::-1][:count])):
        yield f"{side} {title}", [(f"{rows[i]} {sign} {columns[j]}", table[i, j]) for i, j in part]
