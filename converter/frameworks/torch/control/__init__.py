"""Branches and loops, as PyTorch's higher-order operators."""
