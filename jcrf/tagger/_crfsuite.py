"""CRFsuite's binary models, and models like them: named attributes, transitions, and nothing else.

The file is little-endian. Its header gives the offsets of the chunks. `FEAT` lists the weights that are not 0; two
`CQDB` chunks name the labels and the attributes; two more index the weights, and are only checked on reading.
"""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jcrf._errors import InputError
from jcrf.data._internal import Layout
from jcrf.features import Vocabulary
from jcrf.features._internal import GIVEN, MAX_WEIGHTS
from jcrf.fitted import Model, States, params_for
from jcrf.fitted._internal import MAX_LABELS
from jcrf.tagger import _cqdb

_MAGIC = b"lCRF"
_HEADER = struct.Struct("<4sI4s9I")
_FEATURE = np.dtype([("kind", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])
_STATE = 0
_TRANSITION = 1


def recognises(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def vocabulary_of(attributes: Sequence[str]) -> Vocabulary:
    """These ready-made attributes, in this order."""
    rows = np.c_[np.zeros(len(attributes), np.int32), np.arange(1, len(attributes) + 1, dtype=np.int32)]
    return Vocabulary((), (GIVEN,), symbols=attributes, rows=rows)


def model_of(vocabulary: Vocabulary, labels: Sequence[str], weights: np.ndarray, transitions: np.ndarray) -> Model:
    params = params_for(vocabulary, len(labels), weights.dtype, weights=weights, transitions=transitions)
    return Model("chain_crf", params, States(tuple(labels)), vocabulary, layout=Layout("crfsuite"))


def load(path: Path) -> Model:
    """The weights keep their float64, so that the answers are CRFsuite's own."""
    try:
        return _parse(path.read_bytes())
    except struct.error:
        raise InputError(f"{path}: is a damaged CRFsuite model: an offset points past its end") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise InputError(f"is a damaged CRFsuite model: {fault}")


def _parse(content: bytes) -> Model:
    _require(len(content) >= _HEADER.size, "it is cut off inside its header")
    _, size, kind, version, _, num_labels, num_attributes, *offsets = _HEADER.unpack_from(content)
    if (kind, version) != (b"FOMC", 100):
        raise InputError(f"is a CRFsuite model of type {kind!r}, version {version}; jcrf reads FOMC, version 100")
    _require(len(content) >= size, f"it is cut off after {len(content):,} of its {size:,} bytes")
    _require(len(content) == size, f"it has {len(content):,} bytes, not {size:,}; was it copied as text?")
    names = b"FEAT", b"CQDB", b"CQDB", b"LFRF", b"AFRF"
    features, of_labels, of_attributes, *_ = (_chunk(content, *each) for each in zip(offsets, names, strict=True))
    if not num_labels:
        raise InputError("is a CRFsuite model with no labels: it was trained on no data")
    labels = _strings(of_labels, num_labels)
    attributes = _strings(of_attributes, num_attributes)
    if num_labels > MAX_LABELS or num_labels * num_attributes > MAX_WEIGHTS:
        raise InputError(
            f"has {num_labels:,} labels and {num_attributes:,} attributes; the limits are {MAX_LABELS:,} labels and "
            f"{MAX_WEIGHTS:,} attributes x labels"
        )
    (count,) = struct.unpack_from("<I", features, 8)
    _require(len(features) == 12 + count * _FEATURE.itemsize, "its weights do not fill their chunk")
    records = np.frombuffer(features, _FEATURE, count, 12)
    _require((records["kind"] <= _TRANSITION).all(), "a weight is of an unknown kind")
    _require((np.abs(records["weight"]) <= np.finfo(np.float32).max).all(), "a weight is not a number, or is vast")
    weights = _table(records[records["kind"] == _STATE], num_attributes, num_labels)
    transitions = _table(records[records["kind"] == _TRANSITION], num_labels, num_labels)
    return model_of(vocabulary_of(attributes), labels, weights, transitions)


def _chunk(content: bytes, offset: int, name: bytes) -> bytes:
    found, size = struct.unpack_from("<4sI", content, offset)
    _require(found == name and offset + size <= len(content), f"its {name.decode()} chunk is missing or cut off")
    return content[offset : offset + size]


def _strings(chunk: bytes, count: int) -> list[str]:
    """An array gives the offset of each id's record: the id, a size, and the text with a closing zero byte."""
    order, stored, offset = struct.unpack_from("<3I", chunk, 12)
    _require(order == _cqdb.BYTE_ORDER and stored == count, "a table of names does not match the header")
    _require(offset + 4 * count <= len(chunk), "a table of names is cut off")
    strings = []
    previous = 0
    for expected, begin in enumerate(np.frombuffer(chunk, "<u4", count, offset).tolist()):
        found, size = struct.unpack_from("<2I", chunk, begin)
        end = begin + 7 + size
        whole = found == expected and begin > previous and chunk.find(b"\0", begin + 8) == end
        _require(whole, "a name is out of place")
        strings.append(chunk[begin + 8 : end].decode(errors="surrogateescape"))
        previous = end
    _require(len(set(strings)) == count, "a name occurs twice")
    return strings


def _table(records: np.ndarray, num_sources: int, num_labels: int) -> np.ndarray:
    known = (records["source"] < num_sources) & (records["label"] < num_labels)
    _require(known.all(), "a weight belongs to a label or attribute that it lacks")
    table = np.zeros((num_sources, num_labels))
    table[records["source"], records["label"]] = records["weight"]
    _require(np.count_nonzero(table) == np.count_nonzero(records["weight"]), "a weight occurs twice")
    return table


def to_bytes(labels: Sequence[str], attributes: Sequence[str], weights: np.ndarray, transitions: np.ndarray) -> bytes:
    of_attributes = _records(_STATE, weights)
    of_labels = _records(_TRANSITION, transitions)
    records = np.concatenate([of_attributes, of_labels])
    if records.nbytes + 4 * len(records) + sum(len(name) + 40 for name in attributes) >= 2**31:
        raise InputError("CRFsuite cannot express the model: its file would be past 2 GB; shrink it with train.l1")
    content = bytearray(_HEADER.size)
    offsets = []
    features = struct.pack("<4s2I", b"FEAT", 12 + records.nbytes, len(records)) + records.tobytes()
    for chunk in features, _cqdb.table_of(labels), _cqdb.table_of(attributes):
        offsets.append(len(content))
        content += chunk
    content += bytes(-len(content) % 4)
    for index in (b"LFRF", of_labels, len(of_attributes), len(labels), 2), (b"AFRF", of_attributes, 0, len(weights), 0):
        offsets.append(len(content))
        content += _index(len(content), *index)
    _HEADER.pack_into(content, 0, _MAGIC, len(content), b"FOMC", 100, 0, len(labels), len(attributes), *offsets)
    return bytes(content)


def _records(kind: int, table: np.ndarray) -> np.ndarray:
    records = np.zeros(np.count_nonzero(table), _FEATURE)
    records["kind"] = kind
    records["source"], records["label"] = table.nonzero()
    records["weight"] = table[table != 0]
    return records


def _index(offset: int, name: bytes, records: np.ndarray, first: int, num_sources: int, spare: int) -> bytes:
    """The place of each source's list, and then the lists: a count, and its weights' numbers, from `first`."""
    counts = np.bincount(records["source"], minlength=num_sources)
    before = counts.cumsum() - counts
    places = offset + 12 + 4 * (num_sources + spare + before + np.arange(num_sources))
    words = np.r_[places, np.zeros(spare, int), np.insert(first + np.arange(len(records)), before, counts)]
    return struct.pack("<4s2I", name, 12 + 4 * len(words), num_sources + spare) + words.astype("<u4").tobytes()
