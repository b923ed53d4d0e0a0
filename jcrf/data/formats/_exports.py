"""The exports of labelling tools, as plain sheets: a text with its spans or its class, and what the tool doubts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from jcrf._errors import InputError
from jcrf.data._advice import Remarks, excerpt, refusal, setting
from jcrf.data._corpus import UNKNOWN, JsonObject
from jcrf.data._layout import Layout
from jcrf.data._names import LABELS, TEXTS, WORDS, first_of, key
from jcrf.data._sheet import Sheet
from jcrf.data.spans._mentions import Mention, are_spans

_ANSWERS = ("accept", "reject", "ignore")
_NOT_ANNOTATED = "not annotated"
_REPEATED = "a further annotation of a task"
_SPAN_TYPES = ("labels", "taxonomy")
_CLASS_TYPES = ("choices", "taxonomy")


class _Result(NamedTuple):
    """One thing that an annotator did in Label Studio: a region, or a choice."""

    value: JsonObject
    type: str
    control: str
    """The name of the control with which it was done: its `from_name`."""

    @property
    def is_read(self) -> bool:
        return self.type in ("", *(_SPAN_TYPES if "start" in self.value else _CLASS_TYPES))


def plain(sheet: Sheet, layout: Layout) -> Sheet:
    """The sheet as it is, unless its fields show it to be an export of Label Studio, doccano or Prodigy."""
    columns = sheet.columns
    has_inputs = first_of((*TEXTS, *WORDS, "vectors", key(layout.text or "")), columns) is not None
    if "annotation_id" in columns:
        return _label_studio_rows(sheet, layout)
    if not sheet.is_typed:
        return sheet
    if not has_inputs and any(isinstance(cell, dict) for cell in columns.get("data", ())):
        return _label_studio_tasks(sheet, layout)
    if not has_inputs and "data" in columns:  # doccano has called the text so
        return replace(sheet, columns={"text" if name == "data" else name: cells for name, cells in columns.items()})
    if any(cell in _ANSWERS for cell in columns.get("answer", ())) and "answer" not in (layout.label, layout.text):
        return _prodigy(sheet, layout)
    return sheet


def _doubted(sheet: Sheet, doubts: Sequence[str], labels: Sequence[str]) -> Sheet:
    """The tool's own fields are no inputs, and the rows in doubt have no labels."""
    none = None if sheet.is_typed else ""
    blanked = {
        name: [none if doubt else cell for cell, doubt in zip(sheet.columns[name], doubts, strict=True)]
        for name in labels
    }
    return replace(sheet, columns={**sheet.columns, **blanked}, doubts=doubts, has_fixed_fields=True)


def _label_columns(sheet: Sheet, layout: Layout) -> list[str]:
    return [name for name in sheet.columns if name in (*LABELS, key(layout.label or ""))]


def _prodigy(sheet: Sheet, layout: Layout) -> Sheet:
    """An accepted example with no spans has no entities. One that was only accepted or rejected vouches for its own."""
    columns = dict(sheet.columns)
    if "accept" in columns and not any(columns.get("spans", ())):
        columns = {name: cells for name, cells in columns.items() if name != "spans"} | {"label": columns["accept"]}
    elif "spans" in columns or not _label_columns(sheet, layout):
        nothing = [None] * len(sheet)
        rows = zip(*(columns.get(name, nothing) for name in ("spans", "_view_id", "text")), strict=True)
        columns["spans"] = [
            [*spans, Mention(0, len(str(text)), UNKNOWN)] if view == "ner" and are_spans(spans) else spans or []
            for spans, view, text in rows
        ]
    doubts = ["rejected or ignored" if answer in _ANSWERS[1:] else "" for answer in columns["answer"]]
    sheet = replace(sheet, columns=columns)
    return _doubted(sheet, doubts, _label_columns(sheet, layout))


def _label_studio_rows(sheet: Sheet, layout: Layout) -> Sheet:
    """JSON-MIN and CSV have a row for each annotation, of which a task's first counts. One with no spans has none."""
    seen: set[object] = set()
    doubts = []
    tasks = sheet.strings("id") if "id" in sheet.columns else range(len(sheet))
    for task, annotation in zip(tasks, sheet.strings("annotation_id"), strict=True):
        if annotation:
            doubts.append(_REPEATED if task in seen else "")
            seen.add(task)
        else:
            doubts.append(_NOT_ANNOTATED)
    spanned = [name for name in sheet.columns if sheet.holds_lists(name) and any(map(are_spans, sheet.values(name)))]
    spans = {name: [_regions(cell) for cell in sheet.values(name)] for name in spanned}
    if spans:  # the cells now have types, whatever the format
        sheet = replace(sheet, columns={**sheet.columns, **spans}, is_typed=True)
    return _doubted(sheet, doubts, [*spanned, *_label_columns(sheet, layout)])


