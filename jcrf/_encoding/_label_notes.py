"""Notes on training labels that can be learnt, but are probably not what the user meant."""

from collections.abc import Collection

from jcrf._errors import notices
from jcrf.data import Corpus
from jcrf.data._internal import spelled_alike
from jcrf.schemes._internal import obeys, steps_in


def note_oddities(corpus: Corpus, names: list[str]) -> None:
    if corpus.lengths.max() == 1 and any(name.startswith("I-") for name in names):
        notices.warning("%s: its labels spell entities, but each sequence is one token, labelled alone", corpus.source)
    if len(corpus) == 1 and corpus.lines is not None and corpus.num_tokens > 500:
        notices.warning("%s: is one long sequence; a blank line separates sentences", corpus.source)
    alike = spelled_alike(names)
    if alike:
        notices.warning(
            "%s: the labels %s differ only in case, and are kept apart", corpus.source, ", ".join(alike[:6])
        )


def note_slips(corpus: Corpus, steps: Collection[tuple[str, str]], scheme: str, is_repaired: bool) -> None:
    """Say what becomes of labels that break their nearest scheme, and which line has the first."""
    outcome = "slips are read as the scorer reads them" if is_repaired else "decoding is not constrained"
    notices.warning("%s: the labels obey no one tag scheme, so %s", corpus.source, outcome)
    if corpus.lines is None:
        return
    slips = {step for step in steps if not obeys([step], scheme)}
    for start, labels in zip(corpus.starts, corpus.labels, strict=True):
        for i, step in enumerate(steps_in([labels])):
            if step in slips:
                before = repr(step[0]) if i else "the start"
                label = repr(step[1]) if i < len(labels) else "the end"
                where = corpus.where(start + min(i, len(labels) - 1))
                notices.warning(
                    "%s: the nearest scheme is %s, in which %s cannot follow %s", where, scheme, label, before
                )
                return
