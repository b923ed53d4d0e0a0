"""Ready-made general CRFs, which a config trains: skip-chain, factorial, grid and relational."""

from jcrf.structures._tagger import GraphTagger

__all__ = ["GraphTagger"]
