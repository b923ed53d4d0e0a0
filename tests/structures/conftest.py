import jax
import pytest


@pytest.fixture(scope="module")
def compile_quickly():
    """`quick_compilation`, for the fixtures too that train a model for a whole module."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
