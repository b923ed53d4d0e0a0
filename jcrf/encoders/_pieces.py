"""From words to an encoder's pieces, in windows that it can read; and from documents to passages."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from jcrf._arrays import next_power_of_two
from jcrf._errors import InputError
from jcrf.data._internal import as_lists
from jcrf.encoders._source import import_extra
from jcrf.encoders._transformer import Encoder, Pieces

LEAST_LENGTH = 16
"""Anything shorter is padded to this."""

Sentences = Sequence[Sequence[str]]
_NUM_MARKERS = 2
"""Each window begins and ends with a piece of no word, such as [CLS] and [SEP]."""


class Window(NamedTuple):
    """What the encoder reads at once."""

    ids: np.ndarray
    words: np.ndarray
    """For each piece, the word whose vector it goes into, or -1 where it is only context."""


class _Tokenizer(NamedTuple):
    encode: Callable[[list[str]], list[list[int]]]
    first: int
    last: int
    unknown: int


def tokenize(encoder: Encoder, sentences: Iterable[Sequence[str]]) -> Pieces:
    """Cut words into the encoder's pieces.

    Every word gets a vector. One that gives no piece is read as the unknown piece, and a sentence or a word that is
    longer than the encoder's window is read in several that overlap.

    Args:
        encoder: From `load`.
        sentences: Lists of words. Each is read alone.

    Returns:
        The input of `apply`. Its lengths are padded to powers of 2, so that few shapes are compiled.
    """
    checked = as_lists(sentences, "sentences")
    for i, sentence in enumerate(checked):
        for word in sentence:
            if not isinstance(word, str):
                raise InputError(f"sentences[{i}]: a word must be a string, not {word!r}")
    windows = windows_of(encoder, checked)
    longest = max((len(window.ids) for window in chain.from_iterable(windows)), default=0)
    shape = len(windows), max([1, *map(len, windows)]), min(next_power_of_two(longest, LEAST_LENGTH), encoder.window)
    ids = np.zeros(shape, np.int32)
    positions = np.zeros(shape, np.int32)
    words = np.full(shape, -1, np.int32)
    for i, of_sentence in enumerate(windows):
        for j, window in enumerate(of_sentence):
            length = len(window.ids)
            ids[i, j, :length] = window.ids
            positions[i, j, :length] = np.arange(length)
            words[i, j, :length] = window.words
    lengths = lengths_of(checked)
    return Pieces(ids, positions, words, np.arange(lengths.max(initial=0)) < lengths[:, None])


def lengths_of(sentences: Sentences) -> np.ndarray:
    return np.array([len(words) for words in sentences], int)


def passages_of(encoder: Encoder, sentences: Sentences, documents: np.ndarray, context: int) -> list[range]:
    """Runs of sentences that the encoder reads together, so that each has the others as its context.

    Args:
        encoder: Its window limits a passage too.
        sentences: In the order of their documents.
        documents: The number of each sentence's document, or -1 where it has none and so is read alone.
        context: The most pieces in a passage of several sentences. With 0, every sentence is read alone.

    Returns:
        The indices of each passage's sentences, in order. A passage takes sentences for as long as they fit.
    """
    room = min(context, encoder.window) - _NUM_MARKERS
    if room <= 0 or (documents < 0).all():
        return [range(i, i + 1) for i in range(len(sentences))]
    pieces = _pieces_of_words(encoder, sentences)
    begins = []
    used = 0
    for i, words in enumerate(sentences):
        size = sum(len(pieces[word]) for word in words)
        is_in_same_document = i > 0 and documents[i] >= 0 and documents[i] == documents[i - 1]
        if not is_in_same_document or used + size > room:
            begins.append(i)
            used = 0
        used += size
    return [range(begin, end) for begin, end in pairwise([*begins, len(sentences)])]


def joined(sentences: Sentences, passages: Iterable[range]) -> list[list[str]]:
    """The words of each passage."""
    return [[word for i in passage for word in sentences[i]] for passage in passages]


def windows_of(encoder: Encoder, sentences: Sentences) -> list[list[Window]]:
    """For each sentence, the windows that cover it. Most need one, and an empty one has none."""
    pieces = _pieces_of_words(encoder, sentences)
    return [_windows(encoder, [pieces[word] for word in words]) if words else [] for words in sentences]


def _pieces_of_words(encoder: Encoder, sentences: Sentences) -> dict[str, list[int]]:
    tokenizer = _tokenizer(encoder)
    words = list(dict.fromkeys(chain.from_iterable(sentences)))
    # Byte-level pieces hold the space before a word, which the others ignore. No tokeniser takes a lone surrogate.
    texts = [" " + word.removeprefix(" ").encode(errors="replace").decode() for word in words]
    pieces = {word: ids or [tokenizer.unknown] for word, ids in zip(words, tokenizer.encode(texts), strict=True)}
    if max(map(max, pieces.values()), default=0) >= encoder.num_pieces:
        raise InputError(f"{encoder.name}: its tokeniser has pieces that its weights lack")
    return pieces


def _windows(encoder: Encoder, by_word: list[list[int]]) -> list[Window]:
    """They overlap by a quarter. Each word is read in the one whose middle is nearest.

    A word that is longer than the overlap, such as a whole text to classify, may fit in none. So each of its pieces is
    read where that piece is nearest the middle.
    """
    tokenizer = _tokenizer(encoder)
    room = encoder.window - _NUM_MARKERS
    overlap = room // 4
    if encoder.reading == 1 and sum(map(len, by_word)) > room:
        by_word = [ids[: max(overlap, 1)] for ids in by_word]
    ids = np.fromiter(chain.from_iterable(by_word), np.int32)
    counts = np.fromiter(map(len, by_word), np.int32)
    words = np.arange(len(counts)).repeat(counts)
    if len(ids) <= room:
        return [_with_markers(tokenizer, ids, words)]

    last_start = len(ids) - room
    starts = np.append(np.arange(0, last_start, room - overlap), last_start)
    word_centres = counts.cumsum() - counts / 2
    piece_centres = np.arange(len(ids)) + 0.5
    centres = np.where(counts[words] > overlap, piece_centres, word_centres[words])
    borders = (starts[:-1] + starts[1:] + room) / 2
    nearest = np.searchsorted(borders, centres)
    windows = []
    for i, start in enumerate(starts):
        span = slice(start, start + room)
        windows.append(_with_markers(tokenizer, ids[span], np.where(nearest[span] == i, words[span], -1)))
    return windows


def _with_markers(tokenizer: _Tokenizer, ids: np.ndarray, words: np.ndarray) -> Window:
    return Window(np.concatenate([[tokenizer.first], ids, [tokenizer.last]]), np.concatenate([[-1], words, [-1]]))


@lru_cache(maxsize=4)
def _tokenizer(encoder: Encoder) -> _Tokenizer:
    tokenizers = import_extra("tokenizers")
    try:
        described = json.loads(encoder.tokenizer) | {"padding": None, "truncation": None}
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(described))
        if hasattr(tokenizer, "compile"):  # as from its version 1
            tokenizer = tokenizer.compile()
        first, last = tokenizer.encode("").ids
    except Exception as error:  # it raises nothing narrower
        raise InputError(f"{encoder.name}: its tokenizer.json is damaged, or not the BERT family's: {error}") from None

    def encode(texts: list[str]) -> list[list[int]]:
        return [each.ids for each in tokenizer.encode_batch(texts, add_special_tokens=False)]

    unknown = [token["id"] for token in described.get("added_tokens", ()) if token["content"] in ("[UNK]", "<unk>")]
    return _Tokenizer(encode, first, last, unknown[0] if unknown else last)
