"""The parts of the extension that read strings, look attributes up and decode.

Sequences lie end to end, so an axis of tokens covers them all. Arrays of the wrong shape raise `ValueError`. The
methods that loop over numbers release the GIL. Where the tokens are many they use several threads, which end with
the call and change no result.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

_Entity = TypeVar("_Entity")

class KeyTable:
    """A hash table from distinct 64-bit keys to their indices."""

    def __init__(self, keys: np.ndarray, /) -> None: ...
    def find(self, keys: np.ndarray, /) -> np.ndarray:
        """The index of each key, or -1."""

class Templates:
    """Templates that give one attribute a token.

    Args:
        templates: Each one's group, and the view and offset of each of its terms.
        place_values: What each number in an attribute's row is multiplied by, to make its key.
        edges: For each view, its symbols at the places after a sequence, and then at those before it.
    """

    def __init__(
        self,
        templates: Sequence[tuple[int, Sequence[tuple[int, int]]]],
        place_values: Sequence[int],
        edges: Sequence[Sequence[int]],
        /,
    ) -> None: ...

class Text:
    """A corpus, as some templates read it. A view is some strings, and for each token an index into them."""

    def __init__(
        self,
        templates: Templates,
        lengths: np.ndarray,
        views: list[tuple[list[str], np.ndarray]],
        symbol_of: dict[str, int],
        /,
    ) -> None: ...
    def count(self, first_position: int, /) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the distinct attributes, and how often each occurs from that position of a sequence on."""

    def ids(self, table: KeyTable, begin: int, end: int, /) -> tuple[np.ndarray, np.ndarray]:
        """The known attributes of a range of tokens, end to end, and how many each token has."""

    def scores(self, table: KeyTable, weights: np.ndarray, /) -> np.ndarray:
        """[tokens, labels]: the sum of the weights of each token's known attributes."""

def sparse_scores(sizes: np.ndarray, ids: np.ndarray, values: np.ndarray, weights: np.ndarray, /) -> np.ndarray:
    """[tokens, labels]: a sparse matrix, which has `sizes` entries in its rows, times the weights."""

def add_bias(scores: np.ndarray, bias: np.ndarray, /) -> int | None:
    """Add it to each row, in place. Gives the first row that is then not finite, and stops there."""

def gather_columns(sentences: object, width: int, /) -> tuple[np.ndarray, list[list[str]]] | None:
    """The lengths and columns of a list of lists of strings, or of rows of `width` strings. None for anything else."""

def number_strings(strings: list[str], /) -> tuple[list[str], np.ndarray]:
    """The distinct strings, in the order in which they appear, and the index of each string among them."""

def split_fields(text: bytes, /) -> tuple[list[str], np.ndarray]:
    """What lies between the spaces, tabs and line feeds of UTF-8, and how many such fields each line has.

    Equal fields are one string, which saves most of the memory.
    """

class AttributeNames:
    """The names of ready-made attributes. A name's id is its first index."""

    def __init__(self, names: list[str], /) -> None: ...
    def __len__(self) -> int: ...
    def names(self) -> list[str]: ...
    def read(
        self, tokens: list[object], grows: bool, flatten: Callable[[int], Iterable[tuple[str, float]]], /
    ) -> tuple[bytes, bytes, bytes]:
        """The ids (int32) and values (float64) of the tokens' attributes, and how many each token has (int64).

        Args:
            tokens: python-crfsuite's feature dicts, or lists of names.
            grows: Whether a new name is added, or else left out.
            flatten: From a token's index to its names and values. It is called for all but flat dicts and lists.
        """

class Spelling:
    """How labels spell entities.

    Args:
        type_of: The type of each label, or -1.
        joins: [previous, next], true where the two lie in one entity.
        merges: For each type, whether its labels could not tell two entities that touch from one.
    """

    def __init__(self, type_of: Sequence[int], joins: np.ndarray, merges: Sequence[bool], /) -> None: ...

