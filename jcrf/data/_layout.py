"""The settings with which files are read."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from jcrf._errors import InputError, suggestion
from jcrf.data._corpus import Json, JsonObject
from jcrf.data._lines import DEFAULT_ENCODING
from jcrf.data._names import key
from jcrf.data.text._tokenizer import Tokenizer

ROLES = ("input", "label", "sequence", "document", "weight", "skip")
_CHOICES = {
    "misaligned": ("refuse", "widen", "skip"),
    "offsets": (None, "characters", "utf16", "tokens", "inclusive"),
    "overlaps": ("keep", "longest"),
}


class Layout(NamedTuple):
    """The keys of `data` that say how to read. Reading returns them settled, so that a model reads new files alike."""

    format: str | None = None
    columns: tuple[str, ...] | None = None
    """The inputs. Where a file has no header, all its columns in order: `label`, `weight`, `_`, or an input's name."""
    encoding: str = DEFAULT_ENCODING
    label: str | None = None
    text: str | None = None
    sequence: tuple[str, ...] | None = None
    numeric: tuple[str, ...] | None = None
    """The inputs that form the vector. None leaves it to their cells."""
    label_names: tuple[str, ...] | None = None
    misaligned: str = "refuse"
    comments: bool = True
    roles: tuple[tuple[str, str], ...] = ()
    """Pairs of a column's name and its role. The keys above come first."""
    offsets: str | None = None
    overlaps: str = "keep"
    checks: bool = True
    is_settled: bool = False
    """Whether the names are those of an earlier file, for which the usual ones may stand in this one."""
    cut_by: Tokenizer | None = None
    """How raw texts are cut, if not by the basic tokeniser. A model keeps this apart."""
    keeps_documents: bool = False
    """Whether a stream may not be cut inside a document, because the model reads across its sentences."""

    @staticmethod
    def of(
        *,
        columns: Sequence[str] | None = None,
        sequence: str | Sequence[str] | None = None,
        label_names: Sequence[str] | None = None,
        roles: Mapping[str, str] | None = None,
        **others: Json,
    ) -> "Layout":
        """From what a user writes."""
        if isinstance(label_names, str) or len(set(label_names or ())) < len(label_names or ()):
            raise InputError(f"label_names must be a list of different names, such as [O, B-PER], not {label_names!r}")
        if isinstance(columns, str) or not all(isinstance(name, str) and name for name in columns or ()):
            raise InputError(f"columns must be a list of names, such as [word, label], not {columns!r}")
        for name, count in Counter(columns or ()).items():
            if count > 1 and name not in ("_", "label"):
                raise InputError(f"columns names {name!r} twice; use _ for a column to skip")
        for name, role in (roles or {}).items():
            if role not in ROLES:
                raise InputError(f"roles gives {name!r} the unknown role {role!r}; {suggestion(str(role), ROLES)}")
        for name, choices in _CHOICES.items():
            if others.get(name, choices[0]) not in choices:
                raise InputError(f"{name} must be one of {', '.join(filter(None, choices))}, not {others[name]!r}")
        if isinstance(sequence, str):
            sequence = () if key(sequence) == "none" else [sequence]
        return Layout(
            columns=None if columns is None else tuple(columns),
            sequence=None if sequence is None else tuple(sequence),
            label_names=tuple(map(str, label_names)) if label_names else None,
            roles=tuple((key(str(name)), role) for name, role in (roles or {}).items()),
            **others,
        )

    @staticmethod
    def restore(description: JsonObject) -> "Layout":
        """From `_asdict` of this release or an earlier one, after JSON."""
        fields: JsonObject = {name: _frozen(description[name]) for name in Layout._fields if name in description}
        layout = Layout(**fields)._replace(is_settled=True)
        if "sequence" in description:
            return layout
        # It was stored when every row stood alone, and every line was a token.
        numeric = tuple(name for name in input_names(layout.columns or ()) if name != "text")
        layout = layout._replace(comments=False)
        return layout._replace(sequence=(), numeric=numeric) if layout.format in ("csv", "tsv") else layout


def _frozen(value: object) -> object:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def input_names(columns: Iterable[str]) -> list[str]:
    """Of the names in `data.columns`, those of inputs."""
    return [name for name in columns if name not in ("_", "label", "weight")]


def names_for(width: int, columns: Sequence[str], labelled: bool, where: str) -> tuple[str, ...]:
    """The names of a file's columns. Unless it must be `labelled`, it may leave out those that are not inputs."""
    choices = [tuple(columns)]
    if not labelled:
        one_layer = [name for i, name in enumerate(columns) if name != "label" or i == columns.index("label")]
        for omitted in [("label",), (), ("label", "weight"), ("label", "weight", "_")]:
            choices.append(tuple(name for name in one_layer if name not in omitted))
    for names in choices:
        if len(names) == width:
            return names
    optional = ", with or without the label" if "label" in columns and not labelled else ""
    raise InputError(f"{where}: has {width} columns, but expected {' '.join(columns)}{optional}")
