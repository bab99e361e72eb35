"""A `while` that has every derivative, with no bound on its iterations."""

from converter.frameworks.jax.gradients.loop import LOOP, WhileLoop

__all__ = ["LOOP", "WhileLoop"]
