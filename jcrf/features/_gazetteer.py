"""Lists of names, matched against runs of tokens."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

MARKS = ["O", "B", "I", "E", "S"]
_BEGIN, _INSIDE, _END, _SINGLE = range(1, 5)


class Gazetteer:
    """Matching ignores case and where the spaces fall, so an entry suits any tokeniser, and characters too."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.entries = frozenset(filter(None, map(_plain, entries)))
        self._longest: dict[str, int] = defaultdict(int)
        for entry in self.entries:
            for start in {entry[:1], entry[:2], entry[:3]}:
                self._longest[start] = max(self._longest[start], len(entry))

    def marks(self, tokens: Sequence[str], lengths: np.ndarray) -> np.ndarray:
        """Each token's place in a leftmost longest match, as an index into `MARKS`."""
        plain = [_plain(token) for token in tokens]
        marks = np.zeros(len(tokens), np.int32)
        begin = 0
        for stop in lengths.cumsum().tolist():
            while begin < stop:
                end = max(self._ends(plain, begin, stop), default=begin)
                if end == begin + 1:
                    marks[begin] = _SINGLE
                elif end > begin:
                    marks[begin] = _BEGIN
                    marks[begin + 1 : end] = _INSIDE
                    marks[end - 1] = _END
                begin = max(end, begin + 1)
        return marks

    def matches(self, tokens: Sequence[str], lengths: np.ndarray, longest: int) -> np.ndarray:
        """[matches, 2]: the range of every run of up to `longest` tokens that is an entry."""
        plain = [_plain(token) for token in tokens]
        stops = np.repeat(lengths.cumsum(), lengths).tolist()
        found = [(i, end) for i, stop in enumerate(stops) for end in self._ends(plain, i, min(stop, i + longest))]
        return np.array(found, int).reshape(-1, 2)

    def _ends(self, tokens: list[str], begin: int, stop: int) -> Iterator[int]:
        text = ""
        for i in range(begin, stop):
            text += tokens[i]
            if len(text) > self._longest.get(text[:3], -1):
                break
            if text in self.entries:
                yield i + 1


def _plain(text: str) -> str:
    return "".join(text.casefold().split())
