"""The rules of each tag scheme."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jcrf._errors import InputError

_PREFIXES = {"bio": "BIO", "iob1": "BIO", "bioes": "BIOESLU", "bmes": "BMESO", "ioe1": "IEO", "ioe2": "IEO"}
_ROLES = {"B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S"}


class Span(NamedTuple):
    """Tokens `begin` up to, but not including, `end`."""

    begin: int
    end: int
    type: str
    """Such as `PER`. It is empty for tags with no type, as in word segmentation."""


class Allowed(NamedTuple):
    """Booleans, in the order that `chain.constrain` takes them."""

    transitions: np.ndarray
    """[previous label, next label]."""
    start: np.ndarray
    """[labels]: those that may come first."""
    end: np.ndarray
    """[labels]: those that may come last."""


@lru_cache(maxsize=1 << 14)
def parse_label(label: str) -> tuple[str, str]:
    """A label's role (B, I, E, S, O, or "" outside any scheme) and its type. `B_PER` is as `B-PER`."""
    prefix, _, kind = label.partition("_" if label[1:2] == "_" and label[0] in _ROLES else "-")
    return ("O", "") if label in ("O", "o") else (_ROLES.get(prefix.upper(), ""), kind)


def joined(previous: str, label: str) -> bool:
    """Whether the two labels lie in one entity."""
    before, before_type = parse_label(previous)
    role, kind = parse_label(label)
    return before in ("B", "I") and role in ("I", "E") and before_type == kind


def _may_follow(previous: str, label: str, scheme: str) -> bool:
    """The ends of a sequence count as `O`."""
    before, before_type = parse_label(previous)
    role, kind = parse_label(label)
    if scheme == "bio":
        return role != "I" or joined(previous, label)
    if scheme == "iob1":
        return role != "B" or (before != "O" and before_type == kind)
    if scheme == "ioe1":
        return before != "E" or (role != "O" and before_type == kind)
    if scheme == "ioe2":
        return before != "I" or joined(previous, label)
    return joined(previous, label) or (before not in ("B", "I") and role not in ("I", "E"))


def foreign_labels(label_names: Iterable[str], scheme: str) -> list[str]:
    """Those that the scheme does not have. An unknown scheme is an `InputError`."""
    if scheme not in _PREFIXES:
        raise InputError(
            f"unknown tag scheme {scheme!r}; choose bio (which is IOB2), iob1, bioes (or BILOU), bmes, ioe1 or ioe2"
        )
    return [name for name in label_names if not parse_label(name)[0] or name[0].upper() not in _PREFIXES[scheme]]


def in_order(label_names: Sequence[str]) -> list[str]:
    """A copy of a user's argument, which must be ordered and hold no name twice."""
    names = list(label_names)
    are_names = not isinstance(label_names, Mapping | Set | str) and all(isinstance(name, Hashable) for name in names)
    if not are_names or len(set(names)) < len(names):
        raise InputError("label_names must be a list of different names, in the order of their ids")
    return names


def allowed(label_names: Sequence[str], scheme: str) -> Allowed:
    """The constraints of a scheme.

    Args:
        label_names: All the labels, in the order of their ids.
        scheme: One of those in this package's table.

    Returns:
        The steps, first labels and last labels of the scheme's valid sequences.

    >>> allowed(["O", "B-X", "I-X"], "bio").start.tolist()
    [True, True, False]
    """
    strangers = foreign_labels(label_names, scheme)
    if strangers:
        raise InputError(f"the label {strangers[0]!r} does not belong to the {scheme} scheme")
    names = [*in_order(label_names), "O"]
    table = np.array([[_may_follow(previous, label, scheme) for label in names] for previous in names])
    return Allowed(table[:-1, :-1], table[-1, :-1], table[:-1, -1])


def steps_in(labels: Iterable[Sequence[str]]) -> Iterator[tuple[str, str]]:
    """Each pair of neighbouring labels. The ends of a sequence count as `O`."""
    return (step for sequence in labels for step in pairwise(["O", *sequence, "O"]))


def detect(labels: Iterable[Sequence[str]]) -> str | None:
    """Find the scheme of some labels.

    Args:
        labels: Those of each sequence.

    Returns:
        The first scheme that every sequence obeys, or None.

    >>> detect([["I-X", "O", "I-X", "B-X"]]), detect([["NN", "VB"]])
    ('iob1', None)
    """
    return scheme_obeyed(set(steps_in(labels)))


