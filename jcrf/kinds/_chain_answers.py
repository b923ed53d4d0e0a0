"""The answers of a model whose scores form a chain. They need no JAX."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from math import fsum
from typing import TYPE_CHECKING, Any

import numpy as np

from jcrf import schemes
from jcrf._errors import InputError
from jcrf._kernels.decoding import Chains, Maxima, Sums, best_path, k_best
from jcrf.data import Corpus
from jcrf.data._internal import positions, tokens_of
from jcrf.kinds._answers import Answers
from jcrf.kinds._model import Model
from jcrf.kinds._results import Candidate, Contribution, Entity, Explanation, entities_at
from jcrf.schemes._internal import joined, parse_label

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from jcrf.chain import Chain

MAX_CANDIDATES = 1000
MAX_CANDIDATE_LABELS = 10_000_000
"""The most candidates x tokens of one sequence."""

Moves = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The transition, start and end scores."""


def constrained(model: Model, moves: Moves) -> Any:
    """With -inf where the model's tag scheme forbids."""
    allowed = model.states.allowed
    return moves if allowed is None else [np.where(*pair, -np.inf) for pair in zip(allowed, moves, strict=True)]


def with_boundaries(emissions: np.ndarray, corpus: Corpus, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """All of a chain's score but its transitions."""
    scores = emissions.astype(np.promote_types(emissions.dtype, np.float32))
    if len(corpus) == 1 and len(scores):  # plain indices are quicker, which shows on a lone sentence
        firsts, lasts = 0, -1
    else:
        lengths = corpus.lengths[corpus.lengths > 0]
        firsts, lasts = lengths.cumsum() - lengths, lengths.cumsum() - 1
    scores[firsts] += start
    scores[lasts] += end
    return scores


def chain_answers(model: Model, corpus: Corpus, chain: "Chain") -> Answers:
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
    transitions, start, end = (np.zeros(k, np.float32) if each is None else np.asarray(each) for each in given)
    shapes = np.shape(chain.emissions), transitions.shape, start.shape, end.shape
    if shapes != ((*mask.shape, k), (k, k), (k,), (k,)) or mask.sum() != corpus.num_tokens:
        raise InputError(f"{model.kind}: the chain needs emissions [sequences, time, {k}], and one set of transitions")
    if chain.mask is not None and not _broadcast(model, "mask", chain.mask, mask.shape)[mask].all():
        raise InputError(f"{model.kind}: the chain's mask deletes a token; each token needs a label")

    emissions = np.asarray(chain.emissions)[mask]
    scores = {"emissions": emissions, "transitions": transitions, "start": start, "end": end}
    if chain.step_transitions is not None:
        shape = len(mask), max(mask.shape[1] - 1, 0), k, k
        steps = _broadcast(model, "step_transitions", chain.step_transitions, shape)
        scores["step_transitions"] = np.insert(steps, 0, 0, axis=1)[mask]
    for name, array in scores.items():
        if not (array < np.inf).all():
            raise InputError(f"{corpus.source}: {model.kind} gives it scores that are NaN or infinite, in {name}")
    steps_into = scores["step_transitions"].__getitem__ if "step_transitions" in scores else None
    return ChainAnswers(model, corpus, emissions, (transitions, start, end), steps_into)


def _broadcast(model: Model, name: str, array: "ArrayLike", shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise InputError(f"{model.kind}: the chain's {name} has the shape {np.shape(array)}, not {shape}") from None


class ChainAnswers(Answers):
    _offers: tuple[str, ...] = ("top_k", "entities", "chain")

    def __init__(
        self, model: Model, corpus: Corpus, emissions: np.ndarray, moves: Moves, steps: Callable | None = None
    ) -> None:
        self._model, self._corpus, self._emissions, self._moves = model, corpus, emissions, constrained(model, moves)
        transitions, start, end = self._moves
        self._chains = Chains(corpus.lengths, with_boundaries(emissions, corpus, start, end), transitions, steps)

    def top_k(self, k: int = 3) -> list[list[Candidate]]:
        self._require("top_k")
        if not isinstance(k, int | np.integer) or not 1 <= k <= MAX_CANDIDATES:
            raise InputError(f"k must be a whole number from 1 to {MAX_CANDIDATES}, not {k!r}")
        corpus, spell, found = self._corpus, self._model.states._spell, []
        if (too_long := corpus.lengths * k > MAX_CANDIDATE_LABELS).any():
            raise InputError(
                f"{corpus.where(corpus.starts[too_long.argmax()])}: {k:,} candidates for this sequence are past the "
                f"limit of {MAX_CANDIDATE_LABELS:,} labels; ask for fewer, or separate the sentences"
            )
        for first, length in zip(corpus.starts.tolist(), corpus.lengths.tolist(), strict=True):
            paths = k_best(self._maxima, self._states[first : first + length], first, int(k)) if length else ()
            found.append([Candidate(spell(path), float(np.exp(s - self._sums.log_z[first]))) for path, s in paths])
        return [candidates or [Candidate([], 1.0)] for candidates in found]

    def entities(self, scheme: str | None = None) -> list[list[Entity]]:
        """An entity's probability is that of all the label sequences in which `schemes.spans` finds it."""
        (names, types, joins), corpus = self._reading(scheme), self._corpus
        tagged = corpus.split([names[state] for state in self._states.tolist()])
        spans = [corpus.starts[i] + span[:2] for i, tags in enumerate(tagged) for span in schemes.spans(tags)]
        begins, ends = np.array(spans, int).reshape(-1, 2).T
        kinds = types[self._states[begins]]
        return entities_at(
            corpus, begins, ends, kinds, self._sums.of_runs(begins, ends, types == kinds[:, None], joins)
        )

    def _likely(self, least: float, scheme: str | None = None) -> list[list[Entity]]:
        """Of two that overlap, the likelier stays. So too of two that touch, if labels could not tell them apart."""
        (_, types, joins), allowed = self._reading(scheme), self._model.states.allowed
        names = np.array(sorted(set(types) - {None}), object)
        opening, parts = types == names[:, None], ~joins & (True if allowed is None else allowed.transitions)
        merges = [not parts[np.ix_(states, states)].any() for states in opening]
        found = [(*np.zeros((3, 0), int), np.zeros(0)), *self._sums.likely_runs(opening, joins, least)]
        begins, ends, kinds, probabilities = map(np.concatenate, zip(*found, strict=True))
        sequences = np.searchsorted(self._corpus.starts, begins, side="right")  # a gap before each, so none touch
        runs = list(zip((begins + sequences).tolist(), (ends + sequences).tolist(), kinds.tolist(), strict=True))
        taken, kept = [-1] * (self._corpus.num_tokens + len(self._corpus) + 1), []
        for i in np.lexsort((kinds, ends, begins, -probabilities)).tolist():
            begin, end, kind = runs[i]
            if max(taken[begin:end]) < 0 and not (merges[kind] and kind in (taken[begin - 1], taken[end])):
                taken[begin:end] = [kind] * (end - begin)
                kept.append(i)
        kept.sort(key=runs.__getitem__)
        return entities_at(self._corpus, begins[kept], ends[kept], names[kinds[kept]], probabilities[kept])

    def _reading(self, scheme: str | None) -> tuple[list[str], np.ndarray, np.ndarray]:
        """Each state's tag; its type of entity, or None; and [previous, next], which pairs lie in one entity."""
        if (names := self._model._tags(scheme)) is None:
            raise InputError(
                "the model's labels follow no tag scheme, so they spell no entities; to have each run of one label "
                'as one, train with data.scheme=runs, or call tagger.answers(sentences).entities("runs")'
            )
        types = np.array([kind if role not in ("O", "") else None for role, kind in map(parse_label, names)], object)
        return names, types, np.array([[joined(before, name) for name in names] for before in names])

    def _explain(
        self, sequence: int, positions: Iterable[int], rival: str | None, path: np.ndarray | None = None
    ) -> Iterator[Explanation | None]:
        """For each position, the best path against the best with another label there, if any is valid.

        `path` has the states to explain, where they are not the best path.
        """
        self._require("explain")
        states, first = self._model.states, int(self._corpus.starts[sequence])
        best = self._states[first:][: self._corpus.lengths[sequence]]
        ours = best if path is None else path
        labels = states._spell(ours)
        every = np.arange(len(states))
        usual, special, pairs = states._spelling or (every, every, False)
        for t in positions:
            spelled = np.atleast_2d(np.where(pairs, special, usual) if t else usual)
            is_rival = spelled != states.labels.index(labels[t])
            is_rival &= True if rival is None else spelled == states.labels.index(rival)
            if (other := self._maxima.best_through(best, first, t, is_rival)) is None:
                yield None
                continue
            if path is not None:
                other = _changed_around(t, ours, other)
            parts = [part for part in self._contributions(first, ours, other) if part.score]
            parts.sort(key=lambda part: -abs(part.score))
            differs, others = np.flatnonzero(other != ours), labels.copy()
            begin, end = max(differs[0] - 1, 0), differs[-1] + 2  # a label's spelling may depend on the state before it
            others[differs[0] : end] = states._spell(other[begin:end])[differs[0] - begin :]
            yield Explanation(t, labels[t], others[t], fsum(part.score for part in parts), parts, labels, others)

    def _contributions(self, first: int, ours: np.ndarray, theirs: np.ndarray) -> Iterable[Contribution]:
        raise self._lacks("explain")

    def _chain(self) -> Any:
        from jcrf.chain import Chain

        self._require("chain")
        lengths, steps = self._corpus.lengths, self._chains.step_transitions
        mask = np.arange(lengths.max(initial=0)) < lengths[:, None]

        def padded(rows: np.ndarray) -> np.ndarray:
            array = np.zeros((*mask.shape, *rows.shape[1:]), rows.dtype)
            array[mask] = rows
            return array

        transitions, start, end = self._moves
        padded_steps = steps and padded(steps(np.arange(lengths.sum())))[:, 1:]
        return Chain(
            padded(self._emissions), transitions, start=start, end=end, mask=mask, step_transitions=padded_steps
        )

    @cached_property
    def _states(self) -> np.ndarray:
        self._check((states := best_path(self._chains)) < 0)
        return states

    @cached_property
    def _sums(self) -> Sums:
        self._check((sums := Sums(self._chains)).log_z == -np.inf)
        return sums

    @cached_property
    def _maxima(self) -> Maxima:
        return Maxima(self._chains)

    @cached_property
    def _table(self) -> np.ndarray:
        later = np.flatnonzero(positions(self._corpus.lengths))
        return self._model.states._by_label(self._sums.marginals(), later, self._sums.entered)

    def _require(self, name: str) -> None:
        if name not in self._offers:
            raise self._lacks(name)

    def _of(self, sequences: np.ndarray) -> Answers:
        tokens, steps = tokens_of(self._corpus.starts, self._corpus.lengths, sequences), self._chains.step_transitions
        corpus, of_some = self._corpus.take(sequences), steps and (lambda some: steps(tokens[some]))
        return ChainAnswers(self._model, corpus, self._emissions[tokens], self._moves, of_some)


def _changed_around(position: int, ours: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Our path, with the other's states in the one run of differences that reaches the position."""
    same = np.flatnonzero(other == ours)
    begin = same[same < position].max(initial=-1) + 1
    end = same[same >= position].min(initial=len(ours))
    return np.concatenate([ours[:begin], other[begin:end], ours[end:]])
