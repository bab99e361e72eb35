"""What the author of a back end needs."""

from converter.backends.protocol import ArrayType, Backend, Trace
from converter.errors import Location

__all__ = ["ArrayType", "Backend", "Location", "Trace"]
