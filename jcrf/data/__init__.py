"""Files in, sequences of tokens out. Nothing here imports JAX."""

from jcrf.data._corpus import Corpus, number, positions
from jcrf.data._forms import Form
from jcrf.data._grids import Grids
from jcrf.data._nodes import Nodes
from jcrf.data._read import read
from jcrf.data._uai import read_uai, read_uai_evidence
from jcrf.data.text._raw import from_texts

__all__ = [
    "Corpus",
    "Form",
    "Grids",
    "Nodes",
    "from_texts",
    "number",
    "positions",
    "read",
    "read_uai",
    "read_uai_evidence",
]
