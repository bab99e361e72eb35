"""The draws, written as Python and NumPy for the converter to stage."""
