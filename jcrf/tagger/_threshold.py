"""`model.min_probability`: precision against recall, and the choice of a decoding on the dev set.

A decoding is a threshold on the probability of entities, or None for the best path.
"""

from typing import NamedTuple

import numpy as np

from jcrf import _bootstrap, schemes
from jcrf._errors import InputError, notices
from jcrf._schema import Config
from jcrf.data import Corpus
from jcrf.data._internal import Sets
from jcrf.fitted import Answers, Model
from jcrf.fitted._internal import is_segmenter
from jcrf.kinds import Job, Kind
from jcrf.metrics import Counts
from jcrf.schemes._internal import as_tags
from jcrf.tagger import _sets

THRESHOLDS = (0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
"""Few, so that a small dev set cannot favour one by luck."""
NUM_FOLDS = 5
STANDARD_ERRORS = 2
"""A gain in F1 is clear where it is more than so many of its standard errors."""

Decoding = float | None


class Choice(NamedTuple):
    decoding: Decoding
    cross_validated_f1: float | None = None
    """Where the dev set chose the decoding: its F1, with each fold of it decoded as the other folds would choose."""


def check_threshold(config: Config, sets: Sets) -> None:
    """Refuse, before training, a threshold that is asked for and cannot be had."""
    asked = config.model.min_probability
    if asked in (None, "if_better"):
        return
    scheme = None if config.data.scheme == "auto" else config.data.scheme
    if as_tags(set(sets.train.token_labels or ()) - {"?"}, scheme) is None:
        raise InputError(f"model.min_probability is for entities, and the labels of {sets.train.source} spell none")
    if asked == "auto" and "dev" not in sets.held_out:
        raise InputError("model.min_probability=auto needs a dev set: give data.dev or data.split.dev")


def decoding_for(kind: Kind, job: Job, model: Model) -> Choice:
    """The decoding that the config asks for. By default, that of `train.init` or else the best path stands unless
    another is clearly better on the dev set.
    """
    asked = job.config.model.min_probability
    dev = job.sets.held_out.get("dev")
    is_default = asked == "if_better"
    standing = job.init.min_probability if is_default and job.init else None
    # Between its entities a threshold writes O, which not every model has.
    can_choose = dev is not None and not {"O", "o"}.isdisjoint(model.tags() or ())
    if asked is None or (is_default and not can_choose and standing is None):
        return Choice(None)
    answers = kind.answers(model, dev or job.corpus.take(np.arange(1)))
    if "entities" not in answers.offers or model.tags() is None:
        if not is_default:
            notices.warning("%s, and is not stored", answers.unsupported("model.min_probability"))
        return Choice(None)
    if isinstance(asked, float):
        return Choice(asked)
    sequences = _sets.scorable(answers.corpus, model.states.labels, job.config.data.partial_labels)
    if not sequences or is_segmenter(model) or (is_default and not can_choose):
        return Choice(standing)
    decodings = list(dict.fromkeys([standing, None, *reversed(THRESHOLDS)]))  # of equals, the first is chosen
    documents = None if answers.corpus.documents is None else answers.corpus.documents[sequences]
    _, units = _bootstrap.units_of(documents, len(sequences))
    by_unit = np.zeros((units.max() + 1, len(decodings), 3), int)
    np.add.at(by_unit, units, _counts(answers, sequences, decodings).swapaxes(0, 1))
    return choose(decodings, by_unit.swapaxes(0, 1), must_be_clear=is_default)


def choose(decodings: list[Decoding], counts: np.ndarray, must_be_clear: bool) -> Choice:
    """The decoding with the best F1.

    The best of many gains something by luck. So what is tested is the cross-validated gain, of which luck has no part.

    Args:
        decodings: The candidates. The first stands unless it is beaten.
        counts: [decodings, units, 3]: the gold, found and right entities of each sequence or document.
        must_be_clear: Whether the gain over the first must be statistically significant.
    """
    totals = counts.sum(1)
    best = int(_f1(totals).argmax())
    cross_validated = np.empty_like(counts[0])
    for fold in np.array_split(np.arange(len(cross_validated)), NUM_FOLDS):
        best_elsewhere = _f1(totals - counts[:, fold].sum(1)).argmax()
        cross_validated[fold] = counts[best_elsewhere, fold]
    if best == 0 or (must_be_clear and not _is_clearly_better(cross_validated, counts[0])):
        return Choice(decodings[0])
    return Choice(decodings[best], min(float(_f1(cross_validated.sum(0))), float(_f1(totals[best]))))


def _f1(counts: np.ndarray) -> np.ndarray:
    gold, found, right = np.moveaxis(counts, -1, 0)
    return 2 * right / np.maximum(gold + found, 1)


def _is_clearly_better(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """A paired test of two decodings' counts [units, 3]."""
    if len(ours) < _bootstrap.ENOUGH_UNITS:
        return False
    gain = _f1(ours.sum(0)) - _f1(theirs.sum(0))
    return bool(gain > STANDARD_ERRORS * standard_error(ours, theirs))


def standard_error(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Of the difference between the F1 of two decodings' counts [units, 3], by the delta method."""

    def influence(counts: np.ndarray) -> np.ndarray:
        gold, found, right = counts.T
        return (2 * right - _f1(counts.sum(0)) * (gold + found)) / max((gold + found).sum(), 1)

    return float(np.linalg.norm(influence(ours) - influence(theirs)))


def spans_of(corpus: Corpus, model: Model) -> list[list[schemes.Span]]:
    """Each sequence's entities as the model reads its labels, and then those inside them."""
    scheme = "runs" if model.read_as == "runs" else None
    inner = corpus.inner_spans or [()] * len(corpus)
    return [[*schemes.spans(labels, scheme), *others] for labels, others in zip(corpus.labels, inner, strict=True)]


def by_threshold(answers: Answers, sequences: list[int]) -> dict[float, Counts]:
    """The scores of these sequences at each of the `THRESHOLDS`."""
    totals = _counts(answers.by_best_path(), sequences, list(THRESHOLDS)).sum(1)
    return dict(zip(THRESHOLDS, map(Counts._make, totals.tolist()), strict=True))


def _counts(answers: Answers, sequences: list[int], decodings: list[Decoding]) -> np.ndarray:
    """[decodings, sequences, 3]: the gold, found and right entities.

    The entities of a higher threshold are among those of a lower one, so they are found only once.
    """
    model = answers.model
    every_gold = spans_of(answers.corpus, model)
    gold = [set(every_gold[i]) for i in sequences]
    entities = answers.likely_entities(min(each for each in decodings if each is not None))
    likely = [(row, entity) for row, i in enumerate(sequences) for entity in entities[i]]
    rows = np.array([row for row, _ in likely], int)
    probabilities = np.array([entity.probability for _, entity in likely])
    is_right = np.array([(*entity.tokens, entity.type) in gold[row] for row, entity in likely], bool)

    counts = np.zeros((len(decodings), len(sequences), 3), int)
    counts[:, :, 0] = [len(spans) for spans in gold]
    for decoding, of_decoding in zip(decodings, counts, strict=True):
        if decoding is None:
            best = spans_of(answers.predicted, model)
            for row, i in enumerate(sequences):
                of_decoding[row, 1:] = len(best[i]), len(gold[row].intersection(best[i]))
        else:
            is_found = probabilities >= decoding
            of_decoding[:, 1] = np.bincount(rows[is_found], minlength=len(sequences))
            of_decoding[:, 2] = np.bincount(rows[is_found & is_right], minlength=len(sequences))
    return counts
