"""Traced scalars that stand for Python's numbers."""
