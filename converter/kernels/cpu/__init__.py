"""Loads and runs LLVM IR on this machine."""
