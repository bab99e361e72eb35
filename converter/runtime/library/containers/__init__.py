"""Python's containers with a traced size, or traced keys."""

from converter.runtime.library.containers import (  # noqa: F401  # They register their rules.
    heaps,
    mappings,
    promotion,
    sequences,
    sets,
)
