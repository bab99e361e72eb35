"""The formulas of the distributions in `scipy.stats`, with no location and no scale."""
