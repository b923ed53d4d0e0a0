"""What a model answers on one corpus. JAX is imported only for the answers that need it."""

from functools import cached_property

import numpy as np

from jcrf import schemes
from jcrf._errors import InputError
from jcrf.tagger import _forward_backward, _viterbi
from jcrf.tagger._results import Candidate, Entity, texts_and_offsets
from jcrf.tagger._scored import Scored

MAX_CANDIDATES = 1000


class Answers(Scored):
    @cached_property
    def label_ids(self) -> np.ndarray:
        """The best path of each sequence, end to end."""
        if self.steps is None:
            label_ids = _viterbi.best_labels(self.emissions, self.corpus.lengths, *self.model.moves)
        else:
            from jcrf.tagger import _posterior

            label_ids = _posterior.best_labels(self)
        if label_ids.min(initial=0) < 0:
            raise self.no_path(int(label_ids.argmin()))
        return label_ids

    def token_labels(self) -> list[str]:
        return self.model.spell(self.label_ids, self.corpus)

    def labels(self) -> list[list[str]]:
        return self.corpus.split(self.token_labels())

    def table(self) -> np.ndarray:
        """The marginals [tokens, labels]."""
        if self.steps is None:
            table = _forward_backward.marginals(self.model, self.emissions, self.corpus.lengths)
            if table is not None:
                return table
        from jcrf.tagger import _posterior

        return _posterior.marginals(self)

    def marginals(self) -> list[list[dict[str, float]]]:
        return self.corpus.split([dict(zip(self.model.labels, row, strict=True)) for row in self.table().tolist()])

    def confidence(self) -> np.ndarray:
        """The probability of each token's predicted label."""
        index = {label: i for i, label in enumerate(self.model.labels)}
        chosen = np.array([index[label] for label in self.token_labels()], int)
        return self.table()[np.arange(len(chosen)), chosen]

    def top_k(self, k: int) -> list[list[Candidate]]:
        from jcrf.tagger import _posterior

        if not isinstance(k, int | np.integer) or not 1 <= k <= MAX_CANDIDATES:
            raise InputError(f"k must be a whole number from 1 to {MAX_CANDIDATES}, not {k!r}")
        corpus, (label_ids, probabilities) = self.corpus, _posterior.top_k(self, int(k))
        paths = [corpus.split(self.model.spell(ids, corpus)) for ids in label_ids]
        counts = [
            (label_ids[:, at] >= 0).sum() if n else 1 for at, n in zip(corpus.starts, corpus.lengths, strict=True)
        ]
        return [
            [Candidate(paths[rank][i], float(probabilities[rank, i])) for rank in range(count)]
            for i, count in enumerate(counts)
        ]

    def entities(self) -> list[list[Entity]]:
        from jcrf.tagger import _posterior

        spans = [schemes.spans(labels) for labels in self.labels()]
        probabilities = _posterior.span_probabilities(self, spans)
        texts, offsets = texts_and_offsets(self.corpus)
        entities: list[list[Entity]] = [[] for _ in spans]
        for i, first in enumerate(self.corpus.starts.tolist()):
            for span, probability in zip(spans[i], probabilities[i], strict=True):
                start, end = int(offsets[first + span.begin, 0]), int(offsets[first + span.end - 1, 1])
                entities[i].append(Entity(texts[i][start:end], span.type, start, end, span[:2], probability))
        return entities
