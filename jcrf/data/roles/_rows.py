"""The roles in a table whose row is a token, a time step or an example to classify."""

from collections.abc import Sequence
from dataclasses import replace

from jcrf.data._cells import are_entity_tags, are_numbers, are_prose
from jcrf.data._names import DOCUMENT, IDENTIFIER, ROW_NUMBER, SEQUENCE, TEXTS, identifier, key
from jcrf.data.roles._inputs import informative_columns, picked_columns
from jcrf.data.roles._pool import Pool
from jcrf.data.roles._roles import Roles
from jcrf.data.roles._sequences import WHOLE_FILE, enclosing, marking


def with_row_inputs(pool: Pool, roles: Roles, word: str | None, text: str | None) -> Roles:
    """Add the inputs, and the columns that mark sequences and documents."""
    word, text, sequence = _word_text_and_sequence(pool, roles, word, text)
    pool.take(word, text, *(TEXTS if word else ()))
    document = _document_column(pool, sequence, are_words=bool(word or text))
    if document is not None:
        sequence = (document, *(name for name in sequence if name != document))
    pool.take(*sequence)

    text_is_a_token = bool(sequence) and text is not None and not are_prose(pool.sheet.strings(text))
    are_words = bool(word) or text_is_a_token
    if pool.picked is None:
        others = informative_columns(pool, word or text, sequence, are_words)
    else:
        others = list(dict.fromkeys(picked_columns(pool, word or text, sequence).values()))
        are_words = are_words and pool.main_input != "text"
    numbers = [name for name in others if _is_number(pool, name)]
    if not sequence and word is None and pool.numeric is None:
        text, others, numbers = _inputs_of_examples(pool, roles, text, others, numbers)

    main = word or text
    inputs = {} if main is None else {"word" if are_words else "text": main}
    in_vector = set(numbers)
    inputs |= {identifier(name): name for name in others if name not in in_vector}
    return replace(roles, inputs=inputs, numbers=tuple(numbers), sequence=sequence, document=document)


def sequence_columns(pool: Pool, text: str | None, are_words: bool = False) -> tuple[str, ...]:
    """Those that the settings name, or else those with the usual names. Whole texts stand alone."""
    sheet = pool.sheet
    layout = pool.layout
    named = tuple(map(key, layout.sequence or pool.stated_as("sequence")))
    if named == (WHOLE_FILE,) or (layout.sequence == () and not (layout.is_settled and are_words)):
        return named if layout.sequence else ()
    absent_documents = [name for name, role in layout.roles if role == "document" and name not in sheet.columns]
    named = tuple(name for name in named if name not in absent_documents)
    may_have_other_names = layout.is_settled and (are_words or pool.main_input == "word")
    if named and (not may_have_other_names or set(named) <= set(sheet.columns)):
        return tuple(map(sheet.require, named))
    if text is None or (text == "sentence" and all(cell.isdigit() for cell in sheet.strings(text) if cell)):
        return marking(sheet, pool.unstated, surely=False)
    if are_prose(sheet.strings(text)):
        return ()
    return marking(sheet, [name for name in pool.unstated if name != text], surely=True)


def _word_text_and_sequence(
    pool: Pool, roles: Roles, word: str | None, text: str | None
) -> tuple[str | None, str | None, tuple[str, ...]]:
    """The column of words or else that of a text, and those that mark the sequences."""
    sheet = pool.sheet
    wants_words = pool.main_input == "word"
    is_tagged = bool(roles.labels) and are_entity_tags(sheet.strings(roles.labels[0]))
    if wants_words:
        word = word or text
    elif word and text and (pool.main_input == "text" or sheet.holds_lists(word) or (text == "text" and not is_tagged)):
        word = None  # a text to classify may have a column "word" beside it

    sequence = sequence_columns(pool, None if word else text, are_words=word is not None)
    others = {name for name in pool.free if not ROW_NUMBER.fullmatch(name)}
    if pool.layout.sequence is None and others <= set(sequence) and not roles.vectors:
        sequence = ()  # a lone column "sequence" or "utterance" is the input

    if word and not (sequence or is_tagged or wants_words) and (pool.picked or word.endswith("s")):
        cells = sheet.strings(word)
        if are_numbers(cells) or are_prose(cells):  # "words" may be their count, or a whole text
            word = None
    if word or text in sequence:
        text = None
    return word, text, sequence


def _inputs_of_examples(
    pool: Pool, roles: Roles, text: str | None, others: list[str], numbers: list[str]
) -> tuple[str | None, list[str], list[str]]:
    """For rows that stand alone: the text, the other inputs, and those of them that are numbers."""
    if text is None and len(others) == 1 and not numbers and not roles.vectors:
        return others[0], [], []
    if text is None:
        return None, others, others
    if pool.picked is not None:
        return text, others, numbers
    stated = [name for name in others if name in pool.stated]
    return text, stated, [name for name in numbers if name in pool.stated or _is_measurement(pool, name)]


def _document_column(pool: Pool, sequence: Sequence[str], are_words: bool) -> str | None:
    if not sequence:
        return None
    stated = pool.stated_as("document")
    if stated:
        return stated[0]
    if pool.layout.is_settled or not pool.layout.checks or not set(sequence) <= set(pool.sheet.columns):
        return None
    picked = list(map(key, pool.picked or ()))
    names = [name for name in pool.unstated if name not in picked]
    names = [name for name in names if are_words or DOCUMENT.fullmatch(name) or not _is_number(pool, name)]
    return enclosing(pool.sheet, names, sequence)


def _is_number(pool: Pool, name: str) -> bool:
    return are_numbers(pool.sheet.strings(name)) if pool.numeric is None else name in pool.numeric


def _is_measurement(pool: Pool, name: str) -> bool:
    """Of the numbers beside a whole text, those that identify it or its source are no inputs."""
    return pool.layout.checks and not (IDENTIFIER.fullmatch(name) or SEQUENCE.fullmatch(name))
