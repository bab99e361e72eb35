"""Branches, loops and exceptions on traced values."""
