"""Loads the rules that no other module imports. `core/precedence.py` gives their order."""

# ruff: noqa: F401
from converter.runtime.library import containers, numba, scipy
from converter.runtime.library.stdlib import overloads
from converter.runtime.library.syntax import all_checks, number_rules
from converter.runtime.values.growing import array_merging, merging
