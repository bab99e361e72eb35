"""Makes staged loops fast: writes in place, no needless bounds tests, and array operations.

A loop is staged as the equation `loop_nest`, which holds the plain program. When that is lowered,
it becomes a graph (`lifting`), is rewritten (`optimiser`), and is run as JAX again (`emitting`).
"""

from converter.backends.jax.optimising.nests import independent_iterations, nest

__all__ = ["independent_iterations", "nest"]
