"""A `while` that has every derivative, with no bound on its iterations."""
