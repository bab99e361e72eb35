"""The JAX back end."""

from converter.frameworks.jax.backend import JaxBackend

BACKEND = JaxBackend()
