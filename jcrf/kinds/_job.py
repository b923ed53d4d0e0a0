"""What a kind is given to train on, and what it gives back. Tagging imports this, so JAX comes only when it is used."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from jcrf import _files
from jcrf._errors import InputError, notices
from jcrf.data import Corpus
from jcrf.data._internal import BASIC, Sets, Tokenizer, tokenizer_for
from jcrf.features import Attributes, Vocabulary
from jcrf.features._internal import Dimensions, Encoded, Values, build, encode_flat, pad
from jcrf.fitted import _storage
from jcrf.fitted._answers import Answers
from jcrf.fitted._featurisers import featurisers_for
from jcrf.fitted._model import Model, arrays_in
from jcrf.fitted._states import States, Targets, hidden_targets, targets_in
from jcrf.fitted._weights import count_active
from jcrf.kinds import _defaults

if TYPE_CHECKING:
    from jcrf._config import Config
    from jcrf.training import Result
    from jcrf.training._internal import Problem, Watchers

T = TypeVar("T")

_FAILURES = {
    "line_search_failed": "the line search found no better point",
    "stalled": "the objective stopped falling far from its optimum; try train.precision=float64",
    "not_finite": "the objective stopped being finite; lower train.learning_rate, or scale the values down",
    "interrupted": "it was interrupted",
}


class Reuse:
    """Keeps the last result of each stage, so that the runs of a sweep share what they can."""

    def __init__(self) -> None:
        self._last: dict[Any, tuple[Any, Any]] = {}

    def __call__(self, stage: Any, key: Any, make: Callable[[], T]) -> T:
        if stage not in self._last or self._last[stage][0] != key:
            self._last.pop(stage, None)  # free the old one first
            self._last[stage] = key, make()
        return self._last[stage][1]


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model, and the course of its training. `Job.minimize` and `Job.fitted` make one."""

    model: Model
    result: Result
    sizes: dict[str, int]
    """For the metrics."""
    baseline: Model | None = None
    """A simpler model, to be scored beside it."""


class Numbers(NamedTuple):
    """A training set, as a model sees it."""

    vocabulary: Vocabulary
    inputs: Encoded
    targets: Targets
    weights: np.ndarray
    """[sequences]."""


