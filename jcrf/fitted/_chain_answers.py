"""The answers of a model whose scores form a chain. They need no JAX."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import exp, fsum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jcrf._caching import cached_property
from jcrf._errors import InputError
from jcrf._native import tagging
from jcrf._native.tagging import Chains, FoundEntities, Paths, Steps
from jcrf.data import Corpus
from jcrf.data._internal import positions, tokens_of
from jcrf.fitted._answers import Answers
from jcrf.fitted._entities import entities_in, reading_of
from jcrf.fitted._model import Model
from jcrf.fitted._results import Candidate, Contribution, Entity, Explanation

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from scipy.sparse import csr_array

    from jcrf.chain import Chain

MAX_CANDIDATES = 1000
MAX_CANDIDATE_LABELS = 10_000_000
"""The most candidates x tokens of one sequence."""

Moves = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The transition, start and end scores."""


class StepScores(NamedTuple):
    """More scores for the step into each token: `matrix` [tokens, n] times `tables` [n, previous, next]."""

    matrix: csr_array
    tables: np.ndarray


def constrained(model: Model, moves: Moves) -> Moves:
    """With -inf where the model's tag scheme forbids."""
    allowed = model.states.allowed
    if allowed is None:
        return moves
    transitions, start, end = (np.where(*pair, -np.inf) for pair in zip(allowed, moves, strict=True))
    return transitions, start, end


