"""What jcrf's other packages may use, beside the public names."""

from jcrf.data._advice import excerpt, refusal, setting
from jcrf.data._corpus import UNKNOWN, Json, JsonObject, Origin, Token, flatten, number, positions, starts_of, tokens_of
from jcrf.data._datasets import PREFIX, locate
from jcrf.data._documents import read_documents
from jcrf.data._forms import DOCUMENTS, GRIDS, NODES, SEQUENCES, Form, Sets
from jcrf.data._grids import Grids
from jcrf.data._layout import Layout, input_names
from jcrf.data._lines import DEFAULT_ENCODING, Block, EncodingError, File, read_pieces, read_text
from jcrf.data._lists import Sentences, as_lists, from_sentences
from jcrf.data._names import spelled_alike
from jcrf.data._nodes import Nodes
from jcrf.data._parts import Part, Tagged
from jcrf.data._scored import read_scored
from jcrf.data._sources import expanded, joined
from jcrf.data._summary import counts, summary
from jcrf.data._uai import read_uai_cases
from jcrf.data.formats import ANNOTATED
from jcrf.data.formats import of as format_of
from jcrf.data.formats._conll import columns
from jcrf.data.formats._output import field_for, written
from jcrf.data.roles._precedent import Precedent
from jcrf.data.spans._layers import stacked_labels, with_inner_moved, with_layers
from jcrf.data.text._raw import as_texts, excerpts, from_documents, from_lines, tokenizer_for
from jcrf.data.text._tokenizer import BASIC, CHARACTERS, UNSPACED_WORD, WHITESPACE, Tokenizer
