"""The factorial CRF (Sutton, Rohanimanesh and McCallum, 2004): two chains of labels, joined at each token."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from jcrf.data import Corpus
from jcrf.kinds import SEQUENCES, Fitted, InputError, Job, Sets, chain_defaults
from jcrf.kinds._built_in import _stacked
from jcrf.kinds._built_in._log_linear import WeightKeys

if TYPE_CHECKING:
    from jcrf.kinds import Config


@dataclass
class Keys(WeightKeys):
    second_label: str | None = None
    """The column to [predict beside the label](structures.md#factorial)."""


def _layers(corpus: Corpus, second_label: str | None) -> tuple[Corpus, Corpus]:
    """The corpus with each layer's labels. The second label is no longer an input."""
    if second_label is None:
        raise InputError("factorial needs model.second_label: the column to predict beside the label, such as pos")
    inputs = {name: column for name, column in corpus.columns.items() if name != second_label}
    if second_label not in corpus.columns or not (inputs or corpus.vectors is not None):
        raise InputError(
            f"{corpus.source}: model.second_label is {second_label!r}, which must be one of two or more columns beside "
            f"the label; they are: {', '.join(corpus.columns) or 'none'}. Name them in data.columns"
        )
    first = replace(corpus, columns=inputs)
    return first, replace(first, token_labels=corpus.columns[second_label])


def chain_jobs(job: Job) -> list[Job]:
    return job.cache("chains", (job.corpus, job.config), lambda: _chain_jobs(job))


def _chain_jobs(job: Job) -> list[Job]:
    second_label = job.keys["second_label"]
    first, second = _layers(job.corpus, second_label)
    layout = job.sets.layout
    columns = layout.columns or ()
    if second_label in columns:  # tagging must not ask for it
        if layout.format == "conll":
            layout = layout._replace(columns=tuple("_" if name == second_label else name for name in columns))
        elif layout.format == "jsonl":
            layout = layout._replace(columns=tuple(name for name in columns if name not in (second_label, "_")))
    constraints = "none" if job.config.model.constraints == "none" else "auto"
    return [
        job.stage(sets=Sets(first, {}, layout)),
        job.stage({"model.constraints": constraints}, Sets(second, {}, layout)),
    ]


def fit(job: Job) -> Fitted:
    return _stacked.fit(job, chain_jobs(job))


def defaults(config: Config, sets: Sets) -> dict[str, Any]:
    first, _ = _layers(sets.train, config.model.second_layer)
    return chain_defaults(config, sets._replace(train=first))


KIND = _stacked.stacked(fit, chain_jobs, Keys, defaults, SEQUENCES)
