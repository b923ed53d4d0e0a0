"""What a column of labels holds in each row: a class, a tag for each word, or spans."""

from collections.abc import Iterable, Sequence
from enum import IntEnum

from jcrf import schemes
from jcrf.data._cells import are_entity_tags, parse_list, split_tags
from jcrf.data._corpus import flatten
from jcrf.data._mentions import are_spans
from jcrf.data._sheet import SAMPLE, Sheet


class Shape(IntEnum):
    """In the order in which an object's keys are preferred as its label."""

    TAGS = 0
    SPANS = 1
    ONE = 2
    """A class, or the label of a token."""
    EMPTY_LISTS = 3
    SEVERAL = 4
    NOTHING = 5


def shape_of(sheet: Sheet, name: str, words: str | None, wants_tags: bool = False) -> Shape:
    """`words` is the column of the tokens or the text. Unless it `wants_tags`, only entity tags may share a string."""
    cells = dict(sheet.filled(name))
    if not cells:
        return Shape.NOTHING
    if not sheet.is_flat:
        return Shape.ONE
    if not sheet.holds_lists(name):
        strings = {row: split_tags(cell) for row, cell in cells.items() if isinstance(cell, str)}
        are_long = any(len(tags) > 1 for tags in strings.values())
        are_asked = wants_tags and _fit(sheet, words, strings)
        return Shape.TAGS if are_long and (are_asked or _are_entities(flatten(strings.values()))) else Shape.ONE
    values = {row: cell if sheet.is_typed else parse_list(cell) for row, cell in cells.items()}
    lists = {row: value for row, value in values.items() if isinstance(value, list) and value}
    if not lists:
        later = next((cell for cell in sheet.values(name) if cell), None)
        return Shape.EMPTY_LISTS if later is None else Shape.SPANS if are_spans(later) else Shape.TAGS
    if any(map(are_spans, lists.values())):
        return Shape.SPANS
    are_single = all(len(value) == 1 for value in lists.values())
    has_tokens = words is None or sheet.holds_lists(words)
    if wants_tags or has_tokens or _are_entities(map(str, flatten(lists.values()))):
        return Shape.TAGS
    return Shape.ONE if are_single else Shape.TAGS if _fit(sheet, words, lists) else Shape.SEVERAL


def _are_entities(tags: Iterable[str]) -> bool:
    distinct = set(tags)
    return distinct == {"O"} or are_entity_tags(distinct)


def _fit(sheet: Sheet, words: str | None, tags: dict[int, list]) -> bool:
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
    return shape == Shape.TAGS or (shape == Shape.ONE and _are_entities({"O", *sheet.strings(name)[:SAMPLE]} - {"?"}))


def share_types(tags: Iterable[str], others: Iterable[str]) -> bool:
    """Whether two columns hold entity tags of much the same types. One that is all `O` goes with any."""
    sides = set(tags), set(others)
    if not all(map(_are_entities, sides)) or sides[0] == sides[1] == {"O"}:
        return False
    ours, theirs = ({tag[2:] for tag in side if tag[2:]} for side in sides)
    return 2 * len(ours & theirs) >= min(len(ours), len(theirs))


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
