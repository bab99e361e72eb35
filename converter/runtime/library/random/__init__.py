"""Python's and NumPy's random generators as state that a compiled program carries."""