def scheme_obeyed(steps: Collection[tuple[str, str]], names: Collection[str] = ()) -> str | None:
    """The first scheme that has these pairs of neighbouring labels and these further labels, if any has."""
    names = {*names, *(label for _, label in steps)}
    return next((scheme for scheme in _PREFIXES if has_entities(names) and obeys(steps, scheme, names)), None)


def obeys(steps: Collection[tuple[str, str]], scheme: str, names: Collection[str] = ()) -> bool:
    """Whether the scheme has these pairs of neighbouring labels, and these further labels."""
    strangers = foreign_labels({*names, *(label for _, label in steps)}, scheme)
    return not strangers and all(_may_follow(*step, scheme) for step in steps)


def nearest_scheme(labels: Iterable[Sequence[str]], names: Collection[str]) -> str:
    """The scheme that the sequences break least often; of several, that which has the most of the names."""
    return nearest_scheme_of(Counter(steps_in(labels)), names)


def nearest_scheme_of(steps: Mapping[tuple[str, str], int], names: Collection[str]) -> str:
    """As `nearest_scheme`, given the count of each pair of neighbouring labels."""

    def faults(scheme: str) -> tuple[int, int]:
        return sum(n for step, n in steps.items() if not obeys([step], scheme)), len(foreign_labels(names, scheme))

    return min(_PREFIXES, key=faults)


def has_entities(label_names: Iterable[str]) -> bool:
    """Whether the labels, taken together, spell entities. Every scheme has a B or an I, which mere look-alikes lack.

    >>> [has_entities(names.split()) for names in ("B-LOC O ORG", "B M E S", "sports e-commerce", "S M L")]
    [True, True, False, False]
    """
    names = set(label_names)
    prefixes: defaultdict[str, set[str]] = defaultdict(set)
    tags = {name for name in names if parse_label(name)[0] not in ("O", "")}
    for name in tags:
        prefixes[parse_label(name)[1]].add(name[0].upper())
    bare = prefixes.pop("", set())
    outside = names & {"O", "o"}
    strays = names - tags - {"O", "o"}
    if any(marks & {"B", "I"} and (outside or len(marks) > 1 or not strays) for marks in prefixes.values()):
        return True
    if strays:
        return False
    if bare:
        return bool(bare & {"B", "I"} and outside) or bool("B" in bare and bare & {"I", "E", "L"})
    return bool(tags) and ("o" in names or all(name[0].isupper() for name in tags))


def as_tags(label_names: Collection[str], scheme: str | None = None) -> dict[str, str] | None:
    """For each label of a whole set, the tag with which `spans` reads it; or None where the set spells no entities.

    >>> as_tags(["author", "O"], "runs"), as_tags(["author", "O"])
    ({'author': 'I-author', 'O': 'O'}, None)
    """
    if scheme == "runs":
        return {name: _in_a_run(name) for name in label_names}
    if scheme == "none":
        return None
    of_the_scheme = scheme and set(label_names) - {*foreign_labels(label_names, scheme), "O", "o"}
    return {name: name for name in label_names} if of_the_scheme or has_entities(label_names) else None


def spans(labels: Sequence[str], scheme: str | None = None) -> list[Span]:
    """The entities in one sequence.

    Args:
        labels: One for each token.
        scheme: Entities that break it are left out. With none they are read leniently, as conlleval does. With
            `runs`, labels have no prefixes, and each run of one label but `O` is an entity.

    Returns:
        The entities, from left to right.

    >>> spans(["I-X", "I-X", "B-Y"]), spans(["I-X", "I-X", "B-Y"], "bio")
    ([Span(begin=0, end=2, type='X'), Span(begin=2, end=3, type='Y')], [Span(begin=2, end=3, type='Y')])
    """
    if scheme == "runs":
        return spans(list(map(_in_a_run, labels)))
    found = []
    begin = 0
    for end, (label, following) in enumerate(pairwise([*labels, "O"]), 1):
        if joined(label, following):
            continue
        role, kind = parse_label(label)
        if role not in ("O", "") and (scheme is None or _well_formed(labels, begin, end, scheme)):
            found.append(Span(begin, end, kind))
        begin = end
    return found


def _in_a_run(label: str) -> str:
    return label if label in ("O", "o") else f"I-{label}"


