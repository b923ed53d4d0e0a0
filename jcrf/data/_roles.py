"""The one place that gives each column its role: input, label, sequence, document, weight, or skipped.

The settings come first, then the format's convention, and then the usual names. `_checks` refuses a result that is in
doubt, and `Roles.settled` gives the settings with which other files are read alike.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from jcrf._errors import InputError
from jcrf.data import _counting, _names, _sequences
from jcrf.data._cells import are_entity_tags, are_numbers, are_prose, are_ranked
from jcrf.data._layout import Layout, input_names, names_for, refusal, setting
from jcrf.data._mentions import are_spans
from jcrf.data._names import LABELS, TEXTS, WORDS, first_of, identifier, key
from jcrf.data._shapes import Shape, lie_inside, may_be_tags, repeats_entities, shape_of, share_types, tags_of
from jcrf.data._sheet import Sheet

VECTORS = "vectors"
"""The key under which an object has its numbers."""
_SPANS = Shape.SPANS, Shape.EMPTY_LISTS


@dataclass(frozen=True)
class Roles:
    """Columns are named by their keys in the sheet. Those that are not named here are skipped."""

    inputs: Mapping[str, str] = field(default_factory=dict)
    """The column for each name that templates see. The words or the text come first."""
    numbers: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    """Several are layers of entities."""
    sequence: tuple[str, ...] = ()
    document: str | None = None
    weight: str | None = None
    vectors: str | None = None
    has_sequence_rows: bool = False
    """Whether a row is a whole sequence, and not a token or an example."""

    @property
    def are_words(self) -> bool:
        return next(iter(self.inputs), None) == "word"

    def by_column(self, sheet: Sheet) -> dict[str, str]:
        """Each column's role, as `data.roles` has it."""
        roles = dict.fromkeys(sheet.columns, "skip")
        roles |= dict.fromkeys(self.sequence, "sequence") | dict.fromkeys(self.labels, "label")
        roles |= dict.fromkeys([*self.inputs.values(), *self.numbers, self.vectors or ""], "input")
        roles |= {self.document or "": "document", self.weight or "": "weight"}
        return {name: roles[name] for name in sheet.columns}

    def in_order(self, sheet: Sheet) -> tuple[str, ...]:
        """As `data.columns` names the columns of a file with no header."""
        names = {column: name for name, column in self.inputs.items()}
        names |= dict.fromkeys(self.labels, "label") | {self.weight or "": "weight"}
        return tuple(names.get(column, "_") for column in sheet.columns)

    def settled(self, sheet: Sheet, layout: Layout) -> Layout:
        """The layout with nothing left to infer."""
        label_names = layout.label_names or sheet.label_names
        roles = tuple(self.by_column(sheet).items())
        layout = layout._replace(format=sheet.format, label_names=label_names, roles=roles, is_settled=True)
        if not sheet.is_flat and not sheet.is_closed:
            return layout._replace(columns=self.in_order(sheet))
        if not sheet.is_flat and "_" in (layout.columns or ()):
            return layout
        if sheet.has_header:
            columns = (*self.inputs, "label", *["weight"] * bool(self.weight))
            layout = layout._replace(columns=columns, label=next(iter(self.labels), layout.label))
        if not sheet.is_flat or self.has_sequence_rows:
            return layout
        main = next((self.inputs[name] for name in ("word", "text") if name in self.inputs), None)
        text = main if sheet.has_header and (main not in WORDS or "text" in self.inputs) else None
        return layout._replace(text=text, sequence=self.sequence, numeric=self.numbers)


def decide(sheet: Sheet, layout: Layout, labelled: bool) -> Roles:
    """The roles of a sheet's columns.

    Args:
        sheet: One with some rows.
        layout: The user's settings, or those that an earlier file settled.
        labelled: Whether the sheet must have labels.
    """
    if not sheet.is_flat and layout.columns and _goes_by_place(sheet, layout.columns):
        return _by_place(sheet, layout.columns, labelled)
    columns = layout.columns or ()
    if not sheet.is_flat and len(columns) > 1 and "label" not in columns and layout.label is None:
        layout = layout._replace(columns=columns[:-1], label=columns[-1])  # picked fields have the label last
    roles = _Inference(sheet, layout, labelled).roles()
    for name in roles.labels:
        if name in roles.inputs.values():
            raise InputError(f"{sheet.source}: {name!r} is both an input and the label; see data.columns")
    return roles


