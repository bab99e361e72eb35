"""The JAX back end."""

import jax

from converter.backends.protocol import Backend
from converter.frameworks.jax import unsupported


def _load() -> Backend:
    if unsupported.is_too_old(jax.__version__):
        return unsupported.UnsupportedJax(jax.__version__)
    try:
        from converter.frameworks.jax.backend import JaxBackend
    except (ImportError, AttributeError, KeyError, TypeError) as error:
        return unsupported.UnsupportedJax(jax.__version__, f"{type(error).__name__}: {error}")
    return JaxBackend()


BACKEND = _load()
