"""Models turn parameters and inputs into log-potentials. Import the one you need: `from jcrf.models import hmm`."""
