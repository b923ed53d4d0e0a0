"""All that a tagger knows, whatever its kind."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from jcrf._errors import InputError
from jcrf.data._internal import BASIC, Layout, Tokenizer
from jcrf.features import Vocabulary
from jcrf.fitted._params import Params, arrays_in, restructured
from jcrf.fitted._sketch import Sketch
from jcrf.fitted._states import States
from jcrf.schemes._internal import as_tags


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model, as its kind's `answer` gets it. `Job.model` makes one.

    Attributes:
        kind: The name of its kind.
        params: Dicts and lists, of read-only NumPy arrays and of what JSON can hold.
        states: What it chooses among at each token.
        vocabulary: Its attributes.
        keys: The values of the kind's own config keys.
        structure: The config's `model.structure`.
        layout: How its training files were read, which is how files to tag are read by default.
        by_characters: Whether raw text is cut into characters, or else into words.
        tokenizer: How raw text is cut into words.
        read_as: How the labels are read as entities where their prefixes do not say: `runs` or `none`.
        min_probability: If given, the answer is the entities that are at least so likely, and not the best path.
        leaves_gaps: Whether a segmenter writes O between those entities, as one of format version 2 does.
        second: The model of a second layer of labels.
        trained_on: A sketch of its training set, after those of the models that it started from.
    """

    kind: str
    params: Params
    states: States
    vocabulary: Vocabulary
    _: KW_ONLY
    keys: dict[str, Any] = field(default_factory=dict)
    structure: str | None = None
    layout: Layout = field(default_factory=Layout)
    by_characters: bool = False
    tokenizer: Tokenizer = BASIC
    read_as: str | None = None
    min_probability: float | None = None
    leaves_gaps: bool = False
    second: "Model | None" = None
    trained_on: tuple[Sketch, ...] = ()

    def __post_init__(self) -> None:
        for array in arrays_in(self.params):
            array.flags.writeable = False

    def params_like(self, template: Any) -> Any:
        """The parameters as the pytree that was trained. A model file holds no classes, so they come from a template.

        Args:
            template: A pytree of the same structure, such as a newly initialised one or `jax.eval_shape` of that.

        Returns:
            The template, with this model's arrays and values in place of its own.
        """
        return restructured(self.params, template)

    def tags(self, scheme: str | None = None) -> list[str] | None:
        """For each state, the tag with which `schemes.spans` reads it; None if the labels spell no entities."""
        if scheme == "runs" and self.states.learnt_as:
            raise InputError(f"the model's labels are {self.states.scheme} tags, and cannot be read as runs")
        states = self.states.first_order
        tags = as_tags(states.names, scheme or self.read_as or states.scheme)
        return None if tags is None else [tags[states.names[i]] for i in self.states.first_order_ids]
