"""Optax transformations that optax lacks."""

from jcrf.optim._owlqn import OWLQNInfo, OWLQNState, owlqn

__all__ = ["OWLQNInfo", "OWLQNState", "owlqn"]
