"""What a column of labels holds in each row: a class, a tag for each word, or spans."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from enum import IntEnum

from jcrf import schemes
from jcrf.data._cells import are_entity_tags, parse_list, split_tags
from jcrf.data._corpus import UNKNOWN, flatten
from jcrf.data._sheet import SAMPLE, Sheet
from jcrf.data.spans._mentions import are_spans, mentions_in
from jcrf.data.spans._offsets import misfits
from jcrf.data.text._raw import token_spans


class Shape(IntEnum):
    """In the order in which an object's keys are preferred as its label."""

    TAGS = 0
    SPANS = 1
    ONE = 2
    """A class, or the label of a token."""
    EMPTY_LISTS = 3
    SEVERAL = 4
    """Classes of one example."""
    NOTHING = 5

    @property
    def is_of_spans(self) -> bool:
        """A column of empty lists has no spans, where it could have had some."""
        return self in (Shape.SPANS, Shape.EMPTY_LISTS)


def shape_of(sheet: Sheet, name: str, words: str | None, wants_tags: bool = False) -> Shape:
    """What a column would hold as the label, by its first cells.

    Args:
        sheet: The sheet.
        name: The column.
        words: The column of the tokens or the text, if there is one.
        wants_tags: Whether any tags may share a string, with spaces between. Otherwise only entity tags may.
    """
    cells = dict(sheet.filled(name))
    if not cells:
        return Shape.NOTHING
    if not sheet.is_flat:
        return Shape.ONE
    if not sheet.holds_lists(name):
        strings = {row: split_tags(cell) for row, cell in cells.items() if isinstance(cell, str)}
        are_long = any(len(tags) > 1 for tags in strings.values())
        are_asked = wants_tags and _fit(sheet, words, strings)
        return Shape.TAGS if are_long and (are_asked or are_entities(flatten(strings.values()))) else Shape.ONE
    values = {row: cell if sheet.is_typed else parse_list(cell) for row, cell in cells.items()}
    lists = {row: value for row, value in values.items() if isinstance(value, list) and value}
    if not lists:
        later = next((cell for cell in sheet.values(name) if cell), None)
        if later is None:
            return Shape.EMPTY_LISTS
        return Shape.SPANS if are_spans(later) else Shape.TAGS
    if any(map(are_spans, lists.values())):
        return Shape.SPANS
    has_tokens = words is None or sheet.holds_lists(words)
    if wants_tags or has_tokens or are_entities(map(str, flatten(lists.values()))):
        return Shape.TAGS
    if all(len(value) == 1 for value in lists.values()):
        return Shape.ONE
    return Shape.TAGS if _fit(sheet, words, lists) else Shape.SEVERAL


def are_entities(tags: Iterable[str]) -> bool:
    """As `are_entity_tags`, but they may all be `O`."""
    distinct = set(tags)
    return distinct == {"O"} or are_entity_tags(distinct)


def _fit(sheet: Sheet, words: str | None, tags: Mapping[int, Sized]) -> bool:
    """Whether most rows have a tag for each word, or for each character."""
    if words is None or sheet.holds_lists(words):
        return True
    texts = sheet.strings(words)
    return 2 * sum(len(own) in (len(texts[row].split()), len(texts[row])) for row, own in tags.items()) > len(tags)


def tags_of(sheet: Sheet, name: str, shape: Shape) -> Sequence[str]:
    """The tags of all the rows, end to end."""
    if shape != Shape.TAGS:
        return sheet.strings(name)
    rows = (split_tags(cell) if isinstance(cell, str) else cell for cell in sheet.values(name))
    return list(map(str, flatten(row for row in rows if isinstance(row, list))))


def may_be_tags(sheet: Sheet, name: str, shape: Shape) -> bool:
    """Whether the first cells leave it open that the column holds entity tags."""
    return shape == Shape.TAGS or (
        shape == Shape.ONE and are_entities({"O", *sheet.strings(name)[:SAMPLE]} - {UNKNOWN})
    )


def share_types(tags: Iterable[str], others: Iterable[str]) -> bool:
    """Whether two columns hold entity tags of much the same types. One that is all `O` goes with any."""
    tags = set(tags)
    others = set(others)
    if not (are_entities(tags) and are_entities(others)) or tags == others == {"O"}:
        return False
    ours = {tag[2:] for tag in tags} - {""}
    theirs = {tag[2:] for tag in others} - {""}
    return 2 * len(ours & theirs) >= min(len(ours), len(theirs))


def is_layer_beside(tags: Sequence[str], others: Sequence[str], known: Iterable[str]) -> bool:
    """Whether two columns of tags are layers of entities, and not copies. `known` has the tags of the layers so far."""
    return (share_types(known, others) and not repeats_entities(tags, others)) or lie_inside(tags, others)


def repeats_entities(tags: Sequence[str], others: Sequence[str]) -> bool:
    """Whether many entities are in both columns, as they are in a copy or a prediction, and never in two layers."""
    ours = set(schemes.spans(tags))
    theirs = set(schemes.spans(others))
    return 5 * len(ours & theirs) > min(len(ours), len(theirs))


def lie_inside(tags: Sequence[str], others: Sequence[str]) -> bool:
    """Whether each entity is a part of one in the other column. Phrases, such as `B-NP`, are no entities."""
    names = set(others)
    if not are_entity_tags(names) or any(name[2:] == "NP" for name in names) or len(tags) != len(others):
        return False
    around = {token: span for span in schemes.spans(others) for token in range(span.begin, span.end)}
    pairs = [(span, around.get(span.begin)) for span in schemes.spans(tags)]
    return bool(pairs) and all(outer and span.end <= outer.end and span[:2] != outer[:2] for span, outer in pairs)


def spans_fit_tokens(sheet: Sheet, label: str, word: str, text: str) -> bool:
    """For rows with both tokens and a text: whether all the spans fit the tokens, and many do not fit the text."""
    count = 0
    num_misfits = 0
    for row, (spans, tokens, raw) in enumerate(zip(*map(sheet.values, (label, word, text)), strict=True)):
        if are_spans(spans) and isinstance(tokens, list) and isinstance(raw, str):
            mentions = mentions_in(spans, raw, sheet.where(row), lambda _: None)
            if any(mention.end > len(tokens) for mention in mentions):
                return False
            count += len(mentions)
            num_misfits += misfits(mentions, raw, token_spans(raw))
    return 4 * num_misfits > count
