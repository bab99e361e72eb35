"""The JAX back end."""

from converter.frameworks.jax.backend import JaxBackend
from converter.frameworks.jax.callees import vocabulary  # noqa: F401

BACKEND = JaxBackend()
