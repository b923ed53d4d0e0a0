"""Every key of a config. None stands for a default that depends on the data or on other keys."""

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
    test: Fraction = 0
    folds: Annotated[int, Field(ge=2)] | None = None
    fold: Count = 0
    shuffle: bool = False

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
    dev: Files | None = None
    test: Files | None = None
    split: Split = Field(default_factory=Split)
    disjoint: bool = True
    format: Format | None = None
    columns: tuple[str, ...] | None = None
    encoding: str = DEFAULT_ENCODING
    label: str | None = None
    text: str | None = None
    sequence: str | tuple[str, ...] | None = None
    label_names: tuple[str, ...] | None = None
    misaligned: Literal["refuse", "widen", "skip"] = "refuse"
    comments: bool = True
    roles: dict[Annotated[str, Field(coerce_numbers_to_str=True)], Role] = Field(default_factory=dict)
    offsets: Literal["characters", "utf16", "tokens", "inclusive"] | None = None
    overlaps: Literal["keep", "longest"] = "keep"
    checks: bool = True
    partial_labels: bool = True
    repair_labels: bool = True
    tokenizer: Literal["auto", "basic", "whitespace"] = "auto"
    scheme: Literal["auto", "runs", "none"] = "auto"

    @model_validator(mode="after")
    def _one_source_each(self) -> "Data":
        if (self.dev and (self.split.dev or self.split.folds)) or (self.test and self.split.test):
            raise ValueError("a dev or test set comes from a file or from a split of train, not from both")
        return self


class Features(_Section):
    preset: Literal["words", "characters", "text", "palette", "photo"] | None = None
    templates: tuple[str, ...] | None = None
    template_file: str | None = None
    gazetteers: dict[Annotated[str, Field(pattern=r"^\w+$")], str | tuple[str, ...]] = Field(default_factory=dict)
    lexicons: dict[Annotated[str, Field(pattern=r"^\w+$")], str] = Field(default_factory=dict)
    word_vectors: str | None = None
    encoder: Annotated[str, Field(min_length=1)] | None = None
    encoder_context: Annotated[int, Field(ge=0)] | None = None
    encoder_reading: Literal[1, 2] = 2
    min_count: Positive = 1
    pairs: Literal["seen", "all"] = "seen"
    standardize: bool | None = None
    window: Annotated[Offset, Field(ge=0)] | tuple[Offset, ...] | None = None


class ModelSection(_Section):
    """The keys under `model` that every kind has. A kind's `keys` are added in a subclass."""

    kind: str = "chain_crf"
    structure: Literal["skip_chain", "factorial", "grid", "relational"] | None = None
    constraints: Literal["auto", "bio", "iob1", "bioes", "bmes", "ioe1", "ioe2", "none"] = "auto"
    min_probability: Annotated[float, Field(ge=0.001, le=1)] | Literal["if_better", "auto"] | None = "if_better"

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
    l1: Amount | None = None
    l2: Amount | None = None
    max_steps: Count | None = None
    tolerance: Amount = 1e-5
    memory: Annotated[int, Field(ge=1, le=100)] = 10
    batch_size: Positive = 64
    epochs: Positive = 10
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    schedule: Literal["constant", "linear", "cosine"] = "linear"
    warmup_steps: Count = 0
    clip_norm: Annotated[float, Field(gt=0)] | None = None
    average: bool = False
    patience: Positive | None = None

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
    precision: Literal["float32", "float64"] = "float32"
    kernel: Literal["auto", "native", "jax"] = "auto"
    devices: Positive | None = None
    checkpoint_every: Positive | None = None
    toward_init: bool | None = None
    fine_tune: bool = False
    encoder_learning_rate: Annotated[float, Field(gt=0)] | None = None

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
    data: Data = Field(default_factory=Data)
    features: Features = Field(default_factory=Features)
    model: SerializeAsAny[ModelSection] = Field(default_factory=ModelSection)
    train: Train = Field(default_factory=Train)
    report: bool = True
    sweep: dict[str, Any] = Field(default_factory=dict)

    def changed(self) -> list[str]:
        """The dotted keys whose values are neither the defaults nor the former defaults."""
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