def _goes_by_place(sheet: Sheet, columns: Sequence[str]) -> bool:
    """A header wins, if it has all the inputs, unless the names agree with it."""
    if not sheet.has_header:
        return True
    if sheet.format != "conll":
        return "_" in columns
    keys = [name for name in sheet.columns if name not in _names.answer_columns(list(sheet.columns))]
    spelled = ["word" if name == first_of((*WORDS, "text"), keys) else identifier(name) for name in keys]
    inputs = input_names(columns)
    agree = len(keys) == len(columns) and all(spelled[columns.index(name)] == name for name in inputs)
    return agree or not set(inputs) <= set(spelled)


def _by_place(sheet: Sheet, columns: Sequence[str], labelled: bool) -> Roles:
    keys = list(sheet.columns)
    if len(keys) > len(columns) and (sheet.is_closed or _was_tagged(sheet, columns, labelled)):
        keys = keys[: len(columns)]
    pairs = list(zip(names_for(len(keys), columns, labelled, sheet.where(0)), keys, strict=True))
    if labelled and "label" not in columns:
        raise InputError(f"{sheet.source}: no column is named label; see data.columns")
    return Roles(
        inputs={name: column for name, column in pairs if name in input_names(columns)},
        labels=tuple(column for name, column in pairs if name == "label"),
        weight=dict(pairs).get("weight"),
    )


def _was_tagged(sheet: Sheet, columns: Sequence[str], labelled: bool) -> bool:
    """Whether the further columns are an earlier tagging's: probabilities, and labels that are mostly right."""
    if sheet.has_header:
        return len(_names.answer_columns(list(sheet.columns))) == len(sheet.columns) - len(columns)
    if labelled or "label" not in columns:
        return False
    cells = list(sheet.columns.values())
    *ranks, predicted = cells[len(columns) :]
    right = sum(map(str.__eq__, cells[columns.index("label")], predicted))
    return 2 * right >= len(predicted) and all(map(are_ranked, ranks))


