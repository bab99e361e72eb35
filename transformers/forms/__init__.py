"""Puts the passes together, into a function's plain form, staging form and blocks."""
