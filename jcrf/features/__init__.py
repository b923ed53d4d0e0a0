"""Tokens in, attribute ids out. Nothing here imports JAX."""

from jcrf.features._encode import Attributes, encode, encode_labels, fit, from_sparse
from jcrf.features._flat import Encoded, all_vectors, encode_flat
from jcrf.features._presets import main_column, preset
from jcrf.features._segments import TEXT, encode_segments, segment_attributes
from jcrf.features._vocabulary import Vocabulary

__all__ = [
    "TEXT",
    "Attributes",
    "Encoded",
    "Vocabulary",
    "all_vectors",
    "encode",
    "encode_flat",
    "encode_labels",
    "encode_segments",
    "fit",
    "from_sparse",
    "main_column",
    "preset",
    "segment_attributes",
]
