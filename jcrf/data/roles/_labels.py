"""Which columns are the label, its further layers, and the weight."""

from jcrf._errors import InputError
from jcrf.data._advice import refusal, setting
from jcrf.data._cells import are_entity_tags
from jcrf.data._names import LABELS, POSITION, key
from jcrf.data.roles._pool import Pool
from jcrf.data.roles._shapes import Shape, are_entities, is_layer_beside, may_be_tags, shape_of, tags_of


def label_column(pool: Pool, word: str | None, text: str | None, labelled: bool) -> str | None:
    """The column that the settings name, or else that the format offers, or else one with a usual name or place.

    Args:
        pool: The sheet's columns.
        word: The column of the tokens, if there is one.
        text: The column of a text, if there is one.
        labelled: Whether it is an error to find no label.
    """
    sheet = pool.sheet
    layout = pool.layout
    named = pool.named(layout.label) if sheet.has_header or layout.label in sheet.columns else None
    if named:
        return named
    stated = pool.stated_as("label")
    if stated:
        return stated[-1]
    if layout.label and sheet.has_fixed_fields and not sheet.is_flat:  # no other field stands for this one
        return sheet.require(layout.label) if labelled else None
    if sheet.label_choices:
        if len(sheet.label_choices) > 1 and labelled:
            raise _choice_of_label(f"{sheet.source}: has several layers of annotations", list(sheet.label_choices))
        return sheet.label_choices[0]

    inputs = {word, text, *map(key, pool.picked or ()), *(pool.numeric or ())}
    spare = [name for name in pool.free if name not in inputs]
    candidates = _usual_labels(pool, spare, word or text)
    if not candidates and sheet.is_flat and not layout.is_settled:
        candidates = [name for name in spare if _holds_entities(pool, name, word or text)]
        if len(candidates) > 1 and labelled:
            raise _choice_of_label(f"{sheet.source}: has several columns of entities", candidates)
    if candidates:
        return candidates[0]
    if labelled:
        raise _no_label(pool)
    return None


def _usual_labels(pool: Pool, spare: list[str], words: str | None) -> list[str]:
    """The spare columns that a label's name or place suits, the best first."""
    sheet = pool.sheet
    usual = [name for name in LABELS if name in spare]
    if sheet.is_typed:
        shapes = {name: shape_of(sheet, name, words) for name in usual}
        preferred = Shape.ONE if pool.main_input == "text" else None
        return sorted(usual, key=lambda name: (shapes[name] != preferred, shapes[name]))
    if sheet.is_flat or sheet.has_fixed_fields:
        return usual
    return usual + [name for name in reversed(spare) if name != "weight" and not POSITION.fullmatch(name)]


def _holds_entities(pool: Pool, name: str, words: str | None) -> bool:
    shape = shape_of(pool.sheet, name, words)
    if shape == Shape.SPANS:
        sample = str(pool.sheet.filled(name)).lower()
        return any(word in sample for word in ("start", "begin", "offset"))
    return are_entity_tags(tags_of(pool.sheet, name, shape))


def _choice_of_label(problem: str, names: list[str]) -> InputError:
    return refusal(problem, {name: setting("label", name) for name in names})


def _no_label(pool: Pool) -> InputError:
    sheet = pool.sheet
    if not sheet.has_header and not sheet.is_flat:
        return InputError(
            f"{sheet.where(0)}: has one column; each line needs a token and a label, with a tab or spaces between. "
            "For commas or semicolons, name the file .csv, and give it a header"
        )
    return InputError(
        f"{sheet.source}: has no column {pool.layout.label or 'label'!r} among {', '.join(sheet.columns)[:200]}; "
        "name the label's in data.label, or if the file has no header, name all in order in data.columns. "
        "An HMM with model.states needs no labels"
    )


def further_layers(pool: Pool, label: str, shape: Shape, words: str | None) -> list[str]:
    """The other columns that hold further entities of the label's types, or entities around all the label's."""
    sheet = pool.sheet
    stated = pool.stated_as("label")
    if label in stated and len(stated) > 1:
        return [name for name in stated if name != label]
    if pool.layout.label or pool.picked is not None or not pool.layout.checks or sheet.has_fixed_fields:
        return []
    others = [name for name in pool.unstated if name != words]
    if shape == Shape.SPANS:
        return [name for name in others if name in LABELS and shape_of(sheet, name, words).is_of_spans]
    others = [name for name in others if shape_of(sheet, name, words) == shape and may_be_tags(sheet, name, shape)]
    if not others or shape not in (Shape.TAGS, Shape.ONE):
        return []
    tags = tags_of(sheet, label, shape)
    distinct = set(tags)
    if not are_entities(distinct):
        return []
    layers = []
    for name in reversed(others):
        own = tags_of(sheet, name, shape)
        if is_layer_beside(tags, own, known=distinct):
            layers.append(name)
            distinct |= set(own)
    return layers


def weight_column(pool: Pool) -> str | None:
    """The column that the settings name, or else `weight`, unless they make that an input or leave it out."""
    layout = pool.layout
    stated = pool.stated_as("weight")
    if stated:
        return stated[0]
    is_input = "weight" in pool.stated or "weight" in (layout.numeric or ())
    is_wanted = layout.columns is None or "weight" in layout.columns or pool.sheet.is_typed
    return "weight" if "weight" in pool.free and is_wanted and not is_input else None