def _regions(cell: object) -> object:
    return [_region(each) for each in cell] if isinstance(cell, list) else cell or []


def _region(value: object) -> object:
    """One that was marked but given no label is unknown. In a taxonomy, the label is the last of its path."""
    if not isinstance(value, dict) or "start" not in value:
        return value
    return {**value, "labels": value.get("labels") or _leaves(value.get("taxonomy")) or [value.get("label", UNKNOWN)]}


def _leaves(paths: object) -> list[object]:
    return [path[-1] for path in paths if isinstance(path, list) and path] if isinstance(paths, list) else []


def _label_studio_tasks(sheet: Sheet, layout: Layout) -> Sheet:
    """Of a task's annotations, the one that is marked as the truth counts, or else the first that was not skipped."""
    tasks = [dict(zip(sheet.columns, cells, strict=True)) for cells in zip(*sheet.columns.values(), strict=True)]
    remarks = Remarks()
    results = [_results(task, sheet.where(row), remarks) for row, task in enumerate(tasks)]
    controls = {key(each.control) for own in results for each in own or ()}
    chosen = key(layout.label) if layout.label and key(layout.label) in controls else None
    results = [own and [each for each in own if chosen in (None, key(each.control))] for own in results]
    _check_types(sheet, results)
    values = [[each.value for each in own or ()] for own in results]
    spans = [[_region(value) for value in own if "start" in value] for own in values]
    classes = [[name for value in own for name in _classes(value)] for own in values]
    by_class = "text" in layout.columns if layout.columns else any(classes) and not any(spans)
    passed = "spans" if by_class else "choices"
    others = spans if by_class else classes
    for row, own_others in enumerate(others):
        if own_others:
            remarks.add(sheet.where(row), f"a task has {passed} too, which are passed over")
    data = [_task_data(task["data"]) for task in tasks]
    names = dict.fromkeys(name for fields in data for name in fields)
    columns: dict[str, Sequence[object]] = {name: [fields.get(name) for fields in data] for name in names}
    columns |= {name: cells for name, cells in sheet.columns.items() if name == "id" or name.startswith("prediction_")}
    columns |= {"prediction": sheet.columns["prediction"]} if "prediction" in sheet.columns else {}
    labels = classes if by_class else spans
    doubts = [
        _NOT_ANNOTATED if own is None or (by_class and not labels[row]) else "" for row, own in enumerate(results)
    ]
    sheet = replace(sheet, columns={chosen or "label": labels, **columns}, remarks=remarks)
    return _doubted(sheet, doubts, [chosen or "label"])


def _task_data(data: Mapping[str, object]) -> dict[str, object]:
    """A lone string is the text, whatever its key."""
    fields = {key(name): value for name, value in data.items() if key(name) not in LABELS}
    texts = [value for value in fields.values() if isinstance(value, str)]
    return {"text": texts[0]} | fields if len(texts) == 1 else fields


def _results(task: JsonObject, where: str, remarks: Remarks) -> list[_Result] | None:
    """Those with a value. None where the task was not annotated."""
    try:
        task["data"].items()  # raises unless it is an object
        given = task.get("annotations") or task.get("completions") or []
        done = [each for each in given if not (each.get("was_cancelled") or each.get("skipped"))]
        if not done:
            return None
        results = max(done, key=lambda each: bool(each.get("ground_truth")))["result"]
        valued = [
            _Result({**each["value"]}, key(each.get("type", "")), each.get("from_name", "").strip())
            for each in results
            if "value" in each
        ]
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{where}: is not a task as Label Studio exports them: {excerpt(task)}") from None
    if len(done) > 1:
        remarks.add(where, "a task has several annotations; the ground truth, or else the first, counts")
    remarks += [(where, "a relation is passed over")] * (len(results) - len(valued))
    return valued


def _classes(value: Mapping[str, object]) -> list[object]:
    choices = value.get("choices")
    if "start" in value:
        return []
    return choices if isinstance(choices, list) else _leaves(value.get("taxonomy"))


def _check_types(sheet: Sheet, results: Sequence[list[_Result] | None]) -> None:
    for row, own in enumerate(results):
        for result in own or ():
            if not result.is_read:
                problem = f"{sheet.where(row)}: has a result of the type {result.type!r}, which is not read"
                controls = {each.control for some in results for each in some or () if each.is_read} - {""}
                readings = {f"only {name}": setting("label", name) for name in sorted(controls)}
                raise refusal(problem, readings) if readings else InputError(f"{problem}; labels and choices are")
