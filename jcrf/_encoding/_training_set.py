"""A training set, as numbers."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jcrf import _files, _scratch
from jcrf._encoding import _templates
from jcrf._encoding._targets import Targets, hidden_targets, targets_in, targets_of
from jcrf._errors import InputError, notices
from jcrf._share import WHOLE, Share
from jcrf.data import Corpus
from jcrf.data._internal import Grids, Sets, number
from jcrf.features import Vocabulary
from jcrf.features._internal import Dimensions, Encoded, Values, build, encode_flat
from jcrf.fitted import Model
from jcrf.fitted._internal import Floats, Ints, featurisers_for

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from jcrf._schema import Config

_FAR_FROM_ZERO = 1000
"""In standard deviations. Numbers that lie so far out are kept in float64, or they would lose their last digits."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A training set with no padding: its sequences lie end to end.

    Attributes:
        vocabulary: The attributes, in the order in which the text first has them. That order spells out the text, so
            a model must have them `sorted`.
        inputs: A sparse matrix [tokens, attributes], and any dense vectors.
        targets: The states, and each token's.
        weights: [sequences]: how much each counts.
        share: In a cluster, the part of the whole set that this process holds.
    """

    vocabulary: Vocabulary
    inputs: Encoded
    targets: Targets
    weights: Floats
    share: Share = WHOLE

    def take(self, sequences: Ints) -> TrainingSet:
        """Some of the sequences, with the attributes and states of all."""
        targets = self.targets._replace(ids=self.targets.ids[self.inputs.tokens_of(sequences)])
        return replace(self, inputs=self.inputs.take(sequences), targets=targets, weights=self.weights[sequences])

    def sorted(self) -> TrainingSet:
        """The same set, with attribute ids that tell nothing of the order of the text."""
        vocabulary, old_ids = self.vocabulary.sorted()
        inputs = self.inputs._replace(matrix=_renumbered(self.inputs.matrix, old_ids))
        if vocabulary.transitions is not None and inputs.steps is not None:
            transitions, old_ids = vocabulary.transitions.sorted()
            vocabulary = replace(vocabulary, transitions=transitions)
            inputs = inputs._replace(steps=_renumbered(inputs.steps, old_ids))
        return replace(self, vocabulary=vocabulary, inputs=inputs)

    def digest(self, start: Iterable[NDArray[Any]] = ()) -> str:
        """A hash of these numbers, and of any arrays to start from. Checkpoints hold it, so it cannot change."""
        inputs = self.inputs
        arrays: dict[str, NDArray[Any]] = {}
        for name, matrix in (("matrix", inputs.matrix), ("steps", inputs.steps)):
            if matrix is not None:
                arrays |= {f"{name}.{part}": getattr(matrix, part) for part in ("data", "indices", "indptr")}
        vectors = None if inputs.vectors is None else inputs.vectors.astype(inputs.matrix.dtype, copy=False)
        others = [inputs.lengths, vectors, self.targets.ids, self.targets.sets, self.weights, *start]
        arrays |= {str(i): array for i, array in enumerate(others) if array is not None}
        return hashed(("".join(self.share.gather(_files.digest(arrays))), self.targets.states.names))


def _renumbered(matrix: csr_array, old_ids: Ints) -> csr_array:
    from scipy.sparse import csr_array

    new_ids = np.argsort(old_ids).astype(matrix.indices.dtype)
    return csr_array((matrix.data, new_ids[matrix.indices], matrix.indptr), matrix.shape)


def hashed(value: object) -> str:
    """A hash of plain values."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()


class Labelling(NamedTuple):
    """All that decides a training set's targets, beside its labels."""

    constraints: str
    hidden_states: int | None
    partial_labels: bool
    repair_labels: bool
    known_states: tuple[str, ...]

    @staticmethod
    def of(config: Config, init: Model | None) -> Labelling:
        """Labels that are not read as tags have no constraints. A model that starts from another learns as that did."""
        constraints: str = config.model.constraints
        data = config.data
        if data.scheme != "auto":
            if constraints not in ("auto", "none"):
                raise InputError(
                    f"model.constraints is {constraints}, but data.scheme is {data.scheme}; remove one of them"
                )
            constraints = "none"
        elif constraints == "auto" and init is not None and init.states.learnt_as in ("BIOES", "BMES"):
            constraints = init.states.learnt_as.lower()
        known = () if init is None else init.states.names
        return Labelling(constraints, config.model.hidden_states, data.partial_labels, data.repair_labels, known)

    def targets(self, sets: Sets) -> Targets:
        corpus = sets.train
        if self.hidden_states:
            targets = hidden_targets(corpus, self.hidden_states)
        elif isinstance(corpus, Grids):  # labels that are numbers come first, in their order
            written, _ = number(corpus.token_labels or ())
            numbers = sorted(filter(str.isdecimal, written), key=lambda name: (len(name), name))
            targets = targets_of(corpus, "none", self.partial_labels, numbers)
        else:
            targets = targets_in(sets, self.constraints, self.partial_labels, self.known_states, self.repair_labels)
        return targets._replace(ids=_scratch.to_memmap(targets.ids))


