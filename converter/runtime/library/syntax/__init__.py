"""Operators, items, attributes, iteration, `with` and text."""
