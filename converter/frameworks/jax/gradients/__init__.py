"""A `while` that has every derivative, with no bound on its iterations."""

from converter.frameworks.jax.gradients.loop import LOOP, Loop

__all__ = ["LOOP", "Loop"]
