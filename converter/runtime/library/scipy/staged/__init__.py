"""SciPy's short routines, written as NumPy for the converter to stage.

The module that has a subpackage's name is imported when a routine of that is first called.
"""