class FoundEntities:
    """What a decoder found. An `entity_class` is a named tuple of text, type, start, end, tokens and probability."""

    def spans(self) -> tuple[list[int], list[int], list[int]]:
        """Each outermost entity's begin and end among all the tokens, and its type, in order."""

    def inner_spans(self) -> list[tuple[int, int, int, int]]:
        """Each other entity's sequence, its begin and end in that, and its type."""

    def in_texts(
        self, entity_class: type[_Entity], types: list[str], texts: list[str], offsets: np.ndarray, /
    ) -> list[list[_Entity]]:
        """Those of each sequence, placed in its text by the tokens' `offsets` [tokens, 2]."""

    def in_tokens(self, entity_class: type[_Entity], types: list[str], tokens: list[str], /) -> list[list[_Entity]]:
        """Those of each sequence, placed in its tokens joined by spaces."""

class Steps:
    """More scores for the step into each token: a CSR matrix [tokens, n] times `tables` [n, previous, next]."""

    def __init__(self, indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, tables: np.ndarray, /) -> None: ...

class Moves:
    """The transition scores [previous, next], and the start and end scores, ready for many chains to share."""

    def __init__(self, transitions: np.ndarray, start: np.ndarray, end: np.ndarray, /) -> None: ...

class Chains:
    """Linear chains, decoded in float64. The probabilities of one that has no valid path mean nothing."""

    def __init__(self, lengths: np.ndarray, emissions: np.ndarray, moves: Moves, steps: Steps | None, /) -> None: ...
    def best_path(self) -> np.ndarray:
        """The label of each token, or -1 all through a sequence with no valid path. Ties go to the lowest label."""

    def log_partitions(self) -> list[float]:
        """log Z of each sequence."""

    def marginals(self) -> np.ndarray:
        """[tokens, labels]."""

    def entered(self, only: np.ndarray, /) -> np.ndarray:
        """[tokens, labels]: the probability of entering each label by one of these pairs [previous, next]."""

    def entities_of(self, path: np.ndarray, spelling: Spelling, /) -> FoundEntities:
        """Those that a path spells."""

    def likely_entities(self, least: float, spelling: Spelling, /) -> FoundEntities:
        """Those that are at least so likely. Of two that overlap or would merge, the likelier stays."""

class Layers:
    """Independent chains on the same tokens and labels. An entity's probability is that some layer has it.

    Of two entities that cross, or that overlap and are likeliest in the same layer, the likelier stays.
    """

    def __init__(self, layers: list[Chains], /) -> None: ...
    def entities_of(self, paths: np.ndarray, spelling: Spelling, /) -> FoundEntities:
        """Those that the paths [layers, tokens] spell."""

    def likely_entities(self, least: float, spelling: Spelling, /) -> FoundEntities:
        """Those that are at least so likely."""

class Paths:
    """The paths of one sequence of some chains. It must have a token."""

    def __init__(self, chains: Chains, sequence: int, /) -> None: ...
    def score(self, path: np.ndarray, /) -> float: ...
    def k_best(self, k: int, /) -> tuple[np.ndarray, list[float]]:
        """The best paths [k, tokens], best first, and their scores; fewer where fewer are valid."""

    def best_through(self, position: int, only: np.ndarray, /) -> np.ndarray | None:
        """The best path that enters a position by one of these pairs [previous, next]. Position 0 reads row 0."""

class SemiChains:
    """Semi-Markov chains. A segment's score is the sum of those of its first token, last token, length and attributes.

    Args:
        lengths: Of the sequences.
        transitions: [previous, next].
        opening: [first token, labels].
        closing: [last token, labels].
        durations: [length - 1, labels].
        attributes: [last token, length - 1, slots]: rows of `weights`, or -1.
        weights: [attributes, labels]. With fewer columns, they are repeated.
    """

    def __init__(
        self,
        lengths: np.ndarray,
        transitions: np.ndarray,
        opening: np.ndarray,
        closing: np.ndarray,
        durations: np.ndarray,
        attributes: np.ndarray,
        weights: np.ndarray,
        /,
    ) -> None: ...
    def best_segments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each token's label, or -1 in a sequence with no valid segmentation; and its position in its segment."""

    def boundaries(self) -> tuple[np.ndarray, np.ndarray]:
        """[tokens, labels]: the probability that a segment begins at each token, and that one ends there."""

    def entered(self, only: np.ndarray, /) -> np.ndarray:
        """[tokens, labels]: the probability that a segment begins there, by one of these pairs [previous, next]."""

    def best_entities(self, spelling: Spelling, /) -> FoundEntities:
        """The best segments that have a type."""

    def likely_entities(self, least: float, spelling: Spelling, /) -> FoundEntities:
        """As `Chains.likely_entities`."""
