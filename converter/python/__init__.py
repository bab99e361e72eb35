"""Everything that depends on how CPython works."""
