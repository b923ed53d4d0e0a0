"""What a kind is given to train on, and what it gives back. Tagging imports this, so JAX comes only when it is used."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from jcrf import _files
from jcrf._encoding import Labelling, Targets, TrainingSet, by_characters, encode, hashed
from jcrf._errors import InputError
from jcrf.data._internal import BASIC, Grids, Nodes, Sets, Tokenizer, tokenizer_for
from jcrf.features import Attributes, Vocabulary
from jcrf.features._internal import pad
from jcrf.fitted import Answers, Model, States, count_active
from jcrf.fitted._internal import Ints, Pretrained, arrays_in, plain

if TYPE_CHECKING:
    import jax
    from jaxtyping import PyTree

    from jcrf._schema import Config
    from jcrf.training import Problem, Result
    from jcrf.training._internal import Optimizer, Watchers

T = TypeVar("T")


class Cache:
    """Keeps the last result of each stage, so that the runs of a sweep share what they can."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[object, Any]] = {}

    def __call__(self, stage: str, key: object, make: Callable[[], T]) -> T:
        """The result of `make`, which is called only if this stage last had another key."""
        if stage not in self._last or self._last[stage][0] != key:
            self._last.pop(stage, None)  # free the old one first
            self._last[stage] = key, make()
        result: T = self._last[stage][1]
        return result


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model, and the course of its training. `Job.minimize`, `Job.solve` and `Job.fitted` make one.

    Attributes:
        model: What is saved and scored.
        result: The parameters as they were trained, the objective and the history.
        sizes: Counts for `metrics.json`.
        baseline: A simpler model, to be scored beside it.
    """

    model: Model
    result: Result
    sizes: dict[str, int]
    baseline: Model | None = None


@dataclass(frozen=True, eq=False)
class Job:
    """One model to train. The features are worked out when they are first asked for.

    Attributes:
        config: With a value for each default that depends on the data.
        sets: The training set, and the `held_out` ones.
        answer: The kind's, by which early stopping scores the dev set.
        init: The model of `train.init`.
        cache: `cache(stage, key, make)` keeps a result for the next run of a sweep that has an equal key.
        watch: Gives those who follow the training. It is called as that begins, after all that could refuse the job.
        dev_score: The score of answers on the dev set, where there is early stopping.
        precondition: Whether ill-conditioned features may be rescaled. Not so, to resume a run that did not.
        sort_attributes: Whether `vocabulary` is sorted. Not so, to resume a run in which it was not.
    """

    config: Config
    sets: Sets
    answer: Callable[[Model, Any], Answers]
    init: Model | None = None
    cache: Cache = field(default_factory=Cache)
    watch: Callable[[], Watchers] | None = None
    dev_score: Callable[[Answers], float] | None = None
    precondition: bool = True
    sort_attributes: bool = True

    # The data

    @property
    def corpus(self) -> Any:
        """The training set: a `data.Corpus`; or `data.Grids` or `data.Nodes`, for those forms."""
        return self.sets.train

    @property
    def keys(self) -> dict[str, Any]:
        """The values of the kind's own config keys."""
        return self.config.model.own_keys()

    @property
    def seed(self) -> int:
        """The config's."""
        return self.config.seed

    @property
    def vocabulary(self) -> Vocabulary:
        """The attributes that the config's `features` give, in sorted order."""
        return self._sorted.vocabulary

    @cached_property
    def inputs(self) -> Attributes:
        """As `features.encode(vocabulary, corpus)`."""
        return pad(self._sorted.inputs.matrix, self.corpus.lengths, self._sorted.inputs.vectors)

    @property
    def states(self) -> States:
        """What the model chooses among at each token."""
        return self.targets.states

    @cached_property
    def labels(self) -> Ints:
        """[sequences, time]: each token's state. It is -1 where that is unknown, and in the padding."""
        mask = np.arange(self.corpus.lengths.max()) < self.corpus.lengths[:, None]
        labels = np.full(mask.shape, -1, np.int32)
        labels[mask] = self.token_states
        return labels

    @property
    def token_states(self) -> Ints:
        """[tokens]: as `labels`, with the sequences end to end."""
        return self.targets.known(self.corpus, self.config.model.kind)

    @cached_property
    def targets(self) -> Targets:
        """The states and each token's, with room for partial labels such as `A|B`."""
        labelling = Labelling.of(self.config, self.init)
        return self.cache("targets", (self.corpus, labelling), partial(labelling.targets, self.sets))

    def training_set(self, flag_missing: bool = True) -> TrainingSet:
        """The data with no padding and no sorting, which is the quickest form.

        Args:
            flag_missing: Whether a missing number gets an attribute that says so. A kind that sums it out needs none.
        """
        train = self.config.train
        labelling = Labelling.of(self.config, self.init)
        has_flags = flag_missing and self.corpus.vectors is not None
        key = self.corpus, self.config.features, labelling, train.init, train.precision, train.fine_tune, has_flags
        return self.cache(
            "features", key, partial(encode, self.config, self.sets, self.targets, self.init, flag_missing)
        )

    def pretrained(self) -> Pretrained:
        """The encoder that `features.encoder` names, and the training set as it reads that, for fine-tuning."""
        features = self.config.features
        key = self.corpus, features.encoder, features.encoder_reading, features.encoder_context
        return self.cache("encoder", key, partial(Pretrained.of, self.config, self.corpus))

    @property
    def devices(self) -> list[jax.Device]:
        """Those to shard batches over: `train.devices` of them, or all."""
        import jax

        from jcrf.training._internal import choose_devices

        return choose_devices(self.config.train.devices or jax.device_count(), 0)

    def digest(self) -> str:
        """A hash of the training set as numbers: the default of `Kind.digest`."""
        corpus = self.corpus
        if isinstance(corpus, Grids) and corpus.vectors is not None:
            arrays = {"x": corpus.vectors.astype(np.float32), "y": self.token_states, "shapes": corpus.shapes}
            return hashed((_files.digest(arrays), self.states.names))
        data = self.training_set()
        digest = self.cache("digest", data, data.digest)
        return hashed((digest, corpus.network)) if isinstance(corpus, Nodes) else digest

    # Training

    def minimize(
        self,
        loss: Callable[..., Any],
        params: PyTree,
        *data: Any,
        optimizer: Optimizer | None = None,
        to_model: Callable[[PyTree], Model] | None = None,
        **options: Any,
    ) -> Fitted:
        """Minimise a loss and the penalties, as the config's `train` says.

        The history, early stopping, checkpoints and Ctrl-C are seen to. The runs of a sweep share one compilation if
        they pass the same function.

        Args:
            loss: `loss(params, *data)` gets some of the sequences, and gives a value for each; or a pair of those and
                a dict of metrics for the history. It may have the keyword-only arguments `key=None` and `step=None`,
                in which a minibatch step passes a random key and its number.
            params: Any pytree. Its floats are trained.
            data: Arrays, or pytrees of them, that have the sequences first. Or else one `training.Batches`, and then
                the loss gets a batch and gives its sum.
            optimizer: One of optax's, or a function from the learning rate to one, such as `optax.adamw`. The kind's
                `optimizer` must then be `own`.
            to_model: From parameters to a model. By default it is `model`.
            options: Those of `training.pytree_problem`: `penalised`, `rates`, `scale`, `learning_rates` and `jit`.
        """
        import jax

        from jcrf.training import Batches, pytree_problem
        from jcrf.training._internal import PerExample, array_batches

        if to_model is None:
            plain(params)  # refuse what cannot be saved, before it is trained
        if len(data) == 1 and isinstance(data[0], Batches):
            batches = data[0]
        else:
            devices = self.devices if jax.process_count() == 1 else []
            batches = array_batches(data, self.training_set().weights, self.config.train.batch_size, devices)
            loss = PerExample(loss)
        return self.solve(pytree_problem(loss, params, batches, **options), to_model, optimizer)

    def solve(
        self, problem: Problem, to_model: Callable[[PyTree], Model] | None = None, optimizer: Optimizer | None = None
    ) -> Fitted:
        """As `minimize`, for a problem that is made already, such as one from `training.chains.chain_problem`."""
        from jcrf.training._internal import Settings, Watchers, check_ending, solve

        make_model = to_model or self.model
        values = self.config.train.model_dump(include=set(Settings.model_fields))
        name = self.config.model.kind
        if optimizer is None and values["optimizer"] == "own":
            raise InputError(f"train.optimizer is own, but {name} brings no optimizer of its own")
        if optimizer is not None and values["optimizer"] != "own":
            raise InputError(
                f"train.optimizer is {values['optimizer']}, but {name} brings its own; remove that key, and if you "
                "wrote the kind, give its Kind optimizer='own'"
            )
        settings = Settings(**values | {"optimizer": optimizer or values["optimizer"]}, seed=self.seed)
        for key in self.config.changed() if optimizer else ():
            if key.removeprefix("train.") in settings.unused:
                raise InputError(f"{key}: has no effect on the optimizer of {name}; remove it")

        watchers = Watchers() if self.watch is None else self.watch()
        dev_score = self.dev_score
        if dev_score is not None:
            dev = self.sets.held_out["dev"]
            watchers = watchers._replace(evaluate=lambda params: dev_score(self.answer(make_model(params), dev)))
        result = solve(problem, settings, watchers)
        if result.stop_reason == "interrupted" and self.watch is None:
            raise KeyboardInterrupt
        check_ending(result, self.corpus.source)
        model = make_model(result.params)
        return Fitted(model, result, _sizes(plain(result.params), model.vocabulary))

    def fitted(self, params: PyTree) -> Fitted:
        """The end of a fit that needs no optimiser, and found these parameters."""
        from jcrf.training import Result

        model = self.model(params)
        num_weights = sum(array.size for array in arrays_in(model.params))
        result = Result(model.params, float("nan"), 0, "closed_form", [], num_weights)
        return Fitted(model, result, _sizes(model.params, model.vocabulary))

    def model(self, params: PyTree, states: States | None = None, vocabulary: Vocabulary | None = None) -> Model:
        """A model of this job's kind, which reads files and raw text as its training set was read.

        Args:
            params: Any pytree. The model has it as dicts and lists; `Model.params_like` is the way back.
            states, vocabulary: Where they are not the job's.
        """
        config = self.config
        layout = self.sets.layout
        is_said_to_be_characters = layout.format == "segmented" or config.features.preset == "characters"
        return Model(
            config.model.kind,
            plain(params),
            self.states if states is None else states,
            self.vocabulary if vocabulary is None else vocabulary,
            keys=self.keys,
            structure=config.model.structure,
            layout=layout._replace(cut_by=None, is_settled=True),
            by_characters=is_said_to_be_characters or by_characters(self.sets),
            tokenizer=self._tokenizer,
            read_as=None if config.data.scheme == "auto" else config.data.scheme,
        )

    def stage(self, changes: Mapping[str, Any] | None = None, sets: Sets | None = None) -> Job:
        """A job for training that comes before the last, which has no history, early stopping or checkpoint.

        Args:
            changes: New values for some of the config's keys, as in `{"train.l2": 1.0}`.
            sets: Other data. Without them, the stage shares this job's features.
        """
        job = replace(self, config=self.config.replace(changes or {}), watch=None, dev_score=None)
        return job if sets is None else replace(job, sets=sets, cache=Cache())

    @cached_property
    def _sorted(self) -> TrainingSet:
        data = self.training_set()
        return self.cache("sorted", data, data.sorted) if self.sort_attributes else data

    @property
    def _tokenizer(self) -> Tokenizer:
        asked = self.config.data.tokenizer
        if asked == "auto" and self.init is not None and self.init.tokenizer != BASIC:
            return self.init.tokenizer
        arguments = self.corpus, asked, self.config.features.min_count
        return self.cache("tokenizer", arguments, partial(tokenizer_for, *arguments))


def _sizes(params: Any, vocabulary: Vocabulary) -> dict[str, int]:
    return {"active_weights": count_active(params), "attributes": len(vocabulary) + len(vocabulary.transitions or ())}
