"""Staged `np.ndarray` and NumPy scalars. These modules are loaded once NumPy has been imported."""
