"""Structured arrays and pandas's series, as the plain arrays that they consist of."""
