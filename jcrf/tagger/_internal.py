"""What jcrf's other packages may use, beside the public names."""

from jcrf.tagger._crfsuite import model_of, recognises, vocabulary_of
from jcrf.tagger._disjoint import with_disjoint_files
from jcrf.tagger._export import Export
from jcrf.tagger._fit import job_for, trained
from jcrf.tagger._selection import least_sure
from jcrf.tagger._sets import (
    describe_sets,
    headline,
    read_sets,
    scorable,
    score,
    settled_kind,
    split_sets,
)
from jcrf.tagger._tagger import tagger_from_parts
from jcrf.tagger._threshold import by_threshold, spans_of