def _well_formed(labels: Sequence[str], begin: int, end: int, scheme: str) -> bool:
    previous = _at(labels, begin - 1) if scheme == "iob1" else "O"
    following = _at(labels, end) if scheme == "ioe1" else "O"
    opens = _may_follow(previous, labels[begin], scheme)
    closes = _may_follow(labels[end - 1], following, scheme)
    return opens and closes and not foreign_labels(labels[begin:end], scheme)


def _at(labels: Sequence[str], i: int) -> str:
    return labels[i] if 0 <= i < len(labels) else "O"


def _is_of(label: str, kind: str) -> bool:
    role, its_kind = parse_label(label)
    return role not in ("O", "") and its_kind == kind


def strict_spans(labels: Sequence[str], scheme: str) -> list[Span]:
    """The entities that seqeval's strict mode counts, which in IOB1 and IOE1 are not quite the well-formed ones.

    >>> strict_spans(["B-X", "I-X"], "iob1"), strict_spans(["E-X", "I-X"], "ioe1")
    ([Span(begin=1, end=2, type='X')], [Span(begin=1, end=2, type='X')])
    """
    found = []
    for begin, end, kind in spans(labels, None if scheme == "iob1" else scheme):
        first, last, following = (parse_label(_at(labels, i))[0] for i in (begin, end - 1, end))
        if (scheme, first) in (("iob1", "B"), ("ioe1", "E")) and not _is_of(_at(labels, begin - 1), kind):
            begin += 1
        unclosed = scheme == "iob1" and last == following == "B" and not _is_of(labels[end], kind)
        if begin < end and not unclosed and not foreign_labels(labels[begin:end], scheme):
            found.append(Span(begin, end, kind))
    return found


def convert(labels: Sequence[str], scheme: str) -> list[str]:
    """Spell the same entities in another scheme.

    Args:
        labels: Those of one sequence, in any scheme.
        scheme: The one wanted.

    Returns:
        A label for each token.

    >>> convert(["I-X", "I-X", "B-X", "O"], "bioes")
    ['B-X', 'E-X', 'S-X', 'O']
    """
    foreign_labels((), scheme)  # refuses an unknown scheme
    converted = list(labels)
    for begin, end, kind in spans(labels):
        prefixes = ["M" if scheme == "bmes" else "I"] * (end - begin)
        if scheme in ("bioes", "bmes"):
            prefixes = ["B", *prefixes[2:], "E"] if end - begin > 1 else ["S"]
        elif scheme == "bio" or (scheme == "iob1" and _is_of(_at(labels, begin - 1), kind)):
            prefixes[0] = "B"
        elif scheme == "ioe2" or (scheme == "ioe1" and _is_of(_at(labels, end), kind)):
            prefixes[-1] = "E"
        converted[begin:end] = [with_prefix(labels[begin], prefix) for prefix in prefixes]
    return converted


def conversions(label: str, before: Sequence[str], after: Sequence[str], own: str, scheme: str) -> set[str]:
    """What `convert` may make of a label of the scheme `own`, whose neighbours may each be any of several labels.

    >>> sorted(conversions("I-X", ["O", "I-X"], ["O"], "iob1", "bio"))
    ['B-X', 'I-X']
    """
    kind = parse_label(label)[1]

    def telling(neighbours: Sequence[str]) -> set[str]:
        """All those of another type have the effect of `O`."""
        return {each if _is_of(each, kind) else "O" for each in neighbours}

    before = [each for each in before if _may_follow(each, label, own)] or before
    after = [each for each in after if _may_follow(label, each, own)] or after
    return {convert([a, label, b], scheme)[1] for a in telling(before) for b in telling(after)}


def spread(labels: Sequence[str], sizes: Sequence[int], inside: str = "I") -> list[str]:
    """The same entities in the same scheme, after each token is cut into that many pieces.

    >>> spread(["S-X", "O", "B-Y"], [3, 2, 2])
    ['B-X', 'I-X', 'E-X', 'O', 'O', 'B-Y', 'I-Y']
    """
    pieces = []
    for label, size in zip(labels, sizes, strict=True):
        role, _ = parse_label(label)
        if size == 1 or role in ("O", ""):
            pieces += [label] * size
            continue
        end = "L" if label[0] in "LUlu" else "E"
        first = "B" if role in "BS" else inside
        last = inside if role in "BI" else end
        pieces += [with_prefix(label, prefix) for prefix in (first, *[inside] * (size - 2), last)]
    return pieces


def with_prefix(label: str, prefix: str) -> str:
    """The label with another first letter, in the case of its own."""
    return (prefix.lower() if label[0].islower() else prefix) + label[1:]
