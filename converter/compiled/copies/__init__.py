"""A `function` that is pickled, and the copies that a worker makes of it."""
