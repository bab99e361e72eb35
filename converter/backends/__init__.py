"""What the author of a back end needs."""

from converter.backends.protocol import Backend
from converter.backends.values import ArrayType, Trace
from converter.errors import Location

__all__ = ["ArrayType", "Backend", "Location", "Trace"]
