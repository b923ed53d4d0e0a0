"""The answers of a model whose scores form a chain. They need no JAX."""

from __future__ import annotations

from math import exp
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
from jcrf.fitted._results import Candidate, Entity
from jcrf.fitted._states import Floats, Ints

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from scipy.sparse import csr_array

    from jcrf.chain import Chain

MAX_CANDIDATES = 1000
MAX_CANDIDATE_LABELS = 10_000_000
"""The most candidates x tokens of one sequence."""

Moves = tuple[Floats, Floats, Floats]
"""The transition, start and end scores."""


class StepScores(NamedTuple):
    """More scores for the step into each token: `matrix` [tokens, n] times `tables` [n, previous, next]."""

    matrix: csr_array
    tables: Floats


def constrained(model: Model, moves: Moves) -> Moves:
    """The moves, with -inf where the model's tag scheme forbids one."""
    allowed = model.states.allowed
    if allowed is None:
        return moves
    transitions, start, end = (np.where(*pair, -np.inf) for pair in zip(allowed, moves, strict=True))
    return transitions, start, end


def with_boundaries(emissions: Floats, corpus: Corpus, start: Floats, end: Floats) -> Floats:
    """Add the start and end scores to the emissions.

    Args:
        emissions: [tokens, states], with the sequences end to end.
        corpus: It has their lengths.
        start, end: [states].

    Returns:
        [tokens, states]: all of a chain's score but its transitions.
    """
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
        chain: Scores [sequences, time, states], with one sequence in each row, padded on the right. Sparse
            transitions are made into a table.

    Returns:
        Labels, marginals, the k best, and entities with their probabilities.
    """
    from jcrf.chain import SparseTransitions

    k = len(model.states)
    mask = np.arange(np.shape(chain.emissions)[1]) < corpus.lengths[:, None]
    table = chain.transitions.to_dense() if isinstance(chain.transitions, SparseTransitions) else chain.transitions
    given = table, chain.start, chain.end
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


def _one_table_each(tables: Floats) -> StepScores:
    from scipy.sparse import eye_array

    return StepScores(eye_array(len(tables), format="csr"), tables)


def _floats(scores: ArrayLike) -> Floats:
    """In one of the two precisions that the decoders read."""
    array = np.asarray(scores)
    return array if array.dtype == np.float32 else array.astype(float, copy=False)


def _broadcast(model: Model, name: str, array: ArrayLike, shape: tuple[int, ...]) -> Floats:
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise InputError(f"{model.kind}: the chain's {name} has the shape {np.shape(array)}, not {shape}") from None


class DecodedAnswers(Answers):
    """The best path of a chain, its marginals, and its entities with their probabilities.

    These are right for any model whose posterior has the chain's marginals. `ChainAnswers` adds what needs more.

    Args:
        model: The model that `answer` was given.
        corpus: The corpus that `answer` was given.
        emissions: [tokens, states], with the sequences end to end.
        moves: The transition, start and end scores. The model's tag scheme is applied to them.
        steps: More scores for the step into each token.
    """

    def __init__(
        self, model: Model, corpus: Corpus, emissions: Floats, moves: Moves, steps: StepScores | None = None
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

    def entities(self, scheme: str | None = None) -> list[list[Entity]]:
        """An entity's probability is that of all the label sequences in which `schemes.spans` finds it."""
        reading = reading_of(self.model, scheme)
        return entities_in(self.corpus, self._chains.entities_of(self.path, reading.spelling), reading.types)

    def find_likely(self, min_probability: float, scheme: str | None) -> FoundEntities:
        return self.valid_chains.likely_entities(min_probability, reading_of(self.model, scheme).spelling)

    @cached_property
    def path(self) -> Ints:
        return self._checked(self._chains.best_path())

    @cached_property
    def label_marginals(self) -> Floats:
        chains = self.valid_chains
        later = np.flatnonzero(positions(self.corpus.lengths))
        return self.model.states.label_marginals(chains.marginals(), later, lambda pairs: chains.entered(pairs)[later])

    def take(self, sequences: Ints) -> DecodedAnswers:
        tokens = tokens_of(self.corpus.starts, self.corpus.lengths, sequences)
        steps = None if self._steps is None else self._steps._replace(matrix=self._steps.matrix[tokens])
        of_kind = ChainAnswers if isinstance(self, ChainAnswers) else DecodedAnswers
        return of_kind(self.model, self.corpus.take(sequences), self._emissions[tokens], self._moves, steps)

    @property
    def valid_chains(self) -> Chains:
        """The compiled decoder. A sequence that has no path, and so no probabilities, is refused."""
        _ = self.path
        return self._chains


class ChainAnswers(DecodedAnswers):
    """The answers of a model that is exactly this chain, so that whole label sequences have probabilities too."""

    def top_k(self, k: int = 3) -> list[list[Candidate]]:
        if not isinstance(k, int | np.integer) or not 1 <= k <= MAX_CANDIDATES:
            raise InputError(f"k must be a whole number from 1 to {MAX_CANDIDATES}, not {k!r}")
        corpus = self.corpus
        too_long = corpus.lengths * k > MAX_CANDIDATE_LABELS
        if too_long.any():
            raise InputError(
                f"{corpus.where(corpus.starts[too_long.argmax()])}: {k:,} candidates for this sequence are past the "
                f"limit of {MAX_CANDIDATE_LABELS:,} labels; ask for fewer, or separate the sentences"
            )
        return [self._candidates(sequence, int(k)) for sequence in range(len(corpus))]

    def path_probability(self, sequence: int, path: Ints) -> float:
        """The probability of these states, for the sequence with this index."""
        return self._probability(sequence, Paths(self._chains, sequence).score(path))

    def chain(self) -> Chain:
        from jcrf.chain import Chain

        lengths = self.corpus.lengths
        mask = np.arange(lengths.max(initial=0)) < lengths[:, None]

        def padded(rows: Floats) -> Floats:
            array = np.zeros((*mask.shape, *rows.shape[1:]), rows.dtype)
            array[mask] = rows
            return array

        transitions, start, end = constrained(self.model, self._moves)
        steps = None
        if self._steps is not None:
            matrix, tables = self._steps
            flat_steps = matrix @ tables.reshape(-1, transitions.size)
            steps = padded(flat_steps.reshape(-1, *transitions.shape))[:, 1:]
        return Chain(padded(self._emissions), transitions, start=start, end=end, mask=mask, step_transitions=steps)

    def _candidates(self, sequence: int, k: int) -> list[Candidate]:
        if not self.corpus.lengths[sequence]:
            return [Candidate([], 1.0)]
        paths, scores = Paths(self.valid_chains, sequence).k_best(k)
        return [
            Candidate(self.model.states.spell(path), self._probability(sequence, score))
            for path, score in zip(paths, scores, strict=True)
        ]

    def _probability(self, sequence: int, score: float) -> float:
        return exp(min(score - self._log_partitions[sequence], 0))

    @cached_property
    def _log_partitions(self) -> list[float]:
        return self.valid_chains.log_partitions()
