"""Models turn parameters and inputs into log-potentials. Import the one you need: `from jcrf.models import hmm`."""

__all__ = ["chain_crf", "feature_crf", "graph_crf", "hmm", "maxent", "naive_bayes"]
