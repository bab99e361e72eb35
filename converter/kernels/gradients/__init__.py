"""Reverse mode: transposes a lowered program that computes tangents beside its own values."""
