"""Tokens in, attribute ids out. Nothing here imports JAX."""

from jcrf.features._encode import Attributes, encode, encode_labels, fit, from_sparse
from jcrf.features._presets import preset
from jcrf.features._vocabulary import Vocabulary

__all__ = ["Attributes", "Vocabulary", "encode", "encode_labels", "fit", "from_sparse", "preset"]
