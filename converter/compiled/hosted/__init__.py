"""What goes into and comes out of a call under `framework=`. It needs NumPy."""
