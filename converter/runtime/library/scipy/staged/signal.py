"""`scipy.signal`: its filters and its convolutions."""

from converter.runtime.library.scipy.staged import convolutions, filters  # noqa: F401
