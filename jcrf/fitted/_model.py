"""All that a tagger knows, whatever its kind."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from jcrf._errors import InputError
from jcrf.data._internal import BASIC, Layout, Tokenizer
from jcrf.features import Vocabulary
from jcrf.fitted._sketch import Sketch
from jcrf.fitted._states import States
from jcrf.schemes._internal import as_tags


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model, as its kind's `answer` gets it."""

    kind: str
    params: Any
    """Dicts and lists, of NumPy arrays and of what JSON can hold."""
    states: States
    vocabulary: Vocabulary
    _: KW_ONLY
    keys: dict[str, Any] = field(default_factory=dict)
    """The values of the kind's own config keys."""
    structure: str | None = None
    layout: Layout = field(default_factory=Layout)
    by_characters: bool = False
    """Whether raw text is cut into characters, or else words."""
    tokenizer: Tokenizer = BASIC
    """How it is cut into words."""
    read_as: str | None = None
    """How the labels are read as entities, where their prefixes do not say: `runs` or `none`."""
    min_probability: float | None = None
    """With it, the answer is the entities that are at least so likely, and not the best path."""
    leaves_gaps: bool = False
    """Whether a segmenter writes O between those entities, as one of format version 2 does."""
    second: "Model | None" = None
    """That of a second layer of labels."""
    trained_on: tuple[Sketch, ...] = ()
    """Of its training set, after those of the models that it started from."""

    def __post_init__(self) -> None:
        for array in arrays_in(self.params):
            array.flags.writeable = False

    def tags(self, scheme: str | None = None) -> list[str] | None:
        """For each state, the tag with which `schemes.spans` reads it; None if the labels spell no entities."""
        if scheme == "runs" and self.states.learnt_as:
            raise InputError(f"the model's labels are {self.states.scheme} tags, and cannot be read as runs")
        states, own = self.states._origin
        tags = as_tags(states.names, scheme or self.read_as or states.scheme)
        return None if tags is None else [tags[states.names[i]] for i in own]


def arrays_in(params: Any) -> Iterator[np.ndarray]:
    if isinstance(params, np.ndarray):
        yield params
    elif isinstance(params, dict | list | tuple):
        for each in params.values() if isinstance(params, dict) else params:
            yield from arrays_in(each)
