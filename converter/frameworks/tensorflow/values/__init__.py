"""The values that a block can hand on, and their types."""
