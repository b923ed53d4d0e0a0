import jax
import pytest


@pytest.fixture(autouse=True)
def quick_compilation():
    """These graphs are tiny, so compiling is nearly all of their time. The models' and the UAI tests run optimised."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
