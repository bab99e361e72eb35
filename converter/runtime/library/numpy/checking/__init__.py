"""Finds where NumPy would raise, or give another result than a framework's function does."""
