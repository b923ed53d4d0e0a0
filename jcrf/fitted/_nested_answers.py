"""The answers of independent chains, one for each layer of nested entities."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jcrf._caching import cached_property
from jcrf._native.tagging import FoundEntities, Layers
from jcrf.fitted._answers import Answers
from jcrf.fitted._chain_answers import DecodedAnswers
from jcrf.fitted._entities import entities_in, inner_spans_in, reading_of
from jcrf.fitted._likely import confidence_in, labels_spelling
from jcrf.fitted._results import Entity
from jcrf.fitted._states import Floats, Ints
from jcrf.schemes import Span


class NestedAnswers(Answers):
    """Entities that may lie inside each other, and never cross. The labels spell the outermost.

    An entity's probability is that at least one layer has it: 1 - prod(1 - p) over the layers. The best answer is the
    entities of the layers' best paths. Of two that cross, or that overlap within one layer, the likelier stays.

    Args:
        layers: The answers of each layer's chain, the innermost first. They share a model and a corpus.
    """

    def __init__(self, layers: Sequence[DecodedAnswers]) -> None:
        self.model = layers[0].model
        self.corpus = layers[0].corpus
        self._layers = layers

    def entities(self, scheme: str | None = None) -> list[list[Entity]]:
        found = self._best if scheme is None else self._find_best(scheme)
        return entities_in(self.corpus, found, reading_of(self.model, scheme).types)

    def find_likely(self, min_probability: float, scheme: str | None) -> FoundEntities:
        return self._chains.likely_entities(min_probability, reading_of(self.model, scheme).spelling)

    @cached_property
    def inner_spans(self) -> list[list[Span]] | None:
        return None if self.model.tags() is None else inner_spans_in(self._best, self.model, len(self.corpus))

    @cached_property
    def path(self) -> Ints:
        """That of the innermost layer."""
        return self._layers[0].path

    @cached_property
    def token_labels(self) -> list[str]:
        return (
            self._layers[0].token_labels if self.model.tags() is None else labels_spelling(self._best, self._layers[0])
        )

    @cached_property
    def label_marginals(self) -> Floats:
        """[tokens, labels]: of each token's label in the outermost layer that has it in an entity."""
        is_outside = np.array([label == "O" for label in self.model.states.labels])
        marginals = self._layers[0].label_marginals
        for layer in self._layers[1:]:
            own = layer.label_marginals
            marginals = own * ~is_outside + (own @ is_outside)[:, None] * marginals
        return marginals

    @cached_property
    def token_confidence(self) -> Floats:
        return confidence_in(self)

    def take(self, sequences: Ints) -> NestedAnswers:
        return NestedAnswers([layer.take(sequences) for layer in self._layers])

    @cached_property
    def _chains(self) -> Layers:
        return Layers([layer.valid_chains for layer in self._layers])

    @cached_property
    def _best(self) -> FoundEntities:
        return self._find_best(None)

    def _find_best(self, scheme: str | None) -> FoundEntities:
        paths = np.stack([layer.path for layer in self._layers])
        return self._chains.entities_of(paths, reading_of(self.model, scheme).spelling)