@dataclass(frozen=True, eq=False)
class Job:
    """One model to train. The features are worked out when they are first asked for."""

    config: Config
    """With a value for each default that depends on the data."""
    sets: Sets
    _answer: Callable[..., Answers]
    init: Model | None = None
    """The model of `train.init`."""
    cache: Reuse = field(default_factory=Reuse)
    _watch: Callable[[], Watchers] | None = None
    """Called as training begins, and so after all that could refuse the job."""
    _dev_score: Callable[[Answers], float] | None = None
    _conditions: bool = True
    """Whether awkward values may get better coordinates. Not so, to go on from a checkpoint that had none."""
    _sorts_attributes: bool = True
    """Whether a user's kind gets sorted attributes. Not so, to go on from a checkpoint that had them unsorted."""

    @property
    def corpus(self) -> Corpus:
        """The training set."""
        return self.sets.train

    @property
    def keys(self) -> dict[str, Any]:
        """The values of the kind's own config keys."""
        return self.config.model.own_keys()

    @property
    def seed(self) -> int:
        return self.config.seed

    @property
    def vocabulary(self) -> Vocabulary:
        """The attributes that the config's `features` give."""
        return self._numbers.vocabulary

    @property
    def states(self) -> States:
        return self._numbers.targets.states

    @cached_property
    def inputs(self) -> Attributes:
        """As `features.encode(vocabulary, corpus)`."""
        return pad(self._numbers.inputs.matrix, self.corpus.lengths, self._numbers.inputs.vectors)

    @cached_property
    def labels(self) -> np.ndarray:
        """[sequences, time]: each token's state. It is -1 where that is unknown, and in the padding."""
        mask = np.arange(self.corpus.lengths.max()) < self.corpus.lengths[:, None]
        labels = np.full(mask.shape, -1, np.int32)
        labels[mask] = self._known_states()
        return labels

    def minimize(self, loss: Callable[..., Any], params: Any, *data: Any) -> Fitted:
        """Minimise the sum of `loss(params, *data)` and the penalties, as the config's `train` says.

        Each array of the data has the sequences first. The loss gets some of them, and gives a value for each.
        The history, early stopping, checkpoints and Ctrl-C are seen to.
        """
        from jcrf.training._internal import summed_problem

        _storage.describe_params(params)  # refuse what cannot be saved before it is trained
        problem = summed_problem(loss, params, data, self._numbers.weights, self.config.train.batch_size)
        result = self._solve(problem, self.model)
        return self._fitted(self.model(result.params), result)

    def fitted(self, params: Any) -> Fitted:
        """For parameters that were found without `minimize`."""
        import jax

        model = self.model(jax.tree.map(lambda leaf: np.asarray(leaf) if isinstance(leaf, jax.Array) else leaf, params))
        _storage.describe_params(model.params)
        return self._in_closed_form(model, sum(array.size for array in arrays_in(model.params)))

    def _in_closed_form(self, model: Model, num_weights: int, reason: str = "closed_form") -> Fitted:
        from jcrf.training import Result

        return self._fitted(model, Result(model.params, float("nan"), 0, reason, [], num_weights))

    def _fitted(self, model: Model, result: Result) -> Fitted:
        attributes = len(self.vocabulary) + len(self.vocabulary.transitions or ())
        return Fitted(model, result, {"active_weights": count_active(model.params), "attributes": attributes})

    def model(self, params: Any, states: States | None = None, vocabulary: Vocabulary | None = None) -> Model:
        config, layout = self.config, self.sets.layout
        by_name = layout.format == "segmented" or config.features.preset == "characters"
        return Model(
            config.model.kind,
            params,
            self.states if states is None else states,
            self.vocabulary if vocabulary is None else vocabulary,
            keys=self.keys,
            structure=config.model.structure,
            layout=layout._replace(cut_by=None),
            by_characters=by_name or _defaults.by_characters(self.sets),
            tokenizer=self.tokenizer,
            read_as=None if config.data.scheme == "auto" else config.data.scheme,
        )

    def _solve(self, problem: Problem, model_of: Callable[[Any], Model] | None, **changes: Any) -> Result:
        """With no `model_of` this is a stage before the last, which has no history, dev scores or checkpoint."""
        from jcrf.training._internal import Settings, Watchers, solve

        watchers, score = self._watch() if model_of and self._watch else Watchers(), self._dev_score
        if model_of and score:
            dev = self.sets.held_out["dev"]
            watchers = watchers._replace(evaluate=lambda params: score(self._answer(model_of(params), dev)))
        keys = self.config.train.model_dump(include=set(Settings.model_fields))
        result = solve(problem, Settings(**keys | changes, seed=self.seed), watchers)
        if result.stop_reason == "interrupted" and not (model_of and self._watch):
            raise KeyboardInterrupt
        check_ending(result, self.corpus.source)
        return result

    def _known_states(self) -> np.ndarray:
        return self._numbers.targets.known(self.corpus, self.config.model.kind)

    def take(self, sequences: np.ndarray) -> Job:
        """On some of the sequences, with the attributes and states of all."""
        vocabulary, inputs, targets, weights = self._numbers
        targets = targets._replace(ids=targets.ids[inputs.tokens_of(sequences)])
        job = replace(self, cache=Reuse())
        numbers = Numbers(vocabulary, inputs.take(sequences), targets, weights[sequences])
        job.cache("features", job._features_key, lambda: numbers)
        return job

    def _once(self, stage: Callable[[Job], T]) -> T:
        return self.cache(stage, self, partial(stage, self))

    @property
    def tokenizer(self) -> Tokenizer:
        asked, earlier = self.config.data.tokenizer, self.init
        if asked == "auto" and earlier is not None and earlier.tokenizer != BASIC:
            return earlier.tokenizer
        given = self.corpus, asked, self.config.features.min_count
        return self.cache("tokenizer", given, partial(tokenizer_for, *given))

    @property
    def _constraints(self) -> str:
        """Labels that are not read as tags have none, and a model that goes on from another learns them as that did."""
        asked, scheme = self.config.model.constraints, self.config.data.scheme
        if scheme != "auto" and asked not in ("auto", "none"):
            raise InputError(f"model.constraints is {asked}, but data.scheme is {scheme}; remove one of them")
        learnt_as = self.init and self.init.states.learnt_as
        inherited = learnt_as.lower() if learnt_as in ("BIOES", "BMES") else asked
        return "none" if scheme != "auto" else inherited if asked == "auto" else asked

    @property
    def _features_key(self) -> Any:
        config = self.config
        model, train = config.model, config.train
        labels = self._constraints, model.states, config.data.repair_labels
        has_flags = self.corpus.vectors is not None and not sums_gaps_out(config)
        return self.corpus, config.features, labels, train.init, train.precision, train.fine_tune, has_flags

    @cached_property
    def _numbers(self) -> Numbers:
        return self.cache("features", self._features_key, partial(_to_numbers, self))


