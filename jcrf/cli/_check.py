"""`jcrf check`: what a run would read."""

from jcrf import _config
from jcrf._encoding import Labelling
from jcrf.cli._terminal import show
from jcrf.kinds._internal import Cache, kind_for
from jcrf.tagger._internal import describe_sets, job_for, read_sets, settled_kind, split_sets, with_disjoint_files


def check(file: str, overrides: list[str]) -> None:
    """Print the summary of a data file, or of a config's data, and refuse or note what training would."""
    source = file if file.lower().endswith((".yaml", ".yml")) else {"data": {"train": file}}
    config = with_disjoint_files(_config.load(source, _config.parse_overrides(overrides)))
    sets = read_sets(config.data, kind_for(config).form, labelled=config.model.hidden_states is None)
    show(describe_sets(sets) + "\n")
    kind, config = settled_kind(config, sets.train)
    job = job_for(kind, config, split_sets(sets, config), Cache())
    Labelling.of(job.config, job.init).targets(sets)
