"""`if` and its relatives."""