def _to_numbers(job: Job) -> Numbers:
    config, corpus, old = job.config, job.corpus, job.init
    if old is not None and (missing := set(old.vocabulary.columns) - set(corpus.columns)):
        raise InputError(f"{corpus.source}: lacks the column {missing.pop()!r}, which train.init reads")
    if config.model.states:
        targets = hidden_targets(corpus, config.model.states)
    else:
        known = old.states.names if old else ()
        targets = targets_in(job.sets, job._constraints, config.data.partial_labels, known, config.data.repair_labels)
    gazetteers = {**(old.vocabulary.gazetteers if old else {}), **_defaults.gazetteers(config)}
    gazetteers |= _defaults.lexicons(config)
    templates = _defaults.templates(config, job.sets, gazetteers)
    dense = _dimensions(corpus, job.sets.layout.numeric or (), config) if old is None else old.vocabulary.dense
    values = Values(dense.gather(corpus), gazetteers)
    vocabulary = build(values, templates, config.features.min_count, old.vocabulary if old else None, job.sets.share)
    if old is None:
        vocabulary = vocabulary.with_dense(dense)
    used = {name for each in (vocabulary, vocabulary.transitions) if each is not None for name in each.functions}
    for name in sorted(set(gazetteers) - used):
        what = "lexicon" if name in config.features.lexicons else "gazetteer"
        notices.warning("no template uses the %s %s; add one such as %s(word[0])", what, name, name)
    featurisers = featurisers_for(config, job.sets)
    if old is None:
        vocabulary = vocabulary.with_featurisers(*featurisers)
    elif not {each.checksum for each in featurisers} <= {each.checksum for each in vocabulary.featurisers}:
        has = ", ".join(map(str, vocabulary.featurisers)) or "none"
        raise InputError(
            f"train.init keeps its own encoder and word vectors ({has}), and the config names others; "
            "remove those, or to use them remove train.init"
        )
    if not len(vocabulary) and vocabulary.transitions is None and not config.train.fine_tune:
        raise InputError(f"{corpus.source}: gives no attributes; check the templates and features.min_count")
    weights = np.ones(len(corpus)) if corpus.weights is None else corpus.weights
    if not weights.any():
        raise InputError(f"{corpus.source}: every sequence has the weight 0")
    inputs = encode_flat(vocabulary, corpus, config.train.precision, values)
    if inputs.vectors is not None and (np.abs(inputs.vectors[0]) > 1000 * inputs.vectors.std(0, float)).any():
        inputs = inputs._replace(
            vectors=encode_flat(vocabulary, corpus, float, values).vectors
        )  # keep their last digits
    return Numbers(replace(vocabulary), inputs, targets, weights)  # without the tables that it made for the encoding


def sums_gaps_out(config: Config) -> bool:
    """Whether the numbers are Gaussian, so that one that is missing needs neither a value nor a flag."""
    return config.model.kind in ("hmm", "naive_bayes") and config.model.distribution in ("auto", "gaussian")


def _dimensions(corpus: Corpus, names: tuple[str, ...], config: Config) -> Dimensions:
    window = config.features.window
    offsets = range(-window, window + 1) if isinstance(window, int) else sorted(set(window or [0]))
    dimensions = Dimensions.of(corpus, names, config.features.standardize, list(offsets), not sums_gaps_out(config))
    if corpus.vectors is None and not dimensions.attributes and (window or config.features.standardize):
        key = "window" if window else "standardize"
        raise InputError(f"features.{key} is for numeric columns or vectors, and {corpus.source} has none")
    return dimensions


def digest(job: Job, start: Any = ()) -> str:
    """Of the training set as numbers, and any arrays to start from. Checkpoints hold it, so it cannot change."""

    def worked_out() -> str:
        (_, inputs, targets, weights), arrays = job._numbers, dict[str, Any]()
        for name, matrix in (("matrix", inputs.matrix), ("steps", inputs.steps)):
            if matrix is not None:
                arrays |= {f"{name}.{part}": getattr(matrix, part) for part in ("data", "indices", "indptr")}
        vectors = None if inputs.vectors is None else inputs.vectors.astype(inputs.matrix.dtype, copy=False)
        others = [inputs.lengths, vectors, targets.ids, targets.sets, weights, *start]
        arrays |= {str(i): array for i, array in enumerate(others) if array is not None}
        return hashed(("".join(job.sets.share.gather(_files.digest(arrays))), targets.states.names))

    return job.cache("digest", job._features_key, worked_out)


def hashed(value: Any) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def check_ending(result: Result, source: str) -> None:
    """Refuse a run that could not start, and tell of one that could not finish."""
    if not np.isfinite(result.objective):
        raise InputError(
            f"{source}: the objective is not finite even at the start; scale the values down, or check the loss"
        )
    if reason := _FAILURES.get(result.stop_reason):
        notices.warning("training stopped early, as %s; the best weights so far are kept", reason)