class _Inference:
    """Gives out the columns one role at a time. `free` has those that are left."""

    def __init__(self, sheet: Sheet, layout: Layout, labelled: bool) -> None:
        self.sheet = sheet
        self.layout = layout
        self.labelled = labelled
        self.picked = None if layout.columns is None else input_names(layout.columns)
        self.numeric = None if layout.numeric is None else set(map(key, layout.numeric))
        self.wanted = self.picked[0] if self.picked else None
        self.stated = {name: role for name, role in layout.roles if name in sheet.columns}
        if layout.is_settled:  # its other keys say all the rest
            self.stated = {name: role for name, role in self.stated.items() if role in ("label", "document", "weight")}
        answers = _names.answer_columns(list(sheet.columns))
        self.free = [
            name for name in sheet.columns if name not in answers and self.stated.get(name, "input") == "input"
        ]

    def roles(self) -> Roles:
        sheet = self.sheet
        word, text = self._words_and_text()
        label = self._label(word, text)
        wants_tags = self.wanted not in (None, "text")
        shape = Shape.NOTHING if label is None else shape_of(sheet, label, word or text, wants_tags)
        self._take(label)
        labels = () if label is None else (label, *self._further_layers(label, shape, word or text))
        self._take(*labels)
        weight = self._weight()
        self._take(weight)
        vectors = VECTORS if sheet.is_typed and VECTORS in self.free else None
        self._take(vectors)
        roles = Roles(labels=labels, weight=weight, vectors=vectors)
        if not sheet.is_flat:
            return self._of_tokens(roles, word or text)
        if self._has_sequence_rows(shape, word, text, vectors):
            return self._of_sequences(roles, shape, word, text)
        return self._of_rows(roles, word, text)

    def _take(self, *names: str | None) -> None:
        self.free = [name for name in self.free if name not in names]

    def _with_role(self, role: str) -> list[str]:
        return [name for name, own in self.stated.items() if own == role]

    def _named(self, name: str | None) -> str | None:
        """The column that a setting names. Only an earlier file's may be missing."""
        if name is None or (self.layout.is_settled and key(name) not in self.sheet.columns):
            return None
        return self.sheet.require(name)

    def _words_and_text(self) -> tuple[str | None, str | None]:
        """The columns that may be the main input: that of the tokens, and that of a text."""
        sheet = self.sheet
        if not sheet.has_header and not sheet.is_flat:
            sequences = _sequences.sequence_of_rows(sheet, (), are_words=True)
            counters = [name for name in self.free[:-2] if self._is_position(name, sequences, are_words=True)]
            return next((name for name in self.free if name not in counters), None), None
        text = self._named(self.layout.text)
        if text is not None:
            return None, text
        free = [name for name in self.free if name != key(self.layout.label or "")]
        words = [name for name in free if name in WORDS and not self._holds_objects(name)]
        text = first_of(TEXTS, free)
        if self.picked is not None and self.wanted not in ("word", "text", *WORDS) and not sheet.is_typed:
            picked = list(map(key, self.picked))
            words = [name for name in words if name in picked or "word" in picked]
            text = first_of(["text"], picked)
        return first_of(WORDS, words), text

    def _holds_objects(self, name: str) -> bool:
        return any(cell and are_spans(cell) for _, cell in self.sheet.filled(name))

    def _label(self, word: str | None, text: str | None) -> str | None:
        sheet = self.sheet
        named = self._named(self.layout.label) if sheet.has_header else None
        stated = self._with_role("label")
        if named or stated:
            return named or stated[-1]
        if self.layout.label and sheet.is_closed and not sheet.is_flat:  # no other field stands for this one
            return sheet.require(self.layout.label) if self.labelled else None
        picked = {key(name) for name in (*(self.picked or ()), *(self.layout.numeric or ()))}
        spare = [name for name in self.free if name not in (word, text, *picked)]
        if len(sheet.label_choices) > 1 and self.labelled:
            readings = {name: setting("label", name) for name in sheet.label_choices}
            raise refusal(f"{sheet.source}: has several layers of annotations", readings)
        if sheet.label_choices:
            return sheet.label_choices[0]
        usual = [name for name in LABELS if name in spare]
        if sheet.is_typed:
            shapes = {name: shape_of(sheet, name, word or text) for name in usual}
            preferred = (Shape.ONE,) if self.wanted == "text" else ()
            usual.sort(key=lambda name: (shapes[name] not in preferred, shapes[name]))
        elif not sheet.is_flat and not sheet.is_closed:
            usual += [name for name in reversed(spare) if name != "weight" and not _names.POSITION.fullmatch(name)]
        if not usual and sheet.is_flat and not self.layout.is_settled:
            usual = [name for name in spare if self._holds_entities(name, word or text)]
            if len(usual) > 1 and self.labelled:
                readings = {name: setting("label", name) for name in usual}
                raise refusal(f"{sheet.source}: has several columns of entities", readings)
        if usual or not self.labelled:
            return next(iter(usual), None)
        if not sheet.has_header and not sheet.is_flat:
            raise InputError(f"{sheet.where(0)}: has one column; each line needs a token and a label")
        raise InputError(
            f"{sheet.source}: has no column {self.layout.label or 'label'!r} among {', '.join(sheet.columns)[:200]}; "
            "name the label's in data.label, or if the file has no header, name all in order in data.columns. "
            "An HMM with model.states needs no labels"
        )

    def _holds_entities(self, name: str, words: str | None) -> bool:
        shape = shape_of(self.sheet, name, words)
        if shape == Shape.SPANS:
            return any(word in str(self.sheet.filled(name)).lower() for word in ("start", "begin", "offset"))
        return are_entity_tags(tags_of(self.sheet, name, shape))

    def _further_layers(self, label: str, shape: Shape, words: str | None) -> list[str]:
        """The other columns that hold further entities of the label's types, or entities around all the label's."""
        sheet = self.sheet
        layout = self.layout
        stated = [name for name in self._with_role("label") if name != label]
        if stated and label in self._with_role("label"):
            return stated
        if layout.label or self.picked is not None or not layout.checks or sheet.is_closed:
            return []
        others = [name for name in self.free if name not in self.stated and name != words]
        if shape == Shape.SPANS:
            return [name for name in others if name in LABELS and shape_of(sheet, name, words) in _SPANS]
        others = [name for name in others if shape_of(sheet, name, words) == shape and may_be_tags(sheet, name, shape)]
        if not others:
            return []
        tags = tags_of(sheet, label, shape)
        distinct = set(tags)
        if shape > Shape.ONE or not (distinct == {"O"} or are_entity_tags(distinct)):
            return []
        columns = {name: tags_of(sheet, name, shape) for name in others}
        layers: list[str] = []
        for name, own in reversed(columns.items()):
            if (share_types(distinct, own) and not repeats_entities(tags, own)) or lie_inside(tags, own):
                layers.append(name)
                distinct |= set(own)
        return layers

    def _weight(self) -> str | None:
        layout = self.layout
        stated = self._with_role("weight")
        is_input = "weight" in self.stated or "weight" in (layout.numeric or ())
        is_wanted = layout.columns is None or "weight" in layout.columns or self.sheet.is_typed
        if stated:
            return stated[0]
        return "weight" if "weight" in self.free and is_wanted and not is_input else None

    def _is_position(self, name: str, sequences: np.ndarray, are_words: bool) -> bool:
        if name in self.stated or not (self.layout.checks or self.sheet.has_header):
            return False
        return _sequences.is_position(name, self.sheet.strings(name), sequences, are_words)

    def _picked_columns(self, main: str | None, taken: Sequence[str] = ()) -> dict[str, str]:
        """The column for each input that `data.columns` names, but for the words or the text."""
        sheet = self.sheet
        spelled = {identifier(name): name for name in sheet.columns}
        names = [*(self.picked or ()), *(self.layout.numeric or ())]
        others = [name for name in names if not (main and key(name) in ("word", "text", main))]
        return {
            name: key(name) if key(name) in sheet.columns else spelled.get(name) or sheet.require(name)
            for name in others
            if key(name) not in taken and name not in map(key, self.layout.sequence or ())
        }

    def _informative(self, main: str | None, sequence: Sequence[str], are_words: bool) -> list[str]:
        """The free columns, without those that only say where a row is, unless they are all that there is."""
        sheet = self.sheet
        if sheet.is_closed:
            return [name for name in self.free if name in self.stated]
        names = [name for name in self.free if name in self.stated or not _names.ROW_NUMBER.fullmatch(name)]
        if sheet.is_typed:
            names = [name for name in names if not any(isinstance(cell, list | dict) for _, cell in sheet.filled(name))]
        sequences = _sequences.sequence_of_rows(sheet, sequence, are_words)
        idle = {name for name in names if self._is_position(name, sequences, are_words)}
        if main and are_words and self.layout.checks:
            for pair in pairwise(names):
                if _sequences.are_offsets(*map(sheet.strings, (*pair, main))):
                    idle |= set(pair) - set(self.stated)
        return [name for name in names if name not in idle] or ([] if main else names)

    def _of_tokens(self, roles: Roles, word: str | None) -> Roles:
        """Where the syntax marks the sentences, every input is text."""
        self._take(word)
        inputs = {} if word is None else {"word": word}
        if self.picked is not None:
            return replace(roles, inputs=inputs | self._picked_columns(word))
        others = self._informative(word, (), are_words=True)
        names = map(identifier, others) if self.sheet.has_header else (f"col{int(name) - 1}" for name in others)
        return replace(roles, inputs=inputs | dict(zip(names, others, strict=True)))

    def _has_sequence_rows(self, shape: Shape, word: str | None, text: str | None, vectors: str | None) -> bool:
        sheet = self.sheet
        main = word or text
        if self.wanted == "text" or self.layout.numeric:
            return False
        if main is None:
            return vectors is not None and any(are_spans(cell) for _, cell in sheet.filled(vectors))
        if shape == Shape.TAGS or shape in _SPANS:
            return True
        if sheet.holds_lists(main):
            return text is None or word is None or shape == Shape.NOTHING
        if shape != Shape.NOTHING or word is not None:
            return False
        # A text with no labels is cut into words, unless it is a token itself.
        is_token = self._sequence_columns(text) if self.layout.text or not self.layout.sequence else False
        return (self.wanted is not None or sheet.is_typed) and not is_token

    def _of_sequences(self, roles: Roles, shape: Shape, word: str | None, text: str | None) -> Roles:
        """Spans go with the text, where there is one. Further lists are inputs only on request."""
        has_tokens = word is not None and (self.sheet.holds_lists(word) or text is None)
        main = word if has_tokens and shape not in _SPANS else text or word
        if main == text and has_tokens and self._counts_tokens(roles.labels[0], str(word), str(text)):
            main = word
        if main is None or self.picked == []:
            return replace(roles, has_sequence_rows=True)
        self._take(word, text)
        first = self.wanted or "word"
        others = {identifier(name): name for name in self.free if name in self.stated}
        others = others if self.picked is None else self._picked_columns(main, [key(first)])
        return replace(roles, inputs={first: main, **others}, has_sequence_rows=True)

    def _counts_tokens(self, label: str, word: str, text: str) -> bool:
        return self.layout.offsets in ("tokens", "inclusive") or (
            self.layout.offsets is None and _counting.fits_tokens(self.sheet, label, word, text)
        )

    def _sequence_columns(self, text: str | None, are_words: bool = False) -> tuple[str, ...]:
        """Those that the settings name, or else those with the usual names. Whole texts stand alone."""
        sheet = self.sheet
        layout = self.layout
        named = tuple(map(key, layout.sequence or self._with_role("sequence")))
        if named == (_sequences.WHOLE_FILE,) or (layout.sequence == () and not (layout.is_settled and are_words)):
            return named if layout.sequence else ()
        documents = [name for name, role in layout.roles if role == "document" and name not in sheet.columns]
        named = tuple(name for name in named if name not in documents)
        is_lenient = layout.is_settled and (are_words or self.wanted == "word")
        if named and (not is_lenient or set(named) <= set(sheet.columns)):
            return tuple(map(sheet.require, named))
        names = [name for name in self.free if name not in self.stated]
        if text is None or (text == "sentence" and all(cell.isdigit() for cell in sheet.strings(text) if cell)):
            return _sequences.marking(sheet, names, surely=False)
        others = [name for name in names if name != text]
        return () if are_prose(sheet.strings(text)) else _sequences.marking(sheet, others, surely=True)

    def _of_rows(self, roles: Roles, word: str | None, text: str | None) -> Roles:
        """A row is a token, a time step or an example."""
        word, text, sequence = self._word_text_and_sequence(roles, word, text)
        self._take(word, text, *(TEXTS if word else ()))
        document = self._document(sequence, are_words=bool(word or text))
        if document is not None:
            sequence = (document, *(name for name in sequence if name != document))
        self._take(*sequence)
        are_words = bool(word) or (bool(sequence) and text is not None and not are_prose(self.sheet.strings(text)))
        if self.picked is None:
            others = self._informative(word or text, sequence, are_words)
        else:
            others = list(dict.fromkeys(self._picked_columns(word or text, sequence).values()))
            are_words = are_words and self.wanted != "text"
        numbers = list(filter(self._is_number, others))
        if not sequence and word is None and self.numeric is None:
            text, others, numbers = self._inputs_of_examples(roles, text, others, numbers)
        main = word or text
        inputs = {} if main is None else {"word" if are_words else "text": main}
        in_vector = set(numbers)
        inputs |= {identifier(name): name for name in others if name not in in_vector}
        return replace(roles, inputs=inputs, numbers=tuple(numbers), sequence=sequence, document=document)

    def _word_text_and_sequence(
        self, roles: Roles, word: str | None, text: str | None
    ) -> tuple[str | None, str | None, tuple[str, ...]]:
        """The column of words or else that of a text, and those that mark the sequences."""
        sheet = self.sheet
        wants_words = self.wanted == "word"
        is_tagged = bool(roles.labels) and are_entity_tags(sheet.strings(roles.labels[0]))
        if wants_words:
            word = word or text
        elif word and text and (self.wanted == "text" or sheet.holds_lists(word) or (text == "text" and not is_tagged)):
            word = None  # a text to classify may have a column "word" beside it
        sequence = self._sequence_columns(None if word else text, are_words=word is not None)
        others = {name for name in self.free if not _names.ROW_NUMBER.fullmatch(name)}
        if self.layout.sequence is None and others <= set(sequence) and not roles.vectors:
            sequence = ()  # a lone column "sequence" or "utterance" is the input
        if word and not (sequence or is_tagged or wants_words) and (self.picked or word.endswith("s")):
            is_count_or_text = are_numbers(sheet.strings(word)) or are_prose(sheet.strings(word))
            word = None if is_count_or_text else word
        return word, None if word or text in sequence else text, sequence

    def _inputs_of_examples(
        self, roles: Roles, text: str | None, others: list[str], numbers: list[str]
    ) -> tuple[str | None, list[str], list[str]]:
        """For rows that stand alone: the text, the other inputs, and those of them that are numbers."""
        if text is None and len(others) == 1 and not numbers and not roles.vectors:
            return others[0], [], []
        if text is None:
            return None, others, others
        if self.picked is not None:
            return text, others, numbers
        stated = [name for name in others if name in self.stated]
        return text, stated, [name for name in numbers if name in self.stated or self._is_measure(name)]

    def _document(self, sequence: Sequence[str], are_words: bool) -> str | None:
        stated = self._with_role("document")
        if stated or self.layout.is_settled or not self.layout.checks:
            return stated[0] if stated and sequence else None
        if not sequence or not set(sequence) <= set(self.sheet.columns):
            return None
        picked = list(map(key, self.picked or ()))
        names = [name for name in self.free if name not in self.stated and name not in picked]
        names = [name for name in names if are_words or _names.DOCUMENT.fullmatch(name) or not self._is_number(name)]
        return _sequences.enclosing(self.sheet, names, sequence)

    def _is_number(self, name: str) -> bool:
        return are_numbers(self.sheet.strings(name)) if self.numeric is None else name in self.numeric

    def _is_measure(self, name: str) -> bool:
        """Of the numbers beside a whole text, those that identify it or its source are no inputs."""
        return self.layout.checks and not (_names.IDENTIFIER.fullmatch(name) or _names.SEQUENCE.fullmatch(name))
