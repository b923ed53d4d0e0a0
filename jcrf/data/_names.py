"""The usual names of columns and keys. Each list is in the order of preference."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile

CLASSES = ("label", "class", "category", "target")
TAGS = ("tags", "ner_tags", "labels", "label", "ner", "tag", "ner_tag")
SPANS = ("spans", "entities", "ents", "annotations")
LABELS = tuple(dict.fromkeys(("gold", *CLASSES, *TAGS, *SPANS, "cats")))
TEXTS = ("text", "sentence", "content")
WORDS = ("tokens", "words", "word", "token", "form")
PREDICTION = "prediction"

_NUMBERED = r"[ _.-]?(?:id|idx|index|no\.?|nr|num|number|#)?"
SEQUENCE = re.compile(
    r"(?:(?P<sure>sent(?:ence)?|seq(?:uence)?)|(?P<likely>series|trial|recording|episode|trajectory|utterance)"
    rf"|session|run|track|doc(?:ument)?|subject|participant|patient|user|file(?:name)?){_NUMBERED}|id"
)
DOCUMENT = re.compile(rf"(?:doc(?:ument)?|article|file(?:name)?|note|report|abstract){_NUMBERED}|pmid")
IDENTIFIER = re.compile(r"(?:.*[ _.-])?(?:id|idx|index|uid|guid)|pmid")
ROW_NUMBER = re.compile(r"id|unnamed: \d+|__index_level_\d+__")
OFFSET = re.compile(r"(?:char_)?(?:start|begin|end)(?:_char|_offset)?")
POSITION = re.compile(
    r"(?:.*[ _.-])?(?:id|idx|index|no\.?|nr|num|number|row|line|step|frame|sample|tick)"
    r"|[int#]|(?:date)?[ _]?time(?:[ _]?st(?:ep|amp))?(?:[ _(].*)?|date"
    rf"|{OFFSET.pattern}"
)
ANSWER = re.compile(
    r"(?:prediction_)?(?:second_)?(?:probability|rank\d+|prediction)"
    r"|prediction_(?:tokens|entities|marginals|top_k|explanations|second_label)"
)
"""The names under which `jcrf tag` adds its answers."""


def key(name: str) -> str:
    """A name as it is compared."""
    return name.strip().casefold()


def first_of(usual: Iterable[str], names: Iterable[str]) -> str | None:
    """The name that comes first among the usual ones."""
    known = {key(name): name for name in names}
    return next((known[name] for name in usual if name in known), None)


def identifier(name: str) -> str:
    """The name of an input, as templates can spell it.

    >>> identifier("pos tag"), identifier("label")
    ('pos_tag', 'label_')
    """
    return f"{name}_" if name in ("label", "weight") else re.sub(r"^(?=\d)|\W+", "_", name)


def answer_columns(keys: Sequence[str]) -> list[str]:
    """The columns that an earlier tagging added."""
    if PREDICTION not in keys:
        return []
    before = takewhile(ANSWER.fullmatch, reversed(keys[: keys.index(PREDICTION)]))
    return [*before, PREDICTION]


def spelled_alike(labels: Collection[str]) -> list[str]:
    """The labels that differ from another only in case. Single letters often mean to."""
    counts = Counter(label.lower() for label in labels)
    return [label for label in labels if counts[label.lower()] > 1 and len(label) > 1]
