"""What jcrf's other packages may use, beside the public names."""

from jcrf.features._counting import build
from jcrf.features._dimensions import Dimensions
from jcrf.features._encode import pad
from jcrf.features._flat import Encoded, encode_flat, scores_of
from jcrf.features._functions import is_function
from jcrf.features._gazetteer import Gazetteer
from jcrf.features._lexicon import Lexicon, read_lexicon
from jcrf.features._presets import main_column
from jcrf.features._segments import encode_segments
from jcrf.features._storage import describe_vocabulary, restore_vocabulary
from jcrf.features._symbols import GIVEN, Values
from jcrf.features._template_files import parse_crfpp
from jcrf.features._templates import Template, parse
from jcrf.features._vocabulary import MAX_WEIGHTS, Featuriser
from jcrf.features._word_vectors import read_word_vectors
