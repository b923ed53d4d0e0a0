"""What a kind is, and how one is found."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from importlib import import_module
from inspect import signature
from typing import TYPE_CHECKING, Any

from jcrf import _registry
from jcrf._errors import InputError, notices
from jcrf.data import Corpus
from jcrf.data._internal import SEQUENCES, Form, Sets
from jcrf.fitted._answers import Answers
from jcrf.fitted._model import Model
from jcrf.fitted._weights import Listing, Weights, summary
from jcrf.kinds import _defaults
from jcrf.kinds._attribute_order import with_sorted_attributes
from jcrf.kinds._job import Fitted, Job, digest

if TYPE_CHECKING:
    from jcrf._config import Config

NOT_FOR_EVERY_KIND = ("model.*", "train.init", "train.precision", "train.devices", "train.kernel")
"""The keys that are refused, unless a kind says that it honours them."""
_OF_ONE_STRUCTURE = {"second_label": "factorial"}


@dataclass(frozen=True)
class Kind:
    """All that the application needs, to give a model configs, sweeps, checkpoints, reports, files and commands.

    Attributes:
        fit: Trains, and ends in `job.minimize` or `job.fitted`.
        answer: Labels a corpus, and ends in `chain_answers` or `Answers`.
        keys: A dataclass or `NamedTuple`. Its fields are the kind's own keys under `model`, with types and defaults.
    """

    fit: Callable[[Job], Fitted]
    answer: Callable[[Model, Corpus], Answers]
    keys: type | None = None
    form: Form = SEQUENCES
    _honours: Sequence[str] = ("model.constraints",)
    _refuses: Sequence[str] = (*NOT_FOR_EVERY_KIND, "features.pairs")
    _losses: Sequence[str] = ()
    """The values of `model.loss` that it takes."""
    _defaults: Callable[[Config, Sets], dict[str, Any]] = _defaults.of_features
    """Values for the keys whose defaults depend on the data."""
    _digest: Callable[[Job], str] = digest
    inspect: Callable[[Model, int, Sequence[str]], list[Listing]] = summary
    _weights: Callable[[Model], Weights] | None = None
    takes_shares: Callable[[Config], bool] = lambda config: False
    """Whether it can train where each process holds only its share of the sequences."""

    def __post_init__(self) -> None:
        if self.keys is not None and not (isinstance(self.keys, type) and signature(self.keys).parameters):
            raise InputError("keys must be a dataclass or a NamedTuple with some fields: the class, not an instance")

    def _answers(self, model: Model, corpus: Corpus) -> Answers:
        if not isinstance(answers := self.answer(model, corpus), Answers):
            raise InputError(f"the answer of {model.kind} must return what kinds.chain_answers or kinds.Answers does")
        return answers

    def _train(self, job: Job) -> Fitted:
        if job.config.model.kind not in _registry.BUILT_IN and job._sorts_attributes:
            job = with_sorted_attributes(job)  # the built-in kinds sort theirs after training
        if not isinstance(fitted := self.fit(job), Fitted):
            raise InputError(f"the fit of {job.config.model.kind} must return what job.minimize or job.fitted does")
        if len(labels := fitted.model.states.labels) == 1:
            notices.warning("%s: its only label is %r, so there is nothing to learn", job.corpus.source, labels[0])
        return fitted


def register(name: str, kind: Kind) -> None:
    """Let configs and model files name this kind. An installed package uses the entry point group `jcrf.kinds`."""
    if not isinstance(name, str) or not name.isidentifier() or not isinstance(kind, Kind):
        raise InputError("register takes a name of letters, digits and underscores, and then a jcrf.kinds.Kind")
    if name.lower() in _registry.BUILT_IN:
        raise InputError(f"{name} is one of jcrf's own kinds; choose another name")
    _registry.registered[name.lower()] = kind


def find(name: str, structure: str | None = None) -> Kind:
    """`graph_crf` is a kind for each structure."""
    if isinstance(found := _registry.find(name), dict):
        if structure not in found:
            raise InputError(f"{name} needs model.structure; choose from: {', '.join(found)}")
        return found[structure]
    if not isinstance(found, Kind):
        advice = "install the package that has it, or call jcrf.kinds.register"
        raise InputError(f"the kind {name!r} is {f'unknown; {advice}' if found is None else 'not a jcrf.kinds.Kind'}")
    if structure is not None:
        raise InputError(f"model.structure is for the kind graph_crf, not {name}")
    return found


def kind_of(model: Model) -> Kind:
    return find(model.kind, model.structure)


def kind_for(config: Config) -> Kind:
    """A key that the kind cannot honour is refused."""
    name, structure = config.model.kind, config.model.structure
    kind, what = find(name, structure), f"the structure {structure}" if structure else f"the kind {name}"
    if config.train.fine_tune:
        if name != "chain_crf":
            raise InputError(f"train.fine_tune is for the kind chain_crf, not {name}")
        kind, what = import_module("jcrf.kinds._fine_tuning").KIND, "fine-tuning"
    elif config.train.encoder_learning_rate:
        raise InputError("train.encoder_learning_rate has no effect without train.fine_tune")
    of_all = "kind", "structure", "min_probability"
    own = [f"model.{key}" for key in (*of_all, *["loss"] * bool(kind._losses), *config.model.own_keys())]
    if kind._losses and config.model.loss not in (None, *kind._losses):
        raise InputError(f"model.loss: {what} takes {', '.join(kind._losses)}; got {config.model.loss}")
    for key in config.changed():
        if (only := _OF_ONE_STRUCTURE.get(key.removeprefix("model."), structure)) != structure and key not in own:
            raise InputError(f"{key} is only for the structure {only} of graph_crf")
        if any(fnmatch(key, pattern) for pattern in kind._refuses) and key not in (*own, *kind._honours):
            raise InputError(f"{key}: has no effect on {what}; remove it")
    return kind
