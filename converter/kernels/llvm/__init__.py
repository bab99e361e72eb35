"""Writes a lowered graph as LLVM IR."""
