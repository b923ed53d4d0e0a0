"""What the log-linear kinds share: their keys, and the training of a chain's weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from jcrf.fitted import LinearAnswers, Listing, Model, PairStates, Weights, params_for, pruned
from jcrf.kinds import Fitted, InputError, Job, Kind, TrainingSet

if TYPE_CHECKING:
    from collections.abc import Sequence

    from jcrf.training.chains import Criterion, Examples, Trained

CHAIN_KEYS = ("features.pairs", "train.precision", "train.kernel", "train.devices")
"""Those outside `model` that `trained_weights` and `train_chain` read."""

CANNOT_START = "train.init: only a CRF or maxent can start from a model, and not from a Gaussian or Bernoulli one"


@dataclass
class WeightKeys:
    """Which weights a chain has. None is a default that `chain_defaults` settles."""

    transitions: Literal["all", "seen", "none"] | None = None
    """Which transitions have a weight; the others stay 0. Default: `all`, unless a template file has no `B`."""
    boundaries: bool = True
    """Whether there are start and end weights."""
    bias: bool | None = None
    """One unpenalised weight for each label. Default: true only for `maxent`."""


@dataclass
class SharedKeys(WeightKeys):
    """Naive Bayes, the HMM, maxent and the chain CRF pass over each other's keys, so that a sweep can compare them."""

    constrain_training: bool = False
    """Obey the tag scheme in training too. A label that breaks it is refused by file and line."""
    smoothing: float = field(default=1.0, metadata={"ge": 0})
    """The pseudo-count of the generative kinds."""
    distribution: Literal["auto", "multinomial", "bernoulli", "categorical", "gaussian"] = "auto"
    """[How the generative kinds emit attributes](models.md)."""


def log_linear(
    fit: Callable[[Job], Fitted], keys: type, weights: Callable[[Model], Weights] = Weights, **fields: Any
) -> Kind:
    """One of those four kinds, with any more fields of `Kind`."""

    def inspect(model: Model, count: int, chosen: Sequence[str]) -> list[Listing]:
        return weights(model).listing(count, chosen)

    reads = *CHAIN_KEYS, "train.init"
    kind = Kind(fit, LinearAnswers, keys, reads=reads, digest=_digest, inspect=inspect, weights=weights)
    return replace(kind, **fields)


def _digest(job: Job) -> str:
    data = job.training_set()
    return job.digest() if job.init is None else data.digest(initial_params(job, data, len(job.states)).values())


def check_init(model: Model | None) -> None:
    """Refuse a `train.init` whose weights would mean something else in a new model."""
    if model is None:
        return
    if model.vocabulary.squares or model.vocabulary.binary:
        raise InputError(CANNOT_START)
    if isinstance(model.states, PairStates):
        raise InputError("train.init: a model of order 2 cannot be started from, as its states depend on its data")


def initial_params(job: Job, data: TrainingSet, num_states: int) -> dict[str, Any]:
    """The weights of `train.init`, if there is one, with zeros for the new attributes and states."""
    check_init(job.init)
    if job.init is None:
        return {}
    return params_for(data.vocabulary, num_states, job.init.params["weights"].dtype, **job.init.params)


def trained_weights(job: Job) -> Trained:
    """Which weights the config asks for, where its kind has the `WeightKeys`."""
    from jcrf.training.chains import Trained

    keys = job.keys
    return Trained(job.config.features.pairs, keys["transitions"] or "all", keys["boundaries"], bool(keys["bias"]))


def train_chain(
    job: Job,
    data: TrainingSet,
    examples: Examples,
    trained: Trained,
    criterion: Criterion,
    to_model: Callable[[dict[str, Any]], Model],
) -> Fitted:
    """Train a chain's weights with the config's optimiser, kernel and precision.

    Args:
        job: The job.
        data: The training set from which the examples were made. With the config's `model`, it must decide them.
        examples: The data set of the loss.
        trained: Which weights may be other than 0.
        criterion: What the scores are judged by.
        to_model: From the fields of `chain_crf.Params` to a model with the vocabulary of `data`.
    """
    import jax

    from jcrf.models.chain_crf import Params
    from jcrf.training import Problem, chains

    train = job.config.train
    start = initial_params(job, data, examples.num_labels)
    inputs = examples.inputs
    coordinates = None
    if job.precondition and data.share.num_processes == 1:
        inputs, coordinates = chains.precondition(inputs, trained.bias, train.l1 or 0, train.l2 or 0)
    if inputs.vectors is not None:
        inputs = inputs._replace(vectors=inputs.vectors.astype(train.precision, copy=False))

    def make_problem() -> Problem:
        return chains.chain_problem(
            examples._replace(inputs=inputs),
            trained,
            criterion=criterion,
            start=Params(**start) if start else None,
            coordinates=coordinates,
            kernel=train.kernel,
            devices=train.devices,
            batch_size=train.minibatch,
        )

    penalties = None if coordinates is None else (train.l1, train.l2)  # on which the coordinates depend
    key = data, trained, job.config.model, train.kernel, train.devices, train.minibatch, penalties
    with jax.enable_x64(train.precision == "float64"):
        problem = job.cache("problem", key, make_problem)
        if train.toward_init:
            problem = chains.penalised_from_start(problem)
        fitted = job.solve(problem, lambda params: to_model(params._asdict()))
    return replace(fitted, model=pruned(fitted.model))
