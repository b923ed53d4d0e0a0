"""Which columns are inputs: the words or the text, and the others that say something about them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from jcrf.data._names import ROW_NUMBER, TEXTS, WORDS, first_of, identifier, key
from jcrf.data.roles._pool import Pool
from jcrf.data.roles._roles import Roles
from jcrf.data.roles._sequences import are_offsets, is_position, sequence_of_rows
from jcrf.data.roles._shapes import Shape, spans_fit_tokens
from jcrf.data.spans._mentions import are_spans


def words_and_text(pool: Pool) -> tuple[str | None, str | None]:
    """The columns that may be the main input: that of the tokens, and that of a text."""
    sheet = pool.sheet
    if not sheet.has_header and not sheet.is_flat:
        sequences = sequence_of_rows(sheet, (), are_words=True)
        counters = [name for name in pool.free[:-2] if _is_position(pool, name, sequences, are_words=True)]
        return next((name for name in pool.free if name not in (*counters, pool.layout.label)), None), None
    text = pool.named(pool.layout.text)
    if text is not None:
        return None, text
    free = [name for name in pool.free if name != key(pool.layout.label or "")]
    words = [name for name in free if name in WORDS and not _holds_objects(pool, name)]
    text = first_of(TEXTS, free)
    if pool.picked is not None and pool.main_input not in ("text", *WORDS) and not sheet.is_typed:
        picked = list(map(key, pool.picked))
        words = [name for name in words if name in picked or "word" in picked]
        text = first_of(["text"], picked)
    return first_of(WORDS, words), text


def _holds_objects(pool: Pool, name: str) -> bool:
    """As Prodigy's `tokens` does."""
    return any(cell and are_spans(cell) for _, cell in pool.sheet.filled(name))


def _is_position(pool: Pool, name: str, sequences: np.ndarray, are_words: bool) -> bool:
    if name in pool.stated or not (pool.layout.checks or pool.sheet.has_header):
        return False
    return is_position(name, pool.sheet.strings(name), sequences, are_words)


def picked_columns(pool: Pool, main: str | None, taken: Sequence[str] = ()) -> dict[str, str]:
    """The column for each input that `data.columns` names, but for the words or the text, and those `taken`."""
    sheet = pool.sheet
    by_identifier = {identifier(name): name for name in sheet.columns}
    passed = {*taken, *(("word", "text", main) if main else ())}
    markers = set(map(key, pool.layout.sequence or ()))
    columns = {}
    for name in (*(pool.picked or ()), *(pool.layout.numeric or ())):
        if key(name) in passed or name in markers:
            continue
        columns[name] = key(name) if key(name) in sheet.columns else by_identifier.get(name) or sheet.require(name)
    return columns


def informative_columns(pool: Pool, main: str | None, sequence: Sequence[str], are_words: bool) -> list[str]:
    """The free columns, without those that only say where a row is, unless they are all that there is."""
    sheet = pool.sheet
    if sheet.has_fixed_fields:
        return pool.stated_inputs
    names = [name for name in pool.free if name in pool.stated or not ROW_NUMBER.fullmatch(name)]
    if sheet.is_typed:
        names = [name for name in names if not any(isinstance(cell, list | dict) for _, cell in sheet.filled(name))]
    sequences = sequence_of_rows(sheet, sequence, are_words)
    positions = {name for name in names if _is_position(pool, name, sequences, are_words)}
    if main and are_words and pool.layout.checks:
        for begin, end in pairwise(names):
            if are_offsets(sheet.strings(begin), sheet.strings(end), sheet.strings(main)):
                positions |= {begin, end} - set(pool.stated)
    informative = [name for name in names if name not in positions]
    return informative if informative or main else names


def with_token_inputs(pool: Pool, roles: Roles, word: str | None) -> Roles:
    """For a sheet whose syntax marks the sentences. There every input is text."""
    pool.take(word)
    inputs = {} if word is None else {"word": word}
    if pool.picked is not None:
        return replace(roles, inputs=inputs | picked_columns(pool, word))
    for column in informative_columns(pool, word, (), are_words=True):
        name = identifier(column) if pool.sheet.has_header else f"col{int(column) - 1}"
        inputs[name] = column
    return replace(roles, inputs=inputs)


def with_sequence_inputs(pool: Pool, roles: Roles, shape: Shape, word: str | None, text: str | None) -> Roles:
    """For rows that are whole sequences. Lists beside the tokens are inputs only on request."""
    main = _tokens_or_text(pool, roles, shape, word, text)
    if main is None or pool.picked == []:
        return replace(roles, has_sequence_rows=True)
    pool.take(word, text)
    main_name = pool.main_input or "word"
    if pool.picked is None:
        others = {identifier(name): name for name in pool.stated_inputs}
    else:
        others = picked_columns(pool, main, [key(main_name)])
    return replace(roles, inputs={main_name: main, **others}, has_sequence_rows=True)


def _tokens_or_text(pool: Pool, roles: Roles, shape: Shape, word: str | None, text: str | None) -> str | None:
    """Where a row has both, tags go with its tokens, and spans with its text unless they count tokens."""
    if word is None or text is None:
        return word or text
    if not pool.sheet.holds_lists(word):
        return text
    if not shape.is_of_spans or pool.layout.offsets in ("tokens", "inclusive"):
        return word
    counts_tokens = pool.layout.offsets is None and spans_fit_tokens(pool.sheet, roles.labels[0], word, text)
    return word if counts_tokens else text
