"""`jcrf check`: what a run would read."""

from jcrf import _config
from jcrf._encoding import Labelling
from jcrf._errors import notices
from jcrf.cli._terminal import show
from jcrf.kinds._internal import kind_for
from jcrf.tagger._internal import (
    check_question_marks,
    describe_sets,
    overlaps_in,
    read_sets,
    settled_kind,
    with_disjoint_files,
)


def check(file: str, overrides: list[str]) -> None:
    """Print the summary of a data file, or of a config's data, and refuse or note what training would."""
    source = file if file.lower().endswith((".yaml", ".yml")) else {"data": {"train": file}}
    config = with_disjoint_files(_config.load(source, _config.parse_overrides(overrides)))
    sets = read_sets(config.data, kind_for(config).form, labelled=config.model.hidden_states is None)
    show(describe_sets(sets) + "\n")
    check_question_marks(config.data, sets.train)
    kind, config = settled_kind(config, sets.train)
    problem = overlaps_in(kind, config, sets.train)
    if problem:
        notices.warning("%s", problem)
    if config.train.init is None:  # otherwise that model's labels count too
        Labelling.of(config, None).targets(sets)
