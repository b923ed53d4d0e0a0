"""Where the tokens of a raw text begin and end."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, islice, pairwise

from jcrf.data._corpus import JsonObject

_UNSPACED = (
    "\u0e00-\u0fff"  # Thai, Lao, Tibetan
    "\u1000-\u109f\u1780-\u17ff\u1950-\u19df\u1a20-\u1aaf"  # Myanmar, Khmer, the Tai scripts
    "\u1b00-\u1b7f\ua980-\ua9df\ua000-\ua4cf"  # Balinese, Javanese, Yi
    "\u3005-\u312f\u31f0-\u31ff\uff66-\uff9f"  # kana, Bopomofo
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
)
UNSPACED_WORD = re.compile(rf"(?:(?=\w)[{_UNSPACED}]){{2}}")
"""Two letters that raw text would have as two tokens."""
_MAX_PIECES = 8
_TOKENS_STUDIED = 200_000
_CLOSING_MARKS = ",.;:!?)]"
_WORDS_FOR_AN_ENDING = 3
"""A mark must end so many different words before it is taken to belong on the end of any."""
_WHOLE_VOTES = 3
"""A whole token is sure evidence, and a cut one is not: `well - known` may have had its spaces from the start."""

_LETTER = rf"[^\W{_UNSPACED}]"
_ALPHA = rf"[^\W\d_{_UNSPACED}]"
_APOSTROPHE = r"['\u2019]"
_CLITIC = rf"{_APOSTROPHE}(?i:m|d|re|ve|ll)(?!{_LETTER})"
_NOT = rf"(?i:n{_APOSTROPHE}t)(?!{_LETTER})"
_RULES = {
    "address": (
        rf"(?i:(?:https?|ftp):/|www\.)(?:[^\s<>\"{_UNSPACED}]*(?:{_LETTER}|[/=#]))?"
        rf"|{_LETTER}[\w.+-]{{0,63}}+@{_LETTER}++(?:[.-]{_LETTER}++)*+"
        rf"|(?:{_LETTER}++[.-]){{0,8}}{_LETTER}++\.(?:com|org|net|edu|gov|info|io|uk|de)(?!{_LETTER})"
    ),
    "mention": rf"(?<!{_LETTER})@{_LETTER}++",
    "hashtag": rf"(?<!{_LETTER})#\d*+{_ALPHA}{_LETTER}*+",
    "abbreviation": rf"{_ALPHA}(?:\.{_ALPHA}){{1,8}}(?:\.|(?!{_LETTER}))",
    "title": rf"(?:Mrs?|Ms|Dr|Prof|St|Jr|Inc|Corp|Co|Ltd|vs)\.(?!{_LETTER})",
    "initial": r"[A-HJ-Z]\.(?![\w.])",
    "number": r"\d++(?:[/:]\d++)++|\d++(?:-\d++){2,}+",
    "hyphen": rf"{_LETTER}++(?:-{_LETTER}++)++",
    "possessive": rf"{_LETTER}++{_APOSTROPHE}[sS](?!{_LETTER})",
    "clitic": rf"{_NOT}|{_CLITIC}",
    "contraction": rf"{_ALPHA}++(?:{_CLITIC}|(?<=[nN]){_APOSTROPHE}[tT](?!{_LETTER}))",
    "name": rf"[A-Zdl]{_APOSTROPHE}(?![a-z]|(?:LL|VE|RE)\b){_ALPHA}{{2,}}+",
    "apostrophe": rf"{_ALPHA}++(?!{_CLITIC}){_APOSTROPHE}{_ALPHA}{{2,}}+",
    "emoticon": rf"[:;=]-?[()DPp](?!{_LETTER})",
    "run": r"[!?]{2,}+|\.{2,}+|-{2,}+|={2,}+|\*{2,}+",
}
"""Kinds of token that some data sets keep whole and others cut. Stored models name them, so none may ever change."""
_USUALLY_WHOLE = ("address", "mention", "hashtag", "abbreviation", "title", "name")
_BEFORE_NOT = rf"{_ALPHA}+?(?={_NOT})"


@cache
def _combining() -> str:
    """`\\w` leaves out combining marks, and so would cut most words of the Indic scripts apart."""
    candidates = map(chr, chain(range(0x300, 0x10000), range(0x10000, 0x1F000), range(0xE0100, 0xE01F0)))
    marks = [character for character in candidates if unicodedata.category(character)[0] == "M"]
    common = "".join(character for character in marks if character <= "\uffff")
    # `re` searches a class one item at a time once it holds characters past U+FFFF, so those get a test of their own.
    rare = "".join(marks[len(common) :]) + "\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f"
    return rf"(?:[{common}\u00ad\u200c\u200d]|(?=[\U00010000-\U0010ffff])[{rare}])"


@cache
def _pattern(rules: tuple[str, ...], endings: str) -> re.Pattern[str]:
    mark = _combining()
    kept = [_RULES[name] for name in rules]
    if "clitic" in rules:
        kept.append(_BEFORE_NOT)
    token = (
        # The first branch only saves time: no rule applies to plain letters before a space.
        (rf"{_LETTER}++(?!\S)|(?:{'|'.join(kept)})(?:{mark}{_LETTER}*+)*+|" if kept else "")
        + rf"(?<=\w){_APOSTROPHE}s(?!{_LETTER})"
        rf"|{_LETTER}(?:{_LETTER}++|{mark}|(?<=\d)[.,](?=\d))*+"
        r"|[\U0001f1e6-\U0001f1ff]{2}"  # a flag
        rf"|[^\s\u200b\ufeff](?:\u200d[^\w\s]|{mark})*+"
    )
    return re.compile(rf"(?:{token})[{re.escape(endings)}]*+" if endings else token)


@dataclass(frozen=True)
class Tokenizer:
    """How a text is cut. In scripts that are written without spaces, each character with its marks is a word."""

    unit: str = "words"
    """`words` and marks; what lies between `whitespace`; or `characters`, all but spaces."""
    rules: tuple[str, ...] = ()
    """The kinds of word that stay whole."""
    words: tuple[str, ...] = ()
    """Other words that do, in lower case and sorted."""
    endings: str = ""
    """The marks that stay on the end of the token before them."""

    @staticmethod
    def restore(description: JsonObject) -> "Tokenizer":
        """From `asdict`, after JSON. A rule that this release lacks is a `KeyError`."""
        rules = {name: _RULES[name] for name in description.get("rules", ())}
        words = tuple(description.get("words", ()))
        return Tokenizer(description.get("unit", "words"), tuple(rules), words, description.get("endings", ""))

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Where each token begins and ends."""
        pattern = {"whitespace": r"\S+", "characters": r"\S"}.get(self.unit) or _pattern(self.rules, self.endings)
        pieces = (match.span() for match in re.finditer(pattern, text))
        return self._joined(pieces, text) if self.words else pieces

    def knows(self, word: str) -> bool:
        return word.lower() in self._known

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.words)

    def _joined(self, pieces: Iterator[tuple[int, int]], text: str) -> Iterator[tuple[int, int]]:
        """Each longest run of pieces that spells a known word becomes one."""
        ahead = list(islice(pieces, _MAX_PIECES))
        while ahead:
            begin = ahead[0][0]
            size = 1
            for count, ((_, end), (following, stop)) in enumerate(pairwise(ahead), 2):
                if end != following:
                    break
                if self.knows(text[begin:stop]):
                    size = count
            yield begin, ahead[size - 1][1]
            ahead = [*ahead[size:], *islice(pieces, size)]


