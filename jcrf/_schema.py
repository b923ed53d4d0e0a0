"""Every key of a config. None stands for a default that depends on the data or on other keys.

docs/keys.md is made from the docstring of each key, by `python -m docs._tools.keys`.
"""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from jcrf._migrations import FORMER_DEFAULTS
from jcrf.data._internal import DEFAULT_ENCODING

Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Offset = Annotated[int, Field(ge=-100, le=100)]
Files = str | tuple[str, ...]
Format = Literal[
    "conll", "conllu", "jsonl", "crfsuite", "segmented", "word_tag", "csv", "tsv", "parquet", "npz",
    "brat", "pubtator", "webanno",
]  # fmt: skip
Role = Literal["input", "label", "sequence", "document", "weight", "skip"]

NAMED_PATH_KEYS = ("features.gazetteers", "features.lexicons")
PATH_KEYS = (
    *("data.train", "data.dev", "data.test", "train.init"),
    *("features.template_file", "features.word_vectors", *NAMED_PATH_KEYS),
)


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _as_meant(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[str(info.field_name)]
        kinds = (field.annotation, *get_args(field.annotation))
        if isinstance(value, bool) and bool not in kinds:
            raise ValueError("cannot be true or false")
        if isinstance(value, str) and any(get_origin(kind) is Literal for kind in kinds):
            return value.lower()
        if value is None and field.default_factory is not None:  # a heading with nothing under it
            return {}
        return str(value) if isinstance(value, PurePath) else value


class Split(_Section):
    dev: Fraction = 0
    """The share of `train` to [hold out](configs.md#held-out-data) as the dev set."""
    test: Fraction = 0
    """The share to hold out as the test set."""
    folds: Annotated[int, Field(ge=2)] | None = None
    """Divide `train` into this many folds, and hold out one as the dev set."""
    fold: Count = 0
    """Which one, counted from 0."""
    shuffle: bool = False
    """Draw single sequences at random, unless there are 20 documents or more."""

    @property
    def holds_out(self) -> bool:
        return bool(self.dev or self.test or self.folds)

    @model_validator(mode="after")
    def _fits(self) -> "Split":
        if self.dev + self.test >= 1:
            raise ValueError("dev and test leave nothing to train on")
        if self.folds and self.dev:
            raise ValueError("give dev or folds, not both: the fold is the dev set")
        if self.fold >= (self.folds or 1):
            raise ValueError("fold counts from 0, and must be less than folds")
        return self


class Data(_Section):
    train: Files | None = None
    """The labelled data: a file, a pattern, a list of those, or a `dataset:` name. It is the only key that is required.
    """
    dev: Files | None = None
    """The data on which to stop early, and to choose settings and a threshold."""
    test: Files | None = None
    """The data on which the model is scored."""
    split: Split = Field(default_factory=Split)
    disjoint: bool = True
    """[Keep what is held out from being trained on](configs.md#held-out-data), through a pattern or `train.init`."""
    format: Format | None = None
    """One of the [formats](data.md). Default: by the extension or the first line, else `conll`."""
    columns: tuple[str, ...] | None = None
    """The inputs. With no header, all the columns in order: `label`, `weight`, `_` to skip one, or any name for an
    input. Default: by their roles.
    """
    encoding: str = DEFAULT_ENCODING
    """Any text encoding that Python knows, such as `cp1252` or `utf-16`."""
    label: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    """The column, field or key with the labels; with no header, its number. Default: by the format."""
    text: str | None = None
    """The column or key with the text, in JSON Lines and tables. Default: `text`, `sentence` or `content`."""
    sequence: str | tuple[str, ...] | None = None
    """The columns of a table that say which sequence a row belongs to; or `none`, or `file`. Default: by their names.
    """
    label_names: tuple[str, ...] | None = None
    """The names of labels that are written as 0, 1, and so on. A negative one is then unknown."""
    misaligned: Literal["refuse", "widen", "skip"] = "refuse"
    """What to do with a span that cuts a token."""
    comments: bool = True
    """Whether a column file may have comments and a title."""
    roles: dict[Annotated[str, Field(coerce_numbers_to_str=True)], Role] = Field(default_factory=dict)
    """From a column's name to `input`, `label`, `sequence`, `document`, `weight` or `skip`. A run's config has them
    all. Default: inferred.
    """
    offsets: Literal["characters", "utf16", "tokens", "inclusive"] | None = None
    """What spans count; `inclusive` is tokens with an inclusive end. Default: what fits the file."""
    overlaps: Literal["keep", "longest"] = "keep"
    """`longest` trains on the outermost spans. Scores count them all either way."""
    checks: bool = True
    """Refuse a reading that is probably a mistake, such as a copy of the label among the inputs."""
    partial_labels: bool = True
    """Read `?` as an unknown label, and `A|B` as [one of the two](configs.md#partial-labels). It must be set where
    other labels are punctuation too.
    """
    repair_labels: bool = True
    """Read tags that break their scheme as the scorer does, and learn partial IOB1 labels as BIO. With `false`, such
    labels are learnt as written, with no constraints.
    """
    tokenizer: Literal["auto", "basic", "whitespace"] = "auto"
    """[How the model cuts raw text](taggers.md#raw-text); `auto` is as its training tokens are cut."""
    scheme: Literal["auto", "runs", "none"] = "auto"
    """[How labels spell entities](scoring.md): by their prefixes, as runs of one label, or not at all."""

    @model_validator(mode="after")
    def _one_source_each(self) -> "Data":
        if (self.dev and (self.split.dev or self.split.folds)) or (self.test and self.split.test):
            raise ValueError("a dev or test set comes from a file or from a split of train, not from both")
        return self


class Features(_Section):
    preset: Literal["words", "characters", "text", "palette", "photo"] | None = None
    """A [set of templates](features.md); `palette` and `photo` are for [grids](structures.md#grid). Default: by the
    data, where no templates are given.
    """
    templates: tuple[str, ...] | None = None
    """[Templates](features.md) such as `word[-1] word[0]`, added to the preset if one is named."""
    template_file: str | None = None
    """More of them, in CRF++'s syntax."""
    gazetteers: dict[Annotated[str, Field(pattern=r"^\w+$")], str | tuple[str, ...]] = Field(default_factory=dict)
    """From a function's name to a file with an entry a line, or to a list."""
    lexicons: dict[Annotated[str, Field(pattern=r"^\w+$")], str] = Field(default_factory=dict)
    """From a function's name to a file of words and their values."""
    word_vectors: str | None = None
    """A text file of GloVe, word2vec or fastText."""
    encoder: Annotated[str, Field(min_length=1)] | None = None
    """A [pretrained encoder](encoders.md): its name on the Hugging Face hub, or a folder."""
    encoder_context: Annotated[int, Field(ge=0)] | None = None
    """The most pieces of a [document](encoders.md#documents) that an encoder reads together. Default: 512, or 128 to
    fine-tune; 0 if training marks no documents.
    """
    encoder_reading: Literal[1, 2] = 2
    """How an encoder reads words. `1` ignores `tokenizer_config.json`, and reads only the start of a word or text that
    is longer than its window.
    """
    min_count: Positive = 1
    """Drop the attributes that occur less often."""
    pairs: Literal["seen", "all"] = "seen"
    """Weights for the (attribute, label) pairs that are seen in training, or for all."""
    standardize: bool | None = None
    """Whether numbers are rescaled. `train.init` keeps its own. Default: by the column."""
    window: Annotated[Offset, Field(ge=0)] | tuple[Offset, ...] | None = None
    """Add the vectors of so many neighbours on each side, or of those at these offsets. `train.init` keeps its own."""


class ModelSection(_Section):
    """The keys under `model` that every kind has. A kind's `keys` are added in a subclass."""

    kind: str = "chain_crf"
    """One of [the built-in kinds](kinds.md#what-each-kind-supports), or [your own](kinds.md). Default: `chain_crf`, or
    [`nested_crf`](nested.md) where the training spans overlap.
    """
    structure: Literal["skip_chain", "factorial", "grid", "relational"] | None = None
    """For the kind [`graph_crf`](structures.md)."""
    constraints: Literal["auto", "bio", "iob1", "bioes", "bmes", "ioe1", "ioe2", "none"] = "auto"
    """The [tag scheme](configs.md#constraints) that decoding obeys."""
    min_probability: Annotated[float, Field(ge=0.001, le=1)] | Literal["if_better", "auto"] | None = "if_better"
    """Answer with [the entities at least this likely](improving.md#precision-against-recall). `if_better` does so only
    where the dev set shows a clear gain, and `none` is always the best path.
    """

    @field_validator("min_probability", mode="before")
    @classmethod
    def _none_is_null(cls, value: object) -> object:
        return None if isinstance(value, str) and value.lower() == "none" else value

    @field_validator("kind")
    @classmethod
    def _in_lower_case(cls, name: str) -> str:
        return name.lower()

    def own_keys(self) -> dict[str, Any]:
        """The values of the kind's `keys`."""
        return self.model_dump(mode="json", exclude=set(ModelSection.model_fields))

    @property
    def hidden_states(self) -> int | None:
        """The kind's key `states`, if it has one: how many states to learn from data that needs no labels."""
        return getattr(self, "states", None)

    @property
    def second_layer(self) -> str | None:
        """The kind's key `second_label`, if it has one: the column that is predicted and scored beside the label."""
        return getattr(self, "second_label", None)


class Optimising(_Section):
    """The keys of `train` that reach the optimisers."""

    optimizer: Literal["lbfgs", "adam", "adagrad", "sgd", "own"] = "lbfgs"
    """`lbfgs` is OWL-QN where `l1` is above 0. The others take minibatches, and refuse `l1`. `own` is that of a kind
    which brings one.
    """
    l1: Amount | None = None
    """The L1 penalty. Default: the preset's; else, or if you give `l2` alone, 0."""
    l2: Amount | None = None
    """The L2 penalty. Default: the preset's, else 1."""
    max_steps: Count | None = None
    """The most steps to take. Default: 1,000 for L-BFGS."""
    tolerance: Amount = 1e-5
    """L-BFGS stops at this relative change of the objective over 10 steps."""
    memory: Annotated[int, Field(ge=1, le=100)] = 10
    """The steps that L-BFGS remembers. Each costs two copies of the weights."""
    batch_size: Positive = 64
    """The sequences in a minibatch."""
    epochs: Positive = 10
    """The passes over the data, in minibatches."""
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    """Gradients are means over the batch. Default: on a chain CRF, 1.5 for `adagrad`, 0.05 for `adam` and 4 for `sgd`.
    """
    schedule: Literal["constant", "linear", "cosine"] = "linear"
    """How the learning rate decays to 0."""
    warmup_steps: Count = 0
    """The steps over which it first rises."""
    clip_norm: Annotated[float, Field(gt=0)] | None = None
    """The greatest norm of a minibatch's gradient."""
    average: bool = False
    """The model is the mean of the weights after each minibatch step. Default: true only for the losses `hinge` and
    `perceptron`.
    """
    patience: Positive | None = None
    """Stop after this many dev scores with no gain, and keep the best model."""

    @property
    def minibatch(self) -> int | None:
        """The examples in a step, where that is not all of them."""
        return None if self.optimizer == "lbfgs" else self.batch_size

    @property
    def unused(self) -> tuple[str, ...]:
        """The keys that this optimiser does not read."""
        of_schedule = "learning_rate", "schedule", "warmup_steps"
        if self.minibatch is None:
            return *of_schedule, "batch_size", "epochs", "clip_norm", "average"
        has_own_rate = not isinstance(self.optimizer, str) and not callable(self.optimizer)
        return "tolerance", "memory", *(of_schedule if has_own_rate else ())

    @model_validator(mode="after")
    def _l1_is_possible(self) -> "Optimising":
        if self.l1 and self.minibatch:
            raise ValueError("l1 needs the optimizer lbfgs: minibatch optimisers cannot bring weights to exactly 0")
        return self


class Train(Optimising):
    init: str | None = None
    """A model to [start from](configs.md#starting-from-a-model). New attributes, templates and labels are added to its
    own.
    """
    precision: Literal["float32", "float64"] = "float32"
    """Of the weights."""
    kernel: Literal["auto", "native", "jax"] = "auto"
    """`auto` is `native`, the compiled kernel, on a CPU, and `jax` elsewhere."""
    devices: Positive | None = None
    """[How many devices to train on](accelerators.md); for the native kernel, how many threads. Default: all that have
    work.
    """
    checkpoint_every: Positive | None = None
    """The steps between checkpoints. Default: every 30 seconds, or less often if saving is slow."""
    toward_init: bool | None = None
    """The penalties pull toward the weights of `init`, and not toward 0. Default: true, given `init`."""
    fine_tune: bool = False
    """[Train the encoder too](encoders.md), which changes some defaults."""
    encoder_learning_rate: Annotated[float, Field(gt=0)] | None = None
    """In fine-tuning. Default: 0.0384 over the encoder's width."""

    @model_validator(mode="after")
    def _has_what_its_keys_need(self) -> "Train":
        if self.encoder_learning_rate and not self.fine_tune:
            raise ValueError("encoder_learning_rate has no effect without train.fine_tune")
        if self.toward_init and self.init is None:
            raise ValueError("toward_init needs train.init: the model to stay near")
        return self


class Config(_Section):
    """A checked config. Its fields are the keys that the manual lists, as in `config.train.l2`."""

    seed: Count = 0
    """Decides splits, folds, the order of minibatches, dropout and random starts."""
    data: Data = Field(default_factory=Data)
    """What to read."""
    features: Features = Field(default_factory=Features)
    """What each token shows to the model."""
    model: SerializeAsAny[ModelSection] = Field(default_factory=ModelSection)
    """The kind, and its own keys."""
    train: Train = Field(default_factory=Train)
    """How to optimise."""
    report: bool = True
    """Whether to write `report.html`."""
    sweep: dict[str, Any] = Field(default_factory=dict)
    """A grid of runs: from dotted keys to lists of values."""

    def changed(self) -> list[str]:
        """The dotted keys whose values differ from the default, and from any that an earlier release had."""
        given = self.model_dump(exclude_defaults=True, include={"data", "features", "model", "train"})
        dotted = {f"{section}.{key}": value for section, values in given.items() for key, value in values.items()}
        return [key for key, value in dotted.items() if (key, value) not in FORMER_DEFAULTS.items()]

    @property
    def leaves_features_open(self) -> bool:
        """Whether nothing says which templates to use, so that the data decides."""
        features = self.features
        sources = features.preset, features.templates, features.template_file, self.train.init
        return all(source is None for source in sources)

    def replace(self, changes: Mapping[str, Any]) -> "Config":
        """The config with new values at some keys such as `train.l2`. They are not checked."""
        sections: dict[str, _Section] = {}
        for key, value in changes.items():
            name, field = key.split(".")
            sections[name] = sections.get(name, getattr(self, name)).model_copy(update={field: value})
        return self.model_copy(update=sections)