def encode(config: Config, sets: Sets, targets: Targets, init: Model | None, flag_missing: bool) -> TrainingSet:
    """The training set with the config's features, which extend those of the model that training starts from."""
    corpus = sets.train
    weights = np.ones(len(corpus)) if corpus.weights is None else corpus.weights
    if isinstance(corpus, Grids):  # a kind reads their cells itself
        from scipy.sparse import csr_array

        nothing = Encoded(corpus.lengths, csr_array((corpus.num_tokens, 0), dtype=np.float32))
        return TrainingSet(Vocabulary((), ()), nothing, targets, weights)

    vocabulary, values = _vocabulary(config, sets, None if init is None else init.vocabulary, flag_missing)
    if not len(vocabulary) and vocabulary.transitions is None and config.features.encoder is None:
        raise InputError(f"{corpus.source}: gives no attributes; check the templates and features.min_count")
    if not weights.any():
        raise InputError(f"{corpus.source}: every sequence has the weight 0")
    inputs = encode_flat(vocabulary, corpus, config.train.precision, values)
    if inputs.vectors is not None and (np.abs(inputs.vectors[0]) > _FAR_FROM_ZERO * inputs.vectors.std(0, float)).any():
        inputs = inputs._replace(vectors=encode_flat(vocabulary, corpus, float, values).vectors)
    # The copy of the vocabulary lacks the lookup tables that it cached for the encoding.
    return TrainingSet(replace(vocabulary), inputs, targets, weights, sets.share)


def _vocabulary(config: Config, sets: Sets, old: Vocabulary | None, flag_missing: bool) -> tuple[Vocabulary, Values]:
    """The attributes, and the values of the templates' terms from which they were found."""
    corpus = sets.train
    for column in () if old is None else old.columns:
        if column not in corpus.columns:
            raise InputError(f"{corpus.source}: lacks the column {column!r}, which train.init reads")
    lists = {**({} if old is None else old.gazetteers), **_templates.gazetteers(config), **_templates.lexicons(config)}
    templates = _templates.templates(config, sets, lists)
    dense = _dimensions(corpus, sets.layout.numeric or (), config, flag_missing) if old is None else old.dense
    values = Values(dense.gather(corpus), lists)
    vocabulary = build(values, templates, config.features.min_count, old, sets.share)

    used = {name for each in (vocabulary, vocabulary.transitions) if each is not None for name in each.functions}
    for name in sorted(set(lists) - used):
        what = "lexicon" if name in config.features.lexicons else "gazetteer"
        notices.warning("no template uses the %s %s; add one such as %s(word[0])", what, name, name)

    featurisers = featurisers_for(config, sets)
    if old is None:
        return vocabulary.with_dense(dense).with_featurisers(*featurisers), values
    if not {each.checksum for each in featurisers} <= {each.checksum for each in vocabulary.featurisers}:
        has = ", ".join(map(str, vocabulary.featurisers)) or "none"
        raise InputError(
            f"train.init keeps its own encoder and word vectors ({has}), and the config names others; "
            "remove those, or to use them remove train.init"
        )
    return vocabulary, values


def _dimensions(corpus: Corpus, names: tuple[str, ...], config: Config, flag_missing: bool) -> Dimensions:
    window = config.features.window
    offsets = range(-window, window + 1) if isinstance(window, int) else sorted(set(window or [0]))
    dimensions = Dimensions.of(corpus, names, config.features.standardize, list(offsets), flag_missing)
    if corpus.vectors is None and not dimensions.attributes and (window or config.features.standardize):
        key = "window" if window else "standardize"
        raise InputError(f"features.{key} is for numeric columns or vectors, and {corpus.source} has none")
    return dimensions
