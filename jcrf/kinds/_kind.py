"""What a kind is, and the names by which configs and model files know kinds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from inspect import signature
from typing import TYPE_CHECKING, Any, NamedTuple

from jcrf._errors import InputError
from jcrf.data._internal import SEQUENCES, Form, Sets
from jcrf.fitted import Answers, Listing, Model, Weights
from jcrf.fitted._internal import summary
from jcrf.kinds._defaults import feature_defaults
from jcrf.kinds._job import Fitted, Job

if TYPE_CHECKING:
    from jcrf._schema import Config

OPTIONAL_KEYS = ("features.pairs", "train.init", "train.precision", "train.kernel", "train.devices")
"""The keys outside `model` that are refused, unless a kind `reads` them."""


@dataclass(frozen=True)
class Kind:
    """All that the application needs, to give a model configs, sweeps, checkpoints, reports, files and commands.

    Attributes:
        fit: Trains, and ends in `job.minimize`, `job.solve` or `job.fitted`.
        answer: Labels a corpus, and ends in `chain_answers` or `Answers`.
        keys: A dataclass or `NamedTuple`. Its fields are the kind's own keys under `model`, with types and defaults.
        form: How its data is read: `SEQUENCES`, `DOCUMENTS`, `GRIDS` or `NODES`.
        reads: The keys that it reads of `features.pairs`, `train.init`, `train.precision`, `train.kernel` and
            `train.devices`; and any that it reads though its form or optimiser does not, as `train.batch_size`.
        optimizer: The default of `train.optimizer`, which is `own` where `fit` brings one of optax's. Or a function
            from a config to the value that the key is to have.
        defaults: Gives values, by dotted key, for the keys whose defaults depend on the data.
        digest: Gives plain values that change with anything that training reads, beside the config. A run is resumed
            only where they are as they were.
        check: Raises `InputError` for a model from a file whose parameters `answer` could not read.
        inspect: From a model, a number of weights and some labels to what `jcrf inspect` shows.
        weights: For a kind whose parameters are the fields of `chain_crf.Params`, a view of them. Its models can then
            be exported and started from, their shapes are checked as they load, and the report shows their weights.
        takes_shares: Whether, with this config, it can train where each process of a cluster holds only some sequences.
        nests: Whether it learns entities that overlap, from `corpus.spans`. Other kinds are refused such data.
    """

    fit: Callable[[Job], Fitted]
    answer: Callable[[Model, Any], Answers]
    keys: type | None = None
    _: KW_ONLY
    form: Form = SEQUENCES
    reads: Sequence[str] = ("train.batch_size", "train.devices")
    optimizer: str | Callable[[Config], str] = "lbfgs"
    defaults: Callable[[Config, Sets], dict[str, Any]] = feature_defaults
    digest: Callable[[Job], object] = Job.digest
    check: Callable[[Model], None] = lambda model: None
    inspect: Callable[[Model, int, Sequence[str]], list[Listing]] = summary
    weights: Callable[[Model], Weights] | None = None
    takes_shares: Callable[[Config], bool] = lambda config: False
    nests: bool = False

    def __post_init__(self) -> None:
        if self.keys is not None and not (isinstance(self.keys, type) and signature(self.keys).parameters):
            raise InputError("keys must be a dataclass or a NamedTuple with some fields: the class, not an instance")
        if not isinstance(self.form, Form):
            raise InputError(f"form must be kinds.SEQUENCES, DOCUMENTS, GRIDS or NODES, not {self.form!r}")

    def answers(self, model: Model, corpus: Any) -> Answers:
        """The result of `answer`, checked."""
        answers = self.answer(model, corpus)
        if not isinstance(answers, Answers):
            raise InputError(f"the answer of {model.kind} must return what kinds.chain_answers or kinds.Answers does")
        return answers

    def optimizer_for(self, config: Config) -> str:
        """The value that `train.optimizer` has for this kind."""
        if callable(self.optimizer):
            return self.optimizer(config)
        return config.train.optimizer if "optimizer" in config.train.model_fields_set else self.optimizer


class Choice(NamedTuple):
    """The values of `model.kind`, `model.structure` and `train.fine_tune`, which together select a kind."""

    kind: str = "chain_crf"
    structure: str | None = None
    fine_tune: bool = False

    @staticmethod
    def of(config: Config) -> Choice:
        return Choice(config.model.kind, config.model.structure, config.train.fine_tune)

    def __str__(self) -> str:
        if self.fine_tune:
            return "fine-tuning"
        return f"the structure {self.structure}" if self.structure else f"the kind {self.kind}"


BUILT_IN = {
    Choice("chain_crf"): "chain_crf",
    Choice("chain_crf", fine_tune=True): "fine_tuning",
    Choice("naive_bayes"): "naive_bayes",
    Choice("maxent"): "maxent",
    Choice("hmm"): "hmm",
    Choice("graph_crf", "skip_chain"): "skip_chain",
    Choice("graph_crf", "factorial"): "factorial",
    Choice("graph_crf", "grid"): "grid",
    Choice("graph_crf", "relational"): "relational",
    Choice("semi_markov_crf"): "semi_markov_crf",
    Choice("nested_crf"): "nested_crf",
}
"""The module of `_built_in` that has each one's `KIND`."""

FOR_OVERLAPS = "nested_crf"
"""The default of `model.kind` where the training spans overlap."""

registered: dict[str, Kind] = {}


def register(name: str, kind: Kind) -> None:
    """Let configs and model files name a kind. An installed package uses the entry point group `jcrf.kinds` instead.

    Args:
        name: The value of `model.kind`: letters, digits and underscores, in any case.
        kind: It takes the place of any that was registered under this name.
    """
    if not isinstance(name, str) or not name.isidentifier() or not isinstance(kind, Kind):
        raise InputError("register takes a name of letters, digits and underscores, and then a jcrf.kinds.Kind")
    if any(name.lower() == choice.kind for choice in BUILT_IN):
        raise InputError(f"{name} is one of jcrf's own kinds; choose another name")
    registered[name.lower()] = kind
