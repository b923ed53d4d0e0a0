"""A corpus from raw texts, which keeps each token's place in its text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np

from jcrf._errors import InputError
from jcrf.data._corpus import MAX_LENGTH, Corpus, Origin, flatten
from jcrf.data._lists import as_lists
from jcrf.data.text._tokenizer import BASIC, WHITESPACE, Tokenizer, learn_tokenizer


def token_spans(text: str, tokenizer: Tokenizer = BASIC) -> list[tuple[int, int]]:
    """Where each token begins and ends. It stops once there are too many for a `Corpus` to accept."""
    return list(islice(tokenizer.spans(text), MAX_LENGTH + 1))


def from_lines(
    texts: Sequence[str],
    lines: Sequence[int] | None = None,
    source: str = "",
    tokenizer: Tokenizer = BASIC,
    column: str = "word",
) -> Corpus:
    """One sequence a text, from these lines of a source.

    >>> from_lines(["Ada's 3.5 km, 東京"], None, "a text").sentences
    [['Ada', "'s", '3.5', 'km', ',', '東', '京']]
    """
    return _from_spans(texts, [token_spans(text, tokenizer) for text in texts], lines, source, column)


def tokenizer_for(corpus: Corpus, asked: str, min_count: int = 1) -> Tokenizer:
    """For a model of this training set. `auto` learns from its tokens, unless they were cut from raw text."""
    if asked == "auto" and len(corpus.columns) == 1 and corpus.offsets is None and corpus.lengths.max() > 1:
        [tokens] = corpus.columns.values()
        return learn_tokenizer(tokens, min_count)
    return WHITESPACE if asked == "whitespace" else BASIC


def from_texts(
    texts: Sequence[str], offsets: Iterable[Iterable[tuple[int, int]]] | None = None, *, column: str = "word"
) -> Corpus:
    """Raw texts with your own tokens, so that `Tagger.entities` gives places in those texts.

    Args:
        texts: One for each sequence.
        offsets: For each text, the (start, end) of each token. By default, tokens are what lies between whitespace.
        column: The name of the model's input column.

    Returns:
        A sequence for each text, with its `texts` and `offsets`.

    >>> from_texts(["in  New-York"]).sentences, from_texts(["in  New-York"], [[(0, 2), (4, 7), (8, 12)]]).sentences
    ([['in', 'New-York']], [['in', 'New', 'York']])
    """
    texts = as_texts(texts)
    source = "the texts"
    if offsets is None:
        return from_lines(texts, None, source, WHITESPACE, column)
    rows = as_lists(offsets, "offsets")
    if len(rows) != len(texts):
        raise InputError(f"there are {len(texts)} texts but {len(rows)} lists of offsets")
    for i, (text, row) in enumerate(zip(texts, rows, strict=True)):
        reach = 0
        for j, span in enumerate(row):
            match list(span) if isinstance(span, np.ndarray) else span:
                case [int() | np.integer() as start, int() | np.integer() as end] if reach <= start < end <= len(text):
                    reach = int(end)
                case _:
                    raise InputError(
                        f"offsets[{i}][{j}] is {span!r}, but a token is (start, end), with "
                        f"{reach} <= start < end <= {len(text)}: in order, and inside its text"
                    )
    return _from_spans(texts, rows, None, source, column)


def as_texts(texts: Iterable[str]) -> list[str]:
    """Copy the argument, or refuse it if it is not a list of strings."""
    if isinstance(texts, str):
        raise InputError("texts must be a list of strings, not one string")
    copied = list(texts)
    if not all(isinstance(text, str) for text in copied):
        raise InputError("texts must be a list of strings")
    return copied


def _from_spans(
    texts: Sequence[str],
    spans: Sequence[Sequence[tuple[int, int]]],
    lines: Sequence[int] | None,
    source: str,
    column: str,
) -> Corpus:
    lengths = np.array([len(row) for row in spans], int)
    return Corpus(
        lengths=lengths,
        columns={column: [text[begin:end] for text, row in zip(texts, spans, strict=True) for begin, end in row]},
        texts=texts,
        offsets=np.array(flatten(spans), int).reshape(-1, 2),
        source=source,
        lines=None if lines is None else np.repeat(np.array(lines, int), lengths),
    )


def from_documents(texts: Sequence[str], source: str, tokenizer: Tokenizer = BASIC, column: str = "word") -> Corpus:
    """One sequence a sentence. Its text is its whole document, so that offsets count from the start of that.

    >>> from_documents(["Dr. Ito left. Why?\\n\\nNo one knows"], "a text").sentences
    [['Dr', '.', 'Ito', 'left', '.'], ['Why', '?'], ['No', 'one', 'knows']]
    """
    found = [(i, spans) for i, text in enumerate(texts) for spans in _sentence_spans(text, tokenizer)]
    corpus = _from_spans([texts[i] for i, _ in found], [spans for _, spans in found], None, source, column)
    return replace(corpus, documents=np.array([i for i, _ in found], int))


def excerpts(corpus: Corpus, ids: Sequence[object]) -> Corpus:
    """What `from_documents` gives, but each sentence has only its own part of its document as its text."""
    assert corpus.texts is not None and corpus.offsets is not None and corpus.documents is not None
    begins = corpus.offsets[corpus.starts, 0]
    ends = corpus.offsets[corpus.lengths.cumsum() - 1, 1]
    places = zip(corpus.documents.tolist(), begins.tolist(), strict=True)
    return replace(
        corpus,
        texts=[text[begin:end] for text, begin, end in zip(corpus.texts, begins, ends, strict=True)],
        offsets=corpus.offsets - begins.repeat(corpus.lengths)[:, None],
        origins=[Origin(corpus.source, ids[document], begin) for document, begin in places],
    )


def _sentence_spans(text: str, tokenizer: Tokenizer) -> Iterator[list[tuple[int, int]]]:
    """The spans of each sentence's tokens."""
    from jcrf.data.text._sentences import sentence_ends

    for begin, end in pairwise([0, *sentence_ends(text, tokenizer), len(text)]):
        spans = token_spans(text[begin:end], tokenizer)
        if spans:
            yield [(begin + start, begin + stop) for start, stop in spans]