BASIC = Tokenizer()
WHITESPACE = Tokenizer("whitespace")
CHARACTERS = Tokenizer("characters")


def learn_tokenizer(tokens: Sequence[str], min_count: int = 1) -> Tokenizer:
    """The tokeniser that keeps whole each kind of word, and each word, that these tokens mostly have whole.

    Args:
        tokens: Those of a training set, in order.
        min_count: A word that occurs less often is not stored.

    >>> tokenizer = learn_tokenizer("I did n't e-mail a well - known , out - of - date , ad - hoc list".split())
    >>> text = "O'Brien didn't e-mail U.S. co-workers."
    >>> [text[begin:end] for begin, end in tokenizer.spans(text)]
    ["O'Brien", 'did', "n't", 'e-mail', 'U.S.', 'co', '-', 'workers', '.']
    """
    tokens = tokens[:_TOKENS_STUDIED]
    counts = Counter(tokens)
    pairs = Counter(pairwise(tokens))
    tokenizer = Tokenizer(rules=_rules_obeyed(tokens, counts, pairs))

    attached = _attached_marks(counts, tokenizer)
    endings = "".join(
        mark for mark, words in attached.items() if len(words) >= _WORDS_FOR_AN_ENDING and words.total() > counts[mark]
    )
    if "," in endings and sum(words.total() for words in attached.values()) > 10 * sum(counts[m] for m in attached):
        return WHITESPACE  # marks hardly ever stand alone, so nothing but whitespace cut these tokens
    tokenizer = replace(tokenizer, endings=endings)

    words = set()
    for token, count in counts.items():
        if count >= min_count and not token.isalnum() and not re.search(rf"[\s{_UNSPACED}]", token):
            pieces = [token[begin:end] for begin, end in islice(tokenizer.spans(token), _MAX_PIECES + 1)]
            if 1 < len(pieces) <= _MAX_PIECES and count > min(pairs[pair] for pair in pairwise(pieces)):
                words.add(token.lower())
    return replace(tokenizer, words=tuple(sorted(words)))


def _rules_obeyed(tokens: Sequence[str], counts: Counter[str], pairs: Counter[tuple[str, str]]) -> tuple[str, ...]:
    """A whole token of a rule's kind votes for the rule, and two or three tokens that spell one vote against it."""
    any_rule = re.compile("|".join(f"(?P<{name}>{rule})" for name, rule in _RULES.items()))

    def kind_of(text: str) -> str | None:
        match = None if text.isalnum() else any_rule.fullmatch(text)
        return None if match is None else match.lastgroup

    kinds = {token: kind_of(token) for token in counts}
    votes = Counter[str | None](_USUALLY_WHOLE)
    for token, kind in kinds.items():
        votes[kind] += _WHOLE_VOTES * counts[token]
    triples = Counter(run for run in zip(tokens, tokens[1:], tokens[2:], strict=False) if not run[1].isalnum())
    for run, count in chain(pairs.items(), triples.items()):
        kind = kind_of("".join(run))
        if kind and all(kinds[token] in (None, "clitic") for token in run):
            votes[kind] -= count
    return tuple(name for name in _RULES if votes[name] > 0)


def _attached_marks(counts: Mapping[str, int], tokenizer: Tokenizer) -> dict[str, Counter[str]]:
    """For each closing mark, the words that end in it although the tokeniser would cut it off, and their counts."""
    attached = {mark: Counter[str]() for mark in _CLOSING_MARKS}
    for token, count in counts.items():
        is_word_and_mark = token[-1:] in attached and re.search(_LETTER, token)
        if is_word_and_mark and (len(token) - 1, len(token)) in tokenizer.spans(token):
            attached[token[-1]][token] = count
    return attached
