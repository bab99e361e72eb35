"""The JAX back end."""

from converter.backends.jax.backend import JaxBackend

BACKEND = JaxBackend()
