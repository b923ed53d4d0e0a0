"""From words to an encoder's pieces, in windows that it can read."""

import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from jcrf._errors import InputError
from jcrf.data._internal import as_lists
from jcrf.encoders._load import needed
from jcrf.encoders._transformer import Encoder, Pieces


class Window(NamedTuple):
    ids: np.ndarray
    words: np.ndarray


class _Cutter(NamedTuple):
    tokenizer: Any
    first: int
    last: int
    unknown: int


def tokenize(encoder: Encoder, sentences: Iterable[Sequence[str]]) -> Pieces:
    """Sentences are lists of words. The lengths are padded to powers of 2, so that few shapes are compiled.

    Every word gets a vector. One that gives no piece is read as the unknown piece, and a sentence or a word that is
    longer than the encoder's window is read in several that overlap.
    """
    sentences = as_lists(sentences, "sentences")
    if wrong := [(i, word) for i, words in enumerate(sentences) for word in words if not isinstance(word, str)]:
        raise InputError(f"sentences[{wrong[0][0]}]: a word must be a string, not {wrong[0][1]!r}")
    cut, lengths = windows_of(encoder, sentences), np.array([len(words) for words in sentences], int)
    longest = max((len(window.ids) for windows in cut for window in windows), default=0)
    shape = len(cut), max([1, *map(len, cut)]), min(padded(longest), encoder.window)
    ids, positions, words = np.zeros(shape, np.int32), np.zeros(shape, np.int32), np.full(shape, -1, np.int32)
    for i, windows in enumerate(cut):
        for j, window in enumerate(windows):
            place = i, j, slice(len(window.ids))
            ids[place], positions[place], words[place] = window.ids, np.arange(len(window.ids)), window.words
    return Pieces(ids, positions, words, np.arange(lengths.max(initial=0)) < lengths[:, None])


def padded(count: int, least: int = 16) -> int:
    """The next power of 2."""
    return max(least, 1 << (int(count) - 1).bit_length() if count else 0)


def windows_of(encoder: Encoder, sentences: Sequence[Sequence[str]]) -> list[list[Window]]:
    cutter, words = _cutter(encoder), list(dict.fromkeys(chain.from_iterable(sentences)))
    # RoBERTa's pieces hold the space before a word, which the others ignore. No tokeniser takes a lone surrogate.
    texts = [" " + word.removeprefix(" ").encode(errors="replace").decode() for word in words]
    found = cutter.tokenizer.encode_batch(texts, add_special_tokens=False)
    ids_of = {word: each.ids or [cutter.unknown] for word, each in zip(words, found, strict=True)}
    if max(map(max, ids_of.values()), default=0) >= encoder._num_pieces:
        raise InputError(f"{encoder.name}: its tokenizer.json has pieces that its weights lack")
    return [_windows(encoder, [ids_of[word] for word in each]) if each else [] for each in sentences]


def _windows(encoder: Encoder, by_word: list[list[int]]) -> list[Window]:
    """They overlap by a quarter. Each word is read in the one whose middle is nearest.

    A word that is longer than the overlap, such as a whole text to classify, may fit in none. So each of its pieces is
    read where that piece is nearest the middle.
    """
    cutter = _cutter(encoder)
    room = encoder.window - 2
    overlap = room // 4
    if encoder._reading == 1 and sum(map(len, by_word)) > room:
        by_word = [ids[: max(overlap, 1)] for ids in by_word]
    ids = np.fromiter(chain.from_iterable(by_word), np.int32)
    counts = np.fromiter(map(len, by_word), np.int32)
    words = np.arange(len(counts)).repeat(counts)
    if len(ids) <= room:
        return [_window(cutter, ids, words)]
    starts = np.r_[0 : len(ids) - room : room - overlap, len(ids) - room]
    centres = np.where(counts[words] > overlap, np.arange(len(ids)) + 0.5, (counts.cumsum() - counts / 2)[words])
    homes = np.searchsorted((starts[:-1] + starts[1:] + room) / 2, centres)
    spans = [slice(start, start + room) for start in starts]
    return [_window(cutter, ids[span], np.where(homes[span] == i, words[span], -1)) for i, span in enumerate(spans)]


def _window(cutter: _Cutter, ids: np.ndarray, words: np.ndarray) -> Window:
    return Window(np.concatenate([[cutter.first], ids, [cutter.last]]), np.concatenate([[-1], words, [-1]]))


@lru_cache(maxsize=4)
def _cutter(encoder: Encoder) -> _Cutter:
    tokenizers = needed("tokenizers")
    try:
        described = json.loads(encoder._tokenizer) | {"padding": None, "truncation": None}
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(described))
        tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # as from its version 1
        first, last = tokenizer.encode("").ids
    except Exception as error:  # it raises nothing narrower
        raise InputError(f"{encoder.name}: its tokenizer.json is damaged, or not the BERT family's: {error}") from None
    unknown = (token["id"] for token in described.get("added_tokens", ()) if token["content"] in ("[UNK]", "<unk>"))
    return _Cutter(tokenizer, first, last, next(unknown, last))
