"""The values that options may take. Typer checks them and lists them in the help, whatever their letter case."""

from enum import StrEnum, auto


class Format(StrEnum):
    """Those of `jcrf.data.read`, listed again so that `--help` need not import NumPy."""

    CONLL = auto()
    CONLLU = auto()
    JSONL = auto()
    CRFSUITE = auto()
    SEGMENTED = auto()
    WORD_TAG = auto()
    CSV = auto()
    TSV = auto()
    PARQUET = auto()
    NPZ = auto()
    BRAT = auto()
    PUBTATOR = auto()
    WEBANNO = auto()


class TaggedFormat(StrEnum):
    """What `jcrf tag` writes."""

    CONLL = auto()
    CONLLU = auto()
    JSONL = auto()
    CSV = auto()
    TSV = auto()
    SAME = auto()


class SelectedFormat(StrEnum):
    """What `jcrf select` writes."""

    DOCCANO = auto()
    LABEL_STUDIO = "label-studio"
    CONLL = auto()
    CONLLU = auto()
    JSONL = auto()
    CSV = auto()
    TSV = auto()


class Scheme(StrEnum):
    """How labels spell entities."""

    BIO = auto()
    IOB1 = auto()
    IOE1 = auto()
    IOE2 = auto()
    BIOES = auto()
    BMES = auto()
    RUNS = auto()
    NONE = auto()


class PlainScheme(StrEnum):
    """The schemes of labels with no prefixes. The others show in the labels."""

    RUNS = auto()
    NONE = auto()


class Unit(StrEnum):
    """What the bootstrap resamples. `sequences` is another name for `sentences`."""

    DOCUMENTS = auto()
    SENTENCES = auto()
    SEQUENCES = auto()


class Task(StrEnum):
    """Those of the UAI competitions. MPE is another name for MAP."""

    PR = "PR"
    MAR = "MAR"
    MAP = "MAP"
    MPE = "MPE"


class Method(StrEnum):
    """Of inference on a factor graph."""

    EXACT = auto()
    ILP = auto()
    BP = auto()
    TRW = auto()
    MEAN_FIELD = auto()
    GIBBS = auto()