def with_boundaries(emissions: np.ndarray, corpus: Corpus, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """All of a chain's score but its transitions."""
    scores = emissions.astype(np.promote_types(emissions.dtype, np.float32))
    lengths = corpus.lengths[corpus.lengths > 0]
    scores[lengths.cumsum() - lengths] += start
    scores[lengths.cumsum() - 1] += end
    return scores


def chain_answers(model: Model, corpus: Corpus, chain: Chain) -> Answers:
    """All the answers of a chain, within the model's tag scheme.

    Args:
        model: The model that `answer` was given.
        corpus: The corpus that `answer` was given.
        chain: Scores [sequences, time, states], with one sequence in each row, padded on the right.

    Returns:
        Labels, marginals, the k best, and entities with their probabilities.
    """
    k = len(model.states)
    mask = np.arange(np.shape(chain.emissions)[1]) < corpus.lengths[:, None]
    given = chain.transitions, chain.start, chain.end
    transitions, start, end = (np.zeros(k, np.float32) if each is None else _floats(each) for each in given)
    shapes = np.shape(chain.emissions), transitions.shape, start.shape, end.shape
    if shapes != ((*mask.shape, k), (k, k), (k,), (k,)) or mask.sum() != corpus.num_tokens:
        raise InputError(f"{model.kind}: the chain needs emissions [sequences, time, {k}], and one set of transitions")
    if chain.mask is not None and not _broadcast(model, "mask", chain.mask, mask.shape)[mask].all():
        raise InputError(f"{model.kind}: the chain's mask deletes a token; each token needs a label")
    if chain.sequence_ids is not None:
        raise InputError(f"{model.kind}: the chain needs one sequence in each row, and so no sequence_ids")

    emissions = _floats(chain.emissions)[mask]
    scores = {"emissions": emissions, "transitions": transitions, "start": start, "end": end}
    if chain.step_transitions is not None:
        shape = len(mask), max(mask.shape[1] - 1, 0), k, k
        steps = _broadcast(model, "step_transitions", _floats(chain.step_transitions), shape)
        scores["step_transitions"] = np.insert(steps, 0, 0, axis=1)[:, : mask.shape[1]][mask]
    for name, array in scores.items():
        if not (array < np.inf).all():
            raise InputError(f"{corpus.source}: {model.kind} gives it scores that are NaN or infinite, in {name}")
    step_scores = _one_table_each(scores["step_transitions"]) if "step_transitions" in scores else None
    return ChainAnswers(model, corpus, emissions, (transitions, start, end), step_scores)


def _one_table_each(tables: np.ndarray) -> StepScores:
    from scipy.sparse import eye_array

    return StepScores(eye_array(len(tables), format="csr"), tables)


def _floats(scores: ArrayLike) -> np.ndarray:
    """In one of the two precisions that the decoders read."""
    array = np.asarray(scores)
    return array if array.dtype == np.float32 else array.astype(float, copy=False)


def _broadcast(model: Model, name: str, array: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise InputError(f"{model.kind}: the chain's {name} has the shape {np.shape(array)}, not {shape}") from None


class ChainAnswers(Answers):
    offers: tuple[str, ...] = ("top_k", "entities", "chain")

    def __init__(
        self, model: Model, corpus: Corpus, emissions: np.ndarray, moves: Moves, steps: StepScores | None = None
    ) -> None:
        self.model = model
        self.corpus = corpus
        self._emissions = emissions
        self._moves = moves
        self._steps = steps
        compiled_steps = None
        if steps is not None:
            compiled_steps = Steps(steps.matrix.indptr, steps.matrix.indices, steps.matrix.data, steps.tables)
        self._chains = Chains(corpus.lengths, emissions, self._compile_moves(), compiled_steps)

    def _compile_moves(self) -> tagging.Moves:
        return tagging.Moves(*constrained(self.model, self._moves))

    def top_k(self, k: int = 3) -> list[list[Candidate]]:
        self._require("top_k")
        if not isinstance(k, int | np.integer) or not 1 <= k <= MAX_CANDIDATES:
            raise InputError(f"k must be a whole number from 1 to {MAX_CANDIDATES}, not {k!r}")
        corpus = self.corpus
        if (too_long := corpus.lengths * k > MAX_CANDIDATE_LABELS).any():
            raise InputError(
                f"{corpus.where(corpus.starts[too_long.argmax()])}: {k:,} candidates for this sequence are past the "
                f"limit of {MAX_CANDIDATE_LABELS:,} labels; ask for fewer, or separate the sentences"
            )
        return [self._candidates(sequence, int(k)) for sequence in range(len(corpus))]

    def _candidates(self, sequence: int, k: int) -> list[Candidate]:
        if not self.corpus.lengths[sequence]:
            return [Candidate([], 1.0)]
        paths, scores = Paths(self._valid_chains, sequence).k_best(k)
        return [
            Candidate(self.model.states._spell(path), self.path_probability(sequence, score))
            for path, score in zip(paths, scores, strict=True)
        ]

    def path_probability(self, sequence: int, score: float) -> float:
        return exp(min(score - self._log_partitions[sequence], 0))

    def entities(self, scheme: str | None = None) -> list[list[Entity]]:
        """An entity's probability is that of all the label sequences in which `schemes.spans` finds it."""
        reading = reading_of(self.model, scheme)
        return entities_in(self.corpus, self._chains.entities_of(self._states, reading.spelling), reading.types)

    def find_likely(self, least: float, scheme: str | None) -> FoundEntities:
        return self._valid_chains.likely_entities(least, reading_of(self.model, scheme).spelling)

    def explain(
        self, sequence: int, positions: Iterable[int], rival: str | None, path: np.ndarray | None = None
    ) -> Iterator[Explanation | None]:
        """For each position, the best path against the best with another label there, if any is valid.

        `path` has the states to explain, where they are not the best path.
        """
        self._require("explain")
        states = self.model.states
        first = int(self.corpus.starts[sequence])
        ours = self._states[first : first + self.corpus.lengths[sequence]] if path is None else path
        if not len(ours):
            return
        paths = Paths(self._valid_chains, sequence)
        labels = states._spell(ours)
        every = np.arange(len(states))
        usual, special, pairs = states.spelling or (every, every, False)
        for t in positions:
            spelled = np.where(pairs, special, usual) if t else usual
            is_rival = spelled != states.labels.index(labels[t])
            if rival is not None:
                is_rival &= spelled == states.labels.index(rival)
            other = paths.best_through(t, np.broadcast_to(is_rival, (len(states), len(states))).copy())
            if other is None:
                yield None
                continue
            if path is not None:
                other = _changed_around(t, ours, other)
            parts = [part for part in self._contributions(first, ours, other) if part.score]
            parts.sort(key=lambda part: -abs(part.score))
            differs = np.flatnonzero(other != ours)
            begin = max(differs[0] - 1, 0)  # a label's spelling may depend on the state before it
            end = differs[-1] + 2
            others = labels.copy()
            others[differs[0] : end] = states._spell(other[begin:end])[differs[0] - begin :]
            yield Explanation(t, labels[t], others[t], fsum(part.score for part in parts), parts, labels, others)

    def _contributions(self, first: int, ours: np.ndarray, theirs: np.ndarray) -> Iterable[Contribution]:
        raise self.unsupported("explain")

    def _chain(self) -> Chain:
        from jcrf.chain import Chain

        self._require("chain")
        lengths = self.corpus.lengths
        mask = np.arange(lengths.max(initial=0)) < lengths[:, None]

        def padded(rows: np.ndarray) -> np.ndarray:
            array = np.zeros((*mask.shape, *rows.shape[1:]), rows.dtype)
            array[mask] = rows
            return array

        transitions, start, end = constrained(self.model, self._moves)
        steps = None
        if self._steps is not None:
            matrix, tables = self._steps
            steps = padded((matrix @ tables.reshape(-1, transitions.size)).reshape(-1, *transitions.shape))[:, 1:]
        return Chain(padded(self._emissions), transitions, start=start, end=end, mask=mask, step_transitions=steps)

    @cached_property
    def _states(self) -> np.ndarray:
        return self._checked(self._chains.best_path())

    @property
    def _valid_chains(self) -> Chains:
        """Each has a path, so their probabilities exist."""
        self._states  # noqa: B018
        return self._chains

    @cached_property
    def _log_partitions(self) -> list[float]:
        return self._valid_chains.log_partitions()

    @cached_property
    def label_marginals(self) -> np.ndarray:
        chains = self._valid_chains
        later = np.flatnonzero(positions(self.corpus.lengths))
        return self.model.states.label_marginals(
            chains.marginals(), later, lambda _, pairs: chains.entered(pairs)[later]
        )

    def _require(self, name: str) -> None:
        if name not in self.offers:
            raise self.unsupported(name)

    def take(self, sequences: np.ndarray) -> Answers:
        tokens = tokens_of(self.corpus.starts, self.corpus.lengths, sequences)
        steps = None if self._steps is None else self._steps._replace(matrix=self._steps.matrix[tokens])
        return ChainAnswers(self.model, self.corpus.take(sequences), self._emissions[tokens], self._moves, steps)


def _changed_around(position: int, ours: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Our path, with the other's states in the one run of differences that reaches the position."""
    same = np.flatnonzero(other == ours)
    begin = same[same < position].max(initial=-1) + 1
    end = same[same >= position].min(initial=len(ours))
    return np.concatenate([ours[:begin], other[begin:end], ours[end:]])
