"""The `Tagger`. Its methods import JAX only when they need it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jcrf import _files
from jcrf._errors import InputError
from jcrf._migrations import Arrays, Description
from jcrf.data import Corpus
from jcrf.data._internal import (
    CHARACTERS,
    UNSPACED_WORD,
    WHITESPACE,
    Sentences,
    Token,
    as_texts,
    from_documents,
    from_lines,
    from_sentences,
)
from jcrf.features import Vocabulary
from jcrf.features._internal import GIVEN
from jcrf.fitted import Answers, Candidate, Entity, Explanation, Model, check_labels
from jcrf.fitted._internal import LikelyAnswers, from_file, model_from_parts, to_bytes, to_pieces
from jcrf.kinds import Kind
from jcrf.kinds._internal import kind_of
from jcrf.tagger import _loading

if TYPE_CHECKING:
    from jcrf.chain import Chain


@dataclass(frozen=True, eq=False)
class Tagger:
    """A model of any kind, with its features, labels and constraints. Make one with `fit` or `load`.

    It is immutable, and safe to pickle and to share between threads. A sentence is a list of tokens, and a token is a
    string, or a tuple or mapping of the model's input columns. A `data.Corpus` may stand for the sentences.
    The structures of `graph_crf` differ:

    | `structure` | takes | `tag` gives |
    |---|---|---|
    | `skip_chain` | the sentences of one document | labels for each sentence |
    | `factorial` | sentences | (label, second label) pairs for each sentence |
    | `grid` | arrays [height, width, channels] | an array of labels [height, width] for each |
    | `relational` | mappings with `id`, `links`, and `text` or `vector` | a label for each |

    >>> tagger = Tagger.fit([["in", "New", "York"], ["New", "ideas"]], [["O", "B-LOC", "I-LOC"], ["O", "O"]])
    >>> tagger.tag([["New", "York"]])
    [['B-LOC', 'I-LOC']]
    """

    model: Model

    @staticmethod
    def fit(
        sentences: Sentences,
        labels: Iterable[Iterable[str]] | None = None,
        config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        *,
        weights: Sequence[float] | None = None,
    ) -> "Tagger":
        """Train on labelled sentences.

        Args:
            sentences: Lists of tokens, or a `data.Corpus`.
            labels: A label for each token. A corpus has its own.
            config: The keys of a config, as a mapping or a YAML file.
            weights: How much each sentence counts.

        Returns:
            The trained tagger.
        """
        from jcrf.tagger._fit import fit_sentences

        return Tagger(fit_sentences(sentences, labels, config, weights))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Tagger":
        """Open a model file, or the one in a run's folder.

        Args:
            path: It may be one of CRFsuite's binary models, whose tokens are `{"attributes": names}`, or names with
                values.

        Returns:
            The tagger. Loading runs no code from the file.
        """
        return Tagger(_loading.load(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that holds all that tagging needs. The path gets all of it or stays as it was."""
        _files.write_whole(Path(path), *to_pieces(self.model))

    def __getstate__(self) -> bytes:
        """A pickle holds what the file does, so that it outlives changes to the classes."""
        return to_bytes(self.model)

    def __setstate__(self, state: Any) -> None:
        model = from_file(state) if isinstance(state, bytes) else state["_model"]
        self.__dict__["model"] = _loading.unpickled(model)

    def __repr__(self) -> str:
        return f"<Tagger: {self.model.kind}, {len(self.labels)} labels, {len(self.vocabulary):,} attributes>"

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels. They are in the order of `params` and `chain`, unless the `states` are others."""
        return self.model.states.labels

    @property
    def states(self) -> tuple[str, ...]:
        """What `params` and `chain` have an entry for: the labels, or those of the scheme in which they are learnt."""
        return self.model.states.names

    @property
    def vocabulary(self) -> Vocabulary:
        """The attributes, in the order of `params`."""
        return self.model.vocabulary

    @property
    def params(self) -> Any:
        """The weights, as read-only NumPy arrays. Those of the log-linear kinds are a `chain_crf.Params`."""
        from jcrf.models.chain_crf import Params

        return self.model.params if self.kind.weights is None else Params(**self.model.params)

    def tokenize(self, texts: Sequence[str]) -> Corpus:
        """Cut raw texts into tokens as this model expects them, keeping their offsets for `entities`.

        Args:
            texts: One sentence each.

        Returns:
            A sentence for each text.
        """
        return self.cut_texts(as_texts(texts), "the texts")

    def split_sentences(self, documents: Sequence[str]) -> Corpus:
        """Cut whole documents into sentences, and those into tokens, so that `entities` gives places in the documents.

        Args:
            documents: The raw texts.

        Returns:
            The sentences. Their `documents` says which document each is from.
        """
        return self.cut_texts(as_texts(documents), "the documents", from_documents)

    def cut_texts(self, texts: list[str], source: str, cut: Callable[..., Corpus] = from_lines) -> Corpus:
        """As `tokenize`, with the name of the texts' `source` for messages, and any function that cuts them."""
        model = self.model
        if self.needs_attributes:
            raise InputError("the model needs ready-made attributes, and cannot tag raw text")
        columns = self.vocabulary.columns
        if len(columns) != 1:
            raise InputError(
                f"raw text suits a model with one input column; this one has: {', '.join(columns) or 'none'}"
            )
        if any(template.is_bag for template in self.vocabulary.templates) and columns == ("text",):
            if cut is from_documents:
                raise InputError("the model classifies whole texts, so it takes no documents to cut into sentences")
            return from_sentences([[text] for text in texts], columns=columns)
        tokenizer = CHARACTERS if model.by_characters and model.tokenizer != WHITESPACE else model.tokenizer
        if tokenizer.unit == "words" and any(map(UNSPACED_WORD.search, texts)) and self._knows_unspaced_words:
            raise InputError(
                f"{source}: raw text in a script with no spaces is cut into characters, but the model was trained on "
                "words; segment the text first, and give its tokens, or spaces between them and --whitespace"
            )
        return cut(texts, source=source, tokenizer=tokenizer, column=columns[0])

    def answers(self, sentences: Sentences) -> Answers:
        """For several kinds of answer on the same sentences, which are then scored only once."""
        answers = self.kind.answers(self.model, self.kind.form.gather(sentences, self.vocabulary.columns))
        threshold = self.model.min_probability
        return answers if threshold is None else LikelyAnswers(answers, threshold)

    def tag(self, sentences: Sentences) -> list[Any]:
        """The most probable labels of each sentence; where the model has a threshold, those that spell `entities`."""
        return self._shaped(sentences, lambda layer: layer.token_labels)

    def marginals(self, sentences: Sentences) -> list[Any]:
        """For each token, the probability of each label. For a grid, an array [height, width, labels]."""
        return self._shaped(
            sentences, lambda layer: self.kind.form.named(layer.label_marginals, layer.model.states.labels)
        )

    def top_k(self, sentences: Sentences, k: int = 3) -> list[list[Candidate]]:
        """The k most probable label sequences of each sentence, best first; fewer where fewer are valid."""
        return self.answers(sentences).top_k(k)

    def entities(self, sentences: Sentences, min_probability: float | None = None) -> list[list[Entity]]:
        """The entities in each sentence's best labels, each with its exact probability.

        Args:
            sentences: Lists of tokens, or a corpus from `tokenize`, which has the offsets in the raw text.
            min_probability: With one, the entities are instead those at least that likely. Of two that overlap, the
                likelier stays, unless the model nests them. By default it is the model's own.

        Returns:
            A list for each sentence.
        """
        answers = self.answers(sentences)
        return (answers if min_probability is None else LikelyAnswers(answers, min_probability)).entities()

    def explain(self, sentence: Sequence[Token], position: int, rival: str | None = None) -> Explanation:
        """Why one token gets its label and not the rival, which by default is the runner-up.

        The predicted labels are set against the best valid ones that have the rival there, which may differ at the
        neighbours too. The contributions add up to the margin, score(labels) - score(rival_labels). It is negative
        where the model's threshold keeps an entity that the best path lacks, or drops one that it has.

        Args:
            sentence: One list of tokens.
            position: The index of the token.
            rival: Another label.

        Returns:
            Both label sequences, the margin, and what each attribute and transition adds to it.

        >>> tagger = Tagger.fit([["in", "New", "York"], ["New", "ideas"]], [["O", "B-LOC", "I-LOC"], ["O", "O"]])
        >>> tagger.explain(["New", "York"], 1, rival="O").rival_labels
        ['O', 'O']
        """
        if isinstance(sentence, str):
            raise InputError("the sentence must be a list of tokens, not one string")
        check_labels([] if rival is None else [rival], self.labels)
        answers = self.answers([sentence])
        length = answers.corpus.num_tokens
        if not isinstance(position, int | np.integer) or not -length <= position < length:
            raise InputError(f"position must be the index of one of the sentence's {length} tokens, not {position!r}")
        position = int(position) % length
        found = next(answers.explain(0, [position], rival))
        if found is None:
            label = answers.token_labels[position]
            if rival == label:
                raise InputError(f"{rival!r} is the predicted label at position {position}; name another as the rival")
            wanted = f"a label other than {label!r}" if rival is None else repr(rival)
            raise InputError(f"no valid sequence has {wanted} at position {position}")
        return found

    def chain(self, sentences: Sentences) -> "Chain":
        """The constrained chain [sentences, time] from which all the other answers come, for `jcrf.chain`."""
        return self.answers(sentences).chain()

    @cached_property
    def kind(self) -> Kind:
        """The kind that answers for the model."""
        return kind_of(self.model)

    @property
    def needs_attributes(self) -> bool:
        """Whether its tokens must bring ready-made attributes, as CRFsuite's do."""
        return GIVEN in self.vocabulary.templates

    @cached_property
    def _knows_unspaced_words(self) -> bool:
        """More than the odd name in a Latin text."""
        symbols = self.vocabulary.symbols
        return sum(1 for symbol in symbols if UNSPACED_WORD.search(symbol)) > len(symbols) / 5

    def _shaped(self, sentences: Sentences, values: Callable[[Answers], Any]) -> list[Any]:
        """A value for each token, or a pair of them where there are two layers of labels."""
        answers = self.answers(sentences)
        found = values(answers)
        found = found if answers.second is None else list(zip(found, values(answers.second), strict=True))
        return self.kind.form.shaped(answers.corpus, found)


def tagger_from_parts(version: int, description: Description, arrays: Arrays) -> Tagger:
    """A tagger from the parts of a model file, which is what a pickle of format version 1 holds."""
    return Tagger(model_from_parts(version, description, arrays))


Tagger.__module__ = "jcrf"  # the name by which pickles know it
__test__ = {"Tagger": Tagger}
