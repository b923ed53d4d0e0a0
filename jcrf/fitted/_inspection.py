"""What a model shows of itself, to `jcrf inspect` and to the report."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jcrf.fitted._chain_answers import Moves, constrained
from jcrf.fitted._log_linear import moves_of
from jcrf.fitted._model import Model
from jcrf.fitted._params import count_active
from jcrf.fitted._states import Bools, Floats

Named = list[tuple[str, float]]
_SAMPLE_STRIDE = 32


class Listing(NamedTuple):
    """Some lines of facts, and lists of named weights under their headings."""

    lines: list[str]
    lists: dict[str, Named]


def summary(model: Model, count: int, chosen: Sequence[str]) -> list[Listing]:
    """What any model can tell: the default of `Kind.inspect`."""
    return [Listing([*_facts(model), *(f"{key}: {value}" for key, value in model.keys.items())], {})]


def _facts(model: Model) -> list[str]:
    vocabulary = model.vocabulary
    states = model.states
    attributes = len(vocabulary) + len(vocabulary.transitions or ())
    active = count_active(model.params)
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
    for each in vocabulary.featurisers:
        lines.append(f"vectors: {each}, {each.width} wide, checksum {each.checksum}")
        if each.context:
            lines.append(f"context: the sentences of a document are read together, up to {each.context} pieces")
    return lines


class Weights(NamedTuple):
    """A view of a log-linear model's weights.

    Attributes:
        model: One whose parameters are the fields of `chain_crf.Params`.
        are_log_probabilities: If so, an attribute's weights are measured from their mean over the states.
    """

    model: Model
    are_log_probabilities: bool = False

    @property
    def moves(self) -> Moves:
        """The transition, start and end scores, with -inf where the tag scheme forbids."""
        return constrained(self.model, moves_of(self.model))

    def strongest(self, count: int, sign: int = 1) -> dict[str, Named]:
        """For each state, up to `count` attributes that speak most for it, or with the sign -1 against it."""
        weights = self.model.params["weights"]
        if self.are_log_probabilities:
            weights = weights - weights.mean(1, keepdims=True)
        weights = sign * weights
        # What a sample of the rows reaches, the strongest reach too. That leaves few to sort.
        sample = np.sort(weights[::_SAMPLE_STRIDE], axis=0)
        floor = np.maximum(sample[-count] if len(sample) >= count else 0, np.finfo(weights.dtype).tiny)
        rows, states = np.divmod(np.flatnonzero(weights >= floor), weights.shape[1])
        order = np.lexsort((-weights[rows, states], states))
        by_state = np.split(rows[order], np.bincount(states, minlength=weights.shape[1]).cumsum()[:-1])
        found = {}
        for state, name in enumerate(self.model.states.names):
            ids = by_state[state][:count]
            found[name] = list(
                zip(self.model.vocabulary.names(ids), (sign * weights[ids, state]).tolist(), strict=True)
            )
        return found

    def listing(self, count: int, chosen: Sequence[str]) -> list[Listing]:
        """The `count` most telling weights of the chosen states, or of all. Empty if none of them is this model's."""
        states = self.model.states.names
        shown = [name for name in dict.fromkeys(chosen or states) if name in states]
        if not shown:
            return []
        transitions, start, end = self.moves
        table = np.block([[transitions, end[:, None]], [start, np.zeros(1)]])
        is_shown = np.append(np.isin(states, shown), False)
        wanted = np.isfinite(table) & (table != 0) & (is_shown | is_shown[:, None])
        lists = extremes("transitions", table, wanted, [*states, "(start)"], "->", [*states, "(end)"], count)
        sides = {"For": self.strongest(count), "Against": self.strongest(count, -1)}
        lists |= {f"{side} {name}": features[name] for name in shown for side, features in sides.items()}
        return [Listing(_facts(self.model), lists)]


def extremes(
    title: str, table: Floats, wanted: Bools, rows: Sequence[str], sign: str, columns: Sequence[str], count: int
) -> dict[str, Named]:
    """The highest and the lowest entries of a table, for a `Listing`.

    Args:
        title: What the entries are.
        table, wanted: The entries, and which of them may be listed.
        rows, sign, columns: An entry's name is that of its row, the sign, and that of its column.
        count: The most in each of the two lists.
    """
    ranked = np.argwhere(wanted)[np.argsort(-table[wanted], kind="stable")]
    sides = {"Highest": ranked[:count], "Lowest": ranked[count:][::-1][:count]}
    return {
        f"{side} {title}": [(f"{rows[i]} {sign} {columns[j]}", table[i, j]) for i, j in entries]
        for side, entries in sides.items()
    }
